package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/policy"
	"github.com/chela/chela/kernel/internal/store"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

// passage is one call on its way through the gate.
type passage struct {
	*Gate
	Invocation
	snap  *config.Snapshot
	agent *config.Agent
	tool  *Listed
	// hooked is set once before_tool_call has been dispatched, and answered counts its answers.
	hooked   bool
	answered int
	asks     []ask
	// waited is set once a person has been asked.
	waited bool
	// decision is the entry that will allow the call, and uses are committed with it.
	decision ledger.Entry
	uses     []store.Op
	ending   func() string
}

// refusal is why a call does not run.
type refusal struct {
	verdict              Verdict
	rule, plugin, reason string
	// told replaces the reason for the caller, who should not learn what policy hides.
	told string
}

// Call takes a call through the gate and, if it passes, runs it.
func (g *Gate) Call(ctx context.Context, in Invocation) Outcome {
	started := time.Now()
	p := &passage{Gate: g, Invocation: in}
	var outcome Outcome
	if run, no := p.decide(ctx); no != nil {
		outcome = p.refuse(no)
	} else {
		outcome = p.execute(ctx, run)
	}
	g.Metrics.Add(toolCalls, 1, "verdict", string(outcome.Verdict))
	redactor := g.Redactor.Current()
	outcome.Result.Text = strings.ToValidUTF8(redactor.String(outcome.Result.GetText()), "\ufffd")
	if p.hooked {
		event := hook.Event{CallID: p.ID, Tool: p.Tool, Kind: p.kind(), Params: redactor.JSON(p.Args), Text: outcome.Result.GetText(), Duration: time.Since(started)}
		if outcome.Result.GetIsError() {
			event.Err = errors.New(event.Text)
		}
		g.Hooks.Observe(manifest.AfterToolCall, p.Run, event)
	}
	return outcome
}

func (p *passage) kind() string {
	if p.Control == nil {
		return ""
	}
	return p.Control.Kind
}

// decide returns what to run, once the decision to run it is on disk.
func (p *passage) decide(ctx context.Context) (func(context.Context) (*pluginv1.ToolResult, error), *refusal) {
	if no := p.admit(ctx); no != nil {
		return nil, no
	}
	if no := p.consultHooks(ctx, p.Hooks.Chain(p.Run, p.ID, p.Tool, p.kind())); no != nil {
		return nil, no
	}
	prepared, no := p.prepare(ctx)
	if no != nil {
		return nil, no
	}
	if prepared.Rule != "" {
		p.decision.Rule, p.decision.Reason = prepared.Rule, prepared.Reason
	}
	if prepared.Ask != nil {
		p.asks = append(p.asks, ask{Request: *prepared.Ask, rule: prepared.Rule})
	}
	if p.Confirm != "" {
		p.asks = append(p.asks, p.confirmation())
	}
	if no := p.seekApprovals(ctx); no != nil {
		return nil, no
	}
	if p.waited && p.current.Load().snap != p.snap {
		if prepared, no = p.reconsider(ctx, prepared); no != nil {
			return nil, no
		}
	}
	if p.waited && ctx.Err() == nil {
		// A person has answered, so only a block counts.
		if v := p.Hooks.Chain(p.Run, p.ID, p.Tool, p.kind()).Recheck(ctx, p.Args); v.Block != "" {
			return nil, &refusal{verdict: Blocked, rule: string(manifest.BeforeToolCall), plugin: v.Plugin, reason: v.Block}
		}
	}
	if ctx.Err() != nil {
		return nil, &refusal{verdict: Blocked, rule: "cancelled", reason: context.Cause(ctx).Error()}
	}
	p.ending = prepared.Ending
	return prepared.Run, p.allow()
}

func (p *passage) prepare(ctx context.Context) (Prepared, *refusal) {
	prepared, err := p.tool.Preparer.Prepare(ctx, Call{Config: p.snap, Agent: p.agent, Run: p.Run, Route: p.Route, ID: p.ID, Tool: p.Tool, Args: p.Args})
	if err != nil {
		prepared = Prepared{Rule: "tool", Reason: err.Error()}
	}
	if prepared.Run == nil {
		return prepared, &refusal{verdict: Blocked, rule: prepared.Rule, reason: prepared.Reason}
	}
	return prepared, nil
}

// reconsider applies a config that came into force while the call waited for a person. The answer
// stands only if the tool would still ask exactly what it asked.
func (p *passage) reconsider(ctx context.Context, approved Prepared) (Prepared, *refusal) {
	if no := p.admit(ctx); no != nil {
		return approved, no
	}
	now, no := p.prepare(ctx)
	switch {
	case no != nil, approved.Ask == nil && now.Ask == nil:
		return now, no
	case approved.Ask != nil && now.Ask != nil && slices.Equal(approved.Ask.Details, now.Ask.Details):
		return approved, nil
	}
	return now, &refusal{verdict: Blocked, rule: "approval", reason: "the rules for it changed while it waited for approval; call it again"}
}

