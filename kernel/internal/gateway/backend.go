package gateway

import (
	"context"
	"iter"
	"strings"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

// backend is the gateway as the API sees it. api.Backend documents its methods.
type backend struct{ *Gateway }

func (b backend) Ready() bool { return b.ready.Load() && b.store.Health() == nil }

func (b backend) Run(ctx context.Context, request turn.Request, report func(turn.Event)) (turn.Result, error) {
	slot, err := b.sessions.Reserve(ctx, request.SessionKey)
	if err != nil {
		return turn.Result{}, err
	}
	defer slot.Release()
	if request.RunID == "" {
		request.RunID = session.NewID()
	}
	return b.turns.Run(slot, request, func(event turn.Event) {
		b.api.Publish(event)
		if report != nil {
			report(event)
		}
	}, nil)
}

func (b backend) Submit(request turn.Request, idempotencyKey string) (string, bool, error) {
	return b.delivery.Submit(request, idempotencyKey)
}

func (b backend) Stop(key string) bool { return b.delivery.Stop(key, identity.Operator()) }

// takeOver stops what a session is doing, and runs change once it has.
func (b backend) takeOver(ctx context.Context, key string, change func(*session.Slot, identity.Run) error) error {
	b.sessions.Stop(key, turn.ErrStopped)
	slot, err := b.sessions.Reserve(ctx, key)
	if err != nil {
		return err
	}
	defer slot.Release()
	if err := slot.Wait(); err != nil {
		return err
	}
	return change(slot, identity.Run{SessionKey: key, Sender: identity.Operator()})
}

func (b backend) ResetSession(ctx context.Context, key string) error {
	return b.takeOver(ctx, key, func(slot *session.Slot, run identity.Run) error { return b.delivery.Reset(slot, "reset", run) })
}

func (b backend) DeleteSession(ctx context.Context, key string) error {
	return b.takeOver(ctx, key, func(slot *session.Slot, run identity.Run) error {
		old, err := slot.Delete()
		if err != nil {
			return err
		}
		if old.ID == "" {
			return store.ErrNotFound
		}
		run.AgentID, run.SessionID = old.AgentID, old.ID
		b.hooks.Observe(manifest.SessionEnd, run, hook.Event{})
		return nil
	})
}

func (b backend) Sessions(ctx context.Context, filter store.SessionFilter) ([]store.Session, error) {
	return b.store.Sessions(ctx, filter)
}

func (b backend) SessionByID(id string) (store.Session, error) { return b.store.SessionByID(id) }

func (b backend) SessionByKey(key string) (store.Session, error) { return b.store.SessionByKey(key) }

func (b backend) Transcript(ctx context.Context, sessionID string, start, end int) ([]session.Entry, error) {
	lines, err := b.store.EntryRange(ctx, sessionID, start, end)
	if err != nil {
		return nil, err
	}
	return session.Decode(lines)
}

func (b backend) Ledger(ctx context.Context, filter ledger.Filter) iter.Seq2[ledger.Record, error] {
	return b.ledger.Query(ctx, filter)
}

func (b backend) InvokeTool(ctx context.Context, agentID, key, tool string, args []byte) gate.Outcome {
	a, key, err := session.Resolve(b.config(), agentID, key)
	if err != nil {
		return gate.Outcome{Verdict: gate.Invalid, Result: &pluginv1.ToolResult{Text: err.Error(), IsError: true}}
	}
	run := identity.Run{ID: session.NewID(), AgentID: a.ID, SessionKey: key, Sender: identity.Operator()}
	// The rules for the agent's provider apply as they would in a turn.
	run.Provider, run.Model, _ = strings.Cut(b.modelOf(a), "/")
	return b.gate.Call(ctx, gate.Invocation{Run: run, Route: gate.FromHTTP, ID: run.ID, Tool: tool, Args: args})
}

func (b backend) Infer(ctx context.Context, request turn.Request) (turn.Result, error) {
	a, _, err := session.Resolve(b.config(), request.AgentID, "")
	if err != nil {
		return turn.Result{}, err
	}
	return b.harness.Infer(ctx, a, request)
}

func (b backend) PendingApprovals() []approval.Pending { return b.approvals.List() }

func (b backend) ResolveApproval(id string, answer approval.Answer) error {
	return b.approvals.Resolve(b.config(), id, answer)
}
