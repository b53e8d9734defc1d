package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/chela/chela/plugins/internal/modelapi"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
)

const (
	omitEncryptedReasoning = modelapi.OwnQuirk << iota
	// omitSummary is for organisations that OpenAI has not verified, which may not ask for one.
	omitSummary
)

// minOutputTokens is the least that the Responses API takes.
const minOutputTokens = 16

// responsesRequest is stateless: the provider stores nothing, and gets its reasoning back encrypted.
type responsesRequest struct {
	Model           string          `json:"model"`
	Stream          bool            `json:"stream"`
	Store           bool            `json:"store"`
	Include         []string        `json:"include,omitempty"`
	Reasoning       reasoning       `json:"reasoning,omitzero"`
	MaxOutputTokens int64           `json:"max_output_tokens,omitempty"`
	Temperature     *float64        `json:"temperature,omitempty"`
	PromptCacheKey  string          `json:"prompt_cache_key,omitempty"`
	Instructions    string          `json:"instructions,omitempty"`
	Tools           []responsesTool `json:"tools,omitempty"`
	Input           []inputItem     `json:"input"`
}

type reasoning struct {
	Effort  string `json:"effort,omitempty"`
	Summary string `json:"summary,omitempty"`
}

type responsesTool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
	// Strict is sent as false, since strict mode makes every argument a required one.
	Strict bool `json:"strict"`
}

// inputItem has no id: the provider would look one up in its store, or demand the item's neighbours.
type inputItem struct {
	Type string `json:"type"`
	Role string `json:"role,omitempty"`
	// Content and Output are each a string or a list of parts.
	Content          any         `json:"content,omitempty"`
	Output           any         `json:"output,omitempty"`
	Phase            string      `json:"phase,omitempty"`
	CallID           string      `json:"call_id,omitempty"`
	Name             string      `json:"name,omitempty"`
	Arguments        string      `json:"arguments,omitempty"`
	Summary          []inputPart `json:"summary,omitzero"`
	EncryptedContent string      `json:"encrypted_content,omitempty"`
}

type inputPart struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	Detail   string `json:"detail,omitempty"`
}

func (c *client) respond(ctx context.Context, request *model.Request, out model.Stream) (none model.Response, _ error) {
	call, err := c.responses.Call(request)
	if err != nil {
		return none, err
	}
	d, err := dialectFor(call)
	if err != nil {
		return none, err
	}
	d.SchemaProfile = cmp.Or(d.SchemaProfile, modelapi.ProfileFlatRoot)
	return call.Do(ctx, modelapi.Exchange{
		Body: func(q modelapi.Quirks) any { return c.responsesBody(call, d, q) },
		Correct: func(r *modelapi.Refusal) modelapi.Quirks {
			switch {
			case r.Mentions("encrypted content is not supported"):
				return omitEncryptedReasoning
			case r.Mentions("invalid_encrypted_content", "of type 'reasoning'"):
				return modelapi.ForgetReasoning
			case r.Mentions("reasoning.summary", "reasoning summaries"):
				return omitSummary
			}
			return 0
		},
		Read: func(body io.Reader, sent modelapi.Quirks, _ func()) (model.Response, error) {
			answer := call.NewAnswer(out, sent)
			return modelapi.Gather(answer, modelapi.Events(body), func(e *responsesEvent) error { return e.addTo(answer) })
		},
	})
}

func (c *client) responsesBody(call *modelapi.Call, d dialect, q modelapi.Quirks) responsesRequest {
	body := responsesRequest{Model: call.Model.ID, Stream: true, Instructions: call.System, PromptCacheKey: d.cacheKey(call.CacheKey)}
	if q&omitEncryptedReasoning == 0 {
		body.Include = []string{"reasoning.encrypted_content"}
	}
	level := call.Thinking(q)
	if body.Reasoning.Effort = d.effort(level); level != "" && level != model.ThinkOff && q&omitSummary == 0 {
		body.Reasoning.Summary = "auto"
	}
	if call.MaxTokens > 0 {
		body.MaxOutputTokens = max(call.MaxTokens, minOutputTokens)
	}
	if d.Temperature && q&modelapi.OmitTemperature == 0 {
		body.Temperature = call.Temperature
	}
	for _, t := range call.Tools {
		body.Tools = append(body.Tools, responsesTool{Type: "function", Name: t.Name, Description: t.Description, Parameters: c.schemas.Subset(t.Schema, d.SchemaRules)})
	}
	for m, parts := range call.History(q) {
		switch m.Role {
		case model.RoleAssistant:
			for _, p := range parts {
				body.Input = append(body.Input, pastItem(p))
			}
		case model.RoleTool:
			body.Input = append(body.Input, inputItem{Type: "function_call_output", CallID: m.ToolCallID, Output: inputContent(m)})
		default:
			body.Input = append(body.Input, inputItem{Type: "message", Role: "user", Content: inputContent(m)})
		}
	}
	return body
}

