package openai_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/chela/chela/plugins/models/openai"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plugintest"
	fake "github.com/chela/chela/tools/fake/openai"
)

func wantBody(t *testing.T, request fake.Request, present, absent []string) {
	t.Helper()
	for _, piece := range present {
		if !bytes.Contains(request.Body, []byte(piece)) {
			t.Errorf("the request lacks %s:\n%s", piece, request.Body)
		}
	}
	for _, piece := range absent {
		if bytes.Contains(request.Body, []byte(piece)) {
			t.Errorf("the request has %s:\n%s", piece, request.Body)
		}
	}
}

func fullRequest(server *fake.Server) model.Request {
	request := requestTo(server)
	request.System, request.MaxTokens, request.Temperature, request.CacheKey = "Be <brief>.", 50, new(0.0), "agent:main:direct:1000"
	request.Tools = []model.Tool{{Name: "look", Description: "Looks.", Schema: []byte(`{"type": "object"}`)}}
	request.Messages = append(request.Messages,
		model.Message{Role: model.RoleAssistant, Reasoning: "Hm.", ToolCalls: []model.ToolCall{{ID: "a", Name: "look", Arguments: `{"x": 1}`}, {ID: "b", Name: "look", Arguments: `{x`}}},
		model.Message{Role: model.RoleTool, ToolCallID: "a", ToolName: "look", Images: []sdk.Image{{MediaType: "image/png", Data: []byte("png")}}},
		model.Message{Role: model.RoleTool, ToolCallID: "b", ToolName: "look", Text: "bad JSON", IsError: true},
		model.Message{Role: model.RoleAssistant},
	)
	return request
}

func TestRequestBytes(t *testing.T) {
	h, server := plugintest.Start(t, openai.Plugin()), fake.New(t, fake.Echo)
	request := fullRequest(server)
	request.Provider.Headers = map[string]string{"X-Title": "mine"}
	want := `{"model":"m1","stream":true,"stream_options":{"include_usage":true},"max_tokens":50,"temperature":0,` +
		`"tools":[{"type":"function","function":{"name":"look","description":"Looks.","parameters":{"type":"object","properties":{}}}}],` +
		`"messages":[{"role":"system","content":"Be <brief>."},{"role":"user","content":"hi"},` +
		`{"role":"assistant","content":null,"tool_calls":[{"id":"a","type":"function","function":{"name":"look","arguments":"{\"x\": 1}"}},` +
		`{"id":"b","type":"function","function":{"name":"look","arguments":"{}"}}]},` +
		`{"role":"tool","content":"(no output)","tool_call_id":"a"},{"role":"tool","content":"bad JSON","tool_call_id":"b"},` +
		`{"role":"user","content":[{"type":"text","text":"Images from the tool results above:"},` +
		`{"type":"image_url","image_url":{"url":"data:image/png;base64,cG5n"}}]}]}`
	for _, suffix := range []string{"", "/", "/chat/completions", "?api-version=1"} {
		request.Provider.BaseURL = server.URL + suffix
		mustGenerate(t, h, request)
		got := server.Next()
		if string(got.Body) != want || got.Header.Get("Authorization") != "Bearer "+apiKey || got.Header.Get("X-Title") != "mine" {
			t.Errorf("with %q got %v\n%s", suffix, got.Header, got.Body)
		}
	}
}

func TestCompatKeys(t *testing.T) {
	h, server := plugintest.Start(t, openai.Plugin()), fake.New(t, fake.Echo)
	request := fullRequest(server)
	request.Model.Compat = []byte(`{"maxTokensField":"max_completion_tokens","supportsDeveloperRole":true,"supportsTemperature":false,
		"supportsTools":false,"supportsUsageInStreaming":false,"supportsPromptCacheKey":true,"requiresStringContent":true,"requiresToolResultName":true,
		"requiresAssistantAfterToolResult":true,"requiresReasoningContentOnAssistantMessages":true,"codeMode":"capable"}`)
	mustGenerate(t, h, request)
	wantBody(t, server.Next(),
		[]string{`"max_completion_tokens":50`, `"role":"developer"`, `"prompt_cache_key"`, `"name":"look","tool_call_id"`, `"reasoning_content":"Hm."`, "I have the tool results", "Images left out"},
		[]string{`"max_tokens"`, `"temperature"`, `"tools"`, "stream_options", "image_url", "null", request.CacheKey})
}

