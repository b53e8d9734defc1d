package sessions

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/tool"
)

const (
	waitSchema = `{"type":"object","required":["ids"],"properties":{"ids":{"type":"array","items":{"type":"string"},"minItems":1,"maxItems":1000},
"timeoutSeconds":{"type":"number","minimum":0}}}`
	maxCollectWait = 24 * time.Hour
	// maxBatchBytes bounds the results of one call, however much the agent's model may be shown.
	maxBatchBytes = 1 << 20
	// idBytes is about what a run id takes in a list, with an error's name.
	idBytes = 56
)

type waitArgs struct {
	IDs            []string `json:"ids"`
	TimeoutSeconds *float64 `json:"timeoutSeconds"`
}

// batch is the result of agents_wait.
type batch struct {
	Completed []*completion `json:"completed"`
	Pending   []string      `json:"pending"`
	Errors    []badID       `json:"errors,omitempty"`
}

type badID struct {
	RunID string `json:"runId"`
	Error string `json:"error"`
}

// completion is how a collector ended. Its JSON form is stored.
type completion struct {
	RunID string `json:"runId"`
	// Status is "done", "failed", "killed" or "timeout".
	Status      string          `json:"status"`
	Result      string          `json:"result"`
	Structured  json.RawMessage `json:"structured,omitempty"`
	Error       string          `json:"error,omitempty"`
	SchemaError string          `json:"schemaError,omitempty"`
	SessionKey  string          `json:"sessionKey"`
	Label       string          `json:"label,omitempty"`
}

func (c collector) complete(turn hostcall.TurnResult) *completion {
	end := &completion{RunID: c.ID, Status: "failed", SessionKey: turn.SessionKey, Label: c.Label, SchemaError: turn.SchemaError}
	if utf8.RuneCountInString(turn.Text) > maxResultRunes {
		turn.Text = fmt.Sprintf("%.*s\n[Cut at %d characters.]", maxResultRunes, turn.Text, maxResultRunes)
	}
	switch {
	case turn.Status == hostcall.Stopped:
		end.Status, end.Error = "killed", turn.Text
	case turn.TimedOut:
		end.Status, end.Error = "timeout", "the subagent ran out of time; raise runTimeoutSeconds if it needs more"
	case turn.Status != hostcall.Done:
		end.Error = turn.Text
	case turn.SchemaError != "":
		end.Result = turn.Text
	default:
		end.Status, end.Result, end.Structured = "done", turn.Text, turn.Structured
	}
	var wrapper map[string]json.RawMessage
	if c.Wrapped && json.Unmarshal(end.Structured, &wrapper) == nil {
		end.Structured = wrapper[wrapperKey]
	}
	return end
}

// wait returns as soon as one of the collectors has ended, or none is left to wait for.
func (s *swarm) wait(ctx context.Context, call *tool.Call, args waitArgs) (batch, error) {
	limits, err := hostcall.ReadSwarm.Call(ctx, call.Run.Authority(), hostcall.None{})
	if err != nil {
		return batch{}, err
	}
	seconds := min(*cmp.Or(args.TimeoutSeconds, new(float64(defaultWaitSeconds))), float64(limits.WaitTimeoutSecondsMax), maxCollectWait.Seconds())
	timeout := time.After(time.Duration(seconds * float64(time.Second)))
	for {
		b, ended, next := s.look(call.Run.SessionKey, args.IDs)
		if len(ended) > 0 || len(b.Pending) == 0 {
			b.fill(ctx, ended, min(limits.ToolResultMaxChars, maxBatchBytes)-len(args.IDs)*idBytes)
			return b, nil
		}
		select {
		case <-next:
		case <-timeout:
			return b, nil
		case <-ctx.Done():
			return b, ctx.Err()
		}
	}
}

// look sorts the ids. Next is closed when another collector ends.
func (s *swarm) look(session string, ids []string) (b batch, ended []collector, next <-chan struct{}) {
	b = batch{Completed: []*completion{}, Pending: []string{}}
	seen := map[string]bool{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		switch c, found := s.collectors[id]; {
		case seen[id]:
		case !found:
			b.Errors = append(b.Errors, badID{id, "not_found"})
		case c.Parent != session:
			b.Errors = append(b.Errors, badID{id, "not_owner"})
		case c.Work != nil:
			b.Pending = append(b.Pending, id)
		default:
			ended = append(ended, c)
		}
		seen[id] = true
	}
	return b, ended, s.ended
}

// fill adds at least one result, and as many as there is room for. The rest stay pending, since a
// batch that the model sees cut would lose them.
func (b *batch) fill(ctx context.Context, ended []collector, room int) {
	for _, c := range ended {
		if room > 0 || len(b.Completed) == 0 {
			end := c.result(ctx)
			data, _ := json.Marshal(end) // It was decoded from JSON.
			if room -= len(data) - idBytes + 1; room >= 0 || len(b.Completed) == 0 {
				b.Completed = append(b.Completed, end)
				continue
			}
		}
		b.Pending = append(b.Pending, c.ID)
	}
}

func (c collector) result(ctx context.Context) *completion {
	if c.Result != nil {
		return c.Result
	}
	if err := statefile.Load(collectorPath(ctx, c.ID), &c); err != nil || c.Result == nil {
		return &completion{RunID: c.ID, Status: "failed", Error: "the file with its result is missing or damaged", Label: c.Label}
	}
	return c.Result
}
