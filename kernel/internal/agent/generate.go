package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

const (
	maxAnswerBytes  = 4 << 20
	maxCallsPerStep = 128
	// minPatience is how long a plugin may stay silent. It enforces the provider's own timeout, so
	// this only ends the wait for a plugin that has hung.
	minPatience = 15 * time.Minute
)

// answer is an assistant's entry. All but its tool calls is redacted.
type answer struct {
	session.Entry
	truncated bool
}

// Infer makes one model call, with no tools and no session.
func (h *Harness) Infer(ctx context.Context, agent *config.Agent, in turn.Request) (turn.Result, error) {
	redactor := h.Redactor.Current()
	run := identity.Run{ID: session.NewID(), AgentID: agent.ID, Sender: identity.Operator()}
	a, err := h.firstAnswer(ctx, agent.Retry, h.Models().Choices(agent, in.Model)[:1], func(r *route) (answer, error) {
		return h.generate(ctx, agent, run, r, r.single("", redactor.String(in.Text), in.Images, r.thinking(agent, in.Thinking)), nil)
	})
	if err != nil {
		return turn.Result{}, errors.New(redactor.String(err.Error()))
	}
	return turn.Result{Text: a.Text, Truncated: a.truncated, Model: a.Model, Usage: a.Usage}, nil
}

// composer gives the request to send now.
type composer func() (*pluginv1.GenerateRequest, error)

// single composes a request of one message.
func (r *route) single(system, text string, images []session.Image, thinking string) composer {
	return func() (*pluginv1.GenerateRequest, error) {
		request := r.request(system, []session.Entry{{Role: session.User, Text: text, Images: images}})
		request.Model.Thinking = thinking
		return request, nil
	}
}

// generate is the only way to a model, so every call is within its agent's budget and counted
// against it. The request is composed after the wait for a slot, which may be long. Report may be nil.
func (h *Harness) generate(ctx context.Context, agent *config.Agent, run identity.Run, route *route, compose composer, report func(turn.Event)) (answer, error) {
	select {
	case route.slots <- struct{}{}:
		defer func() { <-route.slots }()
	case <-ctx.Done():
		return answer{}, context.Cause(ctx)
	}
	if err := h.afford(agent, route); err != nil {
		return answer{}, err
	}
	request, err := compose()
	if err != nil {
		return answer{}, err
	}
	input := hook.Event{Model: route.name}
	if n := len(request.GetMessages()); n > 0 {
		input.Text = request.GetMessages()[n-1].GetText()
	}
	h.Hooks.Observe(manifest.LLMInput, run, input)
	started := time.Now()
	written, seen := 0, false
	a, err := route.stream(ctx, request, h.Redactor.Current(), func(event turn.Event) {
		if written += len(event.Text); report != nil {
			// Reasoning is no part of the reply, and a plugin gets a turn's reply only when it is whole.
			seen = seen || event.Kind == turn.TextDelta && run.Limits.Plugin == ""
			report(event)
		}
	})
	a.FixedTokens = fixedTokens(request)
	for _, call := range a.ToolCalls {
		written += len(call.Arguments)
	}
	if used := a.Usage; err == nil || written > 0 {
		if used == (session.Usage{}) {
			// An answer that broke off, or that came without counts, has been paid for all the same.
			used = session.Usage{Input: int64(a.FixedTokens + messageTokens(request.GetMessages())), Output: int64(written / bytesPerToken)}
		}
		a.Usage.Cost = h.charge(agent.ID, route, used)
	}
	if err != nil && seen {
		err = shown{err}
	}
	h.Hooks.Observe(manifest.LLMOutput, run, hook.Event{Model: route.name, Text: a.Text, Err: err, Usage: a.Usage.Message(), Duration: time.Since(started)})
	return a, err
}

// streamed gathers one kind of delta, and reports what redaction has cleared.
type streamed struct {
	kind   turn.EventKind
	filter *redact.Stream
	report func(turn.Event)
	text   strings.Builder
}

func (s *streamed) emit(clean string) {
	if clean != "" {
		s.text.WriteString(clean)
		s.report(turn.Event{Kind: s.kind, Text: clean})
	}
}

