package openai

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/chela/chela/plugins/internal/modelapi"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
)

type chatRequest struct {
	Model               string          `json:"model"`
	Stream              bool            `json:"stream"`
	StreamOptions       json.RawMessage `json:"stream_options,omitempty"`
	MaxTokens           int64           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int64           `json:"max_completion_tokens,omitempty"`
	Temperature         *float64        `json:"temperature,omitempty"`
	ReasoningEffort     string          `json:"reasoning_effort,omitempty"`
	PromptCacheKey      string          `json:"prompt_cache_key,omitempty"`
	Tools               []chatTool      `json:"tools,omitempty"`
	Messages            []chatMessage   `json:"messages"`
}

type chatTool struct {
	Type     string `json:"type"`
	Function struct {
		Name        string          `json:"name"`
		Description string          `json:"description,omitempty"`
		Parameters  json.RawMessage `json:"parameters"`
	} `json:"function"`
}

type chatMessage struct {
	Role string `json:"role"`
	// Content is a string, a list of parts, or nil.
	Content          any             `json:"content"`
	Name             string          `json:"name,omitempty"`
	ToolCallID       string          `json:"tool_call_id,omitempty"`
	ToolCalls        []chatToolCall  `json:"tool_calls,omitempty"`
	ReasoningContent *string         `json:"reasoning_content,omitempty"`
	Reasoning        string          `json:"reasoning,omitempty"`
	ReasoningDetails []detail        `json:"reasoning_details,omitempty"`
	ExtraContent     json.RawMessage `json:"extra_content,omitempty"`
}

type chatToolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	ExtraContent json.RawMessage `json:"extra_content,omitempty"`
}

type contentPart struct {
	Type     string   `json:"type"`
	Text     string   `json:"text,omitempty"`
	ImageURL imageURL `json:"image_url,omitzero"`
}

type imageURL struct {
	URL string `json:"url"`
}

// unsignedCall is Google's stand-in for the signature of a call that another model made.
const unsignedCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

func chatBody(call *modelapi.Call, d dialect, q modelapi.Quirks, schemas *modelapi.Schemas) chatRequest {
	request := call.Request
	body := chatRequest{Model: request.Model.ID, Stream: true, Messages: d.messages(request), ReasoningEffort: d.effort(call.Thinking(q))}
	if d.UsageInStreaming && q&omitStreamOptions == 0 {
		body.StreamOptions = json.RawMessage(`{"include_usage":true}`)
	}
	if d.MaxTokensField == fieldMaxCompletionTokens || q&useMaxCompletionTokens != 0 {
		body.MaxCompletionTokens = request.MaxTokens
	} else {
		body.MaxTokens = request.MaxTokens
	}
	if d.Temperature && q&modelapi.OmitTemperature == 0 {
		body.Temperature = request.Temperature
	}
	body.PromptCacheKey = d.cacheKey(request.CacheKey)
	if d.Tools && len(request.Tools) > 0 {
		if q&disableReasoning != 0 {
			body.ReasoningEffort = "none"
		}
		body.Tools = make([]chatTool, len(request.Tools))
		for i, tool := range request.Tools {
			t := &body.Tools[i]
			t.Type, t.Function.Name, t.Function.Description = "function", tool.Name, tool.Description
			t.Function.Parameters = schemas.Subset(tool.Schema, d.SchemaRules)
		}
	}
	return body
}

// effort is empty when the server is left to choose.
func (d dialect) effort(level model.Thinking) string {
	switch {
	case !d.ReasoningEffort || level == model.ThinkAdaptive:
		return ""
	case level == model.ThinkOff:
		return "none"
	}
	return string(level)
}

// cacheKey hides the key, which may name a person: the provider needs only to tell sessions apart.
func (d dialect) cacheKey(key string) string {
	if !d.PromptCacheKey || key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:16])
}

func dataURL(image sdk.Image) string {
	return "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

func (d dialect) messages(request *model.Request) []chatMessage {
	messages := make([]chatMessage, 0, len(request.Messages)+1)
	if request.System != "" {
		role := "system"
		if d.DeveloperRole {
			role = "developer"
		}
		messages = append(messages, chatMessage{Role: role, Content: request.System})
	}
	addUser := func(text string, images []sdk.Image) {
		if d.AssistantAfterToolResult && len(messages) > 0 && messages[len(messages)-1].Role == "tool" {
			messages = append(messages, chatMessage{Role: "assistant", Content: "I have the tool results."})
		}
		messages = append(messages, chatMessage{Role: "user", Content: d.content(text, images)})
	}
	// A tool message cannot hold images, and nothing may come between the results of one step.
	var toolImages []sdk.Image
	for i, m := range request.Messages {
		switch m.Role {
		case model.RoleAssistant:
			// Several providers refuse an assistant message that is empty.
			if m.Text != "" || len(m.ToolCalls) > 0 {
				messages = append(messages, d.assistant(m))
			}
		case model.RoleTool:
			messages = append(messages, d.toolResult(m))
			toolImages = append(toolImages, m.Images...)
			if lastResult := i+1 == len(request.Messages) || request.Messages[i+1].Role != model.RoleTool; lastResult && len(toolImages) > 0 {
				addUser("Images from the tool results above:", toolImages)
				toolImages = nil
			}
		default:
			addUser(m.Text, m.Images)
		}
	}
	return messages
}

func (d dialect) content(text string, images []sdk.Image) any {
	if len(images) == 0 {
		return text
	}
	if d.StringContent {
		return strings.TrimSpace(fmt.Sprintf("%s\n[Images left out, since this model takes only text: %d]", text, len(images)))
	}
	var parts []contentPart
	if text != "" {
		parts = append(parts, contentPart{Type: "text", Text: text})
	}
	for _, image := range images {
		parts = append(parts, contentPart{Type: "image_url", ImageURL: imageURL{dataURL(image)}})
	}
	return parts
}

func (d dialect) toolResult(m model.Message) chatMessage {
	message := chatMessage{Role: "tool", ToolCallID: m.ToolCallID, Content: m.Text}
	if m.Text == "" {
		message.Content = "(no output)"
	}
	if d.ToolResultName {
		message.Name = m.ToolName
	}
	return message
}

func (d dialect) assistant(m model.Message) chatMessage {
	message := chatMessage{Role: "assistant"}
	if m.Text != "" || d.StringContent {
		message.Content = m.Text
	}
	for i, c := range m.ToolCalls {
		call := chatToolCall{ID: c.ID, Type: "function"}
		call.Function.Name, call.Function.Arguments = c.Name, modelapi.Arguments(c)
		if !d.StrictMessageKeys {
			call.ExtraContent = c.Replay
		}
		if d.signedCalls && i == 0 && len(c.Replay) == 0 {
			call.ExtraContent = json.RawMessage(unsignedCall)
		}
		message.ToolCalls = append(message.ToolCalls, call)
	}

	var kept replay
	if len(m.Replay) > 0 && !d.StrictMessageKeys {
		// Data that another wire format left for this model is of no use here.
		_ = json.Unmarshal(m.Replay, &kept)
	}
	message.ReasoningDetails, message.ExtraContent = kept.Details, kept.ExtraContent
	switch {
	case d.ReasoningContent || kept.Field == fieldReasoningContent:
		reasoning := m.Reasoning
		message.ReasoningContent = &reasoning
	case kept.Field == fieldReasoning && len(kept.Details) == 0:
		message.Reasoning = m.Reasoning
	}
	return message
}
