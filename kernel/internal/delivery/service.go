// Package delivery carries messages between channels and agents: who may talk, to which agent,
// the chat commands, files, drafts, and the durable inbox and outbox.
//
// A message is on disk before its channel acknowledges it, and leaves the inbox in the transaction
// that puts its reply in the outbox. After a crash it is therefore answered, and answered once,
// unless the crash falls between a channel's taking a reply and our noting that.
package delivery

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/pairing"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/scripthook"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/turn"
)

// Options are what a Service needs.
type Options struct {
	Config    func() *config.Snapshot
	Store     *store.Store
	Sessions  *session.Manager
	Turns     *turn.Runner
	Approvals *approval.Broker
	Pairing   pairing.Book
	Hooks     *hook.Runner
	Scripts   *scripthook.Runner
	Redactor  *redact.Live
	// ModelOf names the model that would answer for an agent.
	ModelOf func(*config.Agent) string
	// Abandon closes the record of a run that is given up.
	Abandon func(context.Context, identity.Run)
	// Publish is told of every turn's progress, and must not block.
	Publish func(turn.Event)
	Log     hclog.Logger
}

// Service owns the goroutines that run channels' accounts, queued turns and replies.
type Service struct {
	Options
	// seq numbers the rows of the inbox and the outbox.
	seq atomic.Int64
	// backlog is what Open found, until Resume takes it up.
	backlog struct {
		inbox  []store.Inbound
		outbox []store.Outbound
	}

	lines lines

	loops loops

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu       sync.Mutex
	accounts map[accountKey]*account
	// changed is closed and replaced whenever an account or the outbox changes.
	changed chan struct{}
	queues  map[destination][]*reply
	// stranded holds the inbox rows whose turns wait for the database to work again.
	stranded []int64
}

// Open reads what an earlier gateway left unfinished.
func Open(ctx context.Context, options Options) (_ *Service, err error) {
	s := &Service{Options: options, accounts: map[accountKey]*account{}, changed: make(chan struct{}), queues: map[destination][]*reply{}}
	s.lines.of = map[string][]*message{}
	s.loops.of = map[pair]*exchanges{}
	if s.backlog.inbox, err = s.Store.Inbox(ctx); err != nil {
		return nil, err
	}
	if s.backlog.outbox, err = s.Store.Outbox(ctx); err != nil {
		return nil, err
	}
	for _, row := range s.backlog.inbox {
		s.seq.Store(max(s.seq.Load(), row.Seq))
	}
	for _, row := range s.backlog.outbox {
		s.seq.Store(max(s.seq.Load(), row.Seq))
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// Resume takes up the unfinished work. Call it before any new message arrives, to keep their order.
func (s *Service) Resume() {
	spooled := map[string]bool{}
	for _, row := range s.backlog.outbox {
		r := &reply{seq: row.Seq, partsSent: row.PartsSent}
		if err := json.Unmarshal(row.Body, r); err != nil {
			s.Log.Error("a reply in the outbox is damaged, and stays there", "row", row.Seq, "error", err)
			continue
		}
		spooled[r.Key] = true
		s.enqueue(r)
	}
	s.sweep(spooled)
	s.resumeAll(s.backlog.inbox)
	s.backlog.inbox, s.backlog.outbox = nil, nil
}

// Close sends the replies that can be sent until ctx ends, then stops the accounts. Close the
// sessions first.
func (s *Service) Close(ctx context.Context) {
	s.await(ctx, func() bool {
		for to := range s.queues {
			if a := s.accounts[to.accountKey]; a != nil && a.connected {
				return false
			}
		}
		return true
	})
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.workers.Wait()
}

// await reports whether ready, which runs under the lock, came true before ctx ended.
func (s *Service) await(ctx context.Context, ready func() bool) bool {
	for {
		s.mu.Lock()
		ok, changed := ready(), s.changed
		s.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// update runs change under the lock, and wakes whoever awaits.
func (s *Service) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// backoff doubles from 100 ms to a minute.
func backoff(failures int) time.Duration {
	return min(100*time.Millisecond<<min(failures, 10), time.Minute)
}
