package plugintest

import (
	"context"
	"errors"
	"fmt"
	"io"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/harness"
	"github.com/chela/chela/sdk/internal/wire"
	"github.com/chela/chela/sdk/model"
)

// Turn is a turn for a harness, and how the gateway behaves during it.
type Turn struct {
	// Harness may be empty if the plugin has only one.
	Harness string
	// Its Run is by default the host's, and its Workdir that run's workspace.
	harness.Request
	History []model.Message
	// Steering is given to the first [harness.Turn.Steer].
	Steering []model.Message
	// Gate answers the calls, one at a time. Without it, every call is refused.
	Gate func(context.Context, harness.Call) sdk.ToolResult
}

// TurnRecord is everything that a harness did in one turn.
type TurnRecord struct {
	// Reply is the last of the text, and Asides are the messages before it.
	Reply     string
	Asides    []string
	Reasoning string
	Calls     []harness.Call
	Steps     []harness.Step
	// ReadHistory and Steered say whether it took the turn's History and its Steering.
	ReadHistory, Steered bool
}

// RunTurn has a harness answer one turn. When that fails, the record holds what it did until then.
func (h *Host) RunTurn(ctx context.Context, turn Turn) (record TurnRecord, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pluginv1.NewHarnessServiceClient(h.conn).RunTurn(ctx)
	if err != nil {
		return record, callError(err)
	}
	// Recv gives the cause of a failure to send.
	_ = stream.Send(&pluginv1.RunTurnRequest{Message: &pluginv1.RunTurnRequest_Start{Start: h.turnStart(turn)}})
	for {
		message, err := stream.Recv()
		switch done := message.GetDone(); {
		case errors.Is(err, io.EOF):
			return record, errors.New("the harness left the turn without finishing it")
		case err != nil:
			return record, callError(err)
		case done.GetRefused():
			return record, harness.Refused{Err: errors.New(done.GetError())}
		case done.GetError() != "":
			return record, errors.New(done.GetError())
		case done != nil:
			return record, nil
		}
		if reply := record.note(ctx, turn, message); message.GetId() != 0 {
			_ = stream.Send(&pluginv1.RunTurnRequest{Message: &pluginv1.RunTurnRequest_Reply{Reply: reply}})
		}
	}
}

func (h *Host) turnStart(turn Turn) *pluginv1.TurnStart {
	if turn.Harness == "" && len(h.Manifest.Harnesses) == 1 {
		turn.Harness = h.Manifest.Harnesses[0].ID
	}
	if turn.Run.ID == "" {
		turn.Run = h.Run
	}
	if turn.Workdir == "" {
		turn.Workdir = turn.Run.Workspace
	}
	turn.Run.Handle, turn.Input.Role = "", model.RoleUser
	parts := generateRequest(model.Request{Provider: turn.Provider, Model: turn.Model, Tools: turn.Tools})
	return &pluginv1.TurnStart{
		Run: runMessage(turn.Run), Harness: turn.Harness, Provider: parts.GetProvider(), Model: parts.GetModel(), Tools: parts.GetTools(),
		Instructions: turn.Instructions, Input: modelMessage(turn.Input), PreviousRunId: turn.PreviousRunID, Sandboxed: turn.Sandboxed, Workdir: turn.Workdir,
	}
}

func (r *TurnRecord) note(ctx context.Context, turn Turn, message *pluginv1.RunTurnResponse) *pluginv1.TurnReply {
	reply := &pluginv1.TurnReply{Id: message.GetId()}
	r.Reply, r.Reasoning = r.Reply+message.GetTextDelta(), r.Reasoning+message.GetReasoningDelta()
	aside := message.GetAside() != nil
	switch c := message.GetCall(); {
	case message.GetStep() != nil:
		r.Steps = append(r.Steps, harness.Step{Usage: wire.Usage(message.GetStep().GetUsage())})
	case message.GetHistory() != nil:
		r.ReadHistory, reply.Messages = true, wire.Map(turn.History, modelMessage)
	case message.GetSteer() != nil && !r.Steered && len(turn.Steering) > 0:
		r.Steered, aside, reply.Messages = true, true, wire.Map(turn.Steering, modelMessage)
	case c != nil:
		call := harness.Call{Name: c.GetName(), Arguments: c.GetArgumentsJson(), Confirm: c.GetConfirm(), Unlisted: c.GetUnlisted()}
		result := sdk.ToolResult{Text: fmt.Sprintf("The call did not run: no tool named %q is available", call.Name), IsError: true}
		if turn.Gate != nil {
			result = turn.Gate(ctx, call)
		}
		r.Calls, aside, reply.Result = append(r.Calls, call), !call.Unlisted, wire.ToolResultMessage(result)
	}
	if aside && r.Reply != "" {
		r.Asides, r.Reply = append(r.Asides, r.Reply), ""
	}
	return reply
}
