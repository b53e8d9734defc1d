package plugintest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/harness"
	"github.com/chela/chela/sdk/model"
)

// TestHarness checks one of the plugin's harnesses. The turn's Input must make its model call one of
// its Tools and then answer, as a scripted model will. The suite supplies the run and the gate.
func TestHarness(t *testing.T, h *Host, turn Turn) {
	t.Helper()
	h.runSuite(t, h.harnessChecks(turn))
}

func (h *Host) harnessChecks(sample Turn) []check {
	// fresh is the first turn of a new session.
	fresh := func(result sdk.ToolResult) Turn {
		turn, id := sample, newCallID()
		turn.Run = h.Run
		turn.Run.ID, turn.Run.SessionID, turn.Run.SessionKey = "run-"+id, "session-"+id, "agent:main:"+id
		turn.Gate = func(context.Context, harness.Call) sdk.ToolResult { return result }
		return turn
	}
	after := func(earlier Turn) Turn {
		turn := fresh(sdk.ToolResult{Text: awkwardText})
		turn.Run.SessionID, turn.Run.SessionKey, turn.PreviousRunID = earlier.Run.SessionID, earlier.Run.SessionKey, earlier.Run.ID
		turn.History = []model.Message{{Role: model.RoleUser, Text: awkwardText}, {Role: model.RoleAssistant, Text: "Noted."}}
		return turn
	}
	answers := func(ctx context.Context, turn Turn) (TurnRecord, error) {
		record, err := h.RunTurn(ctx, turn)
		offered := func(c harness.Call) bool {
			return !c.Unlisted && slices.ContainsFunc(turn.Tools, func(t model.Tool) bool { return t.Name == c.Name })
		}
		switch {
		case err != nil:
			return record, errors.Join(err, h.keepsSecret(turn.Provider.APIKey, err.Error()))
		case !slices.ContainsFunc(record.Calls, offered):
			return record, errors.New("no call of an offered tool came through Turn.Call, which is the only way that the gate sees one")
		case strings.TrimSpace(record.Reply) == "":
			return record, errors.New("it wrote no text after its last call, so the turn has no reply")
		case len(record.Steps) == 0:
			return record, errors.New("it reported no Step, so budgets would not hold")
		}
		return record, h.keepsSecret(turn.Provider.APIKey, record.Reply)
	}
	answersFresh := func(ctx context.Context, result sdk.ToolResult) error {
		_, err := answers(ctx, fresh(result))
		return err
	}
	return []check{
		{"takes sessions concurrently", func(ctx context.Context, _ *testing.T) error {
			return concurrently(func() error { return answersFresh(ctx, sdk.ToolResult{Text: "done"}) })
		}},
		{"calls through the gate, answers and reports usage", func(ctx context.Context, _ *testing.T) error {
			return answersFresh(ctx, sdk.ToolResult{Text: awkwardText})
		}},
		{"goes on after a refusal", func(ctx context.Context, _ *testing.T) error {
			return answersFresh(ctx, sdk.ToolResult{Text: "The call did not run: it was denied", IsError: true})
		}},
		{"reads the history that it has missed", func(ctx context.Context, _ *testing.T) error {
			first := fresh(sdk.ToolResult{Text: "done"})
			if _, err := answers(ctx, first); err != nil {
				return err
			}
			next := after(first)
			next.PreviousRunID = "a-turn-on-another-runtime"
			record, err := answers(ctx, next)
			if err == nil && !record.ReadHistory {
				err = errors.New("it did not ask for History, though PreviousRunID was not its own last turn")
			}
			return err
		}},
		{"returns when stopped, and answers afterwards", func(ctx context.Context, _ *testing.T) error {
			label, first := newCallID(), fresh(sdk.ToolResult{})
			running, stop := context.WithCancel(labelled(ctx, label))
			defer stop()
			first.Gate = func(context.Context, harness.Call) sdk.ToolResult {
				stop()
				return sdk.ToolResult{}
			}
			_, _ = h.RunTurn(running, first)
			if err := h.calls.wait(ctx, label); err != nil {
				return fmt.Errorf("after the turn was stopped: %w", err)
			}
			_, err := answers(ctx, after(first))
			return err
		}},
	}
}
