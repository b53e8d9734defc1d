package ledger

import (
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/kernel/internal/store"
	chain "github.com/chela/chela/sdk/ledger"
)

func TestAFollowerGetsEveryEntryAndPruningWaitsForIt(t *testing.T) {
	f := open(t, t.TempDir()).add(maxPageLines + 20)
	prune := func(want int64) {
		t.Helper()
		if removed, err := f.Prune(t.Context(), time.Now().Add(time.Hour), "test", ""); removed != want || err != nil {
			t.Fatalf("removed %d, want %d: %v", removed, want, err)
		}
	}
	next := func(after Mark, wait time.Duration) (cursor, head Mark) {
		t.Helper()
		lines, head, err := f.Next(t.Context(), "copy", after, wait)
		records, fault := chain.Extend(after, []string{f.PublicKey()}, lines)
		if err != nil || fault != nil || len(records) == 0 {
			t.Fatalf("got %d lines, %v, %v", len(lines), err, fault)
		}
		return records[len(records)-1].Mark(), head
	}
	cursor, head := next(Mark{}, time.Hour)
	if cursor.Seq != maxPageLines || head.Seq <= cursor.Seq {
		t.Fatalf("the first page ends at %v of %v", cursor, head)
	}
	prune(0)
	next(cursor, 0)
	prune(maxPageLines)
	if holds, err := f.db.LedgerHolds(t.Context(), time.Now().Add(time.Hour)); len(holds) != 1 || holds[0].Seq != cursor.Seq || err != nil {
		t.Errorf("got %v, %v", holds, err)
	}
	cursor, _ = next(cursor, 0)

	// A follower at the head is woken by an entry, and a page of large ones is cut by its size.
	large := f.Op(Entry{Kind: Denied, Args: []byte(`"` + strings.Repeat("a b ", maxArgs) + `"`)})
	var ops []store.Op
	for range 40 {
		ops = append(ops, large)
	}
	staged := f.db.Stage(ops...)
	if cursor, head = next(cursor, time.Hour); cursor == head || staged.Wait() != nil {
		t.Errorf("one page ran to %v of %v", cursor, head)
	}
	if err := f.db.Commit(store.ReleaseLedger("copy")); err != nil {
		t.Fatal(err)
	}
	prune(head.Seq - maxPageLines)
}
