package plugintest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
)

// Script says how a provider answers every request, in terms that fit any wire format.
type Script struct {
	// Text is streamed piece by piece.
	Text      []string
	ToolCalls []model.ToolCall
	Usage     sdk.Usage
	Truncated bool

	// Stall keeps the connection open after Text and sends no more. Cut breaks it there instead.
	Stall bool
	Cut   bool
	// Fail refuses the request as the provider would for this kind of failure.
	Fail       model.ErrorKind
	RetryAfter time.Duration
}

// TestModel checks one of the plugin's model APIs. For each check, newProvider starts a server that
// follows the script, and returns how to reach it. For a plugin that talks to no server it is nil,
// and the checks that need a script are left out.
func TestModel(t *testing.T, h *Host, newProvider func(*testing.T, Script) model.Provider) {
	t.Helper()
	h.runSuite(t, h.modelChecks(newProvider))
}

// trial is one check's request, and the script that answers it.
type trial struct {
	host   *Host
	script Script
	req    model.Request
}

func (h *Host) modelChecks(newProvider func(*testing.T, Script) model.Provider) []check {
	with := func(script Script, try func(*trial, context.Context) error) func(context.Context, *testing.T) error {
		return func(ctx context.Context, t *testing.T) error {
			req := model.Request{
				Provider: model.Provider{ID: "test"}, Model: model.Model{ID: "test-model", ContextWindow: 8192}, System: "Be brief.",
				Messages: []model.Message{{Role: model.RoleUser, Text: "Hello"}},
				Tools:    []model.Tool{{Name: "read", Description: "Reads a file.", Schema: []byte(`{"type":"object","properties":{"path":{"type":"string"}}}`)}},
			}
			if newProvider != nil {
				req.Provider = newProvider(t, script)
			}
			return errors.Join(try(&trial{h, script, req}, ctx), h.keepsSecret(req.Provider.APIKey))
		}
	}
	greeting := Script{Text: []string{"Hello"}}
	checks := []check{
		{"answers", with(greeting, (*trial).answers)},
		{"takes any valid history", with(greeting, (*trial).takesHistories)},
		{"takes any thinking level", with(greeting, (*trial).takesLevels)},
		{"takes calls concurrently", with(greeting, func(tr *trial, ctx context.Context) error {
			return concurrently(func() error { return tr.answers(ctx) })
		})},
	}
	if newProvider == nil {
		return checks
	}
	calls := []model.ToolCall{{ID: "call_a", Name: "read", Arguments: `{"path":"é <a>.txt"}`}, {ID: "call_b", Name: "read", Arguments: `{"path":"b.txt"}`}}
	checks = append(checks,
		check{"relays text and usage", with(Script{Text: []string{"One", " two\n\n", awkwardText}, Usage: sdk.Usage{Input: 11, Output: 7}}, (*trial).relays)},
		check{"relays tool calls", with(Script{ToolCalls: calls}, (*trial).relays)},
		check{"reports a truncated answer", with(Script{Text: []string{"One"}, Truncated: true}, (*trial).relays)},
		check{"streams and returns when cancelled", with(Script{Text: []string{"One two three. "}, Stall: true}, (*trial).streamsUntilCancelled)},
		check{"gives up on a silent provider", with(Script{Text: []string{"One"}, Stall: true}, func(tr *trial, ctx context.Context) error {
			tr.req.Provider.Timeout = 100 * time.Millisecond
			return tr.fails(ctx)
		})},
		check{"fails when the answer is cut off", with(Script{Text: []string{"One"}, Cut: true}, (*trial).fails)},
		check{"reports rate_limit", with(Script{Fail: model.RateLimit, RetryAfter: 30 * time.Second}, (*trial).fails)},
	)
	for _, kind := range []model.ErrorKind{model.Auth, model.ContextOverflow, model.BadRequest, model.Unavailable} {
		checks = append(checks, check{"reports " + string(kind), with(Script{Fail: kind}, (*trial).fails)})
	}
	return checks
}

func (tr *trial) answers(ctx context.Context) error {
	answer, err := tr.host.Generate(ctx, tr.req)
	if err == nil && answer.Text == "" && len(answer.ToolCalls) == 0 {
		return errors.New("the answer has neither text nor a tool call")
	}
	return err
}

