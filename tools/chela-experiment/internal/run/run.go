// Package run starts, watches and stops the runs of an experiment.
//
// A run belongs to a supervisor, a process that has left the session of the command that started it.
// It holds the experiment's lock, so an experiment has one run at a time. If it is killed, a guardian
// sees a pipe close and ends the gateways. If both are, the next command that looks does so.
package run

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lock"
	"github.com/chela/chela/tools/chela-experiment/internal/matrix"
)

// The hidden commands by which this program runs itself again.
const (
	SuperviseCommand = "supervise"
	ReapCommand      = "reap"
)

// stopLimit is far more than a supervisor takes to stop, containers included.
const stopLimit = 2 * time.Minute

// Runner starts runs.
type Runner struct {
	// Chela is the gateway's program, and Self this one.
	Chela, Self string
	Managed     matrix.Managed
	// Homeserver is the address of another server, or empty for the managed one.
	Homeserver string
}

// Status is an experiment and its latest run.
type Status struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Agents      []string `json:"agents"`
	// State is the run's, or "new" when there has been none.
	State   experiment.State `json:"state"`
	Running bool             `json:"running"`
	// RemainingSeconds is the time until the run stops by itself.
	RemainingSeconds int                `json:"remainingSeconds"`
	Run              *experiment.Record `json:"run,omitempty"`
	// Error says what is wrong with the experiment's files.
	Error string `json:"error,omitempty"`
}

// Login is how a person joins a run's room.
type Login struct {
	Homeserver string `json:"homeserver"`
	Username   string `json:"username"`
	Password   string `json:"password"`
	Room       string `json:"room"`
}

// Started is a run whose seed has been posted.
type Started struct {
	Status
	Matrix Login `json:"matrix"`
}

// request and reply pass between Start and the supervisor.
type request struct {
	Runner     Runner
	Experiment experiment.Experiment
	Options    Options
}

type reply struct {
	Started Started
	Fault   experiment.Fault
	Error   string
}

func lockFile(e experiment.Experiment) string { return filepath.Join(e.RunsDir(), ".lock") }
func stopFile(e experiment.Experiment) string { return filepath.Join(e.RunsDir(), ".stop") }

// Start returns once the seed is in the room. Until then, the end of ctx stops the run.
func (r Runner) Start(ctx context.Context, e experiment.Experiment, o Options) (Started, error) {
	if _, err := newPlan(e, o); err != nil {
		return Started{}, err
	}
	input, err := json.Marshal(request{r, e, o})
	if err != nil {
		return Started{}, err
	}
	replies, replier, err := os.Pipe()
	if err != nil {
		return Started{}, err
	}
	defer replies.Close()
	cmd := exec.Command(r.Self, SuperviseCommand)
	cmd.Stdin, cmd.ExtraFiles, cmd.SysProcAttr = bytes.NewReader(input), []*os.File{replier}, &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	if replier.Close(); err != nil {
		return Started{}, fmt.Errorf("cannot start the supervisor: %w", err)
	}
	// A server outlives its runs, and must collect each supervisor.
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()

	var answer reply
	switch err := json.NewDecoder(replies).Decode(&answer); {
	case err != nil:
		return Started{}, fmt.Errorf("the supervisor ended before the run began: %w", cmp.Or(<-exited, err))
	case answer.Error != "":
		<-exited
		return Started{}, answer.Fault.Errorf("%s", answer.Error)
	}
	return answer.Started, nil
}

// Restart stops the run, if there is one, and starts another. That keeps the last one's settings
// unless others are given, so that no cap is lifted by an oversight.
func (r Runner) Restart(ctx context.Context, e experiment.Experiment, o Options) (Started, error) {
	if last := StatusOf(ctx, e).Run; last != nil {
		o.Runtime, o.Timeout, o.Idle = cmp.Or(o.Runtime, last.Runtime), cmp.Or(o.Timeout, last.Timeout), cmp.Or(o.Idle, last.Idle)
		o.MaxMessages, o.MaxCost = cmp.Or(o.MaxMessages, last.MaxMessages), cmp.Or(o.MaxCost, last.MaxCost)
	}
	p, err := newPlan(e, o)
	if err == nil {
		_, err = r.Managed.Connect(ctx, r.Homeserver)
	}
	if err == nil && Busy(e) {
		err = r.rehearse(ctx, e, p)
	}
	if err != nil {
		return Started{}, err
	}
	if _, err := Stop(ctx, e); err != nil {
		return Started{}, err
	}
	return r.Start(ctx, e, o)
}

