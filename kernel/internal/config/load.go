package config

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/chela/chela/kernel/internal/pathname"
)

// Options says how strictly Load treats what it cannot resolve. The zero value is for the gateway.
type Options struct {
	// NoExec runs no secret provider's program. It implies SecretsOptional.
	NoExec bool
	// SecretsOptional makes an unresolved secret a warning, and its value empty.
	SecretsOptional bool
	// MissingOK gives the defaults when there is no config file.
	MissingOK bool
	// Environ stands in for the process's environment and ./.env when it is not nil.
	Environ []string
	// IsBasePlugin picks out the plugins that run, and so need their secrets, although
	// plugins.enabled is false. Whoever starts plugins from the snapshot must set it.
	IsBasePlugin func(id string) bool
}

// Load reads the config. Its error is an *Error.
func Load(ctx context.Context, paths Paths, options Options) (*Snapshot, error) {
	l := &loader{paths: paths, options: options}
	snapshot := l.load(ctx)
	if err := l.err(); err != nil {
		return nil, err
	}
	return snapshot, nil
}

// loader holds the state of one load. After an error it goes on where it can, to report the rest.
type loader struct {
	paths   Paths
	options Options
	// drafts holds the unsaved text of files, by real path.
	drafts map[string][]byte

	env   map[string]string
	files []*source
	// written is the tree as the files have it. checked has variables and secrets filled in and
	// current spellings, but nothing inherited. Both are nil when the files cannot be parsed.
	written, checked *node
	// listedAgents is set by the old agents.list, and sandboxed when any agent has a sandbox.
	listedAgents, sandboxed bool
	refs                    []*node
	inputs                  inputs
	protected               []string

	// includes, values and bytes count towards the limits.
	includes, values, bytes int

	errors, warnings diagnostics
	cause            error
}

func (l *loader) fail(n *node, format string, args ...any) { l.errors.addAt(n, format, args...) }
func (l *loader) warn(n *node, format string, args ...any) { l.warnings.addAt(n, format, args...) }

func (l *loader) err() error {
	if len(l.errors) == 0 {
		return nil
	}
	return &Error{Errors: l.errors.inFileOrder(), Warnings: l.warnings.inFileOrder(), cause: l.cause}
}

// load returns a snapshot that is usable only if err then returns nil.
func (l *loader) load(ctx context.Context) *Snapshot {
	l.inputs = inputs{}
	l.readEnv()
	if l.written = l.read(); l.written == nil {
		return nil
	}
	l.defineConfigVars(l.written.get("env"))
	l.checked = l.expand(l.written, nil)
	l.modernise(l.checked)
	l.sandboxed = usesSandbox(l.checked.get("agents"))
	l.check(l.checked, documentShape(), true)
	var secrets secretsSection
	l.decode(l.checked.get("secrets"), documentShape().at("secrets"), &secrets)
	l.resolveRefs(ctx, secrets)

	s := &Snapshot{Paths: l.paths, checked: l.checked, tree: l.checked, env: l.env, hash: hashFiles(l.files), options: l.options}
	l.resolveSections(s)
	l.resolveAgents(s)
	l.resolveChannels(s)
	l.handSettings(s)
	s.Warnings = l.warnings.inFileOrder()
	s.secrets = l.collectSecrets(s.tree)
	s.inputs = l.inputs
	s.files = []string{l.paths.Config}
	for _, file := range l.files[min(1, len(l.files)):] {
		s.files = append(s.files, file.path)
	}
	for _, path := range slices.AppendSeq(l.protected, maps.Keys(l.inputs)) {
		if filepath.IsAbs(path) {
			s.protected = append(s.protected, path, pathname.Real(path))
		}
	}
	slices.Sort(s.protected)
	s.protected = slices.Compact(s.protected)
	return s
}

// protectScripts protects the arguments of a program that name existing files.
func (l *loader) protectScripts(args []string) {
	for _, arg := range args {
		if info, err := os.Stat(arg); err == nil && info.Mode().IsRegular() {
			l.protected = append(l.protected, arg)
		}
	}
}
