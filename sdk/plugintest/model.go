package plugintest

import (
	"context"
	"errors"
	"io"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/internal/wire"
	"github.com/chela/chela/sdk/model"
)

// Answer is everything that a model plugin sent for one request.
type Answer struct {
	Text      string
	Reasoning string
	model.Response
}

// Generate asks the plugin for one answer. Provider.API may be left empty if the plugin has only
// one. When the plugin reports a failure, the error is a *model.Error, and the answer holds what
// was streamed before it.
func (h *Host) Generate(ctx context.Context, req model.Request) (Answer, error) {
	return h.generate(ctx, req, func() {})
}

func (h *Host) generate(ctx context.Context, req model.Request, onText func()) (answer Answer, _ error) {
	if req.Provider.API == "" && len(h.Manifest.Models) == 1 {
		req.Provider.API = h.Manifest.Models[0].API
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pluginv1.NewModelServiceClient(h.conn).Generate(ctx, generateRequest(req))
	if err != nil {
		return answer, callError(err)
	}
	for {
		event, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return answer, errors.New("the answer ended with neither a response nor a failure")
		} else if err != nil {
			return answer, callError(err)
		}
		answer.Reasoning += event.GetReasoningDelta()
		if delta := event.GetTextDelta(); delta != "" {
			answer.Text += delta
			onText()
		}
		if f := event.GetFailure(); f != nil {
			return answer, &model.Error{Kind: model.ErrorKind(f.GetKind()), Message: f.GetMessage(), RetryAfter: milliseconds(f.GetRetryAfterMs())}
		}
		if done := event.GetDone(); done != nil {
			answer.Response = model.Response{
				Usage: wire.Usage(done.GetUsage()), Truncated: done.GetTruncated(), Replay: done.GetReplayJson(),
				ToolCalls: wire.Map(done.GetToolCalls(), func(c *pluginv1.ToolCall) model.ToolCall {
					return model.ToolCall{ID: c.GetId(), Name: c.GetName(), Arguments: c.GetArguments(), Replay: c.GetReplayJson()}
				}),
			}
			return answer, nil
		}
	}
}

func generateRequest(req model.Request) *pluginv1.GenerateRequest {
	p, m := req.Provider, req.Model
	return &pluginv1.GenerateRequest{
		Provider: &pluginv1.Provider{Id: p.ID, Api: p.API, BaseUrl: p.BaseURL, ApiKey: p.APIKey, Headers: p.Headers, TimeoutMs: p.Timeout.Milliseconds()},
		Model:    &pluginv1.Model{Id: m.ID, ContextWindow: m.ContextWindow, Reasoning: m.Reasoning, CompatJson: m.Compat, Thinking: string(m.Thinking)},
		System:   req.System,
		Messages: wire.Map(req.Messages, modelMessage),
		Tools: wire.Map(req.Tools, func(t model.Tool) *pluginv1.ToolDefinition {
			return &pluginv1.ToolDefinition{Name: t.Name, Description: t.Description, SchemaJson: t.Schema}
		}),
		MaxTokens: req.MaxTokens, Temperature: req.Temperature, CacheKey: req.CacheKey,
	}
}

func modelMessage(m model.Message) *pluginv1.ModelMessage {
	return &pluginv1.ModelMessage{
		Role: string(m.Role), Text: m.Text, Images: wire.Map(m.Images, wire.ImageMessage), Reasoning: m.Reasoning, ReplayJson: m.Replay,
		ToolCalls: wire.Map(m.ToolCalls, func(c model.ToolCall) *pluginv1.ToolCall {
			return &pluginv1.ToolCall{Id: c.ID, Name: c.Name, Arguments: c.Arguments, ReplayJson: c.Replay}
		}),
		ToolCallId: m.ToolCallID, ToolName: m.ToolName, IsError: m.IsError,
	}
}
