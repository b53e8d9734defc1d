package hook

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/clip"
	"github.com/chela/chela/kernel/internal/identity"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

const (
	maxReason              = 2000
	defaultApprovalTimeout = 2 * time.Minute
	maxApprovalTimeout     = 10 * time.Minute
)

// Chain is the before_tool_call hooks that one call meets. A reload does not change it midway.
type Chain struct {
	runner *Runner
	hooks  []*registration
	run    *pluginv1.Run
	callID string
	tool   string
	kind   string
}

// Chain returns the hooks that judge a call.
func (r *Runner) Chain(run identity.Run, callID, tool, kind string) Chain {
	hooks, message := r.on(manifest.BeforeToolCall, run)
	return Chain{r, hooks, message, callID, tool, kind}
}

// Probe is one hook alone, with the name of a tool that it would judge.
type Probe struct {
	Plugin string
	Tool   string
	Chain  Chain
}

// Probes returns a chain for each before_tool_call hook, so that none can hide behind another's block.
func (r *Runner) Probes(run identity.Run, callID, tool string) []Probe {
	hooks, message := r.on(manifest.BeforeToolCall, run)
	probes := make([]Probe, len(hooks))
	for i, h := range hooks {
		name := tool
		if !h.covers(name) {
			name = strings.ReplaceAll(h.Tools[0], "*", tool)
		}
		probes[i] = Probe{h.plugin.ID(), name, Chain{r, hooks[i : i+1], message, callID, name, ""}}
	}
	return probes
}

// Verdict is the merged answer of a chain's hooks.
type Verdict struct {
	// Block is why the call is refused, and is empty if it is not.
	Block string
	// Params is not nil if a hook rewrote the arguments.
	Params []byte
	// Plugin is the one that blocked, or else the one that rewrote.
	Plugin string
	// Asks are in priority order, and have neither details nor, for exact arguments, a whole grant key.
	Asks []approval.Request
	// Answered counts the hooks that gave an answer.
	Answered int
}

// Recheck calls the hooks that asked to judge a call again after it has waited for a person.
func (c Chain) Recheck(ctx context.Context, params []byte) Verdict {
	c.hooks = slices.DeleteFunc(slices.Clone(c.hooks), func(h *registration) bool { return !h.Recheck })
	return c.Judge(ctx, params, true)
}

// Judge calls the final hooks, or the others. Each sees the same params.
func (c Chain) Judge(ctx context.Context, params []byte, final bool) Verdict {
	var v Verdict
	for _, h := range c.hooks {
		if h.Final != final || !h.covers(c.tool) {
			continue
		}
		id := h.plugin.ID()
		resp, err := call(ctx, h, func(ctx context.Context) (*pluginv1.BeforeToolCallResponse, error) {
			return h.client.BeforeToolCall(ctx, &pluginv1.BeforeToolCallRequest{
				Registration: h.index, Run: c.run, CallId: c.callID, ToolName: c.tool, ToolKind: c.kind, ParamsJson: params,
			})
		})
		if err != nil {
			c.runner.logFailure(ctx, h, err)
			return Verdict{Block: failedClosed(h, err), Plugin: id}
		}
		v.Answered++
		rewrites := len(resp.GetParamsJson()) > 0
		switch {
		case resp.GetBlock():
			v.Plugin, v.Block = id, fmt.Sprintf("plugin %q blocked it: %s", id, cmp.Or(clip.Chars(resp.GetBlockReason(), maxReason), "no reason given"))
			return v
		case rewrites && final:
			v.Plugin, v.Block = id, fmt.Sprintf("plugin %q tried to rewrite the arguments from a final hook, which may only judge them", id)
			return v
		case rewrites && len(v.Asks) == 0:
			v.Plugin, v.Params = id, resp.GetParamsJson()
		}
		if ask := resp.GetRequireApproval(); ask != nil {
			v.Asks = append(v.Asks, approvalRequest(id, c.tool, ask))
		}
	}
	return v
}

func approvalRequest(plugin, tool string, ask *pluginv1.ApprovalRequest) approval.Request {
	offers := func(r approval.Resolution) bool {
		return len(ask.GetAllowedDecisions()) == 0 || slices.Contains(ask.GetAllowedDecisions(), string(r))
	}
	request := approval.Request{
		Source:      approval.PluginSource + plugin,
		Title:       cmp.Or(clip.Chars(ask.GetTitle(), 80), "Run "+tool),
		Description: clip.Chars(ask.GetDescription(), 512),
		Severity:    "warning",
		Timeout:     defaultApprovalTimeout,
		NoOnce:      !offers(approval.AllowOnce),
	}
	if s := ask.GetSeverity(); s == "info" || s == "critical" {
		request.Severity = s
	}
	if ms := ask.GetTimeoutMs(); ms > 0 {
		request.Timeout = time.Duration(min(ms, maxApprovalTimeout.Milliseconds())) * time.Millisecond
	}
	if offers(approval.AllowAlways) {
		request.Broad = ask.GetGrantKey() != ""
		request.GrantKey = "arguments:"
		if request.Broad {
			request.GrantKey = "key:" + ask.GetGrantKey()
		}
	}
	return request
}
