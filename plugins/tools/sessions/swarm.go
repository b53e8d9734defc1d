package sessions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/plugins/internal/delegate"
	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/tool"
)

const (
	// A group's results and its count last for retention after the last of its collectors has ended.
	retention = time.Hour
	// These two hold over all groups, because a model can always name a new one.
	maxLiveCollectors = 2_000
	maxHeldCollectors = 20_000
)

// collector is a subagent whose result waits to be fetched. Its JSON form is stored.
type collector struct {
	ID string `json:"id"`
	// Parent is the key of the session that spawned it.
	Parent string `json:"parent"`
	Group  string `json:"group"`
	// Order puts the collectors back in line after a restart.
	Order int64  `json:"order"`
	Label string `json:"label,omitempty"`
	// Wrapped says that the structured result is under wrapperKey.
	Wrapped bool `json:"wrapped,omitempty"`
	// Work gives way to Ended and Result. In memory, Result stays only if it could not be saved.
	Work   *errand     `json:"work,omitempty"`
	Ended  time.Time   `json:"ended,omitzero"`
	Result *completion `json:"result,omitempty"`
}

// swarm keeps a file for each collector, so that its work and its result outlive the process.
type swarm struct {
	busy  *workload
	added chan struct{}

	mu         sync.Mutex
	collectors map[string]collector
	// unfollowed is in the order of spawning.
	unfollowed []collector
	live       int
	lastOrder  int64
	swept      time.Time
	// ended is closed and replaced whenever a collector ends.
	ended chan struct{}
}

func newSwarm(busy *workload) *swarm {
	return &swarm{busy: busy, added: make(chan struct{}, 1), collectors: map[string]collector{}, ended: make(chan struct{})}
}

func swarmDir(ctx context.Context) string { return filepath.Join(sdk.HostFrom(ctx).DataDir(), "swarm") }

func collectorPath(ctx context.Context, id string) string {
	return filepath.Join(swarmDir(ctx), id+".json")
}

func (s *swarm) load(ctx context.Context) error {
	files, err := os.ReadDir(swarmDir(ctx))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for _, file := range files {
		id, ok := strings.CutSuffix(file.Name(), ".json")
		if !ok {
			continue
		}
		var c collector
		if err := statefile.Load(collectorPath(ctx, id), &c); err != nil || c.ID != id {
			sdk.HostFrom(ctx).Log().Warn("a collector's file cannot be read, and is left out", "file", collectorPath(ctx, id), "error", err)
			continue
		}
		c.Result = nil
		s.collectors[id], s.lastOrder = c, max(s.lastOrder, c.Order)
		if c.Work != nil {
			s.unfollowed = append(s.unfollowed, c)
		}
	}
	slices.SortFunc(s.unfollowed, func(a, b collector) int { return cmp.Compare(a.Order, b.Order) })
	s.live = len(s.unfollowed)
	s.sweepLocked(ctx)
	return s.busy.set(ctx, &s.busy.collectors, s.live > 0)
}

// sweepLocked forgets the groups whose time is up.
func (s *swarm) sweepLocked(ctx context.Context) {
	if time.Since(s.swept) < time.Minute {
		return
	}
	s.swept = time.Now()
	current := map[string]bool{}
	for _, c := range s.collectors {
		current[c.Group] = current[c.Group] || c.Work != nil || time.Since(c.Ended) < retention
	}
	maps.DeleteFunc(s.collectors, func(id string, c collector) bool {
		return !current[c.Group] && !errors.Is(os.Remove(collectorPath(ctx, id)), os.ErrPermission)
	})
}

// receipt is the result of a spawn with collect.
type receipt struct {
	Status     string `json:"status"`
	RunID      string `json:"runId"`
	SessionKey string `json:"sessionKey"`
	Label      string `json:"label,omitempty"`
}

