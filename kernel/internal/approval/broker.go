// Package approval asks people whether a call may run, and keeps their standing answers.
//
// A request is in the ledger before anyone sees it, and an answer before it takes effect. Requests
// live in memory alone, so a restart refuses them all.
package approval

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/store"
)

const maxPending = 1024

// ErrUnknown means that no request with that id is waiting.
var ErrUnknown = errors.New("no such request is waiting: it may have been answered, or have expired")

// Audience shows requests to the people who can answer them. Its methods must not block for long.
type Audience interface {
	Requested(Pending)
	Resolved(Pending, Answer)
	// Attended reports whether a request from the run would be shown to someone who can answer it.
	Attended(identity.Run) bool
}

// Broker holds the requests that wait for an answer.
type Broker struct {
	store    *store.Store
	ledger   *ledger.Ledger
	redactor *redact.Live
	audience Audience
	// asking also counts the requests that are still on their way to the disk.
	asking atomic.Int32

	mu      sync.Mutex
	waiting map[string]*waiter
}

type waiter struct {
	Pending
	request Request
	entry   ledger.Entry
	// settled receives once, from whoever took the waiter out of the broker.
	settled chan settlement
}

type settlement struct {
	answer Answer
	err    error
}

// NewBroker returns a broker with nothing pending.
func NewBroker(db *store.Store, l *ledger.Ledger, redactor *redact.Live, audience Audience) *Broker {
	return &Broker{store: db, ledger: l, redactor: redactor, audience: audience, waiting: map[string]*waiter{}}
}

// Attended reports whether someone who can answer would see a request from the run.
func (b *Broker) Attended(run identity.Run) bool { return b.audience.Attended(run) }

// Ask waits for an answer about the call that entry describes. After an error the call must not run.
func (b *Broker) Ask(ctx context.Context, run identity.Run, entry ledger.Entry, request Request) (id string, _ Answer, _ error) {
	w := &waiter{Pending: b.show(run, entry, request), request: request, entry: entry, settled: make(chan settlement, 1)}
	w.entry.Kind, w.entry.Approval, w.entry.Reason = ledger.Asked, w.ID, w.Text()
	defer b.asking.Add(-1)
	if b.asking.Add(1) > maxPending {
		return "", Answer{}, fmt.Errorf("%d approvals are already waiting, which is the limit", maxPending)
	}
	if err := b.store.Commit(b.ledger.Op(w.entry)); err != nil {
		return "", Answer{}, err
	}
	b.mu.Lock()
	b.waiting[w.ID] = w
	b.mu.Unlock()
	b.audience.Requested(w.Pending)

	timeout := time.NewTimer(request.Timeout)
	defer timeout.Stop()
	var s settlement
	select {
	case s = <-w.settled:
	case <-timeout.C:
		s = b.giveUp(w, Timeout)
	case <-ctx.Done():
		s = b.giveUp(w, Cancelled)
	}
	b.audience.Resolved(w.Pending, s.answer)
	return w.ID, s.answer, s.err
}

// giveUp settles a request, unless an answer got there first.
func (b *Broker) giveUp(w *waiter, why Resolution) settlement {
	_ = b.settle(w, Answer{Resolution: why})
	return <-w.settled
}

// Resolve records a person's answer, and lets the waiting call go on.
func (b *Broker) Resolve(snap *config.Snapshot, id string, answer Answer) error {
	b.mu.Lock()
	w := b.waiting[strings.ToLower(id)]
	b.mu.Unlock()
	if w == nil {
		return ErrUnknown
	}
	if !MayAnswer(snap, answer.By, w.Conversation) {
		return errors.New("only an owner, or an approver named for this channel, can answer that request")
	}
	if !slices.Contains(w.Decisions, answer.Resolution) {
		return fmt.Errorf("%q is not on offer for this request; answer with one of %v", answer.Resolution, w.Decisions)
	}
	if answer.GrantFor != 0 && (answer.Resolution != AllowAlways || answer.GrantFor < 0) {
		return errors.New("only allow-always takes a lifetime, and it must be positive")
	}
	return b.settle(w, answer)
}

func (b *Broker) settle(w *waiter, answer Answer) error {
	b.mu.Lock()
	open := b.waiting[w.ID] == w
	delete(b.waiting, w.ID)
	b.mu.Unlock()
	if !open {
		return ErrUnknown
	}
	entry := w.entry
	entry.Kind, entry.Reason, entry.Outcome = ledger.Answered, "", string(answer.Resolution)
	if answer.By.ID != "" {
		entry.By = answer.By.String()
	}
	ops := []store.Op{b.ledger.Op(entry)}
	if answer.Resolution == AllowAlways {
		ops = append(ops, b.grant(w, entry, answer)...)
	}
	err := b.store.Commit(ops...)
	if err != nil {
		answer = Answer{Resolution: Cancelled}
	}
	w.settled <- settlement{answer, err}
	return err
}

// List returns the requests that are waiting, oldest first.
func (b *Broker) List() []Pending {
	b.mu.Lock()
	defer b.mu.Unlock()
	list := make([]Pending, 0, len(b.waiting))
	for _, w := range b.waiting {
		list = append(list, w.Pending)
	}
	slices.SortFunc(list, func(a, b Pending) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return list
}

// show makes a request safe to put before a person.
func (b *Broker) show(run identity.Run, entry ledger.Entry, request Request) Pending {
	redactor, masked := b.redactor.Current(), false
	safe := func(text string) string {
		clean := redactor.String(text)
		masked = masked || clean != text
		return redact.Visible(clean)
	}
	now := time.Now()
	p := Pending{
		ID: newID(), Source: request.Source, Title: safe(request.Title), Description: safe(request.Description), Severity: request.Severity,
		Tool: entry.Tool, CallID: entry.Call, RunID: run.ID, AgentID: run.AgentID, SessionKey: run.SessionKey,
		Requester: run.Sender, Conversation: run.Conversation, CreatedAt: now, ExpiresAt: now.Add(request.Timeout),
	}
	for _, d := range request.Details {
		p.Details = append(p.Details, Detail{safe(d.Label), safe(d.Value)})
	}
	if masked {
		p.Details = append(p.Details, Detail{"Note", "text that looks like a secret is masked above, and would run unmasked"})
	}
	if !request.NoOnce {
		p.Decisions = append(p.Decisions, AllowOnce)
	}
	if request.GrantKey != "" {
		p.Decisions = append(p.Decisions, AllowAlways)
	}
	p.Decisions = append(p.Decisions, Deny)
	return p
}

// newID is short enough to type on a phone.
func newID() string { return strings.ToLower(rand.Text()[:8]) }
