package agent

import (
	"strings"
	"testing"

	"github.com/chela/chela/kernel/internal/config/configtest"
	"github.com/chela/chela/kernel/internal/session"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

func TestWhichTurnsCodexRuns(t *testing.T) {
	const codex, builtIn = `agentRuntime: {id: "codex"}`, `agentRuntime: {id: "openclaw"}`
	for _, c := range []struct{ model, provider, models, want string }{
		{"openai/a", ``, ``, "codex"},
		{"openai/a", `openai: {apiKey: "key", agentRuntime: {id: "auto"}}`, ``, "codex"},
		{"openai/a", `openai: {baseUrl: "http://127.0.0.1:1/v1"}`, ``, ""},
		{"openai/a", `openai: {api: "openai-completions"}`, ``, ""},
		{"openai/a", `openai: {headers: {a: "b"}}`, ``, ""},
		{"openai/a", `openai: {` + builtIn + `}`, ``, ""},
		{"own/a", `own: {}`, ``, ""},
		{"own/a", `own: {` + codex + `}`, ``, "codex"},
		{"own/a", `own: {models: [{id: "a", ` + codex + `}]}`, ``, "codex"},
		{"own/a", `own: {}`, `"own/*": {` + codex + `}`, "codex"},
		{"own/a", `own: {` + codex + `}`, `"own/a": {` + builtIn + `}`, ""},
		{"own/a", `own: {agentRuntime: {id: "other"}}`, ``, "no enabled plugin provides"},
	} {
		snap := configtest.Load(t, `{models: {providers: {`+c.provider+`}}, agents: {defaults: {models: {`+c.models+`}}}}`)
		m := NewModels(snap, nil)
		m.runtimes = []runtime{{Harness: manifest.Harness{ID: "codex", DefaultFor: []string{"openai"}}}}
		m.presets = []preset{{Preset: manifest.Preset{ID: "openai", BaseURL: "https://api.openai.com/v1"}, api: "openai-responses", bundled: true}}
		got := ""
		if harness, _, err := m.delegate(snap.Agents[0], c.model); err != nil {
			got = err.Error()
		} else if harness != nil {
			got = harness.ID
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s with {%s} and {%s}: got %q", c.model, c.provider, c.models, got)
		}
	}
}

func TestAHarnessGetsTheHistoryThatFits(t *testing.T) {
	// Each letter is a message of ten tokens: the user's, the assistant's or a tool's.
	roles := map[rune]string{'u': session.User, 'U': session.User, 'a': session.Assistant, 't': session.Tool}
	for _, c := range []struct {
		all  string
		room int
		want string
	}{
		{"uaUata", 60, "uaUata"},
		{"uaUata", 50, "Uata"},
		{"uaUatatata", 45, "Uata"},
		{"uaUatt", 25, "U"},
		{"", 10, ""},
	} {
		var messages []*pluginv1.ModelMessage
		for _, letter := range c.all {
			messages = append(messages, &pluginv1.ModelMessage{Role: roles[letter], Text: strings.Repeat(string(letter), 10*bytesPerToken)})
		}
		var got []byte
		for _, m := range newest(messages, c.room) {
			got = append(got, m.GetText()[0])
		}
		if string(got) != c.want {
			t.Errorf("%s in %d tokens: got %s", c.all, c.room, got)
		}
	}
}
