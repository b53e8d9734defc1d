// Package openclaw moves an OpenClaw state folder into Chela's.
//
// The source is only read, and no link is followed out of it. What Chela already has is replaced
// only on request, and is then kept as a backup. A journal records what has been carried, so that a
// later import neither repeats it nor brings back what the operator has since removed. Nothing gains
// authority by moving: what cannot keep its limits is left behind, and the report says why.
package openclaw

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/gateway"
	"github.com/chela/chela/kernel/internal/pathname"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/store"
)

const (
	configName    = "openclaw.json"
	stateDatabase = "state/openclaw.sqlite"
)

// Options describe one import.
type Options struct {
	// From is OpenClaw's state folder, and To is Chela's.
	From    string
	To      config.Paths
	Bundled []registry.Bundled
	// DryRun reports what would happen, and changes nothing.
	DryRun bool
	// Overwrite replaces what differs in Chela.
	Overwrite bool
}

// Outcome is what became of an item.
type Outcome string

// The outcomes. Only Conflict and Failed leave an import unfinished.
const (
	Imported Outcome = "imported"
	Replaced Outcome = "replaced"
	// Unchanged items are in Chela already, or were imported before.
	Unchanged Outcome = "unchanged"
	// Note is advice, and Skipped is for what Chela has no place for.
	Note     Outcome = "note"
	Skipped  Outcome = "skipped"
	Conflict Outcome = "conflict"
	Failed   Outcome = "failed"
)

func (o Outcome) writes() bool { return o == Imported || o == Replaced }

// Item is one line of a report.
type Item struct {
	Outcome Outcome `json:"outcome"`
	Kind    string  `json:"kind"`
	Name    string  `json:"name"`
	Detail  string  `json:"detail,omitempty"`
}

// Report says what an import did, or would do.
type Report struct {
	From   string `json:"from"`
	To     string `json:"to"`
	DryRun bool   `json:"dryRun"`
	// Backup is the folder that holds the files that were replaced, if any were.
	Backup string `json:"backup,omitempty"`
	Items  []Item `json:"items"`
}

// mover is one import under way.
type mover struct {
	Options
	report Report
	source *source
	target *target
	// state is OpenClaw's shared database, or nil in the older layout.
	state *database
	// draft is the config as Chela will have it.
	draft *draft
	// db is nil in a dry run where Chela has no database yet.
	db *store.Store
}

// DefaultDir returns the folder in which OpenClaw would look for its state.
func DefaultDir(paths config.Paths) string {
	if dir := os.Getenv("OPENCLAW_STATE_DIR"); dir != "" {
		return paths.Abs(dir)
	}
	return filepath.Join(paths.Home, ".openclaw")
}

// Run imports. It returns an error before it has changed anything, unless Chela's own folder fails
// or ctx ends; running it again then finishes the work.
func Run(ctx context.Context, options Options) (_ *Report, err error) {
	m := &mover{Options: options}
	scratch, err := os.MkdirTemp("", "chela-import-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if m.source, err = openSource(options.From, pathname.Real(scratch)); err != nil {
		return nil, err
	}
	defer m.source.root.Close()
	m.report = Report{From: m.source.dir, To: options.To.State, DryRun: options.DryRun}
	if err := m.checkPlaces(); err != nil {
		return nil, err
	}
	// The shared database holds the exec policy, so nothing may be imported without it.
	if m.state, err = m.source.database(ctx, stateDatabase); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	defer m.state.close()
	if err := m.prepare(ctx); err != nil {
		return nil, err
	}
	if !options.DryRun {
		release, err := gateway.Hold(options.To)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	if m.target, err = openTarget(options); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, m.target.close()) }()
	if _, err := os.Stat(filepath.Join(options.To.State, store.FileName)); err == nil || !options.DryRun {
		if m.db, err = store.Open(ctx, options.To.State); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, m.db.Close()) }()
	}
	return &m.report, m.carry(ctx)
}

func (m *mover) carry(ctx context.Context) error {
	settled, err := m.carryConfig()
	if err != nil {
		return err
	}
	if settled {
		m.carryPairings(ctx)
		m.carryJobs(ctx)
	} else {
		m.add(Conflict, "config", "paired senders and cron jobs", "held back, because the config that limits them was not imported")
	}
	m.carryTrees(ctx)
	m.carryConversations(ctx)
	m.listLeftovers(ctx)
	m.report.Backup = m.target.backedUp()
	return ctx.Err()
}

func (m *mover) checkPlaces() error {
	to := m.To
	for _, name := range []string{".", "state", "agents", "plugins"} {
		if pathname.Contains(m.source.dir, pathname.Real(filepath.Join(to.State, name))) {
			return fmt.Errorf("%s leads into %s, which the import must leave untouched; set CHELA_STATE_DIR to a folder of its own", filepath.Join(to.State, name), m.source.dir)
		}
	}
	if pathname.Contains(pathname.Real(to.State), m.source.dir) {
		return fmt.Errorf("%s is inside Chela's state folder; move it out of %s first", m.source.dir, to.State)
	}
	if to.Config != filepath.Join(to.State, configName) {
		return fmt.Errorf("the import writes the config into %s, but Chela would read %s; unset CHELA_CONFIG_PATH", to.State, to.Config)
	}
	if address, running := gateway.Find(to); running && !m.DryRun {
		return fmt.Errorf("a gateway (process %d) is running on %s; stop it, and import again", address.PID, to.State)
	}
	return nil
}

func (m *mover) add(outcome Outcome, kind, name, detail string, args ...any) {
	m.report.Items = append(m.report.Items, Item{outcome, kind, name, fmt.Sprintf(detail, args...)})
}

// failed reports an error, if there is one. What does not exist is no failure.
func (m *mover) failed(kind, name string, err error) bool {
	if _, ok := errors.AsType[linkError](err); ok {
		m.add(Skipped, kind, name, "%v", err)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		m.add(Failed, kind, name, "%v", err)
	}
	return err != nil
}

const conflictAdvice = "differs from what Chela has, which stays; --overwrite replaces it"

// settle reports the outcome of an item, with its description where it was written.
func (m *mover) settle(outcome Outcome, err error, kind, name, description string) {
	switch {
	case err != nil:
		m.add(Failed, kind, name, "%v", err)
	case outcome == Conflict:
		m.add(outcome, kind, name, conflictAdvice)
	case outcome == Unchanged:
		m.add(outcome, kind, name, "")
	default:
		m.add(outcome, kind, name, "%s", description)
	}
}
