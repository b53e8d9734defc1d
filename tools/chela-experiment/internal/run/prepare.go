package run

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/matrix"
	"github.com/chela/chela/tools/chela-experiment/internal/setup"
)

const idLayout = "20060102-150405"

// prepare does all that can go wrong before a process starts. After an error no run folder is left.
func (t *trial) prepare(ctx context.Context) error {
	server, err := t.Managed.Connect(ctx, t.Homeserver)
	if err != nil {
		return err
	}
	if t.plan.Runtime == Compose {
		if t.compose, err = findCompose(ctx); err != nil {
			return err
		}
	}
	confinement := t.plan.confinement(ctx)
	if t.observer, err = server.SignIn(ctx, experiment.Observer); err != nil {
		return err
	}
	t.record = experiment.Record{
		Experiment: t.experiment.Name, Definition: t.plan.definition, State: experiment.Starting, Series: t.record.Series, PID: os.Getpid(),
		Settings: t.plan.Settings, Confinement: string(confinement), Homeserver: server.URL, Observer: t.observer.UserID, StartedAt: time.Now(),
	}
	for _, name := range t.plan.agents {
		t.gateways = append(t.gateways, &gateway{Agent: setup.Agent{
			Chela: t.Chela, Experiment: t.experiment, Name: name, Roster: t.plan.agents, Confinement: confinement, MaxCost: t.plan.MaxCost,
		}})
	}
	// An experiment of the same name in another folder may have begun in the same second.
	err = matrix.ErrAliasTaken
	for at := t.nextTime(); errors.Is(err, matrix.ErrAliasTaken); at = at.Add(time.Second) {
		id := at.Format(idLayout)
		t.run = experiment.Run{ID: id, Dir: filepath.Join(t.experiment.RunsDir(), id)}
		if err = os.Mkdir(t.run.Dir, 0o700); err != nil {
			return err
		}
		if err = t.furnish(ctx, server); err != nil {
			_ = os.RemoveAll(t.run.Dir) // without a record it is no run
		}
	}
	return err
}

func (p plan) confinement(ctx context.Context) setup.Confinement {
	switch {
	case p.Runtime == Compose:
		return setup.Container
	case p.UnsafeHost:
		return setup.Host
	}
	return setup.OnHost(ctx)
}

// rehearse prepares the agents in a scratch folder, to find what is broken while the last run still goes on.
func (r Runner) rehearse(ctx context.Context, e experiment.Experiment, p plan) error {
	scratch, err := os.MkdirTemp(e.RunsDir(), ".new-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	confinement := p.confinement(ctx)
	return each(p.agents, func(name string) error {
		agent := setup.Agent{
			Chela: r.Chela, Experiment: e, Name: name, Roster: p.agents, Confinement: confinement, MaxCost: p.MaxCost,
			Dir: filepath.Join(scratch, name), Room: experiment.RoomPlaceholder,
		}
		return agent.Prepare(ctx)
	})
}

// nextTime is now, unless that would not sort after every earlier run.
func (t *trial) nextTime() time.Time {
	next := time.Now().UTC()
	entries, _ := os.ReadDir(t.experiment.RunsDir())
	for _, entry := range entries {
		if at, err := time.Parse(idLayout, entry.Name()); err == nil && at.Add(time.Second).After(next) {
			next = at.Add(time.Second)
		}
	}
	return next
}

// furnish fills the run's folder, and makes its accounts and room.
func (t *trial) furnish(ctx context.Context, server *matrix.Server) (err error) {
	slug := strings.Join(strings.FieldsFunc(strings.ToLower(t.experiment.Name), isSeparator), "-")
	alias := slug + "-" + t.run.ID
	t.record.Run, t.record.Room = t.run.ID, t.observer.Alias(alias)
	if series := t.record.Series; series != nil && series.Index == 1 {
		series.ID = t.run.ID
	}
	if err := each(t.gateways, func(g *gateway) error {
		g.Dir, g.Room, g.Warnings = t.run.StateDir(g.Name), t.record.Room, nil
		return cmp.Or(g.Prepare(ctx), os.MkdirAll(t.run.LogsDir(g.Name), 0o700))
	}); err != nil {
		return err
	}
	for _, g := range t.gateways {
		if g.session.Token == "" {
			if g.session, err = server.SignIn(ctx, g.Name); err != nil {
				return err
			}
		}
	}
	if t.record.RoomID, err = t.observer.CreateRoom(ctx, alias, t.plan.definition.Description); err != nil {
		return experiment.Unavailable.Errorf("cannot make the room %s: %w", t.record.Room, err)
	}
	for _, g := range t.gateways {
		t.record.Agents = append(t.record.Agents, experiment.Agent{Name: g.Name, UserID: g.session.UserID, State: experiment.Starting})
		t.record.Warnings = append(t.record.Warnings, g.Warnings...)
	}
	if len(t.plan.definition.AcceptanceCriteria) == 0 {
		t.record.Warnings = append(t.record.Warnings, experiment.DefinitionFile+" has no acceptance_criteria, so a review will give no verdicts")
	}
	return cmp.Or(t.writeEnv(), t.writeCompose(), t.run.Save(t.record))
}

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// each runs a function on all at once.
func each[T any](all []T, do func(T) error) error {
	errs := make([]error, len(all))
	var running sync.WaitGroup
	for i, one := range all {
		running.Go(func() { errs[i] = do(one) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// unaddressed returns every agent's id if the seed names none of them, since each would wait for its name.
func unaddressed(seed string, agents []experiment.Agent) (ids []string) {
	words := strings.FieldsFunc(strings.ToLower(seed), func(r rune) bool { return isSeparator(r) && !strings.ContainsRune("@_-", r) })
	for _, agent := range agents {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Trim(word, "_-") == strings.TrimRight("@"+agent.Name, "_-") }) {
			return nil
		}
		ids = append(ids, agent.UserID)
	}
	return ids
}
