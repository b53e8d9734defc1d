// Package gateway wires the kernel's parts together, starts and stops them in order, and applies
// each new config to them. A state folder has at most one gateway, and the gateway serves before
// any plugin is up.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/agent"
	"github.com/chela/chela/kernel/internal/api"
	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/decision"
	"github.com/chela/chela/kernel/internal/delivery"
	"github.com/chela/chela/kernel/internal/execgate"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/host"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/logfile"
	"github.com/chela/chela/kernel/internal/metrics"
	"github.com/chela/chela/kernel/internal/pairing"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/scripthook"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/supervisor"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

// stopGrace is how long each stage of a shutdown may take. A turn that is cut short resumes after the restart.
const stopGrace = 3 * time.Second

// Options say how a gateway runs. Only Paths, Bundled and LogOutput are required.
type Options struct {
	Paths     config.Paths
	Bundled   []registry.Bundled
	Version   string
	LogOutput io.Writer
	// Registry is passed to every registry.Resolve.
	Registry []registry.Option
	// Override changes the gateway section of each config, as flags do.
	Override func(*config.Gateway)
	// Unconfigured starts even if there is no config file, or gateway.mode is not "local".
	Unconfigured bool
	// Private serves one command: it connects no channel, and leaves the inbox and outbox alone.
	Private bool
}

// Gateway is a running gateway.
type Gateway struct {
	options   Options
	log       hclog.Logger
	url       string
	startedAt time.Time
	ready     atomic.Bool
	// undo stops what has been started, last first.
	undo []func(context.Context)

	live *config.Live
	// applying keeps reloads in order.
	applying sync.Mutex
	current  atomic.Pointer[generation]

	counts     metrics.Set
	redactor   *redact.Live
	store      *store.Store
	ledger     *ledger.Ledger
	supervisor *supervisor.Supervisor
	hooks      *hook.Runner
	scripts    *scripthook.Runner
	approvals  *approval.Broker
	gate       *gate.Gate
	exec       *execgate.Gate
	decisions  *decision.Runtime
	harness    *agent.Harness
	sessions   *session.Manager
	turns      *turn.Runner
	delivery   *delivery.Service
	api        *api.Server
	methods    *host.Methods
}

// Start returns a gateway that is listening. Its plugins may still be starting.
func Start(ctx context.Context, options Options) (_ *Gateway, err error) {
	var deriving sync.WaitGroup
	defer deriving.Wait()
	options.Bundled = registry.Derive(options.Bundled, &deriving)
	g := &Gateway{options: options, startedAt: time.Now(), redactor: redact.NewLive()}
	g.log = hclog.New(&hclog.LoggerOptions{Output: g.redactor.Writer(logOutput{g, logfile.NewWriter(options.Paths.State)})})
	defer func() {
		if err != nil {
			g.logFailedStart(err)
			g.Stop()
		}
	}()
	snap, err := config.Load(ctx, options.Paths, config.Options{MissingOK: options.Unconfigured, IsBasePlugin: registry.IsBase(options.Bundled)})
	if err != nil {
		return nil, err
	}
	if snap.Gateway.Mode != "local" && !options.Unconfigured {
		return nil, fmt.Errorf("%s does not say that a gateway may run here; run `chela config set gateway.mode local`, or pass --allow-unconfigured", options.Paths.Config)
	}
	release, err := claim(options.Paths)
	if err != nil {
		return nil, err
	}
	g.onStop(func(context.Context) { release() })
	g.live = config.NewLive(snap)
	listener, err := listen(g.overridden(snap).Gateway)
	if err != nil {
		return nil, err
	}
	g.onStop(func(context.Context) { listener.Close() })
	if err := g.assemble(ctx); err != nil {
		return nil, err
	}
	if err := g.apply(); err != nil {
		return nil, err
	}
	return g, g.serve(listener)
}

// URL returns the address of the API, as a client on this host would write it.
func (g *Gateway) URL() string { return g.url }

func (g *Gateway) onStop(undo func(context.Context)) { g.undo = append(g.undo, undo) }

// Stop shuts the gateway down and waits for everything that it started.
func (g *Gateway) Stop() {
	g.ready.Store(false)
	for i := len(g.undo) - 1; i >= 0; i-- {
		ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
		g.undo[i](ctx)
		cancel()
	}
	g.undo = nil
}

func (g *Gateway) logFailure(what string, err error) {
	if err != nil {
		g.log.Error(what, "error", err)
	}
}

