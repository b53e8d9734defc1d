package model_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plugintest"
)

func ExampleNew() {
	shout := model.New("shout", func(_ context.Context, req *model.Request, stream model.Stream) (model.Response, error) {
		for word := range strings.SplitAfterSeq(req.Messages[len(req.Messages)-1].Text, " ") {
			stream.Text(strings.ToUpper(word))
		}
		return model.Response{}, nil
	})

	host, err := plugintest.Launch(sdk.Plugin{ID: "shout", Version: "0.1.0", Provides: []sdk.Capability{shout}})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()
	answer, err := host.Generate(context.Background(), model.Request{Messages: []model.Message{{Role: model.RoleUser, Text: "good morning"}}})
	fmt.Println(answer.Text, err)
	// Output: GOOD MORNING <nil>
}

func generate(t *testing.T, req model.Request, f model.GenerateFunc) (plugintest.Answer, error) {
	return plugintest.Start(t, sdk.Plugin{ID: "p", Version: "1", Provides: []sdk.Capability{model.New("api", f)}}).Generate(t.Context(), req)
}

func TestRequestAndResponseArriveWhole(t *testing.T) {
	calls := []model.ToolCall{{ID: "1", Name: "read", Arguments: "{", Replay: []byte(`1`)}}
	req := model.Request{
		Provider: model.Provider{ID: "p", API: "api", BaseURL: "u", APIKey: "k", Headers: map[string]string{"a": "b"}, Timeout: time.Second},
		Model:    model.Model{ID: "m", ContextWindow: 9, Reasoning: true, Compat: []byte(`{}`), Thinking: model.ThinkLow},
		Messages: []model.Message{
			{Role: model.RoleUser, Text: "hi", Images: []sdk.Image{{MediaType: "image/png", Data: []byte{1}}}},
			{Role: model.RoleAssistant, Reasoning: "hm", ToolCalls: calls, Replay: []byte(`2`)},
			{Role: model.RoleTool, ToolCallID: "1", ToolName: "read", IsError: true},
		},
		Tools:  []model.Tool{{Name: "read", Description: "d", Schema: []byte(`{}`)}},
		System: "s", MaxTokens: 5, Temperature: new(0.0), CacheKey: "c",
	}
	resp := model.Response{ToolCalls: calls, Usage: sdk.Usage{Input: 1, Output: 2, CacheRead: 3, CacheWrite: 4}, Truncated: true, Replay: []byte(`3`)}
	answer, err := generate(t, req, func(_ context.Context, got *model.Request, _ model.Stream) (model.Response, error) {
		if !reflect.DeepEqual(*got, req) {
			t.Errorf("the plugin got %+v", got)
		}
		return resp, nil
	})
	if err != nil || !reflect.DeepEqual(answer.Response, resp) {
		t.Errorf("the gateway got %+v, %v", answer, err)
	}
}

func TestDeltasMayCutACharacter(t *testing.T) {
	const text = "é蟹🦀\xffa\xf0\x9f"
	answer, err := generate(t, model.Request{}, func(_ context.Context, _ *model.Request, stream model.Stream) (model.Response, error) {
		for i := range len(text) {
			stream.Text(text[i : i+1])
			stream.Reasoning(text[i : i+1])
		}
		return model.Response{}, nil
	})
	if want := "é蟹🦀\ufffda\ufffd"; err != nil || answer.Text != want || answer.Reasoning != want {
		t.Errorf("got %+v, %v", answer, err)
	}
}

func TestFailures(t *testing.T) {
	limited := model.Error{Kind: model.RateLimit, Message: "slow down", RetryAfter: time.Second}
	for returned, want := range map[error]model.Error{
		fmt.Errorf("%w", &limited):       limited,
		errors.New("down"):               {Kind: model.Unavailable, Message: "down"},
		&model.Error{Message: "no kind"}: {Kind: model.Unavailable, Message: "no kind"},
	} {
		answer, err := generate(t, model.Request{}, func(_ context.Context, _ *model.Request, stream model.Stream) (model.Response, error) {
			stream.Text("so far")
			return model.Response{}, returned
		})
		if got, ok := errors.AsType[*model.Error](err); !ok || *got != want || answer.Text != "so far" {
			t.Errorf("got %+v, %#v; want %+v", answer, err, want)
		}
	}
}

func TestUnknownAPI(t *testing.T) {
	if _, err := generate(t, model.Request{Provider: model.Provider{API: "other"}}, nil); err == nil || !strings.Contains(err.Error(), `"other"`) {
		t.Errorf("got %v", err)
	}
}
