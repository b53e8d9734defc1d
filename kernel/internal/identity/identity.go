// Package identity names who asked for a run and where. The kernel builds these values from
// what it has verified itself, so no field here is ever taken from a tool, a hook or a model.
package identity

// OperatorChannel is the channel of senders who reach the gateway through its own API.
const OperatorChannel = "webchat"

// PluginChannel is the channel of plugins that act for nobody but themselves.
const PluginChannel = "plugin"

// Sender is the person or client whose authority a run carries.
type Sender struct {
	Channel  string `json:"channel"`
	Account  string `json:"account,omitempty"`
	ID       string `json:"id"`
	Username string `json:"username,omitempty"`
	Name     string `json:"name,omitempty"`
	E164     string `json:"e164,omitempty"`
	// Role is one that the sender had when they wrote, and that the room admitted.
	Role string `json:"role,omitempty"`
	// Owner is decided from the config in force, so it is never stored with a message.
	Owner bool `json:"-"`
	// Operator marks an authenticated client of the gateway's API.
	Operator bool `json:"operator,omitempty"`
}

// Operator returns the sender for an authenticated API client, which is always an owner.
func Operator() Sender {
	return Sender{Channel: OperatorChannel, ID: "operator", Owner: true, Operator: true}
}

// Plugin returns the sender for a plugin's own work, which is an owner only if the config says so.
func Plugin(id string) Sender { return Sender{Channel: PluginChannel, ID: id} }

// String returns "channel:id", the form that commands.ownerAllowFrom uses.
func (s Sender) String() string { return s.Channel + ":" + s.ID }

// Kinds of conversation, as bindings and session keys spell them.
const (
	Direct  = "direct"
	Group   = "group"
	Channel = "channel"
)

// Conversation is a place on a channel that a reply can be sent to.
// The zero value means that the run came through the API.
type Conversation struct {
	Channel string `json:"channel,omitempty"`
	Account string `json:"account,omitempty"`
	Kind    string `json:"kind,omitempty"`
	ID      string `json:"id,omitempty"`
	Thread  string `json:"thread,omitempty"`
	// Topic marks Thread as a standing forum topic rather than a reply thread.
	Topic bool `json:"topic,omitempty"`
	// Parent is the room that holds this one, where a service gives threads ids of their own.
	Parent string `json:"parent,omitempty"`
	Guild  string `json:"guild,omitempty"`
	Team   string `json:"team,omitempty"`
	Title  string `json:"title,omitempty"`
}

// IsRoom reports whether people other than the sender take part.
func (c Conversation) IsRoom() bool { return c.Kind == Group || c.Kind == Channel }

// Run is the authority behind one turn, or behind one tool call made through the API.
type Run struct {
	ID           string
	AgentID      string
	SessionKey   string
	SessionID    string
	Sender       Sender
	Conversation Conversation
	// Provider and Model are empty when no model is involved.
	Provider string
	Model    string
	// Depth counts the subagent spawns between a person and this run.
	Depth int
	// Elevated is the session's /elevated level: "", "on", "ask" or "full".
	Elevated string
	Limits   Limits
	// Conversational withholds the tools for this one turn, as Decision assistance has judged that it needs none.
	Conversational bool
}

// Limits are what a run that a plugin started inherits from the run on whose authority it did.
// They only ever tighten. Their JSON form is stored, so fields are only ever added.
type Limits struct {
	// Plugin started the run, and takes its reply.
	Plugin string `json:"plugin,omitempty"`
	// Hops counts the turns in a row that each started the next.
	Hops int `json:"hops,omitempty"`
	// Demoted and Sandboxed hold whatever the config says of the sender and the session.
	Demoted   bool `json:"demoted,omitempty"`
	Sandboxed bool `json:"sandboxed,omitempty"`
	// Tools holds allow lists, and a tool must be on all of them.
	Tools [][]string `json:"tools,omitempty"`
	// NeverAsks denies whatever would need a person's approval.
	NeverAsks bool `json:"neverAsks,omitempty"`
	// Worker keeps the run on a cloud worker, whatever its own session is attached to.
	Worker Worker `json:"worker,omitzero"`
}

// Worker is another machine, on which a run's commands and file tools run.
type Worker struct {
	ID string `json:"id"`
	// Dir is its working folder.
	Dir string `json:"dir"`
	// Sealed says that its login cannot change its system folders.
	Sealed bool `json:"sealed,omitempty"`
}
