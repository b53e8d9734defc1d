package plugintest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chela/chela/sdk/executor"
)

// TestExecutor checks one of the plugin's executors by running real commands, which need /bin/sh,
// cat and sleep. The base command has no steps. Its Plan.Dir must be where commands see the folder
// h.Run.Workspace, and be writable. Except names the checks to leave out, such as "gives a terminal".
func TestExecutor(t *testing.T, h *Host, base Command, except ...string) {
	t.Helper()
	h.runSuite(t, slices.DeleteFunc(bench{h, base}.checks(), func(c check) bool { return slices.Contains(except, c.name) }))
}

// bench runs the suite's commands on one executor.
type bench struct {
	host *Host
	base Command
}

func (b bench) checks() []check {
	with := func(try func(context.Context) error) func(context.Context, *testing.T) error {
		return func(ctx context.Context, _ *testing.T) error { return try(ctx) }
	}
	return []check{
		{"reports output and status", with(b.reportsStatus)},
		{"passes arguments and variables unchanged", with(b.passesWords)},
		{"joins steps as a shell does", with(b.joinsSteps)},
		{"takes calls concurrently", with(func(ctx context.Context) error {
			return concurrently(func() error { return b.expect(ctx, b.command(shell("", "echo hi")), 0, "hi\n") })
		})},
		{"takes input", with(b.takesInput)},
		{"gives a terminal", with(b.givesTerminal)},
		{"runs what was approved", with(b.runsApproved)},
		{"denies what has changed", with(b.deniesDrift)},
		{"stops at its time limit", with(b.timesOut)},
		{"ends every process when killed", with(func(ctx context.Context) error {
			return b.endsProcesses(ctx, func(j *Job, _ context.CancelFunc) error { return j.Kill(ctx) })
		})},
		{"ends every process when cancelled", with(func(ctx context.Context) error {
			return b.endsProcesses(ctx, func(_ *Job, cancel context.CancelFunc) error { cancel(); return nil })
		})},
	}
}

func shell(join executor.Join, text string, args ...string) executor.Step {
	return executor.Step{Join: join, Path: "/bin/sh", Argv: append([]string{"/bin/sh", "-c", text, "sh"}, args...)}
}

func (b bench) command(steps ...executor.Step) Command {
	c := b.base
	c.Plan.Steps = steps
	return c
}

func (b bench) expect(ctx context.Context, c Command, exitCode int, output string) error {
	got, err := b.host.Exec(ctx, c)
	if want := (Outcome{State: "exited", ExitCode: exitCode, Output: output}); err == nil && got != want {
		return fmt.Errorf("%q gave %#v, not %#v", c.Plan.Steps[0].Argv, got, want)
	}
	return err
}

// file saves a program in the workspace, and returns its path as commands see it.
func (b bench) file(name, content string) (string, error) {
	return path.Join(b.base.Plan.Dir, name), os.WriteFile(filepath.Join(b.host.Run.Workspace, name), []byte(content), 0o755)
}

func (b bench) reportsStatus(ctx context.Context) error {
	return errors.Join(
		b.expect(ctx, b.command(shell("", "cat; pwd; exit 3")), 3, b.base.Plan.Dir+"\n"),
		b.expect(ctx, b.command(shell("", "echo oops >&2")), 0, "oops\n"),
		b.expect(ctx, b.command(shell("", "kill -TERM $$")), 128+int(syscall.SIGTERM), ""))
}

func (b bench) passesWords(ctx context.Context) error {
	const word = awkwardText + " $(echo no) *\n'"
	c := b.command(shell("", `printf '[%s]' "$@" "$FROM_PLAN" "$FROM_BOTH"`, word, "", "--help"))
	c.Plan.Env = append(slices.Clone(c.Plan.Env), "FROM_PLAN="+word, "FROM_BOTH=plan\n")
	c.Plan.Steps[0].Env = []string{"FROM_BOTH= a=b "}
	return b.expect(ctx, c, 0, "["+word+"][][--help]["+word+"][ a=b ]")
}

func (b bench) joinsSteps(ctx context.Context) error {
	return b.expect(ctx, b.command(
		shell("", "echo a; exit 1"), shell(executor.Pipe, `read -r line; echo "piped $line"`),
		shell(executor.And, "exit 2"), shell(executor.And, "echo skipped"), shell(executor.Pipe, "echo skipped too"),
		shell(executor.Or, "echo b"), shell(executor.Or, "echo skipped"), shell(executor.Sequence, "echo c; exit 4"),
	), 4, "piped a\nb\nc\n")
}

func (b bench) takesInput(ctx context.Context) error {
	j, err := b.host.StartJob(ctx, b.command(shell("", "cat; echo end")))
	if err != nil {
		return err
	}
	if err := j.Write(ctx, "one\n", false); err != nil {
		return err
	}
	if _, err := j.Until(ctx, func(output string) bool { return output != "" }); err != nil {
		return fmt.Errorf("output must arrive while the job runs: %w", err)
	}
	if err := j.Write(ctx, "two\n", true); err != nil {
		return err
	}
	got, err := j.Until(ctx, nil)
	if err == nil && got.Output != "one\ntwo\nend\n" {
		return fmt.Errorf("cat gave %#v", got)
	}
	return err
}

