package ollama_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/chela/chela/plugins/models/ollama"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plugintest"
	"github.com/chela/chela/tools/fake/provider"
)

type object = provider.Object

// body has the types that Ollama decodes into, so arguments that are not an object are refused.
type body struct {
	Think           any
	Truncate, Shift *bool
	Options         struct {
		Context int `json:"num_ctx"`
	}
	Tools []struct {
		Function struct{ Parameters json.RawMessage }
	}
	Messages []struct {
		Thinking  string
		Images    [][]byte
		ToolName  string                                          `json:"tool_name"`
		ToolCalls []struct{ Function struct{ Arguments object } } `json:"tool_calls"`
	}
}

func start(t *testing.T, answer func(provider.Reply, body)) *provider.Server[body] {
	return provider.Start(t, "ollama", "/api/chat", answer)
}

func follow(script plugintest.Script) func(provider.Reply, body) {
	return func(r provider.Reply, b body) {
		if script.Fail != "" {
			refusal := map[model.ErrorKind]struct {
				status int
				text   string
			}{
				model.Auth:            {http.StatusUnauthorized, "unauthorized"},
				model.RateLimit:       {http.StatusTooManyRequests, "too many requests"},
				model.ContextOverflow: {http.StatusBadRequest, "the input length exceeds the context length"},
				model.BadRequest:      {http.StatusNotFound, "model 'm1' not found"},
				model.Unavailable:     {http.StatusServiceUnavailable, "server busy, please try again"},
			}[script.Fail]
			r.RetryAfter(script)
			r.Refuse(refusal.status, object{"error": refusal.text})
			return
		}
		if b.Think == true {
			r.Line(object{"message": object{"thinking": "Hmm."}})
		}
		for _, text := range script.Text {
			r.Line(object{"message": object{"content": text}})
		}
		r.Falter(script)
		for _, call := range script.ToolCalls {
			r.Line(object{"message": object{"tool_calls": []object{{"function": object{"name": call.Name, "arguments": json.RawMessage(call.Arguments)}}}}})
		}
		reason := map[bool]string{true: "length", false: "stop"}[script.Truncated]
		r.Line(object{"message": object{"content": ""}, "done": true, "done_reason": reason, "prompt_eval_count": script.Usage.Input, "eval_count": script.Usage.Output})
	}
}

func TestConformance(t *testing.T) {
	plugintest.TestModel(t, plugintest.Start(t, ollama.Plugin()), func(t *testing.T, script plugintest.Script) model.Provider {
		return start(t, follow(script)).Provider
	})
}

func TestThePromptIsNeverCutInSilence(t *testing.T) {
	h, server := plugintest.Start(t, ollama.Plugin()), start(t, follow(plugintest.Script{Text: []string{"Hello"}}))
	request := server.Ask("hi")
	provider.Continue(t, h, &request)
	request.Model.ContextWindow = 8192
	provider.Continue(t, h, &request)
	for i, want := range []int{32768, 8192} {
		if b := server.Bodies()[i]; b.Options.Context != want || b.Truncate == nil || *b.Truncate || b.Shift == nil || *b.Shift {
			t.Errorf("got %+v, want a context of %d", b, want)
		}
	}
}

func TestThinkingImagesAndResultsGoBack(t *testing.T) {
	h := plugintest.Start(t, ollama.Plugin())
	server := start(t, follow(plugintest.Script{ToolCalls: []model.ToolCall{{Name: "read", Arguments: `{"path":"a"}`}}}))
	request := server.Ask("hi")
	request.Model.Reasoning, request.Messages[0].Images = true, []sdk.Image{{MediaType: "image/png", Data: []byte("png")}}
	provider.Continue(t, h, &request)
	provider.Continue(t, h, &request)
	m := server.Bodies()[1].Messages
	if string(m[0].Images[0]) != "png" || m[1].Thinking != "Hmm." || m[1].ToolCalls[0].Function.Arguments["path"] != "a" || m[2].ToolName != "read" {
		t.Errorf("got %+v", m)
	}
}

func TestAModelThatCannotThinkStillAnswers(t *testing.T) {
	server := start(t, func(r provider.Reply, b body) {
		if b.Think != nil {
			r.Refuse(http.StatusBadRequest, object{"error": `"m1" does not support thinking`})
		} else {
			follow(plugintest.Script{Text: []string{"Hello"}})(r, b)
		}
	})
	request := server.Ask("hi")
	request.Model.Reasoning = true
	if got := provider.Continue(t, plugintest.Start(t, ollama.Plugin()), &request); got.Text != "Hello" {
		t.Errorf("got %+v", got)
	}
}

func TestAnErrorInsideTheStream(t *testing.T) {
	server := start(t, func(r provider.Reply, _ body) {
		r.Line(object{"message": object{"content": "Hel"}})
		r.Line(object{"error": "the runner has stopped"})
	})
	if _, err := plugintest.Start(t, ollama.Plugin()).Generate(t.Context(), server.Ask("hi")); err == nil || !strings.Contains(err.Error(), "the runner has stopped") {
		t.Errorf("got %v", err)
	}
}

func TestSchemasLoseWhatAGrammarCannotHold(t *testing.T) {
	server := start(t, follow(plugintest.Script{Text: []string{"Hello"}}))
	request := server.Ask("hi")
	request.Tools = []model.Tool{{Name: "read", Schema: []byte(`{"type":"object","properties":{"path":{"type":"string","pattern":"\\S","maxLength":65536}}}`)}}
	provider.Continue(t, plugintest.Start(t, ollama.Plugin()), &request)
	if got := string(server.Bodies()[0].Tools[0].Function.Parameters); got != `{"type":"object","properties":{"path":{"type":"string"}}}` {
		t.Errorf("got %s", got)
	}
}
