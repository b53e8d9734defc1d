package approval

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/store"
)

// Standing returns the id of the grant that answers a request, or "". The call that relies on it
// must commit store.UseGrant with its decision, which fails if the grant has gone meanwhile.
func (b *Broker) Standing(run identity.Run, tool string, request Request) (string, error) {
	if request.GrantKey == "" {
		return "", nil
	}
	grant, err := b.store.GrantFor(run.AgentID, request.Source, tool, digest(request.GrantKey))
	if errors.Is(err, store.ErrNotFound) || err == nil && grant.Expired(time.Now()) {
		return "", nil
	}
	return grant.ID, err
}

// digest keeps the arguments in a key, and any secret among them, out of the database.
func digest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func (b *Broker) grant(w *waiter, answered ledger.Entry, answer Answer) []store.Op {
	now := time.Now()
	grant := store.Grant{
		ID: "g-" + newID(), AgentID: w.AgentID, Source: w.Source, Tool: w.Tool, Key: digest(w.request.GrantKey), Broad: w.request.Broad,
		Request: w.summary(), ApprovalID: w.ID, RequestedBy: w.Requester.String(), GrantedBy: answer.By.String(),
		GrantedAt: now, LastUsedAt: now, Uses: 1,
	}
	entry := answered
	entry.Kind, entry.Rule, entry.Outcome = ledger.Grant, "grant "+grant.ID, "given"
	if answer.GrantFor > 0 {
		grant.ExpiresAt = now.Add(answer.GrantFor)
		entry.Reason = "until " + grant.ExpiresAt.UTC().Format(time.RFC3339)
	}
	return []store.Op{store.PutGrant(grant), b.ledger.Op(entry)}
}

// summary is the request on one line.
func (p Pending) summary() string {
	parts := make([]string, 0, len(p.Details)+1)
	for _, d := range p.Details {
		parts = append(parts, d.Label+": "+d.Value)
	}
	return strings.Join(append(parts, "Asked as: "+p.Title), "; ")
}

// Revoke removes a standing grant, with effect on any gateway that uses the database.
func Revoke(db *store.Store, l *ledger.Ledger, id, by string) error {
	if _, err := db.GrantByID(id); errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("there is no grant %q; see `chela approvals grants list`", id)
	}
	return End(db, l, id, time.Time{}, ledger.Entry{By: by})
}

// End makes a grant expire at a time, or revokes it if that is zero, and completes entry to record
// it. It does nothing to a grant that is gone, or that expires by then.
func End(db *store.Store, l *ledger.Ledger, id string, at time.Time, entry ledger.Entry) error {
	grant, err := db.GrantByID(id)
	if err == nil {
		op := store.DeleteGrant(id)
		entry.Kind, entry.Agent, entry.Tool, entry.Rule, entry.Approval, entry.Outcome = ledger.Grant, grant.AgentID, grant.Tool, "grant "+id, grant.ApprovalID, "revoked"
		if !at.IsZero() {
			op, entry.Outcome = store.ShortenGrant(id, at), "shortened to "+at.UTC().Format(time.RFC3339)
		}
		err = db.Commit(op, l.Op(entry))
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// ParseLifetime reads how long a grant lasts: a Go duration, or whole days such as "30d".
func ParseLifetime(text string) (time.Duration, error) {
	lifetime, err := time.ParseDuration(text)
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		lifetime = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || lifetime < time.Second {
		return 0, fmt.Errorf("%q is not a lifetime; write one such as 90m, 12h or 30d", text)
	}
	return lifetime, nil
}
