package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/supervisor"
	"github.com/chela/chela/kernel/internal/turn"
	"github.com/chela/chela/sdk/hook"
	fakeopenai "github.com/chela/chela/tools/fake/openai"
	faketypesafe "github.com/chela/chela/tools/fake/typesafe"
)

// The tests of Decision assistance are named after its rules. The others are in assistance_turn_test.go
// and in package decision.

const (
	optedIn  = `experimental: {decisionAssistance: true},`
	assisted = judgeA + optedIn
)

// assistedRig has a judge that takes every turn for talk, and has all the time that a busy machine needs.
func assistedRig(t *testing.T, s settings, more ...registry.Bundled) *rig {
	t.Helper()
	r := newRig(t, slices.Concat(withJudges, more), s)
	r.decisions.Timing.Assistance = time.Minute
	return r
}

func promptHookRig(t *testing.T, added hook.Prompt) *rig {
	s := judging(assisted)
	s.entries = `turn: {config: {url: "$URL"}, hooks: {allowConversationAccess: true}},`
	r := assistedRig(t, s, registry.Bundled{Plugin: puppetTurnHooks, Trusted: true})
	on(r, "prompt", func(hook.Turn) hook.Prompt { return added })
	return r
}

// runTurn fills in what a request leaves out, for a turn in the main session.
func (r *rig) runTurn(ctx context.Context, request turn.Request) (turn.Result, error) {
	request.AgentID, request.Sender = "main", identity.Operator()
	if request.SessionKey == "" {
		request.SessionKey = "agent:main:main"
	}
	return backend{r.Gateway}.Run(ctx, request, nil)
}

func (r *rig) lastRecord() string {
	log := r.logged()
	_, record, _ := strings.Cut(log[max(0, strings.LastIndex(log, "Decision assistance: run=")):], "Decision assistance: ")
	record, _, _ = strings.Cut(record, "\n")
	return record + " "
}

// wantJudged checks the last turn's record, as "status reason", and that its tools were to match.
func (r *rig) wantJudged(want string) {
	r.t.Helper()
	status, reason, _ := strings.Cut(want, " ")
	wantText(r.t, r.lastRecord(), "status="+status+" reason="+reason)
	if tools := r.lastRequest().Tools; (len(tools) == 0) != (status == "filtered") {
		r.t.Fatalf("a turn that was %s had the tools %v", status, tools)
	}
}

func (r *rig) wantTurn(text, want string) {
	r.t.Helper()
	r.mustAsk(text)
	r.wantJudged(want)
}

// wantUnassisted runs a turn of which Decision assistance must take no notice.
func (r *rig) wantUnassisted() {
	r.t.Helper()
	batches, record := len(r.hearings()), r.lastRecord()
	r.mustAsk("hello")
	if len(r.hearings()) != batches || r.lastRecord() != record || len(r.lastRequest().Tools) == 0 {
		r.t.Fatalf("the turn was judged: %s", r.lastRecord())
	}
}

func (r *rig) lastState() string {
	all := r.hearings()
	return all[len(all)-1].State
}

// meanwhile has something happen while the judge is at work on each turn.
func (r *rig) meanwhile(do func()) {
	on(r, "judge", func(hearing) ruling {
		do()
		return ruling{}
	})
}

func TestRule02SwitchOff(t *testing.T) {
	r := assistedRig(t, judging(judgeA+`experimental: {decisionAssistance: true, /* stays */ localModelLean: true}`))
	r.wantTurn("hello", "filtered")
	labs := config.Labs()
	lab := labs[slices.IndexFunc(labs, func(lab config.Lab) bool { return lab.Name == "decision-assistance" })]
	if _, err := lab.Turn(t.Context(), r.paths, false, config.EditOptions{}); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(r.paths.Config)
	if err := errors.Join(err, r.Reload(t.Context())); err != nil || strings.Contains(string(text), "decisionAssistance") {
		t.Fatalf("%v\n%s", err, text)
	}
	wantText(t, string(text), judgeA, "localModelLean: true")
	r.wantUnassisted()
}

func TestRule03NoSideEffects(t *testing.T) {
	r := assistedRig(t, judging("", `tools: {deny: ["act"]}`))
	r.mustAsk("hello")
	before := r.lastRequest()
	r.reconfigure(judging(optedIn, `tools: {deny: ["act"]}`))
	r.wantUnassisted()
	if after := r.lastRequest(); !slices.Equal(after.Tools, before.Tools) || after.System() != before.System() {
		t.Errorf("the flag changed the prompt to %s", after.Body)
	}
	if r.config().Agents[0].DecisionModel != "" || r.statusOf("judge").State != supervisor.Idle || r.statusOf("typesafe").State != supervisor.Idle {
		t.Error("the flag chose or started a provider")
	}
	r.reconfigure(judging(assisted, `tools: {deny: ["act"]}`))
	r.rule(needs(1, 0))
	r.model.SetScript(fakeopenai.UseTools(act("", "a")))
	wantText(t, r.mustAsk("act"), `no tool named "act"`)
}

func TestRule04Eligible(t *testing.T) {
	r := assistedRig(t, judging(judgeA))
	r.wantUnassisted()
	r.reconfigure(judging(optedIn))
	r.wantUnassisted()
	r.reconfigure(settings{root: `logging: {level: "debug"}, agents: {defaults: {` + optedIn + `}, entries: {main: {decisionModel: "judge/own"}}}`})
	r.wantTurn("hello", "filtered")
	if h := r.hearings()[0]; h.Model != "own" || h.AgentID != "main" {
		t.Errorf("got %+v", h)
	}
}

func TestRule06ConsumerGates(t *testing.T) {
	toolless := judging(assisted)
	toolless.models = `{id: "one", compat: {supportsTools: false}}`
	r := assistedRig(t, toolless)
	r.mustAsk("hello")
	wantText(t, r.lastRecord(), "reason=no-optional-tools", "exchanges=unknown")
	r.reconfigure(judging(assisted, `tools: {deny: ["*"]}`))
	r.mustAsk("hello")
	wantText(t, r.lastRecord(), "reason=no-optional-tools", "exchanges=unknown")
	wantCount(t, "batches", r.hearings(), 0)

	r = promptHookRig(t, hook.Prompt{})
	on(r, "run", func(hook.Turn) hook.TurnVerdict { return hook.TurnVerdict{Block: true} })
	if _, err := r.ask("hello"); err == nil {
		t.Error("the hook did not block the turn")
	}
	wantCount(t, "batches", r.hearings(), 0)
}

func TestRule07Independent(t *testing.T) {
	r := assistedRig(t, judging(judgeA+`experimental: {decisionAssistance: false}`))
	r.eventually("the provider is up", func() bool { return r.statusOf("judge").State == supervisor.Running })
	r.wantEvaluation("ok")
	r.wantUnassisted()
	wantText(t, string(r.lastRequest().Body), "decision_evaluate")
}

func TestRule08SavedOptIn(t *testing.T) {
	r := assistedRig(t, judging(optedIn))
	r.wantUnassisted()
	for _, optOut := range []string{optedIn, judgeA, `decisionModel: "",` + optedIn} {
		r.reconfigure(judging(assisted))
		r.wantTurn("hello", "filtered")
		r.reconfigure(judging(optOut))
		r.wantUnassisted()
	}
}

type otherHarness struct {
	turn.Harness
	run func(*turn.Job)
}

func (h otherHarness) Run(_ context.Context, job *turn.Job) (session.Entry, error) {
	h.run(job)
	return session.Entry{Role: session.Assistant, Text: "from another harness"}, nil
}

func TestRule09BuiltInOnly(t *testing.T) {
	r := assistedRig(t, judging(assisted))
	r.turns.Harness = otherHarness{run: func(job *turn.Job) {
		if offer, err := r.gate.Offered(job.Run); err != nil || slices.Contains(offer.Allowed, false) {
			t.Errorf("it was offered %v: %v", offer.Allowed, err)
		}
	}}
	wantText(t, r.mustAsk("hello"), "from another harness")
	wantCount(t, "batches", r.hearings(), 0)
}

func TestRule10RecheckAtDispatch(t *testing.T) {
	r := assistedRig(t, judging(""))
	release := r.holdPuppet("judge-starts")
	r.reconfigure(judging(assisted))
	ended := make(chan error)
	go func() {
		_, err := r.ask("hello")
		ended <- err
	}()
	r.eventually("the turn waits for the provider to start", func() bool { return r.decisions.InFlight("judge") == 1 })
	r.reconfigure(judging(judgeA))
	release()
	if err := <-ended; err != nil {
		t.Fatal(err)
	}
	r.wantJudged("unavailable disabled")
	wantCount(t, "batches", r.hearings(), 0)
}

func TestRule11LateOptOut(t *testing.T) {
	r := assistedRig(t, judging(assisted))
	r.meanwhile(func() { r.reconfigure(judging(judgeA)) })
	r.wantTurn("hello", "filtered")
	r.wantUnassisted()

	r.reconfigure(judging(assisted))
	r.meanwhile(func() { r.reconfigure(resettled(judging(judgeA))) })
	r.wantTurn("hello", "unavailable retiring")
}

func TestRule12Skips(t *testing.T) {
	s := judging(assisted, `messages: {queue: {mode: "collect"}}`)
	s.telegram = openDMs
	r := assistedRig(t, s)
	if _, err := r.harness.Infer(t.Context(), r.config().Agents[0], turn.Request{Text: "hello"}); err != nil {
		t.Fatal(err)
	}
	asked, called := session.Entry{Role: session.User, Text: "a"}, session.Entry{Role: session.Assistant, ToolCalls: []session.ToolCall{{ID: "c", Name: "own", Arguments: "{}"}}}
	result := session.Entry{Role: session.Tool, ToolCallID: "c", Text: "done"}
	for reason, request := range map[string]turn.Request{
		"continuation":      {Resumed: true},
		"internal-event":    {Limits: identity.Limits{Plugin: "cron"}},
		"tool-allowlist":    {Limits: identity.Limits{Plugin: "cron", Tools: [][]string{{"act"}}}},
		"pending-tool-work": {Client: turn.Client{History: []session.Entry{asked, called}, Results: []session.Entry{result}}},
		"orphaned-call":     {Client: turn.Client{History: []session.Entry{asked, called}}},
		"room-context":      {Context: "[Said here since your last turn:] delete it"},
	} {
		request.SessionKey, request.Text = "agent:main:"+reason, "thanks"
		if _, err := r.runTurn(t.Context(), request); err != nil {
			t.Fatal(err)
		}
		r.wantJudged("skipped " + reason)
	}
	wantCount(t, "batches", r.hearings(), 0)

	for _, mode := range []string{"collect", "steer"} {
		s.root = judging(assisted, `messages: {queue: {mode: "`+mode+`"}}`).root
		r.reconfigure(s)
		batches, release := len(r.hearings()), r.holdPuppet("judge")
		r.chat.DM(1, "hello")
		r.eventually("the first turn is judged", func() bool { return len(r.hearings()) > batches })
		r.send(1, "thanks", "and delete it")
		release()
		r.wantReply(1, "echo: hello")
		r.wantReply(1, "echo: thanks")
		if mode == "steer" {
			r.wantReply(1, "echo: and delete it")
		}
		r.eventually("the inbox is empty", func() bool { return len(r.inbox()) == 0 })
		for _, request := range r.model.Requests() {
			if strings.HasPrefix(request.User(), "thanks") && len(request.Tools) == 0 {
				t.Errorf("%s: a turn with a message behind it lost its tools", mode)
			}
		}
	}

	history := []session.Entry{asked, called, result, {Role: session.Assistant, Text: "It is done."}}
	if _, err := r.runTurn(t.Context(), turn.Request{SessionKey: "agent:main:used", Text: "thanks", Client: turn.Client{History: history}}); err != nil {
		t.Fatal(err)
	}
	r.wantJudged("filtered")
}

func TestRule14HookFields(t *testing.T) {
	r := promptHookRig(t, hook.Prompt{PrependContext: " <a>\n", AppendContext: "b", System: "c 🦀", PrependSystem: "d", AppendSystem: "e"})
	r.wantTurn("hello", "filtered")
	wantText(t, r.lastState(), `"latestRequest":"hello"`,
		`"promptHooks":{"prependContext":" <a>\n","appendContext":"b","systemPrompt":"c 🦀","prependSystemContext":"d","appendSystemContext":"e"}`)
	wantCount(t, "calls to the hook", r.pulled("prompt"), 1)
	if got := r.lastRequest(); got.System() != "d\n\nc 🦀\n\ne" || got.User() != " <a>\n\n\nhello\n\nb" {
		t.Errorf("the model got %s", got.Body)
	}
}

func TestRule18FreshSession(t *testing.T) {
	r := assistedRig(t, judging(assisted+`retry: {attempts: 1}`))
	r.model.SetScript(fakeopenai.Sequence(fakeopenai.Fail(500, "overheated")))
	_, _ = r.ask("hello")
	r.wantJudged("filtered")
	wantText(t, r.lastState(), `"recentExchanges":[],"omitted":{"olderConversation":false,`)
	r.model.SetScript(fakeopenai.Echo)
	r.wantTurn("well?", "skipped incomplete-history")
	r.wantTurn("thanks", "filtered")
	wantText(t, r.lastState(), `"recentExchanges":[{"user":"well?","assistant":"echo: well?"}],"omitted":{"olderConversation":true,`)
}

