package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/plugins/fleet/rules"
	"github.com/chela/chela/sdk/hook"
)

// startPatience is how long a call that would be refused waits for the server's first answer.
const startPatience = 10 * time.Second

func (m *member) judge(ctx context.Context, call *hook.ToolCall) (hook.Verdict, error) {
	h := m.cache.current()
	if h.closed(m.now()) != "" {
		select {
		case <-m.tried:
		case <-time.After(startPatience):
		case <-ctx.Done():
		}
		h = m.cache.current()
		if why := h.closed(m.now()); why != "" {
			return hook.Block(why + ". No tool runs until that changes; the operator can see more with `chela fleet status`"), nil
		}
	}
	if call.Tool == "gateway" && couldLeave(call.Params) {
		return hook.Block("in a fleet, only the operator edits plugins and secrets in the config. Give any other patch as plain JSON"), nil
	}
	run := call.Run
	verdict := h.policy.Evaluate(ctx, rules.Call{
		Gateway: h.Name, Labels: h.Labels, Agent: run.AgentID, Session: run.SessionKey,
		Sender: run.Requester.Channel + ":" + run.Requester.ID, Owner: run.Requester.Owner,
		Tool: call.Tool, Code: call.Kind == hook.KindCode, Args: call.Params,
	})
	if verdict.Action == "" {
		return hook.Verdict{}, nil
	}
	why := fmt.Sprintf("fleet rule %q of policy %d: %s", verdict.Rule, h.version(), cmp.Or(verdict.Reason, "no reason given"))
	if verdict.Action != rules.RequireApproval {
		return hook.Block(why), nil
	}
	// With allow-always on offer, one answer on one gateway would switch the rule off there.
	return hook.RequireApproval(hook.Approval{Title: "Run " + call.Tool, Description: why, Decisions: []hook.Resolution{hook.AllowOnce}}), nil
}

// couldLeave reports whether a call to the gateway tool has a patch that could turn this plugin off
// or point it elsewhere. A person approves each patch, but need not see that in it.
func couldLeave(params json.RawMessage) bool {
	var args struct {
		Raw string `json:"raw"`
	}
	if json.Unmarshal(params, &args) != nil {
		return true
	}
	// In JSON5, which is not parsed here, any word could be a key.
	keys := []string{args.Raw}
	var patch map[string]json.RawMessage
	if json.Unmarshal([]byte(args.Raw), &patch) == nil {
		keys = slices.Collect(maps.Keys(patch))
	}
	return slices.ContainsFunc(keys, func(key string) bool {
		// An include, a variable or an escape could spell either word.
		return strings.Contains(key, "plugins") || strings.Contains(key, "secrets") || strings.ContainsAny(key, `$\`)
	})
}
