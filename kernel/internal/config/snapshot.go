package config

import (
	"bytes"
	"slices"

	"github.com/chela/chela/kernel/internal/identity"
)

// Snapshot is the configuration at one moment. It is shared between goroutines: neither it nor
// anything that it points to may be changed.
type Snapshot struct {
	Sections
	Paths Paths
	// Agents is in file order and is never empty.
	Agents []*Agent
	// DefaultAgent takes the traffic that no binding claims. It is empty when that is refused.
	DefaultAgent string
	// MaxConcurrent caps the runs in progress across all sessions.
	MaxConcurrent int
	Channels      map[string]*Channel
	Warnings      []Diagnostic
	// Attached is the cloud worker of each attached session, by key. Load leaves it to sandbox.ReadAttached.
	Attached map[string]identity.Worker

	// checked is the config as written, and tree is the same with what each key inherits or implies.
	checked, tree *node

	env       map[string]string
	secrets   []string
	files     []string
	protected []string
	inputs    inputs
	hash      string
	options   Options
}

// Sections are the top-level keys that a snapshot holds in the shape that the file gives them.
type Sections struct {
	Gateway  Gateway   `json:"gateway"`
	Models   Models    `json:"models"`
	Bindings []Binding `json:"bindings"`
	Session  Session   `json:"session"`
	Messages Messages  `json:"messages"`
	Commands Commands  `json:"commands"`
	Tools    Tools     `json:"tools"`
	MCP      MCP       `json:"mcp"`
	Cron     Cron      `json:"cron"`
	Skills   Skills    `json:"skills"`
	Desktop  Desktop   `json:"desktop"`
	Plugins  Plugins   `json:"plugins"`
	Security Security  `json:"security"`
	Hooks    Hooks     `json:"hooks"`
	Logging  Logging   `json:"logging"`

	CloudWorkers CloudWorkers `json:"cloudWorkers"`
}

// Agent returns the agent with that id.
func (s *Snapshot) Agent(id string) (*Agent, bool) {
	for _, a := range s.Agents {
		if a.ID == id {
			return a, true
		}
	}
	return nil, false
}

// Account returns one account of a channel. An empty id means DefaultAccount.
func (s *Snapshot) Account(channel, id string) (*Account, bool) {
	if id == "" {
		id = DefaultAccount
	}
	if c, ok := s.Channels[channel]; ok {
		for _, a := range c.Accounts {
			if a.ID == id {
				return a, true
			}
		}
	}
	return nil, false
}

// Where returns the place of the key that decided a setting, or the zero Position for a default.
// The path uses current spellings, and decimal indexes for lists. It finds inherited keys and old
// spellings too:
//
//	Where("tools", "deny", "0")
//	Where("agents", "entries", "main", "sandbox", "mode")
//	Where("channels", "telegram", "accounts", "default", "groups", "*", "tools")
func (s *Snapshot) Where(path ...string) Position { return s.tree.get(path...).position() }

// Written returns the text of a scalar that the config itself has, even one that Chela does not read, or "".
func (s *Snapshot) Written(path ...string) string {
	if n := s.checked.get(path...); n != nil {
		return n.text
	}
	return ""
}

// WhereExec is Where for a key of Agent.Exec: the agent's own key, else the global one.
func (s *Snapshot) WhereExec(agentID string, path ...string) Position {
	if own := s.tree.get("agents", "entries", agentID, "tools", "exec"); own.get(path[:min(1, len(path))]...) != nil {
		return own.get(path...).position()
	}
	return s.tree.get("tools", "exec").get(path...).position()
}

// Secrets returns every secret value that the config and its environment hold, for redaction.
func (s *Snapshot) Secrets() []string { return slices.Clone(s.secrets) }

// OnDisk reports whether a secret is written in a file that the config was loaded from.
func (s *Snapshot) OnDisk(secret string) bool {
	for path := range s.inputs {
		if text, _ := readFile(path); secret != "" && bytes.Contains(text, []byte(secret)) {
			return true
		}
	}
	return false
}

// Files returns the main config file, then the files that it includes.
func (s *Snapshot) Files() []string { return slices.Clone(s.files) }

// ProtectedFiles returns the absolute paths that no agent may read or write: Files, the .env files
// whether or not they exist, secret files, and the programs that resolve secrets or judge installs.
// A symbolic link is listed together with its target.
func (s *Snapshot) ProtectedFiles() []string { return slices.Clone(s.protected) }

// Getenv looks a variable up in the process, ./.env, the state folder's .env and env.vars, in that order.
func (s *Snapshot) Getenv(name string) string { return s.env[name] }

// Hash identifies the contents of Files, for EditOptions.BaseHash.
func (s *Snapshot) Hash() string { return s.hash }
