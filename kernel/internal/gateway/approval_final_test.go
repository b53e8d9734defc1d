package gateway

import (
	"testing"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/sdk/hook"
)

func TestOnlyAHookThatRechecksIsCalledAfterTheWait(t *testing.T) {
	r := newRig(t, withRecheck, settings{})
	on(r, "recheck", asks(hook.Approval{}))
	p, outcome := r.begin("act", `{"text":"x"}`)
	r.resolve(p, approval.AllowOnce)
	wantOutcome(t, outcome(), gate.Ran)

	p, outcome = r.begin("act", `{"text":"y"}`)
	on(r, "recheck", verdict(hook.Block("no longer")))
	r.resolve(p, approval.AllowOnce)
	wantOutcome(t, outcome(), gate.Blocked, "no longer")
	wantCount(t, "runs", r.pulled("act"), 1)
	wantCount(t, "calls to an ordinary hook", r.pulled("high"), 2)
	wantCount(t, "calls to a final hook", r.pulled("final"), 2)
}
