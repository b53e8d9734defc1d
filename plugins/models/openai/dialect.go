package openai

import (
	"encoding/json"
	"strings"

	"github.com/chela/chela/plugins/internal/modelapi"
)

// dialect is a model's compat object, on top of what is known about its provider.
type dialect struct {
	MaxTokensField           string `json:"maxTokensField"`
	DeveloperRole            bool   `json:"supportsDeveloperRole"`
	Temperature              bool   `json:"supportsTemperature"`
	ReasoningEffort          bool   `json:"supportsReasoningEffort"`
	Tools                    bool   `json:"supportsTools"`
	UsageInStreaming         bool   `json:"supportsUsageInStreaming"`
	PromptCacheKey           bool   `json:"supportsPromptCacheKey"`
	StringContent            bool   `json:"requiresStringContent"`
	ToolResultName           bool   `json:"requiresToolResultName"`
	AssistantAfterToolResult bool   `json:"requiresAssistantAfterToolResult"`
	ReasoningContent         bool   `json:"requiresReasoningContentOnAssistantMessages"`
	StrictMessageKeys        bool   `json:"strictMessageKeys"`
	modelapi.SchemaRules

	// signedCalls means that the server refuses a tool call without a thought signature.
	signedCalls bool
}

const (
	fieldMaxTokens           = "max_tokens"
	fieldMaxCompletionTokens = "max_completion_tokens"
)

func dialectFor(c *modelapi.Call) (dialect, error) {
	d := dialect{MaxTokensField: fieldMaxTokens, Temperature: true, ReasoningEffort: true, Tools: true, UsageInStreaming: true}
	switch host := c.Endpoint.Hostname(); {
	case host == "api.openai.com":
		d.MaxTokensField, d.PromptCacheKey = fieldMaxCompletionTokens, true
	case host == "api.deepseek.com":
		d.ReasoningContent = true
	case host == "generativelanguage.googleapis.com":
		d.SchemaProfile, d.signedCalls = modelapi.ProfileGemini, true
	case strings.Contains(c.Model.ID, "gemini"):
		d.SchemaProfile = modelapi.ProfileGemini
	case c.Endpoint.Scheme == "http":
		// A server without TLS is a local one, and most of those are built on llama.cpp.
		d.SchemaProfile = modelapi.ProfileLlamaCpp
	}
	if len(c.Model.Compat) == 0 {
		return d, nil
	}
	problem := ""
	if err := json.Unmarshal(c.Model.Compat, &d); err != nil {
		problem = strings.TrimPrefix(err.Error(), "json: ")
	} else if d.MaxTokensField != fieldMaxTokens && d.MaxTokensField != fieldMaxCompletionTokens {
		problem = "maxTokensField must be " + fieldMaxTokens + " or " + fieldMaxCompletionTokens
	}
	if problem != "" {
		return d, c.BadCompat(problem)
	}
	return d, nil
}

const (
	useMaxCompletionTokens = modelapi.OwnQuirk << iota
	omitStreamOptions
	// disableReasoning is for OpenAI's newer models, which take tools on this API only without it.
	disableReasoning
)

func quirksAskedFor(r *modelapi.Refusal) modelapi.Quirks {
	switch {
	case r.Mentions("use 'max_completion_tokens'"):
		return useMaxCompletionTokens
	case r.Mentions("set reasoning_effort to 'none'"):
		return disableReasoning
	case r.Mentions("stream_options"):
		return omitStreamOptions
	}
	return 0
}
