package fleet

import (
	"crypto/ed25519"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chela/chela/plugins/fleet/rules"
	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/sdk/ledger"
)

// held is what the gateway has from its server. It is stored, so fields are only ever added.
type held struct {
	// Member names the enrolment, so that nothing carries over to the next.
	Member  string            `json:"member"`
	Name    string            `json:"name,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Signed  *rules.Signed     `json:"policy,omitempty"`
	Lease   lease             `json:"lease,omitzero"`
	Revoked bool              `json:"revoked,omitempty"`
	Cursor  ledger.Mark       `json:"cursor,omitzero"`

	policy *rules.Policy
}

func (h *held) version() int64 {
	if h.Signed == nil {
		return 0
	}
	return h.Signed.Version
}

// closed says why no tool call may run, or returns "".
func (h *held) closed(now instant) string {
	switch age, known := h.Lease.age(now); {
	case h.Revoked:
		return "this gateway has been revoked from its fleet"
	case !known:
		return "this gateway has no copy of the fleet's policy that is known to be current"
	case age > h.policy.MaxOffline:
		return fmt.Sprintf("the fleet's server has not confirmed its policy for %s, and the limit is %s", age.Round(time.Second), h.policy.MaxOffline)
	}
	return ""
}

// cache keeps what is held, in memory and on disk. Reading it never waits for the disk.
type cache struct {
	path  string
	now   func() instant
	value atomic.Pointer[held]

	changing, saving sync.Mutex
}

func newCache(path, member string, now func() instant) *cache {
	c := &cache{path: path, now: now}
	c.value.Store(&held{Member: member, policy: rules.Empty()})
	return c
}

// load leaves the cache empty if it fails.
func (c *cache) load(key ed25519.PublicKey) (err error) {
	h := &held{policy: rules.Empty()}
	if err := statefile.Load(c.path, h); err != nil || h.Member != c.current().Member {
		return err
	}
	if h.Signed != nil {
		if h.policy, err = h.Signed.Open(key); err != nil {
			return err
		}
	}
	h.Lease = h.Lease.resumed(c.now())
	c.value.Store(h)
	return nil
}

// current returns a value that must not be changed.
func (c *cache) current() *held { return c.value.Load() }

func (c *cache) change(edit func(*held)) {
	c.changing.Lock()
	defer c.changing.Unlock()
	next := *c.current()
	edit(&next)
	c.value.Store(&next)
}

func (c *cache) save() error {
	c.saving.Lock()
	defer c.saving.Unlock()
	c.change(func(h *held) { h.Lease = h.Lease.asOf(c.now()) })
	return statefile.Save(c.path, c.current())
}
