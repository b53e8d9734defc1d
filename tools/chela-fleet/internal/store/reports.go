package store

import (
	"context"
	"fmt"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

// Report is a gateway's last account of how it is set up.
type Report struct {
	Gateway int64
	At      time.Time
	wire.Report
}

// maxReport is small, since an overview reads every gateway's.
const maxReport = 512 << 10

const selectReports = "SELECT gateway, reported_at, body FROM reports"

func reportFields(r *Report) []any {
	return []any{&r.Gateway, timeColumn{&r.At}, jsonColumn{&r.Report}}
}

// SaveReport replaces a gateway's report, and raises an alert if it tells of a new fault in its ledger.
func (s *Store) SaveReport(ctx context.Context, gateway int64, report wire.Report) error {
	body := toJSON(report)
	if len(body) > maxReport {
		return &wire.Error{Code: wire.TooLarge, Message: fmt.Sprintf("the report is larger than the limit of %d KiB", maxReport>>10)}
	}
	return s.write(ctx, func(t *tx) error {
		if fault := report.LedgerFault; fault != nil {
			old, err := one(ctx, t, nil, reportFields, selectReports+" WHERE gateway = $1", gateway)
			if err == nil && (old.LedgerFault == nil || *old.LedgerFault != *fault) {
				err = t.raise(gateway, api.AlertDamage, "its own check of its ledger failed: "+fault.Message)
			}
			if err != nil {
				return err
			}
		}
		return t.exec(`INSERT INTO reports VALUES ($1, $2, $3, $4)
			ON CONFLICT (gateway) DO UPDATE SET reported_at = excluded.reported_at, version = excluded.version, body = excluded.body`,
			gateway, millis(t.now), plain(report.Version), body)
	})
}

// Reports returns those of the gateways that a selector picks, by their ids.
func (s *Store) Reports(ctx context.Context, selector api.Selector) (map[int64]*Report, error) {
	var w where
	if err := s.selected(ctx, &w, "gateway", selector); err != nil {
		return nil, err
	}
	rows, err := all(ctx, s.reader, reportFields, selectReports+w.String())
	reports := make(map[int64]*Report, len(rows))
	for i, r := range rows {
		reports[r.Gateway] = &rows[i]
	}
	return reports, err
}