// Stop returns once the run, and any repeats of it, have ended. Without one, it does nothing.
func Stop(ctx context.Context, e experiment.Experiment) (Status, error) {
	var err error
	// The request is made anew, since a supervisor that is just starting clears old ones.
	stopped := lock.Await(ctx, stopLimit, func() bool {
		if !Busy(e) {
			return true
		}
		err = os.WriteFile(stopFile(e), nil, 0o600)
		return err != nil
	})
	status := StatusOf(ctx, e)
	if !stopped && status.Run != nil {
		err = cmp.Or(ctx.Err(), fmt.Errorf("%s has not stopped; kill its supervisor, process %d, and the rest will follow", e.Name, status.Run.PID))
	}
	return status, err
}

// Busy reports whether the experiment has a supervisor, or a guardian that is cleaning up after one.
func Busy(e experiment.Experiment) bool { return lock.Held(lockFile(e)) }

// Record returns a run's record. If nothing watches over a run that has not ended, it ends it first.
func Record(ctx context.Context, e experiment.Experiment, run experiment.Run) (experiment.Record, error) {
	record, err := run.Record()
	if err != nil || !record.Active() {
		return record, err
	}
	held, err := lock.Take(lockFile(e))
	if errors.Is(err, lock.ErrHeld) {
		return record, nil
	} else if err != nil {
		return record, err
	}
	defer held.Close()
	if err := Reap(ctx, run); err != nil {
		return record, err
	}
	return run.Record()
}

// StatusOf describes an experiment, even one whose files are broken.
func StatusOf(ctx context.Context, e experiment.Experiment) Status {
	var record *experiment.Record
	run, err := e.Run("")
	if errors.Is(err, experiment.NotFound) {
		err = nil
	} else if err == nil {
		var r experiment.Record
		if r, err = Record(ctx, e, run); err == nil {
			record = &r
		}
	}
	status := Describe(e, record)
	if err != nil {
		status.Error = err.Error()
	}
	return status
}

// Describe is the status of an experiment with this run, which may be nil.
func Describe(e experiment.Experiment, record *experiment.Record) Status {
	definition, err := e.Definition()
	agents, err2 := e.Agents()
	status := Status{Name: e.Name, Description: definition.Description, Agents: append([]string{}, agents...), State: "new", Run: record}
	if err := cmp.Or(err, err2); err != nil {
		status.Error = err.Error()
	}
	if record != nil {
		status.State, status.Running = record.State, record.Active()
	}
	if status.State == experiment.Running {
		status.RemainingSeconds = max(0, int(math.Ceil(time.Until(record.StopsAt).Seconds())))
	}
	return status
}

// Wait calls ended for a run and each of its repeats as they end, and returns after the last.
func Wait(ctx context.Context, e experiment.Experiment, id string, ended func(experiment.Record)) error {
	first, err := e.Run(id)
	if err != nil {
		return err
	}
	poll := time.NewTicker(tick)
	defer poll.Stop()
	for told := 0; ; {
		busy := Busy(e)
		runs, err := e.Runs()
		if err != nil {
			return err
		}
		for len(runs) > 0 && runs[0].ID < first.ID {
			runs = runs[1:]
		}
		for ; told < len(runs); told++ {
			record, err := Record(ctx, e, runs[told])
			if err != nil || told > 0 && (record.Series == nil || record.Series.ID != first.ID) {
				return err
			}
			if record.Active() {
				break
			}
			ended(record)
		}
		if !busy && told >= len(runs) {
			return nil
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
