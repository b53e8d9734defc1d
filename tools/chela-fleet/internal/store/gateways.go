package store

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

// Member is what a replica needs to answer one gateway.
type Member struct {
	ID int64
	// Secret is the Digest of the gateway's.
	Secret string
	Name   string
	Labels map[string]string
	// Ended is empty, api.Revoked or api.Left.
	Ended api.State
	// Orders are those that it has yet to obey. Only Changes fills them in.
	Orders []wire.Order
}

const memberColumns = "id, secret, name, labels, ended"

func memberFields(m *Member) []any {
	return []any{&m.ID, &m.Secret, &m.Name, jsonColumn{&m.Labels}, &m.Ended}
}

// Refusal is the answer to a gateway that is no longer in the fleet, or nil.
func (m *Member) Refusal() error {
	switch m.Ended {
	case api.Revoked:
		return &wire.Error{Code: wire.Revoked, Message: "this gateway was revoked; to join again it needs a new token"}
	case api.Left:
		return &wire.Error{Code: wire.Revoked, Message: "this gateway has left the fleet; to join again it needs a new token"}
	}
	return nil
}

// Changes is what gateways must hear of.
type Changes struct {
	Revision int64
	// Members are those that have changed. Policy is set unless the revision is the one asked about.
	Members []Member
	Policy  api.Document
}

// Changes returns what has changed since a revision. While nothing has, that costs one small query.
func (s *Store) Changes(ctx context.Context, since int64) (c Changes, err error) {
	// The revision is read first, so the rest is at least that new; what is newer is read again next time.
	if c.Revision, err = one(ctx, s.writer, nil, column[int64], "SELECT revision FROM fleet"); err != nil || c.Revision == since {
		return c, err
	}
	if c.Policy, err = document(ctx, s.writer, Policy, 0); err != nil {
		return c, err
	}
	if c.Members, err = all(ctx, s.writer, memberFields, "SELECT "+memberColumns+" FROM gateways WHERE revision > $1", since); err != nil {
		return c, err
	}
	orders, err := pendingOrders(ctx, s.writer, since)
	for i, m := range c.Members {
		c.Members[i].Orders = orders[m.ID]
	}
	return c, err
}

func noGateway(name string) error {
	return api.NotFound("there is no gateway named %.80q; `chela fleet gateways list` shows them", name)
}

func member(ctx context.Context, q querier, name string) (Member, error) {
	return one(ctx, q, noGateway(name), memberFields, "SELECT "+memberColumns+" FROM gateways WHERE name = $1", plain(name))
}

// selected adds to w that a column is the id of a gateway that the selector picks.
func (s *Store) selected(ctx context.Context, w *where, column string, selector api.Selector) error {
	wanted, err := api.ParseLabels(selector.Labels)
	if err != nil || selector.Gateway == "" && len(wanted) == 0 {
		return err
	}
	members := make([]Member, 1)
	if selector.Gateway != "" {
		members[0], err = member(ctx, s.reader, selector.Gateway)
	} else {
		members, err = all(ctx, s.reader, memberFields, "SELECT "+memberColumns+" FROM gateways")
	}
	var ids []int64
	for _, m := range members {
		if api.HasLabels(m.Labels, wanted) {
			ids = append(ids, m.ID)
		}
	}
	w.add(in(column, ids))
	return err
}

