package config

import "encoding/json"

// Plugins is the "plugins" section.
type Plugins struct {
	Enabled bool `json:"enabled" default:"true"`
	// Allow restricts loading only when it is not empty.
	Allow []string `json:"allow"`
	Deny  []string `json:"deny"`
	Load  struct {
		Paths []string `json:"paths" cfg:"path"`
	} `json:"load"`
	Entries            map[string]PluginEntry `json:"entries"`
	RequireConfinement Confinement            `json:"requireConfinement"`
	// TrustedKeys are minisign public keys.
	TrustedKeys      []string `json:"trustedKeys"`
	RequireSignature bool     `json:"requireSignature"`
	// IdleSeconds is how long an unused plugin stays up. Zero keeps it up.
	IdleSeconds int `json:"idleSeconds" default:"300" min:"0"`

	// handed holds, by id, the config of the base plugins whose keys are elsewhere in the file.
	handed map[string]json.RawMessage
}

// Entry returns a plugin's entry, or the defaults when it has none.
func (p Plugins) Entry(id string) PluginEntry {
	entry, ok := p.Entries[id]
	if !ok {
		entry.Hooks.AllowPromptInjection = true
	}
	if section, ok := p.handed[id]; ok {
		entry.Config = section
	}
	return entry
}

// PluginEntry holds the operator's settings for one plugin.
type PluginEntry struct {
	// Enabled is nil when the key is absent.
	Enabled *bool `json:"enabled"`
	// Config is the plugin's own section with its secrets resolved, or nil.
	Config json.RawMessage `json:"config"`
	Hooks  PluginHooks     `json:"hooks"`
}

// Disabled reports whether the entry says "enabled: false".
func (e PluginEntry) Disabled() bool { return e.Enabled != nil && !*e.Enabled }

// PluginHooks limits a plugin's hooks. A timeout of zero is not set.
type PluginHooks struct {
	TimeoutMs               int            `json:"timeoutMs" min:"0" max:"600000"`
	Timeouts                map[string]int `json:"timeouts" min:"0" max:"600000"`
	AllowPromptInjection    bool           `json:"allowPromptInjection" default:"true"`
	AllowConversationAccess bool           `json:"allowConversationAccess"`
}

// Confinement lists the guarantees without which a confined plugin is not launched.
// It is written as true, for all of them, or as a list of names.
type Confinement struct {
	All        bool     `json:"all" cfg:"short"`
	Guarantees []string `json:"guarantees" cfg:"short" enum:"files processes truncate tcp signals abstract-sockets unix-sockets udp"`
}

// Security is the "security" section.
type Security struct {
	InstallPolicy InstallPolicy `json:"installPolicy"`
	Audit         struct {
		Suppressions []Suppression `json:"suppressions"`
	} `json:"audit"`
}

// InstallPolicy names a program that judges each package before it is installed.
type InstallPolicy struct {
	Enabled bool     `json:"enabled"`
	Targets []string `json:"targets" default:"['skill', 'plugin']" enum:"skill plugin"`
	Exec    Command  `json:"exec"`
}

// Command is a program that runs without a shell and sees only Env and the PassEnv variables.
type Command struct {
	Source      string            `json:"source" enum:"exec"`
	Command     string            `json:"command"`
	Args        []string          `json:"args"`
	Env         map[string]string `json:"env"`
	PassEnv     []string          `json:"passEnv"`
	TrustedDirs []string          `json:"trustedDirs" cfg:"path"`
	TimeoutMs   int               `json:"timeoutMs" default:"10000" min:"1"`
	// NoOutputTimeoutMs equals TimeoutMs when it is not written.
	NoOutputTimeoutMs int `json:"noOutputTimeoutMs" min:"1"`
	MaxOutputBytes    int `json:"maxOutputBytes" default:"1048576" min:"1"`
}

// Suppression accepts the audit findings that have its check id and contain both of its texts.
type Suppression struct {
	CheckID        string `json:"checkId" cfg:"required"`
	TitleIncludes  string `json:"titleIncludes"`
	DetailIncludes string `json:"detailIncludes"`
	Reason         string `json:"reason"`
}

// Hooks is the "hooks" section.
type Hooks struct {
	Internal InternalHooks `json:"internal"`
}

// InternalHooks switches the operator's lifecycle scripts.
type InternalHooks struct {
	Enabled bool                 `json:"enabled"`
	Entries map[string]HookEntry `json:"entries"`
}

// HookEntry holds the settings for one script.
type HookEntry struct {
	// Enabled is nil when the key is absent.
	Enabled *bool             `json:"enabled"`
	Env     map[string]string `json:"env" cfg:"secret,loose"`
	// Digest pins the contents of a hook that lives in a workspace.
	Digest string `json:"digest"`
}
