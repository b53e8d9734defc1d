package codex

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/harness"
)

// run is one turn on one connection to Codex.
type run struct {
	settings *settings
	server   *serverSettings
	turn     *harness.Turn
	codex    *link
	// fail ends the turn with a cause.
	fail context.CancelCauseFunc

	// These are settled before live is set, and only read afterwards. Native is nil unless Codex
	// has its own shell and patch tools, and tools maps names in Codex to the gateway's.
	native *execServer
	tools  map[string]string
	thread string
	// scripts says whether Codex's JavaScript engine is on.
	scripts bool
	live    atomic.Bool

	// codexTurn is Codex's id for the turn, once it has started.
	codexTurn atomic.Pointer[string]
	ended     chan turnState
	steering  sync.Mutex
	// said, held and spent belong to the goroutine that reads from Codex.
	said  speech
	held  []string
	spent int64
}

func runTurn(ctx context.Context, s *settings, threads *threadStore, turn *harness.Turn) error {
	if err := checkHome(&s.AppServer, turn.Run.Workspace); err != nil {
		return err
	}
	key := threads.path(turn.Run)
	release, err := threads.hold(ctx, key)
	if err != nil {
		return err
	}
	defer release()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := &run{settings: s, server: &s.AppServer, turn: turn, fail: fail, tools: map[string]string{}, ended: make(chan turnState, 1)}
	if r.codex, err = dial(ctx, r.server, turn.Run.AgentID, processLockdown(r.mayScript())); err != nil {
		return err
	}
	r.codex.listen(ctx, r)
	defer func() {
		fail(nil)
		r.codex.close()
		if r.native != nil {
			r.native.close()
		}
	}()

	old := loadBinding(key)
	bound, err := r.prepare(ctx, old)
	if err != nil {
		return err
	}
	if bound.Thread != old.Thread {
		threads.sweep(ctx, r.codex, turn.Run.AgentID)
	}
	if err := bound.save(key); err != nil {
		return fmt.Errorf("the session's Codex thread cannot be recorded: %w", err)
	}
	whole, err := r.converse(ctx)
	if whole {
		bound.Run = turn.Run.ID
		if err := bound.save(key); err != nil {
			sdk.HostFrom(ctx).Log().Warn("cannot record a thread, so the next turn will start a new one", "error", err)
		}
	}
	return err
}

// converse runs Codex's turn, and reports whether the thread then holds all that the transcript does.
func (r *run) converse(ctx context.Context) (whole bool, _ error) {
	r.live.Store(true)
	// Naming the environments on every turn is what keeps an attached server from adding its own host.
	err := r.codex.request(ctx, "turn/start", object{
		"threadId": r.thread, "input": userInput(r.turn.Input), "environments": r.environments(),
		"sandboxPolicy": object{"type": "externalSandbox", "networkAccess": r.network()}, "approvalPolicy": r.server.ApprovalPolicy,
	}, nil)
	if err == nil {
		select {
		case end := <-r.ended:
			return end.Status == "completed" && ctx.Err() == nil, errors.Join(context.Cause(ctx), end.failure())
		case <-r.codex.lost:
			return false, r.codex.cause
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return r.interrupt(ctx) && errors.Is(err, context.Canceled), err
}

// network is only what the model is told.
func (r *run) network() string {
	if r.turn.Sandboxed {
		return "restricted"
	}
	return "enabled"
}

// interrupt reports whether Codex stopped its turn in good order.
func (r *run) interrupt(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), exitGrace)
	defer cancel()
	id := r.codexTurn.Load()
	if id == nil || r.codex.request(ctx, "turn/interrupt", object{"threadId": r.thread, "turnId": *id}, nil) != nil {
		return false
	}
	select {
	case end := <-r.ended:
		return end.Status == "interrupted"
	case <-ctx.Done():
		return false
	}
}

// explain tells the model why a write failed, which Codex leaves out of its patch tool's result.
func (r *run) explain(ctx context.Context, text string) {
	note := object{"type": "message", "role": "developer", "content": []object{{"type": "input_text", "text": text}}}
	// Without it the model still learns that the patch failed.
	_ = r.codex.request(ctx, "thread/inject_items", object{"threadId": r.thread, "items": []object{note}}, nil)
}

func (r *run) steer(ctx context.Context) {
	r.steering.Lock()
	defer r.steering.Unlock()
	id := r.codexTurn.Load()
	if id == nil {
		return
	}
	messages, err := r.turn.Steer(ctx)
	if err == nil && len(messages) > 0 {
		err = r.codex.request(ctx, "turn/steer", object{"threadId": r.thread, "expectedTurnId": *id, "input": userInput(messages...)}, nil)
	}
	if err != nil && ctx.Err() == nil {
		r.fail(fmt.Errorf("your last message did not reach Codex (%w); ask it to go on", err))
	}
}
