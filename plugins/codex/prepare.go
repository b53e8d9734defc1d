package codex

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/chela/chela/sdk"
)

// oldestCodex is the first version whose environments can be replaced, on which all else rests.
const oldestCodex = "0.143.0"

const (
	openAIBaseURL = "https://api.openai.com/v1"
	// delivery follows the agent's instructions, since Codex's own describe a terminal.
	delivery = "People read your final message of each turn, and may not see what you say before it. Put all that they need to know, and any question, in that message."
)

// prepare readies a thread for the turn: the one that is bound, if it still matches the transcript.
func (r *run) prepare(ctx context.Context, old binding) (none binding, _ error) {
	if err := r.greet(ctx); err != nil {
		return none, err
	}
	if err := r.chooseExecution(ctx); err != nil {
		return none, err
	}
	params, err := r.threadParams(ctx)
	if err != nil {
		return none, err
	}
	known, err := r.knowsModel(ctx)
	if err != nil {
		return none, err
	}
	tools, t := r.dynamicTools(known), r.turn
	setup := digest(t.Run.SessionID, t.Instructions, tools, r.native != nil, t.Sandboxed, t.Workdir, t.Provider.ID, t.Provider.BaseURL, params["modelProvider"], t.Model.ID)
	if old.Setup == setup && old.Run != "" && old.Run == t.PreviousRunID {
		resume := object{"threadId": old.Thread, "excludeTurns": true}
		maps.Copy(resume, params)
		if err = r.request(ctx, "thread/resume", resume, nil); !isRefusal(err) {
			r.thread = old.Thread
			return binding{Thread: r.thread, Setup: setup}, err
		}
		sdk.HostFrom(ctx).Log().Warn("cannot resume a thread, so a new one starts from the transcript", "session", t.Run.SessionKey, "error", err)
	}
	if old.Thread != "" {
		// The transcript has all of it. One that is already gone, or is another server's, is no matter.
		_ = r.request(ctx, "thread/delete", object{"threadId": old.Thread}, nil)
	}
	params["dynamicTools"], params["environments"] = tools, r.environments()
	err = r.startThread(ctx, params)
	return binding{Thread: r.thread, Setup: setup}, err
}

func (r *run) greet(ctx context.Context) error {
	var hello struct{ UserAgent string }
	err := r.request(ctx, "initialize", object{"clientInfo": object{"name": "chela", "version": version}, "capabilities": object{"experimentalApi": true}}, &hello)
	if err != nil {
		return err
	}
	r.codex.notify("initialized", nil)
	return checkVersion(hello.UserAgent)
}

// checkVersion reads a user agent such as "chela/0.177.3 (Debian 12.0.0; x86_64)".
func checkVersion(userAgent string) error {
	parse := func(text string) (v [3]int, err error) {
		_, err = fmt.Sscanf(text, "%d.%d.%d", &v[0], &v[1], &v[2])
		return v, err
	}
	_, text, _ := strings.Cut(userAgent, "/")
	text, _, _ = strings.Cut(text, " ")
	found, err := parse(text)
	if err != nil {
		return fmt.Errorf("the Codex app-server gave no version in %.80q; Chela needs %s or newer, from %s", userAgent, oldestCodex, installHint)
	}
	oldest, _ := parse(oldestCodex)
	if order := slices.Compare(found[:], oldest[:]); order < 0 || order == 0 && strings.Contains(text, "-") {
		return fmt.Errorf("this Codex is version %.40s, and Chela needs %s or newer; update it with %s", text, oldestCodex, installHint)
	}
	return nil
}

// chooseExecution gives Codex its own shell and patch tools only where they cannot but lead to the
// exec-server. Otherwise it gets the gateway's as dynamic tools, unless the operator asked for its own.
func (r *run) chooseExecution(ctx context.Context) error {
	demanded := r.turn.Sandboxed && r.server.Experimental.SandboxExecServer
	if !r.offers("exec") || r.turn.Sandboxed && !demanded || slices.Contains(r.settings.ToolsExclude, "exec") {
		return nil
	}
	err := r.offerExecServer(ctx)
	if err != nil && r.native != nil {
		r.native.close()
		r.native = nil
	}
	if err != nil && demanded {
		return fmt.Errorf("the turn did not run, as Codex's commands could not be put in the sandbox: %w; or turn off %s.experimental.sandboxExecServer", err, serverKey)
	} else if err != nil {
		sdk.HostFrom(ctx).Log().Debug("Codex gets the gateway's exec in place of its own", "reason", err)
	}
	return nil
}

