package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/chain"
)

// Push is one gateway's batch.
type Push struct {
	Gateway int64
	Batch   *chain.Batch
	// Cursor is set by Ingest, to where the gateway should go on from.
	Cursor ledger.Mark
}

const (
	chainColumns = "gateway, branch, cursor_seq, cursor_hash, highest, recheck, ledger_key, signed_through, entries, pending"
	updateChain  = `ON CONFLICT (gateway) DO UPDATE SET branch = excluded.branch, cursor_seq = excluded.cursor_seq, cursor_hash = excluded.cursor_hash,
		highest = excluded.highest, recheck = excluded.recheck, ledger_key = excluded.ledger_key, signed_through = excluded.signed_through,
		entries = excluded.entries, pending = excluded.pending`
	entryColumns = "gateway, seq, branch, at, received_at, kind, tool, agent, sender, session, run, rule, damaged, line"
)

type chainRow struct {
	gateway int64
	chain.State
	taken bool
}

func chainFields(c *chainRow) []any {
	return []any{&c.gateway, &c.Branch, &c.Cursor.Seq, &c.Cursor.Hash, &c.Highest, &c.Recheck, &c.Key, &c.SignedThrough, &c.Entries, &c.Pending}
}

func (c *chainRow) values() []any {
	return []any{c.gateway, c.Branch, c.Cursor.Seq, c.Cursor.Hash, c.Highest, c.Recheck, c.Key, c.SignedThrough, c.Entries, c.Pending}
}

// Ingest stores many gateways' batches with one commit. Entries, cursors and alerts commit
// together under a lock on each chain, so nothing is lost or doubled whichever replicas a batch
// is sent to, and however often.
func (s *Store) Ingest(ctx context.Context, pushes []*Push) error {
	ids := make([]int64, len(pushes))
	for i, p := range pushes {
		ids[i] = p.Gateway
	}
	return s.write(ctx, func(t *tx) error {
		// Replicas lock rows in one order, or they could deadlock.
		locked, err := all(ctx, t, chainFields, "SELECT "+chainColumns+" FROM chains WHERE "+t.anyOf("gateway")+" ORDER BY gateway"+t.forUpdate(), t.numbers(ids))
		if err != nil {
			return err
		}
		chains := make(map[int64]*chainRow, len(locked))
		for i, c := range locked {
			chains[c.gateway] = &locked[i]
		}
		var entries, moved [][]any
		for _, p := range pushes {
			c := chains[p.Gateway]
			if c == nil {
				return fmt.Errorf("gateway %d is not in the database", p.Gateway)
			}
			// A second batch of the same gateway is one that it gave up on, or its repeat.
			if before := c.State; !c.taken {
				lines, err := t.take(c, p.Batch)
				if err != nil {
					return err
				}
				for _, line := range lines {
					entries = append(entries, entryValues(c, line, millis(t.now)))
				}
				if c.taken = c.State != before; c.taken {
					moved = append(moved, c.values())
				}
			}
			p.Cursor = c.Cursor
		}
		if err := t.insert("entries ("+entryColumns+")", "", entries); err != nil {
			return err
		}
		return t.insert("chains ("+chainColumns+")", updateChain, moved)
	})
}

// take judges a batch, writes what a fault calls for, and returns the lines to add.
func (t *tx) take(c *chainRow, b *chain.Batch) ([]*chain.Line, error) {
	held := map[int64][]chain.Held{}
	if seqs := c.Overlap(b); len(seqs) > 0 {
		rows, err := all(t.ctx, t, func(h *chain.Held) []any { return []any{&h.Seq, &h.Branch, &h.Line, &h.Withdrawn} },
			"SELECT seq, branch, line, withdrawn FROM entries WHERE "+t.anyOf("seq")+" AND gateway = $2", t.numbers(seqs), c.gateway)
		if err != nil {
			return nil, err
		}
		for _, h := range rows {
			held[h.Seq] = append(held[h.Seq], h)
		}
	}
	r := c.Take(b, held)
	for _, span := range r.Vanished {
		if err := t.exec("UPDATE entries SET withdrawn = TRUE WHERE gateway = $1 AND seq BETWEEN $2 AND $3 AND NOT withdrawn", c.gateway, span.From, span.To); err != nil {
			return nil, err
		}
	}
	for _, h := range r.Flipped {
		if err := t.exec("UPDATE entries SET withdrawn = $1 WHERE gateway = $2 AND seq = $3 AND branch = $4", h.Withdrawn, c.gateway, h.Seq, h.Branch); err != nil {
			return nil, err
		}
	}
	for _, f := range r.Findings {
		if err := t.raise(c.gateway, f.Kind, f.Message); err != nil {
			return nil, err
		}
	}
	return r.Store, nil
}

func entryValues(c *chainRow, l *chain.Line, now int64) []any {
	// An entry dated in the future would stay at the top of every query.
	at := millis(l.Time)
	if at <= 0 || at > now {
		at = now
	}
	return []any{
		c.gateway, l.Seq, c.Branch, at, now,
		term(string(l.Kind)), term(l.Tool), term(l.Agent), term(l.Sender), term(l.Session), term(l.Run), term(l.Rule), l.Damage != "", l.Line,
	}
}

// term is the number that stands for a text in the indexes.
func term(text string) int64 {
	if text == "" {
		return 0
	}
	sum := sha256.Sum256([]byte(text))
	return int64(binary.BigEndian.Uint64(sum[:]))
}
