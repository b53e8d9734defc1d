// Package replay says what a draft policy would have done to recorded calls, by the very code with
// which a gateway judges them.
package replay

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/chela/chela/plugins/fleet/rules"
	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

// Kinds are those of the entries to replay: each call ends in one of them.
func Kinds() []string { return []string{string(ledger.Allowed), string(ledger.Denied)} }

// Tally adds up the effect of a policy on the decisions that it is given.
type Tally struct {
	api.Replay
	policy         *rules.Policy
	readsArguments func(context.Context, rules.Call) bool
	examples       int
	effects        map[string]*api.RuleEffect
}

// New returns a tally that keeps the first changes as examples, up to a number.
func New(policy *rules.Policy, examples int) *Tally {
	t := &Tally{policy: policy, readsArguments: argumentProbe(policy), examples: examples, effects: map[string]*api.RuleEffect{}, Replay: api.Replay{
		Changes:  map[api.Change]int{api.NowBlocked: 0, api.NowAsked: 0, api.Unblocked: 0, api.Unasked: 0},
		Rules:    make([]api.RuleEffect, len(policy.Rules)),
		Examples: []api.Example{},
	}}
	for i, rule := range policy.Rules {
		t.Rules[i] = api.RuleEffect{ID: rule.ID, Action: rule.Action}
		t.effects[rule.ID] = &t.Rules[i]
	}
	return t
}

// Add replays one decision, of a gateway with these labels.
func (t *Tally) Add(ctx context.Context, entry api.Entry, labels map[string]string) {
	t.Decisions++
	record := entry.Record()
	call, whole := rules.Recorded(record, entry.Gateway, labels)
	call.Code = call.Code || isCell(call)
	switch {
	case !whole && t.readsArguments(ctx, call):
		t.Unjudged++
		return
	case masked(call.Args) && t.readsArguments(ctx, call):
		t.Masked++
	}
	verdict := t.policy.Evaluate(ctx, call)
	change := compare(record, verdict.Action)
	if effect := t.effects[verdict.Rule]; effect != nil {
		effect.Decided++
		if change != "" {
			effect.Changed++
		}
		if verdict.Failed {
			effect.Failed++
		}
	}
	if change == "" {
		return
	}
	if t.Changes[change]++; len(t.Examples) < t.examples {
		t.Examples = append(t.Examples, api.Example{Change: change, Verdict: verdict, Entry: entry})
	}
}

// isCell knows a cell of Code Mode by its form. Only the entry of one that ran unasked says that it is one.
func isCell(call rules.Call) bool {
	if call.Tool != "exec" {
		return call.Tool == "tool_search_code"
	}
	var args struct{ Code, Command *string }
	return json.Unmarshal(call.Args, &args) == nil && args.Code != nil && args.Command == nil
}

// masked reports whether arguments have either of the marks that redaction leaves.
func masked(args []byte) bool {
	return bytes.Contains(args, []byte("***")) || bytes.Contains(args, []byte("…"))
}

// compare returns "" for a call that would have gone as it did. One that the gateway refused for
// reasons of its own would still have been refused, since a fleet's policy can only tighten.
func compare(r ledger.Record, action rules.Action) api.Change {
	byFleet := r.Plugin == wire.PluginID
	approval := r.Rule == "approval" || strings.HasPrefix(r.Rule, "grant ")
	switch {
	case r.Kind == ledger.Allowed && action == rules.Block:
		return api.NowBlocked
	case byFleet && approval && action == "":
		return api.Unasked
	case r.Kind == ledger.Allowed && action == rules.RequireApproval && r.Rule != "approval" && (!byFleet || !approval):
		return api.NowAsked
	// The plugin also blocks while it is offline or revoked, which no rule would change.
	case r.Kind == ledger.Denied && byFleet && !approval && strings.Contains(r.Reason, `fleet rule "`) && action != rules.Block:
		return api.Unblocked
	}
	return ""
}
