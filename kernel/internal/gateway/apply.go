package gateway

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/agent"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/execgate"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/host"
	"github.com/chela/chela/kernel/internal/install"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/kernel/internal/supervisor"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// generation is a config and the plugins that it enables.
type generation struct {
	snap    *config.Snapshot
	plugins []*supervisor.Plugin
	// secrets keeps those of earlier configs: a key that was just replaced may still be valid.
	secrets []string
}

func (g *Gateway) config() *config.Snapshot { return g.current.Load().snap }

func (g *Gateway) modelOf(a *config.Agent) string { return g.harness.Models().Choices(a, "")[0] }

// overridden applies the flags to a config, and keeps what only a restart can change.
func (g *Gateway) overridden(loaded *config.Snapshot) *config.Snapshot {
	snap := *loaded
	if g.options.Override != nil {
		g.options.Override(&snap.Gateway)
	}
	if old := g.current.Load(); old != nil {
		was, now := old.snap.Gateway, &snap.Gateway
		if was.Port != now.Port || was.Bind != now.Bind || was.CustomBindHost != now.CustomBindHost {
			g.log.Warn("a new gateway.port or gateway.bind takes effect after a restart")
			now.Port, now.Bind, now.CustomBindHost = was.Port, was.Bind, was.CustomBindHost
		}
	}
	return &snap
}

// apply puts the config that was loaded last in force, with the plugins that are installed now.
// After an error nothing has changed.
func (g *Gateway) apply() (err error) {
	g.applying.Lock()
	defer g.applying.Unlock()
	old, snap := g.current.Load(), g.overridden(g.live.Current())
	if err := checkAuth(snap.Gateway); err != nil {
		return err
	}
	if snap.Attached, err = sandbox.ReadAttached(snap.Paths); err != nil {
		return err
	}
	next := &generation{snap: snap, secrets: slices.Concat(snap.Secrets(), []string{snap.Gateway.Auth.Token, snap.Gateway.Auth.Password, GeneratedToken(snap.Paths)})}
	if old != nil {
		next.secrets = append(next.secrets, old.secrets...)
	}
	if err := g.mask(next); err != nil {
		return err
	}
	g.log.SetLevel(hclog.LevelFromString(snap.Logging.Level))
	for _, warning := range snap.Warnings {
		if old == nil || !slices.ContainsFunc(old.snap.Warnings, func(w config.Diagnostic) bool { return w.Key == warning.Key && w.Message == warning.Message }) {
			g.log.Warn(warning.String())
		}
	}
	for _, a := range snap.Agents {
		g.logFailure("cannot prepare the workspace of agent "+a.ID, agent.EnsureWorkspace(a))
	}

	// The policy program has its own deadline, and a caller that gives up must not get a plugin refused.
	options := append([]registry.Option{install.PathPolicy(context.Background(), snap, g.options.Version)}, g.options.Registry...)
	next.plugins = g.supervisor.Apply(snap, registry.Resolve(snap, g.options.Bundled, options...))
	models := agent.NewModels(snap, next.plugins)
	next.secrets = append(next.secrets, models.Secrets()...)
	_ = g.mask(next) // The same patterns have just compiled.

	// Hooks go first, so that no call meets a new tool without the new hooks.
	g.hooks.Apply(snap, next.plugins)
	g.scripts.Apply(snap)
	g.decisions.Apply(snap, next.plugins)
	g.gate.Apply(snap, append(g.decisions.Tools(), g.tools(next.plugins)...), next.plugins...)
	g.harness.Apply(models)
	g.current.Store(next)
	g.methods.Apply(next.plugins)
	g.api.SetViews(host.Views(next.plugins))
	g.logFailure("cannot note the secret in force", keepSecret(snap))
	g.announceConfig(snap.Hash())
	for _, a := range snap.Agents {
		if err := models.Warm(a); err != nil {
			g.log.Warn("an agent's model cannot be used", "agent", a.ID, "reason", err)
		}
	}
	if !g.options.Private {
		if old == nil {
			g.delivery.Resume()
		}
		g.delivery.Apply(snap, next.plugins)
	}
	return nil
}

func (g *Gateway) mask(next *generation) error {
	slices.Sort(next.secrets)
	next.secrets = slices.Compact(next.secrets)
	redactor, err := redact.New(next.secrets, next.snap.Logging.RedactPatterns)
	if err != nil {
		return fmt.Errorf("%s: %w", next.snap.Where("logging", "redactPatterns"), err)
	}
	g.redactor.Set(redactor)
	return nil
}

func (g *Gateway) tools(plugins []*supervisor.Plugin) (tools []gate.Tool) {
	for _, p := range plugins {
		if p.Refused != nil {
			continue
		}
		tools = append(tools, g.gate.ToolsOf(p)...)
		if p.Base && p.ID() == execgate.Plugin {
			tools = append(tools, g.exec.Tools()...)
		}
	}
	return tools
}

func (g *Gateway) executor(name string) (pluginv1.ExecutorServiceClient, error) {
	for _, p := range g.current.Load().plugins {
		for _, e := range p.Manifest.Executors {
			if e.Name == name {
				return pluginv1.NewExecutorServiceClient(p), nil
			}
		}
	}
	return nil, fmt.Errorf("no enabled plugin provides the executor %q; see `chela plugins list`", name)
}

// reloaded is told of each edit to the config.
func (g *Gateway) reloaded(next *config.Snapshot, err error) {
	old := g.config()
	if err == nil {
		err = g.apply()
	}
	if err != nil {
		g.log.Error("the edited config cannot be used, so the old one stays in force", "error", err)
		return
	}
	changed, _ := next.Changes(old) // The list only informs the log.
	g.log.Info("config reloaded", "changed", changed)
}

// Reload reads the config and the installed plugins again, and puts them in force.
func (g *Gateway) Reload(ctx context.Context) error {
	if _, err := g.live.Reload(ctx); err != nil {
		return err
	}
	return g.apply()
}
