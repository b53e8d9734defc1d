package setup

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// config is the part of `chela config get` on which the changes depend. It has defaults filled in, and
// current spellings. A number or a switch that is written as a ${VARIABLE} reads as zero.
type config struct {
	Agents struct {
		Defaults agentConfig
		Entries  map[string]agentConfig
	}
	Bindings []any
	Channels map[string]json.RawMessage
	Models   struct{ Providers map[string]any }
	Plugins  struct {
		Enabled     any
		Allow, Deny []string
	}
	Tools toolsConfig
	Hooks struct {
		Internal struct {
			Enabled bool
			Entries map[string]struct{ Enabled *bool }
		}
	}
}

type agentConfig struct {
	Model             modelName
	BootstrapMaxChars int
	Budget            struct{ DailyUsd *float64 }
	Sandbox           struct{ Mode string }
	Tools             toolsConfig
}

type toolsConfig struct{ Deny []string }

// modelName is written as "provider/id" or {primary}.
type modelName struct{ Primary string }

func (m *modelName) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &m.Primary) == nil {
		return nil
	}
	return json.Unmarshal(text, (*struct{ Primary string })(m))
}

type matrixConfig struct {
	GroupPolicy       string
	GroupAllowFrom    []any
	Accounts, Groups  map[string]any
	BotLoopProtection map[string]any
}

// patch is a merge patch, in which nil removes a key.
type patch map[string]any

// at returns the object at a path, which it makes if need be.
func (p patch) at(path ...string) patch {
	for _, key := range path {
		if _, ok := p[key].(patch); !ok {
			p[key] = patch{}
		}
		p = p[key].(patch)
	}
	return p
}

func (p patch) set(keys patch) { maps.Copy(p, keys) }

// changes returns what a run changes in a config.
func (a *Agent) changes(c config) (patch, error) {
	p := patch{"gateway": patch{
		"mode": "local", "bind": "loopback", "port": 0, "auth": nil, "customBindHost": nil,
		// A config that is fixed for the run cannot be loosened by it.
		"reload": patch{"mode": "off"},
	}}
	if err := a.joinRoom(c, p); err != nil {
		return nil, err
	}
	entries := c.Agents.Entries
	if len(entries) == 0 && len(c.Bindings) == 0 {
		entries = map[string]agentConfig{a.Name: {}}
	} else if len(entries) == 0 {
		entries = map[string]agentConfig{"main": {}}
	}
	if len(entries) > 1 {
		a.warn("its config has %d agents, which share one workspace; the room goes to the default one, or to the one that a binding names", len(entries))
	}
	for id, own := range entries {
		entry := p.at("agents", "entries", id)
		entry["workspace"] = workspaceDir
		if a.confined() {
			a.confine(c.Agents.Defaults, own, entry)
		}
		if err := a.capCost(c, own, entry); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// joinRoom leaves the agent one channel, one login and one room.
func (a *Agent) joinRoom(c config, p patch) error {
	var m matrixConfig
	if section := c.Channels["matrix"]; section != nil {
		if err := json.Unmarshal(section, &m); err != nil {
			return a.broken(a.sourceConfig() + ": channels.matrix: " + err.Error())
		}
	}
	if m.GroupPolicy == "disabled" || c.Plugins.Enabled == false || slices.Contains(c.Plugins.Deny, "matrix") {
		return a.broken(a.sourceConfig() + " keeps the agent out of the room; look at plugins.enabled, plugins.deny and channels.matrix.groupPolicy")
	}
	if len(c.Plugins.Allow) > 0 && !slices.Contains(c.Plugins.Allow, "matrix") {
		p.at("plugins")["allow"] = append(c.Plugins.Allow, "matrix")
	}
	p.at("plugins", "entries", "matrix")["enabled"] = true
	for _, id := range slices.Sorted(maps.Keys(c.Channels)) {
		if id != "matrix" && id != "defaults" {
			p.at("channels")[id] = nil
			a.warn("channels.%s is left out: an agent of an experiment speaks only in its room", id)
		}
	}
	if len(m.Accounts) > 0 {
		a.warn("channels.matrix.accounts is left out: the run gives the agent its account")
	}
	matrix := p.at("channels", "matrix")
	matrix.set(patch{
		"enabled": true, "autoJoin": "off", "encryption": false, "dmPolicy": "disabled",
		"homeserver": nil, "userId": nil, "password": nil, "accessToken": nil, "tokenFile": nil, "deviceId": nil, "proxy": nil, "accounts": nil,
	})
	if m.GroupAllowFrom == nil {
		matrix["groupPolicy"] = "open"
	}
	// The account may be in the rooms of other runs too.
	for room := range m.Groups {
		matrix.at("groups", room)["enabled"] = false
	}
	matrix.at("groups", a.Room)["enabled"] = true
	// The default budget would silently drop messages in a lively exchange, and the run has caps of its own.
	usual := map[string]any{"enabled": true, "maxEventsPerWindow": 20.0, "windowSeconds": 60.0, "cooldownSeconds": 60.0}
	if m.BotLoopProtection == nil || maps.Equal(m.BotLoopProtection, usual) {
		matrix.at("botLoopProtection")["enabled"] = false
	}
	return nil
}

// confine writes to the agent's own entry, whose keys beat the global ones.
func (a *Agent) confine(defaults, own agentConfig, entry patch) {
	tools := entry.at("tools")
	tools.set(patch{"fs": patch{"workspaceOnly": true}, "elevated": patch{"enabled": false}})
	denied := append(own.Tools.Deny, "gateway", "nodes", "computer")
	// A config's own sandbox stands, and fails closed if it cannot be had.
	hadSandbox := cmp.Or(own.Sandbox.Mode, defaults.Sandbox.Mode) != "off"
	if a.Confinement == NoExec && !hadSandbox {
		tools["deny"] = append(denied, "group:runtime")
		return
	}
	tools.set(patch{"deny": denied, "exec": patch{"host": "sandbox"}})
	sandbox := entry.at("sandbox")
	sandbox.set(patch{"mode": "all", "docker": patch{"dangerouslyAllowExternalBindSources": false}})
	if !hadSandbox {
		sandbox.set(patch{"backend": "bubblewrap", "workspaceAccess": "rw"})
		// The sandbox is for commands and files. The agent keeps its other tools.
		tools["sandbox"] = patch{"tools": patch{"allow": nil, "alsoAllow": []string{"*"}}}
	}
}

// capCost has the gateway itself refuse a model without a price, which no cap could count.
func (a *Agent) capCost(c config, own agentConfig, entry patch) error {
	model := cmp.Or(own.Model.Primary, c.Agents.Defaults.Model.Primary)
	if a.MaxCost == 0 || strings.HasPrefix(model, "offline/") {
		return nil
	}
	priced := func(provider any) bool {
		section, _ := provider.(map[string]any)
		models, _ := section["models"].([]any)
		return slices.ContainsFunc(models, func(model any) bool { entry, _ := model.(map[string]any); return entry["cost"] != nil })
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(c.Models.Providers)), priced) {
		return a.broken("a cap on spend needs prices; give its model a cost under models.providers in " + a.sourceConfig())
	}
	limit := a.MaxCost
	if written := cmp.Or(own.Budget.DailyUsd, c.Agents.Defaults.Budget.DailyUsd); written != nil && *written > 0 {
		limit = min(limit, *written)
	}
	entry.at("budget")["dailyUsd"] = limit
	return nil
}
