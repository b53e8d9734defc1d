package jobs

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/sdk/executor"
)

//go:embed bundle.sh
var bundlePrelude string

// BundleScript is the file in a bundle that /bin/sh runs, as the leader of a session.
const BundleScript = "run"

// Bundle is a plan as files for another machine, which needs nothing but a POSIX shell, the usual
// utilities and sha256sum or shasum. Every word of the plan is quoted, so the shell only joins steps.
//
// In its folder, the script writes its session's id to "sid", and as it ends creates "done". If a
// file is not what the plan says, it writes that file's path to "drift" and runs no further step.
type Bundle struct {
	// Folders and the keys of Files are absolute paths. A folder's parents may be missing from the list.
	Folders []string
	Files   map[string][]byte
}

// NewBundle makes the bundle to put in dir, which only its login can write to. The variables in
// env lie beneath the plan's.
func NewBundle(plan *executor.Plan, terminal bool, env []string, dir string) (*Bundle, error) {
	b := &Bundle{Folders: []string{dir}, Files: map[string][]byte{}}
	j := &job{plan: plan, bundle: b}
	env = slices.Concat([]string{"TERM=dumb", "PATH=" + SystemPath}, env, plan.Env)
	if terminal {
		env[0] = "TERM=xterm-256color"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "job=%s system=%s\n%s", Quote(dir), Quote(SystemPath), bundlePrelude)
	pipelines := splitPipelines(plan.Steps)
	for _, step := range plan.Steps[len(pipelines[0]):] {
		text.WriteString(checksOf(step))
	}
	operators := map[executor.Join]string{executor.And: " && ", executor.Or: " || ", executor.Sequence: "\n"}
	count := 0
	for _, steps := range pipelines {
		text.WriteString(operators[steps[0].Join] + "{\n")
		var commands []string
		for _, step := range steps {
			count++
			l := j.newLaunch(step, false)
			l.private = filepath.Join(dir, fmt.Sprint(count))
			checks, command, err := l.render(env)
			if err != nil {
				return nil, err
			}
			text.WriteString(checks)
			commands = append(commands, command)
		}
		text.WriteString(strings.Join(commands, " | ") + "\n}")
	}
	b.Files[filepath.Join(dir, BundleScript)] = []byte(text.String() + "\n")
	return b, nil
}

func checksOf(step executor.Step) (checks string) {
	pins := slices.Clone(step.Pins)
	if step.SHA256 != "" {
		pins = append(pins, executor.Pin{Path: step.Path, SHA256: step.SHA256})
	}
	if s := step.Script; s != nil {
		pins = append(pins, executor.Pin{Path: s.Path, SHA256: fmt.Sprintf("%x", sha256.Sum256(s.Content))})
	}
	for _, pin := range pins {
		checks += fmt.Sprintf("same %s %s\n", Quote(pin.Path), Quote(pin.SHA256))
	}
	return checks
}

// render returns the lines that verify a step, and the subshell that runs it.
func (l *launch) render(env []string) (checks, command string, _ error) {
	checks = checksOf(l.step)
	if l.step.SHA256 != "" {
		l.path = filepath.Join(l.bundle.folder(l.private, "bin"), filepath.Base("/"+l.argv[0]))
		checks += fmt.Sprintf("keep %s %s %s\n", Quote(l.step.Path), Quote(l.step.SHA256), Quote(l.path))
	}
	if l.script != nil {
		if err := l.bindScript(); err != nil {
			return "", "", err
		}
	}
	// The words become parameters first, so that no variable of the step's can change them.
	return checks, fmt.Sprintf(`(enter %s %s; set -- "$program" %s; export %s; exec "$@")`,
		Quote(l.dir), Quote(l.path), quoteAll(l.argv[1:]), quoteAll(slices.Concat(env, l.step.Env))), nil
}

func (b *Bundle) folder(private, name string) string {
	path := filepath.Join(private, name)
	b.Folders = append(b.Folders, path)
	return path
}

func (b *Bundle) add(private, name string, content io.Reader) (path string, err error) {
	path = filepath.Join(b.folder(private, filepath.Dir(name)), filepath.Base(name))
	b.Files[path], err = io.ReadAll(content)
	return path, err
}

func quoteAll(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
