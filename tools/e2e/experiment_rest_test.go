//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"iter"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tmaxmax/go-sse"

	"github.com/chela/chela/tools/fake/openai"
)

// experimentAPI calls `chela experiment server`, and holds each answer to the server's own OpenAPI document.
type experimentAPI struct {
	t     *testing.T
	url   string
	paths map[string]map[string]struct {
		Responses map[string]struct {
			Content map[string]struct{ Schema *jsonschema.Schema }
		}
	}
}

func (l laboratory) serve(t *testing.T) *experimentAPI {
	cmd := l.command("experiment", "server", "--port", "0", "--json")
	out, err := cmd.StdoutPipe()
	noError(t, err)
	noError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		noError(t, cmd.Wait())
	})
	var listening struct{ URL string }
	noError(t, json.NewDecoder(out).Decode(&listening))
	api := &experimentAPI{t: t, url: listening.URL}
	var document struct{ Paths json.RawMessage }
	api.call("GET /openapi.json", "", http.StatusOK, &document)
	noError(t, json.Unmarshal(document.Paths, &api.paths))
	return api
}

func (api *experimentAPI) open(route, body string, status int, header ...string) io.ReadCloser {
	api.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(api.t.Context(), method, api.url+path, strings.NewReader(body))
	noError(api.t, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := (&http.Client{Timeout: 2 * patience}).Do(request)
	noError(api.t, err)
	if response.StatusCode != status {
		text, _ := io.ReadAll(response.Body)
		api.t.Fatalf("%s: got %d, want %d: %s", route, response.StatusCode, status, text)
	}
	return response.Body
}

func (api *experimentAPI) call(route, body string, status int, into any) string {
	api.t.Helper()
	answer := api.open(route, body, status)
	defer answer.Close()
	text, err := io.ReadAll(answer)
	noError(api.t, err)
	if into != nil {
		noError(api.t, json.Unmarshal(text, into))
	}
	method, path, _ := strings.Cut(strings.ToLower(route), " ")
	path, _, _ = strings.Cut(strings.Replace(path, "incident-handoff", "{name}", 1), "?")
	if api.paths == nil || status >= 300 || strings.HasSuffix(path, ".html") {
		return string(text)
	}
	schema := api.paths[path][method].Responses[map[int]string{200: "200", 201: "201"}[status]].Content["application/json"].Schema
	if schema == nil {
		api.t.Fatalf("the OpenAPI document lacks %s", route)
	}
	resolved, err := schema.Resolve(nil)
	noError(api.t, err)
	var value any
	noError(api.t, json.Unmarshal(text, &value))
	noError(api.t, resolved.Validate(value))
	return string(text)
}

// events opens a stream. The function returns its next event, or false at its end.
func (api *experimentAPI) events(path string, header ...string) func() (sse.Event, bool) {
	body := api.open("GET "+path, "", http.StatusOK, header...)
	next, stop := iter.Pull2(sse.Read(body, nil))
	api.t.Cleanup(func() {
		body.Close()
		stop()
	})
	return func() (sse.Event, bool) {
		event, err, ok := next()
		noError(api.t, err)
		return event, ok
	}
}

// incidentTeam plays the example's three agents, and the judge.
func incidentTeam(r openai.Request) openai.Answer {
	is := func(name string) bool { return strings.Contains(r.System(), "You are "+name+".") }
	results := r.Results()
	switch {
	case bytes.Contains(r.Body, []byte("criterion")):
		return openai.Say(`{"verdict": "pass", "reason": "It says so.", "quotes": [{"text": "the certificate expired at 09:14"}]}`)
	case is("lead") && strings.Contains(r.User(), "status.md is saved"):
		return openai.Say("The incident is closed.")
	case is("lead"):
		return openai.Say("@analyst please find the cause.")
	case is("analyst") && len(results) == 0:
		return openai.Answer{Reasoning: "The log will say.", Calls: []openai.Call{{Name: "read", Arguments: `{"path": "checkout.log"}`}}}
	case is("analyst") && strings.Contains(results[0], "certificate has expired"):
		return openai.Say("@writer the certificate expired at 09:14, and was replaced at 09:41.")
	case is("writer") && len(results) == 0 && strings.Contains(r.System(), "at most 80 words"):
		return openai.CallTool("write", `{"path": "status.md", "content": "Payments failed from 09:14 to 09:41 UTC."}`)
	case is("writer") && len(results) > 0:
		return openai.Say("@lead status.md is saved.")
	}
	return openai.Say("I am lost.")
}

func wantKeys(t *testing.T, value any, keys string) map[string]any {
	t.Helper()
	object, _ := value.(map[string]any)
	if got, want := slices.Sorted(maps.Keys(object)), slices.Sorted(strings.FieldsSeq(keys)); !slices.Equal(got, want) {
		t.Fatalf("got the keys %v, want %v", got, want)
	}
	return object
}

func TestExperimentThroughTheRESTAPI(t *testing.T) {
	t.Parallel()
	const name, one = "incident-handoff", "/experiments/incident-handoff"
	l, model := newLaboratory(t), openai.New(t, incidentTeam)
	l.configure(modelAt(model.URL))
	noError(t, os.CopyFS(l.path(name), os.DirFS(filepath.Join(checkout, "examples/experiments", name))))
	noError(t, os.RemoveAll(l.path(name, "runs")))
	for _, agent := range []string{"lead", "analyst", "writer"} {
		config := l.path(name, "agents", agent, "openclaw.json")
		text, err := os.ReadFile(config)
		noError(t, err)
		l.write(config, strings.Replace(string(text), "{", "{"+pricedModelAt(model.URL), 1))
	}
	api := l.serve(t)

	api.call("GET /health", "", http.StatusOK, nil)
	wantText(t, api.call("POST "+one+"/run", "", http.StatusServiceUnavailable, nil), "matrix start")
	api.call("POST /matrix/start", `{"port": 0}`, http.StatusOK, nil)
	wantText(t, api.call("GET /matrix/status", "", http.StatusOK, nil), `"running":true`)
	api.call("POST /experiments", `{"name": "fresh", "agents": ["solo"]}`, http.StatusCreated, nil)
	wantText(t, api.call("GET /experiments", "", http.StatusOK, nil), `"name":"fresh"`, `"name":"incident-handoff"`)

	var run experimentStatus
	api.call("POST "+one+"/run", `{"timeout": "10m"}`, http.StatusCreated, &run)
	dir := l.path(name, "runs", run.Run.Run)
	if run.Matrix.Room != "#"+name+"-"+run.Run.Run+":local" || run.Matrix.Username != "@observer:local" || run.RemainingSeconds < 480 || run.RemainingSeconds > 600 {
		t.Fatalf("got %+v", run)
	}
	api.call("POST "+one+"/run", "", http.StatusConflict, nil)

	watch, turns := api.events(one+"/watch"), api.events(one+"/logs?follow=true")
	var ids []string
	for _, want := range []string{"@observer:local: @lead Customers", "@lead:local: @analyst", "@analyst:local: @writer", "@writer:local: @lead", "@lead:local: The incident is closed."} {
		event, _ := watch()
		var fields any
		var m roomMessage
		noError(t, json.Unmarshal([]byte(event.Data), &fields))
		noError(t, json.Unmarshal([]byte(event.Data), &m))
		wantKeys(t, fields, "sender body timestamp")
		if !strings.HasPrefix(m.Sender+": "+m.Body, want) || time.Since(time.UnixMilli(m.Timestamp)).Abs() > time.Hour {
			t.Fatalf("got %s, want %s", event.Data, want)
		}
		ids = append(ids, event.LastEventID)
	}
	resumed, _ := api.events(one+"/watch", "Last-Event-ID", ids[2])()
	wantText(t, resumed.Data, "status.md is saved")
	var last struct{ Messages []roomMessage }
	if api.call("GET "+one+"/messages?limit=2", "", http.StatusOK, &last); len(last.Messages) != 2 || last.Messages[0].Sender != "@writer:local" {
		t.Errorf("got %+v", last)
	}

	for range 4 {
		event, _ := turns()
		wantText(t, event.Data, `"schema":"openclaw-conversation-v1"`)
	}
	var logs struct{ Logs []map[string]any }
	text := api.call("GET "+one+"/logs?agent=analyst", "", http.StatusOK, &logs)
	record := wantKeys(t, logs.Logs[0], "schema extractedAt session stats turns")
	session := wantKeys(t, record["session"], "agentId sessionId sessionKey channel cwd")
	wantKeys(t, record["stats"], "totalEntries turns toolCallCount thinkingTurnCount totalCost")
	turn := wantKeys(t, record["turns"].([]any)[0], "index timestamp model stopReason usage userMessage thinking toolCalls response")
	wantKeys(t, turn["toolCalls"].([]any)[0], "id name input result isError")
	wantText(t, text, `"agentId":"analyst"`, `"channel":"matrix"`, "The log will say.", "certificate has expired", `"toolCallCount":1`)
	file, err := os.ReadFile(filepath.Join(dir, "logs/analyst", session["sessionId"].(string)+".jsonl"))
	noError(t, err)
	wantText(t, text, strings.TrimSpace(string(file)))

	// The writer wrote to its copy of the workspace.
	_, err = os.Stat(filepath.Join(dir, "agents/writer/workspace/status.md"))
	noError(t, err)
	if _, err := os.Stat(l.path(name, "agents/writer/workspace/status.md")); err == nil {
		t.Error("the run changed the experiment's own files")
	}

	env, err := os.ReadFile(filepath.Join(dir, ".env"))
	noError(t, err)
	wantText(t, string(env), "\nOBSERVER_MATRIX_PASSWORD="+run.Matrix.Password+"\n")
	if info, _ := os.Stat(filepath.Join(dir, ".env")); info.Mode().Perm() != 0o600 {
		t.Errorf(".env has the mode %v", info.Mode())
	}
	if person, room := observerOf(t, run); !person.joined(room) {
		t.Error("the observer is not in the room")
	}

	run.noteProcesses(t)
	var status experimentStatus
	if api.call("POST "+one+"/stop", "", http.StatusOK, &status); status.Run.Reason != "requested" || status.Run.Messages != 4 || status.Run.Cost == 0 {
		t.Errorf("got %+v", status)
	}
	if event, more := watch(); more {
		t.Errorf("the stream went on with %+v", event)
	}
	api.open("GET "+one+"/watch", "", http.StatusNoContent, "Last-Event-ID", ids[4]).Close()
	wantNoProcess(t, run)

	wantText(t, api.call("GET "+one+"/review", "", http.StatusOK, nil), `{"from":"analyst","to":"writer","count":1}`, `"neverAnswered":[]`, `"verdict":"unjudged"`)
	if review := api.call("POST "+one+"/review", "", http.StatusOK, nil); strings.Count(review, `"verdict":"pass"`) != 4 || !strings.Contains(review, `"found":true`) {
		t.Errorf("got %s", review)
	}
	wantText(t, api.call("GET "+one+"/review.html", "", http.StatusOK, nil), "The incident is closed.", "It says so.")

	var brief experimentStatus
	api.call("POST "+one+"/restart", `{"timeout": "1s"}`, http.StatusCreated, &brief)
	for next, more := api.events(one+"/watch"), true; more; {
		_, more = next()
	}
	if api.call("GET "+one+"/status", "", http.StatusOK, &status); status.Running || status.Run.Reason != "timeout" || status.Run.Room == run.Run.Room {
		t.Errorf("got %+v", status)
	}
	wantNoProcess(t, brief)
	wantText(t, api.call("POST /matrix/stop", "", http.StatusOK, nil), `"running":false`)
	wantText(t, api.call("GET "+one+"/messages?run="+run.Run.Run, "", http.StatusOK, nil), "The incident is closed.")

	t.Run("Compose accepts the file", func(t *testing.T) {
		cmd := exec.Command(need(t, "docker-compose"), "config")
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil || bytes.Contains(out, []byte("level=warning")) {
			t.Fatalf("%v\n%s", err, out)
		}
		_, token, _ := strings.Cut(string(env), "LEAD_GATEWAY_TOKEN=")
		wantText(t, string(out), "  lead:\n", "  analyst:\n", "  writer:\n", strings.Fields(token)[0])
	})
}
