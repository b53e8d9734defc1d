package config

import (
	"encoding/json"
	"strings"
	"time"
)

// CloudWorkers is the "cloudWorkers" section.
type CloudWorkers struct {
	// Desktop gates access to workers' desktops. Whether a worker has one is its profile's business.
	Desktop  bool                     `json:"desktop"`
	Profiles map[string]WorkerProfile `json:"profiles"`
}

// WorkerProfile says how one kind of worker is made.
type WorkerProfile struct {
	Provider     string          `json:"provider" cfg:"required"`
	SuspendAfter string          `json:"suspendAfter"`
	MaxWorkers   int             `json:"maxWorkers" default:"8" min:"1" max:"256"`
	Settings     json.RawMessage `json:"settings" default:"{}"`
	// Idle is SuspendAfter, or zero without it.
	Idle time.Duration `json:"-"`
}

func (l *loader) resolveWorkers(s *Snapshot) {
	for id, profile := range s.CloudWorkers.Profiles {
		written := s.tree.get("cloudWorkers", "profiles", id)
		if profile.Idle, _ = time.ParseDuration(profile.SuspendAfter); profile.SuspendAfter != "" && profile.Idle < time.Second {
			l.fail(written.get("suspendAfter"), `must be a time of at least a second, such as "45m" or "2h"`)
		}
		s.CloudWorkers.Profiles[id] = profile
		// The key signs in to the workers, and the scripts run on the host with a cloud's credentials.
		protect := func(n *node) {
			path := n.scalar()
			// A sandbox hides what is protected, and needs the system's own interpreters.
			system := strings.HasPrefix(path, "/bin/") || strings.HasPrefix(path, "/usr/bin/")
			if !system && (strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~/")) {
				l.protectScripts([]string{l.paths.Abs(path)})
			}
		}
		for _, key := range []string{"identityFile", "create", "destroy", "list"} {
			protect(written.get("settings", key))
			for _, word := range written.get("settings", key).all() {
				protect(word)
			}
		}
	}
	// The plugin is not handed the workers' flag itself, since a change would restart it under the host's desktop.
	l.hand(s, "desktop", "desktop", map[string]any{"host": s.Desktop.Host, "offered": s.Desktop.Host.Enabled || s.CloudWorkers.Desktop})
}
