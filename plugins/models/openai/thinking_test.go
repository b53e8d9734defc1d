package openai_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/chela/chela/plugins/models/openai"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plugintest"
	fake "github.com/chela/chela/tools/fake/openai"
	"github.com/chela/chela/tools/fake/provider"
)

func effortOf(r fake.Request) string {
	var body struct {
		Effort string `json:"reasoning_effort"`
	}
	_ = json.Unmarshal(r.Body, &body)
	return body.Effort
}

func TestARefusedLevelGivesWayToTheNearest(t *testing.T) {
	h := plugintest.Start(t, openai.Plugin())
	server := fake.New(t, func(r fake.Request) fake.Answer {
		if effort := effortOf(r); !slices.Contains([]string{"", "low", "medium", "high"}, effort) {
			return fake.Fail(http.StatusBadRequest, "Unsupported value: '"+effort+"' is not supported with the 'm1' model. Supported values are: 'low', 'medium', and 'high'.")
		}
		return fake.Say("ok")
	})
	for _, c := range []struct {
		level        model.Thinking
		compat, want string
	}{
		{model.ThinkMax, "", "max xhigh high"}, {model.ThinkMax, "", "high"}, {model.ThinkOff, "", "none minimal low"},
		{model.ThinkMedium, "", "medium"}, {model.ThinkAdaptive, "", ""}, {"", "", ""}, {model.ThinkHigh, `{"supportsReasoningEffort":false}`, ""},
	} {
		request, before := requestTo(server), len(server.Requests())
		request.Model.Thinking, request.Model.Compat = c.level, []byte(c.compat)
		mustGenerate(t, h, request)
		var sent []string
		for _, r := range server.Requests()[before:] {
			sent = append(sent, effortOf(r))
		}
		if got := strings.Join(sent, " "); got != c.want {
			t.Errorf("for %q the server got %q, want %q", c.level, got, c.want)
		}
	}
}

func TestOnlyARefusalOfTheLevelLowersIt(t *testing.T) {
	server := fake.New(t, fake.Sequence(fake.Fail(http.StatusBadRequest, "The reasoning_content in the thinking mode must be passed back to the API.")))
	request := requestTo(server)
	request.Model.Thinking = model.ThinkMax
	if _, err := plugintest.Start(t, openai.Plugin()).Generate(t.Context(), request); err == nil || len(server.Requests()) != 1 {
		t.Errorf("got %v after %d requests", err, len(server.Requests()))
	}
}

func TestResponsesGetTheLevel(t *testing.T) {
	h, server := plugintest.Start(t, openai.Plugin()), startResponses(t, respond(lookAround))
	for level, want := range map[model.Thinking]string{
		"": "map[]", model.ThinkOff: "map[effort:none]", model.ThinkLow: "map[effort:low summary:auto]", model.ThinkAdaptive: "map[summary:auto]",
	} {
		request := server.Ask("hi")
		request.Model.Thinking = level
		provider.Continue(t, h, &request)
		if sent := server.Bodies(); fmt.Sprint(sent[len(sent)-1].Reasoning) != want {
			t.Errorf("for %q the server got %v, want %s", level, sent[len(sent)-1].Reasoning, want)
		}
	}
}

func TestResponsesFromAModelThatCannotReason(t *testing.T) {
	h := plugintest.Start(t, openai.Plugin())
	server := startResponses(t, func(r provider.Reply, b responsesBody) {
		if b.Reasoning != nil {
			refuseResponse(r, http.StatusBadRequest, "", "Unsupported parameter: 'reasoning' is not supported with this model.")
		} else {
			respond(lookAround)(r, b)
		}
	})
	for _, level := range []model.Thinking{model.ThinkOff, model.ThinkMax} {
		request := server.Ask("hi")
		request.Model.Thinking = level
		provider.Continue(t, h, &request)
		before := len(server.Bodies())
		if provider.Continue(t, h, &request); len(server.Bodies()) != before+1 {
			t.Errorf("the refusal of %s was met again", level)
		}
	}
}

func TestResponsesKeepThinkTagsOutOfTheReply(t *testing.T) {
	script := lookAround
	script.Text = []string{"<thi", "nk>Hm.</th", "ink>\nLooking."}
	h, server := plugintest.Start(t, openai.Plugin()), startResponses(t, respond(script))
	request := server.Ask("hi")
	request.Model.Reasoning = true
	if a := provider.Continue(t, h, &request); a.Text != "Looking." || !strings.HasSuffix(a.Reasoning, "Hm.") {
		t.Errorf("got %+v", a)
	}
	provider.Continue(t, h, &request)
	if got := server.Bodies()[1].outline(); got != "message reasoning:sealed message:commentary function_call function_call_output" {
		t.Errorf("got %s", got)
	}
}

func TestResponsesCallsNeedNoEndingIfAllAreComplete(t *testing.T) {
	h := plugintest.Start(t, openai.Plugin())
	for _, announced := range []int{1, 2} {
		call := object{"item": object{"type": "function_call", "call_id": "a", "name": "read"}}
		server := startResponses(t, func(r provider.Reply, _ responsesBody) {
			for range announced {
				r.Event("response.output_item.added", call)
			}
			r.Event("response.output_item.done", call)
		})
		if a, err := h.Generate(t.Context(), server.Ask("hi")); (err == nil) != (announced == 1) || err == nil && len(a.ToolCalls) != 1 {
			t.Errorf("with one of %d calls complete, got %+v and %v", announced, a, err)
		}
	}
}
