// Package registry knows which plugins exist and which may run, without running any of them.
// It also owns the layout of installed plugins under the state folder.
//
// A plugin that cannot run is never dropped: it is listed with the reason, and with its hooks,
// so that the calls it would have judged stay blocked.
package registry

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/sdk/manifest"
)

// Origin says where a plugin comes from.
type Origin string

// The origins of a plugin.
const (
	OriginBundled   Origin = "bundled"
	OriginInstalled Origin = "installed"
	OriginPath      Origin = "path"
	// OriginMissing is an id in plugins.entries that matches nothing.
	OriginMissing Origin = "missing"
)

// Entry is one plugin. It must not be changed once Resolve has returned it.
type Entry struct {
	// Manifest is never nil. When none can be read, it has an id and the hooks to assume.
	Manifest *manifest.Manifest
	Origin   Origin
	Base     bool
	Trusted  bool
	OptIn    bool
	// Debug runs the plugin unconfined and without deadlines, so that a debugger can stop it.
	Debug bool
	// Dir holds the plugin's files. It is empty for a bundled plugin.
	Dir string
	// Record pins the files in Dir. It is nil when nothing does.
	Record *Record
	// Grants is set for a plugin that is to be confined.
	Grants Grants
	// Disabled says which setting turned the plugin off.
	Disabled string
	// Refused says why a plugin that is enabled cannot run.
	Refused error
}

// ID returns the plugin's id.
func (e *Entry) ID() string { return e.Manifest.ID }

// Option adjusts Resolve.
type Option func(*resolver)

// WithPathPolicy has judge pass each enabled plugin in plugins.load.paths. A record that it
// returns pins the files that it judged. Without this option, such plugins are refused whenever
// the config asks for an install policy or for signatures.
func WithPathPolicy(judge func(*Entry) (*Record, error)) Option {
	return func(r *resolver) { r.judgePath = judge }
}

// WithCandidate resolves an entry from Stage or FromDir in place of the installed or path plugin
// that has its id.
func WithCandidate(candidate *Entry) Option {
	return func(r *resolver) { r.candidates = append(r.candidates, candidate) }
}

// WithDebug sets Debug on the plugins in plugins.load.paths.
func WithDebug() Option { return func(r *resolver) { r.debug = true } }

type resolver struct {
	debug      bool
	snap       *config.Snapshot
	judgePath  func(*Entry) (*Record, error)
	candidates []*Entry
	// realWorkspaces is filled when first needed, since following links takes time.
	realWorkspaces []string
}

// Resolve lists every plugin, sorted by id. No two entries share an id, and no two that are
// enabled share the name of a tool, a channel, a model API, a provider, an executor or a code runtime.
func Resolve(snap *config.Snapshot, bundled []Bundled, options ...Option) []*Entry {
	r := &resolver{snap: snap}
	r.judgePath = r.requireNoPolicy
	for _, option := range options {
		option(r)
	}
	entries := r.discover(bundled)
	for _, e := range entries {
		e.Debug = e.Debug || r.debug && e.Origin == OriginPath
		if e.Disabled = disabledBy(snap.Plugins, e); e.Disabled != "" {
			e.Refused = nil
		} else if e.Refused == nil {
			e.Refused = r.vet(e)
		}
	}
	claimNames(entries)
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Compare(a.ID(), b.ID()) })
	return entries
}

