// Package openai speaks OpenAI's two wire formats: Responses, and Chat Completions, which most
// providers and local servers imitate. It writes the plainest request that will do, byte for byte
// the same for the same conversation so that caches hit, and reads answers leniently.
package openai

import (
	"context"
	"io"

	"github.com/chela/chela/plugins/internal/modelapi"
	"github.com/chela/chela/plugins/internal/web"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
)

// ollamaPort lets the ollama preset be used with api set to openai-completions.
const ollamaPort = 11434

type client struct {
	chat, responses modelapi.Client
	schemas         modelapi.Schemas
}

// Plugin provides the model APIs openai-responses and openai-completions.
func Plugin() sdk.Plugin {
	http, known := web.NewClient(nil), presets()
	c := &client{
		chat:      modelapi.Client{HTTP: http, Name: "Chat Completions", AddressHint: "ends in /v1", Path: "/chat/completions", Presets: known},
		responses: modelapi.Client{HTTP: http, Name: "Responses", AddressHint: "ends in /v1", Path: "/responses", Presets: known},
	}
	return sdk.Plugin{
		ID:          "openai",
		Version:     "0.1.0",
		Description: "Models behind OpenAI's Responses API or a compatible Chat Completions API",
		Permissions: sdk.Permissions{Connect: []int{443, ollamaPort}, ConnectConfigured: true},
		Provides: []sdk.Capability{
			model.New("openai-responses", c.respond, known[0]),
			model.New("openai-completions", c.complete, known[1:]...),
		},
	}
}

func (c *client) complete(ctx context.Context, request *model.Request, out model.Stream) (none model.Response, _ error) {
	call, err := c.chat.Call(request)
	if err != nil {
		return none, err
	}
	d, err := dialectFor(call)
	if err != nil {
		return none, err
	}
	return call.Do(ctx, modelapi.Exchange{
		Body:    func(q modelapi.Quirks) any { return chatBody(call, d, q, &c.schemas) },
		Correct: quirksAskedFor,
		Read: func(body io.Reader, _ modelapi.Quirks, finishing func()) (model.Response, error) {
			answer := newAnswer(out)
			err := answer.read(body, finishing)
			return answer.response(), err
		},
	})
}

// presets is in order of preference, for when several keys are set. Only the first speaks Responses.
func presets() []model.Preset {
	return []model.Preset{
		{ID: "openai", BaseURL: "https://api.openai.com/v1", KeyEnv: "OPENAI_API_KEY", DefaultModel: "gpt-5.6-sol"},
		{ID: "google", BaseURL: "https://generativelanguage.googleapis.com/v1beta/openai", KeyEnv: "GEMINI_API_KEY", DefaultModel: "gemini-3.1-pro-preview"},
		{ID: "openrouter", BaseURL: "https://openrouter.ai/api/v1", KeyEnv: "OPENROUTER_API_KEY", DefaultModel: "openrouter/auto"},
		{ID: "deepseek", BaseURL: "https://api.deepseek.com", KeyEnv: "DEEPSEEK_API_KEY", DefaultModel: "deepseek-v4-pro"},
		{ID: "groq", BaseURL: "https://api.groq.com/openai/v1", KeyEnv: "GROQ_API_KEY", DefaultModel: "openai/gpt-oss-120b"},
		{ID: "cerebras", BaseURL: "https://api.cerebras.ai/v1", KeyEnv: "CEREBRAS_API_KEY", DefaultModel: "gemma-4-31b"},
		{ID: "together", BaseURL: "https://api.together.xyz/v1", KeyEnv: "TOGETHER_API_KEY", DefaultModel: "moonshotai/Kimi-K2.6"},
		{ID: "lmstudio", BaseURL: "http://127.0.0.1:1234/v1"},
		{ID: "llama-cpp", BaseURL: "http://127.0.0.1:8080/v1"},
	}
}
