package codex

import "strings"

// lockdown returns the settings that turn off whatever Codex would do without a call through the
// gate, and whatever it would read from a workspace or send to anyone but the model's provider.
func lockdown() object {
	overrides := object{
		"web_search": "disabled", "agents.enabled": false, "notify": []string{},
		"project_doc_max_bytes": 0, "project_root_markers": []string{}, "skills.include_instructions": false, "skills.bundled.enabled": false,
		"analytics.enabled": false, "feedback.enabled": false, "check_for_update_on_startup": false,
	}
	for feature := range strings.FieldsSeq(`api_key_model_discovery apps browser_use browser_use_external code_mode computer_use config_tools goals hooks
		image_generation in_app_browser instant_interrupt js_repl memories multi_agent multi_agent_v2 plugins remote_plugin request_permissions_tool
		shell_snapshot skill_mcp_dependency_install standalone_web_search tool_suggest unbounded_connection_retries view_image workspace_dependencies`) {
		overrides["features."+feature] = false
	}
	return overrides
}

// ungated reports whether a kind of item shows that the lockdown has not held.
func ungated(itemType string) bool {
	switch itemType {
	case "mcpToolCall", "webSearch", "collabAgentToolCall", "subAgentActivity", "imageGeneration", "imageView", "hookPrompt":
		return true
	}
	return false
}
