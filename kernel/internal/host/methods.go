package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/api"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/delivery"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/supervisor"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/manifest"
)

// Options are what Methods needs.
type Options struct {
	Paths    config.Paths
	Config   func() *config.Snapshot
	Reload   func(context.Context) error
	Plugins  func() []*supervisor.Plugin
	Store    *store.Store
	Gate     *gate.Gate
	Sessions *session.Manager
	Turns    *turn.Runner
	Delivery *delivery.Service
	API      *api.Server
	Log      hclog.Logger
	// Private marks a gateway that serves one command, in which no scheduled work starts.
	Private bool
	// Reapply puts a change to the attached sessions in force, without reading the config again.
	Reapply func() error
}

// Methods serves the methods that plugins call, and passes on those that they add to the operator API.
type Methods struct {
	Options
	table map[string]handler
	seal  func() (*sealer, error)
	ready chan struct{}
	// attaching keeps changes to the attached sessions in order.
	attaching sync.Mutex

	generation atomic.Pointer[generation]

	mu    sync.Mutex
	turns map[string]*delegated
	// groups holds the collectors that have not ended, oldest first.
	groups map[string][]*place
}

type handler func(context.Context, caller, []byte) (any, error)

// NewMethods returns Methods that make their callers wait until Open.
func NewMethods(options Options) *Methods {
	m := &Methods{Options: options, table: map[string]handler{}, ready: make(chan struct{}), turns: map[string]*delegated{}, groups: map[string][]*place{}}
	m.seal = sync.OnceValues(func() (*sealer, error) { return openSealer(options.Paths) })
	handle(m, hostcall.Keep, m.keep)
	handle(m, hostcall.RunTurn, m.runTurn)
	handle(m, hostcall.ReadSwarm, readSwarm)
	handle(m, hostcall.Send, m.send)
	handle(m, hostcall.ListSessions, m.listSessions)
	handle(m, hostcall.ReadSession, m.readSession)
	handle(m, hostcall.ReadConfig, m.readConfig)
	handle(m, hostcall.ProposeConfig, m.proposeConfig)
	m.handleWorkers()
	m.handleOversight()
	return m
}

func handle[Params, Result any](m *Methods, name hostcall.Method[Params, Result], serve func(context.Context, caller, Params) (Result, error)) {
	m.table[string(name)] = func(ctx context.Context, c caller, data []byte) (any, error) {
		var params Params
		if err := json.Unmarshal(data, &params); err != nil {
			return nil, fmt.Errorf("invalid params: %w", err)
		}
		return serve(ctx, c, params)
	}
}

// Open says that the gateway has its first config in force.
func (m *Methods) Open() { close(m.ready) }

func (m *Methods) call(ctx context.Context, plugin *manifest.Manifest, req *pluginv1.CallRequest) (any, error) {
	if !slices.Contains(plugin.Permissions.Methods, req.GetMethod()) {
		return nil, fmt.Errorf("plugin %q does not list %.200q under permissions.methods", plugin.ID, req.GetMethod())
	}
	select {
	case <-m.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c, err := m.identify(plugin.ID, req.GetAuthority())
	if err != nil {
		return nil, err
	}
	if serve, ok := m.table[req.GetMethod()]; ok {
		return serve(ctx, c, req.GetParamsJson())
	}
	// The operator's methods know nothing of senders, so none that changes anything is offered.
	if !c.trusted() {
		return nil, errNotOwner
	}
	return m.API.CallReading(ctx, req.GetMethod(), req.GetParamsJson())
}

func (m *Methods) emit(plugin *manifest.Manifest, req *pluginv1.EmitRequest) error {
	if !plugin.MayEmit(req.GetEvent()) {
		return fmt.Errorf("this plugin's events are named %q, or start with %q", plugin.ID, plugin.ID+".")
	}
	if err := m.API.CheckNamespace(plugin.ID); err != nil {
		return err
	}
	var payload map[string]any
	if len(req.GetPayloadJson()) > 1<<20 || json.Unmarshal(m.Gate.Redactor.Current().JSON(req.GetPayloadJson()), &payload) != nil {
		return errors.New("an event's payload must be a JSON object of at most 1 MiB")
	}
	m.API.Emit(req.GetEvent(), payload)
	return nil
}

// Apply offers the operator API the methods of these plugins, in place of any before.
func (m *Methods) Apply(plugins []*supervisor.Plugin) {
	m.nextGeneration(plugins)
	added := map[string]api.Added{}
	for _, p := range plugins {
		if len(p.Manifest.Methods) == 0 {
			continue
		}
		if err := m.API.CheckNamespace(p.ID()); err != nil {
			m.Log.Warn("a plugin's methods are not served", "plugin", p.ID(), "reason", err)
			continue
		}
		for _, method := range p.Manifest.Methods {
			added[method.Name] = api.Added{Scope: api.Scope(method.Scope), Handle: m.forward(p, method)}
		}
	}
	m.API.SetAdded(added)
}

func (m *Methods) forward(p *supervisor.Plugin, method manifest.Method) api.Handler {
	return func(ctx context.Context, params json.RawMessage) (_ any, err error) {
		request := &pluginv1.CallMethodRequest{Name: method.Name, ParamsJson: params}
		if len(params) == 0 || string(params) == "null" {
			request.ParamsJson = []byte("{}")
		}
		if method.Scope != manifest.ScopeRead {
			run := identity.Run{ID: session.NewID(), Sender: identity.Operator()}
			handle, revoke := m.Gate.Lend(ctx, p.ID(), run)
			defer revoke()
			request.Run = run.Message("")
			request.Run.Handle = handle
		}
		if method.Socket {
			var revoke func()
			if request.Ticket, revoke, err = m.API.IssueTicket(ctx, method.Name, socketOf(p)); err != nil {
				return nil, err
			}
			defer func() {
				if err != nil {
					revoke()
				}
			}()
		}
		resp, err := pluginv1.NewMethodServiceClient(p).CallMethod(ctx, request)
		switch {
		case err != nil:
			return nil, errors.New(p.Sentence(err))
		case resp.GetError() != "":
			return nil, api.Invalid("%s", m.Gate.Redactor.Current().String(resp.GetError()))
		case !json.Valid(resp.GetResultJson()):
			return nil, fmt.Errorf("plugin %q answered with something that is not JSON", p.ID())
		}
		return json.RawMessage(resp.GetResultJson()), nil
	}
}
