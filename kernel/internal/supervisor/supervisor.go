// Package supervisor launches, confines, watches and drains plugin processes.
//
// A Plugin is a gRPC connection that outlives its processes: a call starts one when there is
// none. Whatever a process does, it harms only the calls made to it, and it is gone, together
// with its process group, once the supervisor has finished with it.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/registry"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

// Options configures a Supervisor. Only Paths is required.
type Options struct {
	Paths config.Paths
	Log   hclog.Logger
	// Redact masks secrets in what plugins write and in the errors that they cause.
	Redact func(string) string
	// Host returns the service that one plugin's process may call back.
	Host func(*Plugin) pluginv1.HostServiceServer
}

// timing holds the supervisor's deadlines.
type timing struct {
	// start covers a launch, from the first instruction to the answer to Init.
	start time.Duration
	// ping is how long a process under suspicion has to answer a health check.
	ping time.Duration
	// drain is how long calls in flight may go on after a plugin is replaced, and handover the
	// same when its successor has to wait for it. cleanUp is for the plugin's own Drain.
	drain, handover, cleanUp time.Duration
	// The back-off doubles from firstDelay to maxDelay, and starts over after a run of stable.
	firstDelay, maxDelay, stable time.Duration
}

// Supervisor owns every plugin process of one gateway.
type Supervisor struct {
	opts    Options
	timing  timing
	sockets *socketDir
	// idle is plugins.idleSeconds, as a time.Duration.
	idle atomic.Int64
	// killed ends when Close runs out of time.
	killed    context.Context
	kill      context.CancelFunc
	processes sync.WaitGroup

	mu      sync.Mutex
	snap    *config.Snapshot
	entries []*registry.Entry
	plugins map[string]*Plugin
	// retired holds, by id, the last plugin that was turned off, whose process may still be draining.
	retired map[string]*Plugin
	closed  bool
}

// New makes the folder for sockets, and sweeps away those that a crash left behind.
func New(opts Options) (*Supervisor, error) {
	if opts.Log == nil {
		opts.Log = hclog.NewNullLogger()
	}
	if opts.Redact == nil {
		opts.Redact = func(text string) string { return text }
	}
	if opts.Host == nil {
		opts.Host = func(*Plugin) pluginv1.HostServiceServer { return pluginv1.UnimplementedHostServiceServer{} }
	}
	sockets, err := openSocketDir(opts.Paths.State)
	if err != nil {
		return nil, fmt.Errorf("make a folder for the plugins' sockets: %w", err)
	}
	s := &Supervisor{opts: opts, sockets: sockets, retired: map[string]*Plugin{}, timing: timing{
		start: 10 * time.Second, ping: 3 * time.Second,
		drain: 2 * time.Minute, handover: 5 * time.Second, cleanUp: 2500 * time.Millisecond,
		firstDelay: 250 * time.Millisecond, maxDelay: time.Minute, stable: time.Minute,
	}}
	s.killed, s.kill = context.WithCancel(context.Background())
	return s, nil
}

// Apply makes entries the set of plugins and returns those that are enabled, refused or not. It
// waits for no process. A plugin that would be launched just as before keeps its Plugin and its
// process; any other is replaced, and the calls in flight to it drain.
func (s *Supervisor) Apply(snap *config.Snapshot, entries []*registry.Entry) []*Plugin {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.idle.Store(int64(time.Duration(snap.Plugins.IdleSeconds) * time.Second))
	var enabled []*Plugin
	before := s.plugins
	s.snap, s.entries, s.plugins = snap, entries, map[string]*Plugin{}
	for _, entry := range entries {
		if entry.Disabled != "" {
			continue
		}
		p, old := s.newPlugin(snap, entry), before[entry.ID()]
		switch {
		case old != nil && old.plan.equal(p.plan):
			p = old
		case old != nil:
			p.succeed(old)
		case s.retired[p.ID()] != nil:
			p.succeed(s.retired[p.ID()])
			delete(s.retired, p.ID())
		}
		if p != old && p.Refused != nil {
			s.opts.Log.Warn("plugin refused", "plugin", p.ID(), "reason", s.clean(p.Refused.Error()), "blocks_calls", p.Manifest.Gates())
		}
		p.setStaysUp(staysUp(snap, entry.Manifest))
		s.plugins[p.ID()] = p
		enabled = append(enabled, p)
	}
	for id, old := range before {
		if s.plugins[id] == nil {
			old.retire(nil)
			s.retired[id] = old
		}
	}
	return enabled
}

func staysUp(snap *config.Snapshot, m *manifest.Manifest) bool {
	if m.Channel != nil {
		if channel := snap.Channels[m.Channel.ID]; channel != nil && channel.Enabled {
			return true
		}
	}
	for _, d := range m.Decisions {
		// A launch would use up the time that Decision assistance has.
		if slices.ContainsFunc(snap.Agents, func(a *config.Agent) bool { return strings.HasPrefix(a.DecisionModel, d.ID+"/") }) {
			return true
		}
	}
	return m.Background && m.OnDemand == nil || m.Gates()
}

// Reload replaces a plugin's process, forgets its failures, and waits until the new one is ready.
func (s *Supervisor) Reload(ctx context.Context, id string) error {
	p := s.plugin(id)
	if p == nil {
		return fmt.Errorf("no plugin named %q is enabled; see `chela plugins list`", id)
	}
	p.mu.Lock()
	p.stopLocked()
	p.failures, p.retryAt, p.fatal = 0, time.Time{}, nil
	p.mu.Unlock()
	proc, err := p.acquire(ctx, true)
	if err == nil {
		proc.release(true)
	}
	return err
}

// Try starts an entry from registry.Resolve, initialises it and stops it again, to learn whether
// an update would work before making it. The version in use keeps serving, unless two of the
// plugin may not run at once: then it pauses, and its calls wait.
func (s *Supervisor) Try(ctx context.Context, snap *config.Snapshot, entry *registry.Entry) error {
	trial := s.newPlugin(snap, entry)
	if old := s.plugin(entry.ID()); old != nil && old.exclusive() && trial.exclusive() {
		resume := make(chan struct{})
		trial.after = old.pause(resume)
		defer close(resume)
	}
	return trial.runOnce(ctx)
}

func (s *Supervisor) plugin(id string) *Plugin {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.plugins[id]
}

// Close drains and stops every plugin. When ctx ends first it kills them, and returns ctx's error.
func (s *Supervisor) Close(ctx context.Context) error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return nil
	}
	s.closed = true
	for _, p := range s.plugins {
		p.retire(nil)
	}
	s.mu.Unlock()
	inTime := context.AfterFunc(ctx, s.kill)
	s.processes.Wait()
	err := s.sockets.remove()
	if !inTime() {
		err = errors.Join(ctx.Err(), err)
	}
	s.kill()
	return err
}

// track counts a trial as a process, so that Close waits for it. It reports false after Close.
func (s *Supervisor) track() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.processes.Add(1)
	}
	return !s.closed
}

// sameHooks reports whether a call meant for one manifest's hooks means the same to the other.
func sameHooks(a, b *manifest.Manifest) bool {
	return slices.EqualFunc(a.Hooks, b.Hooks, func(a, b manifest.Hook) bool {
		return a.Event == b.Event && a.Final == b.Final && a.Recheck == b.Recheck && a.Priority == b.Priority && slices.Equal(a.Tools, b.Tools)
	})
}
