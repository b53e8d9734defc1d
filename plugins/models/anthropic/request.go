package anthropic

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/chela/chela/plugins/internal/modelapi"
	"github.com/chela/chela/sdk/model"
)

const (
	// defaultMaxTokens fills a required field with a value that every current model takes.
	defaultMaxTokens  = 32000
	minThinkingBudget = 1024
	idCharacters      = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	ephemeral         = `{"type":"ephemeral"}`
)

type request struct {
	Model       string    `json:"model"`
	Stream      bool      `json:"stream"`
	MaxTokens   int64     `json:"max_tokens"`
	Temperature *float64  `json:"temperature,omitempty"`
	Thinking    thinking  `json:"thinking,omitzero"`
	Output      output    `json:"output_config,omitzero"`
	Tools       []tool    `json:"tools,omitempty"`
	System      []block   `json:"system,omitempty"`
	Messages    []message `json:"messages"`
}

type thinking struct {
	Type    string `json:"type"`
	Display string `json:"display,omitempty"`
	Budget  int64  `json:"budget_tokens,omitempty"`
}

type output struct {
	Effort model.Thinking `json:"effort"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"input_schema"`
}

type message struct {
	Role    string  `json:"role"`
	Content []block `json:"content"`
}

type block struct {
	Type string `json:"type"`
	Text string `json:"text,omitempty"`
	// Thinking is required even when the model showed none of it.
	Thinking     *string         `json:"thinking,omitempty"`
	Signature    string          `json:"signature,omitempty"`
	Data         string          `json:"data,omitempty"`
	Source       *image          `json:"source,omitempty"`
	ID           string          `json:"id,omitempty"`
	Name         string          `json:"name,omitempty"`
	Input        json.RawMessage `json:"input,omitempty"`
	ToolUseID    string          `json:"tool_use_id,omitempty"`
	Content      []block         `json:"content,omitempty"`
	IsError      bool            `json:"is_error,omitempty"`
	CacheControl json.RawMessage `json:"cache_control,omitempty"`
}

type image struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

func (c *client) body(call *modelapi.Call, rules modelapi.SchemaRules, q modelapi.Quirks) request {
	body := request{Model: call.Model.ID, Stream: true, MaxTokens: cmp.Or(call.MaxTokens, defaultMaxTokens), Messages: messages(call, q)}
	if thinks := body.think(call.Thinking(q), q); !thinks && call.Temperature != nil && q&modelapi.OmitTemperature == 0 {
		// It cannot go with thinking, and its range is half of the one that clients know from OpenAI.
		body.Temperature = new(min(*call.Temperature, 1))
	}
	for _, t := range call.Tools {
		body.Tools = append(body.Tools, tool{t.Name, t.Description, c.schemas.Subset(t.Schema, rules)})
	}
	if strings.TrimSpace(call.System) != "" {
		body.System = []block{{Type: "text", Text: call.System, CacheControl: []byte(ephemeral)}}
	}
	// One mark writes the cache. The other is where the last request wrote it: the provider looks
	// back only 20 blocks, and a step with many calls adds more.
	marks := 0
	for _, m := range slices.Backward(body.Messages) {
		if m.Role == "user" && marks < 2 {
			m.Content[len(m.Content)-1].CacheControl = []byte(ephemeral)
			marks++
		}
	}
	return body
}

// think reports whether it has turned thinking on.
func (r *request) think(level model.Thinking, q modelapi.Quirks) bool {
	switch {
	case level == model.ThinkOff:
		r.Thinking.Type = "disabled"
	case level == "":
	case q&budgetThinking == 0:
		r.Thinking = thinking{Type: "adaptive", Display: "summarized"}
		if level == model.ThinkMinimal {
			r.Output.Effort = model.ThinkLow
		} else if level != model.ThinkAdaptive {
			r.Output.Effort = level
		}
		return true
	case r.MaxTokens/2 >= minThinkingBudget:
		budgets := map[model.Thinking]int64{model.ThinkMinimal: minThinkingBudget, model.ThinkLow: 2048, model.ThinkMedium: 8192}
		r.Thinking = thinking{Type: "enabled", Budget: min(cmp.Or(budgets[level], r.MaxTokens), r.MaxTokens/2)}
		return true
	}
	return false
}

func messages(call *modelapi.Call, q modelapi.Quirks) (list []message) {
	for m, parts := range call.History(q) {
		next := message{Role: "user"}
		switch m.Role {
		case model.RoleAssistant:
			next.Role = "assistant"
			for _, p := range parts {
				next.Content = append(next.Content, pastBlock(p))
			}
		case model.RoleTool:
			next.Content = []block{{Type: "tool_result", ToolUseID: callID(m.ToolCallID), Content: content(m), IsError: m.IsError}}
		default:
			next.Content = content(m)
		}
		// The results of one step must share a message.
		if n := len(list); n > 0 && list[n-1].Role == next.Role {
			list[n-1].Content = append(list[n-1].Content, next.Content...)
		} else if len(next.Content) > 0 {
			list = append(list, next)
		}
	}
	return list
}

func pastBlock(p modelapi.Part) block {
	switch p.Kind {
	case modelapi.Reasoning:
		return block{Type: "thinking", Thinking: &p.Words, Signature: p.Seal}
	case modelapi.Hidden:
		return block{Type: "redacted_thinking", Data: p.Seal}
	case modelapi.ToolCall:
		return block{Type: "tool_use", ID: callID(p.Call.ID), Name: p.Call.Name, Input: []byte(modelapi.Arguments(p.Call))}
	}
	return block{Type: "text", Text: p.Words}
}

// content is never empty, and has no blank text: the API refuses both.
func content(m model.Message) (blocks []block) {
	for _, picture := range m.Images {
		if slices.Contains([]string{"image/jpeg", "image/png", "image/gif", "image/webp"}, picture.MediaType) {
			blocks = append(blocks, block{Type: "image", Source: &image{"base64", picture.MediaType, picture.Data}})
		} else {
			blocks = append(blocks, block{Type: "text", Text: "[An image is left out: this model does not take " + picture.MediaType + ".]"})
		}
	}
	if strings.TrimSpace(m.Text) != "" {
		return append(blocks, block{Type: "text", Text: m.Text})
	}
	if len(blocks) == 0 {
		return []block{{Type: "text", Text: "(empty)"}}
	}
	return blocks
}

// callID respells an id that another provider gave, such as "functions.read:0".
func callID(id string) string {
	if id != "" && strings.Trim(id, idCharacters) == "" {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:12])
}
