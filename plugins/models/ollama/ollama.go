// Package ollama speaks Ollama's own chat API, which unlike its Chat Completions endpoint can be
// told the size of the context, and told to refuse a prompt that does not fit rather than cut it.
package ollama

import (
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/chela/chela/plugins/internal/modelapi"
	"github.com/chela/chela/plugins/internal/web"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
)

// defaultContext replaces Ollama's default of 4,096 tokens, which one tool result can fill.
const defaultContext = 32768

type client struct {
	modelapi.Client
	schemas modelapi.Schemas
}

// Plugin provides the model API ollama.
func Plugin() sdk.Plugin {
	c := &client{Client: modelapi.Client{
		HTTP: web.NewClient(nil), Name: "native Ollama", AddressHint: "ends in :11434", Path: "/api/chat", Strip: "/v1",
		// With /v1, the address also serves a provider whose api is set to openai-completions.
		Presets: []model.Preset{{ID: "ollama", BaseURL: "http://127.0.0.1:11434/v1"}},
	}}
	return sdk.Plugin{
		ID:          "ollama",
		Version:     "0.1.0",
		Description: "Models served by Ollama",
		Permissions: sdk.Permissions{ConnectConfigured: true},
		Provides:    []sdk.Capability{model.New("ollama", c.generate, c.Presets...)},
	}
}

type request struct {
	Model string `json:"model"`
	// Think is a boolean, a level or nil.
	Think any `json:"think,omitempty"`
	// Truncate and Shift are sent as false. Each would drop part of the conversation without a word.
	Truncate bool `json:"truncate"`
	Shift    bool `json:"shift"`
	Options  struct {
		Context     int64    `json:"num_ctx"`
		MaxTokens   int64    `json:"num_predict,omitempty"`
		Temperature *float64 `json:"temperature,omitempty"`
	} `json:"options"`
	Tools    []function `json:"tools,omitempty"`
	Messages []message  `json:"messages"`
}

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	Thinking   string     `json:"thinking,omitempty"`
	Images     [][]byte   `json:"images,omitempty"`
	ToolCalls  []function `json:"tool_calls,omitempty"`
	ToolName   string     `json:"tool_name,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

// function is a tool or a call to one.
type function struct {
	Type     string `json:"type,omitempty"`
	ID       string `json:"id,omitempty"`
	Function struct {
		Name        string          `json:"name"`
		Description string          `json:"description,omitempty"`
		Parameters  json.RawMessage `json:"parameters,omitempty"`
		Arguments   json.RawMessage `json:"arguments,omitempty"`
	} `json:"function"`
}

type chunk struct {
	Message    message         `json:"message"`
	Error      json.RawMessage `json:"error"`
	Done       bool            `json:"done"`
	DoneReason string          `json:"done_reason"`
	Input      int64           `json:"prompt_eval_count"`
	Output     int64           `json:"eval_count"`
}

func (c *client) generate(ctx context.Context, request *model.Request, out model.Stream) (none model.Response, _ error) {
	call, err := c.Call(request)
	if err != nil {
		return none, err
	}
	rules, err := call.SchemaRules(modelapi.ProfileLlamaCpp)
	if err != nil {
		return none, err
	}
	return call.Do(ctx, modelapi.Exchange{
		Body:    func(q modelapi.Quirks) any { return c.body(request, rules, call.Thinking(q)) },
		Correct: func(*modelapi.Refusal) modelapi.Quirks { return 0 },
		Read: func(body io.Reader, sent modelapi.Quirks, _ func()) (model.Response, error) {
			answer := call.NewAnswer(out, sent)
			return modelapi.Gather(answer, modelapi.Lines(body), func(c *chunk) error { return c.addTo(answer) })
		},
	})
}

func think(level model.Thinking) any {
	switch level {
	case "":
		return nil
	case model.ThinkOff, model.ThinkAdaptive:
		return level == model.ThinkAdaptive
	case model.ThinkMinimal:
		return model.ThinkLow
	case model.ThinkXHigh:
		return model.ThinkHigh
	}
	return level
}

func (c *client) body(r *model.Request, rules modelapi.SchemaRules, level model.Thinking) request {
	body := request{Model: r.Model.ID, Think: think(level)}
	body.Options.Context, body.Options.MaxTokens, body.Options.Temperature = cmp.Or(r.Model.ContextWindow, defaultContext), r.MaxTokens, r.Temperature
	for _, t := range r.Tools {
		tool := function{Type: "function"}
		tool.Function.Name, tool.Function.Description, tool.Function.Parameters = t.Name, t.Description, c.schemas.Subset(t.Schema, rules)
		body.Tools = append(body.Tools, tool)
	}
	if r.System != "" {
		body.Messages = append(body.Messages, message{Role: "system", Content: r.System})
	}
	for _, m := range r.Messages {
		next := message{Role: string(m.Role), Content: m.Text, Thinking: m.Reasoning, ToolName: m.ToolName, ToolCallID: m.ToolCallID}
		for _, image := range m.Images {
			next.Images = append(next.Images, image.Data)
		}
		for _, past := range m.ToolCalls {
			call := function{ID: past.ID}
			call.Function.Name, call.Function.Arguments = past.Name, []byte(modelapi.Arguments(past))
			next.ToolCalls = append(next.ToolCalls, call)
		}
		body.Messages = append(body.Messages, next)
	}
	return body
}

func (c *chunk) addTo(a *modelapi.Answer) error {
	if modelapi.Present(c.Error) {
		return modelapi.ReadRefusal(c.Error)
	}
	a.Write(modelapi.Reasoning, c.Message.Thinking)
	a.Write(modelapi.Text, c.Message.Content)
	// Each call comes whole, in any chunk, and the last chunk does not repeat it.
	for _, call := range c.Message.ToolCalls {
		if !modelapi.Present(call.Function.Arguments) {
			call.Function.Arguments = nil
		}
		a.CloseCall(a.OpenCall(call.ID, call.Function.Name), string(call.Function.Arguments))
	}
	a.Done, a.Truncated, a.Usage = c.Done, c.DoneReason == "length", sdk.Usage{Input: c.Input, Output: c.Output}
	return nil
}
