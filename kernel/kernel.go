// Package kernel is Chela without any plugin: config, sessions, the gate and its record, and the
// command line. A program joins it with the plugins that it bundles.
package kernel

import (
	"os"

	"github.com/chela/chela/kernel/internal/cli"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/supervisor"
	"github.com/chela/chela/sdk"
)

// Bundled is a plugin that is compiled into the program. It still runs in a process of its own.
type Bundled struct {
	Plugin func() sdk.Plugin
	// Base plugins load unless plugins.deny names them. Others also obey plugins.allow.
	Base bool
	// Trusted plugins are not confined, since their job is to reach the host.
	Trusted bool
	// OptIn plugins are off until plugins.entries.<id>.enabled is true.
	OptIn bool
}

// Main runs the chela command, or the one plugin that this process was started for, and exits.
func Main(plugins ...Bundled) {
	bundled := make([]registry.Bundled, len(plugins))
	for i, p := range plugins {
		bundled[i] = registry.Bundled{Plugin: p.Plugin, Base: p.Base, Trusted: p.Trusted, OptIn: p.OptIn}
	}
	supervisor.RunChild(bundled)
	os.Exit(cli.Main(os.Args[1:], bundled))
}
