// Package codex runs agents' turns on OpenAI's Codex app-server.
//
// Codex drives the model and does nothing else. It is given no environment on the host, and its own
// web search, MCP servers, hooks and subagents are off. Its shell and patch tools, where it has them,
// lead to an exec-server that turns each use into a call through the gate. So every mode of Codex's
// can only add to what the gateway asks or refuses.
//
// Each turn has a connection, and with stdio a process, of its own. A thread is a cache of the
// session's transcript, and is rebuilt from it whenever the two may differ. It is deleted when
// its session ends.
package codex

import (
	"context"
	"time"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/harness"
	"github.com/chela/chela/sdk/hook"
	"github.com/chela/chela/sdk/manifest"
)

const version = "0.1.0"

// Plugin returns the Codex harness.
func Plugin() sdk.Plugin {
	config := new(settings)
	var threads *threadStore
	return sdk.Plugin{
		ID:          "codex",
		Version:     version,
		Description: "Runs agents' turns on the Codex app-server",
		Config:      config,
		Permissions: sdk.Permissions{Exec: true, ConnectAny: true, Env: []string{"CODEX_HOME"}},
		Init: func(ctx context.Context) error {
			host := sdk.HostFrom(ctx)
			for _, key := range config.ignored() {
				host.Log().Warn("this key of OpenClaw's has no effect", "key", "plugins.entries.codex.config."+key)
			}
			threads = newThreadStore(host.DataDir())
			return config.resolve()
		},
		Provides: []sdk.Capability{
			harness.New("codex", func(ctx context.Context, turn *harness.Turn) error {
				return runTurn(ctx, config, threads, turn)
			}, harness.DefaultFor("openai")),
			hook.On(manifest.SessionEnd, func(ctx context.Context, e *hook.Event) error {
				return threads.forget(ctx, &config.AppServer, e.Run)
			}, hook.Timeout(time.Minute)),
		},
	}
}
