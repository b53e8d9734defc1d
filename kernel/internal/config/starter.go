package config

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/chela/chela/kernel/internal/durable"
)

const starter = `// Chela's config, in JSON5. A running gateway applies each change as you save it.
// Check it with "chela config validate"; "chela config schema" lists every key.
{
  gateway: {
    mode: "local",
    // Only programs on this machine can connect, and they need the token.
    bind: "loopback",
    auth: { mode: "token", token: "%s" },
    // If a reverse proxy fronts the gateway, list its address here.
    trustedProxies: [],
    // Serves /v1/chat/completions and /v1/models to OpenAI clients.
    http: { endpoints: { chatCompletions: { enabled: true } } },
  },

  tools: {
    // File tools stay inside the agent's workspace.
    fs: { workspaceOnly: true },
    exec: {
      // A command runs only if it is on the allowlist, or you approve it.
      security: "allowlist",
      ask: "on-miss",
      // Inline code, such as python -c, always needs approval.
      strictInlineEval: true,
    },
  },

  // To connect a model, run "chela onboard", or name it here. Keep the key in .env, beside this file.
  // models: { providers: { openai: { baseUrl: "https://api.openai.com/v1", apiKey: "${OPENAI_API_KEY}" } } },
  // agents: { defaults: { model: "openai/MODEL" } },

  // To answer on Telegram:
  // channels: { telegram: { botToken: "${TELEGRAM_BOT_TOKEN}", dmPolicy: "allowlist", allowFrom: ["YOUR_USER_ID"] } },
}
`

// EnsureDefault creates the starter config if there is none.
func EnsureDefault(paths Paths) (created bool, err error) {
	if _, err := os.Lstat(paths.Config); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if err := errors.Join(os.MkdirAll(paths.State, 0o700), os.MkdirAll(filepath.Dir(paths.Config), 0o700)); err != nil {
		return false, fmt.Errorf("cannot create the state folder: %w", err)
	}
	token := make([]byte, 24)
	_, _ = rand.Read(token) // never fails
	staged, err := durable.Stage(paths.Config, fmt.Appendf(nil, starter, hex.EncodeToString(token)), durable.Private)
	if err != nil {
		return false, err
	}
	defer os.Remove(staged)
	// Unlike a rename, a link fails when another process has created the config meanwhile.
	if err := os.Link(staged, paths.Config); errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("cannot create the config: %w", err)
	}
	return true, durable.SyncDir(filepath.Dir(paths.Config))
}
