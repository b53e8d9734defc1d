package ledger

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/chela/chela/kernel/internal/store"
	chain "github.com/chela/chela/sdk/ledger"
)

const (
	followInterval = 200 * time.Millisecond
	maxPageLines   = 1000
	maxPageBytes   = 512 << 10
)

// Filter selects entries.
type Filter = store.LedgerFilter

// Query yields the entries that match, oldest first. It does not verify them.
func (l *Ledger) Query(ctx context.Context, filter Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for row, err := range l.db.LedgerRows(ctx, filter) {
			if err != nil {
				yield(Record{}, err)
				return
			}
			record, err := chain.Parse(row.Line)
			if err != nil {
				// One damaged line should not hide the others.
				record = Record{Seq: row.Seq, Line: row.Line, Entry: Entry{Kind: "damaged", Reason: "run chela ledger verify"}}
			}
			if !yield(record, nil) {
				return
			}
		}
	}
}

// Follow is Query, and then yields each new match, whichever process adds it, until ctx ends.
func (l *Ledger) Follow(ctx context.Context, filter Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		filter := filter
		ticker := time.NewTicker(followInterval)
		defer ticker.Stop()
		for {
			head, err := l.db.LedgerHead()
			if err != nil {
				yield(Record{}, err)
				return
			}
			for record, err := range l.Query(ctx, filter) {
				if ctx.Err() != nil || !yield(record, err) || err != nil {
					return
				}
				head.Seq = max(head.Seq, record.Seq)
			}
			filter.After, filter.Last = max(filter.After, head.Seq), 0
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
		}
	}
}

// Next returns a page of the lines after a plugin's cursor, and the head, and holds them back from
// pruning. While the cursor is the head it waits, at most for the time given.
func (l *Ledger) Next(ctx context.Context, plugin string, after Mark, wait time.Duration) (lines []string, _ Mark, _ error) {
	hold := store.HoldLedger(store.LedgerHold{Plugin: plugin, Seq: after.Seq})
	if err := l.db.Write(hold); err != nil {
		return nil, Mark{}, err
	}
	for end := time.Now().Add(wait); time.Now().Before(end); {
		if head, err := l.db.LedgerHead(); err != nil || head.Seq != after.Seq || head.Hash != after.Hash {
			break
		}
		select {
		case <-ctx.Done():
			return nil, Mark{}, ctx.Err()
		case <-time.After(followInterval):
		}
	}
	size := 0
	for row, err := range l.db.LedgerRows(ctx, Filter{After: after.Seq}) {
		if err != nil {
			return nil, Mark{}, err
		}
		// Only tampering makes a line so long, and it must not stop those after it.
		lines, size = append(lines, row.Line[:min(len(row.Line), maxPageBytes)]), size+len(row.Line)
		if len(lines) == maxPageLines || size >= maxPageBytes {
			break
		}
	}
	head, err := l.db.LedgerHead()
	// The sync: an entry that was copied elsewhere and then lost to a power cut would look like a fork.
	return lines, Mark{Seq: head.Seq, Hash: head.Hash}, errors.Join(err, l.db.Commit(hold))
}

// Export writes the entries that come after a number, as JSON lines that end with a signature.
func (l *Ledger) Export(ctx context.Context, w io.Writer, after int64) error {
	if err := l.Checkpoint(); err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	// Entries that arrive after the checkpoint wait here for a signature, or for the next export.
	var unsigned []byte
	for row, err := range l.db.LedgerRows(ctx, Filter{After: after}) {
		if err != nil {
			return err
		}
		if unsigned = append(append(unsigned, row.Line...), '\n'); Kind(row.Kind).Signed() {
			if _, err := out.Write(unsigned); err != nil {
				return err
			}
			unsigned = unsigned[:0]
		}
	}
	return out.Flush()
}

// Verify checks the ledger in the database. The ledger's own key is trusted unless expect names
// keys. A sign of tampering is returned as a *Fault.
func (l *Ledger) Verify(ctx context.Context, expect Expect) (*Report, error) {
	return chain.Verify(stored(l.db.LedgerRows(ctx, Filter{})), l.trusting(expect))
}

// VerifyFile checks an export. A sign of tampering is returned as a *Fault.
func VerifyFile(file io.Reader, expect Expect) (*Report, error) {
	return chain.VerifyFile(file, expect)
}

func (l *Ledger) trusting(expect Expect) Expect {
	if len(expect.Keys) == 0 {
		expect.Keys = []string{l.PublicKey()}
	}
	return expect
}

// stored parses rows for verifying. It checks their columns too, since an edit there would hide an
// entry from queries and leave the chain whole.
func stored(rows iter.Seq2[store.LedgerRow, error]) iter.Seq2[chain.Candidate, error] {
	return func(yield func(chain.Candidate, error) bool) {
		for row, err := range rows {
			c := chain.Examine(row.Line)
			if c.Damage == "" && rowOf(c.Record) != row {
				c.Damage = fmt.Sprintf("the columns of row %d in the database do not match its line", row.Seq)
			}
			if !yield(c, err) {
				return
			}
		}
	}
}
