package anthropic_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chela/chela/plugins/models/anthropic"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plugintest"
	"github.com/chela/chela/tools/fake/provider"
)

func TestLevelsBecomeAnEffortOrABudget(t *testing.T) {
	h := plugintest.Start(t, anthropic.Plugin())
	server := start(t, func(r provider.Reply, b body) {
		switch {
		case b.MaxTokens == 20000 && b.Thinking.Type == "adaptive":
			refuse(r, http.StatusBadRequest, "invalid_request_error", "adaptive thinking is not supported on this model")
		case b.Output.Effort == "xhigh":
			refuse(r, http.StatusBadRequest, "invalid_request_error", "This model does not support effort level 'xhigh'.")
		default:
			greet(r, b)
		}
	})
	for level, want := range map[model.Thinking][2]string{
		model.ThinkOff:      {"disabled  0", "disabled  0"},
		model.ThinkMinimal:  {"adaptive low 0", "enabled  1024"},
		model.ThinkMedium:   {"adaptive medium 0", "enabled  8192"},
		model.ThinkXHigh:    {"adaptive high 0", "enabled  10000"},
		model.ThinkAdaptive: {"adaptive  0", "enabled  10000"},
	} {
		for i, id := range []string{"newer", "older"} {
			request := server.Ask("hi")
			request.Model, request.MaxTokens = model.Model{ID: id, Thinking: level}, int64(i*20000)
			provider.Continue(t, h, &request)
			sent := server.Bodies()[len(server.Bodies())-1]
			if got := fmt.Sprintf("%s %s %d", sent.Thinking.Type, sent.Output.Effort, sent.Thinking.Budget); got != want[i] {
				t.Errorf("for %s the %s model got %q, want %q", level, id, got, want[i])
			}
		}
	}
}

func TestStreamsOfServersThatImitateTheAPI(t *testing.T) {
	h := plugintest.Start(t, anthropic.Plugin())
	open := func(r provider.Reply, index int, input object) {
		r.Event("content_block_start", object{"index": index, "content_block": object{"type": "tool_use", "name": "read", "input": input}})
	}
	write := func(r provider.Reply, index int, piece string) {
		r.Event("content_block_delta", object{"index": index, "delta": object{"partial_json": piece}})
	}
	for want, answer := range map[string]func(provider.Reply, body){
		`Hm.|Hello|`: func(r provider.Reply, _ body) {
			sendBlock(r, object{"type": "text"}, object{"text": "<thi"}, object{"text": "nk>Hm.</think> Hello"})
			r.Event("message_delta", object{"delta": object{"stop_reason": "end_turn"}})
		},
		`||{"a":1}{"b":2}`: func(r provider.Reply, _ body) {
			open(r, 0, object{})
			open(r, 1, object{})
			write(r, 0, `{"a"`)
			write(r, 1, `{"b":2}`)
			write(r, 0, `:1}`)
		},
		`||{"whole":true}`: func(r provider.Reply, _ body) {
			open(r, 0, object{"whole": true})
			r.Event("content_block_stop", object{})
			sendEnd(r, "tool_use", 1)
		},
		"broke off": func(r provider.Reply, _ body) {
			sendCall(r, model.ToolCall{Name: "read", Arguments: "{}"})
			open(r, 1, object{})
		},
	} {
		a, err := h.Generate(t.Context(), start(t, answer).Ask("hi"))
		got := a.Reasoning + "|" + a.Text + "|"
		for _, call := range a.ToolCalls {
			got += call.Arguments
		}
		if err != nil {
			got = "broke off"
		}
		if got != want {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}
