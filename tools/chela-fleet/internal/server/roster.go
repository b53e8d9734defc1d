package server

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/chela/chela/plugins/fleet/rules"
	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

// rosterInterval bounds how long a change made through another replica waits to be noticed. Asking
// works alike on both databases, through a connection pooler, and after a failover; LISTEN does not.
const rosterInterval = 200 * time.Millisecond

// roster is the replica's copy of what each gateway should be told.
type roster struct {
	store *store.Store
	key   ed25519.PrivateKey

	// reading is held, by sending to it, for the length of a read. It guards the next three.
	reading  chan struct{}
	started  time.Time
	failure  error
	revision int64

	mu sync.RWMutex
	// members are by the digests of their secrets.
	members   map[string]*member
	policy    *rules.Signed
	policyTag string
	// changed is closed and replaced at each change.
	changed chan struct{}
}

// A member does not change once it is in the roster.
type member struct {
	store.Member
	tag string
}

func newRoster(db *store.Store, key ed25519.PrivateKey) *roster {
	return &roster{store: db, key: key, reading: make(chan struct{}, 1), changed: make(chan struct{})}
}

// refresh returns once the roster has all that was committed before the call. Those who ask during
// one read share the next, so a thousand gateways cost the database a few queries.
func (r *roster) refresh(ctx context.Context) error {
	asked := time.Now()
	select {
	case r.reading <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-r.reading }()
	if !r.started.After(asked) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), databaseTimeout)
		defer cancel()
		r.started = time.Now()
		if r.failure = r.read(ctx); r.failure != nil {
			// The database that comes back may be a backup, so all of it is read then.
			r.revision = 0
		}
	}
	return r.failure
}

func (r *roster) read(ctx context.Context) error {
	changes, err := r.store.Changes(ctx, r.revision)
	if err != nil || changes.Revision == r.revision {
		return err
	}
	if changes.Revision < r.revision {
		r.revision = 0
		return r.read(ctx)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.revision == 0 {
		r.members = map[string]*member{}
	}
	for _, m := range changes.Members {
		r.members[m.Secret] = &member{m, tagOf([]any{m.Name, m.Labels, m.Orders})}
	}
	if r.policy = nil; changes.Policy.Version > 0 {
		r.policy = rules.Sign(r.key, changes.Policy.Version, changes.Policy.Source)
	}
	r.revision, r.policyTag = changes.Revision, tagOf(r.policy)
	close(r.changed)
	r.changed = make(chan struct{})
	return nil
}

func tagOf(value any) string {
	data, _ := json.Marshal(value) // It is plain data.
	return fmt.Sprintf("%.12x", sha256.Sum256(data))
}

// find returns the gateway that has a secret, even one that has only just joined through another replica.
func (r *roster) find(ctx context.Context, secret string) (*member, error) {
	digest := store.Digest(secret)
	m, _, _ := r.state(digest)
	if m == nil {
		if err := r.refresh(ctx); err != nil {
			return nil, err
		}
		m, _, _ = r.state(digest)
	}
	return m, m.refusal()
}

func (m *member) refusal() error {
	if m == nil {
		return &wire.Error{Code: wire.Unknown, Message: "this fleet does not know the gateway; to join it needs a new token"}
	}
	return m.Refusal()
}

// state returns a gateway or nil, what it should be told, and a channel that closes when that may have changed.
func (r *roster) state(digest string) (*member, wire.State, <-chan struct{}) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	m := r.members[digest]
	if m == nil {
		return nil, wire.State{}, r.changed
	}
	state := wire.State{Tag: m.tag + r.policyTag, Name: m.Name, Labels: m.Labels, Orders: m.Orders, Policy: r.policy}
	if r.policy != nil {
		state.PolicyVersion = r.policy.Version
	}
	return m, state, r.changed
}
