package codex

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// lockdown returns the settings that turn off whatever Codex would do without a call through the
// gate, and whatever it would read from a workspace or send to anyone but the model's provider.
func lockdown() object {
	overrides := object{
		"web_search": "disabled", "notify": []string{},
		"project_doc_max_bytes": 0, "project_root_markers": []string{}, "skills.include_instructions": false, "skills.bundled.enabled": false,
		"analytics.enabled": false, "feedback.enabled": false, "check_for_update_on_startup": false,
	}
	for feature := range strings.FieldsSeq(`api_key_model_discovery apps browser_use browser_use_external code_mode computer_use config_tools goals hooks
		image_generation in_app_browser instant_interrupt js_repl memories multi_agent multi_agent_v2 plugins remote_plugin request_permissions_tool
		shell_snapshot skill_mcp_dependency_install sleep_tool standalone_web_search tool_suggest unbounded_connection_retries view_image workspace_dependencies`) {
		overrides["features."+feature] = false
	}
	return overrides
}

// processLockdown adds the settings that Codex reads only when it starts.
func processLockdown(scripts bool) object {
	overrides := lockdown()
	// Another provider in config.toml can name a program that fetches its token.
	overrides["model_provider"] = "openai"
	if !scripts {
		overrides["features.code_mode_host"] = false
	}
	return overrides
}

// mayScript reports whether the model's JavaScript may run in Codex's engine. That has no files and
// no network, but it is on the host, so it is only for a run that may run commands there.
func (r *run) mayScript() bool { return !r.turn.Sandboxed && r.offers("exec") }

// scriptsRegardless reports whether a model may be given the engine even with code_mode_host off,
// which an older Codex takes to mean that it should run scripts in its own process.
func scriptsRegardless(version []int, model string) bool {
	return slices.Compare(version, []int{0, 177, 3}) < 0 && strings.HasPrefix(model, "gpt-") && model >= "gpt-5.6"
}

// ownConfig is the part of Codex's config.toml that no fixed setting can override.
type ownConfig struct {
	Servers      map[string]any `json:"mcp_servers"`
	Providers    map[string]any `json:"model_providers"`
	Instructions string         `json:"model_instructions_file"`
	Compaction   string         `json:"experimental_compact_prompt_file"`
	Features     map[string]any
}

// threadLockdown adds what depends on Codex's own files. Cwd is empty for an app-server on another host.
func (r *run) threadLockdown(ctx context.Context, cwd string) (object, error) {
	where, roots := object{}, []string{}
	if cwd != "" {
		where["cwd"], roots = cwd, []string{cwd}
	}
	var own struct{ Config ownConfig }
	if err := r.codex.request(ctx, "config/read", where, &own); err != nil {
		return nil, err
	}
	if err := r.checkShared(own.Config); err != nil {
		return nil, err
	}
	if !r.mayScript() && r.server.onThisHost() && scriptsRegardless(r.codex.version, r.turn.Model.ID) {
		return nil, fmt.Errorf("the turn did not run, as this session may run no code on the host and this Codex may run the JavaScript of %s there; update it to 0.177.3 or newer with %s, or choose gpt-5.5", r.turn.Model.ID, installHint)
	}
	config := lockdown()
	config["features.shell_tool"] = r.native != nil
	// An older Codex takes this key for the name of a role, and refuses the whole config.
	if slices.Compare(r.codex.version, []int{0, 145, 0}) >= 0 {
		config["agents.enabled"] = false
	}
	if r.scripts = own.Config.Features["code_mode_host"] != false; !r.scripts {
		// Newer models would otherwise be given their tools only inside the engine.
		config["features.code_mode"] = object{"enabled": false, "direct_only_tool_namespaces": []string{"functions"}}
	} else if !r.mayScript() && r.server.onThisHost() {
		return nil, errors.New("the turn did not run, as this session may run no code on the host and the Codex app-server would run the model's JavaScript there; start it with `-c features.code_mode_host=false`")
	}
	for name := range own.Config.Servers {
		own.Config.Servers[name] = object{"enabled": false}
	}
	if len(own.Config.Servers) > 0 {
		config["mcp_servers"] = own.Config.Servers
	}

	// Codex reads a skill's file into the prompt for any message that has its $name, even if it lists none.
	var found struct {
		Data []struct{ Skills []struct{ Path string } }
	}
	if err := r.codex.request(ctx, "skills/list", object{"cwds": roots, "forceReload": true}, &found); err != nil {
		return nil, err
	}
	off := []object{}
	for _, root := range found.Data {
		for _, skill := range root.Skills {
			off = append(off, object{"path": skill.Path, "enabled": false})
		}
	}
	config["skills.config"] = off
	return config, nil
}

// checkShared refuses a config that has Codex read a file or run a program, unless it is in the state
// folder. Anywhere else on this host, an agent's file tools may have written it.
func (r *run) checkShared(own ownConfig) error {
	var key string
	switch _, redefined := own.Providers[providerID]; {
	case !r.server.sharesHome():
		return nil
	case own.Instructions != "":
		key = "model_instructions_file"
	case own.Compaction != "":
		key = "experimental_compact_prompt_file"
	case redefined:
		key = "model_providers." + providerID
	default:
		return nil
	}
	return fmt.Errorf("the turn did not run, as Codex's config.toml is outside the state folder and sets %s, which acts without the gate; remove that key, or let Chela start Codex with %s.homeScope \"agent\"", key, serverKey)
}

// checkHome refuses to start Codex from a home that is in the agent's workspace, where even a
// sandboxed command can write its config.
func checkHome(server *serverSettings, workspace string) error {
	if server.Transport != "stdio" || !server.sharesHome() {
		return nil
	}
	if rel, err := filepath.Rel(resolved(workspace), resolved(userHome())); err == nil && filepath.IsLocal(rel) {
		return fmt.Errorf("the turn did not run, as Codex's home %s is inside the agent's workspace; move one of them, or set %s.homeScope to \"agent\"", userHome(), serverKey)
	}
	return nil
}

// resolved follows the links in as much of a path as exists.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	} else if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolved(parent), filepath.Base(path))
	}
	return path
}

// ungated reports whether an item shows that the lockdown has not held.
func ungated(itemType, tool string) bool {
	switch itemType {
	case "mcpToolCall":
		// Newer models have these of Codex's own, which find no server.
		return !slices.Contains([]string{"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}, tool)
	case "webSearch", "collabAgentToolCall", "subAgentActivity", "imageGeneration", "imageView", "hookPrompt":
		return true
	}
	return false
}
