package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestLimitsOfAServer(t *testing.T) {
	crowded, wordy := mcp.NewServer(&mcp.Implementation{Name: "crowded"}, nil), peer()
	for i := range 5001 {
		add(crowded, fmt.Sprint("t", i), func(context.Context, string) string { return "" })
	}
	anything := map[string]any{"type": "object"}
	picture := func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{MIMEType: "image/png", Data: make([]byte, 5<<20+1)}}}, nil
	}
	wordy.AddTool(&mcp.Tool{Name: "long", Description: strings.Repeat("x", 128<<10), InputSchema: anything}, picture)
	wordy.AddTool(&mcp.Tool{Name: "picture", InputSchema: anything}, picture)
	h := start(t, map[string]settings{"crowded": {URL: listen(t, streamable(crowded))}, "wordy": {URL: listen(t, streamable(wordy))}})
	if got := names(t, h); !slices.Equal(got, []string{"wordy__echo", "wordy__picture"}) {
		t.Errorf("the tools are %.10q", got)
	}
	if result, err := h.CallTool(t.Context(), "wordy__picture", `{}`); err != nil || len(result.Images) > 0 || !strings.Contains(result.Text, "image/png") {
		t.Errorf("got %q with %d images, %v", result.Text, len(result.Images), err)
	}
}
