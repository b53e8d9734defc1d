package config

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config/json5"
)

// The sections in this file are the settings of base plugins. The kernel checks them and hands them on.

// Cron is the "cron" section.
type Cron struct {
	Enabled           bool `json:"enabled" default:"true"`
	MaxConcurrentRuns int  `json:"maxConcurrentRuns" default:"8" min:"1" max:"256"`
	// SessionRetention is for the kernel, which deletes the past runs of isolated jobs.
	SessionRetention Age `json:"sessionRetention" default:"24h" cfg:"loose"`
}

// Heartbeat has an agent look for something to do at intervals.
type Heartbeat struct {
	// AgentID picks the agent that agents.defaults.heartbeat is for.
	AgentID         string      `json:"agentId"`
	Every           string      `json:"every" default:"30m" cfg:"loose"`
	Prompt          string      `json:"prompt"`
	Model           string      `json:"model"`
	Session         string      `json:"session"`
	IsolatedSession bool        `json:"isolatedSession"`
	Target          string      `json:"target" default:"owner"`
	To              string      `json:"to" cfg:"loose"`
	AccountID       string      `json:"accountId" cfg:"loose"`
	TimeoutSeconds  int         `json:"timeoutSeconds" default:"600" min:"1" max:"86400"`
	ActiveHours     ActiveHours `json:"activeHours"`
}

// ActiveHours is the part of the day in which heartbeats run.
type ActiveHours struct {
	Start    string `json:"start" default:"00:00"`
	End      string `json:"end" default:"24:00"`
	Timezone string `json:"timezone"`
}

// Web is tools.web.
type Web struct {
	Fetch  WebFetch  `json:"fetch"`
	Search WebSearch `json:"search"`
}

// WebFetch limits web_fetch.
type WebFetch struct {
	Enabled          bool       `json:"enabled" default:"true"`
	MaxChars         int        `json:"maxChars" default:"20000" min:"100"`
	MaxResponseBytes int        `json:"maxResponseBytes" default:"2000000" min:"1000" max:"10000000"`
	TimeoutSeconds   int        `json:"timeoutSeconds" default:"30" min:"1" max:"110"`
	MaxRedirects     int        `json:"maxRedirects" default:"5" min:"0" max:"20"`
	UserAgent        string     `json:"userAgent"`
	SSRFPolicy       SSRFPolicy `json:"ssrfPolicy"`
}

// SSRFPolicy opens private addresses to web_fetch.
type SSRFPolicy struct {
	AllowPrivateNetwork bool     `json:"dangerouslyAllowPrivateNetwork" old:"allowPrivateNetwork"`
	AllowedHostnames    []string `json:"allowedHostnames" default:"[]"`
}

// WebSearch says where web_search asks. Provider is empty in a snapshot when it has nowhere to.
type WebSearch struct {
	Enabled        bool          `json:"enabled" default:"true"`
	Provider       string        `json:"provider"`
	APIKey         string        `json:"apiKey" cfg:"secret"`
	MaxResults     int           `json:"maxResults" default:"5" min:"1" max:"20"`
	TimeoutSeconds int           `json:"timeoutSeconds" default:"30" min:"1" max:"110"`
	Brave          SearchService `json:"brave"`
	SearXNG        SearchService `json:"searxng"`
}

// SearchService is one provider of web_search.
type SearchService struct {
	BaseURL    string `json:"baseUrl"`
	APIKey     string `json:"apiKey" cfg:"secret"`
	Categories string `json:"categories"`
	Language   string `json:"language"`
}

// Skills is the "skills" section.
type Skills struct {
	Load    SkillFolders          `json:"load"`
	Entries map[string]SkillEntry `json:"entries"`
}

// SkillFolders adds to the places where skills are found.
type SkillFolders struct {
	ExtraDirs []string `json:"extraDirs" cfg:"path"`
}

// SkillEntry holds the settings of one skill.
type SkillEntry struct {
	Enabled *bool `json:"enabled"`
}

// moderniseSearch moves the settings of OpenClaw's search plugins to where web_search has them.
func moderniseSearch(root *node) {
	for _, id := range []string{"brave", "searxng"} {
		entry := root.get("plugins", "entries", id)
		settings := entry.get("config", "webSearch")
		holders := []*node{root.get("tools"), root.get("tools", "web"), root.get("tools", "web", "search")}
		if !settings.is(json5.Object) || slices.ContainsFunc(holders, func(n *node) bool { return n != nil && !n.is(json5.Object) }) {
			continue
		}
		if root.get("plugins", "entries").set(id, nil); entry.get("enabled").scalar() != "false" {
			root.set("tools", root.get("tools").with(merge(settings, holders[2].get(id), nested), "web", "search", id))
		}
	}
}

