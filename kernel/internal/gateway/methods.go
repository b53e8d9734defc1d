package gateway

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/chela/chela/kernel/internal/api"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/install"
	"github.com/chela/chela/kernel/internal/registry"
)

type (
	object   = map[string]any
	noParams struct{}

	pluginParams struct {
		ID string `json:"id"`
	}
	usageParams struct {
		AgentID string `json:"agentId"`
		Days    int    `json:"days"`
	}
	sendParams struct {
		Channel   string `json:"channel"`
		AccountID string `json:"accountId"`
		To        string `json:"to"`
		ThreadID  string `json:"threadId"`
		Message   string `json:"message"`
	}
)

// addMethods serves the operator methods that are about the gateway's own parts.
func (g *Gateway) addMethods() {
	g.addConfigMethods()
	g.addLedgerMethods()
	g.addAccessMethods()
	g.api.Handle("status", api.Read, api.Typed(g.status))
	g.api.Handle("channels.status", api.Read, api.Typed(func(context.Context, noParams) (any, error) {
		return object{"accounts": g.delivery.Accounts()}, nil
	}))
	g.api.Handle("usage.cost", api.Read, api.Typed(func(ctx context.Context, p usageParams) (any, error) {
		if err := g.store.Write(); err != nil {
			return nil, err
		}
		rows, err := g.store.Spendings(ctx, p.AgentID, cmp.Or(p.Days, 30))
		return object{"usage": rows}, err
	}))
	g.api.Handle("sessions.cleanup", api.Admin, api.Typed(func(ctx context.Context, p cleanupParams) (any, error) {
		return g.cleanUp(ctx, p, time.Now())
	}))
	g.api.Handle("logs.tail", api.Read, api.Typed(g.tailLog))
	g.api.Handle("send", api.Write, api.Typed(g.send))
	g.api.Handle("plugins.list", api.Read, api.Typed(func(context.Context, noParams) (any, error) {
		return object{"plugins": g.supervisor.Status()}, nil
	}))
	g.api.Handle("plugins.logs", api.Read, api.Typed(func(_ context.Context, p pluginParams) (any, error) {
		return object{"lines": g.supervisor.Log(p.ID)}, nil
	}))
	g.api.Handle("plugins.reload", api.Admin, api.Typed(func(ctx context.Context, p pluginParams) (any, error) {
		return object{"ok": true}, g.ReloadPlugin(ctx, p.ID)
	}))
	g.api.Handle("plugins.try", api.Admin, api.Typed(g.tryPlugin))
	g.api.Handle("hooks.probe", api.Admin, api.Typed(func(ctx context.Context, _ noParams) (any, error) {
		return object{"hooks": g.gate.ProbeHooks(ctx)}, nil
	}))
}

// ReloadPlugin is Reload, and then restarts one plugin, unless id is empty, and waits for it.
func (g *Gateway) ReloadPlugin(ctx context.Context, id string) error {
	err := g.Reload(ctx)
	if err == nil && id != "" {
		err = g.supervisor.Reload(ctx, id)
	}
	if err != nil {
		return errors.New(g.redactor.Current().String(err.Error()))
	}
	return nil
}

// tryPlugin reads the config afresh, as the reload that follows a good trial will.
func (g *Gateway) tryPlugin(ctx context.Context, trial install.Trial) (any, error) {
	snap, err := config.Load(ctx, g.options.Paths, config.Options{MissingOK: g.options.Unconfigured, IsBasePlugin: registry.IsBase(g.options.Bundled)})
	if err == nil && len(registry.Staged(g.options.Paths, trial.ID, trial.Folder).Manifest.Methods) > 0 {
		err = g.api.CheckNamespace(trial.ID)
	}
	if err == nil {
		err = trial.Run(ctx, g.supervisor, snap, g.options.Bundled)
	}
	if err != nil {
		return nil, api.Invalid("%s", g.redactor.Current().String(err.Error()))
	}
	return object{"ok": true}, nil
}

func (g *Gateway) status(context.Context, noParams) (any, error) {
	snap, models, plugins := g.config(), object{}, object{}
	for _, a := range snap.Agents {
		models[a.ID] = g.modelOf(a)
	}
	for _, p := range g.supervisor.Status() {
		plugins[p.ID] = p.State
	}
	var database string
	if err := g.store.Health(); err != nil {
		database = err.Error()
	}
	return object{
		"version": g.options.Version, "pid": os.Getpid(), "url": g.url, "uptimeMs": time.Since(g.startedAt).Milliseconds(),
		"config": snap.Paths.Config, "configHash": snap.Hash(), "models": models, "plugins": plugins,
		"channels": g.delivery.Accounts(), "pendingApprovals": len(g.approvals.List()), "databaseError": database,
	}, nil
}

func (g *Gateway) send(_ context.Context, p sendParams) (any, error) {
	if p.Channel == "" || p.To == "" || p.Message == "" {
		return nil, api.Invalid("send needs channel, to and message")
	}
	to := identity.Conversation{Channel: p.Channel, Account: p.AccountID, Kind: identity.Direct, ID: p.To, Thread: p.ThreadID}
	return object{"ok": true}, g.delivery.Send(to, p.Message)
}
