package turn

import (
	"encoding/json"
	"errors"

	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
)

// ErrStopped ends a turn that someone stopped.
var ErrStopped = errors.New("the run was stopped")

// NoReply is the answer with which a model stays silent in a room.
const NoReply = "NO_REPLY"

// MediaPrefix starts a line of a reply that names a file to attach.
const MediaPrefix = "MEDIA:"

// Attachment is a file of a message that is still with its channel.
type Attachment struct {
	Name string `json:"name"`
	Size int64  `json:"size,omitempty"`
	Ref  string `json:"ref"`
}

// Request is one message for an agent. Its JSON form waits in the inbox, so fields are only ever added.
type Request struct {
	RunID        string                `json:"runId"`
	AgentID      string                `json:"agentId"`
	SessionKey   string                `json:"sessionKey"`
	Sender       identity.Sender       `json:"sender"`
	Conversation identity.Conversation `json:"conversation,omitzero"`
	Text         string                `json:"text"`
	Images       []session.Image       `json:"images,omitempty"`
	// Attachments are for whoever runs the turn to fetch first. Context is shown to the model before Text.
	Attachments []Attachment `json:"attachments,omitempty"`
	Context     string       `json:"context,omitempty"`
	// Model replaces the agent's model, as "provider/id".
	Model string `json:"model,omitempty"`
	// Thinking replaces the agent's thinkingDefault.
	Thinking string `json:"thinking,omitempty"`
	// TimeoutSeconds replaces the agent's limit on the turn.
	TimeoutSeconds int `json:"timeoutSeconds,omitempty"`
	// Depth and Limits are inherited by a turn that a plugin starts. Such a turn is never in the inbox.
	Depth  int             `json:"-"`
	Limits identity.Limits `json:"-"`
	// Resumed marks a turn that a restart interrupted. It goes on from its transcript.
	Resumed bool `json:"-"`
	// Compact asks for the conversation to be compacted rather than answered. Text says what to keep.
	Compact bool `json:"-"`
	// Join may be nil.
	Join Join `json:"-"`
	// Client is what an OpenAI-style client adds. Such a turn is never stored in the inbox.
	Client Client `json:"-"`
}

// Join hands over the waiting messages that belong in a turn, as it starts or between its steps, up to
// the first that admit refuses. The ops take them out of the inbox.
type Join func(underWay bool, admit func(Request) bool) ([]Request, []store.Op)

// Client is the part of a request that comes from a client with a conversation of its own.
type Client struct {
	// System is added to the system prompt.
	System string
	// History seeds a session that is still empty.
	History []session.Entry
	// Results answer the calls to Tools with which the previous turn ended. Text may then be empty.
	Results []session.Entry
	// Tools are run by the client: a call to one ends the turn, and is returned in the Result.
	Tools       []ClientTool
	MaxTokens   int64
	Temperature *float64
}

// ClientTool is a tool that the client runs itself.
type ClientTool struct {
	Name        string
	Description string
	Schema      json.RawMessage
	// DirectOnly keeps it in the prompt under Tool Search.
	DirectOnly bool
}

// Result is how a turn ended.
type Result struct {
	// Text is the reply: the model's last message, redacted.
	Text      string
	ToolCalls []session.ToolCall
	// Truncated means that the reply stopped at the model's output limit.
	Truncated bool
	Model     string
	SessionID string
	Usage     session.Usage
}

// EventKind says what an Event reports.
type EventKind string

// A turn gives one Started, then any of the next four, then one Ended. A chat command gives only Ended.
const (
	Started EventKind = "started"
	// TextDelta carries the text of every step, so the deltas may add up to more than Result.Text.
	TextDelta      EventKind = "text"
	ReasoningDelta EventKind = "reasoning"
	ToolStarted    EventKind = "tool_started"
	ToolEnded      EventKind = "tool_ended"
	Ended          EventKind = "ended"
)

// Event is a turn's progress, redacted. A turn's events are reported one at a time, in order.
type Event struct {
	Kind       EventKind
	RunID      string
	AgentID    string
	SessionKey string
	// Text is the delta, or for ToolEnded the result.
	Text string
	// Call is set for ToolStarted and ToolEnded, and IsError for a call that failed or was refused.
	Call    session.ToolCall
	IsError bool
	// Result and Err are set for Ended. Err is one sentence for the user.
	Result Result
	Err    error
}
