package sandbox

import (
	"os"
	"path/filepath"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
)

// RemoveScratch deletes the folder that a session has to itself under sandbox.scope "session", if any.
func RemoveScratch(paths config.Paths, agentID, sessionKey string) error {
	agent := &config.Agent{ID: agentID}
	agent.Sandbox.Scope = "session"
	return os.RemoveAll(filepath.Join(paths.State, "sandboxes", scopeKey(agent, identity.Run{SessionKey: sessionKey})))
}
