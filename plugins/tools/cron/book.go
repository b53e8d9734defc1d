package cron

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
)

const (
	maxJobs      = 500
	idCharacters = "abcdefghijklmnopqrstuvwxyz0123456789-_"
)

// record is a job as it is stored.
type record struct {
	job
	Authority sdk.Authority `json:"authority"`
	Runs      []run         `json:"runs,omitempty"`
}

// run is how one run of a job ended.
type run struct {
	AtMs          int64           `json:"runAtMs"`
	DurationMs    int64           `json:"durationMs"`
	Status        hostcall.Status `json:"status"`
	Summary       string          `json:"summary"`
	SessionKey    string          `json:"sessionKey,omitempty"`
	DeliveryError string          `json:"deliveryError,omitempty"`
}

// book holds the jobs. What is in memory is what is on disk.
type book struct {
	// changed wakes the scheduler.
	changed chan struct{}

	mu      sync.Mutex
	records []record
}

type stored struct {
	Jobs []record `json:"jobs"`
}

func bookPath(ctx context.Context) string {
	return filepath.Join(sdk.HostFrom(ctx).DataDir(), "jobs.json")
}

func (b *book) load(ctx context.Context) error {
	var file stored
	if err := statefile.Load(bookPath(ctx), &file); err != nil {
		return err
	}
	b.records = file.Jobs
	if err := b.skipRestored(ctx); err != nil {
		return err
	}
	return b.adopt(ctx)
}

// update saves what change makes of a copy of the jobs.
func (b *book) update(ctx context.Context, change func([]record) ([]record, error)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	records, err := change(slices.Clone(b.records))
	if err != nil {
		return err
	}
	// Asked for first and given up last, so that no crash leaves a job with nothing to start it.
	host, waiting := sdk.HostFrom(ctx), slices.ContainsFunc(records, func(r record) bool { return r.Enabled || r.State.RunningAtMs != 0 })
	if err := host.StayUp(true); err != nil {
		return err
	}
	if err := statefile.Save(bookPath(ctx), stored{records}); err != nil {
		return fmt.Errorf("the jobs cannot be saved: %w", err)
	}
	b.records = records
	select {
	case b.changed <- struct{}{}:
	default:
	}
	return host.StayUp(waiting)
}

// caller is who asks. An agent sees only its own jobs, and the operator's AgentID is empty.
type caller struct {
	authority     sdk.Authority
	name, agentID string
}

func (c caller) sees(r record) bool { return c.agentID == "" || c.agentID == r.AgentID }

// find takes a job's id, or a name that only one job has.
func (c caller) find(records []record, id string) (int, error) {
	var named []int
	for i, r := range records {
		if c.sees(r) && r.ID == id {
			return i, nil
		} else if c.sees(r) && r.Name == id {
			named = append(named, i)
		}
	}
	if len(named) != 1 {
		return 0, fmt.Errorf("no one job has the id or name %.80q; list the jobs to see their ids", id)
	}
	return named[0], nil
}

func (b *book) list(c caller) []job {
	b.mu.Lock()
	defer b.mu.Unlock()
	jobs := []job{}
	for _, r := range b.records {
		if c.sees(r) {
			jobs = append(jobs, r.job)
		}
	}
	return jobs
}

func (b *book) get(c caller, id string) (record, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i, err := c.find(b.records, id)
	if err != nil {
		return record{}, err
	}
	return b.records[i], nil
}

func (b *book) add(ctx context.Context, c caller, id string, e edit) (job, error) {
	id = cmp.Or(strings.ToLower(id), strings.ToLower(rand.Text()[:8]))
	if len(id) > 64 || strings.Trim(id, idCharacters) != "" {
		return job{}, errors.New("a job's id has up to 64 letters, digits, hyphens and underscores")
	}
	r := record{job: job{ID: id, Enabled: true, CreatedAtMs: time.Now().UnixMilli()}}
	err := b.update(ctx, func(records []record) ([]record, error) {
		switch {
		case len(records) >= maxJobs:
			return nil, fmt.Errorf("there are %d jobs, which is the limit; remove some", maxJobs)
		case slices.ContainsFunc(records, func(other record) bool { return other.ID == id }):
			return nil, fmt.Errorf("a job with the id %q already exists", id)
		}
		err := r.apply(ctx, c, e)
		return append(records, r), err
	})
	return r.job, err
}

func (b *book) change(ctx context.Context, c caller, id string, e edit) (changed job, err error) {
	err = b.update(ctx, func(records []record) ([]record, error) {
		i, err := c.find(records, id)
		if err == nil {
			err = records[i].apply(ctx, c, e)
			changed = records[i].job
		}
		return records, err
	})
	return changed, err
}

// apply makes an edit. Whoever changes what a job does, or when, or who hears of it, gives it their
// own authority in place of its creator's. Turning it on or off does not.
func (r *record) apply(ctx context.Context, c caller, e edit) (err error) {
	if err := r.reschedule(e, time.Now()); err != nil {
		return err
	}
	if e.Enabled = nil; reflect.ValueOf(e).IsZero() {
		return nil
	}
	if err := r.describe(e); err != nil {
		return err
	}
	if err := r.pin(ctx, c.authority); err != nil {
		return err
	}
	if !c.sees(*r) {
		return errors.New("an agent can schedule only its own work")
	}
	r.RunsAs = c.name
	r.Authority, err = hostcall.Keep.Call(ctx, c.authority, hostcall.None{})
	return err
}

func (b *book) remove(ctx context.Context, c caller, id string) error {
	return b.update(ctx, func(records []record) ([]record, error) {
		i, err := c.find(records, id)
		if err != nil {
			return nil, err
		}
		return slices.Delete(records, i, i+1), nil
	})
}

// runNow has the scheduler start a job, whether it is due or even enabled.
func (b *book) runNow(ctx context.Context, c caller, id string) error {
	return b.update(ctx, func(records []record) ([]record, error) {
		i, err := c.find(records, id)
		if err != nil {
			return nil, err
		}
		if records[i].State.RunningAtMs != 0 {
			return nil, errors.New("that job is running already")
		}
		records[i].begin(time.Now())
		return records, nil
	})
}

// begin marks a job as running. The time is the run's id, so it must differ from the last one's.
func (r *record) begin(now time.Time) {
	if r.State.RunningAtMs = now.UnixMilli(); r.State.RunningAtMs == r.State.LastRunAtMs {
		r.State.RunningAtMs++
	}
}
