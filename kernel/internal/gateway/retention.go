package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
)

const (
	// firstRound keeps retention out of start-up, and lets plugins resume their turns before it.
	firstRound    = time.Minute
	roundInterval = time.Hour
	// receiptLifetime is how long a second delivery of a message is recognised, and a room's talk is kept.
	receiptLifetime = 7 * 24 * time.Hour
	usageLifetime   = 2 * 366 * 24 * time.Hour
	// After the clock has moved by clockJump between two rounds, ages are not believed for clockDoubt.
	clockJump  = 7 * 24 * time.Hour
	clockDoubt = 24 * time.Hour
	// largeLedger is the number of entries past which the log asks for a bound.
	largeLedger = 5_000_000
)

type cleanupParams struct {
	DryRun bool `json:"dryRun"`
	// Enforce deletes even in the mode "warn", and whatever the clock has done.
	Enforce bool `json:"enforce"`
}

// Cleanup is the outcome of a round of retention.
type Cleanup struct {
	// Transcripts counts by rule those that were deleted, or unless Applied would have been.
	Transcripts map[string]int `json:"transcripts"`
	Applied     bool           `json:"applied"`
	// ExcessBytes is how far what must stay is over maxDiskBytes.
	ExcessBytes int64 `json:"excessBytes"`
	// ClockJumped means that nothing was judged by its age.
	ClockJumped bool `json:"clockJumped"`
	// LedgerEntries counts those that were pruned.
	LedgerEntries int64 `json:"ledgerEntries,omitempty"`
}

func (g *Gateway) keepBounded(ctx context.Context) {
	for wait := firstRound; ; wait = roundInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		result, err := g.cleanUp(ctx, cleanupParams{}, time.Now())
		if ctx.Err() == nil {
			g.logFailure("cannot apply session.maintenance", err)
		}
		if result.ClockJumped {
			g.log.Warn("the clock has moved by over a week, so for a day nothing is deleted for its age")
		}
		if len(result.Transcripts) > 0 {
			g.log.Info("transcripts are past session.maintenance", "byRule", result.Transcripts, "deleted", result.Applied)
		}
		if result.ExcessBytes > 0 {
			g.log.Warn("the sessions in use are over session.maintenance.maxDiskBytes; reset the largest, or set session.reset", "bytes", result.ExcessBytes)
		}
	}
}

func (g *Gateway) cleanUp(ctx context.Context, p cleanupParams, now time.Time) (c Cleanup, err error) {
	if err := g.store.Health(); errors.Is(err, store.ErrDamaged) {
		return c, err
	}
	snap := g.config()
	retention := session.RetentionOf(snap)
	jumped, ops, err := g.watchClock(now)
	if err != nil {
		return c, err
	}
	c = Cleanup{Transcripts: map[string]int{}, Applied: !p.DryRun && (p.Enforce || snap.Session.Maintenance.Mode == "enforce"), ClockJumped: jumped && !p.Enforce}
	if c.ClockJumped {
		retention.MachineAge, retention.JobRunAge, retention.EndedAge = 0, 0, 0
	} else {
		old := now.Add(-receiptLifetime)
		ops = append(ops, store.ForgetReceipts(old), store.ForgetOverheard(old), store.ForgetSpending(now.Add(-usageLifetime)))
	}
	var surplus []session.Surplus
	if surplus, c.ExcessBytes, err = session.FindSurplus(ctx, g.store, retention, now); err != nil {
		return c, err
	}
	for _, s := range surplus {
		counts := true
		if c.Applied {
			counts, err = g.sessions.Discard(ctx, s.Transcript, func() {
				g.logFailure("cannot remove a session's sandbox folder", sandbox.RemoveScratch(snap.Paths, s.AgentID, s.Key))
			})
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return c, err
		} else if counts {
			c.Transcripts[s.Rule]++
		}
	}
	if p.DryRun {
		return c, nil
	}
	if err = g.store.Write(ops...); err == nil && c.Applied {
		c.LedgerEntries, err = g.boundLedger(ctx, int64(snap.Session.Maintenance.MaxLedgerEntries))
	}
	return c, err
}

// boundLedger prunes the ledger to its newest entries. That would erase the signs of tampering, so it
// verifies the whole chain first, and to do that seldom it waits until there are a tenth too many.
func (g *Gateway) boundLedger(ctx context.Context, limit int64) (removed int64, _ error) {
	head, err := g.store.LedgerHead()
	if err != nil {
		return 0, err
	}
	entryAfter := func(seq int64) (ledger.Record, error) {
		for record, err := range g.ledger.Query(ctx, ledger.Filter{After: seq}) {
			return record, err
		}
		return ledger.Record{}, nil
	}
	oldest, err := entryAfter(0)
	count := head.Seq - oldest.Seq + 1
	if err == nil && limit == 0 && count > largeLedger {
		g.log.Warn("the ledger grows without bound; export it, and set session.maintenance.maxLedgerEntries", "entries", count)
	}
	if err != nil || limit == 0 || count <= limit+limit/10 {
		return 0, err
	}
	if _, err := g.ledger.Verify(ctx, ledger.Expect{}); err != nil {
		return 0, fmt.Errorf("the ledger is not pruned, because it does not verify; see `chela ledger verify`: %w", err)
	}
	kept, err := entryAfter(head.Seq - limit)
	if err != nil {
		return 0, err
	}
	if holds, _ := g.store.LedgerHolds(ctx, kept.Time); len(holds) > 0 {
		g.log.Warn("the ledger stays over session.maintenance.maxLedgerEntries until a plugin has caught up", "plugin", holds[0].Plugin)
	}
	return g.ledger.Prune(ctx, kept.Time, "gateway", "session.maintenance.maxLedgerEntries")
}

// watchClock reports whether the clock has jumped lately, as it also seems to after a long stop. A
// clock that is wrongly far ahead would otherwise have everything deleted at once.
func (g *Gateway) watchClock(now time.Time) (jumped bool, note []store.Op, err error) {
	last, err := g.store.Time(store.LastPruned)
	if err != nil {
		return false, nil, err
	}
	note = []store.Op{store.PutTime(store.LastPruned, now)}
	if !last.IsZero() && now.Sub(last).Abs() > clockJump {
		return true, append(note, store.PutTime(store.LastJump, now)), nil
	}
	at, err := g.store.Time(store.LastJump)
	return now.Sub(at).Abs() < clockDoubt, note, err
}
