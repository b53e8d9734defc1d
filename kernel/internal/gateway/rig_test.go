package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/config/configtest"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/supervisor"
	"github.com/chela/chela/kernel/internal/supervisor/rogue"
	"github.com/chela/chela/kernel/internal/turn"
	"github.com/chela/chela/plugins/channels/telegram"
	"github.com/chela/chela/plugins/codemode"
	"github.com/chela/chela/plugins/models/openai"
	"github.com/chela/chela/plugins/tools/exec"
	"github.com/chela/chela/plugins/tools/files"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hook"
	"github.com/chela/chela/sdk/manifest"
	"github.com/chela/chela/sdk/tool"
	fakeopenai "github.com/chela/chela/tools/fake/openai"
	faketelegram "github.com/chela/chela/tools/fake/telegram"
)

var (
	basics = []registry.Bundled{
		{Plugin: telegram.Plugin},
		{Plugin: openai.Plugin, Base: true},
		{Plugin: files.Plugin, Base: true, Trusted: true},
		{Plugin: exec.Plugin, Base: true, Trusted: true},
		{Plugin: puppetTools, Trusted: true},
	}
	// withHooks adds three gating plugins, whose ids sort against their priorities.
	withHooks = append([]registry.Bundled{
		{Plugin: puppetGate("high", hook.Priority(10)), Trusted: true},
		{Plugin: puppetGate("alow"), Trusted: true},
		{Plugin: puppetGate("final", hook.Priority(99), hook.Final()), Trusted: true},
		{Plugin: puppetTurnHooks, Trusted: true},
	}, basics...)
	withRecheck = append([]registry.Bundled{{Plugin: puppetGate("recheck", hook.Recheck()), Trusted: true}}, withHooks...)
)

func TestMain(m *testing.M) {
	codemode.ServeWorker()
	supervisor.RunChild(slices.Concat(withRecheck, withProxies, withEveryRoute, withGlutton))
	rogue.Main()
	os.Exit(m.Run())
}

// A puppet is a real plugin process that asks the test what to do about each call.
type puppet struct {
	URL string `json:"url"`
}

func pull[Out any](ctx context.Context, p *puppet, name string, in any) (out Out, err error) {
	body, _ := json.Marshal(in)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, p.URL+"/"+name, bytes.NewReader(body))
	resp, err := http.DefaultClient.Do(request)
	if err != nil {
		return out, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return out, fmt.Errorf("%s failed on purpose", name)
	}
	return out, json.NewDecoder(resp.Body).Decode(&out)
}

func relay[In, Out any](p *puppet, name string) func(context.Context, *In) (Out, error) {
	return func(ctx context.Context, in *In) (Out, error) { return pull[Out](ctx, p, name, in) }
}

type actArgs struct {
	Text string `json:"text"`
}

func puppetTools() sdk.Plugin {
	p := &puppet{}
	act := func(ctx context.Context, _ *tool.Call, args actArgs) (string, error) {
		return pull[string](ctx, p, "act", args)
	}
	nest := func(ctx context.Context, call *tool.Call, args actArgs) (sdk.ToolResult, error) {
		return sdk.HostFrom(ctx).InvokeTool(ctx, call.Run, args.Text, actArgs{args.Text})
	}
	return sdk.Plugin{ID: "tools", Version: "1", Config: p, Permissions: sdk.Permissions{Tools: []string{"act", "nest", "admin"}}, Provides: []sdk.Capability{
		tool.New("act", "Does what the test says.", act),
		tool.New("admin", "Does the same, for owners.", act, tool.OwnerOnly()),
		tool.New("nest", "Calls the tool that its text names.", nest),
	}}
}

func puppetGate(id string, options ...hook.Option) func() sdk.Plugin {
	return func() sdk.Plugin {
		p := &puppet{}
		return sdk.Plugin{ID: id, Version: "1", Config: p, Provides: []sdk.Capability{hook.BeforeToolCall(relay[hook.ToolCall, hook.Verdict](p, id), options...)}}
	}
}

