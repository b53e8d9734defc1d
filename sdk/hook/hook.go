// Package hook lets a plugin judge, change and observe what the gateway does.
//
//	Hook               Several hooks                         On an error or a timeout
//	BeforeToolCall     a block is final; last rewrite wins   the call is blocked
//	BeforeAgentRun     a block is final                      the turn is blocked
//	BeforeAgentReply   the first to answer wins              the hook is skipped
//	BeforePromptBuild  context adds up; first prompt wins    the hook is skipped
//	MessageSending     last content wins; a cancel is final  the hook is skipped
//	On                 each is told, and nothing waits       the error is logged
//
// Hooks on one event run in priority order, highest first, and each has 15 seconds by default.
// A plugin that has only hooks uses one processor; to use more, call runtime.GOMAXPROCS in Init.
package hook

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/internal/core"
	"github.com/chela/chela/sdk/manifest"
)

// Option adjusts a hook.
type Option func(*manifest.Hook)

// Priority orders the hook among others on its event. Higher runs first; the default is zero.
func Priority(n int) Option { return func(h *manifest.Hook) { h.Priority = n } }

// Timeout replaces the default limit on a call. The operator's setting overrides it.
func Timeout(d time.Duration) Option {
	return func(h *manifest.Hook) { h.TimeoutMs = d.Milliseconds() }
}

// Tools limits a tool event to the named tools. A name may contain "*".
func Tools(names ...string) Option { return func(h *manifest.Hook) { h.Tools = names } }

// Final runs a BeforeToolCall hook after all rewrites, on the arguments that the tool will get.
// A final hook that rewrites blocks the call.
func Final() Option { return func(h *manifest.Hook) { h.Final = true } }

// Recheck is [Final] for a hook whose rules can change while a call waits for a person. It is called
// once more after the answer, with the same call id, and then only a block counts.
func Recheck() Option { return func(h *manifest.Hook) { h.Final, h.Recheck = true, true } }

type handler[Request, Response any] func(context.Context, Request) (Response, error)

func register[Request, Response any](event manifest.Event, options []Option, h handler[Request, Response]) sdk.Capability {
	return core.Provide(func(b *core.Builder) error {
		spec := manifest.Hook{Event: event}
		for _, option := range options {
			option(&spec)
		}
		b.Manifest.Hooks = append(b.Manifest.Hooks, spec)
		s := core.Service[service](b, &pluginv1.HookService_ServiceDesc)
		s.handlers = append(s.handlers, h)
		return nil
	})
}

// service holds the handlers in the order of the manifest's hooks.
type service struct {
	pluginv1.UnimplementedHookServiceServer
	handlers []any
}

func dispatch[Response any, Request interface{ GetRegistration() uint32 }](ctx context.Context, s *service, req Request) (none Response, _ error) {
	if i := int(req.GetRegistration()); i < len(s.handlers) {
		if h, ok := s.handlers[i].(handler[Request, Response]); ok {
			return h(ctx, req)
		}
	}
	return none, status.Errorf(codes.NotFound, "hook %d is not registered for this event", req.GetRegistration())
}

func (s *service) BeforeToolCall(ctx context.Context, req *pluginv1.BeforeToolCallRequest) (*pluginv1.BeforeToolCallResponse, error) {
	return dispatch[*pluginv1.BeforeToolCallResponse](ctx, s, req)
}

func (s *service) BeforeAgentRun(ctx context.Context, req *pluginv1.BeforeAgentRunRequest) (*pluginv1.BeforeAgentRunResponse, error) {
	return dispatch[*pluginv1.BeforeAgentRunResponse](ctx, s, req)
}

func (s *service) BeforeAgentReply(ctx context.Context, req *pluginv1.BeforeAgentReplyRequest) (*pluginv1.BeforeAgentReplyResponse, error) {
	return dispatch[*pluginv1.BeforeAgentReplyResponse](ctx, s, req)
}

func (s *service) BeforePromptBuild(ctx context.Context, req *pluginv1.BeforePromptBuildRequest) (*pluginv1.BeforePromptBuildResponse, error) {
	return dispatch[*pluginv1.BeforePromptBuildResponse](ctx, s, req)
}

func (s *service) MessageSending(ctx context.Context, req *pluginv1.MessageSendingRequest) (*pluginv1.MessageSendingResponse, error) {
	return dispatch[*pluginv1.MessageSendingResponse](ctx, s, req)
}

func (s *service) Observe(ctx context.Context, req *pluginv1.ObserveRequest) (*pluginv1.ObserveResponse, error) {
	return dispatch[*pluginv1.ObserveResponse](ctx, s, req)
}
