// Forbid is a gating plugin that blocks every call with the word "forbidden" in its arguments.
package main

import (
	"bytes"
	"context"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hook"
)

func main() {
	sdk.Serve(sdk.Plugin{ID: "forbid", Version: "1", Provides: []sdk.Capability{
		hook.BeforeToolCall(func(_ context.Context, call *hook.ToolCall) (hook.Verdict, error) {
			if bytes.Contains(call.Params, []byte("forbidden")) {
				return hook.Block("the hook blocks this " + call.Tool), nil
			}
			return hook.Verdict{}, nil
		}),
	}})
}