func (r *run) offerExecServer(ctx context.Context) (err error) {
	if !r.server.onThisHost() {
		return errors.New("its app-server is on another host; run it on this one")
	}
	if err := r.request(ctx, "environment/info", object{"environmentId": "local"}, nil); err == nil {
		return errors.New("its app-server can run commands on its own host; start it with CODEX_EXEC_SERVER_URL=none")
	} else if !isRefusal(err) {
		return err
	}
	if r.native, err = serveExec(ctx, r); err != nil {
		return err
	}
	if err := r.request(ctx, "environment/add", object{"environmentId": r.native.id, "execServerUrl": r.native.url}, nil); err != nil {
		return err
	}
	// Adding succeeds even for an address that Codex cannot reach.
	return r.request(ctx, "environment/info", object{"environmentId": r.native.id}, nil)
}

// environments is never nil, which Codex would read as its default.
func (r *run) environments() []object {
	if r.native == nil {
		return []object{}
	}
	return []object{{"environmentId": r.native.id, "cwd": r.turn.Workdir}}
}

func (r *run) instructions() string {
	text := r.turn.Instructions + "\n\n" + delivery
	if r.native == nil {
		// Codex lists that tool even where it has no environment to use it in.
		text += fmt.Sprintf(" The tool apply_patch does not work here. For patches use %s, and for commands %s, if you have them.", r.alias("apply_patch"), r.alias("exec"))
	}
	return text
}

// threadParams returns what both starting and resuming a thread take.
func (r *run) threadParams(ctx context.Context) (object, error) {
	config := lockdown()
	config["features.shell_tool"] = r.native != nil
	if window := r.turn.Model.ContextWindow; window > 0 {
		config["model_context_window"] = window
	}
	params := object{
		"model": r.turn.Model.ID, "developerInstructions": r.instructions(), "config": config,
		// A stricter sandbox is applied to each call, by restriction.
		"approvalPolicy": r.server.ApprovalPolicy, "approvalsReviewer": r.server.ApprovalsReviewer, "sandbox": "read-only",
	}
	if r.server.ServiceTier != nil {
		params["serviceTier"] = *r.server.ServiceTier
	}
	where := object{}
	if r.server.Transport != "websocket" {
		// Never the workspace, where an agent could write a .codex folder that names programs to run.
		dir, err := privateDir(ctx, "empty")
		if err != nil {
			return nil, err
		}
		params["cwd"], where["cwd"] = dir, dir
	}
	var own struct {
		Config struct {
			Servers map[string]any `json:"mcp_servers"`
		}
	}
	if err := r.request(ctx, "config/read", where, &own); err != nil {
		return nil, err
	}
	for name := range own.Config.Servers {
		own.Config.Servers[name] = object{"enabled": false}
	}
	if len(own.Config.Servers) > 0 {
		config["mcp_servers"] = own.Config.Servers
	}
	provider, err := r.provider()
	if provider != nil {
		params["modelProvider"], config["model_providers.chela"] = "chela", provider
	}
	return params, err
}

// provider describes the model's provider to Codex. It is nil where Codex is to use its own account.
func (r *run) provider() (object, error) {
	p := r.turn.Provider
	official := strings.TrimRight(p.BaseURL, "/") == openAIBaseURL
	switch {
	case !strings.HasPrefix(p.API, "openai-"):
		return nil, fmt.Errorf("provider %q speaks %s, and Codex only OpenAI's Responses API; choose another model, or take agentRuntime off this one", p.ID, p.API)
	case !r.server.onThisHost(), official && (p.APIKey == "" || r.server.HomeScope == "user" || r.server.Transport != "stdio"):
		return nil, nil
	case p.BaseURL == "":
		return nil, fmt.Errorf("provider %[1]q has no address; set models.providers.%[1]s.baseUrl", p.ID)
	}
	provider := object{"name": p.ID, "base_url": p.BaseURL, "wire_api": "responses"}
	if p.APIKey != "" {
		provider["experimental_bearer_token"] = p.APIKey
	}
	if len(p.Headers) > 0 {
		provider["http_headers"] = p.Headers
	}
	if p.Timeout > 0 {
		provider["stream_idle_timeout_ms"] = p.Timeout.Milliseconds()
	}
	return provider, nil
}

func (r *run) knowsModel(ctx context.Context) (bool, error) {
	type listed struct{ Model string }
	var models struct{ Data []listed }
	if err := r.request(ctx, "model/list", object{"includeHidden": true}, &models); err != nil && !isRefusal(err) {
		return false, err
	}
	return slices.Contains(models.Data, listed{r.turn.Model.ID}), nil
}

func (r *run) startThread(ctx context.Context, params object) error {
	var started struct{ Thread struct{ ID string } }
	if err := r.request(ctx, "thread/start", params, &started); err != nil {
		return err
	}
	r.thread = started.Thread.ID
	history, err := r.turn.History(ctx)
	if err != nil || len(history) == 0 {
		return err
	}
	return r.request(ctx, "thread/inject_items", object{"threadId": r.thread, "items": r.historyItems(history)}, nil)
}
