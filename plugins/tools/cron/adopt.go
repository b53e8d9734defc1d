package cron

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
)

// arrival is a job that `chela import` left in the data folder's "incoming", with its authority.
type arrival struct {
	record
	// Replace lets it take the place of a job with its id.
	Replace bool `json:"replace"`
}

// adopt moves the arrivals into the book. It runs before any job can, so a crash that makes it
// happen again changes nothing. Those for which there is no room wait for a later start.
func (b *book) adopt(ctx context.Context) error {
	host := sdk.HostFrom(ctx)
	dir := filepath.Join(host.DataDir(), "incoming")
	names, _ := fs.Glob(os.DirFS(dir), "*.json") // The pattern is sound.
	if len(names) == 0 {
		return nil
	}
	var taken []string
	err := b.update(ctx, func(records []record) ([]record, error) {
		for _, name := range names {
			var a arrival
			path := filepath.Join(dir, name)
			err := statefile.Load(path, &a)
			i := slices.IndexFunc(records, func(r record) bool { return r.ID == a.ID })
			if err == nil && i < 0 && len(records) >= maxJobs {
				err = fmt.Errorf("there are %d jobs, which is the limit; remove some", maxJobs)
			}
			if err != nil {
				host.Log().Warn("an imported job is left waiting", "file", path, "error", err)
				continue
			}
			if problem := a.settle(time.Now()); problem != nil {
				host.Log().Warn("an imported job is disabled", "job", a.ID, "error", problem)
			}
			if i < 0 {
				records = append(records, a.record)
			} else if a.Replace {
				records[i] = a.record
			}
			taken = append(taken, path)
		}
		return records, nil
	})
	if err != nil {
		return err
	}
	for _, path := range taken {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// settle checks an arrival as a new job is checked, except that one whose time has passed is due.
// One that fails is kept, disabled, with the reason as its last run.
func (r *record) settle(now time.Time) error {
	r.State, r.Runs = state{}, nil
	checked := r.Schedule
	err := errors.Join(checked.settle(now), r.describe(edit{}))
	if err != nil {
		r.Enabled, r.State.LastStatus = false, hostcall.Failed
		r.Runs = []run{{AtMs: now.UnixMilli(), Status: hostcall.Failed, Summary: "Disabled on import: " + err.Error()}}
		return err
	}
	if r.Schedule = checked; r.Enabled {
		r.State.NextRunAtMs = r.Schedule.next(now).UnixMilli()
	}
	return nil
}
