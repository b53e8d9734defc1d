// Package model lets a plugin speak a model API's wire format. The gateway keeps the conversation,
// runs the tools and chooses the provider; the plugin turns one request into one streamed answer.
package model

import (
	"encoding/json"
	"time"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/manifest"
)

// Request is one call to a model.
type Request struct {
	Provider Provider
	Model    Model
	System   string
	// Messages pairs every tool call with its result.
	Messages []Message
	Tools    []Tool
	// MaxTokens is zero, and Temperature nil, when the choice is the plugin's.
	MaxTokens   int64
	Temperature *float64
	// CacheKey is the same for every call in a session.
	CacheKey string
}

// Provider is an entry of models.providers, with its secrets resolved.
type Provider struct {
	ID      string
	API     string
	BaseURL string
	APIKey  string
	Headers map[string]string
	// Timeout is how long the provider may stay silent. Zero leaves the choice to the plugin.
	Timeout time.Duration
}

// Preset is a well-known provider, usable without an entry in models.providers.
type Preset = manifest.Preset

// Model is one of a provider's models.
type Model struct {
	ID            string
	ContextWindow int64
	Reasoning     bool
	// Compat is the model's compat object from the config, or nil.
	Compat json.RawMessage
	// Thinking is empty when nobody has chosen a level, and Reasoning decides.
	Thinking Thinking
}

// Thinking says how hard a model is to think. A level that the model lacks is no error: ask for the
// nearest. Levels may be added, and one that a plugin does not know counts as ThinkAdaptive.
type Thinking string

// The levels, from least to most. ThinkAdaptive turns thinking on and leaves the amount to the model.
const (
	ThinkOff      Thinking = "off"
	ThinkMinimal  Thinking = "minimal"
	ThinkLow      Thinking = "low"
	ThinkMedium   Thinking = "medium"
	ThinkHigh     Thinking = "high"
	ThinkXHigh    Thinking = "xhigh"
	ThinkMax      Thinking = "max"
	ThinkAdaptive Thinking = "adaptive"
)

// Role says who wrote a message.
type Role string

// The roles.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// Message is one step of a conversation.
type Message struct {
	Role   Role
	Text   string
	Images []sdk.Image

	// For an assistant message. Replay is that of the [Response], if this provider and model gave it.
	Reasoning string
	ToolCalls []ToolCall
	Replay    json.RawMessage

	// For a tool message.
	ToolCallID string
	ToolName   string
	IsError    bool
}

// ToolCall is a model's request to run a tool.
type ToolCall struct {
	// ID may be empty or repeated in a Response: the gateway then replaces it.
	ID   string
	Name string
	// Arguments are exactly as the model wrote them, even when they are not valid JSON.
	Arguments string
	// Replay is as in [Response].
	Replay json.RawMessage
}

// Tool is a tool on offer to the model.
type Tool struct {
	Name        string
	Description string
	Schema      json.RawMessage
}

// Stream takes an answer as it arrives. Use it from one goroutine, and only until the call returns.
// A delta may end in the middle of a character. When the gateway stops listening, the call's context ends.
type Stream interface {
	Text(delta string)
	Reasoning(delta string)
}

// Response ends an answer, whose text is what was written to the [Stream].
type Response struct {
	ToolCalls []ToolCall
	Usage     sdk.Usage
	// Truncated means that the answer stopped at the output limit.
	Truncated bool
	// Replay is whatever the plugin needs back with this message on later calls, such as a
	// signature. The gateway stores it unread.
	Replay json.RawMessage
}

// ErrorKind tells the gateway whether to try again.
type ErrorKind string

// The kinds of failure. An error that is not an [Error] counts as Unavailable.
const (
	Auth            ErrorKind = "auth"
	RateLimit       ErrorKind = "rate_limit"
	ContextOverflow ErrorKind = "context_overflow"
	BadRequest      ErrorKind = "bad_request"
	Unavailable     ErrorKind = "unavailable"
)

// Error is a failed call.
type Error struct {
	Kind ErrorKind
	// Message is one sentence for the user: the cause and the fix.
	Message    string
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }
