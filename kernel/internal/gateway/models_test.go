package gateway

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/kernel/internal/turn"
	fakeopenai "github.com/chela/chela/tools/fake/openai"
)

func (r *rig) wantFailure(text string, parts ...string) {
	r.t.Helper()
	result, err := r.ask(text)
	if err == nil {
		r.t.Fatalf("got the answer %q", result.Text)
	}
	wantText(r.t, err.Error(), parts...)
}

func TestRetries(t *testing.T) {
	r := newRig(t, basics, settings{root: `agents: {defaults: {retry: {minDelayMs: 0}}}`})
	busy := func(wait time.Duration) fakeopenai.Answer {
		return fakeopenai.Answer{Status: http.StatusTooManyRequests, RetryAfter: wait}
	}
	r.model.SetScript(fakeopenai.Sequence(fakeopenai.Fail(503, "down"), busy(200*time.Millisecond), fakeopenai.Say("at last")))
	began := time.Now()
	if wantText(t, r.mustAsk("hello"), "at last"); time.Since(began) < 200*time.Millisecond {
		t.Error("the model was asked again before the time that it gave")
	}
	for _, c := range []struct {
		answer fakeopenai.Answer
		calls  int
		want   string
	}{
		{fakeopenai.Fail(503, "down"), 3, "down"},
		{busy(10 * time.Minute), 1, "try again in 10m0s"},
		{fakeopenai.Fail(401, "no"), 1, "refused the API key"},
		{fakeopenai.Answer{Text: strings.Repeat("shown already. ", 50), Cut: true}, 1, "broke off"},
	} {
		before := len(r.model.Requests())
		r.model.SetScript(fakeopenai.Sequence(c.answer))
		r.wantFailure("again", c.want)
		wantCount(t, "calls for "+c.want, r.model.Requests()[before:], c.calls)
	}
}

func TestAFallbackIsNotKeptWaiting(t *testing.T) {
	r := newRig(t, basics, settings{root: `agents: {defaults: {model: {primary: "test/one", fallbacks: ["test/two"]}}}`})
	r.model.SetScript(fakeopenai.Sequence(fakeopenai.Answer{Status: http.StatusTooManyRequests, RetryAfter: 50 * time.Second}, fakeopenai.Fail(401, "no")))
	r.wantFailure("hello", "test/one is limiting", "test/two refused")
	wantCount(t, "model calls", r.model.Requests(), 2)
}

// counted answers with a usage of a million tokens of input, half of them cached, and a thousand of output.
func counted(request fakeopenai.Request) fakeopenai.Answer {
	return fakeopenai.Answer{Raw: func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"choices":[{"message":{"content":"from %s"}}],"usage":{"prompt_tokens":1000000,"completion_tokens":1000,"prompt_tokens_details":{"cached_tokens":500000}}}`, request.Model)
	}}
}

func TestTheDailyCap(t *testing.T) {
	const models = `{id: "one", cost: {input: 2, cacheRead: 0.2, output: 10}}, {id: "free", cost: {input: 0}}, {id: "unpriced"}`
	with := func(defaults string) settings {
		return settings{models: models, telegram: openDMs, root: `agents: {defaults: {compaction: {enabled: false}, ` + defaults + `}}`}
	}
	r := newRig(t, basics, with(`budget: {dailyUsd: 2}`))
	r.model.SetScript(counted)
	if result, err := r.ask("one"); err != nil || math.Abs(result.Usage.Cost-1.11) > 1e-9 {
		t.Fatalf("got %+v, %v", result, err)
	}
	r.mustAsk("two")
	r.Stop()
	r.start()
	r.wantFailure("three", "has spent $2.22 today", "$2.00")
	if _, err := (backend{r.Gateway}).Infer(t.Context(), turn.Request{AgentID: "main", Text: "four"}); err == nil {
		t.Error("infer got around the cap")
	}
	wantCount(t, "model calls", r.model.Requests(), 2)
	r.chat.DM(1, "/status")
	r.wantReply(1, "2002000 tokens, $2.22")

	r.reconfigure(with(`budget: {dailyUsd: 100}, model: "test/unpriced"`))
	r.wantFailure("five", "has no price")
	r.reconfigure(with(`budget: {dailyUsd: 2}, model: {primary: "test/one", fallbacks: ["test/free"]}`))
	wantText(t, r.mustAsk("six"), "from free")
	r.reconfigure(with(`budget: {dailyTokens: 3000000}, model: "test/free"`))
	r.wantFailure("seven", "used 3003000 tokens today")
}

func TestAnAnswerWithoutCountsIsStillCharged(t *testing.T) {
	r := newRig(t, basics, settings{root: `agents: {defaults: {budget: {dailyTokens: 100}}}`})
	r.model.SetScript(fakeopenai.Sequence(fakeopenai.Answer{Raw: func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"choices":[{"message":{"content":"hello"}}]}`)
	}}))
	r.mustAsk("one")
	r.wantFailure("two", "its cap is 100")
}
