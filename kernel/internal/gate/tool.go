package gate

import (
	"context"
	"encoding/json"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// Tool is something that the gate can let a call through to.
type Tool struct {
	Name        string
	Description string
	Schema      json.RawMessage
	// Plugin is the id of the plugin that runs it.
	Plugin string
	// Builtin marks a tool of the kernel or of a base plugin.
	Builtin   bool
	OwnerOnly bool
	// DirectOnly and Sequential are as in a manifest. Kind is what hooks are told of a control.
	DirectOnly, Sequential bool
	Kind                   string
	Preparer               Preparer
	// Dormant, if set, reports whether the tool is to be left out of the prompt for now.
	Dormant func() bool
	// For, if set, reports whether an agent has the tool. Its Preparer refuses the others.
	For func(*config.Agent) bool
}

// Preparer is a tool's own part of the gate.
type Preparer interface {
	// Prepare judges a call and freezes what it would do, with no side effect. An error refuses
	// the call, and is shown to the model.
	Prepare(context.Context, Call) (Prepared, error)
}

// Call is a call that has passed policy and hooks. Its arguments are final and fit the schema.
type Call struct {
	Config *config.Snapshot
	Agent  *config.Agent
	Run    identity.Run
	Route  string
	ID     string
	Tool   string
	Args   json.RawMessage
}

// Prepared is a tool's verdict on a call.
type Prepared struct {
	// Run performs exactly what was judged. It is nil when the call is refused. The gate calls it
	// at most once, after the decision is on disk.
	Run func(context.Context) (*pluginv1.ToolResult, error)
	// Ending, if set, is called after Run, and says for the ledger how the call ended.
	Ending func() string
	// Ask must be answered, or be covered by a standing grant, before Run.
	Ask *approval.Request
	// Rule names what decided, for the ledger, such as "tools.exec.allowlist".
	Rule string
	// Reason says why. For a refusal it is what the model is told.
	Reason string
}

// Verdict is what the gate did with a call.
type Verdict string

// The verdicts.
const (
	// Ran means that the tool was started, whatever came of it.
	Ran Verdict = "ran"
	// Unknown means that there is no such tool, or that policy hides it.
	Unknown Verdict = "unknown"
	// Invalid means that the arguments do not fit the tool's schema.
	Invalid Verdict = "invalid"
	// Blocked means that a hook, the tool's own rules or a person refused it.
	Blocked Verdict = "blocked"
	// Failed means that the gateway could not record the call, or lost the tool's plugin.
	Failed Verdict = "failed"
)

// Routes by which a call reaches the gate.
const (
	FromModel   = "model"
	FromHTTP    = "http"
	FromPlugin  = "plugin"
	FromSearch  = "tool_search"
	FromCode    = "code_mode"
	FromHarness = "harness"
)

// Invocation is a call as it arrives.
type Invocation struct {
	Run   identity.Run
	Route string
	ID    string
	Tool  string
	Args  []byte
	// Control, if set, is the tool: one of the harness's own, which acts only by further calls
	// through the gate. Policy judges those, and hooks judge both.
	Control *Listed
	// Confirm, if set, is why the caller wants a person to approve a call that nobody else asks about.
	Confirm string
	// Waiting, if set, is told when the call starts and stops waiting for a person.
	Waiting func(bool)
}

// Outcome is the end of a call. Its result is redacted, and says why if the tool did not run.
type Outcome struct {
	Verdict Verdict
	Result  *pluginv1.ToolResult
}
