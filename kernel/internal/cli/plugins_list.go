package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/install"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/supervisor"
	"github.com/chela/chela/sdk/manifest"
)

func init() { registerPlugins(newPluginsListCommand, newPluginsInspectCommand) }

func newPluginsListCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List plugins with their state, pid, memory, restarts and last error",
		Long:    "Asks the running gateway. Without one, it shows which plugins could run.",
		Example: "  chela plugins list\n  chela plugins list --json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return app.listPlugins(cmd.Context()) },
	}
	app.addClientFlags(cmd)
	return cmd
}

func newPluginsInspectCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "inspect ID",
		Aliases:           []string{"info"},
		Short:             "Show what a plugin provides, what it may reach, and how it is confined",
		Example:           "  chela plugins inspect telegram",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: app.completePluginID,
		RunE:              func(cmd *cobra.Command, args []string) error { return app.inspectPlugin(cmd.Context(), args[0]) },
	}
	app.addClientFlags(cmd)
	return cmd
}

func (a *app) completePluginID(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	if snap, err := a.config(cmd.Context()); err == nil && len(args) == 0 {
		for _, e := range registry.Resolve(snap, a.bundled) {
			ids = append(ids, redact.Visible(e.ID()))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

type pluginList struct {
	// Live is false when no gateway runs, and the states come from the files alone.
	Live    bool                `json:"live"`
	Plugins []supervisor.Status `json:"plugins"`
}

func (a *app) pluginStatuses(ctx context.Context) (pluginList, error) {
	list := pluginList{Live: true}
	if err := a.call(ctx, "plugins.list", struct{}{}, &list); !errors.Is(err, errNoGateway) {
		return list, err
	}
	snap, err := a.config(ctx)
	if err != nil {
		return list, err
	}
	entries := registry.Resolve(snap, a.bundled, install.PathPolicy(ctx, snap, version()))
	for _, e := range entries {
		if e.Disabled == "" && e.Refused == nil {
			e.Refused = e.Verify() // A gateway would find this out when it launched the plugin.
		}
	}
	return pluginList{Plugins: supervisor.StaticStatus(snap, entries)}, nil
}

func (a *app) listPlugins(ctx context.Context) error {
	list, err := a.pluginStatuses(ctx)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(list)
	}
	var rows [][]string
	var notes strings.Builder
	for _, p := range list.Plugins {
		pid, memory := "-", "-"
		if p.PID != 0 {
			pid, memory = fmt.Sprint(p.PID), mebibytes(p.MemoryBytes)
		}
		rows = append(rows, []string{p.ID, cmp.Or(p.Version, "-"), string(p.Origin), string(p.State), pid, memory, fmt.Sprint(p.Restarts), cmp.Or(p.Reason, p.LastError)})
		if p.Blocking {
			fmt.Fprintf(&notes, "\n%s %s.\n", redact.Visible(p.ID), blockingNote)
		}
	}
	if !list.Live {
		notes.WriteString("\nNo gateway is running, so no plugin is either.\n")
	}
	if err := a.printTable([]string{"ID", "VERSION", "ORIGIN", "STATE", "PID", "MEMORY", "RESTARTS", "REASON OR LAST ERROR"}, rows); err != nil {
		return err
	}
	_, err = fmt.Fprint(a.stdout, notes.String())
	return err
}

const blockingNote = "cannot run, so the calls that it would judge are blocked until it is fixed or disabled"

func mebibytes(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }

func (a *app) inspectPlugin(ctx context.Context, id string) error {
	list, err := a.pluginStatuses(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(list.Plugins, func(p supervisor.Status) bool { return p.ID == id })
	if i < 0 {
		return fmt.Errorf("there is no plugin %q; see `chela plugins list`", id)
	}
	p := list.Plugins[i]
	if a.json {
		return a.printJSON(p)
	}
	var out strings.Builder
	section := func(title string, fields fieldList) {
		if len(fields) > 0 {
			fmt.Fprintf(&out, "%s\n%s\n", redact.Visible(title), fields)
		}
	}
	m := cmp.Or(p.Manifest, &manifest.Manifest{})
	section(strings.TrimSuffix(strings.TrimSpace(p.ID+" "+p.Version)+": "+m.Description, ": "), stateFields(p, list.Live))
	section("Provides", capabilityFields(m))
	if m.Protocol != 0 {
		section("Permissions", permissionFields(m.Permissions, p.Ports))
		section("Confinement", confinementFields(p))
	}
	var log fieldList
	for _, line := range p.Log {
		log.add(line.Time.Local().Format(time.TimeOnly)+" "+line.Level, line.Text)
	}
	section("Recent log", log)
	_, err = fmt.Fprint(a.stdout, strings.TrimSuffix(out.String(), "\n"))
	return err
}

// fieldList is labelled values, which print aligned.
type fieldList [][2]string

func (f *fieldList) add(label string, values ...string) {
	if value := strings.Join(values, ", "); value != "" {
		*f = append(*f, [2]string{label, value})
	}
}

func (f fieldList) String() string {
	var out strings.Builder
	for _, field := range f {
		fmt.Fprintf(&out, "  %-17s %s\n", redact.Visible(field[0]), redact.Visible(field[1]))
	}
	return out.String()
}

func stateFields(p supervisor.Status, live bool) (f fieldList) {
	if live {
		f.add("state", string(p.State))
		f.add("restarts", fmt.Sprint(p.Restarts))
	} else {
		f.add("state", string(p.State)+" (no gateway is running)")
	}
	f.add("reason", p.Reason)
	f.add("last error", p.LastError)
	if p.Blocking {
		f.add("blocking", "it "+blockingNote)
	}
	if p.PID != 0 {
		f.add("process", fmt.Sprint("pid ", p.PID), mebibytes(p.MemoryBytes), "since "+p.StartedAt.Local().Format(time.DateTime))
	}
	if !p.RetryAt.IsZero() {
		f.add("next attempt", p.RetryAt.Local().Format(time.DateTime))
	}
	f.add("origin", string(p.Origin))
	f.add("source", p.Source)
	f.add("signed by", p.Signer)
	f.add("folder", p.Dir)
	return f
}

func capabilityFields(m *manifest.Manifest) (f fieldList) {
	var tools []string
	for _, t := range m.Tools {
		tools = append(tools, t.Name)
	}
	if m.Discovery != nil {
		tools = append(tools, m.Discovery.Prefix+"__*")
	}
	f.add("tools", tools...)
	for _, h := range m.Hooks {
		details := []string{string(h.Event)}
		if len(h.Tools) > 0 {
			details[0] += " on " + strings.Join(h.Tools, " ")
		}
		if h.Priority != 0 {
			details = append(details, fmt.Sprint("priority ", h.Priority))
		}
		if h.Final {
			details = append(details, "final")
		}
		f.add("hook", details...)
	}
	if m.Channel != nil {
		f.add("channel", m.Channel.ID)
	}
	for _, api := range m.Models {
		var presets []string
		for _, preset := range api.Presets {
			presets = append(presets, preset.ID)
		}
		f.add("model API", api.API)
		f.add("providers", presets...)
	}
	for _, e := range m.Executors {
		f.add("executor", e.Name)
	}
	for _, w := range m.WorkerProviders {
		f.add("worker provider", w.ID)
	}
	for _, d := range m.Decisions {
		f.add("Decision provider", d.ID)
		f.add("Decision models", d.Models...)
	}
	for _, h := range m.Harnesses {
		f.add("harness", h.ID)
	}
	if m.CodeRuntime != nil {
		f.add("code runtime", m.CodeRuntime.Language)
	}
	for _, method := range m.Methods {
		f.add("API method", method.Name)
	}
	if m.Background {
		f.add("background work", "yes")
	}
	return f
}

// permissionFields takes the ports that the permissions come to under the config, if known.
func permissionFields(asked manifest.Permissions, ports []int) (f fieldList) {
	numbers := func(list []int) []string { return strings.Fields(strings.Trim(fmt.Sprint(list), "[]")) }
	if len(ports) == 0 {
		ports = asked.Connect
	}
	f.add("own data folder", "write")
	f.add("workspaces", asked.Workspace)
	f.add("read", asked.Read...)
	f.add("write", asked.Write...)
	if asked.ConnectAny {
		f.add("connect to ports", "any")
	} else {
		f.add("connect to ports", numbers(ports)...)
	}
	if asked.ConnectConfigured {
		f.add("ports follow", "the URLs in its settings")
	}
	f.add("listen on ports", numbers(asked.Listen)...)
	if asked.Exec {
		f.add("run programs", "yes")
	}
	f.add("environment", asked.Env...)
	f.add("call tools", asked.Tools...)
	f.add("call methods", asked.Methods...)
	return f
}

func confinementFields(p supervisor.Status) (f fieldList) {
	if p.Unconfined != "" {
		return fieldList{{"none", p.Unconfined}}
	}
	for _, g := range p.Confinement {
		if g.Enforced {
			f.add(g.Name, "enforced: it "+g.Promise)
		} else {
			f.add(g.Name, "NOT enforced: needs "+g.Needs)
		}
	}
	return f
}