func (s *swarm) spawn(ctx context.Context, call *tool.Call, args spawnArgs) (none receipt, _ error) {
	limits, err := hostcall.ReadSwarm.Call(ctx, call.Run.Authority(), hostcall.None{})
	if err != nil {
		return none, err
	}
	work := &errand{Turn: args.turn(call)}
	c := collector{ID: work.Turn.ID, Parent: call.Run.SessionKey, Label: args.Label, Work: work}
	c.Group = chat.Digest(c.Parent, cmp.Or(args.GroupID, call.Run.ID))
	work.Turn.Group, work.Turn.AgentID = c.Group, cmp.Or(args.AgentID, limits.DefaultAgentID)
	if args.hasSchema() {
		if work.Turn.OutputSchema, c.Wrapped, err = argumentSchema(args.OutputSchema); err != nil {
			return none, fmt.Errorf("the output schema cannot be used: %w", err)
		}
	}
	if work.Authority, err = hostcall.Keep.Call(ctx, call.Run.Authority(), hostcall.None{}); err != nil {
		return none, err
	}
	started, err := s.start(ctx, call.Run.Authority(), c, limits)
	return receipt{"accepted", c.ID, started.SessionKey, c.Label}, err
}

// start saves a collector before the gateway has it, so that none runs without a record.
func (s *swarm) start(ctx context.Context, as sdk.Authority, c collector, limits hostcall.Swarm) (started hostcall.TurnResult, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweepLocked(ctx)
	if _, repeated := s.collectors[c.ID]; repeated {
		c.Work.Turn.DryRun = true
		return hostcall.RunTurn.Call(ctx, as, c.Work.Turn)
	}
	if err := s.roomLocked(c.Group, limits); err != nil {
		return started, err
	}
	s.lastOrder++
	c.Order = s.lastOrder
	if err = errors.Join(s.busy.set(ctx, &s.busy.collectors, true), statefile.Save(collectorPath(ctx, c.ID), c)); err != nil {
		err = fmt.Errorf("the subagent cannot be saved: %w", err)
	} else {
		started, err = hostcall.RunTurn.Call(ctx, as, c.Work.Turn)
	}
	if err != nil {
		_ = os.Remove(collectorPath(ctx, c.ID)) // There may be none.
		return started, errors.Join(err, s.busy.set(ctx, &s.busy.collectors, s.live > 0))
	}
	s.collectors[c.ID], s.unfollowed = c, append(s.unfollowed, c)
	s.live++
	nudge(s.added)
	return started, nil
}

func (s *swarm) roomLocked(group string, limits hostcall.Swarm) error {
	live, total := 0, 0
	for _, c := range s.collectors {
		if c.Group != group {
			continue
		}
		if total++; c.Work != nil {
			live++
		}
	}
	switch {
	case total >= limits.MaxTotalPerGroup:
		return fmt.Errorf("this group has spawned %d subagents, which is the limit (tools.swarm.maxTotalPerGroup); work with the results that you have", total)
	case live >= limits.MaxChildrenPerGroup:
		return fmt.Errorf("this group has %d subagents at work or in line (tools.swarm.maxChildrenPerGroup); wait for one to finish", live)
	case s.live >= maxLiveCollectors || len(s.collectors) >= maxHeldCollectors:
		return fmt.Errorf("the gateway takes %d collect subagents at a time, and holds the results of %d; try again later", maxLiveCollectors, maxHeldCollectors)
	}
	return nil
}

// seeThrough follows each collector to its end, until ctx ends.
func (s *swarm) seeThrough(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	for {
		s.mu.Lock()
		batch := s.unfollowed
		s.unfollowed = nil
		s.mu.Unlock()
		for _, c := range batch {
			// One at a time, which after a restart puts them back in their order. The next call meets any refusal again.
			_, _ = hostcall.RunTurn.Call(ctx, c.Work.Authority, c.Work.Turn)
			following.Go(func() { s.follow(ctx, c) })
		}
		select {
		case <-s.added:
		case <-ctx.Done():
			return
		}
	}
}

func (s *swarm) follow(ctx context.Context, c collector) {
	result := delegate.Run(ctx, c.Work.Authority, c.Work.Turn)
	if result.Status == hostcall.Interrupted || ctx.Err() != nil {
		return
	}
	c.Work, c.Ended, c.Result = nil, time.Now(), c.complete(result)
	err := statefile.Save(collectorPath(ctx, c.ID), c)
	if err == nil {
		c.Result = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collectors[c.ID] = c
	s.live--
	close(s.ended)
	s.ended = make(chan struct{})
	if err := errors.Join(err, s.busy.set(ctx, &s.busy.collectors, s.live > 0)); err != nil {
		sdk.HostFrom(ctx).Log().Warn("a collector's result could not be saved", "error", err)
	}
}