func TestRule19Privacy(t *testing.T) {
	s := judging(assisted)
	s.telegram, s.entries = openDMs, `turn: {config: {url: "$URL"}, hooks: {allowConversationAccess: true}},`
	r := assistedRig(t, s, registry.Bundled{Plugin: puppetTurnHooks, Trusted: true})
	on(r, "prompt", func(hook.Turn) hook.Prompt { return hook.Prompt{AppendContext: "key " + providerKey} })
	r.writeFile("SOUL.md", "private soul")
	r.rule(needs(1, 0))
	r.model.SetScript(fakeopenai.Sequence(
		fakeopenai.Answer{Reasoning: "private thought", Calls: []fakeopenai.Call{act("", "private argument"), {Name: "private_name", Arguments: "{}"}}},
		fakeopenai.Answer{Reasoning: "private thought", Text: "It is done."}))
	for _, text := range []string{"do it with " + providerKey, "thanks"} {
		if _, err := r.runTurn(t.Context(), turn.Request{Text: text, Client: turn.Client{System: "private developer text"}}); err != nil {
			t.Fatal(err)
		}
	}
	wantText(t, r.lastState(), `"assistant":"It is done.","toolCallsReturned":1,"toolCallsFailed":1}`)

	if _, err := r.runTurn(t.Context(), turn.Request{Text: "private envelope", Limits: identity.Limits{Plugin: "cron"}}); err != nil {
		t.Fatal(err)
	}
	r.wantTurn("thanks", "skipped unsuitable-history")
	r.chat.Post(r.chat.Attach(1, 1, "hello", "private.txt", []byte("private file")))
	r.wantReply(1, "It is done.")
	r.wantJudged("skipped unsuitable-request")
	r.wantTurn("thanks", "skipped unsuitable-history")
	if sent := strings.Join(r.pulled("judge"), "\n"); strings.Contains(sent, "private") || strings.Contains(sent, providerKey) {
		t.Errorf("the provider got %s", sent)
	}
}

func TestRule20NamedState(t *testing.T) {
	r := assistedRig(t, judging(assisted))
	r.rule(needs(1, 0))
	r.mustAsk("one")
	r.model.SetScript(fakeopenai.UseTools(act("", "a")))
	r.mustAsk("two")
	r.model.SetScript(fakeopenai.Echo)
	r.mustAsk("three")
	r.mustAsk("four")
	const want = `{"latestRequest":"four","recentExchanges":[{"user":"two","assistant":"results: did a","toolCallsReturned":1},` +
		`{"user":"three","assistant":"echo: three"}],"omitted":{"olderConversation":true,"toolPayloads":true}}`
	var fields map[string]any
	if err := json.Unmarshal([]byte(r.lastState()), &fields); err != nil || r.lastState() != want {
		t.Fatalf("the state is %s", r.lastState())
	}
	for _, q := range r.hearings()[0].Questions {
		for field := range fields {
			wantText(t, q.Text, "`"+field+"`")
		}
	}
}

func TestRule21TwoQuestions(t *testing.T) {
	r := assistedRig(t, judging(assisted))
	r.wantTurn("hello", "filtered")
	wantCount(t, "batches", r.hearings(), 1)
	questions := r.hearings()[0].Questions
	wantCount(t, "questions", questions, 2)
	for i, id := range []string{"needsTools", "unresolvedReference"} {
		wantText(t, questions[i].ID+" "+questions[i].Type+" "+questions[i].Text, id+" boolean ", "[{true The ", "} {false The ")
	}
}

func TestRule35Disclose(t *testing.T) {
	server := faketypesafe.New(t, "")
	server.SetNoul(0.1)
	r := assistedRig(t, localTypeSafe(server, optedIn))
	r.wantTurn("hello", "filtered")
	wantText(t, server.Requests()[0].Body, `"latestRequest":"hello"`, `"type":"noul"`)
	r.reconfigure(localTypeSafe(server, optedIn))
	r.reconfigure(judging(assisted))
	for _, model := range []string{"typesafe/kev-latest", "judge/a"} {
		if n := strings.Count(r.logged(), "a hosted one may bill for them: agent=main model="+model); n != 1 {
			t.Errorf("the log says %d times that messages go to %s", n, model)
		}
	}
	page, err := os.ReadFile("../../../docs/decisions.md")
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, string(page), "may bill", "stays on the host", "still loading", "Neither speed nor accuracy is promised")
}
