package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

// unobeyed says that the order o has not had its effect on the grant r.
const unobeyed = "o.gateway = r.gateway AND o.grant_id = r.id AND (o.expires_at = 0 OR r.expires_at = 0 OR r.expires_at > o.expires_at)"

// SaveGrants replaces what is known of a gateway's grants.
func (s *Store) SaveGrants(ctx context.Context, gateway int64, grants []wire.Grant) error {
	if len(grants) > MaxLimit {
		return &wire.Error{Code: wire.TooLarge, Message: fmt.Sprintf("the server takes up to %d grants of a gateway, and this one has %d; revoke some", MaxLimit, len(grants))}
	}
	rows := make([][]any, len(grants))
	for i, g := range grants {
		// Go reads some times that it cannot write, and one such grant would break the whole fleet's list.
		body, err := json.Marshal(g)
		if err != nil {
			return &wire.Error{Code: wire.Invalid, Message: fmt.Sprintf("the grant %.80q cannot be stored: %v", g.ID, err)}
		}
		rows[i] = []any{gateway, plain(g.ID), plain(g.Agent), plain(g.Tool), millis(g.LastUsedAt), millis(g.ExpiresAt), string(body)}
	}
	return s.write(ctx, func(t *tx) error {
		// Which of its orders are pending may change. Most gateways have none, and need not take the fleet's lock.
		ordered, err := one(ctx, t, nil, column[int], "SELECT 1 FROM orders WHERE gateway = $1 LIMIT 1", gateway)
		if err == nil && ordered > 0 {
			if err = t.revise(); err == nil {
				err = t.touch(gateway)
			}
		}
		if err != nil {
			return err
		}
		if err := t.exec("DELETE FROM grants WHERE gateway = $1", gateway); err != nil {
			return err
		}
		return t.insert("grants", "ON CONFLICT DO NOTHING", rows)
	})
}

// touch has replicas read a gateway again.
func (t *tx) touch(gateway int64) error {
	return t.exec("UPDATE gateways SET revision = $1 WHERE id = $2", t.revision, gateway)
}

// Grants lists those in force that a filter picks, on gateways that are still in the fleet.
func (s *Store) Grants(ctx context.Context, f api.GrantFilter) (api.List[api.Grant], error) {
	var w where
	if err := s.selected(ctx, &w, "r.gateway", f.Selector); err != nil {
		return api.List[api.Grant]{}, err
	}
	w.add("g.ended = '' AND (r.expires_at = 0 OR r.expires_at > ?)", millis(time.Now()))
	for _, field := range [][2]string{{"r.id", f.ID}, {"r.agent", f.Agent}, {"r.tool", f.Tool}} {
		if field[1] != "" {
			w.add(field[0]+" = ?", plain(field[1]))
		}
	}
	if !f.UnusedSince.IsZero() {
		w.add("r.last_used_at < ?", millis(f.UnusedSince))
	}
	found, err := list(ctx, s.reader, f.Limit, func(g *api.Grant) []any {
		g.Order = &wire.Order{}
		return append([]any{&g.Gateway, jsonColumn{&g.Grant}}, orderFields(g.Order)...)
	}, `SELECT g.name, r.body, coalesce(o.grant_id, ''), coalesce(o.expires_at, 0), coalesce(o.created_by, '')
		FROM grants r JOIN gateways g ON g.id = r.gateway LEFT JOIN orders o ON `+unobeyed+w.String()+" ORDER BY r.last_used_at, g.name, r.id", w.args...)
	for i, g := range found.Items {
		if g.Order.By == "" {
			found.Items[i].Order = nil
		}
	}
	return found, err
}

func orderFields(o *wire.Order) []any { return []any{&o.Grant, timeColumn{&o.ExpiresAt}, &o.By} }

// pendingOrders returns the orders of the gateways that have changed since a revision.
func pendingOrders(ctx context.Context, q querier, since int64) (map[int64][]wire.Order, error) {
	type row struct {
		gateway int64
		wire.Order
	}
	rows, err := all(ctx, q, func(r *row) []any { return append([]any{&r.gateway}, orderFields(&r.Order)...) },
		`SELECT o.gateway, o.grant_id, o.expires_at, o.created_by FROM gateways g JOIN orders o ON o.gateway = g.id JOIN grants r ON `+unobeyed+
			" WHERE g.revision > $1 ORDER BY o.grant_id", since)
	orders := map[int64][]wire.Order{}
	for _, r := range rows {
		orders[r.gateway] = append(orders[r.gateway], r.Order)
	}
	return orders, err
}

// EndGrants gives an order for all of the grants, or for none. Of two orders, the earlier end holds.
func (s *Store) EndGrants(ctx context.Context, by string, order api.GrantOrder) error {
	if len(order.Grants) == 0 || len(order.Grants) > MaxLimit {
		return api.Invalid("an order names from 1 to %d grants", MaxLimit)
	}
	action, expiry := "grant.revoke", int64(0)
	if order.ExpiresAt.After(time.Now()) {
		action, expiry = "grant.expire", millis(order.ExpiresAt)
	}
	return s.change(ctx, func(t *tx) error {
		for _, ref := range order.Grants {
			m, err := member(ctx, t, ref.Gateway)
			if err != nil {
				return err
			}
			g, err := one(ctx, t, api.NotFound("%s has no grant %.80q; `chela fleet grants list` shows them", m.Name, ref.ID),
				func(g *wire.Grant) []any { return []any{jsonColumn{g}} }, "SELECT body FROM grants WHERE gateway = $1 AND id = $2", m.ID, plain(ref.ID))
			if err != nil {
				return err
			}
			err = t.exec(`INSERT INTO orders VALUES ($1, $2, $3, $4) ON CONFLICT (gateway, grant_id)
				DO UPDATE SET expires_at = excluded.expires_at, created_by = excluded.created_by WHERE excluded.expires_at < orders.expires_at`, m.ID, plain(g.ID), expiry, by)
			if err != nil {
				return err
			}
			detail := fmt.Sprintf("%s, for %s: %s", g.ID, g.Tool, g.Request)
			if expiry > 0 {
				detail = "at " + order.ExpiresAt.UTC().Format(time.RFC3339) + ", " + detail
			}
			if err := t.touch(m.ID); err != nil {
				return err
			}
			if err := t.record(by, action, m.Name, detail); err != nil {
				return err
			}
		}
		return nil
	})
}
