package ollama_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chela/chela/plugins/models/ollama"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plugintest"
	"github.com/chela/chela/tools/fake/provider"
)

func TestLevelsOnAModelThatHasOnlyOnAndOff(t *testing.T) {
	h := plugintest.Start(t, ollama.Plugin())
	for level, want := range map[model.Thinking]string{"": "[<nil>]", model.ThinkOff: "[false]", model.ThinkAdaptive: "[true]", model.ThinkMedium: "[medium true]"} {
		server := start(t, func(r provider.Reply, b body) {
			if name, named := b.Think.(string); named {
				r.Refuse(http.StatusBadRequest, object{"error": fmt.Sprintf("think value %q is not supported for this model", name)})
			} else {
				follow(plugintest.Script{Text: []string{"Hello"}})(r, b)
			}
		})
		request := server.Ask("hi")
		request.Model.Thinking = level
		provider.Continue(t, h, &request)
		var sent []any
		for _, b := range server.Bodies() {
			sent = append(sent, b.Think)
		}
		if fmt.Sprint(sent) != want {
			t.Errorf("for %q the server got %v, want %s", level, sent, want)
		}
	}
}

func TestThinkTagsStayOutOfTheReply(t *testing.T) {
	request := start(t, follow(plugintest.Script{Text: []string{"<thi", "nk>Hm.</th", "ink>\nHello"}})).Ask("hi")
	if a := provider.Continue(t, plugintest.Start(t, ollama.Plugin()), &request); a.Text != "Hello" || a.Reasoning != "Hm." {
		t.Errorf("got %+v", a)
	}
}

func TestCallsNeedNoEndingButTextDoes(t *testing.T) {
	h := plugintest.Start(t, ollama.Plugin())
	for calls := range 2 {
		server := start(t, func(r provider.Reply, _ body) {
			r.Line(object{"message": object{"content": "Let me", "tool_calls": []object{{"function": object{"name": "ls", "arguments": nil}}}[:calls]}})
		})
		if a, err := h.Generate(t.Context(), server.Ask("hi")); (err == nil) != (calls == 1) || err == nil && a.ToolCalls[0].Arguments != "{}" {
			t.Errorf("with %d calls, got %+v and %v", calls, a, err)
		}
	}
}
