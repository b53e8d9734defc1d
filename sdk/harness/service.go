package harness

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/internal/wire"
	"github.com/chela/chela/sdk/model"
)

type service struct {
	pluginv1.UnimplementedHarnessServiceServer
	harnesses map[string]RunFunc
}

func (s *service) RunTurn(stream pluginv1.HarnessService_RunTurnServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	run := s.harnesses[first.GetStart().GetHarness()]
	if run == nil {
		return status.Errorf(codes.NotFound, "this plugin has no harness %q", first.GetStart().GetHarness())
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	t := &Turn{Request: decodeStart(first.GetStart()), over: ctx, stream: stream, waiting: map[uint64]chan *pluginv1.TurnReply{}}
	// Returning from the call ends the stream, and so this goroutine.
	go func() {
		defer cancel()
		for {
			message, err := stream.Recv()
			if err != nil {
				return
			}
			t.deliver(message.GetReply())
		}
	}()
	done := &pluginv1.TurnDone{}
	if err := run(ctx, t); err != nil {
		done.Error, done.Refused = cmp.Or(wire.Text(err.Error()), "the harness failed and gave no reason"), errors.As(err, new(Refused))
	}
	t.send(&pluginv1.RunTurnResponse{Message: &pluginv1.RunTurnResponse_Done{Done: done}})
	return nil
}

func decodeStart(start *pluginv1.TurnStart) Request {
	p, m := start.GetProvider(), start.GetModel()
	return Request{
		Run: wire.Run(start.GetRun()), Instructions: start.GetInstructions(), Input: decodeMessage(start.GetInput()),
		PreviousRunID: start.GetPreviousRunId(), Sandboxed: start.GetSandboxed(), Workdir: start.GetWorkdir(),
		Provider: model.Provider{
			ID: p.GetId(), API: p.GetApi(), BaseURL: p.GetBaseUrl(), APIKey: p.GetApiKey(), Headers: p.GetHeaders(),
			Timeout: time.Duration(p.GetTimeoutMs()) * time.Millisecond,
		},
		Model: model.Model{ID: m.GetId(), ContextWindow: m.GetContextWindow(), Reasoning: m.GetReasoning(), Compat: m.GetCompatJson(), Thinking: model.Thinking(m.GetThinking())},
		Tools: wire.Map(start.GetTools(), func(t *pluginv1.ToolDefinition) model.Tool {
			return model.Tool{Name: t.GetName(), Description: t.GetDescription(), Schema: t.GetSchemaJson()}
		}),
	}
}

// decodeMessage leaves out replay data, which only the model plugin that wrote it can read.
func decodeMessage(m *pluginv1.ModelMessage) model.Message {
	return model.Message{
		Role: model.Role(m.GetRole()), Text: m.GetText(), Images: wire.Map(m.GetImages(), wire.Image),
		ToolCallID: m.GetToolCallId(), ToolName: m.GetToolName(), IsError: m.GetIsError(),
		ToolCalls: wire.Map(m.GetToolCalls(), func(c *pluginv1.ToolCall) model.ToolCall {
			return model.ToolCall{ID: c.GetId(), Name: c.GetName(), Arguments: c.GetArguments()}
		}),
	}
}
