package cron

import (
	"context"
	"slices"
	"time"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
)

// maxStepBack is how far the clock can go back without a job's running again at a time that it
// has run at. A longer way is taken for a correction, as cron(8) takes it.
const maxStepBack = 3 * time.Hour

// skipRestored passes over the runs that were under way or due when a backup was restored, since
// they may have happened after it was made.
func (b *book) skipRestored(ctx context.Context) error {
	restored := sdk.HostFrom(ctx).RestoredAt()
	before := func(ms int64) bool { return ms != 0 && ms <= restored.UnixMilli() }
	return b.mend(ctx, func(r record) bool { return before(r.State.RunningAtMs) || before(r.State.NextRunAtMs) }, func(r *record) {
		skipped := run{AtMs: restored.UnixMilli(), Status: hostcall.Stopped, Summary: "Skipped after a restore, since it may have run after the backup was made."}
		r.Runs = append([]run{skipped}, r.Runs[:min(len(r.Runs), keptRuns-1)]...)
		r.State.RunningAtMs, r.State.LastStatus = 0, skipped.Status
		if before(r.State.NextRunAtMs) {
			r.planAfter(restored)
		}
	})
}

// followClock brings forward the jobs that were planned by a clock that was far ahead.
func (b *book) followClock(ctx context.Context, now time.Time) error {
	return b.mend(ctx, func(r record) bool {
		latest := r.Schedule.next(now.Add(maxStepBack))
		return r.Schedule.Kind != "at" && latest.After(now) && r.State.NextRunAtMs > latest.UnixMilli()
	}, func(r *record) { r.planAfter(now) })
}

// mend writes only if some job needs it.
func (b *book) mend(ctx context.Context, needs func(record) bool, repair func(*record)) error {
	b.mu.Lock()
	needed := slices.ContainsFunc(b.records, needs)
	b.mu.Unlock()
	if !needed {
		return nil
	}
	return b.update(ctx, func(records []record) ([]record, error) {
		for i := range records {
			if needs(records[i]) {
				repair(&records[i])
			}
		}
		return records, nil
	})
}

// planAfter sets the next run, or turns off a job that has none.
func (r *record) planAfter(now time.Time) {
	next := r.Schedule.next(now)
	if r.State.NextRunAtMs = next.UnixMilli(); !next.After(now) || r.Schedule.Kind == "at" {
		r.Enabled, r.State.NextRunAtMs = false, 0
	}
}
