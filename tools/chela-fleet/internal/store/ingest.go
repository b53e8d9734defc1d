package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/chain"
)

// Push is one gateway's batch.
type Push struct {
	Gateway int64
	Batch   *chain.Batch
	// Quota is how many bytes the gateway may add in a day, or zero for any number.
	Quota int64

	// Ingest sets Cursor to where the gateway should go on from, and OverQuota if it took no lines for that reason.
	Cursor    ledger.Mark
	OverQuota bool
}

// entryOverhead is about what an entry's other columns and its indexes take, in bytes.
const entryOverhead = 1 << 10

const (
	chainColumns = "gateway, branch, cursor_seq, cursor_hash, highest, recheck, ledger_key, signed_through, entries, pending, vanished, spent_day, spent"
	updateChain  = `ON CONFLICT (gateway) DO UPDATE SET branch = excluded.branch, cursor_seq = excluded.cursor_seq, cursor_hash = excluded.cursor_hash,
		highest = excluded.highest, recheck = excluded.recheck, ledger_key = excluded.ledger_key, signed_through = excluded.signed_through,
		entries = excluded.entries, pending = excluded.pending, vanished = excluded.vanished, spent_day = excluded.spent_day, spent = excluded.spent`
	entryColumns = "gateway, seq, branch, at, received_at, kind, tool, agent, sender, session, run, rule, damaged, line"
)

type chainRow struct {
	gateway int64
	chain.State
	spentDay, spent int64
}

func chainFields(c *chainRow) []any {
	return []any{&c.gateway, &c.Branch, &c.Cursor.Seq, &c.Cursor.Hash, &c.Highest, &c.Recheck, &c.Key, &c.SignedThrough, &c.Entries, &c.Pending, &c.Vanished, &c.spentDay, &c.spent}
}

func (c *chainRow) values() []any {
	return []any{c.gateway, c.Branch, c.Cursor.Seq, c.Cursor.Hash, c.Highest, c.Recheck, c.Key, c.SignedThrough, c.Entries, c.Pending, c.Vanished, c.spentDay, c.spent}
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
		taken := make(map[int64]bool, len(pushes))
		for _, p := range pushes {
			c := chains[p.Gateway]
			if c == nil {
				return fmt.Errorf("gateway %d is not in the database", p.Gateway)
			}
			// A second batch of the same gateway is one that it gave up on, or its repeat.
			if before := *c; !taken[c.gateway] {
				lines, err := t.take(c, p)
				if err != nil {
					return err
				}
				for _, line := range lines {
					entries = append(entries, entryValues(c, line, millis(t.now)))
				}
				if *c != before {
					taken[c.gateway] = true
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
func (t *tx) take(c *chainRow, p *Push) ([]*chain.Line, error) {
	b, today := p.Batch, t.now.Unix()/int64(24*time.Hour/time.Second)
	if p.OverQuota = p.Quota > 0 && len(b.Lines) > 0 && c.spentDay >= today && c.spent >= p.Quota; p.OverQuota {
		// The heads are still compared, so a full quota hides no rewind.
		b = &chain.Batch{After: b.After, Head: b.Head}
		message := fmt.Sprintf("it has sent its quota of %d MiB for today, so its later entries wait on the gateway until midnight UTC or a higher --quota", p.Quota>>20)
		if err := t.raise(c.gateway, api.AlertQuota, message); err != nil {
			return nil, err
		}
	}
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
	for _, line := range r.Store {
		if c.spentDay < today {
			c.spentDay, c.spent = today, 0
		}
		c.spent += int64(len(line.Line)) + entryOverhead
	}
	if err := t.withdraw(c, r.Skipped); err != nil {
		return nil, err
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
