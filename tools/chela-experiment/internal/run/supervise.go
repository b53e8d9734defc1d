package run

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lock"
)

const (
	// tick paces the checks of caps, deadlines and files.
	tick = 100 * time.Millisecond
	// claimLimit outwaits a command that only looks at the lock, and a supervisor on its way out.
	claimLimit = 5 * time.Second
	// replyFD is the first of a command's ExtraFiles.
	replyFD = 3
)

// Supervise is the supervisor's whole life. It answers Start once, and ends with the last run or with ctx.
func Supervise(ctx context.Context, input io.Reader) error {
	var r request
	if err := json.NewDecoder(input).Decode(&r); err != nil {
		return fmt.Errorf("this command is for `chela experiment run` alone: %w", err)
	}
	syscall.CloseOnExec(replyFD)
	replier := os.NewFile(replyFD, "reply")
	var once sync.Once
	answer := func(a reply) {
		once.Do(func() {
			_ = json.NewEncoder(replier).Encode(a) // the run goes on without whoever asked for it
			replier.Close()
		})
	}
	err := supervise(ctx, r, func(s Started) { answer(reply{Started: s}) })
	if err != nil {
		fault, _ := errors.AsType[experiment.Fault](err)
		answer(reply{Fault: fault, Error: err.Error()})
	}
	return err
}

func supervise(ctx context.Context, r request, started func(Started)) error {
	p, err := newPlan(r.Experiment, r.Options)
	if err != nil {
		return err
	}
	held, err := claim(ctx, r.Experiment)
	if err != nil {
		return err
	}
	defer held.Close()

	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() {
		defer stop()
		poll := time.NewTicker(tick)
		defer poll.Stop()
		for ctx.Err() == nil && os.Remove(stopFile(r.Experiment)) != nil {
			<-poll.C
		}
	})

	var previous *trial
	for i := range max(1, p.Repeat) {
		t := &trial{Runner: r.Runner, experiment: r.Experiment, plan: p, held: held}
		if p.Repeat > 1 {
			t.record.Series = &experiment.Series{Index: i + 1, Of: p.Repeat}
			if previous != nil {
				t.record.Series.ID = previous.record.Series.ID
			}
		}
		err := t.conduct(ctx, started)
		if err != nil && previous != nil && ctx.Err() == nil {
			previous.record.Error = "the next run could not start: " + err.Error()
			return errors.Join(err, previous.run.Save(previous.record))
		}
		if err != nil || ctx.Err() != nil {
			return err
		}
		previous = t
	}
	return nil
}

// claim takes the experiment's lock, and ends any run that lost its supervisor and guardian.
func claim(ctx context.Context, e experiment.Experiment) (held *os.File, err error) {
	if err := os.MkdirAll(e.RunsDir(), 0o755); err != nil {
		return nil, err
	}
	var latest experiment.Record
	tries := 0
	lock.Await(ctx, claimLimit, func() bool {
		if held, err = lock.Take(lockFile(e)); !errors.Is(err, lock.ErrHeld) {
			return true
		}
		if run, err := e.Run(""); err == nil {
			latest, _ = run.Record()
		}
		tries++
		return latest.Active() && tries > 2
	})
	if errors.Is(err, lock.ErrHeld) {
		return nil, experiment.Conflict.Errorf("%s is already running; end it with `chela experiment stop %[1]s`, or use `restart`", e.Name)
	} else if err != nil {
		return nil, err
	}
	// Runs hold passwords and transcripts.
	err = errors.Join(os.RemoveAll(stopFile(e)), os.WriteFile(filepath.Join(e.RunsDir(), ".gitignore"), []byte("*\n"), 0o644))
	if run, missing := e.Run(""); missing == nil {
		_ = Reap(ctx, run) // a damaged old run must not block new ones
	}
	if err != nil {
		held.Close()
	}
	return held, err
}
