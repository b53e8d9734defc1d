package cron

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/chela/chela/plugins/internal/delegate"
	"github.com/chela/chela/plugins/internal/when"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
)

const (
	keptRuns        = 10
	maxSummaryRunes = 400
	// maxErrors turns off a job that has stopped working, since each failure may cost money.
	maxErrors = 10
)

// schedule starts the jobs that are due until ctx ends. A job that came due while the gateway was
// down, or while it was still running, runs once however many times it missed.
func (p *plugin) schedule(ctx context.Context) error {
	if !p.config.Enabled {
		<-ctx.Done()
		return nil
	}
	ctx, stop := context.WithCancelCause(ctx)
	var runs sync.WaitGroup
	defer runs.Wait()
	defer stop(nil)
	started, slots := map[string]bool{}, make(chan struct{}, p.config.MaxConcurrentRuns)
	for {
		if err := p.beginDue(ctx); err != nil {
			return err
		}
		running, next := p.plan()
		before := started
		started = map[string]bool{}
		for _, r := range running {
			id := fmt.Sprint(r.ID, "@", r.State.RunningAtMs)
			if started[id] = true; before[id] {
				continue
			}
			runs.Go(func() {
				select {
				case slots <- struct{}{}:
					defer func() { <-slots }()
					if err := p.run(ctx, r); err != nil {
						stop(err) // The process starts again, and takes the run up from what is on disk.
					}
				case <-ctx.Done():
				}
			})
		}
		if !when.Sleep(ctx, next, p.changed) {
			return context.Cause(ctx)
		}
	}
}

// plan returns the jobs that are running, and when the next one is due.
func (b *book) plan() (running []record, next time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	next = time.Now().Add(time.Hour)
	for _, r := range b.records {
		if at := time.UnixMilli(r.State.NextRunAtMs); r.State.RunningAtMs != 0 {
			running = append(running, r)
		} else if r.State.NextRunAtMs != 0 && at.Before(next) {
			next = at
		}
	}
	return running, next
}

// beginDue records each run before it starts, so that a restart resumes it and does not repeat it.
func (b *book) beginDue(ctx context.Context) error {
	now := time.Now()
	if err := b.followClock(ctx, now); err != nil {
		return err
	}
	if _, next := b.plan(); next.After(now) {
		return nil
	}
	return b.update(ctx, func(records []record) ([]record, error) {
		for i := range records {
			r := &records[i]
			if r.State.RunningAtMs != 0 || r.State.NextRunAtMs == 0 || r.State.NextRunAtMs > now.UnixMilli() {
				continue
			}
			r.begin(now)
			r.planAfter(now)
		}
		return records, nil
	})
}

func (p *plugin) run(ctx context.Context, r record) error {
	began := time.UnixMilli(r.State.RunningAtMs)
	turn := r.turn(began)
	result := delegate.Run(ctx, r.Authority, turn)
	if result.Status == hostcall.Interrupted {
		return nil
	}
	ended := run{AtMs: r.State.RunningAtMs, Status: result.Status, Summary: fmt.Sprintf("%.*s", maxSummaryRunes, result.Text), SessionKey: result.SessionKey}
	log := sdk.HostFrom(ctx).Log().With("job", r.ID)
	if result.Status == hostcall.Failed {
		log.Warn("a job failed", "error", result.Text)
	}
	if r.Delivery.Mode != "none" {
		err := delegate.Post(ctx, r.Authority, hostcall.Message{Target: r.Delivery.Target, AgentID: r.AgentID, ID: turn.ID, Text: r.announcement(result)})
		if errors.Is(err, sdk.ErrCutOff) {
			return nil
		} else if err != nil {
			ended.DeliveryError = err.Error()
			log.Warn("a job's reply was not sent", "error", err)
		}
	}
	ended.DurationMs = max(0, time.Since(began).Milliseconds())
	if err := p.finish(ctx, r.ID, ended); err != nil {
		return err
	}
	_ = sdk.HostFrom(ctx).Emit(ctx, "cron", map[string]any{"action": "finished", "jobId": r.ID, "status": result.Status}) // It only prompts a client to look.
	return nil
}

// announcement tells of the first failure in a row and of the last, and not of those between.
func (j *job) announcement(result hostcall.TurnResult) string {
	switch failures := j.State.ConsecutiveErrors + 1; {
	case result.Status == hostcall.Done:
		return result.Text
	case result.Status != hostcall.Failed:
	case failures == 1:
		return fmt.Sprintf("The scheduled job %q failed: %s", j.Name, result.Text)
	case failures >= maxErrors && j.Enabled:
		return fmt.Sprintf("The scheduled job %q has failed %d times in a row, so it is now disabled: %s", j.Name, failures, result.Text)
	}
	return ""
}

func (b *book) finish(ctx context.Context, id string, ended run) error {
	return b.update(ctx, func(records []record) ([]record, error) {
		i := slices.IndexFunc(records, func(r record) bool { return r.ID == id && r.State.RunningAtMs == ended.AtMs })
		if i < 0 {
			return records, nil
		}
		r := &records[i]
		if r.DeleteAfterRun && !r.Enabled && ended.Status == hostcall.Done && ended.DeliveryError == "" && !r.Schedule.next(time.Now()).After(time.Now()) {
			return slices.Delete(records, i, i+1), nil
		}
		failures := r.State.ConsecutiveErrors + 1
		if ended.Status != hostcall.Failed {
			failures = 0
		}
		r.State = state{NextRunAtMs: r.State.NextRunAtMs, LastRunAtMs: ended.AtMs, LastStatus: ended.Status, ConsecutiveErrors: failures}
		if failures >= maxErrors {
			r.Enabled, r.State.NextRunAtMs = false, 0
		}
		r.Runs = append([]run{ended}, r.Runs[:min(len(r.Runs), keptRuns-1)]...)
		return records, nil
	})
}
