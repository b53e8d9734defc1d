package run

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

// The runtimes.
const (
	Process = "process"
	Compose = "compose"
)

const (
	// DefaultTimeout ends a run that names no other.
	DefaultTimeout = "5m"

	maxDuration = 7 * 24 * time.Hour
	maxRepeat   = 1000
)

// Options are what `run` takes. The zero value is the default.
type Options struct {
	experiment.Settings
	Repeat     int  `json:"repeat,omitempty" jsonschema:"How many runs to make, one after another"`
	UnsafeHost bool `json:"unsafeHost,omitempty" jsonschema:"Add no confinement. The server must have been started with --unsafe-host."`
}

// plan is an experiment and options that have been checked.
type plan struct {
	Options
	definition    experiment.Definition
	agents        []string
	timeout, idle time.Duration
}

func newPlan(e experiment.Experiment, o Options) (p plan, err error) {
	o.Runtime, o.Timeout = cmp.Or(o.Runtime, Process), cmp.Or(strings.TrimSpace(o.Timeout), DefaultTimeout)
	p.Options = o
	switch {
	case o.Runtime != Process && o.Runtime != Compose:
		return p, experiment.Invalid.Errorf("the runtime %.40q is neither %s nor %s", o.Runtime, Process, Compose)
	case o.Repeat < 0 || o.Repeat > maxRepeat:
		return p, experiment.Invalid.Errorf("repeat is %d; give a number from 1 to %d", o.Repeat, maxRepeat)
	case o.MaxMessages < 0:
		return p, experiment.Invalid.Errorf("the cap on messages is %d; give a positive number", o.MaxMessages)
	case o.MaxCost < 0 || math.IsNaN(o.MaxCost) || math.IsInf(o.MaxCost, 0):
		return p, experiment.Invalid.Errorf("the cap on spend is %v; give a positive number of US dollars", o.MaxCost)
	}
	if p.timeout, err = parseDuration("timeout", o.Timeout); err != nil {
		return p, err
	}
	if o.Idle != "" {
		if p.idle, err = parseDuration("idle time", o.Idle); err != nil {
			return p, err
		}
	}
	if p.definition, err = e.Definition(); err != nil {
		return p, err
	}
	if strings.TrimSpace(p.definition.Seed) == "" {
		return p, experiment.Broken.Errorf("%s/%s has no seed; write the message that starts the experiment", e.Dir, experiment.DefinitionFile)
	}
	if p.agents, err = e.Agents(); err != nil {
		return p, err
	}
	if len(p.agents) == 0 {
		return p, experiment.Broken.Errorf("%s has no agents; give each a folder in %s/agents, with an %s", e.Name, e.Dir, experiment.ConfigFile)
	}
	if err := experiment.CheckAgents(p.agents); err != nil {
		return p, experiment.Broken.Errorf("%s/agents: %s", e.Dir, err.Error())
	}
	return p, nil
}

func parseDuration(what, text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil || d < time.Second || d > maxDuration {
		return 0, experiment.Invalid.Errorf("the %s %.40q is not a duration from 1s to 168h; write it as 90s, 10m or 1h30m", what, text)
	}
	return d, nil
}
