package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/chela/chela/kernel/internal/store"
	chain "github.com/chela/chela/sdk/ledger"
)

// pruneBatch keeps each transaction short, so that a running gateway is not held up.
const pruneBatch = 10_000

// Prune removes the entries from before a time, and returns how many. It stops at a plugin's hold.
// Each batch goes together with a signed record of where the chain now starts.
func (l *Ledger) Prune(ctx context.Context, before time.Time, by, reason string) (removed int64, err error) {
	head, err := l.db.LedgerHead()
	for err == nil {
		var n int64
		err = l.db.Commit(store.LedgerOp(func(tx store.LedgerTx) error {
			last, err := tx.LastBefore(before, head.Seq, pruneBatch)
			if err != nil {
				return err
			}
			entry := Entry{Kind: Prune, By: by, Reason: reason, Outcome: fmt.Sprintf("removed all up to entry %d", last.Seq)}
			if err := l.appendSigned(tx, Record{Entry: entry, Through: Mark{Seq: last.Seq, Hash: last.Hash}}); err != nil {
				return err
			}
			n, err = tx.DeleteThrough(last.Seq)
			return err
		}))
		if err == nil {
			removed, err = removed+n, ctx.Err()
		}
	}
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return removed, err
}

// Restoration describes a restore.
type Restoration struct {
	// File is an export, or nil to record only that the database came from a backup.
	File io.ReadSeeker
	// Lost is a head that was seen before the restore and is no longer in the ledger.
	Lost       Mark
	By, Reason string
	// Expect applies to the ledger as it would be afterwards.
	Expect Expect
}

// Restore puts back the entries of an export that the database lacks or holds damaged, appends a
// signed record, and returns how many there were. It changes nothing unless the result verifies.
func (l *Ledger) Restore(ctx context.Context, r Restoration) (restored int64, err error) {
	err = l.db.Commit(store.LedgerOp(func(tx store.LedgerTx) (err error) {
		record := Record{Entry: Entry{Kind: Restore, By: r.By, Reason: r.Reason, Outcome: "the database came from a backup"}, Lost: r.Lost}
		if r.File != nil {
			if restored, record.Through, err = putBack(ctx, tx, r); err != nil {
				return err
			}
			record.Outcome = fmt.Sprintf("an export up to entry %d brought back %d", record.Through.Seq, restored)
		}
		if r.Lost.Seq > 0 {
			record.Outcome += fmt.Sprintf(", and a history up to entry %d was lost", r.Lost.Seq)
		}
		if _, err := chain.Verify(stored(tx.Rows(ctx)), l.trusting(r.Expect)); err != nil {
			return fmt.Errorf("nothing was restored, because the result would not verify: %w", err)
		}
		return l.appendSigned(tx, record)
	}))
	if err != nil {
		return 0, err
	}
	return restored, nil
}

func putBack(ctx context.Context, tx store.LedgerTx, r Restoration) (restored int64, through Mark, err error) {
	if _, err := r.File.Seek(0, io.SeekStart); err != nil {
		return 0, Mark{}, fmt.Errorf("cannot restore from a pipe; save the export to a file: %w", err)
	}
	var last chain.Candidate
	for c, err := range chain.ReadLines(r.File) {
		switch {
		case err != nil || ctx.Err() != nil:
			return 0, Mark{}, errors.Join(err, ctx.Err())
		case c.Damage != "" || c.Seq <= last.Seq:
			return 0, Mark{}, errors.New("nothing was restored, because the file is damaged; chela ledger verify FILE says where")
		}
		last = c
		switch row, err := tx.Row(c.Seq); {
		case errors.Is(err, store.ErrNotFound):
		case err != nil:
			return 0, Mark{}, err
		case row == rowOf(c.Record):
			continue
		case row.Line != c.Line && chain.Examine(row.Line).Damage == "" && row.Hash != c.Hash:
			return 0, Mark{}, fmt.Errorf("nothing was restored, because the ledger has another entry %d and so another history; "+
				"keep the file, and record its head with chela ledger restore --lost SEQ:HASH", c.Seq)
		}
		if err := tx.Put(rowOf(c.Record)); err != nil {
			return 0, Mark{}, err
		}
		restored++
	}
	if last.Seq == 0 || !last.Kind.Signed() && !r.Expect.Unfinished {
		return 0, Mark{}, errors.New("nothing was restored, because the file does not end with a signature, as an export does")
	}
	return restored, last.Mark(), nil
}