func puppetTurnHooks() sdk.Plugin {
	p := &puppet{}
	provides := []sdk.Capability{
		hook.BeforeAgentRun(relay[hook.Turn, hook.TurnVerdict](p, "run")),
		hook.BeforeAgentReply(relay[hook.Turn, hook.Answer](p, "reply")),
		hook.BeforePromptBuild(relay[hook.Turn, hook.Prompt](p, "prompt")),
		hook.MessageSending(relay[hook.Outgoing, hook.Edit](p, "sending")),
	}
	for _, event := range manifest.Events() {
		if event.Observed() {
			provides = append(provides, hook.On(event, func(ctx context.Context, e *hook.Event) error {
				_, err := pull[any](ctx, p, string(event), e)
				return err
			}))
		}
	}
	return sdk.Plugin{ID: "turn", Version: "1", Config: p, Provides: provides}
}

// rig is a gateway in the test's process, with its plugins in theirs.
type rig struct {
	*Gateway
	t       testing.TB
	paths   config.Paths
	bundled []registry.Bundled
	model   *fakeopenai.Server
	chat    *faketelegram.Server
	strings *httptest.Server

	mu       sync.Mutex
	handlers map[string]func(context.Context, []byte) (any, error)
	pulls    []string
	output   bytes.Buffer
}

// settings are JSON5 members for parts of the config.
type settings struct{ root, telegram, plugins, entries, models string }

const openDMs = `dmPolicy: "open", allowFrom: ["*"]`

func newRig(t testing.TB, bundled []registry.Bundled, s settings) *rig {
	t.Helper()
	r := &rig{
		t: t, bundled: bundled, paths: configtest.Write(t, "{}"), model: fakeopenai.New(t, fakeopenai.Echo), chat: faketelegram.New(t),
		handlers: map[string]func(context.Context, []byte) (any, error){},
	}
	r.strings = httptest.NewServer(http.HandlerFunc(r.servePull))
	t.Cleanup(r.strings.Close)
	on(r, "act", func(args actArgs) string { return "did " + args.Text })
	r.writeConfig(s)
	r.start()
	t.Cleanup(func() {
		r.Stop()
		if t.Failed() {
			t.Log(r.logged())
		}
	})
	return r
}

