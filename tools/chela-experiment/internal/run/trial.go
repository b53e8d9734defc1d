package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/matrix"
)

const (
	// launchLimit allows for a loaded machine, and for a server that limits the rate of joins.
	launchLimit = 3 * time.Minute
	// silenceLimit is for how long the homeserver may fail before the run does.
	silenceLimit = 20 * time.Second
	pollTime     = 20 * time.Second
	// courtesyLimit bounds what is asked of the homeserver once a run is over.
	courtesyLimit = 10 * time.Second
)

// trial is one run, from the supervisor's side. Only conduct's goroutine touches the record.
type trial struct {
	Runner
	experiment experiment.Experiment
	plan       plan
	held       *os.File

	run      experiment.Run
	record   experiment.Record
	observer matrix.Session
	follower *matrix.Follower
	gateways []*gateway
	guardian *guardian
	// compose is the command, under that runtime.
	compose []string
}

// conduct returns when the run has ended and left nothing behind. An error means that it never began.
func (t *trial) conduct(ctx context.Context, started func(Started)) error {
	if err := t.prepare(ctx); err != nil {
		t.signOut()
		return t.whyNot(ctx, err)
	}
	err := t.launch(ctx)
	switch {
	case err == nil:
		started(Started{Describe(t.experiment, &t.record), Login{t.record.Homeserver, t.observer.UserID, t.observer.Password, t.record.Room}})
		t.finish(t.watch(ctx))
		return nil
	case ctx.Err() != nil:
		t.finish(experiment.Requested, nil)
	default:
		t.finish(experiment.Errored, err)
	}
	return t.whyNot(ctx, err)
}

func (t *trial) whyNot(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return experiment.Conflict.Errorf("%s was stopped before it began", t.experiment.Name)
	}
	return err
}

// launch starts the gateways, and posts the seed once each is in the room and listening.
func (t *trial) launch(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, launchLimit)
	defer cancel()
	if t.guardian, err = startGuardian(t.Self, t.run, t.held); err != nil {
		return err
	}
	for i, g := range t.gateways {
		if err := g.start(t.command(g), t.guardian.group(), t.run); err != nil {
			return err
		}
		t.record.Agents[i].PID = g.cmd.Process.Pid
	}
	if err := t.run.Save(t.record); err != nil {
		return err
	}
	for _, g := range t.gateways {
		if err := t.observer.Admit(ctx, t.record.RoomID, g.session); err != nil {
			return experiment.Unavailable.Errorf("%s cannot join the room: %w", g.Name, err)
		}
	}
	for i, g := range t.gateways {
		if t.record.Agents[i].Port, err = g.await(ctx); err != nil {
			return err
		}
		t.record.Agents[i].State = experiment.Running
	}
	seed := t.plan.definition.Seed
	if err := t.observer.Say(ctx, t.record.RoomID, seed, unaddressed(seed, t.record.Agents)); err != nil {
		return experiment.Unavailable.Errorf("cannot post the seed: %w", err)
	}
	// Without its monotonic reading, the deadline also passes while a laptop sleeps.
	t.record.State, t.record.SeededAt = experiment.Running, time.Now().Round(0)
	t.record.StopsAt = t.record.SeededAt.Add(t.plan.timeout)

	// The observer stays in every room that there has been, which would slow its first sync.
	t.follower = t.gateways[0].session.Follow(t.record.RoomID)
	var first []experiment.Message
	for len(first) == 0 {
		if first, err = t.follower.Next(ctx, time.Second); err != nil {
			return experiment.Unavailable.Errorf("cannot read the room: %w", err)
		}
	}
	return errors.Join(t.keep(first), t.run.Save(t.record))
}

func (t *trial) keep(messages []experiment.Message) error {
	for _, m := range messages {
		if err := t.run.Append(m); err != nil {
			return err
		}
		if m.Sender != t.observer.UserID {
			t.record.Messages++
		}
	}
	return nil
}

