// Package anthropic speaks Anthropic's Messages API. It marks each request for prompt caching, and
// sends thinking back with its signatures, in the order in which it came.
package anthropic

import (
	"context"
	"io"
	"net/http"

	"github.com/chela/chela/plugins/internal/modelapi"
	"github.com/chela/chela/plugins/internal/web"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
)

// budgetThinking is for the models from before adaptive thinking.
const budgetThinking = modelapi.OwnQuirk

type client struct {
	modelapi.Client
	schemas modelapi.Schemas
}

// Plugin provides the model API anthropic-messages.
func Plugin() sdk.Plugin {
	c := &client{Client: modelapi.Client{
		HTTP: web.NewClient(nil), Name: "Messages", AddressHint: "is what comes before /v1/messages", Path: "/v1/messages", Strip: "/v1", Authorize: authorize,
		// With /v1, the address also serves a provider whose api is set to openai-completions.
		Presets: []model.Preset{{ID: "anthropic", BaseURL: "https://api.anthropic.com/v1", KeyEnv: "ANTHROPIC_API_KEY", DefaultModel: "claude-opus-5"}},
	}}
	return sdk.Plugin{
		ID:          "anthropic",
		Version:     "0.1.0",
		Description: "Models behind Anthropic's Messages API",
		Permissions: sdk.Permissions{Connect: []int{443}, ConnectConfigured: true},
		Provides:    []sdk.Capability{model.New("anthropic-messages", c.generate, c.Presets...)},
	}
}

func authorize(header http.Header, key string) {
	header.Set("Anthropic-Version", "2023-06-01")
	if key != "" {
		header.Set("X-Api-Key", key)
	}
}

func (c *client) generate(ctx context.Context, request *model.Request, out model.Stream) (none model.Response, _ error) {
	call, err := c.Call(request)
	if err != nil {
		return none, err
	}
	rules, err := call.SchemaRules(modelapi.ProfileFlatRoot)
	if err != nil {
		return none, err
	}
	return call.Do(ctx, modelapi.Exchange{
		Body: func(q modelapi.Quirks) any { return c.body(call, rules, q) },
		Correct: func(r *modelapi.Refusal) modelapi.Quirks {
			switch {
			case r.Mentions("adaptive"):
				return budgetThinking
			case r.Mentions("thinking") && r.Mentions("signature", "cannot be modified", "invalid `data`"):
				// Newer models bind thinking to all that came before it, which an edit to the
				// workspace, a change of tools or a compaction alters.
				return modelapi.ForgetReasoning
			}
			return 0
		},
		Read: func(body io.Reader, sent modelapi.Quirks, _ func()) (model.Response, error) {
			answer, calls := call.NewAnswer(out, sent), map[int]openCall{}
			return modelapi.Gather(answer, modelapi.Events(body), func(e *event) error { return e.addTo(answer, calls) })
		},
	})
}