// Gateways lists those that a selector picks, by name.
func (s *Store) Gateways(ctx context.Context, selector api.Selector) ([]api.Gateway, error) {
	var w where
	if err := s.selected(ctx, &w, "g.id", selector); err != nil {
		return nil, err
	}
	type row struct {
		api.Gateway
		cursor ledger.Mark
	}
	rows, err := all(ctx, s.reader, func(g *row) []any {
		return []any{
			&g.ID, &g.Name, jsonColumn{&g.Labels}, &g.State, &g.InvitedBy, timeColumn{&g.JoinedAt}, timeColumn{&g.SeenAt}, &g.Address, &g.Version, &g.PolicyVersion, &g.Refused,
			&g.cursor.Seq, &g.cursor.Hash, &g.Ledger.Entries, &g.Ledger.Pending, &g.Ledger.SignedThrough, &g.Ledger.Key, &g.Ledger.Branch,
		}
	}, `SELECT g.id, g.name, g.labels, CASE WHEN g.ended <> '' THEN g.ended WHEN p.silent THEN 'silent' ELSE 'online' END,
			g.invited_by, g.joined_at, p.seen_at, p.address, coalesce(r.version, ''), p.policy_version, p.refused,
			c.cursor_seq, c.cursor_hash, c.entries, c.pending, c.signed_through, c.ledger_key, c.branch
		FROM gateways g JOIN presence p ON p.gateway = g.id JOIN chains c ON c.gateway = g.id LEFT JOIN reports r ON r.gateway = g.id`+w.String()+" ORDER BY g.name")
	gateways := make([]api.Gateway, len(rows))
	for i, r := range rows {
		if gateways[i] = r.Gateway; r.cursor.Seq > 0 {
			gateways[i].Ledger.Cursor = r.cursor.String()
		}
	}
	return gateways, err
}

// Gateway returns the one with a name.
func (s *Store) Gateway(ctx context.Context, name string) (api.Gateway, error) {
	if name == "" {
		return api.Gateway{}, api.Invalid("name the gateway")
	}
	gateways, err := s.Gateways(ctx, api.Selector{Gateway: name})
	if err != nil {
		return api.Gateway{}, err
	}
	return gateways[0], nil
}

// Label changes a gateway's labels.
func (s *Store) Label(ctx context.Context, by string, l api.Labelling) error {
	return s.change(ctx, func(t *tx) error {
		m, err := member(ctx, t, l.Name)
		if err != nil {
			return err
		}
		before := api.FormatLabels(m.Labels)
		for _, key := range l.Remove {
			if _, has := m.Labels[key]; !has {
				return api.NotFound("%s has no label %.80q; its labels are [%s]", m.Name, key, strings.Join(slices.Sorted(maps.Keys(m.Labels)), ", "))
			}
			delete(m.Labels, key)
		}
		maps.Copy(m.Labels, l.Set)
		if err := api.CheckLabels(m.Labels); err != nil {
			return err
		}
		if err := t.exec("UPDATE gateways SET labels = $1, revision = $2 WHERE id = $3", toJSON(m.Labels), t.revision, m.ID); err != nil {
			return err
		}
		return t.record(by, "gateway.label", m.Name, "from ["+before+"] to ["+api.FormatLabels(m.Labels)+"]")
	})
}

// Revoke refuses a gateway from now on. Its entries stay.
func (s *Store) Revoke(ctx context.Context, by, name string) error {
	return s.change(ctx, func(t *tx) error {
		m, err := member(ctx, t, name)
		if err != nil {
			return err
		}
		if ended, err := t.end(m.ID, api.Revoked); err != nil || !ended {
			return err
		}
		return t.record(by, "gateway.revoke", m.Name, "")
	})
}

// Leave takes a gateway out of the fleet at its own wish, and raises an alert.
func (s *Store) Leave(ctx context.Context, m Member) error {
	return s.change(ctx, func(t *tx) error {
		if ended, err := t.end(m.ID, api.Left); err != nil || !ended {
			return err
		}
		if err := t.raise(m.ID, api.AlertLeft, "its operator took it out of the fleet, so it obeys no policy and sends no entries"); err != nil {
			return err
		}
		return t.record("gateway:"+m.Name, "gateway.leave", m.Name, "")
	})
}

func (t *tx) end(id int64, how api.State) (bool, error) {
	n, err := t.affected("UPDATE gateways SET ended = $1, revision = $2 WHERE id = $3 AND ended = ''", string(how), t.revision, id)
	return n > 0, err
}