// assemble builds the parts, each after those that it must not outlive.
func (g *Gateway) assemble(ctx context.Context) (err error) {
	paths := g.options.Paths
	token, err := ensureToken(paths)
	if err != nil {
		return err
	}
	if g.store, err = store.Open(ctx, paths.State); err != nil {
		return err
	}
	g.onStop(func(context.Context) { g.logFailure("cannot close the database", g.store.Close()) })
	if g.ledger, err = ledger.Open(ctx, g.store, paths); err != nil {
		return err
	}
	g.ledger.RedactWith(g.redactor)
	g.onStop(func(context.Context) { g.logFailure("cannot sign the ledger", g.ledger.Close()) })

	g.supervisor, err = supervisor.New(supervisor.Options{
		Paths: paths, Log: g.log, Redact: func(text string) string { return g.redactor.Current().String(text) },
		Host: func(p *supervisor.Plugin) pluginv1.HostServiceServer {
			return &host.Service{Manifest: p.Manifest, Gate: g.gate, Delivery: g.delivery, Methods: g.methods}
		},
	})
	if err != nil {
		return err
	}
	g.onStop(func(ctx context.Context) { g.logFailure("plugins had to be killed", g.supervisor.Close(ctx)) })
	g.hooks, g.scripts, g.exec = hook.NewRunner(g.log), scripthook.New(g.log), execgate.New(g.executor, g.redactor)
	g.onStop(func(ctx context.Context) {
		g.exec.Close()
		g.hooks.Close(ctx)
		g.scripts.Close(ctx)
	})

	g.approvals = approval.NewBroker(g.store, g.ledger, g.redactor, audience{g})
	g.gate = &gate.Gate{Store: g.store, Ledger: g.ledger, Hooks: g.hooks, Approvals: g.approvals, Redactor: g.redactor, Log: g.log, Metrics: &g.counts}
	g.onStop(func(context.Context) { g.gate.Close() })
	g.decisions = decision.New(g.log, g.supervisor.Reload)
	g.onStop(func(context.Context) { g.decisions.Close() })
	g.harness = &agent.Harness{Gate: g.gate, Decisions: g.decisions, Hooks: g.hooks, Scripts: g.scripts, Store: g.store, Redactor: g.redactor, Log: g.log}
	g.sessions = session.NewManager(g.store, g.redactor, paths.State, g.log)
	g.turns = &turn.Runner{Config: g.config, Store: g.store, Hooks: g.hooks, Scripts: g.scripts, Harness: g.harness, Redactor: g.redactor, Log: g.log, Metrics: &g.counts}
	g.api = api.New(api.Options{Config: g.config, Token: token, Version: g.options.Version, Log: g.log, Backend: backend{g}, Metrics: g.metricsPage})
	g.addMethods()
	g.delivery, err = delivery.Open(ctx, delivery.Options{
		Config: g.config, Store: g.store, Sessions: g.sessions, Turns: g.turns, Approvals: g.approvals, Pairing: pairing.Book{Store: g.store, Ledger: g.ledger},
		Hooks: g.hooks, Scripts: g.scripts, Redactor: g.redactor, ModelOf: g.modelOf, Abandon: g.gate.Abandon, Publish: g.api.Publish, Log: g.log,
	})
	if err == nil {
		g.onStop(g.delivery.Close)
	}
	g.methods = host.NewMethods(host.Options{
		Paths: paths, Config: g.config, Reload: g.Reload, Store: g.store, Gate: g.gate, Sessions: g.sessions, Turns: g.turns, Delivery: g.delivery, API: g.api, Log: g.log,
		Private: g.options.Private, Reapply: g.apply, Plugins: func() []*supervisor.Plugin { return g.current.Load().plugins },
	})
	return err
}

func (g *Gateway) serve(listener net.Listener) error {
	var tasks sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	tasks.Go(func() { g.logFailure("the API has stopped", g.api.Serve(listener)) })
	tasks.Go(func() { g.ledger.Run(ctx) })
	tasks.Go(func() { g.keepBounded(ctx) })
	tasks.Go(func() {
		if err := g.live.Watch(ctx, g.reloaded); !errors.Is(err, context.Canceled) {
			g.logFailure("cannot watch the config, so edits need a restart", err)
		}
	})
	g.onStop(func(ctx context.Context) {
		cancel()
		g.sessions.Close(ctx)
		_ = g.api.Close(ctx) // It cancels the requests that outlast ctx.
		tasks.Wait()
		g.announceEvent(manifest.GatewayStop, "shutdown")
		g.log.Info("stopped")
	})
	g.url = localURL(listener.Addr())
	g.ready.Store(true)
	g.methods.Open()
	g.announceEvent(manifest.GatewayStart, "startup")
	g.log.Info("listening", "url", g.url, "config", g.options.Paths.Config)
	return announce(g.options.Paths, g.url)
}

func (g *Gateway) announceEvent(event manifest.Event, action string) {
	g.hooks.Observe(event, identity.Run{}, hook.Event{})
	g.scripts.Emit(scripthook.Event{Type: "gateway", Action: action})
}

// audience shows approval requests to operators' clients and to chats.
type audience struct{ *Gateway }

func (a audience) Requested(p approval.Pending) {
	a.log.Info("a call waits for approval; see `chela approvals pending`", "id", p.ID, "tool", p.Tool, "sender", p.Requester.String())
	a.api.ApprovalRequested(p)
	a.delivery.Requested(p)
}

func (a audience) Resolved(p approval.Pending, answer approval.Answer) {
	a.api.ApprovalResolved(p, answer)
}

func (a audience) Attended(run identity.Run) bool {
	return a.api.HasApprover() || a.delivery.Attended(run)
}
