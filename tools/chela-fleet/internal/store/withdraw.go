package store

import (
	"context"
	"strconv"

	"github.com/chela/chela/tools/chela-fleet/internal/chain"
)

// withdrawBatch keeps each transaction short. Marking a long ledger at once would outlast the
// limit on ingest, so that its alert would never commit, and would hold up the other gateways.
const withdrawBatch = 2000

// Withdraw finishes marking the entries that have vanished from their gateways.
func (s *Store) Withdraw(ctx context.Context) error {
	for {
		ids, err := all(ctx, s.writer, column[int64], "SELECT gateway FROM chains WHERE vanished > 0")
		if err != nil || len(ids) == 0 {
			return err
		}
		for _, id := range ids {
			err := s.write(ctx, func(t *tx) error {
				c, err := one(ctx, t, nil, chainFields, "SELECT "+chainColumns+" FROM chains WHERE gateway = $1"+t.forUpdate(), id)
				if err == nil {
					err = t.withdraw(&c, nil)
				}
				if err != nil {
					return err
				}
				return t.exec("UPDATE chains SET vanished = $1 WHERE gateway = $2", c.Vanished, id)
			})
			if err != nil {
				return err
			}
		}
	}
}

// withdraw marks up to a batch of the entries that a locked chain has skipped, and then of those that have vanished.
func (t *tx) withdraw(c *chainRow, skipped []chain.Span) error {
	room := withdrawBatch
	for _, span := range skipped {
		marked, _, err := t.withdrawSpan(c.gateway, span, room)
		if err != nil {
			return err
		}
		room -= marked
	}
	if c.Vanished == 0 || room == 0 {
		return nil
	}
	// What the cursor has passed was compared with the gateway's own lines, and marked then.
	marked, last, err := t.withdrawSpan(c.gateway, chain.Span{From: max(c.Vanished, c.Cursor.Seq+1), To: c.Highest}, room)
	if c.Vanished = last; marked < room {
		c.Vanished = 0
	}
	return err
}

// withdrawSpan marks the first entries of a span, and returns how many and the highest number among them.
func (t *tx) withdrawSpan(gateway int64, span chain.Span, limit int) (marked int, last int64, _ error) {
	const standing = " WHERE gateway = $1 AND seq BETWEEN $2 AND $3 AND NOT withdrawn"
	seqs, err := all(t.ctx, t, column[int64], "SELECT seq FROM entries"+standing+" ORDER BY seq LIMIT "+strconv.Itoa(limit), gateway, span.From, span.To)
	if err != nil || len(seqs) == 0 {
		return 0, 0, err
	}
	last = seqs[len(seqs)-1]
	return len(seqs), last, t.exec("UPDATE entries SET withdrawn = TRUE"+standing, gateway, span.From, last)
}
