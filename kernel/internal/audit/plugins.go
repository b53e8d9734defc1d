package audit

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/confine"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/scripthook"
	"github.com/chela/chela/kernel/internal/supervisor"
)

// foreignPlugins lists the enabled plugins whose code did not come with the gateway.
func (a *auditor) foreignPlugins() (ids []string) {
	for _, e := range a.plugins {
		if e.Dir != "" && e.Disabled == "" {
			ids = append(ids, e.ID())
		}
	}
	return ids
}

func (a *auditor) checkPlugins() {
	if ids := a.foreignPlugins(); len(ids) > 0 && len(a.snap.Plugins.Allow) == 0 {
		a.add("plugins.extensions_no_allowlist", Warn, a.snap.Where("plugins"), "Plugins load without an allowlist",
			"plugins.allow is not set, so whatever is installed may run: "+strings.Join(ids, ", ")+".", "List the plugins that you trust in plugins.allow, your channels included.")
	}
	for i, status := range supervisor.StaticStatus(a.snap, a.plugins) {
		a.checkPlugin(a.plugins[i], status)
	}
	a.checkViews()
	a.checkHarnesses()
	a.checkConfinement(confine.Guarantees())
	for _, hook := range scripthook.Discover(a.snap) {
		if hook.Status == scripthook.Changed {
			a.add("hooks.internal.changed", Warn, a.snap.Where("hooks", "internal", "entries", hook.Key), "A workspace hook is not the one that you enabled",
				fmt.Sprintf("%s does not match its pinned digest, so it does not run. An agent can write there.", hook.Dir),
				fmt.Sprintf("Read its files. If they are right, run `chela hooks enable %s`.", hook.Name))
		}
	}
}

func (a *auditor) checkPlugin(e *registry.Entry, status supervisor.Status) {
	where := a.snap.Where("plugins", "entries", e.ID())
	if err := e.Verify(); err != nil {
		a.add("plugins.files_changed", Critical, where, "An installed plugin's files have changed",
			fmt.Sprintf("%s is not launched: %v.", e.ID(), err), fmt.Sprintf("Find out what wrote to %s, then install the plugin again.", e.Dir))
		if e.Disabled == "" && e.Manifest.Gates() {
			status.Blocking, status.Reason = true, cmp.Or(status.Reason, "its files have changed")
		}
	}
	if status.Blocking {
		a.add("plugins.gate_refused", Warn, where, "A gating plugin cannot run, so the calls that it would judge are blocked",
			fmt.Sprintf("%s is refused: %s.", e.ID(), status.Reason), fmt.Sprintf("Repair it, or accept calls without it: `chela plugins disable %s`.", e.ID()))
	}
}

func (a *auditor) checkViews() {
	ui := a.snap.Gateway.ControlUI
	for _, e := range a.plugins {
		if ui.Enabled && ui.Experimental.CustomPlugins && e.Origin != registry.OriginBundled && e.Disabled == "" && e.Refused == nil && e.Manifest.View != nil {
			a.add("plugins.custom_view", Warn, a.snap.Where("gateway", "controlUi", "experimental", "customPlugins"), "A plugin's code runs in the Control UI",
				fmt.Sprintf("The view of %s can do all that you can there, whatever its permissions say.", e.ID()),
				"Unless you trust it as an owner, run `chela labs off custom-plugin-ui`.")
		}
	}
}

// checkConfinement warns only when a missing guarantee would have held someone else's code.
func (a *auditor) checkConfinement(guarantees []confine.Guarantee) {
	severity, affected := Info, "Only bundled plugins are enabled."
	if ids := a.foreignPlugins(); len(ids) > 0 {
		severity, affected = Warn, "Enabled plugins that are not bundled: "+strings.Join(ids, ", ")+"."
	}
	for _, g := range guarantees {
		if !g.Enforced {
			a.add("plugins.confinement."+g.Name, severity, config.Position{}, fmt.Sprintf("This system cannot give the %q guarantee", g.Name),
				fmt.Sprintf("Nothing ensures that a plugin %s. %s", g.Promise, affected),
				fmt.Sprintf("Run on a kernel with %s. To launch no confined plugin without it, name it in plugins.requireConfinement.", g.Needs))
		}
	}
}