func (b bench) givesTerminal(ctx context.Context) error {
	c := b.command(shell("", `[ -t 0 ] && [ -t 1 ] && echo ready && read -r line </dev/tty && echo "got $line"`))
	c.Terminal = true
	j, err := b.host.StartJob(ctx, c)
	if err != nil {
		return err
	}
	if got, err := j.Until(ctx, func(output string) bool { return strings.Contains(output, "ready") }); err != nil || got.State != "running" {
		return errors.Join(err, fmt.Errorf("the command had no terminal: %#v", got))
	}
	if err := j.Write(ctx, "typed\n", false); err != nil {
		return err
	}
	got, err := j.Until(ctx, nil)
	if err == nil && !strings.Contains(got.Output, "got typed") {
		return fmt.Errorf("what was typed did not arrive: %#v", got)
	}
	return errors.Join(err, b.expect(ctx, b.command(shell("", "[ -t 1 ]")), 1, ""))
}

func scriptStep(file, content string) executor.Step {
	return executor.Step{Path: "/bin/sh", Argv: []string{"/bin/sh", file}, Script: &executor.Script{ArgIndex: 1, Path: file, Content: []byte(content)}}
}

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// runsApproved uses a script that lengthens its own file, which a shell reading that file would go on to run.
func (b bench) runsApproved(ctx context.Context) error {
	const content = "#!/bin/sh\necho 'echo unapproved' >>grows.sh\necho approved\n"
	file := path.Join(b.base.Plan.Dir, "grows.sh")
	for _, step := range []executor.Step{scriptStep(file, content), {Path: file, Argv: []string{file}, SHA256: digest(content)}} {
		if _, err := b.file("grows.sh", content); err != nil {
			return err
		}
		if err := b.expect(ctx, b.command(step), 0, "approved\n"); err != nil {
			return err
		}
	}
	return nil
}

func (b bench) deniesDrift(ctx context.Context) error {
	const approved, changed = "#!/bin/sh\necho approved\n", "#!/bin/sh\necho unapproved\n"
	file, err := b.file("changed.sh", changed)
	if err != nil {
		return err
	}
	later, err := b.file("later.sh", approved)
	if err != nil {
		return err
	}
	pinned, afterEdit := shell("", "echo unapproved"), scriptStep(later, approved)
	pinned.Pins, afterEdit.Join = []executor.Pin{{Path: file, SHA256: digest(approved)}}, executor.Sequence
	var errs []error
	for what, steps := range map[string][]executor.Step{
		"a changed script":                     {scriptStep(file, approved)},
		"a missing script":                     {scriptStep(file+".gone", approved)},
		"a changed program":                    {{Path: file, Argv: []string{file}, SHA256: digest(approved)}},
		"a changed pin":                        {pinned},
		"a script that an earlier step edited": {shell("", "cat changed.sh >later.sh"), afterEdit},
	} {
		if got, err := b.host.Exec(ctx, b.command(steps...)); err != nil || got.State != "denied" || got.Reason == "" || got.Output != "" {
			errs = append(errs, err, fmt.Errorf("%s must be denied with executor.ErrDrift, and gave %#v", what, got))
		}
	}
	return errors.Join(errs...)
}

func (b bench) timesOut(ctx context.Context) error {
	c := b.command(shell("", "sleep 60"), shell(executor.Sequence, "echo too late"))
	c.Plan.Timeout = 100 * time.Millisecond
	got, err := b.host.Exec(ctx, c)
	if err == nil && (got.State != "timeout" || strings.Contains(got.Output, "too late")) {
		return fmt.Errorf("a command past its time limit gave %#v", got)
	}
	return err
}

// endsProcesses has a child that ignores SIGTERM hold a FIFO open. The FIFO ends when it is gone.
func (b bench) endsProcesses(ctx context.Context, stop func(*Job, context.CancelFunc) error) error {
	name := newCallID()
	fifo := filepath.Join(b.host.Run.Workspace, name)
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		return err
	}
	fd, err := syscall.Open(fifo, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	jobCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	j, err := b.host.StartJob(jobCtx, b.command(shell("", `(trap '' TERM HUP; exec 3>"$1"; echo ready; exec sleep 60) & wait`, name)))
	if err != nil {
		return err
	}
	if got, err := j.Until(ctx, func(output string) bool { return output != "" }); err != nil || got.Output != "ready\n" {
		return errors.Join(err, fmt.Errorf("the command did not start: %#v", got))
	}
	if err := stop(j, cancel); err != nil {
		return err
	}
	return eventually(ctx, func() error {
		if _, err := syscall.Read(fd, make([]byte, 1)); err != nil {
			return errors.New("a child of the command is still running")
		}
		return nil
	})
}
