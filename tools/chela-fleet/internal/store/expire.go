package store

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"
)

// expiryBatch keeps each transaction short, so that ingest is not held up.
const expiryBatch = 2000

// Expire removes the entries that arrived before a time, and returns how many. Their own dates do
// not count, since a gateway chooses those.
func (s *Store) Expire(ctx context.Context, before time.Time) (removed int, _ error) {
	// No entry is dated after its arrival, so the condition on at only lets the index find them.
	oldest := "SELECT gateway, seq, branch FROM entries WHERE at < $1 AND received_at < $1 ORDER BY at LIMIT " + strconv.Itoa(expiryBatch)
	if s.postgres {
		oldest += " FOR UPDATE SKIP LOCKED"
	}
	for {
		var owners []int64
		err := s.write(ctx, func(t *tx) (err error) {
			owners, err = all(ctx, t, column[int64], "DELETE FROM entries WHERE (gateway, seq, branch) IN ("+oldest+") RETURNING gateway", millis(before))
			if err != nil {
				return err
			}
			counts := map[int64]int64{}
			for _, gateway := range owners {
				counts[gateway]++
			}
			var rows [][]any
			// Replicas lock rows in one order, or they could deadlock.
			for _, gateway := range slices.Sorted(maps.Keys(counts)) {
				rows = append(rows, []any{gateway, "", counts[gateway]})
			}
			return t.insert("chains (gateway, ledger_key, entries)", "ON CONFLICT (gateway) DO UPDATE SET entries = chains.entries - excluded.entries", rows)
		})
		if err != nil {
			return removed, err
		}
		if removed += len(owners); len(owners) < expiryBatch {
			return removed, nil
		}
	}
}
