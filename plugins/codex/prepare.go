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

const (
	openAIBaseURL = "https://api.openai.com/v1"
	// providerID is Codex's name for the provider that the gateway describes to it.
	providerID = "chela"
	// delivery follows the agent's instructions, since Codex's own describe a terminal.
	delivery = "People read your final message of each turn, and may not see what you say before it. Put all that they need to know, and any question, in that message."
)

// prepare readies a thread for the turn: the one that is bound, if it still matches the transcript.
func (r *run) prepare(ctx context.Context, old binding) (none binding, _ error) {
	if err := r.codex.greet(ctx); err != nil {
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
	setup := digest(r.instructions(), tools, r.native != nil, t.Sandboxed, t.Workdir, t.Provider.ID, t.Provider.BaseURL, params["modelProvider"], t.Model.ID)
	if old.Setup == setup && old.Run != "" && old.Run == t.PreviousRunID {
		resume := object{"threadId": old.Thread, "excludeTurns": true}
		maps.Copy(resume, params)
		if err = r.codex.request(ctx, "thread/resume", resume, nil); !isRefusal(err) {
			r.thread = old.Thread
			return binding{Thread: r.thread, Setup: setup}, err
		}
		sdk.HostFrom(ctx).Log().Warn("cannot resume a thread, so a new one starts from the transcript", "session", t.Run.SessionKey, "error", err)
	}
	if err := r.codex.deleteThread(ctx, old.Thread); err != nil {
		return none, err
	}
	params["dynamicTools"], params["environments"] = tools, r.environments()
	err = r.startThread(ctx, params)
	return binding{Thread: r.thread, Setup: setup}, err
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
	if err := r.codex.request(ctx, "environment/info", object{"environmentId": "local"}, nil); err == nil {
		return errors.New("its app-server can run commands on its own host; start it with CODEX_EXEC_SERVER_URL=none")
	} else if !isRefusal(err) {
		return err
	}
	if r.native, err = serveExec(ctx, r); err != nil {
		return err
	}
	if err := r.codex.request(ctx, "environment/add", object{"environmentId": r.native.id, "execServerUrl": r.native.url}, nil); err != nil {
		return err
	}
	// Adding succeeds even for an address that Codex cannot reach.
	return r.codex.request(ctx, "environment/info", object{"environmentId": r.native.id}, nil)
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
	} else if r.offers("process") {
		text += fmt.Sprintf(" A command that still runs when a turn ends keeps running, but write_stdin no longer reaches it. Find it with %s.", r.alias("process"))
	}
	if !r.scripts {
		text += " JavaScript does not run here, so if you have the tools exec and wait, leave them and call the others directly."
	}
	return text
}

// threadParams returns what both starting and resuming a thread take.
func (r *run) threadParams(ctx context.Context) (object, error) {
	// A stricter sandbox is applied to each call, by restriction.
	params := object{"model": r.turn.Model.ID, "approvalPolicy": r.server.ApprovalPolicy, "approvalsReviewer": r.server.ApprovalsReviewer, "sandbox": "read-only"}
	if r.server.ServiceTier != nil {
		params["serviceTier"] = *r.server.ServiceTier
	}
	var cwd string
	if r.server.onThisHost() {
		// Never the workspace, where an agent could write a .codex folder that names programs to run.
		var err error
		if cwd, err = privateDir(ctx, "empty"); err != nil {
			return nil, err
		}
		params["cwd"] = cwd
	}
	config, err := r.threadLockdown(ctx, cwd)
	if err != nil {
		return nil, err
	}
	if window := r.turn.Model.ContextWindow; window > 0 {
		config["model_context_window"] = window
	}
	params["config"], params["developerInstructions"] = config, r.instructions()
	provider, err := r.provider()
	if provider != nil {
		params["modelProvider"], config["model_providers."+providerID] = providerID, provider
	} else if r.server.onThisHost() {
		params["modelProvider"] = "openai"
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
	if err := r.codex.request(ctx, "model/list", object{"includeHidden": true}, &models); err != nil && !isRefusal(err) {
		return false, err
	}
	return slices.Contains(models.Data, listed{r.turn.Model.ID}), nil
}

func (r *run) startThread(ctx context.Context, params object) error {
	var started struct{ Thread struct{ ID string } }
	if err := r.codex.request(ctx, "thread/start", params, &started); err != nil {
		return err
	}
	r.thread = started.Thread.ID
	history, err := r.turn.History(ctx)
	if err != nil || len(history) == 0 {
		return err
	}
	return r.codex.request(ctx, "thread/inject_items", object{"threadId": r.thread, "items": r.historyItems(history)}, nil)
}
