package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

// Heartbeat is a gateway's latest sign of life.
type Heartbeat struct {
	At            time.Time
	Address       string
	PolicyVersion int64
	// Refused says why it refused the policy, if it did.
	Refused string
}

// Beat stores heartbeats by their gateways' ids, and raises an alert for each new refusal.
func (s *Store) Beat(ctx context.Context, beats map[int64]Heartbeat) error {
	// Replicas lock rows in one order, or they could deadlock.
	ids := slices.Sorted(maps.Keys(beats))
	return s.write(ctx, func(t *tx) error {
		type row struct {
			gateway, seenAt int64
			refused         string
		}
		stored, err := all(ctx, t, func(r *row) []any { return []any{&r.gateway, &r.seenAt, &r.refused} },
			"SELECT gateway, seen_at, refused FROM presence WHERE "+t.anyOf("gateway")+" ORDER BY gateway"+t.forUpdate(), t.numbers(ids))
		if err != nil {
			return err
		}
		var rows [][]any
		for _, r := range stored {
			beat := beats[r.gateway]
			if millis(beat.At) < r.seenAt {
				continue // Another replica has heard from it since.
			}
			refused := plain(beat.Refused)
			if refused != "" && refused != r.refused {
				if err := t.raise(r.gateway, api.AlertPolicy, "it refused the policy: "+refused); err != nil {
					return err
				}
			}
			rows = append(rows, []any{r.gateway, millis(beat.At), plain(beat.Address), beat.PolicyVersion, refused})
		}
		return t.insert("presence (gateway, seen_at, address, policy_version, refused)", `ON CONFLICT (gateway) DO UPDATE SET silent = FALSE,
			seen_at = excluded.seen_at, address = excluded.address, policy_version = excluded.policy_version, refused = excluded.refused`, rows)
	})
}

// FindSilent raises an alert for each gateway that has not been heard since a time, once for each
// silence however many replicas look. It closes the alerts of those that are back or have gone for good.
func (s *Store) FindSilent(ctx context.Context, since time.Time) error {
	return s.write(ctx, func(t *tx) error {
		type row struct {
			gateway int64
			seenAt  time.Time
		}
		silent, err := all(ctx, t, func(r *row) []any { return []any{&r.gateway, timeColumn{&r.seenAt}} },
			`SELECT gateway, seen_at FROM presence WHERE NOT silent AND seen_at < $1 AND gateway IN (SELECT id FROM gateways WHERE ended = '')
			ORDER BY gateway`+t.forUpdate(), millis(since))
		if err != nil {
			return err
		}
		for _, r := range silent {
			if err := t.exec("UPDATE presence SET silent = TRUE WHERE gateway = $1", r.gateway); err != nil {
				return err
			}
			if err := t.raise(r.gateway, api.AlertSilence, "it has not been heard from since "+r.seenAt.Format(time.RFC3339)); err != nil {
				return err
			}
		}
		return t.exec(`UPDATE alerts SET closed_at = $1 WHERE closed_at = 0 AND kind = $2
			AND gateway IN (SELECT g.id FROM gateways g JOIN presence p ON p.gateway = g.id WHERE NOT p.silent OR g.ended <> '')`, millis(t.now), string(api.AlertSilence))
	})
}
