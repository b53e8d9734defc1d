package harness

import (
	"context"
	"errors"
	"sync"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/internal/wire"
	"github.com/chela/chela/sdk/model"
)

var errOver = errors.New("the turn is over")

// Turn is one turn in a harness's hands. Its methods may be called concurrently, and do nothing
// once the [RunFunc] has returned.
type Turn struct {
	Request

	// over ends with the stream.
	over context.Context

	sending sync.Mutex
	// stream is nil once the turn is done.
	stream pluginv1.HarnessService_RunTurnServer

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan *pluginv1.TurnReply
}

// Text streams whole characters of the model's answer.
func (t *Turn) Text(delta string) {
	t.send(&pluginv1.RunTurnResponse{Message: &pluginv1.RunTurnResponse_TextDelta{TextDelta: wire.Text(delta)}})
}

// Reasoning streams whole characters of the model's reasoning.
func (t *Turn) Reasoning(delta string) {
	t.send(&pluginv1.RunTurnResponse{Message: &pluginv1.RunTurnResponse_ReasoningDelta{ReasoningDelta: wire.Text(delta)}})
}

// Aside makes the text so far a message of its own in the transcript, and no part of the reply.
func (t *Turn) Aside() {
	t.send(&pluginv1.RunTurnResponse{Message: &pluginv1.RunTurnResponse_Aside{Aside: &pluginv1.TurnAside{}}})
}

// Step reports that one model call has ended. The gateway ends a turn that is past its agent's
// budget or its limit of steps.
func (t *Turn) Step(step Step) {
	t.send(&pluginv1.RunTurnResponse{Message: &pluginv1.RunTurnResponse_Step{Step: &pluginv1.TurnStep{Usage: wire.UsageMessage(step.Usage)}}})
}

// Call takes a call through the gate with the run's authority, which may wait for a person's
// approval. A call that is refused is a result with IsError set, and secrets in a result are masked.
// Listed calls run one at a time, in the order in which they arrive.
// Ending ctx ends the wait; only the end of the turn ends the call itself.
func (t *Turn) Call(ctx context.Context, call Call) (sdk.ToolResult, error) {
	reply, err := t.ask(ctx, &pluginv1.RunTurnResponse{Message: &pluginv1.RunTurnResponse_Call{Call: &pluginv1.TurnCall{
		Name: wire.Text(call.Name), ArgumentsJson: call.Arguments, Confirm: wire.Text(call.Confirm), Unlisted: call.Unlisted,
	}}})
	r := reply.GetResult()
	return sdk.ToolResult{Text: r.GetText(), IsError: r.GetIsError(), IsJSON: r.GetIsJson(), Images: wire.Map(r.GetImages(), wire.Image)}, err
}

// Steer adds to the turn what its sender has said since it began, and returns that. The harness must
// then show it to the model, so the time to ask is after a call. What is never taken gets a turn of its
// own. If Steer fails, messages may have joined unseen, so return the error.
func (t *Turn) Steer(ctx context.Context) ([]model.Message, error) {
	reply, err := t.ask(ctx, &pluginv1.RunTurnResponse{Message: &pluginv1.RunTurnResponse_Steer{Steer: &pluginv1.TurnSteer{}}})
	return wire.Map(reply.GetMessages(), decodeMessage), err
}

// History returns the conversation before Input, with each call followed by its result. The oldest
// messages are left out as far as it takes to fit about half of the model's context.
func (t *Turn) History(ctx context.Context) ([]model.Message, error) {
	reply, err := t.ask(ctx, &pluginv1.RunTurnResponse{Message: &pluginv1.RunTurnResponse_History{History: &pluginv1.TurnHistory{}}})
	return wire.Map(reply.GetMessages(), decodeMessage), err
}

// send drops errors: gRPC ends the stream's context after one.
func (t *Turn) send(message *pluginv1.RunTurnResponse) {
	t.sending.Lock()
	defer t.sending.Unlock()
	if t.stream != nil {
		_ = t.stream.Send(message)
	}
	if message.GetDone() != nil {
		t.stream = nil
	}
}

func (t *Turn) ask(ctx context.Context, message *pluginv1.RunTurnResponse) (*pluginv1.TurnReply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	answer := make(chan *pluginv1.TurnReply, 1)
	t.mu.Lock()
	t.lastID++
	message.Id, t.waiting[t.lastID] = t.lastID, answer
	t.mu.Unlock()
	t.send(message)
	select {
	case reply := <-answer:
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-t.over.Done():
		return nil, errOver
	}
}

func (t *Turn) deliver(reply *pluginv1.TurnReply) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if answer, ok := t.waiting[reply.GetId()]; ok {
		delete(t.waiting, reply.GetId())
		answer <- reply
	}
}
