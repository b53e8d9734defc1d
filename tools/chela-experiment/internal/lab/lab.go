// Package lab is what the command line and the REST API both do, by an experiment's name. It keeps no
// state of its own, so each sees at once what the other did.
package lab

import (
	"context"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/matrix"
	"github.com/chela/chela/tools/chela-experiment/internal/review"
	"github.com/chela/chela/tools/chela-experiment/internal/run"
)

// DefaultLimit is how many messages are shown unless more are asked for.
const DefaultLimit = 20

// Lab is a folder of experiments, and the means to run them. An empty run id means the latest run.
type Lab struct {
	Root   experiment.Root
	Runner run.Runner
}

// Listing is every experiment.
type Listing struct {
	Experiments []run.Status `json:"experiments"`
}

// List describes every experiment.
func (l Lab) List(ctx context.Context) (Listing, error) {
	all, err := l.Root.List()
	listing := Listing{Experiments: []run.Status{}}
	for _, e := range all {
		listing.Experiments = append(listing.Experiments, run.StatusOf(ctx, e))
	}
	return listing, err
}

func (l Lab) find(name, id string) (experiment.Experiment, experiment.Run, error) {
	e, err := l.Root.Open(name)
	if err != nil {
		return e, experiment.Run{}, err
	}
	r, err := e.Run(id)
	return e, r, err
}

// Status describes an experiment and one of its runs.
func (l Lab) Status(ctx context.Context, name, id string) (run.Status, error) {
	e, err := l.Root.Open(name)
	switch {
	case err != nil:
		return run.Status{}, err
	case id == "":
		return run.StatusOf(ctx, e), nil
	}
	r, err := e.Run(id)
	if err != nil {
		return run.Status{}, err
	}
	record, err := run.Record(ctx, e, r)
	return run.Describe(e, &record), err
}

// Run starts an experiment, after stopping it if restart is set.
func (l Lab) Run(ctx context.Context, name string, o run.Options, restart bool) (run.Started, error) {
	e, err := l.Root.Open(name)
	switch {
	case err != nil:
		return run.Started{}, err
	case restart:
		return l.Runner.Restart(ctx, e, o)
	}
	return l.Runner.Start(ctx, e, o)
}

// Stop ends an experiment's run.
func (l Lab) Stop(ctx context.Context, name string) (run.Status, error) {
	e, err := l.Root.Open(name)
	if err != nil {
		return run.Status{}, err
	}
	return run.Stop(ctx, e)
}

// MatrixStopped is the homeserver after a stop.
type MatrixStopped struct {
	matrix.Status
	// Experiments are those that were running on it, and were stopped first.
	Experiments []string `json:"stoppedExperiments,omitempty"`
}

// StopMatrix stops the managed homeserver, and first the runs here that need it.
func (l Lab) StopMatrix(ctx context.Context) (stopped MatrixStopped, _ error) {
	listing, err := l.List(ctx)
	if err != nil {
		return stopped, err
	}
	url := l.Runner.Managed.Status(ctx).URL
	for _, s := range listing.Experiments {
		if s.Running && s.Run.Homeserver == url {
			if _, err := l.Stop(ctx, s.Name); err != nil {
				return stopped, err
			}
			stopped.Experiments = append(stopped.Experiments, s.Name)
		}
	}
	stopped.Status, err = l.Runner.Managed.Stop(ctx)
	return stopped, err
}

// Transcript is the end of what was said in a run's room.
type Transcript struct {
	Run      string               `json:"run"`
	Messages []experiment.Message `json:"messages"`
}

// Messages returns the last of a room's messages, oldest first.
func (l Lab) Messages(name, id string, limit int) (Transcript, error) {
	if limit < 1 {
		return Transcript{}, experiment.Invalid.Errorf("the limit must be a whole number, 1 or more")
	}
	_, r, err := l.find(name, id)
	if err != nil {
		return Transcript{}, err
	}
	messages, err := r.Messages()
	return Transcript{r.ID, messages[max(0, len(messages)-limit):]}, err
}

// ReviewOptions say what to review, and who judges.
type ReviewOptions struct {
	Run     string `json:"run,omitempty" jsonschema:"A run's id. The default is the latest run, with its repeats."`
	Model   string `json:"model,omitempty" jsonschema:"The judge, as provider/id. The default is the model of your own gateway."`
	NoJudge bool   `json:"noJudge,omitempty" jsonschema:"Call no model"`
}

// Review reads runs against the criteria as they are now, since people refine them after a run.
func (l Lab) Review(ctx context.Context, name string, o ReviewOptions) (*review.Review, error) {
	e, r, err := l.find(name, o.Run)
	if err != nil {
		return nil, err
	}
	definition, err := e.Definition()
	if err != nil {
		return nil, err
	}
	if _, err := run.Record(ctx, e, r); err != nil {
		return nil, err
	}
	runs := []experiment.Run{r}
	if o.Run == "" {
		if runs, err = e.SeriesOf(r); err != nil {
			return nil, err
		}
	}
	options := review.Options{Criteria: definition.AcceptanceCriteria, Model: o.Model}
	if !o.NoJudge {
		options.Chela = l.Runner.Chela
	}
	return review.Runs(ctx, runs, options)
}
