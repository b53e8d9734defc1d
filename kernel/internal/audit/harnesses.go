package audit

import (
	"encoding/json"
	"fmt"

	"github.com/chela/chela/kernel/internal/registry"
)

// checkHarnesses finds the agent runtimes for which Chela cannot vouch that every action crosses the gate.
func (a *auditor) checkHarnesses() {
	for _, e := range a.plugins {
		var settings struct {
			AppServer struct{ Transport, HomeScope string }
		}
		_ = json.Unmarshal(a.snap.Plugins.Entry(e.ID()).Config, &settings) // Without it, the transport is the default.
		switch transport := settings.AppServer.Transport; {
		case len(e.Manifest.Harnesses) == 0 || e.Disabled != "" || e.Refused != nil:
		case e.Origin != registry.OriginBundled:
			a.add("plugins.harness", Warn, a.snap.Where("plugins", "entries", e.ID()), "A plugin can run agents' turns",
				fmt.Sprintf("%s gets their providers' keys and conversations. What its runtime does by itself is held by its confinement, and not by your policy.", e.ID()),
				fmt.Sprintf("Check its permissions with `chela plugins inspect %s`.", e.ID()))
		case e.ID() == "codex" && transport != "" && transport != "stdio":
			a.add("plugins.codex.attached", Warn, a.snap.Where("plugins", "entries", "codex", "config", "appServer", "transport"), "Codex runs on an app-server that Chela does not start",
				"Any other client of that server can read your agents' threads, and run commands there that no gate sees.",
				"Keep its socket or token to this gateway, or remove appServer.transport.")
		case e.ID() == "codex" && settings.AppServer.HomeScope == "user":
			a.add("plugins.codex.shared_home", Warn, a.snap.Where("plugins", "entries", "codex", "config", "appServer", "homeScope"), "Codex's home is outside the state folder",
				"An agent that can reach it can read every thread, and change the config that Codex starts with.",
				"Remove appServer.homeScope, or keep agents' file tools in the workspace with tools.fs.workspaceOnly.")
		}
	}
}
