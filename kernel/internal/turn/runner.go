// Package turn runs one message through an agent: it takes the session, consults the hooks, hands
// the work to a harness and records how it ended.
//
// However a turn ends, its session stays usable, and its last entry is committed together with
// whatever must follow from it, such as the reply's place in the outbox.
package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/metrics"
	"github.com/chela/chela/kernel/internal/policy"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/scripthook"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/sdk/manifest"
)

// Runner runs turns.
type Runner struct {
	Config   func() *config.Snapshot
	Store    *store.Store
	Hooks    *hook.Runner
	Scripts  *scripthook.Runner
	Harness  Harness
	Redactor *redact.Live
	Log      hclog.Logger
	Metrics  *metrics.Set
}

// Settle returns the ops to commit with the end of a turn. It is not called for a turn that
// session.ErrShutdown interrupted, which has not ended.
type Settle func(identity.Run, Result, error) []store.Op

// Unsettled wraps the error of a turn whose end, and so whose Settle ops, could not be committed.
type Unsettled struct{ error }

// Run waits for the slot's session and runs a turn in it. Either function may be nil.
func (r *Runner) Run(slot *session.Slot, request Request, report func(Event), settle Settle) (Result, error) {
	job := &Job{Request: request, report: report, hooks: r.Hooks}
	job.Run = identity.Run{ID: request.RunID, AgentID: request.AgentID, SessionKey: request.SessionKey, Sender: request.Sender, Conversation: request.Conversation}
	job.Run.Depth, job.Run.Limits = request.Depth, request.Limits
	started := time.Now()
	last, err := r.answer(slot, job)
	result := job.Result
	if !errors.Is(err, session.ErrShutdown) {
		result, err = r.end(job, last, err, settle)
		r.count(job, time.Since(started), err)
		r.Hooks.Observe(manifest.AgentEnd, job.Run, hook.Event{Text: result.Text, Err: err, Duration: time.Since(started), Model: result.Model, Usage: result.Usage.Message()})
	}
	job.Report(Event{Kind: Ended, Result: result, Err: err})
	return result, err
}

func (r *Runner) answer(slot *session.Slot, job *Job) (none session.Entry, err error) {
	if err := slot.Wait(); err != nil {
		return none, err
	}
	snap := r.Config()
	var ok bool
	if job.Agent, ok = snap.Agent(job.AgentID); !ok {
		return none, fmt.Errorf("agent %q is no longer in the config", job.AgentID)
	}
	if job.Session, err = slot.Session(); err != nil {
		return none, err
	}
	if err := r.renew(snap, slot, job); err != nil {
		return none, err
	}
	info := job.Session.Info()
	job.Run.SessionID, job.Run.Elevated, job.Run.Sender.Owner = info.ID, info.Elevated, policy.IsOwner(snap, job.Sender) && !job.Limits.Demoted
	job.Result.SessionID = info.ID
	job.Text = strings.ToValidUTF8(r.Redactor.Current().String(job.Text), "\ufffd")

	ctx := slot.Context()
	if seconds := cmp.Or(job.TimeoutSeconds, job.Agent.TimeoutSeconds); seconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(seconds)*time.Second, errTimedOut)
		defer cancel()
	}
	job.Report(Event{Kind: Started})
	last, err := r.converse(ctx, job)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return last, err
}

// renew starts a new session for a person's message, if session.reset says that the old one is over.
func (r *Runner) renew(snap *config.Snapshot, slot *session.Slot, job *Job) error {
	reason := job.Session.Expired(snap.Session, job.Conversation, time.Now())
	if reason == "" || job.begun() || job.Compact || job.Limits.Plugin != "" || len(job.Client.Results) > 0 {
		return nil
	}
	job.Session = nil
	old, err := slot.Reset()
	if err != nil {
		return err
	}
	ended := job.Run
	ended.SessionID = old.ID
	r.Log.Info("started a new session, as session.reset says", "session", job.SessionKey, "reason", reason)
	r.Hooks.Observe(manifest.SessionEnd, ended, hook.Event{})
	r.Scripts.Emit(scripthook.Event{Type: "session", Action: "auto-reset", SessionKey: job.SessionKey, Context: map[string]any{"agentId": job.AgentID, "reason": reason}})
	job.Session, err = slot.Session()
	return err
}

// begun reports whether the transcript holds the start of a turn that a restart interrupted.
func (j *Job) begun() bool {
	return j.Resumed && slices.ContainsFunc(j.Session.Entries(), func(e session.Entry) bool { return e.RunID == j.RunID })
}

var errTimedOut = errors.New("the turn ran out of time; raise agents.defaults.timeoutSeconds if it needs more")

func (r *Runner) converse(ctx context.Context, job *Job) (none session.Entry, _ error) {
	if job.Compact {
		return none, r.Harness.Compact(ctx, job)
	}
	if len(job.Session.Entries()) == 0 {
		r.Hooks.Observe(manifest.SessionStart, job.Run, hook.Event{})
		r.Scripts.Emit(scripthook.Event{Type: "agent", Action: "bootstrap", SessionKey: job.SessionKey, Context: map[string]any{"agentId": job.AgentID, "workspaceDir": job.Agent.Workspace}})
	}
	if err := r.Hooks.BeforeAgentRun(ctx, job.Run, job.Text); err != nil {
		return none, Refused{err}
	}
	job.Prompt = r.Hooks.BeforePromptBuild(ctx, job.Run, job.Text)
	fresh := !job.begun()
	if fresh {
		job.Session.Stage(opening(job)...)
	}
	if reply, handled := r.Hooks.BeforeAgentReply(ctx, job.Run, job.Text); handled {
		reply = r.Redactor.Current().String(reply)
		job.Report(Event{Kind: TextDelta, Text: reply})
		return session.Entry{Role: session.Assistant, RunID: job.RunID, Text: reply}, nil
	}
	if fresh {
		if err := job.gather(ctx, false); err != nil {
			return none, err
		}
	}
	return r.Harness.Run(ctx, job)
}

func (r *Runner) end(job *Job, last session.Entry, failure error, settle Settle) (Result, error) {
	result := job.Result
	if failure == nil {
		result.Text = cmp.Or(last.Text, result.Text)
	} else {
		failure = r.explain(job, failure)
		last = session.Entry{Role: session.Notice, RunID: job.RunID, Text: failure.Error(), IsError: true, Withdrawn: job.Compact || errors.As(failure, new(Refused))}
	}
	var ops []store.Op
	if settle != nil {
		ops = settle(job.Run, result, failure)
	}
	var err error
	if job.Session != nil {
		var entries []session.Entry
		if last.Role != "" {
			entries = append(entries, last)
		}
		err = job.Session.Commit(entries, ops...)
	} else if len(ops) > 0 {
		err = r.Store.Commit(ops...)
	}
	if err != nil {
		r.Log.Error("cannot record a turn", "session", job.SessionKey, "error", err)
		return Result{}, Unsettled{fmt.Errorf("the turn could not be saved: %w", err)}
	}
	return result, failure
}

// explain logs a failure and makes it fit to show.
func (r *Runner) explain(job *Job, err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, ErrStopped) {
		return ErrStopped
	}
	r.Log.Warn("a turn failed", "session", job.SessionKey, "error", err)
	return masked{r.Redactor.Current().String(err.Error()), err}
}

// masked is an error whose text has been redacted.
type masked struct {
	text  string
	cause error
}

func (m masked) Error() string { return m.text }
func (m masked) Unwrap() error { return m.cause }
