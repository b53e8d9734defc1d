package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/config/configtest"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/client"
)

const (
	token = "right-token"
	// pixel is the start of a PNG file.
	pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"
)

// fixture is a real server on loopback, in front of a scripted backend.
type fixture struct {
	*Server
	t      *testing.T
	url    string
	config atomic.Pointer[config.Snapshot]
	ready  atomic.Bool

	mu       sync.Mutex
	script   func(context.Context, turn.Request, func(turn.Event)) (turn.Result, error)
	requests []turn.Request
	stopped  []string
	pending  []approval.Pending
	answers  []approval.Answer
	entries  []session.Entry
}

// newFixture takes members to add to the "gateway" section.
func newFixture(t *testing.T, gateway string) *fixture {
	f := &fixture{t: t}
	f.configure(gateway)
	f.ready.Store(true)
	f.Server = New(Options{Config: f.config.Load, Token: token, Version: "test", Log: hclog.NewNullLogger(), Backend: f})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f.url = "http://" + listener.Addr().String()
	served := make(chan error, 1)
	go func() { served <- f.Serve(listener) }()
	t.Cleanup(func() {
		// The test's context has ended, so nothing is waited for.
		if err := errors.Join(f.Close(t.Context()), <-served); err != nil {
			t.Error(err)
		}
	})
	return f
}

func (f *fixture) configure(gateway string) {
	if !strings.Contains(gateway, "http:") {
		gateway = "http: {endpoints: {chatCompletions: {enabled: true}}}, " + gateway
	}
	f.config.Store(configtest.Load(f.t, `{
		agents: {defaults: {model: "acme/big"}, list: [{id: "main"}, {id: "work"}]},
		session: {dmScope: "per-channel-peer"}, channels: {telegram: {botToken: "1:x"}},
		gateway: {`+gateway+`}}`))
}

func (f *fixture) play(script func(context.Context, turn.Request, func(turn.Event)) (turn.Result, error)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.script = script
}

func (f *fixture) lastRequest() turn.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.requests[len(f.requests)-1]
}

func (f *fixture) Ready() bool { return f.ready.Load() }

func (f *fixture) Run(ctx context.Context, r turn.Request, report func(turn.Event)) (turn.Result, error) {
	f.mu.Lock()
	f.requests = append(f.requests, r)
	script := f.script
	f.mu.Unlock()
	if report == nil {
		report = func(turn.Event) {}
	}
	if script != nil {
		return script(ctx, r, report)
	}
	report(turn.Event{Kind: turn.TextDelta, Text: "you said "})
	report(turn.Event{Kind: turn.TextDelta, Text: r.Text})
	return turn.Result{Text: "you said " + r.Text, Model: "acme/big", SessionID: "s1", Usage: session.Usage{Input: 3, CacheRead: 4, Output: 2}}, nil
}

// Submit ends the turn before it returns, as a chat command does, unless the text is "hang".
func (f *fixture) Submit(r turn.Request, key string) (string, bool, error) {
	f.mu.Lock()
	duplicate := slices.ContainsFunc(f.requests, func(old turn.Request) bool { return old.RunID == key })
	if r.Text == "hang" {
		f.requests = append(f.requests, r)
	}
	f.mu.Unlock()
	if r.Text == "busy" {
		return "", false, session.ErrBusy
	}
	if duplicate || r.Text == "hang" {
		return key, duplicate, nil
	}
	publish := func(e turn.Event) {
		e.RunID, e.AgentID, e.SessionKey = r.RunID, r.AgentID, r.SessionKey
		f.Publish(e)
	}
	publish(turn.Event{Kind: turn.Started})
	result, err := f.Run(context.Background(), r, publish)
	publish(turn.Event{Kind: turn.Ended, Result: result, Err: err})
	return key, false, nil
}

func (f *fixture) Stop(key string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopped = append(f.stopped, key)
	return true
}

func (f *fixture) ResetSession(context.Context, string) error { return nil }

func (f *fixture) DeleteSession(_ context.Context, key string) error {
	_, err := f.SessionByKey(key)
	return err
}

func (f *fixture) Sessions(_ context.Context, filter store.SessionFilter) ([]store.Session, error) {
	return []store.Session{{ID: "s1", Key: "agent:main:main", AgentID: cmp.Or(filter.AgentID, "main"), Model: "acme/org/big", Messages: filter.Limit}}, nil
}

func (f *fixture) SessionByID(id string) (store.Session, error) {
	if id != "s2" {
		return store.Session{}, store.ErrNotFound
	}
	return store.Session{ID: id, Key: "agent:work:notes"}, nil
}

func (f *fixture) SessionByKey(key string) (store.Session, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if key != "agent:main:main" {
		return store.Session{}, store.ErrNotFound
	}
	return store.Session{ID: "s1", Messages: len(f.entries)}, nil
}

func (f *fixture) Transcript(_ context.Context, _ string, start, end int) ([]session.Entry, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.entries[start:end], nil
}

func (f *fixture) Ledger(context.Context, ledger.Filter) iter.Seq2[ledger.Record, error] {
	return func(func(ledger.Record, error) bool) {}
}

// InvokeTool gives the verdict that the tool is named after.
func (f *fixture) InvokeTool(_ context.Context, agentID, key, tool string, args []byte) gate.Outcome {
	verdict, failed := strings.CutSuffix(tool, "-badly")
	return gate.Outcome{Verdict: gate.Verdict(verdict), Result: &pluginv1.ToolResult{IsError: failed,
		Text: agentID + " " + key + " " + strings.ReplaceAll(string(args), `"`, "")}}
}

func (f *fixture) Infer(_ context.Context, request turn.Request) (turn.Result, error) {
	return turn.Result{Text: "inferred " + request.Text, Model: request.Model}, nil
}

func (f *fixture) PendingApprovals() []approval.Pending {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.pending)
}

func (f *fixture) ResolveApproval(id string, answer approval.Answer) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.pending {
		if p.ID == id {
			f.answers = append(f.answers, answer)
			f.ApprovalResolved(p, answer)
			return nil
		}
	}
	return errors.New("nothing waits under that id")
}

// expect sends "METHOD /path" with the token, and headers as names and values. It checks the
// status, and that the body holds the text.
func (f *fixture) expect(line, body string, status int, text string, headers ...string) (http.Header, string) {
	f.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(f.t.Context(), method, f.url+path, strings.NewReader(body))
	if err != nil {
		f.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		f.t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status || !strings.Contains(string(data), text) {
		f.t.Errorf("%s %.200s %q\ngot %d %.500s (%v)\nwant %d with %s", line, body, headers, response.StatusCode, data, err, status, text)
	}
	return response.Header, string(data)
}

func (f *fixture) dial(options client.Options) *client.Client {
	f.t.Helper()
	options.Secret = cmp.Or(options.Secret, token)
	c, err := client.Dial(f.t.Context(), f.url, options)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { c.Close() })
	return c
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if err, ok := got.(error); ok {
		got = err.Error()
	}
	a, _ := json.Marshal(got)
	b, _ := json.Marshal(want)
	if string(a) != string(b) {
		t.Errorf("got  %s\nwant %s", a, b)
	}
}

func refused(t *testing.T, err error, code, text string) {
	t.Helper()
	if e, ok := errors.AsType[*client.Error](err); !ok || e.Code != code && e.Details.Code != code || !strings.Contains(e.Message, text) {
		t.Errorf("got %#v, want %s with %q", err, code, text)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
