package openai_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/chela/chela/plugins/models/openai"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plugintest"
	"github.com/chela/chela/tools/fake/provider"
)

type object = provider.Object

type responsesBody struct {
	Store     *bool
	Include   []string
	Reasoning object
	MaxTokens *int `json:"max_output_tokens"`
	Tools     []struct{ Parameters json.RawMessage }
	Input     []struct {
		Type, ID, Phase string
		Content         any
		Summary         []any
		CallID          string `json:"call_id"`
		Encrypted       string `json:"encrypted_content"`
	}
}

func (b responsesBody) outline() string {
	var items []string
	for _, item := range b.Input {
		items = append(items, strings.TrimSuffix(item.Type+":"+item.Phase+item.Encrypted, ":"))
	}
	return strings.Join(items, " ")
}

// check applies the rules by which the real API refuses a request that stores nothing.
func (b responsesBody) check() error {
	if b.Store == nil || *b.Store || b.MaxTokens != nil && *b.MaxTokens < 16 {
		return errors.New("store must be false here, and max_output_tokens at least 16")
	}
	open := map[string]bool{}
	for _, item := range b.Input {
		switch {
		case item.ID != "":
			return errors.New("items are not persisted when store is set to false")
		case item.Type == "reasoning" && item.Summary == nil, item.Type == "message" && item.Content == nil:
			return errors.New("missing required parameter")
		case item.Type == "function_call_output" && !open[item.CallID]:
			return errors.New("no tool call found for function call output")
		case item.Type == "function_call":
			open[item.CallID] = true
		default:
			delete(open, item.CallID)
		}
	}
	if len(open) > 0 {
		return errors.New("no tool output found for function call")
	}
	return nil
}

func refuseResponse(r provider.Reply, status int, code, message string) {
	r.Refuse(status, object{"error": object{"message": message, "code": code}})
}

func startResponses(t *testing.T, answer func(provider.Reply, responsesBody)) *provider.Server[responsesBody] {
	return provider.Start(t, "openai-responses", "/v1/responses", func(r provider.Reply, b responsesBody) {
		if err := b.check(); err != nil {
			refuseResponse(r, http.StatusBadRequest, "", err.Error())
		} else {
			answer(r, b)
		}
	})
}

func respond(script plugintest.Script) func(provider.Reply, responsesBody) {
	return func(r provider.Reply, b responsesBody) {
		r.RetryAfter(script)
		switch script.Fail {
		case "":
		case model.ContextOverflow:
			r.Event("error", object{"error": object{"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."}})
			return
		case model.Unavailable:
			r.Event("response.failed", object{"response": object{"error": object{"code": "server_error", "message": "The model failed."}}})
			return
		default:
			refusal := follow(script)
			refuseResponse(r, refusal.Status, "", refusal.Text)
			return
		}
		r.Event("response.created", object{"response": object{"error": nil, "usage": nil, "incomplete_details": nil}})
		if b.Reasoning != nil {
			r.Event("response.output_item.added", object{"item": object{"type": "reasoning", "id": "rs_1"}})
			for i, words := range []string{"Look.", "Then say."} {
				r.Event("response.reasoning_summary_part.added", object{"summary_index": i})
				r.Event("response.reasoning_summary_text.delta", object{"delta": words})
			}
			r.Event("response.output_item.done", object{"item": object{"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed"}})
		}
		r.Event("response.output_item.added", object{"item": object{"type": "message"}})
		for _, words := range script.Text {
			r.Event("response.output_text.delta", object{"delta": words})
		}
		r.Falter(script)
		r.Event("response.output_item.done", object{"item": object{"type": "message", "phase": "commentary"}})
		for _, call := range script.ToolCalls {
			r.Event("response.function_call_arguments.delta", object{"delta": call.Arguments})
			r.Event("response.output_item.done", object{"item": object{"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": call.Arguments}})
		}
		u := script.Usage
		response := object{"usage": object{"input_tokens": u.Input + u.CacheRead, "output_tokens": u.Output, "input_tokens_details": object{"cached_tokens": u.CacheRead}}}
		if script.Truncated {
			response["incomplete_details"] = object{"reason": "max_output_tokens"}
		}
		r.Event(map[bool]string{true: "response.incomplete", false: "response.completed"}[script.Truncated], object{"response": response})
	}
}

func TestResponsesConformance(t *testing.T) {
	plugintest.TestModel(t, plugintest.Start(t, openai.Plugin()), func(t *testing.T, script plugintest.Script) model.Provider {
		return startResponses(t, respond(script)).Provider
	})
}

var lookAround = plugintest.Script{
	Text: []string{"Looking."}, ToolCalls: []model.ToolCall{{ID: "call_a", Name: "read", Arguments: "{}"}}, Usage: sdk.Usage{Input: 5, Output: 2, CacheRead: 1024},
}

func TestResponsesSendReasoningBackEncrypted(t *testing.T) {
	h, server := plugintest.Start(t, openai.Plugin()), startResponses(t, respond(lookAround))
	request := server.Ask("hi")
	request.Model.Reasoning, request.MaxTokens = true, 5
	request.Messages[0].Images = []sdk.Image{{MediaType: "image/png", Data: []byte("png")}}
	if a := provider.Continue(t, h, &request); a.Reasoning != "Look.\n\nThen say." || a.Usage != lookAround.Usage {
		t.Errorf("got %+v", a)
	}
	provider.Continue(t, h, &request)
	second := server.Bodies()[1]
	if got := second.outline(); got != "message reasoning:sealed message:commentary function_call function_call_output" {
		t.Errorf("got %s", got)
	}
	if got := second.Input[0].Content.([]any)[1].(object)["image_url"]; got != "data:image/png;base64,cG5n" {
		t.Errorf("got the image %v", got)
	}
}

func TestResponsesTakeCorrections(t *testing.T) {
	for refusal, offends := range map[string]func(responsesBody) bool{
		"Encrypted content is not supported with this model.":                 func(b responsesBody) bool { return len(b.Include) > 0 },
		"Your organization must be verified to generate reasoning summaries.": func(b responsesBody) bool { return b.Reasoning != nil },
		"invalid_encrypted_content":                                           func(b responsesBody) bool { return strings.Contains(b.outline(), "sealed") },
	} {
		server := startResponses(t, func(r provider.Reply, b responsesBody) {
			if offends(b) {
				refuseResponse(r, http.StatusBadRequest, "", refusal)
			} else {
				respond(lookAround)(r, b)
			}
		})
		h, request := plugintest.Start(t, openai.Plugin()), server.Ask("hi")
		request.Model.Reasoning = true
		provider.Continue(t, h, &request)
		provider.Continue(t, h, &request)
		if n := len(server.Bodies()); n != 3 {
			t.Errorf("%s: two answers took %d requests, want 3", refusal, n)
		}
	}
}

func TestResponsesGetASchemaSubset(t *testing.T) {
	server := startResponses(t, respond(lookAround))
	request := server.Ask("hi")
	request.Tools = []model.Tool{{Name: "read", Schema: []byte(`{"properties":{"path":{"pattern":"\\S"}}}`)}}
	provider.Continue(t, plugintest.Start(t, openai.Plugin()), &request)
	if got := string(server.Bodies()[0].Tools[0].Parameters); got != `{"properties":{"path":{}},"type":"object"}` {
		t.Errorf("got %s", got)
	}
}
