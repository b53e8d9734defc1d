package jobs

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/chela/chela/sdk/executor"
)

// launch is one step on its way to being a process.
type launch struct {
	*job
	step        executor.Step
	controlling bool
	// private holds verified copies. It lies in the state folder, so whoever could swap them could
	// as well rewrite the config.
	private string

	// What will run: the step, after binding.
	path   string
	argv   []string
	dir    string
	script *executor.Script
	// program is the verified file to execute, which thaw lets others write to again.
	program *os.File
	thaw    func()

	cmd     *exec.Cmd
	cleanup []string
	guard   *guard

	status int
	killed bool
	strays int
}

func (j *job) newLaunch(step executor.Step, controlling bool) *launch {
	return &launch{
		job: j, step: step, controlling: controlling, private: filepath.Join(j.dataDir, "step-"+strings.ToLower(rand.Text())),
		path: step.Path, argv: slices.Clone(step.Argv), dir: cmp.Or(step.Dir, j.plan.Dir), script: step.Script,
	}
}

func (l *launch) prepare() (err error) {
	if err := l.verifyDir(l.dir); err != nil {
		return err
	}
	if err := l.verify(l.step, ""); err != nil {
		return err
	}
	if l.step.SHA256 != "" {
		if err := l.bindProgram(); err != nil {
			return err
		}
	}
	if l.script != nil {
		if err := l.bindScript(); err != nil {
			return err
		}
	}
	if l.backend == nil {
		l.cmd = &exec.Cmd{Path: l.path, Args: l.argv, Dir: l.dir, Env: l.environment()}
		if l.program != nil {
			l.cmd.ExtraFiles = []*os.File{l.program}
		}
		return nil
	}
	bound, _, err := l.boundFolder(".")
	if err != nil {
		return err
	}
	l.cmd, l.cleanup, err = l.backend(l.plan.Sandbox, Process{
		Path: l.path, Args: l.argv[1:], Env: l.environment(), Dir: l.dir, Terminal: l.controlling, Private: l.private, Bound: bound,
	})
	return err
}

// InheritedEnv lists the only variables that a host command takes from the gateway.
func InheritedEnv() []string {
	return []string{"HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "XDG_RUNTIME_DIR"}
}

// Getenv returns NAME=value for those of the variables that are set.
func Getenv(names []string) []string {
	env := []string{}
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (l *launch) environment() []string {
	env := []string{"TERM=dumb", "PWD=" + l.dir}
	if l.console.Terminal {
		env[0] = "TERM=xterm-256color"
	}
	if l.backend == nil {
		env = slices.Concat(env, []string{"PATH=" + SystemPath}, Getenv(InheritedEnv()))
	} else {
		env = slices.Concat(env, []string{"HOME=/workspace", "LANG=C.UTF-8"}, l.plan.Sandbox.Env)
	}
	// Environ keeps the last entry for each name.
	return (&exec.Cmd{Env: slices.Concat(env, l.plan.Env, l.step.Env)}).Environ()
}

// boundFolder creates a folder for verified copies, and returns its path on the host and as the
// step sees it.
func (l *launch) boundFolder(name string) (host, seen string, err error) {
	if l.bundle != nil {
		return "", l.bundle.folder(l.private, name), nil
	}
	host = filepath.Join(l.private, "bound", name)
	if err := os.MkdirAll(l.private, 0o700); err != nil {
		return "", "", err
	}
	if err := os.MkdirAll(host, 0o755); err != nil {
		return "", "", err
	}
	// A container's user may be anyone, whatever the gateway's umask.
	for dir := host; dir != l.private; dir = filepath.Dir(dir) {
		if err := os.Chmod(dir, 0o755); err != nil {
			return "", "", err
		}
	}
	if l.backend == nil {
		return host, host, nil
	}
	return host, filepath.Join(BoundDir, name), nil
}

// bind saves a read-only copy, and returns its path as the step sees it.
func (l *launch) bind(name string, content io.Reader) (string, error) {
	if l.bundle != nil {
		return l.bundle.add(l.private, name, content)
	}
	host, seen, err := l.boundFolder(filepath.Dir(name))
	if err != nil {
		return "", err
	}
	// A child forked while the copy is open for writing would keep it from being executed.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	f, err := os.OpenFile(filepath.Join(host, filepath.Base(name)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o500)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(f, content)
	if err := cmp.Or(err, f.Chmod(0o555), f.Close()); err != nil {
		return "", fmt.Errorf("cannot keep a copy of %s: %w", filepath.Base(name), err)
	}
	return filepath.Join(seen, filepath.Base(name)), nil
}

// closeFiles lets go of what the process, once started, has its own hold on.
func (l *launch) closeFiles() {
	if l.thaw != nil {
		l.thaw()
		l.program.Close()
		l.thaw = nil
	}
	if l.cmd != nil {
		for _, f := range l.cmd.ExtraFiles {
			f.Close()
		}
	}
}

func (l *launch) release() {
	l.closeFiles()
	_ = os.RemoveAll(l.private)
	if l.guard != nil {
		l.guard.dismiss(l.cleanup != nil && (l.killed || l.status > bySignal))
	}
}
