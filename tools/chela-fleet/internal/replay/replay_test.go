package replay

import (
	"encoding/json"
	"testing"

	"github.com/chela/chela/plugins/fleet/rules"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

func TestFleetCountsOnlyWhatADraftWouldChange(t *testing.T) {
	policy, err := rules.Compile(`rules:
  - {id: blocks, when: 'tool == "block"', action: block}
  - {id: asks, when: 'tool == "ask"', action: requireApproval}
  - {id: fails, when: 'tool == "fail" && args.n > 1', action: requireApproval}`)
	if err != nil {
		t.Fatal(err)
	}
	replay := func(e ledger.Entry) *Tally {
		line, _ := json.Marshal(e)
		tally := New(policy, 1)
		tally.Add(t.Context(), api.Entry{Entry: line}, nil)
		return tally
	}
	for name, c := range map[string]struct {
		entry                   ledger.Entry
		blocks, asks, otherwise api.Change
	}{
		"ran":                    {ledger.Entry{Kind: ledger.Allowed}, api.NowBlocked, api.NowAsked, ""},
		"ran on exec's approval": {ledger.Entry{Kind: ledger.Allowed, Rule: "approval"}, api.NowBlocked, "", ""},
		"ran on exec's grant":    {ledger.Entry{Kind: ledger.Allowed, Rule: "grant g-1"}, api.NowBlocked, api.NowAsked, ""},
		"the fleet asked":        {ledger.Entry{Kind: ledger.Allowed, Rule: "approval", Plugin: "fleet"}, api.NowBlocked, "", api.Unasked},
		"a person refused":       {ledger.Entry{Kind: ledger.Denied, Rule: "approval", Plugin: "fleet"}, "", "", api.Unasked},
		"the fleet blocked":      {ledger.Entry{Kind: ledger.Denied, Plugin: "fleet", Reason: `fleet rule "old" of policy 1: no`}, "", api.Unblocked, api.Unblocked},
		"it was offline":         {ledger.Entry{Kind: ledger.Denied, Plugin: "fleet", Reason: "the fleet's server has not confirmed its policy"}, "", "", ""},
		"the gateway refused":    {ledger.Entry{Kind: ledger.Denied, Rule: "sender"}, "", "", ""},
	} {
		for tool, want := range map[string]api.Change{"block": c.blocks, "ask": c.asks, "other": c.otherwise} {
			c.entry.Tool = tool
			got, tally := api.Change(""), replay(c.entry)
			if len(tally.Examples) > 0 {
				got = tally.Examples[0].Change
			}
			if got != want || want != "" && tally.Changes[want] != 1 {
				t.Errorf("%s, and the draft would %s: got %q, want %q", name, tool, got, want)
			}
		}
	}
	const cut, masked = `"{\"n\":…"`, `{"n":0,"token":"***"}`
	for _, c := range []struct {
		tool, args                string
		blocked, unjudged, masked int
	}{
		{"block", cut, 1, 0, 0},
		{"other", cut, 0, 0, 0},
		{"fail", cut, 0, 1, 0},
		{"block", masked, 1, 0, 0},
		{"fail", masked, 0, 0, 1},
	} {
		got := replay(ledger.Entry{Kind: ledger.Allowed, Tool: c.tool, Args: []byte(c.args)})
		if got.Changes[api.NowBlocked] != c.blocked || got.Unjudged != c.unjudged || got.Masked != c.masked {
			t.Errorf("%s with %s: %+v", c.tool, c.args, got.Replay)
		}
	}
	if effect := replay(ledger.Entry{Kind: ledger.Allowed, Tool: "fail", Args: []byte(`{"n":"x"}`)}).Rules[2]; effect.Failed != 1 || effect.Changed != 1 {
		t.Errorf("a rule that fails: %+v", effect)
	}
}

func TestFleetReplaysABlockedCellAsACell(t *testing.T) {
	policy, err := rules.Compile(`rules: [{id: no-code, when: code, action: block}]`)
	if err != nil {
		t.Fatal(err)
	}
	for args, unblocked := range map[string]int{`{"code":"1"}`: 0, `{"command":"id"}`: 1} {
		line, _ := json.Marshal(ledger.Entry{
			Kind: ledger.Denied, Tool: "exec", Args: []byte(args), Rule: "before_tool_call", Plugin: "fleet", Reason: `fleet rule "old" of policy 1: no`,
		})
		tally := New(policy, 0)
		if tally.Add(t.Context(), api.Entry{Entry: line}, nil); tally.Changes[api.Unblocked] != unblocked {
			t.Errorf("with %s: %+v", args, tally.Replay)
		}
	}
}
