package plugintest

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/harness"
	"github.com/chela/chela/sdk/model"
)

var sampleTurn = Turn{Request: harness.Request{Provider: model.Provider{APIKey: "the-provider-key"}, Tools: []model.Tool{{Name: "look"}}}}

// relaying is a harness that calls its first tool, and answers with the result and any steering.
func relaying(flaw string, released <-chan struct{}) sdk.Plugin {
	return providing(harness.New("relay", func(ctx context.Context, turn *harness.Turn) (err error) {
		if flaw != "forgets the past" {
			if _, err := turn.History(ctx); err != nil {
				return err
			}
		}
		turn.Text("Looking.")
		result := sdk.ToolResult{Text: "I looked myself."}
		if flaw != "runs its own tools" {
			result, err = turn.Call(ctx, harness.Call{Name: turn.Tools[0].Name})
		}
		switch {
		case flaw == "ignores its context":
			<-released
		case flaw == "logs the key":
			sdk.HostFrom(ctx).Log().Debug("asked", "key", turn.Provider.APIKey)
		case flaw == "says nothing":
			return nil
		case flaw == "gives up" && result.IsError:
			return harness.Refused{Err: errors.New("no way on")}
		}
		if flaw != "counts nothing" {
			turn.Step(harness.Step{Usage: sdk.Usage{Input: 2, Output: 1}})
		}
		more, _ := turn.Steer(ctx)
		turn.Text(result.Text)
		for _, m := range more {
			turn.Text(m.Text)
		}
		return err
	}))
}

func TestRunTurnRecordsWhatAHarnessDoes(t *testing.T) {
	turn := sampleTurn
	turn.Steering = []model.Message{{Role: model.RoleUser, Text: " And more."}}
	turn.Gate = func(context.Context, harness.Call) sdk.ToolResult { return sdk.ToolResult{Text: "A crab."} }
	got, err := Start(t, relaying("", nil)).RunTurn(t.Context(), turn)
	want := TurnRecord{
		Reply: "A crab. And more.", Asides: []string{"Looking."}, Calls: []harness.Call{{Name: "look"}},
		Steps: []harness.Step{{Usage: sdk.Usage{Input: 2, Output: 1}}}, ReadHistory: true, Steered: true,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Start(t, relaying("gives up", nil)).RunTurn(t.Context(), sampleTurn); !errors.As(err, new(harness.Refused)) {
		t.Errorf("got %v", err)
	}
}

func TestHarnessSuitePassesASoundPlugin(t *testing.T) {
	TestHarness(t, Start(t, relaying("", nil)), sampleTurn)
}

func TestHarnessSuiteCatches(t *testing.T) {
	t.Parallel()
	catches(t, []flaw{
		{"runs its own tools", "through the gate", "no call of an offered tool"},
		{"says nothing", "through the gate", "has no reply"},
		{"counts nothing", "through the gate", "no Step"},
		{"logs the key", "through the gate", "the secret is in"},
		{"gives up", "a refusal", "no way on"},
		{"forgets the past", "history", "did not ask for History"},
		{"ignores its context", "stopped", "RunTurn is still running"},
	}, func(flaw string, released <-chan struct{}) (sdk.Plugin, func(*Host) []check) {
		return relaying(flaw, released), func(h *Host) []check { return h.harnessChecks(sampleTurn) }
	})
}
