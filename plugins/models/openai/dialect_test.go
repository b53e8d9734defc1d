package openai

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/chela/chela/plugins/internal/modelapi"
	"github.com/chela/chela/sdk/model"
)

// The hosted providers cannot be called from a test, so this looks at what would be sent.
func TestHostedProvidersGetTheirDialect(t *testing.T) {
	wants := map[string]string{"openai": `"max_completion_tokens":9`, "deepseek": `"reasoning_content":""`, "google": unsignedCall}
	for _, preset := range presets() {
		endpoint, err := url.Parse(preset.BaseURL)
		if err != nil {
			t.Fatal(err)
		}
		c := &modelapi.Call{Endpoint: endpoint, Request: &model.Request{MaxTokens: 9, Messages: []model.Message{
			{Role: model.RoleAssistant, ToolCalls: []model.ToolCall{{ID: "a", Name: "f"}}},
		}}}
		d, err := dialectFor(c)
		if err != nil {
			t.Fatal(err)
		}
		body, err := json.Marshal(chatBody(c, d, 0, &modelapi.Schemas{}))
		if err != nil {
			t.Fatal(err)
		}
		for id, piece := range wants {
			if strings.Contains(string(body), piece) != (id == preset.ID) {
				t.Errorf("%s belongs in requests to %s alone, and %s gets %s", piece, id, preset.ID, body)
			}
		}
	}
}
