// Package harness lets a plugin run an agent's turns on another agent runtime, in place of the
// built-in loop. The operator selects it with agentRuntime.id on a provider or a model.
//
// The gateway keeps the transcript, counts usage against budgets, streams the reply, runs the
// lifecycle hooks and recovers from a crash. The harness drives the model, and takes whatever the
// model wants done through [Turn.Call]: that is the only way in which the operator's policy, hooks
// and approvals see it, so a runtime's own shell, file and web tools must be off or routed there.
// A harness that stores conversations should delete each on the session_end hook.
package harness

import (
	"context"
	"encoding/json"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/internal/core"
	"github.com/chela/chela/sdk/manifest"
	"github.com/chela/chela/sdk/model"
)

// RunFunc answers one turn. The reply is the text written since the turn's last [Turn.Aside], listed
// call or steering. An error is shown to the user, so it should name the cause and the fix.
//
// The context ends when the turn is stopped, times out or passes a limit. The session's next turn
// may then begin before this one has returned.
type RunFunc func(context.Context, *Turn) error

// Option adjusts a harness's entry in the manifest.
type Option func(*manifest.Harness)

// DefaultFor makes the harness the choice for these presets' models, where the config names no
// agentRuntime and leaves the preset's address, API and headers as they are.
func DefaultFor(providers ...string) Option {
	return func(h *manifest.Harness) { h.DefaultFor = append(h.DefaultFor, providers...) }
}

// New provides the harness that agentRuntime.id names as id.
func New(id string, run RunFunc, options ...Option) sdk.Capability {
	return core.Provide(func(b *core.Builder) error {
		entry := manifest.Harness{ID: id}
		for _, option := range options {
			option(&entry)
		}
		b.Manifest.Harnesses = append(b.Manifest.Harnesses, entry)
		s := core.Service[service](b, &pluginv1.HarnessService_ServiceDesc)
		if s.harnesses == nil {
			s.harnesses = map[string]RunFunc{}
		}
		s.harnesses[id] = run
		return nil
	})
}

// Request is what a turn starts with.
type Request struct {
	// Run has no Handle. Its SessionID changes with /new, and its SessionKey does not.
	Run      sdk.Run
	Provider model.Provider
	Model    model.Model
	// Instructions is the system prompt: the workspace's files, and what hooks have added.
	Instructions string
	// Input is the user's message. After a restart of the gateway, it may ask to go on with a turn.
	Input model.Message
	// Tools is what the run may call. It depends on the sender, so it can differ from turn to turn.
	Tools []model.Tool
	// PreviousRunID is the Run.ID with which the transcript ends. A harness that keeps a
	// conversation of its own may go on with it only if that was its last turn there. Otherwise, as
	// after a crash, a compaction or a turn on another runtime, it starts afresh from [Turn.History].
	PreviousRunID string
	// Sandboxed means that commands and file tools run somewhere other than on the gateway's host.
	Sandboxed bool
	// Workdir is where relative paths start, as the run's tools see it.
	Workdir string
}

// Call is a request to run a tool.
type Call struct {
	Name      string
	Arguments json.RawMessage
	// Confirm, if set, says why a person must approve the call even though the rules allow it.
	// Nothing that a harness sets can waive a rule.
	Confirm string
	// Unlisted marks a call that is the harness's own and not its model's, such as polling a job. It
	// crosses the gate like any other, but stays out of the transcript, and its result is not shortened.
	Unlisted bool
}

// Step is one call to the model.
type Step struct {
	Usage sdk.Usage
}

// Refused wraps an error that the turn's own content caused, and would cause again. The gateway
// leaves such a turn out of the history.
type Refused struct{ Err error }

func (r Refused) Error() string { return r.Err.Error() }
func (r Refused) Unwrap() error { return r.Err }
