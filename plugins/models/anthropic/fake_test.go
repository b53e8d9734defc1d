package anthropic_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plugintest"
	"github.com/chela/chela/tools/fake/provider"
)

type object = provider.Object

type body struct {
	MaxTokens   int `json:"max_tokens"`
	Temperature *float64
	Thinking    struct {
		Type   string
		Budget int `json:"budget_tokens"`
	}
	Output struct{ Effort string } `json:"output_config"`
	Tools  []struct {
		Schema object `json:"input_schema"`
	}
	System   []block
	Messages []struct {
		Role    string
		Content []block
	}
}

type block struct {
	Type, Text, Signature, Data, ID string
	Thinking                        *string
	Input                           object
	ToolUseID                       string `json:"tool_use_id"`
	Content                         []block
	Source                          struct {
		MediaType string `json:"media_type"`
		Data      []byte
	}
	Cache json.RawMessage `json:"cache_control"`
}

// outline spells the messages as "user: text* | assistant: tool_use", with a star for a cache mark.
func (b body) outline() string {
	var messages []string
	for _, m := range b.Messages {
		text := m.Role + ":"
		for _, c := range m.Content {
			text += " " + c.Type + strings.Repeat("*", min(1, len(c.Cache)))
		}
		messages = append(messages, text)
	}
	return strings.Join(messages, " | ")
}

var validID = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

func sign(thinking string) string { return fmt.Sprintf("signed-%x", thinking) }

// check applies the rules by which the real API refuses a request.
func (b body) check() error {
	switch {
	case b.MaxTokens < 1 || len(b.Messages) == 0:
		return errors.New("max_tokens and messages are required")
	case b.Temperature != nil && (*b.Temperature > 1 || b.Thinking.Type != ""):
		return errors.New("temperature: at most 1, and not with thinking")
	case b.Thinking.Type == "enabled" && (b.Thinking.Budget < 1024 || b.Thinking.Budget >= b.MaxTokens):
		return errors.New("budget_tokens: at least 1024, and less than max_tokens")
	case strings.Count(b.outline(), "*")+len(b.System) > 4:
		return errors.New("a maximum of 4 blocks with cache_control may be provided")
	}
	for _, tool := range b.Tools {
		if tool.Schema["type"] != "object" || tool.Schema["anyOf"] != nil || tool.Schema["oneOf"] != nil {
			return errors.New("input_schema does not support oneOf, allOf, or anyOf at the top level")
		}
	}
	var open []string
	for _, m := range b.Messages {
		rest := m.Content
		for ; len(rest) > 0 && rest[0].Type == "tool_result"; rest = rest[1:] {
			i := slices.Index(open, rest[0].ToolUseID)
			if i < 0 {
				return errors.New("unexpected tool_use_id found in tool_result blocks")
			}
			open = slices.Delete(open, i, i+1)
		}
		if len(open) > 0 || len(m.Content) == 0 {
			return errors.New("a message is empty, or tool_use ids were found without tool_result blocks immediately after")
		}
		for _, c := range m.Content {
			if err := c.check(); err != nil {
				return err
			}
			if c.Type == "tool_use" {
				open = append(open, c.ID)
			}
		}
	}
	return nil
}

func (c block) check() error {
	switch {
	case c.Type == "text" && strings.TrimSpace(c.Text) == "":
		return errors.New("text content blocks must contain non-whitespace text")
	case c.Type == "tool_use" && (!validID.MatchString(c.ID) || c.Input == nil):
		return errors.New("tool_use: the id must match its pattern, and input must be an object")
	case c.Type == "thinking" && (c.Thinking == nil || c.Signature != sign(*c.Thinking)):
		return errors.New("a thinking block does not match") // worded so that the plugin cannot recover from it
	case c.Type == "image" && !slices.Contains([]string{"image/jpeg", "image/png", "image/gif", "image/webp"}, c.Source.MediaType):
		return errors.New("media_type: not supported")
	}
	for _, inner := range c.Content {
		if err := inner.check(); err != nil {
			return err
		}
	}
	return nil
}

func refuse(r provider.Reply, status int, kind, message string) {
	r.Refuse(status, object{"type": "error", "error": object{"type": kind, "message": message}})
}

func start(t *testing.T, answer func(provider.Reply, body)) *provider.Server[body] {
	return provider.Start(t, "anthropic-messages", "/v1/messages", func(r provider.Reply, b body) {
		if h := r.Request.Header; h.Get("X-Api-Key") != provider.Key || h.Get("Anthropic-Version") == "" {
			refuse(r, http.StatusUnauthorized, "authentication_error", "invalid x-api-key")
		} else if err := b.check(); err != nil {
			refuse(r, http.StatusBadRequest, "invalid_request_error", err.Error())
		} else {
			answer(r, b)
		}
	})
}

func sendBlock(r provider.Reply, opening object, deltas ...object) {
	r.Event("content_block_start", object{"content_block": opening})
	for _, delta := range deltas {
		r.Event("content_block_delta", object{"delta": delta})
	}
	r.Event("content_block_stop", object{})
}

func sendThinking(r provider.Reply, words string) {
	sendBlock(r, object{"type": "thinking", "thinking": ""},
		object{"type": "thinking_delta", "thinking": words}, object{"type": "signature_delta", "signature": sign(words)})
}

func sendCall(r provider.Reply, call model.ToolCall) {
	sendBlock(r, object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}},
		object{"type": "input_json_delta", "partial_json": call.Arguments[:1]}, object{"type": "input_json_delta", "partial_json": call.Arguments[1:]})
}

func sendEnd(r provider.Reply, reason string, output int64) {
	r.Event("message_delta", object{"delta": object{"stop_reason": reason}, "usage": object{"output_tokens": output}})
	r.Event("message_stop", object{})
}

func follow(script plugintest.Script) func(provider.Reply, body) {
	return func(r provider.Reply, _ body) {
		r.RetryAfter(script)
		switch script.Fail {
		case model.Auth:
			refuse(r, http.StatusUnauthorized, "authentication_error", "invalid x-api-key "+provider.Key)
		case model.RateLimit:
			refuse(r, http.StatusTooManyRequests, "rate_limit_error", "Too many requests")
		case model.ContextOverflow:
			refuse(r, http.StatusBadRequest, "invalid_request_error", "prompt is too long: 200251 tokens > 200000 maximum")
		case model.BadRequest:
			refuse(r, http.StatusBadRequest, "invalid_request_error", "Invalid value")
		case model.Unavailable:
			refuse(r, 529, "overloaded_error", "Overloaded")
		}
		if script.Fail != "" {
			return
		}
		u := script.Usage
		r.Event("message_start", object{"message": object{"usage": object{
			"input_tokens": u.Input, "output_tokens": 1, "cache_read_input_tokens": u.CacheRead, "cache_creation_input_tokens": u.CacheWrite,
		}}})
		r.Event("ping", object{})
		for _, text := range script.Text {
			sendBlock(r, object{"type": "text", "text": ""}, object{"type": "text_delta", "text": text})
		}
		r.Falter(script)
		for _, call := range script.ToolCalls {
			sendCall(r, call)
		}
		sendEnd(r, map[bool]string{true: "max_tokens", false: "end_turn"}[script.Truncated], u.Output)
	}
}
