package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/chela/chela/kernel/internal/clip"
	"github.com/chela/chela/kernel/internal/identity"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

// BeforeAgentRun returns why a turn may not run, or nil.
func (r *Runner) BeforeAgentRun(ctx context.Context, run identity.Run, prompt string) error {
	hooks, message := r.on(manifest.BeforeAgentRun, run)
	for _, h := range hooks {
		resp, err := call(ctx, h, func(ctx context.Context) (*pluginv1.BeforeAgentRunResponse, error) {
			return h.client.BeforeAgentRun(ctx, &pluginv1.BeforeAgentRunRequest{Registration: h.index, Run: message, Prompt: prompt})
		})
		if err != nil {
			r.logFailure(ctx, h, err)
			return errors.New(failedClosed(h, err))
		}
		if resp.GetBlock() {
			return fmt.Errorf("plugin %q blocked this message: %s", h.plugin.ID(), cmp.Or(clip.Chars(resp.GetBlockReason(), maxReason), "no reason given"))
		}
	}
	return nil
}

// BeforeAgentReply returns the reply of the first hook that answers in the model's place.
func (r *Runner) BeforeAgentReply(ctx context.Context, run identity.Run, prompt string) (reply string, handled bool) {
	hooks, message := r.on(manifest.BeforeAgentReply, run)
	for _, h := range hooks {
		resp, err := call(ctx, h, func(ctx context.Context) (*pluginv1.BeforeAgentReplyResponse, error) {
			return h.client.BeforeAgentReply(ctx, &pluginv1.BeforeAgentReplyRequest{Registration: h.index, Run: message, Prompt: prompt})
		})
		if err != nil {
			r.logFailure(ctx, h, err)
		} else if resp.GetHandled() {
			return resp.GetReply(), true
		}
	}
	return "", false
}

// Prompt is what hooks add to a turn's prompt, in priority order.
type Prompt struct {
	// System replaces the system prompt when it is not empty.
	System                    string
	BeforeSystem, AfterSystem []string
	BeforeText, AfterText     []string
}

// BeforePromptBuild gathers the hooks' additions.
func (r *Runner) BeforePromptBuild(ctx context.Context, run identity.Run, prompt string) Prompt {
	var p Prompt
	hooks, message := r.on(manifest.BeforePromptBuild, run)
	for _, h := range hooks {
		if h.plugin.Dormant() {
			continue
		}
		resp, err := call(ctx, h, func(ctx context.Context) (*pluginv1.BeforePromptBuildResponse, error) {
			return h.client.BeforePromptBuild(ctx, &pluginv1.BeforePromptBuildRequest{Registration: h.index, Run: message, Prompt: prompt})
		})
		if err != nil {
			r.logFailure(ctx, h, err)
			continue
		}
		p.System = cmp.Or(p.System, resp.GetSystemPrompt())
		p.BeforeSystem, p.AfterSystem = append(p.BeforeSystem, resp.GetPrependSystemContext()), append(p.AfterSystem, resp.GetAppendSystemContext())
		p.BeforeText, p.AfterText = append(p.BeforeText, resp.GetPrependContext()), append(p.AfterText, resp.GetAppendContext())
	}
	return p
}

// Has reports whether any plugin hooks an event.
func (r *Runner) Has(event manifest.Event) bool { return len(r.current.Load().byEvent[event]) > 0 }

// MessageSending returns the reply to send, which is empty if a hook cancelled it.
func (r *Runner) MessageSending(ctx context.Context, run identity.Run, content string) string {
	hooks, message := r.on(manifest.MessageSending, run)
	for _, h := range hooks {
		resp, err := call(ctx, h, func(ctx context.Context) (*pluginv1.MessageSendingResponse, error) {
			return h.client.MessageSending(ctx, &pluginv1.MessageSendingRequest{Registration: h.index, Run: message, Content: content})
		})
		switch {
		case err != nil:
			r.logFailure(ctx, h, err)
		case resp.GetCancel():
			return ""
		case resp.Content != nil:
			content = resp.GetContent()
		}
	}
	return content
}
