//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	fake "github.com/chela/chela/tools/fake/openai"
)

// clientOutcome is what the official client returned, or the API error that it threw.
type clientOutcome[T any] struct {
	Value   T
	Status  int
	Refusal struct{ Message string }
}

type chatCompletion struct {
	Choices []struct {
		Message      json.RawMessage
		FinishReason string `json:"finish_reason"`
	}
	Usage struct {
		TotalTokens int `json:"total_tokens"`
	}
}

type chatMessage struct {
	Content   string
	ToolCalls []struct {
		ID       string
		Function struct{ Arguments string }
	} `json:"tool_calls"`
}

// officialClient calls one method of clients/openai.ts with each argument, all at once.
func officialClient[T any](t *testing.T, h *home, token, method string, arguments ...any) []clientOutcome[T] {
	t.Helper()
	var calls [][]any
	for _, argument := range arguments {
		calls = append(calls, []any{method, argument})
	}
	encoded, _ := json.Marshal(calls)
	var stderr strings.Builder
	cmd := exec.Command(need(t, "node"), "--import", "tsx", "tools/e2e/clients/openai.ts", h.URL+"/v1", token, string(encoded))
	cmd.Dir, cmd.Stderr = checkout, &stderr
	out, err := cmd.Output()
	var outcomes []clientOutcome[T]
	if err != nil || json.Unmarshal(out, &outcomes) != nil || len(outcomes) != len(calls) {
		t.Fatalf("%s: %v\n%s%s", method, err, out, &stderr)
	}
	return outcomes
}

type completionRequest struct {
	Model    string `json:"model"`
	User     string `json:"user,omitempty"`
	Messages []any  `json:"messages"`
	Tools    []any  `json:"tools,omitempty"`
}

func userSays(text string, then ...any) completionRequest {
	return completionRequest{Model: "openclaw/default", Messages: append([]any{map[string]string{"role": "user", "content": text}}, then...)}
}

// answerIn returns the message of a completion that must have succeeded, and why it ended.
func answerIn(t *testing.T, outcome clientOutcome[chatCompletion]) (message chatMessage, finishReason string) {
	t.Helper()
	if outcome.Value.Usage.TotalTokens == 0 || json.Unmarshal(outcome.Value.Choices[0].Message, &message) != nil {
		t.Fatalf("got %+v; want a completion with its usage", outcome)
	}
	return message, outcome.Value.Choices[0].FinishReason
}

func TestOfficialOpenAIClient(t *testing.T) {
	t.Parallel()
	model := fake.New(t, fake.Echo)
	h := startGateway(t, modelAt(model.URL))
	h.write("note.txt", "the tide turns at six")

	if listed := officialClient[[]string](t, h, gatewayToken, "models", nil)[0]; slices.Index(listed.Value, "openclaw/main") != 2 || len(listed.Value) != 3 {
		t.Errorf("models: %+v", listed)
	}
	if one := officialClient[struct{ ID string }](t, h, gatewayToken, "model", "openclaw/main")[0]; one.Value.ID != "openclaw/main" {
		t.Errorf("one model: %+v", one)
	}
	if got := officialClient[any](t, h, "wrong", "models", nil)[0]; got.Status != http.StatusUnauthorized || got.Refusal.Message == "" {
		t.Errorf("with a wrong token: %+v", got)
	}

	for _, method := range []string{"whole", "streaming"} {
		t.Run(method, func(t *testing.T) {
			complete := func(requests ...any) []clientOutcome[chatCompletion] {
				return officialClient[chatCompletion](t, h, gatewayToken, method, requests...)
			}
			lastRequest := func() fake.Request { return model.Requests()[len(model.Requests())-1] }

			model.SetScript(fake.Sequence(fake.CallTool("read", `{"path": "note.txt"}`), fake.Say("At six.")))
			request := userSays("When?", map[string]string{"role": "developer", "content": "Answer like a sailor."})
			if message, reason := answerIn(t, complete(request)[0]); message.Content != "At six." || reason != "stop" {
				t.Errorf("got %+v, %s", message, reason)
			}
			wantText(t, lastRequest().System()+fmt.Sprint(lastRequest().Results()), "like a sailor", "the tide turns at six")

			// The client's own tool, once with no session and once with one.
			for _, user := range []string{"", method} {
				model.SetScript(fake.Sequence(fake.CallTool("weather", `{"city":"Brest"}`), fake.Say("Wet.")))
				request = userSays("Rain?")
				request.User, request.Tools = user, []any{json.RawMessage(`{"type": "function", "function": {"name": "weather"}}`)}
				outcome := complete(request)[0]
				message, reason := answerIn(t, outcome)
				if reason != "tool_calls" || len(message.ToolCalls) != 1 || message.ToolCalls[0].Function.Arguments != `{"city":"Brest"}` {
					t.Fatalf("got %+v, want the call", message)
				}
				request.Messages = append(request.Messages, outcome.Value.Choices[0].Message,
					map[string]string{"role": "tool", "content": "pouring", "tool_call_id": message.ToolCalls[0].ID})
				message, _ = answerIn(t, complete(request)[0])
				wantText(t, message.Content, "Wet.")
				if results := lastRequest().Results(); len(results) != 1 || results[0] != "pouring" || !strings.Contains(lastRequest().User(), "Rain?") {
					t.Errorf("the model was given %q after %q", results, lastRequest().User())
				}
			}

			before := len(model.Requests())
			model.SetScript(func(fake.Request) fake.Answer { return fake.Fail(http.StatusPaymentRequired, "no credit left") })
			wantText(t, complete(userSays("hi"))[0].Refusal.Message, "no credit left")
			if tries := len(model.Requests()) - before; tries != 1 {
				t.Errorf("a failed turn reached the model %d times", tries)
			}

			model.SetScript(fake.Echo)
			var turns []any
			for i := range 32 {
				turns = append(turns, userSays(fmt.Sprintf("turn %d.", i)))
			}
			for i, outcome := range complete(turns...) {
				if message, _ := answerIn(t, outcome); !strings.HasSuffix(message.Content, fmt.Sprintf("turn %d.", i)) {
					t.Errorf("turn %d got %+v", i, message)
				}
			}
		})
	}

	model.SetScript(fake.Sequence(fake.Answer{Text: "Half an answer", Cut: true}))
	if outcome := officialClient[chatCompletion](t, h, gatewayToken, "streaming", userSays("hi"))[0]; outcome.Refusal.Message == "" {
		t.Errorf("a stream that broke off ended as %+v", outcome)
	}
}
