package codex

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/harness"
)

// event has the fields of every notification that a turn heeds.
type event struct {
	ThreadID, TurnID, ItemID string
	Delta                    string
	Turn                     turnState
	Item                     struct {
		ID, Type, Text, Phase, Delivery, Tool string
		Changes                               []fileChange
	}
	TokenUsage struct {
		Last, Total struct{ InputTokens, CachedInputTokens, CacheWriteInputTokens, OutputTokens, TotalTokens int64 }
	}
}

type turnState struct {
	ID, Status string
	Error      struct {
		Message        string
		CodexErrorInfo json.RawMessage
	}
}

func (t turnState) failure() error {
	if t.Status == "completed" {
		return nil
	}
	text := cmp.Or(t.Error.Message, "it was "+t.Status)
	// Codex passes on the body of a provider's refusal as it came.
	var body struct{ Error struct{ Message string } }
	if json.Unmarshal([]byte(text), &body) == nil {
		text = cmp.Or(body.Error.Message, text)
	}
	err := fmt.Errorf("the turn failed in Codex: %.600s", text)
	switch kind := string(t.Error.CodexErrorInfo); {
	case kind == `"unauthorized"` || strings.Contains(kind, ":401"):
		return fmt.Errorf("%w; check the provider's apiKey, or sign in with `codex login`", err)
	case kind == `"contextWindowExceeded"`:
		return harness.Refused{Err: fmt.Errorf("%w; use /compact or /new", err)}
	case kind == `"badRequest"` || strings.HasSuffix(kind, `Policy"`):
		return harness.Refused{Err: err}
	}
	return err
}

// speech follows the model's messages, of which a turn may have several.
type speech struct {
	item string
	// final is set once the model has given its answer. Anything that it adds is part of the reply too.
	final bool
}

func (r *run) say(item, text string) {
	switch s := &r.said; {
	case text == "":
		return
	case s.item != item && s.final:
		r.turn.Text("\n\n")
	case s.item != item:
		r.turn.Aside()
	}
	r.said.item, r.said.final = item, false
	r.turn.Text(text)
}

func (r *run) notified(method string, params json.RawMessage) {
	var e event
	// Other kinds of item use some of these names for other types, and the rest is still decoded.
	_ = json.Unmarshal(params, &e)
	if !r.live.Load() || e.ThreadID != r.thread {
		return
	}
	if method == "turn/started" {
		r.codexTurn.CompareAndSwap(nil, &e.Turn.ID)
	}
	// Resuming repeats the usage of the turn before.
	if id := r.codexTurn.Load(); id == nil || cmp.Or(e.TurnID, e.Turn.ID) != *id {
		return
	}
	switch method {
	case "item/agentMessage/delta":
		r.say(e.ItemID, e.Delta)
	case "item/reasoning/summaryTextDelta", "item/reasoning/textDelta":
		r.turn.Reasoning(e.Delta)
	case "item/started":
		r.itemStarted(e)
	case "item/completed":
		r.itemCompleted(e)
	case "thread/tokenUsage/updated":
		if u := e.TokenUsage; u.Total.TotalTokens != r.spent {
			r.spent = u.Total.TotalTokens
			read, written := u.Last.CachedInputTokens, u.Last.CacheWriteInputTokens
			r.turn.Step(harness.Step{Usage: sdk.Usage{Input: u.Last.InputTokens - read - written, Output: u.Last.OutputTokens, CacheRead: read, CacheWrite: written}})
		}
	case "turn/completed":
		for _, text := range r.held {
			r.turn.Text("\n\n" + text)
		}
		select {
		case r.ended <- e.Turn:
		default:
		}
	}
}

func (r *run) itemStarted(e event) {
	switch kind := e.Item.Type; {
	case ungated(kind, e.Item.Tool), r.native == nil && (kind == "commandExecution" || kind == "fileChange"):
		r.fail(fmt.Errorf("the turn was stopped because Codex began a %.40s, which does not pass the gate and should be off; check Codex's config.toml and any managed settings", kind))
	case kind == "fileChange":
		r.native.files.expect(e.Item.ID, e.Item.Changes)
	}
}

func (r *run) itemCompleted(e event) {
	if e.Item.Type == "agentMessage" && e.Item.Delivery == "async" {
		// The model has been told that people will see it, and they see only the reply.
		r.held = append(r.held, e.Item.Text)
	} else if e.Item.Type == "agentMessage" {
		if r.said.item != e.Item.ID {
			r.say(e.Item.ID, e.Item.Text) // It came with no deltas.
		}
		r.said = speech{final: e.Item.Phase == "final_answer" && e.Item.Text != ""}
	}
	if r.native != nil {
		r.native.files.forget(e.Item.ID)
		r.native.questions.drop(e.Item.ID)
	}
}

func (r *run) requested(ctx context.Context, method string, params json.RawMessage) (any, error) {
	var p struct {
		ThreadID, ItemID, EnvironmentID, Kind, Reason, Tool string
		Arguments                                           json.RawMessage
		NetworkApprovalContext                              any
	}
	if err := json.Unmarshal(params, &p); err != nil {
		return nil, err
	}
	if !r.live.Load() || p.ThreadID != r.thread {
		return nil, errors.New("this thread has no turn in Chela")
	}
	switch method {
	case "item/tool/call":
		result, err := r.callDynamic(ctx, p.Tool, p.Arguments)
		if err != nil {
			// An answer would have Codex call the model again before the interrupt reaches it.
			<-r.codex.lost
		}
		return result, err
	case "item/commandExecution/requestApproval", "item/fileChange/requestApproval":
		if r.native == nil || cmp.Or(p.EnvironmentID, r.native.id) != r.native.id || p.NetworkApprovalContext != nil {
			return object{"decision": "decline"}, nil
		}
		// Accepting runs nothing yet. The question goes with the call to the gate, so that a person is
		// asked once, about what would really run, and not about what the gateway's rules refuse.
		r.native.questions.add(p.ItemID, "Codex asks for approval. "+p.Reason)
		return object{"decision": "accept"}, nil
	}
	return nil, noMethod(method)
}
