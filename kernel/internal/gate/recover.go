package gate

import (
	"context"
	"slices"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/ledger"
)

// Recover closes the record of a call that a crash cut short, and returns what to tell the model.
// The ledger shows how far the call had come. It is never run again.
func (g *Gate) Recover(ctx context.Context, run identity.Run, callID string) string {
	const unknown = "The gateway restarted while this call was running, so its outcome is unknown. Check whether it took effect before you repeat it."
	var kinds []ledger.Kind
	var last ledger.Entry
	for record, err := range g.Ledger.Query(ctx, ledger.Filter{Session: run.SessionKey, Run: run.ID, Call: callID}) {
		if err != nil {
			return unknown
		}
		kinds, last = append(kinds, record.Kind), record.Entry
	}
	e := ledger.For(ledger.Outcome, run)
	e.Call, e.Route, e.Tool, e.Reason = callID, last.Route, last.Tool, "the gateway restarted"
	switch last.Kind {
	case ledger.Allowed:
		e.Outcome = "unknown"
		g.Store.Stage(g.Ledger.Op(e))
	case ledger.Asked:
		e.Kind, e.Approval, e.Outcome = ledger.Answered, last.Approval, string(approval.Cancelled)
		g.Store.Stage(g.Ledger.Op(e))
	}
	if slices.Contains(kinds, ledger.Allowed) {
		return unknown
	}
	return "The call did not run: the gateway restarted before it was allowed."
}

// Abandon closes the record of every call of a run that will not be resumed.
func (g *Gate) Abandon(ctx context.Context, run identity.Run) {
	var open []string
	for record, err := range g.Ledger.Query(ctx, ledger.Filter{Session: run.SessionKey, Run: run.ID}) {
		if err != nil {
			g.Log.Error("cannot close the record of a run that was given up", "run", run.ID, "error", err)
			break
		}
		open = slices.DeleteFunc(open, func(call string) bool { return call == record.Call })
		if record.Kind == ledger.Allowed || record.Kind == ledger.Asked {
			open = append(open, record.Call)
		}
	}
	for _, call := range open {
		g.Recover(ctx, run, call)
	}
}
