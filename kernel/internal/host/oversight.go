package host

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/audit"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/supervisor"
	"github.com/chela/chela/sdk/hostcall"
)

const maxWaitSeconds = 300

// generation is the plugins of one Apply.
type generation struct {
	number   int64
	plugins  []*registry.Entry
	replaced chan struct{}
}

func (m *Methods) nextGeneration(plugins []*supervisor.Plugin) {
	next := &generation{number: 1, replaced: make(chan struct{})}
	for _, p := range plugins {
		next.plugins = append(next.plugins, p.Entry)
	}
	if old := m.generation.Load(); old != nil {
		next.number += old.number
		defer close(old.replaced)
	}
	m.generation.Store(next)
}

func (m *Methods) handleOversight() {
	handleTrusted(m, hostcall.FollowLedger, m.followLedger)
	handleTrusted(m, hostcall.CheckLedger, m.checkLedger)
	handleTrusted(m, hostcall.ListGrants, m.listGrants)
	handleTrusted(m, hostcall.EndGrant, m.endGrant)
	handleTrusted(m, hostcall.ReadInventory, m.readInventory)
}

func handleTrusted[Params, Result any](m *Methods, name hostcall.Method[Params, Result], serve func(context.Context, caller, Params) (Result, error)) {
	handle(m, name, func(ctx context.Context, c caller, params Params) (none Result, _ error) {
		if !c.trusted() {
			return none, errNotOwner
		}
		return serve(ctx, c, params)
	})
}

func waitOf(seconds int) time.Duration {
	return time.Duration(min(max(seconds, 0), maxWaitSeconds)) * time.Second
}

func (m *Methods) followLedger(ctx context.Context, c caller, q hostcall.LedgerCursor) (page hostcall.LedgerPage, err error) {
	page.Lines, page.Head, err = m.Gate.Ledger.Next(ctx, c.plugin, q.After, waitOf(q.WaitSeconds))
	return page, err
}

func (m *Methods) checkLedger(ctx context.Context, _ caller, _ hostcall.None) (hostcall.LedgerCheck, error) {
	_, err := m.Gate.Ledger.Verify(ctx, ledger.Expect{})
	if fault, ok := errors.AsType[*ledger.Fault](err); ok {
		return hostcall.LedgerCheck{Fault: fault}, nil
	}
	return hostcall.LedgerCheck{}, err
}

func (m *Methods) listGrants(ctx context.Context, _ caller, _ hostcall.None) (list []hostcall.Grant, _ error) {
	grants, err := m.Store.Grants(ctx)
	for _, g := range grants {
		list = append(list, hostcall.Grant{
			ID: g.ID, AgentID: g.AgentID, Tool: g.Tool, Source: g.Source, Request: fmt.Sprintf("%.2000s", g.Request), Broad: g.Broad,
			RequestedBy: g.RequestedBy, GrantedBy: g.GrantedBy, GrantedAt: g.GrantedAt, ExpiresAt: g.ExpiresAt, LastUsedAt: g.LastUsedAt, Uses: g.Uses,
		})
	}
	return list, err
}

func (m *Methods) endGrant(_ context.Context, c caller, end hostcall.GrantEnd) (hostcall.None, error) {
	return hostcall.None{}, approval.End(m.Store, m.Gate.Ledger, end.ID, end.At, ledger.Entry{By: c.Sender.String(), Plugin: c.plugin, Reason: end.Reason})
}

func (m *Methods) readInventory(ctx context.Context, _ caller, q hostcall.InventoryQuery) (inventory hostcall.Inventory, _ error) {
	if g := m.generation.Load(); g.number == q.Generation {
		select {
		case <-g.replaced:
		case <-time.After(waitOf(q.WaitSeconds)):
		case <-ctx.Done():
			return inventory, ctx.Err()
		}
	}
	g := m.generation.Load()
	report, err := audit.Run(ctx, m.Config(), g.plugins, nil)
	if err != nil {
		return inventory, err
	}
	inventory.Generation = g.number
	for _, f := range slices.Concat(report.Findings, report.Suppressed) {
		inventory.Findings = append(inventory.Findings, hostcall.Finding{CheckID: f.CheckID, Severity: string(f.Severity), Title: f.Title, Suppressed: f.Suppression != nil})
	}
	for _, e := range g.plugins {
		inventory.Plugins = append(inventory.Plugins, hostcall.EnabledPlugin{ID: e.ID(), Version: e.Manifest.Version, Origin: string(e.Origin), Digest: digestOf(e.Dir)})
	}
	return inventory, nil
}

func digestOf(dir string) string {
	if dir == "" {
		return ""
	}
	files, err := registry.Digests(dir)
	if err != nil {
		return ""
	}
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(sum, "%s  %s\n", files[name], name)
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}
