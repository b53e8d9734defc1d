package codex

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/sdk"
)

const serverKey = "plugins.entries.codex.config.appServer"

// settings is plugins.entries.codex.config.
type settings struct {
	AppServer    serverSettings `json:"appServer,omitempty"`
	ToolsLoading string         `json:"codexDynamicToolsLoading,omitempty" jsonschema:"searchable or direct"`
	ToolsExclude []string       `json:"codexDynamicToolsExclude,omitempty" jsonschema:"Tools that Codex is not given"`

	// These only add features in OpenClaw, so a config that has them still loads.
	CodexPlugins   json.RawMessage `json:"codexPlugins,omitempty"`
	ComputerUse    json.RawMessage `json:"computerUse,omitempty"`
	Discovery      json.RawMessage `json:"discovery,omitempty"`
	SessionCatalog json.RawMessage `json:"sessionCatalog,omitempty"`
	Supervision    json.RawMessage `json:"supervision,omitempty"`
}

type serverSettings struct {
	Transport string            `json:"transport,omitempty" jsonschema:"stdio, unix or websocket"`
	Command   string            `json:"command,omitempty" jsonschema:"The Codex program, by default from PATH"`
	Args      []string          `json:"args,omitempty"`
	ClearEnv  []string          `json:"clearEnv,omitempty"`
	URL       string            `json:"url,omitempty"`
	AuthToken string            `json:"authToken,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	HomeScope string            `json:"homeScope,omitempty" jsonschema:"agent or user"`

	Mode              string `json:"mode,omitempty" jsonschema:"yolo or guardian"`
	ApprovalPolicy    string `json:"approvalPolicy,omitempty" jsonschema:"never, on-request or untrusted"`
	Sandbox           string `json:"sandbox,omitempty" jsonschema:"danger-full-access, workspace-write or read-only"`
	ApprovalsReviewer string `json:"approvalsReviewer,omitempty" jsonschema:"user or auto_review"`

	ServiceTier      *string `json:"serviceTier,omitempty"`
	RequestTimeoutMs int64   `json:"requestTimeoutMs,omitempty"`
	Experimental     struct {
		SandboxExecServer bool `json:"sandboxExecServer,omitempty" jsonschema:"Run Codex's own commands in the agent's sandbox"`
	} `json:"experimental,omitempty"`
}

func (s *settings) ignored() (keys []string) {
	for key, value := range map[string]json.RawMessage{
		"codexPlugins": s.CodexPlugins, "computerUse": s.ComputerUse, "discovery": s.Discovery, "sessionCatalog": s.SessionCatalog, "supervision": s.Supervision,
	} {
		if value != nil {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// resolve checks the settings and fills in their defaults.
func (s *settings) resolve() (err error) {
	oneOf := func(key string, value *string, choices ...string) {
		if *value = cmp.Or(*value, choices[0]); err == nil && !slices.Contains(choices, *value) {
			err = sdk.ConfigErrorf("%s is %.80q; use one of %s", key, *value, strings.Join(choices, ", "))
		}
	}
	a := &s.AppServer
	if a.Mode == "guardian" {
		a.ApprovalPolicy, a.Sandbox, a.ApprovalsReviewer = cmp.Or(a.ApprovalPolicy, "on-request"), cmp.Or(a.Sandbox, "workspace-write"), cmp.Or(a.ApprovalsReviewer, "auto_review")
	}
	if a.ApprovalPolicy == "on-failure" {
		a.ApprovalPolicy = "on-request"
	}
	if a.ApprovalsReviewer == "guardian_subagent" {
		a.ApprovalsReviewer = "auto_review"
	}
	oneOf("plugins.entries.codex.config.codexDynamicToolsLoading", &s.ToolsLoading, "searchable", "direct")
	oneOf(serverKey+".transport", &a.Transport, "stdio", "unix", "websocket")
	oneOf(serverKey+".homeScope", &a.HomeScope, "agent", "user")
	oneOf(serverKey+".mode", &a.Mode, "yolo", "guardian")
	oneOf(serverKey+".approvalPolicy", &a.ApprovalPolicy, "never", "on-request", "untrusted")
	oneOf(serverKey+".sandbox", &a.Sandbox, "danger-full-access", "workspace-write", "read-only")
	oneOf(serverKey+".approvalsReviewer", &a.ApprovalsReviewer, "user", "auto_review")
	if a.Command = cmp.Or(a.Command, "codex"); a.Args == nil {
		a.Args = []string{"app-server", "--listen", "stdio://"}
	}
	if a.RequestTimeoutMs = cmp.Or(a.RequestTimeoutMs, 60_000); a.RequestTimeoutMs < 0 || a.RequestTimeoutMs > time.Hour.Milliseconds() {
		return sdk.ConfigErrorf("%s.requestTimeoutMs is %d; use a time of up to an hour", serverKey, a.RequestTimeoutMs)
	}
	return cmp.Or(err, a.checkAddress())
}

func (a *serverSettings) checkAddress() error {
	switch u, err := url.Parse(a.URL); {
	case a.Transport == "unix" && a.URL != "" && a.URL != "unix://" && !strings.HasPrefix(a.URL, "unix:///"):
		return sdk.ConfigErrorf("%s.url must be unix:// and an absolute path, or empty for Codex's own control socket", serverKey)
	case a.Transport != "websocket":
	case err != nil || u.Host == "" || u.Scheme != "ws" && u.Scheme != "wss":
		return sdk.ConfigErrorf("%s.url must be a ws:// or wss:// address for the websocket transport", serverKey)
	case u.Scheme == "ws" && !a.onThisHost():
		return sdk.ConfigErrorf("%s.url would carry conversations to another host unencrypted; use wss://, or a tunnel to a loopback port", serverKey)
	}
	return nil
}

// onThisHost reports whether the app-server shares the gateway's loopback interface, as far as its address says.
func (a *serverSettings) onThisHost() bool {
	if a.Transport != "websocket" {
		return true
	}
	u, err := url.Parse(a.URL)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || address.IsLoopback()
}

// sharesHome reports whether Codex's home is on this host and outside the state folder.
func (a *serverSettings) sharesHome() bool {
	return a.onThisHost() && (a.Transport != "stdio" || a.HomeScope == "user")
}

func (a *serverSettings) timeout() time.Duration {
	return time.Duration(a.RequestTimeoutMs) * time.Millisecond
}

// restriction is what Codex's mode adds to the gateway's rules for a tool: a reason to ask a person,
// or one to refuse. Codex's own sandbox cannot hold what the gateway runs, so whatever that sandbox
// would have held counts as leaving it.
func (a *serverSettings) restriction(tool string, sandboxed bool) (confirm, refusal string) {
	if !slices.Contains([]string{"exec", "write", "edit", "apply_patch"}, tool) {
		return "", ""
	}
	// The gateway's apply_patch never leaves the workspace, and no command of Codex's leaves a sandbox.
	leaves := a.Sandbox == "read-only" || a.Sandbox == "workspace-write" && !sandboxed && tool != "apply_patch"
	switch {
	case leaves && a.ApprovalPolicy == "never":
		return "", "The call did not run: Codex's sandbox setting is " + a.Sandbox + ", and its approvalPolicy forbids asking to leave it"
	case leaves:
		return "Codex's sandbox setting is " + a.Sandbox + ", and this would not be held to it", ""
	case a.ApprovalPolicy == "untrusted":
		return "Codex's approvalPolicy is untrusted", ""
	}
	return "", ""
}
