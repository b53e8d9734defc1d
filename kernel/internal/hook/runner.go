// Package hook is the typed hook runner: it calls plugins' hooks in order and merges their answers.
//
// A hook that gates blocks when it fails, times out or cannot be started. Any other hook is skipped.
// Observers never delay the caller.
package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/supervisor"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

const defaultTimeout = 15 * time.Second

// Runner holds the hooks of the plugins that are enabled now.
type Runner struct {
	log     hclog.Logger
	current atomic.Pointer[table]

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	mu      sync.Mutex
	// backlogs has an entry for each plugin whose events a worker is delivering.
	backlogs map[string]*backlog
	closed   bool
}

type table struct {
	snap    *config.Snapshot
	byEvent map[manifest.Event][]*registration
}

type registration struct {
	manifest.Hook
	// index is the hook's place in its manifest, by which the plugin knows it.
	index   uint32
	plugin  *supervisor.Plugin
	client  pluginv1.HookServiceClient
	timeout time.Duration
}

// NewRunner returns a runner that needs Apply before any other call.
func NewRunner(log hclog.Logger) *Runner {
	r := &Runner{log: log, backlogs: map[string]*backlog{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Apply puts the hooks of plugins, which are sorted by id, in force.
func (r *Runner) Apply(snap *config.Snapshot, plugins []*supervisor.Plugin) {
	byEvent := map[manifest.Event][]*registration{}
	for _, p := range plugins {
		settings := snap.Plugins.Entry(p.ID()).Hooks
		for i, h := range p.Manifest.Hooks {
			if p.Refused != nil && !h.Event.Gates() || h.Event == manifest.BeforePromptBuild && !settings.AllowPromptInjection {
				continue
			}
			ms := cmp.Or(int64(settings.Timeouts[string(h.Event)]), int64(settings.TimeoutMs), h.TimeoutMs, defaultTimeout.Milliseconds())
			if p.Debug {
				ms = time.Hour.Milliseconds()
			}
			byEvent[h.Event] = append(byEvent[h.Event], &registration{
				Hook: h, index: uint32(i), plugin: p, client: pluginv1.NewHookServiceClient(p), timeout: time.Duration(ms) * time.Millisecond,
			})
		}
	}
	for _, hooks := range byEvent {
		slices.SortStableFunc(hooks, func(a, b *registration) int { return cmp.Compare(b.Priority, a.Priority) })
	}
	r.current.Store(&table{snap, byEvent})
}

// on returns the hooks on an event, and if there are any, the run as they are told of it.
func (r *Runner) on(event manifest.Event, run identity.Run) ([]*registration, *pluginv1.Run) {
	t := r.current.Load()
	hooks := t.byEvent[event]
	if len(hooks) == 0 {
		return nil, nil
	}
	workspace := ""
	if agent, ok := t.snap.Agent(run.AgentID); ok {
		workspace = agent.Workspace
	}
	return hooks, run.Message(workspace)
}

func (h *registration) covers(tool string) bool {
	return len(h.Tools) == 0 || slices.ContainsFunc(h.Tools, func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(tool))
		return matched
	})
}

// call makes one call to a hook within its time limit. Its error is a sentence.
func call[Response any](ctx context.Context, h *registration, rpc func(context.Context) (Response, error)) (Response, error) {
	deadline := time.Now().Add(h.timeout)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	resp, err := rpc(limited)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case !time.Now().Before(deadline):
		err = fmt.Errorf("plugin %q did not answer within %s", h.plugin.ID(), h.timeout)
	default:
		err = errors.New(h.plugin.Sentence(err))
	}
	return resp, err
}

func (r *Runner) logFailure(ctx context.Context, h *registration, err error) {
	if ctx.Err() == nil {
		r.log.Warn("a hook failed", "event", h.Event, "plugin", h.plugin.ID(), "error", err)
	}
}

// failedClosed explains a block that no hook asked for.
func failedClosed(h *registration, err error) string {
	return fmt.Sprintf("%s. Its %s hook must answer first; the operator can repair or disable the plugin", strings.TrimSuffix(err.Error(), "."), h.Event)
}