func TestSchemaSubsets(t *testing.T) {
	h, server := plugintest.Start(t, openai.Plugin()), fake.New(t, fake.Echo)
	const schema = `{"type":"object","properties":{"pattern":{"pattern":"^a","maxLength":9000,"default":{"pattern":1}},` +
		`"list":{"type":["null","array"],"items":{"anyOf":[{"maxLength":9},true]}}},"additionalProperties":false}`
	for compat, removals := range map[string][]string{
		`{}`:                             {`"pattern":"^a","maxLength":9000,`, ""},
		`{"toolSchemaProfile":"gemini"}`: {`["null","array"]`, `"array"`, `,"additionalProperties":false`, ""},
		`{"toolSchemaProfile":"none","unsupportedToolSchemaKeywords":["maxLength"]}`: {`"maxLength":9000,`, "", `"maxLength":9`, ""},
	} {
		request := requestTo(server)
		request.Model.Compat, request.Tools = []byte(compat), []model.Tool{{Name: "grep", Schema: []byte(schema)}}
		mustGenerate(t, h, request)
		wantBody(t, server.Next(), []string{strings.NewReplacer(append(removals, "true", "{}")...).Replace(schema)}, nil)
	}
}

func TestReplay(t *testing.T) {
	h := plugintest.Start(t, openai.Plugin())
	const call = `{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"},"extra_content":{"google":{"thought_signature":"c2ln"}}}]}`
	for want, stream := range map[string]string{
		`"extra_content":{"google":{"thought_signature":"c2ln"}}}]}`: "",
		`"reasoning_content":"ab"`:                                   deltas(`{"reasoning_content":"a","reasoning":"a"}`, `{"reasoning_content":"b"}`),
		`"reasoning":"ab"`:                                           deltas(`{"reasoning":"a"}`, `{"reasoning":"b"}`),
		`"reasoning_details":[{"index":0,"signature":"s","text":"ab","type":"reasoning.text"},{"data":"x","type":"reasoning.encrypted"}]`: deltas(
			`{"reasoning":"a","reasoning_details":[{"type":"reasoning.text","index":0,"text":"a","signature":""}]}`,
			`{"reasoning":"b","reasoning_details":[{"type":"reasoning.text","index":0,"text":"b"}]}`,
			`{"reasoning_details":[{"type":"reasoning.text","index":0,"signature":"s"},{"type":"reasoning.encrypted","data":"x"}]}`),
	} {
		server := fake.New(t, fake.Sequence(raw(http.StatusOK, stream+deltas(call)+done)))
		request := requestTo(server)
		answer := mustGenerate(t, h, request)
		request.Messages = append(request.Messages,
			model.Message{Role: model.RoleAssistant, Reasoning: answer.Reasoning, ToolCalls: answer.ToolCalls, Replay: answer.Replay},
			model.Message{Role: model.RoleTool, ToolCallID: "a", Text: "ok"})
		mustGenerate(t, h, request)
		wantBody(t, server.Requests()[1], []string{want}, nil)

		request.Model.Compat = []byte(`{"strictMessageKeys":true}`)
		mustGenerate(t, h, request)
		wantBody(t, server.Requests()[2], nil, []string{"reasoning", "extra_content"})
	}
}

func TestServersCorrectionsAreFollowedAndRemembered(t *testing.T) {
	h := plugintest.Start(t, openai.Plugin())
	server := fake.New(t, func(r fake.Request) fake.Answer {
		switch body := string(r.Body); {
		case strings.Contains(body, `"max_tokens"`):
			return fake.Fail(http.StatusBadRequest, "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
		case strings.Contains(body, `"temperature"`):
			return fake.Fail(http.StatusBadRequest, "Unsupported value: 'temperature' does not support 0 with this model.")
		case strings.Contains(body, "stream_options"):
			return raw(http.StatusUnprocessableEntity, `{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"]}]}`)
		case !strings.Contains(body, `"reasoning_effort":"none"`):
			return fake.Fail(http.StatusBadRequest, "To use function tools, use /v1/responses or set reasoning_effort to 'none'.")
		}
		return fake.Say("ok")
	})
	mustGenerate(t, h, fullRequest(server))
	mustGenerate(t, h, fullRequest(server))
	if n := len(server.Requests()); n != 6 {
		t.Errorf("two turns took %d requests, want four refusals and two answers", n)
	}
}

func TestAnOpenObjectStaysOpen(t *testing.T) {
	h, server := plugintest.Start(t, openai.Plugin()), fake.New(t, fake.Echo)
	for _, open := range []string{"true", "{}"} {
		request := requestTo(server)
		request.Tools = []model.Tool{{Name: "tool_call", Schema: []byte(`{"properties":{"args":{"type":"object","additionalProperties":` + open + `}}}`)}}
		mustGenerate(t, h, request)
		wantBody(t, server.Next(), []string{`"args":{"type":"object","additionalProperties":true}`}, nil)
	}
}
