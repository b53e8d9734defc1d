package gateway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chela/chela/sdk/client"
)

func TestTheThinkingLevelReachesTheProvider(t *testing.T) {
	t.Parallel()
	r := newRig(t, basics, settings{
		models: `{id: "one"}, {id: "plain", reasoning: false}`,
		root: `agents: {defaults: {thinkingDefault: "low"}, entries: {main: {default: true}, deep: {thinkingDefault: "ultra"}}},
			gateway: {mode: "local", port: 0, reload: {mode: "off"}, http: {endpoints: {chatCompletions: {enabled: true}}}}`,
	})
	wantEffort := func(what any, want string) {
		t.Helper()
		var sent struct {
			Effort string `json:"reasoning_effort"`
		}
		if err := json.Unmarshal(r.model.Next().Body, &sent); err != nil || sent.Effort != want {
			t.Errorf("for %+v the provider got %q, want %q", what, sent.Effort, want)
		}
	}
	c := r.dial()
	for want, message := range map[string]client.Message{
		"low": {}, "max": {AgentID: "deep"}, "high": {Thinking: "High"}, "none": {AgentID: "deep", Thinking: "off"}, "": {Model: "test/plain"},
	} {
		message.Text = "hello"
		if _, err := c.Ask(t.Context(), message); err != nil {
			t.Fatal(err)
		}
		wantEffort(message, want)
		if _, err := c.Infer(t.Context(), message); err != nil {
			t.Fatal(err)
		}
		wantEffort(message, want)
	}
	_, err := c.Ask(t.Context(), client.Message{Text: "hello", Thinking: "hard"})
	wantText(t, fmt.Sprint(err), "thinking must be one of off, minimal")

	const body = `{"reasoning_effort": "none", "messages": [{"role": "user", "content": "hello"}]}`
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, r.URL()+"/v1/chat/completions", strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+GeneratedToken(r.paths))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal(response, err)
	}
	defer response.Body.Close()
	wantEffort(body, "none")
}