func (tr *trial) takesHistories(ctx context.Context) error {
	user := model.Message{Role: model.RoleUser, Text: awkwardText}
	called := model.Message{Role: model.RoleAssistant, Reasoning: "Look first.", ToolCalls: []model.ToolCall{
		{ID: "call_1", Name: "read", Arguments: `{"path":"a.txt"}`}, {ID: "call_2", Name: "read", Arguments: `{"path":`},
	}}
	empty := model.Message{Role: model.RoleTool, ToolCallID: "call_1", ToolName: "read"}
	failed := model.Message{Role: model.RoleTool, ToolCallID: "call_2", ToolName: "read", Text: "invalid arguments", IsError: true}
	for name, messages := range map[string][]model.Message{
		"tool results, one empty and one for malformed arguments": {user, called, empty, failed},
		"two messages in a row from the user":                     {user, {Role: model.RoleAssistant, Text: "Yes?"}, user, user},
	} {
		tr.req.Messages = messages
		if err := tr.answers(ctx); err != nil {
			return fmt.Errorf("given %s: %w", name, err)
		}
	}
	tr.req.System, tr.req.Tools, tr.req.Messages = "", nil, []model.Message{user}
	if err := tr.answers(ctx); err != nil {
		return fmt.Errorf("given no system prompt and no tools: %w", err)
	}
	return nil
}

func (tr *trial) takesLevels(ctx context.Context) error {
	for _, level := range []model.Thinking{model.ThinkOff, model.ThinkMinimal, model.ThinkMax, model.ThinkAdaptive} {
		tr.req.Model.Thinking = level
		if err := tr.answers(ctx); err != nil {
			return fmt.Errorf("given the level %s: %w", level, err)
		}
	}
	return nil
}

func (tr *trial) relays(ctx context.Context) error {
	got, err := tr.host.Generate(ctx, tr.req)
	sameCall := func(a, b model.ToolCall) bool {
		left, _ := encodeObject(a.Arguments)
		right, _ := encodeObject(b.Arguments)
		return a.Name == b.Name && string(left) == string(right)
	}
	switch want := tr.script; {
	case err != nil:
		return err
	case got.Text != strings.Join(want.Text, ""):
		return fmt.Errorf("got the text %q, want %q", got.Text, strings.Join(want.Text, ""))
	case !slices.EqualFunc(got.ToolCalls, want.ToolCalls, sameCall):
		return fmt.Errorf("got the tool calls %+v, want %+v", got.ToolCalls, want.ToolCalls)
	case want.Usage != sdk.Usage{} && got.Usage != want.Usage:
		return fmt.Errorf("got the usage %+v, want %+v", got.Usage, want.Usage)
	case got.Truncated != want.Truncated:
		return fmt.Errorf("got Truncated %t, want %t", got.Truncated, want.Truncated)
	}
	return nil
}

func (tr *trial) streamsUntilCancelled(ctx context.Context) error {
	label := newCallID()
	callCtx, cancel := context.WithCancel(labelled(ctx, label))
	defer cancel()
	if answer, err := tr.host.generate(callCtx, tr.req, cancel); answer.Text == "" {
		return errors.Join(errors.New("text must be streamed as it arrives"), err)
	}
	return tr.host.calls.wait(ctx, label)
}

func (tr *trial) fails(ctx context.Context) error {
	want := tr.script.Fail
	if want == "" {
		want = model.Unavailable
	}
	started := time.Now()
	_, err := tr.host.Generate(ctx, tr.req)
	failure, ok := errors.AsType[*model.Error](err)
	switch {
	case err == nil:
		return fmt.Errorf("the call succeeded, want a failure of kind %q", want)
	case !ok || time.Since(started) > tr.host.patience/2:
		return fmt.Errorf("want a prompt failure of kind %q: %w", want, err)
	case failure.Kind != want:
		return fmt.Errorf("got a failure of kind %q, want %q: %w", failure.Kind, want, err)
	case strings.TrimSpace(failure.Message) == "" || strings.Contains(failure.Message, "\n"):
		return fmt.Errorf("the message must be one sentence for the user, not %q", failure.Message)
	case failure.RetryAfter != tr.script.RetryAfter:
		return fmt.Errorf("got RetryAfter %s, want %s", failure.RetryAfter, tr.script.RetryAfter)
	}
	return tr.host.keepsSecret(tr.req.Provider.APIKey, failure.Message)
}