func (s *streamed) end() string {
	s.emit(s.filter.Flush())
	return s.text.String()
}

func (r *route) stream(ctx context.Context, request *pluginv1.GenerateRequest, redactor *redact.Redactor, report func(turn.Event)) (none answer, _ error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := max(minPatience, 2*time.Duration(r.provider.GetTimeoutMs())*time.Millisecond)
	watchdog := time.AfterFunc(patience, func() { cancel(fmt.Errorf("plugin %q was silent for %s", r.plugin.ID(), patience)) })
	defer watchdog.Stop()

	text := streamed{kind: turn.TextDelta, filter: redactor.Stream(), report: report}
	reasoning := streamed{kind: turn.ReasoningDelta, filter: redactor.Stream(), report: report}
	events, err := pluginv1.NewModelServiceClient(r.plugin).Generate(ctx, request)
	for size := 0; err == nil; {
		var event *pluginv1.GenerateResponse
		if event, err = events.Recv(); err != nil {
			break
		}
		watchdog.Reset(patience)
		if size += max(1, len(event.GetTextDelta())+len(event.GetReasoningDelta())); size > maxAnswerBytes {
			return none, fmt.Errorf("the model's answer passed the limit of %d MiB; set the model's maxTokens", maxAnswerBytes>>20)
		}
		switch event := event.GetEvent().(type) {
		case *pluginv1.GenerateResponse_TextDelta:
			text.emit(text.filter.Write(event.TextDelta))
		case *pluginv1.GenerateResponse_ReasoningDelta:
			reasoning.emit(reasoning.filter.Write(event.ReasoningDelta))
		case *pluginv1.GenerateResponse_Failure:
			return none, providerError(event.Failure, redactor)
		case *pluginv1.GenerateResponse_Done:
			return r.finish(event.Done, reasoning.end(), text.end())
		}
	}
	switch {
	case ctx.Err() != nil:
		return none, context.Cause(ctx)
	case errors.Is(err, io.EOF):
		return none, fmt.Errorf("plugin %q ended the answer without finishing it", r.plugin.ID())
	case status.Code(err) == codes.Unavailable:
		// The plugin has died, and the next attempt starts it again.
		return none, providerFailure{kind: "unavailable", message: r.plugin.Sentence(err)}
	}
	return none, errors.New(r.plugin.Sentence(err))
}

func (r *route) finish(done *pluginv1.GenerateDone, reasoning, text string) (answer, error) {
	if n := len(done.GetToolCalls()); n > maxCallsPerStep {
		return answer{}, fmt.Errorf("the model made %d tool calls at once, and the limit is %d", n, maxCallsPerStep)
	}
	entry := session.Entry{
		Role: session.Assistant, Model: r.name, Text: text, Reasoning: reasoning, Replay: storable(done.GetReplayJson()),
		Usage: usageOf(done.GetUsage()),
	}
	for _, call := range done.GetToolCalls() {
		entry.ToolCalls = append(entry.ToolCalls, session.ToolCall{
			ID: call.GetId(), Name: cmp.Or(call.GetName(), "unnamed"), Arguments: call.GetArguments(), Replay: storable(call.GetReplayJson()),
		})
	}
	return answer{entry, done.GetTruncated()}, nil
}

// usageOf bounds a plugin's counts: one below zero would pay a budget back, and a huge one overflow its sum.
func usageOf(u *pluginv1.Usage) session.Usage {
	count := func(n int64) int64 { return min(max(n, 0), 1<<32) }
	return session.Usage{Input: count(u.GetInputTokens()), Output: count(u.GetOutputTokens()), CacheRead: count(u.GetCacheReadTokens()), CacheWrite: count(u.GetCacheWriteTokens())}
}

// storable spells replay data as the transcript will, so that a request is the same after a
// restart. What is not JSON is dropped.
func storable(replay []byte) json.RawMessage {
	if len(replay) == 0 {
		return nil
	}
	stored, _ := json.Marshal(json.RawMessage(replay))
	return stored
}
