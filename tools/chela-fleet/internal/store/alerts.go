package store

import (
	"context"
	"fmt"
	"time"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

const selectAlerts = `SELECT a.id, g.name, a.kind, a.message, a.raised_at, a.repeats, a.last_message, a.last_at, a.closed_at, a.closed_by
	FROM alerts a JOIN gateways g ON g.id = a.gateway`

func alertFields(a *api.Alert) []any {
	return []any{&a.ID, &a.Gateway, &a.Kind, &a.Message, timeColumn{&a.RaisedAt}, &a.Count, &a.LastMessage, timeColumn{&a.LastAt}, timeColumn{&a.ClosedAt}, &a.ClosedBy}
}

// raise opens an alert, or counts a repeat on the open one, so that no gateway can bury the others' alerts.
func (t *tx) raise(gateway int64, kind api.AlertKind, message string) error {
	return t.exec(`INSERT INTO alerts (gateway, kind, message, last_message, raised_at, last_at, announce_at) VALUES ($1, $2, $3, $3, $4, $4, $4)
		ON CONFLICT (gateway, kind) WHERE closed_at = 0 DO UPDATE SET repeats = alerts.repeats + 1, last_message = $3, last_at = $4`,
		gateway, string(kind), plain(message), millis(t.now))
}

// Alerts lists those that a filter picks, newest first.
func (s *Store) Alerts(ctx context.Context, f api.AlertFilter) (api.List[api.Alert], error) {
	var w where
	if err := s.selected(ctx, &w, "a.gateway", f.Selector); err != nil {
		return api.List[api.Alert]{}, err
	}
	if !f.All {
		w.add("a.closed_at = 0")
	}
	return list(ctx, s.reader, f.Limit, alertFields, selectAlerts+w.String()+" ORDER BY a.id DESC")
}

// Acknowledge closes all of the alerts, or none. One that is closed already stays as it is.
func (s *Store) Acknowledge(ctx context.Context, by string, ids []int64) error {
	return s.change(ctx, func(t *tx) error {
		for _, id := range ids {
			a, err := one(ctx, t, api.NotFound("there is no alert %d; `chela fleet alerts list` shows them", id), alertFields, selectAlerts+" WHERE a.id = $1", id)
			if err != nil {
				return err
			}
			n, err := t.affected("UPDATE alerts SET closed_at = $1, closed_by = $2 WHERE id = $3 AND closed_at = 0", millis(t.now), by, id)
			if err == nil && n > 0 {
				err = t.record(by, "alert.acknowledge", a.Gateway, fmt.Sprintf("alert %d, %s", id, a.Kind))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// ClaimAlert returns an alert that is yet to be announced, or one with no id. No replica is given
// the same one before retry has passed, or after Announced.
func (s *Store) ClaimAlert(ctx context.Context, retry time.Duration) (a api.Alert, err error) {
	now := time.Now()
	const due = "announce_at > 0 AND announce_at <= $1"
	for claimed := int64(0); claimed == 0; {
		if a, err = one(ctx, s.writer, nil, alertFields, selectAlerts+" WHERE "+due+" ORDER BY announce_at, a.id LIMIT 1", millis(now)); err != nil || a.ID == 0 {
			return a, err
		}
		claimed, err = one(ctx, s.writer, nil, column[int64], "UPDATE alerts SET announce_at = $2 WHERE "+due+" AND id = $3 RETURNING id", millis(now), millis(now.Add(retry)), a.ID)
		if err != nil {
			return api.Alert{}, err
		}
	}
	return a, nil
}

// Announced says that an alert has reached those who should hear of it.
func (s *Store) Announced(ctx context.Context, id int64) error {
	_, err := s.writer.ExecContext(ctx, "UPDATE alerts SET announce_at = 0 WHERE id = $1", id)
	return err
}

// Counts fills in an overview's counts of open alerts and of grants.
func (s *Store) Counts(ctx context.Context, o *api.Overview) error {
	return s.reader.QueryRowContext(ctx, `SELECT (SELECT count(*) FROM alerts WHERE closed_at = 0),
		(SELECT count(*) FROM grants r JOIN gateways g ON g.id = r.gateway WHERE g.ended = '' AND (r.expires_at = 0 OR r.expires_at > $1))`,
		millis(time.Now())).Scan(&o.OpenAlerts, &o.Grants)
}