// handSettings gives each base plugin its part of the config.
func (l *loader) handSettings(s *Snapshot) {
	l.hand(s, "cron", "cron", map[string]any{"enabled": s.Cron.Enabled, "maxConcurrentRuns": s.Cron.MaxConcurrentRuns})
	l.hand(s, "heartbeat", "agents.defaults.heartbeat", map[string]any{"beats": heartbeats(s)})
	l.hand(s, "web", "tools.web", l.resolveWeb(s))
	l.hand(s, "skills", "skills", skillSettings(s))
	l.resolveWorkers(s)
	if s.Desktop.Host.PasswordFile != "" {
		l.protected = append(l.protected, s.Desktop.Host.PasswordFile)
	}
}

// hand makes a section the config of a base plugin.
func (l *loader) hand(s *Snapshot, id, key string, section any) {
	if own := s.tree.get("plugins", "entries", id, "config"); own != nil {
		l.warn(own, "ignored, because this plugin's settings are in %s; move them there", key)
	}
	if s.Plugins.handed == nil {
		s.Plugins.handed = map[string]json.RawMessage{}
	}
	s.Plugins.handed[id], _ = json.Marshal(section) // It holds only what was decoded from JSON.
}

// heartbeats lists those of the agents that have their own, or else the one that the defaults are for.
func heartbeats(s *Snapshot) []any {
	own := func(a *Agent) bool {
		return slices.ContainsFunc(s.checked.get("agents", "entries").clone().keys, func(key string) bool {
			return strings.EqualFold(key, a.ID) && s.checked.get("agents", "entries", key, "heartbeat") != nil
		})
	}
	beats, anyOwn := []any{}, slices.ContainsFunc(s.Agents, own)
	for _, a := range s.Agents {
		if a.Heartbeat == nil || !s.Cron.Enabled || strings.Trim(a.Heartbeat.Every, "0smhd") == "" {
			continue
		}
		if beat := *a.Heartbeat; own(a) || !anyOwn && strings.EqualFold(a.ID, cmp.Or(beat.AgentID, s.DefaultAgent, s.Agents[0].ID)) {
			beat.AgentID = a.ID
			beats = append(beats, struct {
				Heartbeat
				Workspace string `json:"workspace"`
			}{beat, a.Workspace})
		}
	}
	return beats
}

func (l *loader) resolveWeb(s *Snapshot) Web {
	web := s.Tools.Web
	search, written := &web.Search, s.tree.get("tools", "web", "search", "provider")
	search.Brave.APIKey, search.APIKey = cmp.Or(search.Brave.APIKey, search.APIKey, s.Getenv("BRAVE_API_KEY")), ""
	search.SearXNG.BaseURL = cmp.Or(search.SearXNG.BaseURL, s.Getenv("SEARXNG_BASE_URL"))
	switch asked := strings.ToLower(search.Provider); {
	case search.Enabled && cmp.Or(asked, "brave") == "brave" && search.Brave.APIKey != "":
		search.Provider = "brave"
	case search.Enabled && cmp.Or(asked, "searxng") == "searxng" && search.SearXNG.BaseURL != "":
		search.Provider = "searxng"
	default:
		if search.Enabled && asked != "" {
			l.warn(written, `web_search is off; it needs "brave" with BRAVE_API_KEY or tools.web.search.brave.apiKey, or "searxng" with tools.web.search.searxng.baseUrl`)
		}
		*search = WebSearch{}
	}
	return web
}

func skillSettings(s *Snapshot) any {
	type place struct {
		Workspace string `json:"workspace"`
		// Only is nil when the agent may have every skill.
		Only []string `json:"only,omitzero"`
	}
	shared := append([]string{s.Paths.Abs("~/.agents/skills"), filepath.Join(s.Paths.State, "skills")}, s.Skills.Load.ExtraDirs...)
	all, agents, enabled := slices.Clone(shared), map[string]place{}, map[string]bool{}
	for _, a := range s.Agents {
		agents[a.ID] = place{a.Workspace, a.Skills}
		all = append(all, filepath.Join(a.Workspace, "skills"), filepath.Join(a.Workspace, ".agents", "skills"))
	}
	for name, entry := range s.Skills.Entries {
		if entry.Enabled != nil {
			enabled[name] = *entry.Enabled
		}
		if enabled[name] {
			// It may be a bundled skill, which has no folder to wait for.
			all = []string{s.Paths.State}
		}
	}
	return map[string]any{"shared": shared, "agents": agents, "enabled": enabled, "folders": all}
}