func (r *rig) writeConfig(s settings) {
	var puppets, channels string
	for _, b := range r.bundled {
		if p := b.Plugin(); p.Version == "1" && !strings.Contains(s.entries, p.ID+":") {
			puppets += fmt.Sprintf("%s: {config: {url: %q}},", p.ID, r.strings.URL)
		}
	}
	if s.telegram != "" {
		channels = fmt.Sprintf("channels: {telegram: {botToken: %q, apiRoot: %q, %s}},", faketelegram.Token, r.chat.URL, s.telegram)
	}
	text := fmt.Sprintf(`{
		gateway: {mode: "local", port: 0, reload: {mode: "off"}},
		models: {providers: {test: {baseUrl: %q, apiKey: %q, models: [%s]}}},
		plugins: {entries: {%s %s}, %s}, %s %s}`,
		r.model.URL, providerKey, cmp.Or(s.models, `{id: "one"}, {id: "two"}`), puppets, strings.ReplaceAll(s.entries, "$URL", r.strings.URL), s.plugins, channels, s.root)
	if err := os.WriteFile(r.paths.Config, []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

const providerKey = "plain-words-that-are-a-provider-key"

func (r *rig) start() {
	r.t.Helper()
	var err error
	if r.Gateway, err = Start(r.t.Context(), Options{Paths: r.paths, Bundled: r.bundled, LogOutput: r}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) reconfigure(s settings) {
	r.t.Helper()
	r.writeConfig(s)
	if err := r.Reload(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.output.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.output.String()
}

func (r *rig) servePull(w http.ResponseWriter, request *http.Request) {
	name := request.URL.Path[1:]
	body, _ := io.ReadAll(request.Body)
	r.mu.Lock()
	r.pulls = append(r.pulls, name+" "+string(body))
	handle := r.handlers[name]
	r.mu.Unlock()
	var out any
	if handle != nil {
		var err error
		if out, err = handle(request.Context(), body); err != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
	_ = json.NewEncoder(w).Encode(out)
}

func (r *rig) handle(name string, handler func(context.Context, []byte) (any, error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handlers[name] = handler
}

// on sets what a puppet's tool or hook does.
func on[In, Out any](r *rig, name string, do func(In) Out) {
	r.handle(name, func(_ context.Context, body []byte) (any, error) {
		var in In
		err := json.Unmarshal(body, &in)
		return do(in), err
	})
}

// hang makes a puppet's tool or hook wait until its call is cancelled.
func (r *rig) hang(name string) {
	r.handle(name, func(ctx context.Context, _ []byte) (any, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
}

// pulled returns the calls to the named tools and hooks so far, in order, each as "name JSON".
func (r *rig) pulled(names ...string) (calls []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, call := range r.pulls {
		for _, name := range names {
			if strings.HasPrefix(call, name+" ") {
				calls = append(calls, call)
			}
		}
	}
	return calls
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	poll, timeout := time.NewTicker(2*time.Millisecond), time.After(2*time.Minute)
	defer poll.Stop()
	for !holds() {
		select {
		case <-poll.C:
		case <-timeout:
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func operatorRun() identity.Run {
	return identity.Run{ID: "run", AgentID: "main", SessionKey: "agent:main:main", Sender: identity.Operator()}
}

// call takes one call through the gate as a model's would go.
func (r *rig) call(tool, args string) gate.Outcome {
	return r.gate.Call(r.t.Context(), gate.Invocation{Run: operatorRun(), Route: gate.FromModel, ID: "call", Tool: tool, Args: []byte(args)})
}

// begin starts a call that will wait for approval, and returns the request and a wait for the outcome.
func (r *rig) begin(tool, args string) (approval.Pending, func() gate.Outcome) {
	r.t.Helper()
	done := make(chan gate.Outcome, 1)
	go func() { done <- r.call(tool, args) }()
	return r.pending(), func() gate.Outcome { return <-done }
}

func (r *rig) pending() approval.Pending {
	r.t.Helper()
	r.eventually("an approval is pending", func() bool { return len(r.approvals.List()) > 0 })
	return r.approvals.List()[0]
}

func (r *rig) resolve(p approval.Pending, resolution approval.Resolution) {
	r.t.Helper()
	if err := r.approvals.Resolve(r.config(), p.ID, approval.Answer{Resolution: resolution, By: identity.Operator()}); err != nil {
		r.t.Fatal(err)
	}
}

// ask runs a turn in the main session.
func (r *rig) ask(text string) (turn.Result, error) {
	request := turn.Request{AgentID: "main", SessionKey: "agent:main:main", Sender: identity.Operator(), Text: text}
	return backend{r.Gateway}.Run(r.t.Context(), request, nil)
}

func (r *rig) mustAsk(text string) string {
	r.t.Helper()
	result, err := r.ask(text)
	if err != nil {
		r.t.Fatal(err)
	}
	return result.Text
}

// records returns the ledger's entries about calls, grants and pairings.
func (r *rig) records() (entries []ledger.Entry) {
	r.t.Helper()
	if err := r.store.Write(); err != nil {
		r.t.Fatal(err)
	}
	for record, err := range r.ledger.Query(r.t.Context(), ledger.Filter{}) {
		if err != nil {
			r.t.Fatal(err)
		}
		if record.Kind != ledger.Checkpoint {
			entries = append(entries, record.Entry)
		}
	}
	return entries
}

// wantLedger compares the ledger with entries written as "kind" or "kind:outcome".
func (r *rig) wantLedger(want string) {
	r.t.Helper()
	var got []string
	for _, e := range r.records() {
		got = append(got, strings.TrimSuffix(string(e.Kind)+":"+e.Outcome, ":"))
	}
	if strings.Join(got, " ") != want {
		r.t.Fatalf("the ledger has %q, want %q", got, want)
	}
}

func (r *rig) writeFile(name, text string) {
	r.t.Helper()
	if err := os.WriteFile(filepath.Join(r.config().Agents[0].Workspace, name), []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

// wantReply takes the next message that the bot sends.
func (r *rig) wantReply(chat int64, parts ...string) faketelegram.Sent {
	r.t.Helper()
	sent := r.chat.Next()
	if sent.Chat != chat {
		r.t.Fatalf("%q went to chat %d, want %d", sent.Text, sent.Chat, chat)
	}
	wantText(r.t, sent.Text, parts...)
	return sent
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in %q", part, text)
		}
	}
}

func wantOutcome(t testing.TB, got gate.Outcome, verdict gate.Verdict, parts ...string) {
	t.Helper()
	if got.Verdict != verdict {
		t.Fatalf("the verdict is %s (%s), want %s", got.Verdict, got.Result.GetText(), verdict)
	}
	wantText(t, got.Result.GetText(), parts...)
}

func wantCount[T any](t testing.TB, what string, list []T, n int) {
	t.Helper()
	if len(list) != n {
		t.Fatalf("%d %s, want %d: %v", len(list), what, n, list)
	}
}