// watch returns when the run should end.
func (t *trial) watch(ctx context.Context) (experiment.Reason, error) {
	news, lost := make(chan []experiment.Message, 1), make(chan error, 1)
	following, stop := context.WithCancel(ctx)
	go func() {
		defer close(news)
		lost <- t.follow(following, news)
	}()
	defer func() {
		stop()
		for messages := range news {
			_ = t.keep(messages) // finish meets the same fault, and tells of it
		}
	}()
	poll := time.NewTicker(tick)
	defer poll.Stop()
	for active := time.Now(); ; {
		var messages []experiment.Message
		select {
		case <-ctx.Done():
			return experiment.Requested, nil
		case err := <-lost:
			if err != nil {
				return experiment.Errored, fmt.Errorf("the homeserver stopped answering: %w", err)
			}
		case messages = <-news:
		case <-poll.C:
		}
		if len(messages) > 0 || slices.ContainsFunc(t.gateways, (*gateway).busy) {
			active = time.Now()
		}
		if err := t.keep(messages); err != nil {
			return experiment.Errored, err
		}
		if t.survey() || len(messages) > 0 {
			if err := t.run.Save(t.record); err != nil {
				return experiment.Errored, err
			}
		}
		switch r := t.record; {
		case !slices.ContainsFunc(r.Agents, func(a experiment.Agent) bool { return a.State != experiment.Died }):
			return experiment.AgentsDied, errors.New("every agent has died")
		case r.MaxCost > 0 && r.Cost >= r.MaxCost:
			return experiment.CostCap, nil
		case r.MaxMessages > 0 && r.Messages >= r.MaxMessages:
			return experiment.MessageCap, nil
		case time.Now().After(r.StopsAt):
			return experiment.TimedOut, nil
		case t.plan.idle > 0 && time.Since(active) >= t.plan.idle:
			return experiment.Idle, nil
		}
	}
}

// follow sends the room's messages until ctx ends, or the server has failed for too long.
func (t *trial) follow(ctx context.Context, news chan<- []experiment.Message) error {
	var failing time.Time
	for ctx.Err() == nil {
		messages, err := t.follower.Next(ctx, pollTime)
		switch {
		case err == nil:
			failing = time.Time{}
		case failing.IsZero():
			failing = time.Now()
		case time.Since(failing) > silenceLimit:
			return err
		}
		if len(messages) > 0 {
			news <- messages
		} else {
			time.Sleep(tick) // a server may answer a long poll at once
		}
	}
	return nil
}

// survey notes deaths and spend in the record, and reports whether there was news.
func (t *trial) survey() (changed bool) {
	t.record.Cost = 0
	for i, g := range t.gateways {
		agent := &t.record.Agents[i]
		before := *agent
		if g.cmd == nil {
			continue
		}
		if agent.Cost = g.recorder.Cost(); g.gone() && (agent.State == experiment.Running || agent.State == experiment.Starting) {
			agent.State, agent.Error = experiment.Died, g.lastWords()
		}
		t.record.Cost += agent.Cost
		changed = changed || *agent != before
	}
	return changed
}

// finish ends the processes, and only then writes that the run is over.
func (t *trial) finish(reason experiment.Reason, cause error) {
	t.survey()
	markStopped(&t.record)
	stopped := each(t.gateways, (*gateway).stop)
	if t.compose != nil {
		stopped = errors.Join(stopped, composeDown(t.compose, t.run))
	}
	t.survey()
	if t.follower != nil {
		ctx, cancel := context.WithTimeout(context.Background(), courtesyLimit)
		last, _ := t.follower.Next(ctx, 0) // a server that has gone has no more to give
		cancel()
		stopped = errors.Join(stopped, t.keep(last))
	}
	t.signOut()
	conclude(t.run, &t.record, reason, errors.Join(cause, stopped))
	_ = t.run.Save(t.record) // if it fails, the next command finds a run without a supervisor
	if t.guardian != nil {
		t.guardian.dismiss()
	}
}

func (t *trial) signOut() {
	var agents []matrix.Session
	for _, g := range t.gateways {
		agents = append(agents, g.session)
	}
	signOut(t.observer, agents, t.record.RoomID)
}
