package config

import "regexp"

// Agent is one agent, with agents.defaults merged in.
type Agent struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Default is the marker as written. Snapshot.DefaultAgent has the outcome.
	Default bool `json:"default"`
	AgentSettings

	// Exec is tools.exec with the agent's own keys on top. Security and Ask are never empty.
	Exec Exec `json:"-"`
	// WorkspaceOnly is the agent's tools.fs.workspaceOnly, else the global one.
	WorkspaceOnly bool `json:"-"`
	// Mentions match the plain text that addresses the agent in a room.
	Mentions []*regexp.Regexp `json:"-"`
	// These are the global sections with the agent's own keys on top. ToolSearch.Mode is never empty.
	ToolSearch ToolSearch `json:"-"`
	CodeMode   CodeMode   `json:"-"`
	Swarm      Swarm      `json:"-"`

	// ownModels is Models without what agents.defaults adds.
	ownModels map[string]ModelSettings
}

// AgentSettings are the keys that agents.defaults and each agent share.
type AgentSettings struct {
	Workspace              string       `json:"workspace" cfg:"path"`
	Model                  ModelChoice  `json:"model"`
	ThinkingDefault        string       `json:"thinkingDefault" enum:"off minimal low medium high xhigh max ultra adaptive"`
	TimeoutSeconds         int          `json:"timeoutSeconds" default:"172800" min:"0"`
	MaxSteps               int          `json:"maxSteps" default:"50" min:"1"`
	ToolResultMaxChars     int          `json:"toolResultMaxChars" default:"32000" min:"1"`
	BootstrapMaxChars      int          `json:"bootstrapMaxChars" default:"20000" min:"0"`
	BootstrapTotalMaxChars int          `json:"bootstrapTotalMaxChars" default:"60000" min:"0"`
	SkipBootstrap          bool         `json:"skipBootstrap"`
	ContextTokens          int          `json:"contextTokens" min:"0"`
	Compaction             Compaction   `json:"compaction"`
	Retry                  Retry        `json:"retry"`
	Budget                 Budget       `json:"budget"`
	Identity               Identity     `json:"identity"`
	GroupChat              GroupChat    `json:"groupChat"`
	MediaMaxMb             float64      `json:"mediaMaxMb" default:"20" min:"0" max:"1000"`
	Sandbox                Sandbox      `json:"sandbox"`
	Subagents              Subagents    `json:"subagents"`
	Experimental           Experimental `json:"experimental"`
	// DecisionModel is "provider/model", or empty for none.
	DecisionModel string `json:"decisionModel"`
	// Models is keyed by "provider/id".
	Models map[string]ModelSettings `json:"models"`
	// Heartbeat is nil, and so is Skills, when the key is absent.
	Heartbeat *Heartbeat `json:"heartbeat"`
	Skills    []string   `json:"skills"`
	// Tools is the agent's own policy layer. The global section is not merged into it.
	Tools Tools `json:"tools"`
}

// ThinkingLevels returns the values of thinkingDefault, which the caller must not change.
func ThinkingLevels() []string {
	return documentShape().at("agents", "defaults", "thinkingDefault").enum
}

// ModelChoice names models as "provider/id". Primary is empty when no model is configured.
type ModelChoice struct {
	Primary   string   `json:"primary" cfg:"short"`
	Fallbacks []string `json:"fallbacks"`
}

// ModelSettings is what an agent's section says of one model.
type ModelSettings struct {
	Alias        string       `json:"alias"`
	CodeMode     string       `json:"codeMode" cfg:"loose" enum:"true false auto"`
	AgentRuntime AgentRuntime `json:"agentRuntime"`
}

// Sandbox says when and how an agent's tools are kept from the host.
type Sandbox struct {
	Mode  string `json:"mode" default:"off" enum:"off non-main all"`
	Scope string `json:"scope" default:"agent" enum:"agent session shared"`
	// Backend is empty when none is named. One that the gateway lacks must fail closed.
	Backend         string `json:"backend"`
	WorkspaceAccess string `json:"workspaceAccess" default:"none" enum:"none ro rw"`
	Docker          Docker `json:"docker"`
}

// Docker holds the container settings. Network, Binds and Env apply to every backend.
type Docker struct {
	Image        string            `json:"image" default:"openclaw-sandbox:bookworm-slim"`
	Network      string            `json:"network" default:"none"`
	ReadOnlyRoot bool              `json:"readOnlyRoot" default:"true"`
	CapDrop      []string          `json:"capDrop" default:"['ALL']"`
	User         string            `json:"user"`
	Env          map[string]string `json:"env" cfg:"secret,loose"`
	PidsLimit    int               `json:"pidsLimit"`
	Memory       string            `json:"memory" cfg:"loose"`
	CPUs         float64           `json:"cpus" min:"0"`
	// Binds lists the defaults' "source:target:ro|rw" entries, then the agent's.
	Binds []string `json:"binds"`

	DangerouslyAllowExternalBindSources      bool `json:"dangerouslyAllowExternalBindSources"`
	DangerouslyAllowReservedContainerTargets bool `json:"dangerouslyAllowReservedContainerTargets"`
}

// Binding routes the messages that match it to an agent.
type Binding struct {
	AgentID string `json:"agentId" cfg:"required"`
	Match   Match  `json:"match" cfg:"required"`
}

// Match lists what a message must have in common with a binding. Empty fields are not compared,
// except that an empty AccountID means the default account only.
type Match struct {
	Channel   string   `json:"channel" cfg:"required"`
	AccountID string   `json:"accountId" cfg:"loose"`
	Peer      *Peer    `json:"peer"`
	GuildID   string   `json:"guildId" cfg:"loose"`
	TeamID    string   `json:"teamId" cfg:"loose"`
	Roles     []string `json:"roles" cfg:"loose"`
}

// Peer is a conversation, or any of its kind when ID is "*".
type Peer struct {
	// Kind is "direct", "group" or "channel" in a snapshot.
	Kind string `json:"kind" cfg:"required" enum:"direct group channel dm"`
	ID   string `json:"id" cfg:"required,loose"`
}

// Session is the "session" section.
type Session struct {
	DMScope        string           `json:"dmScope" default:"main" enum:"main per-peer per-channel-peer per-account-channel-peer"`
	ResetTriggers  []string         `json:"resetTriggers" default:"['/new', '/reset']"`
	Reset          Reset            `json:"reset"`
	ResetByType    ResetByType      `json:"resetByType"`
	ResetByChannel map[string]Reset `json:"resetByChannel"`
	Maintenance    Maintenance      `json:"maintenance"`
	// IdentityLinks maps one person's name to their "channel:id" addresses.
	IdentityLinks map[string][]string `json:"identityLinks"`
}

// Commands says who owns the gateway and who may use chat commands.
type Commands struct {
	OwnerAllowFrom []string `json:"ownerAllowFrom" cfg:"loose"`
	// AllowFrom is keyed by channel id or "*". It is nil when the key is absent.
	AllowFrom map[string][]string `json:"allowFrom" cfg:"loose"`
}
