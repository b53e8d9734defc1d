// Package fleet is a gateway's part in a fleet. It judges each tool call by the fleet's policy, sends
// the ledger, the standing grants and a report on the gateway to the fleet's server, and ends the
// grants that the server has ended.
//
// Calls are judged from a copy on disk. They are all refused while there is none, once the server
// has not vouched for it for the policy's maxOffline, and once the gateway has been revoked.
package fleet

import (
	"context"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"github.com/chela/chela/plugins/fleet/local"
	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hook"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/method"
)

const (
	minRetry = 100 * time.Millisecond
	maxRetry = 5 * time.Second
	// saveEvery bounds how much of the time offline a crash can hide from the next start.
	saveEvery = time.Minute
)

// member is a gateway that has joined.
type member struct {
	settings local.Settings
	now      func() instant
	client   *wire.Client
	trust    wire.Trust
	cache    *cache
	// tried is closed when the first call for policy has ended, however it did.
	tried chan struct{}
	// grantsChanged holds a wake-up for the task that sends grants.
	grantsChanged chan struct{}

	mu        sync.Mutex
	connected bool
	head      int64
	problems  map[string]string
}

// Plugin returns the fleet plugin.
func Plugin() sdk.Plugin { return newPlugin(systemClock()) }

func newPlugin(now func() instant) sdk.Plugin {
	m := &member{now: now, tried: make(chan struct{}), grantsChanged: make(chan struct{}, 1), problems: map[string]string{}}
	return sdk.Plugin{
		ID:          wire.PluginID,
		Version:     "0.1.0",
		Description: "Applies a fleet's policy, and sends it the ledger and the standing grants",
		Config:      &m.settings,
		Permissions: sdk.Permissions{ConnectConfigured: true, Methods: []string{
			string(hostcall.FollowLedger), string(hostcall.CheckLedger), string(hostcall.ListGrants), string(hostcall.EndGrant),
			string(hostcall.ReadInventory), string(hostcall.ReadConfig), gatewayStatus,
		}},
		Provides: []sdk.Capability{
			hook.BeforeToolCall(m.judge, hook.Recheck()),
			method.New(local.StatusMethod, method.Read, m.status),
		},
		Init:       m.open,
		Background: m.run,
		Close: func(context.Context) error {
			m.client.Close()
			return m.cache.save()
		},
	}
}

func (m *member) open(ctx context.Context) (err error) {
	if m.settings.Secret == "" {
		return sdk.ConfigErrorf("the gateway's secret is empty; run `chela fleet leave`, and join again")
	}
	if m.client, m.trust, err = m.settings.Client(); err != nil {
		return sdk.ConfigErrorf("%v; run `chela fleet leave`, and join again", err)
	}
	host := sdk.HostFrom(ctx)
	m.cache = newCache(filepath.Join(host.DataDir(), "cache.json"), chat.Digest(string(m.trust.Key), m.settings.Secret), m.now)
	if err := m.cache.load(m.trust.Key); err != nil {
		host.Log().Warn("the copy of the fleet's policy cannot be used, so tool calls are refused until the server answers", "error", err)
	}
	// A backup's copy may be from before a stricter policy or a revocation.
	m.cache.change(func(h *held) { h.Lease = h.Lease.unlessRestored(host.RestoredAt()) })
	return nil
}

func (m *member) run(ctx context.Context) error {
	var tasks sync.WaitGroup
	for name, step := range map[string]func(context.Context) error{
		"policy": (&watcher{member: m}).step,
		"ledger": (&shipper{member: m}).step,
		"grants": (&grantLister{member: m}).step,
		"report": (&reporter{member: m}).step,
		"cache": func(ctx context.Context) error {
			pause(ctx, saveEvery)
			return m.cache.save()
		},
	} {
		tasks.Go(func() { m.repeat(ctx, name, step) })
	}
	tasks.Wait()
	return nil
}

// repeat runs a task's step until ctx ends. Jitter keeps a fleet from returning to its server all at once.
func (m *member) repeat(ctx context.Context, task string, step func(context.Context) error) {
	for delay := minRetry; ; {
		err := step(ctx)
		if ctx.Err() != nil {
			return
		}
		if m.note(ctx, task, err); err == nil {
			delay = minRetry
			continue
		}
		pause(ctx, delay/2+rand.N(delay/2))
		if delay = min(2*delay, maxRetry); m.cache.current().Revoked {
			delay = time.Minute
		}
	}
}

// note keeps a task's last error, and logs only the start and the end of its trouble.
func (m *member) note(ctx context.Context, task string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, failing := m.problems[task]
	switch log := sdk.HostFrom(ctx).Log(); {
	case err != nil && !failing:
		log.Warn("a task for the fleet is failing, and will be tried again; see `chela fleet status`", "task", task, "error", err)
	case err == nil && failing:
		log.Info("a task for the fleet works again", "task", task)
	}
	if delete(m.problems, task); err != nil {
		m.problems[task] = err.Error()
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func (m *member) status(context.Context, *method.Call, hostcall.None) (local.Status, error) {
	h, now := m.cache.current(), m.now()
	m.mu.Lock()
	defer m.mu.Unlock()
	s := local.Status{
		Name: h.Name, Labels: h.Labels, Server: m.client.Server(), Connected: m.connected, Blocking: h.closed(now),
		PolicyVersion: h.version(), Rules: len(h.policy.Rules), Sent: h.Cursor.Seq, Head: m.head, Problems: maps.Clone(m.problems),
	}
	if age, known := h.Lease.age(now); known {
		s.ConfirmedAt, s.ClosesAt = now.wall.Add(-age), now.wall.Add(h.policy.MaxOffline-age)
	}
	return s, nil
}