// discover lists the plugins in the order in which they may claim names.
func (r *resolver) discover(bundled []Bundled) []*Entry {
	var entries []*Entry
	index := func(id string) int { return slices.IndexFunc(entries, func(e *Entry) bool { return e.ID() == id }) }
	add := func(e *Entry, replaces ...Origin) {
		if e.Manifest.Protocol == 0 && e.Origin != OriginMissing {
			e.Manifest.Hooks = r.everyGate(e.ID())
		}
		switch i := index(e.ID()); {
		case i < 0:
			entries = append(entries, e)
		case slices.Contains(replaces, entries[i].Origin):
			entries[i] = e
		case len(replaces) > 0 || e.Origin == OriginInstalled:
			renamed := *e.Manifest
			for n := 2; index(renamed.ID) >= 0; n++ {
				renamed.ID = fmt.Sprintf("%s-%d", e.ID(), n)
			}
			e.Refused = fmt.Errorf("the id %q of %s is taken by a %s plugin; remove it, or give it another id", e.ID(), e.Dir, entries[i].Origin)
			e.Manifest = &renamed
			entries = append(entries, e)
		}
	}
	for _, b := range bundled {
		add(fromBundled(b))
	}
	for _, e := range Installed(r.snap.Paths) {
		add(e)
	}
	for _, dir := range slices.Compact(slices.Sorted(slices.Values(r.snap.Plugins.Load.Paths))) {
		add(FromDir(dir), OriginInstalled)
	}
	for _, candidate := range r.candidates {
		e := *candidate
		add(&e, OriginInstalled, OriginPath)
	}
	// OpenClaw loads whatever is put in this folder, so its users expect an answer about it.
	extensions := filepath.Join(r.snap.Paths.State, "extensions")
	dropped, _ := os.ReadDir(extensions)
	for _, item := range dropped {
		if item.IsDir() && item.Name()[0] != '.' {
			e := FromDir(filepath.Join(extensions, item.Name()))
			e.Refused = cmp.Or(e.Refused, fmt.Errorf("it was copied into %s but never installed; run `chela plugins install %s`", extensions, e.Dir))
			add(e)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(r.snap.Plugins.Entries)) {
		add(missing(id, r.snap.Plugins.Entries[id]))
	}
	return entries
}

// everyGate is what a plugin without a manifest could have hooked, given its settings.
func (r *resolver) everyGate(id string) []manifest.Hook {
	hooks := []manifest.Hook{{Event: manifest.BeforeToolCall}}
	if r.snap.Plugins.Entry(id).Hooks.AllowConversationAccess {
		hooks = append(hooks, manifest.Hook{Event: manifest.BeforeAgentRun})
	}
	return hooks
}

func (r *resolver) requireNoPolicy(*Entry) (*Record, error) {
	policy := r.snap.Security.InstallPolicy
	if r.snap.Plugins.RequireSignature || policy.Enabled && slices.Contains(policy.Targets, "plugin") {
		return nil, errors.New("it has not passed security.installPolicy or plugins.requireSignature; install it with `chela plugins install` instead")
	}
	return nil, nil
}

func disabledBy(plugins config.Plugins, e *Entry) string {
	switch id := e.ID(); {
	case slices.Contains(plugins.Deny, id):
		return "plugins.deny names it"
	case plugins.Entry(id).Disabled():
		return fmt.Sprintf("plugins.entries.%s.enabled is false", id)
	case e.OptIn && plugins.Entry(id).Enabled == nil:
		return fmt.Sprintf("it is off until plugins.entries.%s.enabled is true", id)
	case e.Base:
		return ""
	case !plugins.Enabled:
		return "plugins.enabled is false"
	case len(plugins.Allow) > 0 && !slices.Contains(plugins.Allow, id):
		return "plugins.allow does not name it"
	}
	return ""
}

// missing stands for settings that have no plugin. OpenClaw configs are full of these, so one
// blocks calls only when its own settings show that it was a gate.
func missing(id string, settings config.PluginEntry) *Entry {
	m := &manifest.Manifest{ID: id}
	for _, event := range manifest.Events() {
		if _, set := settings.Hooks.Timeouts[string(event)]; set && event.Gates() {
			m.Hooks = append(m.Hooks, manifest.Hook{Event: event})
		}
	}
	return &Entry{Manifest: m, Origin: OriginMissing, Refused: fmt.Errorf(
		"no plugin with this id is installed (OpenClaw's TypeScript plugins do not run here); install one, or remove plugins.entries.%s", id)}
}

// FromDir reads the plugin in a folder. What is wrong with it is in the entry's Refused.
func FromDir(dir string) *Entry {
	e := &Entry{Origin: OriginPath, Dir: realPath(dir)}
	m, err := readManifest(e.Dir)
	if err == nil {
		e.Manifest = m
		return e
	}
	id, foreign := openClawPlugin(e.Dir)
	if m != nil && manifest.CheckID(m.ID) == nil {
		id = m.ID
	}
	e.Manifest, e.Refused = &manifest.Manifest{ID: id}, err
	if foreign && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) {
		e.Refused = fmt.Errorf("%s is an OpenClaw plugin, and TypeScript plugins do not run here; port it with `chela plugins new`, or disable it", e.Dir)
	}
	return e
}

func readManifest(dir string) (*manifest.Manifest, error) {
	data, err := readFile(filepath.Join(dir, manifest.FileName), manifest.MaxBytes+1)
	if err != nil {
		return nil, fmt.Errorf("its manifest cannot be read: %w", err)
	}
	return manifest.Parse(data)
}

// readFile reads the start of a regular file, and does not wait on a pipe.
func readFile(path string, limit int64) ([]byte, error) {
	file, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
