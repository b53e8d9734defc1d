package store

import (
	"context"
	"time"
)

// LedgerHold keeps the rows after Seq from being pruned.
type LedgerHold struct {
	Plugin string `json:"plugin"`
	Seq    int64  `json:"after"`
}

// HoldLedger replaces a plugin's hold.
func HoldLedger(h LedgerHold) Op {
	return change("INSERT INTO ledger_holds VALUES (?1, ?2, 1) ON CONFLICT DO UPDATE SET seq = ?2, writes = writes + 1", h.Plugin, h.Seq)
}

// ReleaseLedger removes a plugin's hold, if it has one.
func ReleaseLedger(plugin string) Op {
	return change("DELETE FROM ledger_holds WHERE plugin = ?", plugin)
}

// LedgerHolds lists the holds that keep a row which is older than a time.
func (s *Store) LedgerHolds(ctx context.Context, before time.Time) ([]LedgerHold, error) {
	return all(ctx, s.reader, func(row scanner) (h LedgerHold, err error) {
		err = row.Scan(&h.Plugin, &h.Seq)
		return h, err
	}, `SELECT plugin, seq FROM ledger_holds AS h
		WHERE (SELECT time FROM ledger WHERE seq > h.seq ORDER BY seq LIMIT 1) < ? ORDER BY plugin`, millis(before))
}
