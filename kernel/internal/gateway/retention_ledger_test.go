package gateway

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/store"
)

func TestTheLedgerIsBoundedOnlyAsTold(t *testing.T) {
	t.Parallel()
	r := newRig(t, basics, settings{})
	commit := func(ops ...store.Op) {
		t.Helper()
		if err := r.store.Commit(ops...); err != nil {
			t.Fatal(err)
		}
	}
	// Pruning goes by time, so each batch is given a later one than the last.
	grow := func(batches int) {
		for range batches {
			commit(slices.Repeat([]store.Op{r.ledger.Op(ledger.Entry{Kind: ledger.Denied, Tool: "act"})}, 50)...)
			last := time.Now()
			r.eventually("the clock has moved on", func() bool { return time.Since(last) > time.Millisecond })
		}
	}
	round := func(maintenance string, p cleanupParams) (first int64, _ error) {
		r.reconfigure(settings{root: `session: {maintenance: {` + maintenance + `}}`})
		_, err := r.cleanUp(t.Context(), p, time.Now())
		for record := range r.ledger.Query(t.Context(), ledger.Filter{}) {
			return record.Seq, err
		}
		return 0, err
	}
	wantFirst := func(maintenance string, p cleanupParams, least, most int64) {
		t.Helper()
		if first, err := round(maintenance, p); err != nil || first < least || first > most {
			t.Fatalf("under {%s} the ledger starts at %d: %v", maintenance, first, err)
		}
	}
	const bound = "maxLedgerEntries: 1000"
	grow(30)
	wantFirst("", cleanupParams{}, 1, 1)
	wantFirst(bound+`, mode: "warn"`, cleanupParams{}, 1, 1)
	wantFirst(bound, cleanupParams{DryRun: true}, 1, 1)
	commit(store.HoldLedger(store.LedgerHold{Plugin: "follower", Seq: 100}))
	wantFirst(bound, cleanupParams{}, 101, 101)
	wantText(t, r.logged(), "until a plugin has caught up", "follower")
	commit(store.ReleaseLedger("follower"))
	wantFirst(bound, cleanupParams{}, 450, 510)
	if _, err := r.ledger.Verify(t.Context(), ledger.Expect{}); err != nil {
		t.Fatal(err)
	}

	grow(4)
	commit(store.LedgerOp(func(tx store.LedgerTx) error {
		_, err := tx.DeleteThrough(520)
		return err
	}))
	first, err := round(bound, cleanupParams{})
	if wantText(t, fmt.Sprint(err), "does not verify"); first != 521 {
		t.Errorf("a ledger that was tampered with was pruned to %d", first)
	}
}
