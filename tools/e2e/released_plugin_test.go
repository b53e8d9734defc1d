//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/chela/chela/sdk/client"
)

var pluginBuilds sync.Mutex

// buildPlugin compiles the release's plugin against today's SDK.
func (r release) buildPlugin(t *testing.T) string {
	pluginBuilds.Lock() // The second to come finds it up to date.
	defer pluginBuilds.Unlock()
	program := filepath.Join(checkout, ".cache", "released", filepath.Base(string(r)))
	runTool(t, r.path("plugin"), "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o", program, ".")
	return program
}

// stagePlugin puts the program together with the manifest that it had in the release.
func (r release) stagePlugin(h *home, program string) string {
	dir := filepath.Join(h.Dir, "released")
	h.write(filepath.Join(dir, "chela-plugin.json"), fileAt(h.t, r.path("plugin", "chela-plugin.json")))
	mustDo(h.t, os.WriteFile(filepath.Join(dir, "plugin"), []byte(fileAt(h.t, program)), 0o700))
	return dir
}

func (r release) installPlugin(h *home, program string) {
	// It takes the place of the bundled plugins that run JavaScript and podman.
	h.chela("config", "set", "plugins.deny", `["codemode", "docker"]`)
	h.chela("plugins", "install", r.stagePlugin(h, program), "--yes", "--allow-conversation-access", "--config", `{greeting: "ahoy"}`)
}

func TestReleasedPluginRuns(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		h := newHome(t)
		h.configure(`models: {providers: {old: {api: "released", baseUrl: "http://127.0.0.1:1", models: [{id: "model"}, {id: "driven", agentRuntime: {id: "released"}}]}}},
			agents: {defaults: {model: "old/model", decisionModel: "released/judge"}, entries: {main: {default: true, workspace: "~/.chela/workspace"}, driven: {model: "old/driven"},
				coder: {workspace: "~/.chela/workspace", tools: {codeMode: true}}, boxed: {sandbox: {mode: "all", backend: "podman"}}}},
			cloudWorkers: {profiles: {none: {provider: "released"}}},`)
		r.installPlugin(h, r.buildPlugin(t))
		h.chela("config", "set", "channels.released", `{allowFrom: ["ada"], room: "porch"}`)
		h.chela("labs", "on", "custom-plugin-ui")
		h.write("note.txt", "the lighthouse is red")
		// The gateway looks for the backend's program, which this plugin never runs.
		mustDo(t, os.WriteFile(filepath.Join(h.Dir, "podman"), nil, 0o700))
		h.Env = []string{"PATH=" + h.Dir + ":" + os.Getenv("PATH")}
		h.start()
		api := h.dial()
		call := func(method, params string) string {
			t.Helper()
			var result json.RawMessage
			mustDo(t, api.Call(t.Context(), method, json.RawMessage(params), &result))
			return string(result)
		}
		for _, c := range []struct{ what, agent, text, want string }{
			{"a model, and before_prompt_build", "main", "hello", "ahoy, says the system"},
			{"before_agent_reply", "main", "ping", "pong"},
			{"a tool", "main", `released_note {"text": "plain"}`, "notes: 1"},
			{"a rewrite", "main", `released_note {"text": "rude"}`, "notes: 2"},
			{"a block", "main", `released_note {"text": "forbidden"}`, "not that note"},
			{"a discovered tool", "main", `released__found {}`, "found it"},
			{"calls to the gateway", "main", `released_host {}`, "the lighthouse is red in agent:main:main"},
			{"a decision", "main", `decision_evaluate {"state": "x", "questions": {"q": {"type": "choice", "criteria": {"left": "a", "right": "b"}}}}`, `"choice":"right"`},
			{"a harness", "driven", "go", "the harness read"},
			{"a code runtime", "coder", `exec {"code": "note.txt"}`, "the lighthouse is red"},
			{"a sandbox", "boxed", `exec {"command": "echo inside"}`, "the box was given"},
		} {
			reply, err := api.Ask(t.Context(), client.Message{AgentID: c.agent, Text: c.text})
			if err != nil || !strings.Contains(reply.Text, c.want) {
				t.Errorf("%s: want %q, got %q, %v", c.what, c.want, reply.Text, err)
			}
		}
		_, err := api.Ask(t.Context(), client.Message{Text: "unwelcome"})
		wantText(t, fmt.Sprint(err), "not that turn")
		wantText(t, call("released.notes", "{}"), `["plain","polite"]`)
		h.refused([]string{"workers", "create", "none"}, "no machine for none")

		call("released.say", `{"text": "over the channel"}`)
		for _, seen := range []string{"sent to porch", "[signed]", "message_received", "after_tool_call", "gateway_start", "background"} {
			eventually(t, "the plugin has seen "+seen, func() bool { return strings.Contains(call("released.seen", "{}"), seen) })
		}

		var ticket string
		mustDo(t, json.Unmarshal([]byte(call("released.echo", "{}")), &ticket))
		socket, _, err := websocket.Dial(t.Context(), h.URL+ticket, nil) //nolint:bodyclose // The library owns the body.
		mustDo(t, err)
		defer func() { _ = socket.CloseNow() }()
		mustDo(t, socket.Write(t.Context(), websocket.MessageBinary, []byte("marco")))
		_, echoed, _ := socket.Read(t.Context())
		wantText(t, string(echoed), "marco")

		var listed struct {
			Views []struct{ PluginID, URL string }
		}
		mustDo(t, json.Unmarshal([]byte(call("views.list", "{}")), &listed))
		modules := map[string]string{}
		for _, view := range listed.Views {
			modules[view.PluginID] = view.URL
		}
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, h.URL+modules["released"], nil)
		mustDo(t, err)
		request.Header.Set("Authorization", "Bearer "+gatewayToken)
		response, err := http.DefaultClient.Do(request)
		mustDo(t, err)
		defer response.Body.Close()
		module, _ := io.ReadAll(response.Body)
		wantText(t, string(module), "export default function activate")
	})
}
