package supervisor

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/chela/chela/kernel/internal/registry"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/proto/peer"
)

// The descriptors that a child gets after the standard three.
const (
	lifelineFD = 3
	rulesetFD  = 4
)

// child is an operating-system process, which leads a session and a process group of its own.
type child struct {
	pid      int
	confined bool
	// bundled plugins start no helpers that may speak for them.
	bundled bool
	// firstLine gets the first line of stdout, and is closed.
	firstLine chan string
	exited    chan struct{}
	done      sync.WaitGroup
	stderr    *lineWriter
	probe     deathProbe

	mu     sync.Mutex
	reaped bool
	status syscall.WaitStatus
}

func startChild(ctx context.Context, proc *process, dir string, handshakeEnv []string) (_ *child, err error) {
	p := proc.plugin
	command, err := p.plan.command(ctx, dir)
	if err != nil {
		return nil, err
	}
	// theirs are the child's descriptors, in order, and ours the other ends of its pipes.
	var theirs, ours []*os.File
	defer func() {
		if err != nil {
			theirs = append(theirs, ours...)
		}
		for _, file := range theirs {
			file.Close()
		}
	}()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	theirs = append(theirs, null)
	for fd := 1; fd <= lifelineFD; fd++ {
		r, w, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		if fd == lifelineFD {
			r, w = w, r
		}
		ours, theirs = append(ours, r), append(theirs, w)
	}
	c := &child{bundled: p.Origin == registry.OriginBundled, firstLine: make(chan string, 1), exited: make(chan struct{}), stderr: p.log.writer()}
	if p.plan.Confined {
		ruleset, err := command.rules.Ruleset()
		if err != nil {
			return nil, err
		}
		if c.confined = ruleset != nil; c.confined {
			theirs = append(theirs, ruleset)
		}
	}
	attr := &syscall.ProcAttr{
		Dir: command.dir,
		Env: slices.Concat(command.env, handshakeEnv, []string{
			fmt.Sprintf("%s=%d", pluginv1.LifelineEnv, lifelineFD),
			fmt.Sprintf("%s=%d", pluginv1.KernelPIDEnv, os.Getpid()),
			fmt.Sprintf("%s=%s", pluginv1.LogLevelEnv, p.log.logger.GetLevel()),
		}),
		Sys: &syscall.SysProcAttr{Setsid: true},
	}
	for _, file := range theirs {
		attr.Files = append(attr.Files, file.Fd())
	}
	program, argv := command.through(c.confined)
	if c.pid, err = syscall.ForkExec(program, argv, attr); err != nil {
		return nil, fmt.Errorf("run %s: %w", filepath.Base(program), err)
	}
	c.probe = newDeathProbe(c.pid)
	wakeOnClose(theirs[lifelineFD], c.pid)
	stdout, stderr, lifeline := ours[0], ours[1], ours[2]
	c.done.Go(func() {
		defer stdout.Close()
		reader := bufio.NewReaderSize(stdout, 1<<10)
		if line, _ := reader.ReadSlice('\n'); len(line) > 0 {
			c.firstLine <- string(line)
		}
		close(c.firstLine)
		p.log.writer().drain(reader)
	})
	c.done.Go(func() {
		defer stderr.Close()
		c.stderr.drain(stderr)
	})
	c.done.Go(func() {
		c.reap(proc.suspect)
		lifeline.Close()
		c.probe.close()
		// A process that left the group may hold the pipes open for ever.
		deadline := time.Now().Add(100 * time.Millisecond)
		_, _ = stdout.SetReadDeadline(deadline), stderr.SetReadDeadline(deadline)
	})
	return c, nil
}

// reap waits for the process to end and kills what is left of its group. Being told of a stop by
// a signal lets the watchdog notice it without polling.
func (c *child) reap(suspect chan<- struct{}) {
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(c.pid, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err == nil && !status.Exited() && !status.Signaled():
			nudge(suspect)
		default:
			c.mu.Lock()
			_ = syscall.Kill(-c.pid, syscall.SIGKILL)
			c.reaped, c.status = true, status
			c.mu.Unlock()
			close(c.exited)
			return
		}
	}
}

// kill kills the process group, unless its number may by now be another's.
func (c *child) kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.reaped {
		_ = syscall.Kill(-c.pid, syscall.SIGKILL)
	}
}

// dying reports whether the process can no longer take a call, even if its socket is still open.
func (c *child) dying() bool { return isClosed(c.exited) || c.probe.dying() }

// wait returns how the process ended, once all of its output has been read.
func (c *child) wait() error {
	c.done.Wait()
	if c.status.Signaled() {
		return fmt.Errorf("was ended by signal %d (%s)", c.status.Signal(), c.status.Signal())
	}
	if c.stderr.lastWords != "" {
		return fmt.Errorf("exited with status %d (%s)", c.status.ExitStatus(), c.stderr.lastWords)
	}
	return fmt.Errorf("exited with status %d", c.status.ExitStatus())
}

// isPeer reports whether the other end of conn is this process, or the program that it started
// if it is a wrapper. No process outside its session can join its group.
func (c *child) isPeer(conn net.Conn) bool {
	pid, err := peer.PID(conn)
	if err != nil || pid == c.pid || pid == 0 || c.bundled {
		return err == nil && pid == c.pid
	}
	group, err := syscall.Getpgid(pid)
	return err == nil && group == c.pid
}

// drain copies r to the log until it ends.
func (w *lineWriter) drain(r io.Reader) {
	buffer := make([]byte, 2<<10)
	for {
		n, err := r.Read(buffer)
		_, _ = w.Write(buffer[:n])
		if err != nil {
			w.flush()
			return
		}
	}
}
