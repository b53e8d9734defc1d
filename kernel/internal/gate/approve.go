package gate

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/sdk/manifest"
)

// ask is a question that a hook or the tool's own rules raised.
type ask struct {
	approval.Request
	rule     string
	fromHook bool
	// yields marks an ordinary hook's question: of these, a person is asked only the first that no
	// grant answers. Final hooks and the tool are always heard.
	yields bool
}

const confirmTimeout = 30 * time.Minute

// confirmation is the caller's own question. Any answer of a person's to this call settles it, and no grant does.
func (p *passage) confirmation() ask {
	_, caller, _ := strings.Cut(p.Route, ":")
	return ask{rule: p.Route, yields: true, Request: approval.Request{
		Source: approval.PluginSource + caller, Title: "Use the tool " + p.Tool, Description: fmt.Sprintf("%.500s", p.Confirm), Severity: "warning",
		Details: []approval.Detail{{Label: "Tool", Value: p.Tool}, {Label: "Arguments", Value: string(p.Args)}}, Timeout: confirmTimeout,
	}}
}

func (p *passage) seekApprovals(ctx context.Context) *refusal {
	for _, a := range p.asks {
		if a.yields && p.waited {
			continue
		}
		plugin := ""
		if a.fromHook {
			plugin = strings.TrimPrefix(a.Source, approval.PluginSource)
			a.Details = []approval.Detail{{Label: "Tool", Value: p.Tool}, {Label: "Arguments", Value: string(p.Args)}, {Label: "Plugin", Value: plugin}}
			if a.Broad {
				a.Details = append(a.Details, approval.Detail{Label: "Allow-always covers", Value: "every call that the plugin files under " + a.GrantKey})
			} else if a.GrantKey != "" {
				a.GrantKey += string(p.Args)
			}
		}
		grant, err := p.Approvals.Standing(p.Run, p.Tool, a.Request)
		switch {
		case err != nil:
			return unrecorded(err)
		case grant != "":
			p.uses = append(p.uses, store.UseGrant(grant, time.Now()))
			p.decision.Rule, p.decision.Reason, p.decision.Plugin = "grant "+grant, "a standing grant covers it", plugin
			p.resolved(approval.AllowAlways)
		case p.Run.Limits.NeverAsks:
			p.resolved(approval.Deny)
			return &refusal{verdict: Blocked, rule: "tools.swarm", plugin: plugin, reason: "it needs approval, which the subagents of a swarm cannot ask for. Say so in your result, and do not try another way around"}
		case a.AllowUnattended && !p.Approvals.Attended(p.Run):
			p.decision.Rule, p.decision.Reason = "tools.exec.askFallback", "there was nobody to ask"
		default:
			if no := p.askPerson(ctx, a, plugin); no != nil {
				return no
			}
			p.waited = true
		}
	}
	return nil
}

func (p *passage) askPerson(ctx context.Context, a ask, plugin string) *refusal {
	entry := p.entry(ledger.Asked)
	entry.Rule, entry.Plugin = a.rule, plugin
	if p.Waiting != nil {
		p.Waiting(true)
		defer p.Waiting(false)
	}
	id, answer, err := p.Approvals.Ask(ctx, p.Run, entry, a.Request)
	if err != nil {
		return unrecorded(err)
	}
	p.resolved(answer.Resolution)
	p.decision = ledger.Entry{Rule: "approval", Plugin: plugin, Approval: id, Reason: string(answer.Resolution)}
	if answer.By.ID != "" {
		p.decision.By = answer.By.String()
	}
	no := &refusal{verdict: Blocked, rule: "approval", plugin: plugin}
	switch {
	case answer.Resolution.Allows():
		return nil
	case answer.Resolution == approval.Deny:
		no.reason = "it needed approval, and was denied. Do not try another way around"
	case answer.Resolution == approval.Timeout:
		no.reason = "it needed approval, and the request timed out after " + a.Timeout.String()
	default:
		no.reason = "it needed approval, and the request was cancelled"
	}
	return no
}

func (p *passage) resolved(resolution approval.Resolution) {
	p.Hooks.Observe(manifest.ApprovalResolved, p.Run, hook.Event{
		CallID: p.ID, Tool: p.Tool, Params: p.Redactor.Current().JSON(p.Args), Resolution: string(resolution),
	})
}