// admit applies the policy in force now.
func (p *passage) admit(ctx context.Context) *refusal {
	c := p.current.Load()
	// OpenClaw's newer name. It is replaced here, so that hooks and the ledger see only one.
	if p.Tool == "automations" && c.find(p.Tool) == nil {
		p.Tool = "cron"
	}
	if c.find(p.Tool) == nil && strings.Contains(p.Tool, prefixMark) {
		c = p.settled(ctx, callPatience)
	}
	p.snap, p.Run, p.tool = c.snap, c.demote(p.Run), c.find(p.Tool)
	hidden := func(rule, reason string) *refusal {
		return &refusal{verdict: Unknown, rule: rule, reason: reason, told: fmt.Sprintf("no tool named %.80q is available", p.Tool)}
	}
	var ok bool
	if p.agent, ok = p.snap.Agent(p.Run.AgentID); !ok {
		return hidden("agents", "the agent is not in the config")
	}
	if p.Control != nil {
		p.tool, p.decision.Rule = p.Control, cmp.Or(p.decision.Rule, p.Control.Kind)
		return nil
	}
	if p.tool == nil {
		return hidden("catalog", "no enabled plugin provides it")
	}
	if (p.Route == FromHTTP || lineageOf(ctx).overHTTP) && policy.HTTPDenied(p.snap, p.Tool) {
		return hidden("gateway.tools", "it is on the deny list of POST /tools/invoke")
	}
	verdict := c.rules(p.Run).Decide(p.tool.subject())
	if !verdict.Allowed {
		if !verdict.Where.IsZero() {
			verdict.Reason += " (" + verdict.Where.String() + ")"
		}
		return hidden(verdict.Layer, verdict.Reason)
	}
	if p.decision.Rule == "" {
		p.decision.Rule = "policy"
	}
	return nil
}

// consultHooks leaves the final arguments in p.Args.
func (p *passage) consultHooks(ctx context.Context, chain hook.Chain) *refusal {
	args, err := p.tool.accept(p.Args)
	if err != nil {
		return &refusal{verdict: Invalid, rule: "schema", reason: "invalid arguments: " + err.Error()}
	}
	p.Args, p.hooked = args, true
	for _, final := range []bool{false, true} {
		verdict := chain.Judge(ctx, p.Args, final)
		p.answered += verdict.Answered
		no := &refusal{verdict: Blocked, rule: string(manifest.BeforeToolCall), plugin: verdict.Plugin, reason: verdict.Block}
		if verdict.Block != "" {
			return no
		}
		if verdict.Params != nil {
			if args, err = p.tool.accept(verdict.Params); err != nil {
				no.reason = fmt.Sprintf("plugin %q rewrote the arguments into invalid ones: %v", verdict.Plugin, err)
				return no
			}
			p.Args, p.decision.Plugin, p.decision.Reason = args, verdict.Plugin, "a hook rewrote the arguments"
		}
		for _, request := range verdict.Asks {
			p.asks = append(p.asks, ask{Request: request, rule: no.rule, fromHook: true, yields: !final})
		}
	}
	return nil
}

// entry starts a ledger entry about the call.
func (p *passage) entry(kind ledger.Kind) ledger.Entry {
	e := ledger.For(kind, p.Run)
	e.Call, e.Route, e.Tool, e.Args = p.ID, p.Route, p.Tool, p.Args
	return e
}

func (p *passage) allow() *refusal {
	e, d := p.entry(ledger.Allowed), p.decision
	e.Rule, e.Reason, e.Plugin, e.Approval, e.By = d.Rule, d.Reason, d.Plugin, d.Approval, d.By
	if p.Control != nil && !p.waited && len(p.uses) == 0 {
		// A control acts only by further calls, and the first of those takes this entry to disk.
		p.Store.Stage(p.Ledger.Op(e))
		return nil
	}
	err := p.Store.Commit(append(p.uses, p.Ledger.Op(e))...)
	if errors.Is(err, store.ErrNotFound) {
		return &refusal{verdict: Blocked, rule: d.Rule, reason: "the standing grant for it has just been revoked or has expired"}
	}
	if err != nil {
		return unrecorded(err)
	}
	return nil
}

func unrecorded(err error) *refusal {
	return &refusal{verdict: Failed, rule: "ledger", reason: "it could not be recorded in the ledger: " + err.Error()}
}

func (p *passage) refuse(no *refusal) Outcome {
	e := p.entry(ledger.Denied)
	e.Rule, e.Plugin, e.Reason, e.Approval, e.By = no.rule, no.plugin, no.reason, p.decision.Approval, p.decision.By
	if err := p.Store.Commit(p.Ledger.Op(e)); err != nil {
		p.Log.Error("cannot write to the ledger, so no tool will run", "error", err)
	}
	p.Log.Info("refused a tool call", "tool", p.Tool, "sender", p.Run.Sender.String(), "rule", no.rule, "reason", no.reason)
	if no.told != "" {
		no.reason = no.told
	}
	return Outcome{no.verdict, &pluginv1.ToolResult{Text: "The call did not run: " + no.reason, IsError: true}}
}

func (p *passage) execute(ctx context.Context, run func(context.Context) (*pluginv1.ToolResult, error)) Outcome {
	started := time.Now()
	result, err := run(p.descend(ctx))
	e := p.entry(ledger.Outcome)
	e.Args, e.Outcome, e.DurationMs = nil, "ok", time.Since(started).Milliseconds()
	if p.ending != nil {
		e.Reason = p.ending()
	}
	outcome := Outcome{Ran, result}
	switch {
	case err != nil:
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		e.Outcome, e.Reason = "interrupted", err.Error()
		outcome = Outcome{Failed, &pluginv1.ToolResult{Text: "The call did not finish, and may have had some effect: " + e.Reason, IsError: true}}
	case result == nil:
		outcome.Result = &pluginv1.ToolResult{}
	case result.GetIsError():
		e.Outcome = "error"
	}
	p.Store.Stage(p.Ledger.Op(e))
	return outcome
}
