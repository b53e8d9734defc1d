package manifest

import "slices"

// Hook subscribes to one event.
type Hook struct {
	Event Event `json:"event"`
	// Priority orders hooks, highest first. Ties go by plugin id, then by this list.
	Priority int `json:"priority,omitempty"`
	// Final runs a before_tool_call hook after every rewrite. It cannot rewrite.
	Final bool `json:"final,omitempty"`
	// Recheck calls a final hook a second time for a call that has waited for a person.
	Recheck bool `json:"recheck,omitempty"`
	// Tools limits a tool event to these tools. A name may contain "*". Empty means all.
	Tools []string `json:"tools,omitempty"`
	// TimeoutMs limits one call, unless the operator sets a limit. Zero means 15 seconds.
	TimeoutMs int64 `json:"timeoutMs,omitempty"`
}

// Event names a point at which hooks run.
type Event string

// Events whose hooks decide or change something. They run one at a time, in priority order.
const (
	BeforeToolCall    Event = "before_tool_call"
	BeforeAgentRun    Event = "before_agent_run"
	BeforeAgentReply  Event = "before_agent_reply"
	BeforePromptBuild Event = "before_prompt_build"
	MessageSending    Event = "message_sending"
)

// Events that hooks only observe. Nothing waits for them.
const (
	AfterToolCall    Event = "after_tool_call"
	ApprovalResolved Event = "approval_resolved"
	LLMInput         Event = "llm_input"
	LLMOutput        Event = "llm_output"
	AgentEnd         Event = "agent_end"
	MessageReceived  Event = "message_received"
	MessageSent      Event = "message_sent"
	SessionStart     Event = "session_start"
	SessionEnd       Event = "session_end"
	GatewayStart     Event = "gateway_start"
	GatewayStop      Event = "gateway_stop"
)

// Events lists every event that the kernel fires.
func Events() []Event {
	return []Event{
		BeforeToolCall, BeforeAgentRun, BeforeAgentReply, BeforePromptBuild, MessageSending,
		AfterToolCall, ApprovalResolved, LLMInput, LLMOutput, AgentEnd, MessageReceived, MessageSent,
		SessionStart, SessionEnd, GatewayStart, GatewayStop,
	}
}

// Gates reports whether a hook on this event blocks when it fails.
func (e Event) Gates() bool { return e == BeforeToolCall || e == BeforeAgentRun }

// Observed reports whether hooks on this event have no say.
func (e Event) Observed() bool {
	return !e.Gates() && e != BeforeAgentReply && e != BeforePromptBuild && e != MessageSending
}

// ReadsConversation reports whether the event carries prompts or model output. An installed
// plugin needs plugins.entries.<id>.hooks.allowConversationAccess for it.
func (e Event) ReadsConversation() bool {
	return slices.Contains([]Event{BeforeAgentRun, BeforeAgentReply, BeforePromptBuild, LLMInput, LLMOutput, AgentEnd}, e)
}

// Gates reports whether the plugin has a hook that blocks when it fails.
func (m *Manifest) Gates() bool {
	return slices.ContainsFunc(m.Hooks, func(h Hook) bool { return h.Event.Gates() })
}
