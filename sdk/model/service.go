package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/internal/core"
	"github.com/chela/chela/sdk/internal/wire"
	"github.com/chela/chela/sdk/manifest"
)

// GenerateFunc answers one request.
type GenerateFunc func(context.Context, *Request, Stream) (Response, error)

// New provides the wire format that a provider selects with models.providers.<id>.api.
func New(api string, generate GenerateFunc, presets ...Preset) sdk.Capability {
	return core.Provide(func(b *core.Builder) error {
		s := core.Service[service](b, &pluginv1.ModelService_ServiceDesc)
		if s.apis[api] != nil {
			return fmt.Errorf("model API %q is listed twice", api)
		}
		if s.apis == nil {
			s.apis = map[string]GenerateFunc{}
		}
		s.apis[api] = generate
		b.Manifest.Models = append(b.Manifest.Models, manifest.ModelAPI{API: api, Presets: presets})
		return nil
	})
}

type service struct {
	pluginv1.UnimplementedModelServiceServer
	apis map[string]GenerateFunc
}

func (s *service) Generate(req *pluginv1.GenerateRequest, out grpc.ServerStreamingServer[pluginv1.GenerateResponse]) error {
	generate := s.apis[req.GetProvider().GetApi()]
	if generate == nil {
		return status.Errorf(codes.NotFound, "no model API named %q", req.GetProvider().GetApi())
	}
	deltas := &stream{out: out}
	resp, err := generate(out.Context(), decodeRequest(req), deltas)
	deltas.flush()
	if err != nil {
		failure := &pluginv1.GenerateFailure{Kind: string(Unavailable), Message: wire.Text(err.Error())}
		if e, ok := errors.AsType[*Error](err); ok {
			failure.Kind, failure.RetryAfterMs = string(cmp.Or(e.Kind, Unavailable)), e.RetryAfter.Milliseconds()
		}
		return out.Send(&pluginv1.GenerateResponse{Event: &pluginv1.GenerateResponse_Failure{Failure: failure}})
	}
	return out.Send(&pluginv1.GenerateResponse{Event: &pluginv1.GenerateResponse_Done{Done: &pluginv1.GenerateDone{
		Usage: wire.UsageMessage(resp.Usage), Truncated: resp.Truncated, ReplayJson: resp.Replay,
		ToolCalls: wire.Map(resp.ToolCalls, func(c ToolCall) *pluginv1.ToolCall {
			return &pluginv1.ToolCall{Id: wire.Text(c.ID), Name: wire.Text(c.Name), Arguments: wire.Text(c.Arguments), ReplayJson: c.Replay}
		}),
	}}})
}

// stream drops send errors: gRPC cancels the call's context after one.
type stream struct {
	out grpc.ServerStreamingServer[pluginv1.GenerateResponse]
	// text and reasoning hold the start of a character that the last delta cut in two.
	text, reasoning string
}

func (s *stream) Text(delta string) {
	delta, s.text = cutPartialRune(s.text + delta)
	s.sendText(delta)
}

func (s *stream) Reasoning(delta string) {
	delta, s.reasoning = cutPartialRune(s.reasoning + delta)
	s.sendReasoning(delta)
}

func (s *stream) flush() {
	s.sendReasoning(s.reasoning)
	s.sendText(s.text)
}

func (s *stream) sendText(delta string) {
	if delta != "" {
		_ = s.out.Send(&pluginv1.GenerateResponse{Event: &pluginv1.GenerateResponse_TextDelta{TextDelta: wire.Text(delta)}})
	}
}

func (s *stream) sendReasoning(delta string) {
	if delta != "" {
		_ = s.out.Send(&pluginv1.GenerateResponse{Event: &pluginv1.GenerateResponse_ReasoningDelta{ReasoningDelta: wire.Text(delta)}})
	}
}

func cutPartialRune(s string) (whole, partial string) {
	for i := max(0, len(s)-utf8.UTFMax+1); i < len(s); i++ {
		if !utf8.FullRuneInString(s[i:]) {
			return s[:i], s[i:]
		}
	}
	return s, ""
}

func decodeRequest(req *pluginv1.GenerateRequest) *Request {
	p, m := req.GetProvider(), req.GetModel()
	return &Request{
		Provider: Provider{
			ID: p.GetId(), API: p.GetApi(), BaseURL: p.GetBaseUrl(), APIKey: p.GetApiKey(), Headers: p.GetHeaders(),
			Timeout: time.Duration(p.GetTimeoutMs()) * time.Millisecond,
		},
		Model:    Model{ID: m.GetId(), ContextWindow: m.GetContextWindow(), Reasoning: m.GetReasoning(), Compat: m.GetCompatJson(), Thinking: Thinking(m.GetThinking())},
		System:   req.GetSystem(),
		Messages: wire.Map(req.GetMessages(), decodeMessage),
		Tools: wire.Map(req.GetTools(), func(t *pluginv1.ToolDefinition) Tool {
			return Tool{Name: t.GetName(), Description: t.GetDescription(), Schema: t.GetSchemaJson()}
		}),
		MaxTokens: req.GetMaxTokens(), Temperature: req.Temperature, CacheKey: req.GetCacheKey(),
	}
}

func decodeMessage(m *pluginv1.ModelMessage) Message {
	return Message{
		Role: Role(m.GetRole()), Text: m.GetText(), Images: wire.Map(m.GetImages(), wire.Image),
		Reasoning: m.GetReasoning(), Replay: m.GetReplayJson(),
		ToolCalls: wire.Map(m.GetToolCalls(), func(c *pluginv1.ToolCall) ToolCall {
			return ToolCall{ID: c.GetId(), Name: c.GetName(), Arguments: c.GetArguments(), Replay: c.GetReplayJson()}
		}),
		ToolCallID: m.GetToolCallId(), ToolName: m.GetToolName(), IsError: m.GetIsError(),
	}
}