func pastItem(p modelapi.Part) inputItem {
	switch p.Kind {
	case modelapi.Text:
		return inputItem{Type: "message", Role: "assistant", Content: p.Words, Phase: p.Seal}
	case modelapi.ToolCall:
		return inputItem{Type: "function_call", CallID: p.Call.ID, Name: p.Call.Name, Arguments: modelapi.Arguments(p.Call)}
	}
	// The summary is required, but it is the encrypted content that the model reads.
	return inputItem{Type: "reasoning", Summary: []inputPart{}, EncryptedContent: p.Seal}
}

func inputContent(m model.Message) any {
	if len(m.Images) == 0 {
		return m.Text
	}
	var parts []inputPart
	if m.Text != "" {
		parts = append(parts, inputPart{Type: "input_text", Text: m.Text})
	}
	for _, image := range m.Images {
		parts = append(parts, inputPart{Type: "input_image", ImageURL: dataURL(image), Detail: "auto"})
	}
	return parts
}

type responsesEvent struct {
	Type         string          `json:"type"`
	Delta        modelapi.Loose  `json:"delta"`
	SummaryIndex int             `json:"summary_index"`
	Code         modelapi.Loose  `json:"code"`
	Message      modelapi.Loose  `json:"message"`
	Error        json.RawMessage `json:"error"`
	Item         struct {
		Type             string         `json:"type"`
		Phase            string         `json:"phase"`
		CallID           string         `json:"call_id"`
		Name             string         `json:"name"`
		Arguments        modelapi.Loose `json:"arguments"`
		EncryptedContent string         `json:"encrypted_content"`
	} `json:"item"`
	Response struct {
		Error      json.RawMessage `json:"error"`
		Incomplete struct {
			Reason string `json:"reason"`
		} `json:"incomplete_details"`
		Usage struct {
			Input   int64 `json:"input_tokens"`
			Output  int64 `json:"output_tokens"`
			Details struct {
				Cached     int64 `json:"cached_tokens"`
				CacheWrite int64 `json:"cache_write_tokens"`
			} `json:"input_tokens_details"`
		} `json:"usage"`
	} `json:"response"`
}

func (e *responsesEvent) addTo(a *modelapi.Answer) error {
	switch item := e.Item; e.Type {
	case "response.output_item.added":
		switch item.Type {
		case "message":
			a.Open(modelapi.Text)
		case "reasoning":
			a.Open(modelapi.Reasoning)
		case "function_call":
			a.Awaited++
		}
	case "response.output_text.delta", "response.refusal.delta":
		a.Write(modelapi.Text, string(e.Delta))
	case "response.reasoning_summary_part.added":
		if e.SummaryIndex > 0 {
			a.Write(modelapi.Reasoning, "\n\n")
		}
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		a.Write(modelapi.Reasoning, string(e.Delta))
	case "response.output_item.done":
		// Only here is an item sure to be whole.
		switch item.Type {
		case "message":
			a.Seal(modelapi.Text, item.Phase)
		case "reasoning":
			a.Seal(modelapi.Reasoning, item.EncryptedContent)
		case "function_call":
			a.Awaited = max(a.Awaited-1, 0)
			a.CloseCall(a.OpenCall(item.CallID, item.Name), string(item.Arguments))
		}
	case "response.completed", "response.incomplete":
		u, reason := e.Response.Usage, e.Response.Incomplete.Reason
		a.Usage = sdk.Usage{Input: max(u.Input-u.Details.Cached-u.Details.CacheWrite, 0), Output: u.Output, CacheRead: u.Details.Cached, CacheWrite: u.Details.CacheWrite}
		a.Done, a.Truncated, a.Filtered = true, reason == "max_output_tokens", reason == "content_filter"
	case "response.failed":
		return modelapi.ReadRefusal(e.Response.Error)
	case "error":
		data, _ := json.Marshal(map[string]any{"code": e.Code, "message": e.Message, "error": e.Error}) // It was all read as JSON.
		return modelapi.ReadRefusal(data)
	}
	return nil
}
