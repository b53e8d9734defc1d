package store

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

const (
	inviteLife    = 24 * time.Hour
	inviteColumns = "id, name, labels, created_by, expires_at"
	memberNamed   = "SELECT 1 FROM gateways WHERE name = $1 AND ended = ''"
)

func inviteFields(i *api.Invite) []any {
	return []any{&i.ID, &i.Name, jsonColumn{&i.Labels}, &i.CreatedBy, timeColumn{&i.ExpiresAt}}
}

// Invites lists those that can still be spent.
func (s *Store) Invites(ctx context.Context) ([]api.Invite, error) {
	return all(ctx, s.reader, inviteFields, "SELECT "+inviteColumns+" FROM invites WHERE expires_at > $1 ORDER BY id", millis(time.Now()))
}

// CreateInvite lets one gateway join with a secret.
func (s *Store) CreateInvite(ctx context.Context, by string, r api.InviteRequest, secret string) (invite api.Invite, _ error) {
	if r.Labels == nil {
		r.Labels = map[string]string{}
	}
	if r.ExpiresAt.IsZero() {
		r.ExpiresAt = time.Now().Add(inviteLife)
	}
	if err := cmp.Or(api.CheckName("the gateway's name", cmp.Or(r.Name, "none")), api.CheckLabels(r.Labels)); err != nil {
		return invite, err
	} else if r.ExpiresAt.Before(time.Now()) {
		return invite, api.Invalid("the invite would have expired already")
	}
	err := s.change(ctx, func(t *tx) error {
		if err := t.exec("DELETE FROM invites WHERE expires_at <= $1", millis(t.now)); err != nil {
			return err
		}
		taken, err := t.nameTaken(r.Name, memberNamed)
		if err != nil {
			return err
		} else if taken {
			return api.Conflict("a gateway named %s is in the fleet already; revoke it first, or choose another name", r.Name)
		}
		invite, err = one(ctx, t, nil, inviteFields, "INSERT INTO invites (secret, name, labels, created_by, expires_at) VALUES ($1, $2, $3, $4, $5) RETURNING "+inviteColumns,
			Digest(secret), r.Name, toJSON(r.Labels), by, millis(r.ExpiresAt))
		if err != nil {
			return err
		}
		return t.record(by, "invite.create", strconv.FormatInt(invite.ID, 10), strings.TrimSpace(r.Name+" "+api.FormatLabels(r.Labels)))
	})
	return invite, err
}

// RevokeInvites ends all of the invites, or none.
func (s *Store) RevokeInvites(ctx context.Context, by string, ids []int64) error {
	return s.change(ctx, func(t *tx) error {
		for _, id := range ids {
			if n, err := t.affected("DELETE FROM invites WHERE id = $1", id); err != nil {
				return err
			} else if n == 0 {
				return api.NotFound("there is no unspent invite %d; `chela fleet invite list` shows them", id)
			}
			if err := t.record(by, "invite.revoke", strconv.FormatInt(id, 10), ""); err != nil {
				return err
			}
		}
		return nil
	})
}

// Enroll spends an invite on the gateway that has a secret. Asked again, it gives the same answer.
func (s *Store) Enroll(ctx context.Context, secret string, e wire.Enrollment) (enrolled wire.Enrolled, _ error) {
	if key, err := hex.DecodeString(e.LedgerKey); err != nil || len(key) != ed25519.PublicKeySize {
		return enrolled, &wire.Error{Code: wire.Invalid, Message: "the ledger's key must be the 64 hex digits that `chela ledger key` prints"}
	}
	// Anyone can ask, so only one who holds a secret gets as far as the lock.
	badToken := &wire.Error{Code: wire.BadToken, Message: "the join token was spent, was revoked or has expired; get another from `chela fleet invite`"}
	if _, err := one(ctx, s.writer, badToken, column[int], "SELECT 1 FROM invites WHERE secret = $1 UNION ALL SELECT 1 FROM gateways WHERE secret = $2", Digest(e.Token), Digest(secret)); err != nil {
		return enrolled, err
	}
	err := s.change(ctx, func(t *tx) error {
		m, err := one(ctx, t, nil, memberFields, "SELECT "+memberColumns+" FROM gateways WHERE secret = $1", Digest(secret))
		if err == nil && m.ID == 0 {
			var invite api.Invite
			invite, err = one(ctx, t, badToken, inviteFields, "DELETE FROM invites WHERE secret = $1 AND expires_at > $2 RETURNING "+inviteColumns, Digest(e.Token), millis(t.now))
			if err == nil {
				m, err = t.admit(invite, secret, e)
			}
		}
		enrolled = wire.Enrolled{ID: strconv.FormatInt(m.ID, 10), Name: m.Name, Labels: m.Labels}
		return cmp.Or(err, m.Refusal())
	})
	return enrolled, err
}

func (t *tx) admit(invite api.Invite, secret string, e wire.Enrollment) (m Member, _ error) {
	name, err := t.freeName(invite, e.Name)
	if err != nil {
		return m, err
	}
	// An invite may hand on the name of a gateway that has gone. No name that is given out has a tilde.
	if err := t.exec("UPDATE gateways SET name = name || '~' || CAST(id AS TEXT), revision = $1 WHERE name = $2", t.revision, name); err != nil {
		return m, err
	}
	m, err = one(t.ctx, t, nil, memberFields, "INSERT INTO gateways (secret, name, labels, invited_by, joined_at, revision) VALUES ($1, $2, $3, $4, $5, $6) RETURNING "+memberColumns,
		Digest(secret), name, toJSON(invite.Labels), invite.CreatedBy, millis(t.now), t.revision)
	if err != nil {
		return m, err
	}
	if err := t.exec("INSERT INTO presence (gateway, seen_at) VALUES ($1, $2)", m.ID, millis(t.now)); err != nil {
		return m, err
	}
	if err := t.exec("INSERT INTO chains (gateway, ledger_key) VALUES ($1, $2)", m.ID, strings.ToLower(e.LedgerKey)); err != nil {
		return m, err
	}
	return m, t.record("gateway:"+name, "gateway.join", name, fmt.Sprintf("with invite %d of %s", invite.ID, invite.CreatedBy))
}

// freeName returns the invite's name, or else the nearest to the gateway's wish that is not spoken for.
// Only an admin hands on a name, since that changes whose entries a query by name finds.
func (t *tx) freeName(invite api.Invite, wish string) (string, error) {
	if invite.Name != "" {
		taken, err := t.nameTaken(invite.Name, memberNamed)
		if taken {
			err = &wire.Error{Code: wire.Invalid, Message: fmt.Sprintf("a gateway named %s has joined since this token was made; revoke it, or get another token", invite.Name)}
		}
		return invite.Name, err
	}
	const suffixRoom = 8
	wish = strings.Trim(strings.Join(strings.FieldsFunc(wish, func(r rune) bool { return !api.NameRune(r) }), "-"), "-")
	wish = cmp.Or(wish[:min(len(wish), api.MaxName-suffixRoom)], "gateway")
	for n, name := 2, wish; ; n, name = n+1, wish+"-"+strconv.Itoa(n) {
		if taken, err := t.nameTaken(name, "SELECT 1 FROM gateways WHERE name = $1 UNION ALL SELECT 1 FROM invites WHERE name = $1"); err != nil || !taken {
			return name, err
		}
	}
}

func (t *tx) nameTaken(name, query string) (bool, error) {
	n, err := one(t.ctx, t, nil, column[int], query, name)
	return n > 0, err
}
