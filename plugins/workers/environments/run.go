package environments

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/chela/chela/plugins/internal/jobs"
	"github.com/chela/chela/sdk/executor"
)

const (
	// killPatience is how long the end of a command's processes is waited for. Closing the
	// connection after that ends them too, once the worker notices.
	killPatience = 5 * time.Second
	// quiet is how long the output may pause once the command is gone, since a daemon may hold it open for ever.
	quiet = time.Second
)

// Run runs a plan on its worker. Beside each command runs a guard, which ends its processes and
// removes its files: sshd itself leaves a command running when its connection goes.
func (k *keeper) Run(ctx context.Context, plan *executor.Plan, console executor.Console) (int, error) {
	l, err := k.use(ctx, plan.Worker)
	if err != nil {
		return 0, err
	}
	defer l.release()
	status, err := l.run(plan, console)
	switch {
	case err == nil, errors.Is(err, executor.ErrDrift):
		return status, err
	case l.ctx.Err() != nil:
		return 0, context.Cause(l.ctx)
	case !l.answers():
		return 0, fmt.Errorf("lost the connection to worker %s; the command may have run in part, and is ended when the worker notices", l.ID)
	}
	return 0, fmt.Errorf("cannot run it on worker %s: %w", l.ID, err)
}

func (l *lease) run(plan *executor.Plan, console executor.Console) (int, error) {
	dir := path.Join(l.Private, "job-"+strings.ToLower(rand.Text()[:12]))
	bundle, err := jobs.NewBundle(plan, console.Terminal, l.Desktop.env(), dir)
	if err != nil {
		return 0, err
	}
	stop := l.closeWith(l.ctx)
	defer stop()
	g, err := l.startGuard(dir)
	if err != nil {
		return 0, err
	}
	defer g.session.Close()
	if err := l.upload(bundle); err != nil {
		return 0, err
	}
	c, err := l.start("exec /bin/sh "+jobs.Quote(path.Join(dir, jobs.BundleScript)), console)
	if err != nil {
		return 0, err
	}
	defer c.close()
	stop()

	var status int
	exited, order, patience := false, "kill", killPatience
	select {
	case status, exited = <-c.exit:
	case <-l.ctx.Done():
	}
	if exited {
		// Hanging up would lose the result, and a busy worker can be slow to list its processes.
		order, patience = "exited", answerPatience
	}
	hangUp := time.AfterFunc(patience, func() { l.Close() })
	report := g.order(order)
	hangUp.Stop()
	c.drain(l.ctx)
	for _, line := range report {
		if name, drifted := strings.CutPrefix(line, "chela:drift="); drifted {
			return 0, jobs.Drifted(name)
		}
	}
	// The status overtakes the output, whose end a lost connection would have cut off.
	if !exited || !l.answers() {
		return 0, errors.New("its session ended without a status")
	}
	if slices.Contains(report, "chela:strays") {
		fmt.Fprintln(console.Output, "[Stopped the processes that the command left running. To keep one, run it with background instead of &.]")
	}
	return status, nil
}

func (l *link) upload(bundle *jobs.Bundle) error {
	files, err := l.sftp()
	if err != nil {
		return err
	}
	for _, folder := range bundle.Folders {
		if err := files.MkdirAll(folder); err != nil {
			return err
		}
	}
	for name, content := range bundle.Files {
		f, err := files.Create(name)
		if err != nil {
			return err
		}
		_, err = f.Write(content)
		if err := cmp.Or(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// guard is guard.sh, waiting for its order.
type guard struct {
	session *ssh.Session
	orders  io.Writer
	lines   *bufio.Scanner
}

func (l *link) startGuard(dir string) (_ *guard, err error) {
	g := new(guard)
	if g.session, err = l.NewSession(); err != nil {
		return nil, err
	}
	// These fail only on a session that has started.
	g.orders, _ = g.session.StdinPipe()
	output, _ := g.session.StdoutPipe()
	g.lines = bufio.NewScanner(io.LimitReader(output, 1<<20))
	if err = g.session.Start("exec /bin/sh -s"); err == nil {
		// The shell has read all of the braces before it says that it is ready, so the order is left for read.
		_, err = io.WriteString(g.orders, "{\n"+scriptWith("guard.sh", "job", dir, "system", jobs.SystemPath)+"exit\n}\n")
	}
	for err == nil && g.lines.Scan() {
		if strings.HasSuffix(g.lines.Text(), "chela:ready") {
			return g, nil
		}
	}
	g.session.Close()
	return nil, cmp.Or(err, fmt.Errorf("cannot create %s; its disk may be full", dir))
}

// order returns what the guard reports, once the command's processes are gone.
func (g *guard) order(word string) (report []string) {
	fmt.Fprintln(g.orders, word)
	for g.lines.Scan() {
		report = append(report, g.lines.Text())
	}
	return report
}

// command is a session channel. Unlike an ssh.Session, it tells of the exit while the output is still open.
type command struct {
	channel ssh.Channel
	console executor.Console
	// exit gets the status, and is closed without one if the channel ends first.
	exit chan int
	// printed holds a token after new output. The other two are closed when the copying ends.
	printed, outputEnded, inputEnded chan struct{}
}

func (l *link) start(text string, console executor.Console) (*command, error) {
	channel, requests, err := l.OpenChannel("session", nil)
	if err != nil {
		return nil, err
	}
	c := &command{
		channel: channel, console: console, exit: make(chan int, 1),
		printed: make(chan struct{}, 1), outputEnded: make(chan struct{}), inputEnded: make(chan struct{}),
	}
	go c.watch(requests)
	if console.Terminal {
		err = c.request("pty-req", struct {
			Term                         string
			Columns, Rows, Width, Height uint32
			Modes                        string
		}{Term: "xterm-256color", Columns: 120, Rows: 40, Modes: "\x00"})
	}
	if err == nil {
		err = c.request("exec", struct{ Command string }{text})
	}
	if err != nil {
		channel.Close()
		return nil, err
	}
	// These end with the channel, or in close.
	go func() { _, _ = io.Copy(c, channel.Stderr()) }()
	go func() {
		defer close(c.outputEnded)
		_, _ = io.Copy(c, channel)
	}()
	go c.feed()
	return c, nil
}

func (c *command) request(name string, payload any) error {
	granted, err := c.channel.SendRequest(name, true, ssh.Marshal(payload))
	if err == nil && !granted {
		return fmt.Errorf("its ssh server refused the request %q", name)
	}
	return err
}

func (c *command) watch(requests <-chan *ssh.Request) {
	defer close(c.exit)
	for request := range requests {
		var exit struct{ Status uint32 }
		switch {
		case request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &exit) == nil:
		case request.Type == "exit-signal":
			// The shell that joins the steps was itself killed, as by `kill 0`.
			exit.Status = 128 + 15
		default:
			_ = request.Reply(false, nil)
			continue
		}
		select {
		case c.exit <- int(exit.Status):
		default:
		}
	}
}

func (c *command) Write(output []byte) (int, error) {
	select {
	case c.printed <- struct{}{}:
	default:
	}
	return c.console.Output.Write(output)
}

func (c *command) feed() {
	defer close(c.inputEnded)
	if c.console.Input != nil {
		if _, err := io.Copy(c.channel, c.console.Input); err == nil && c.console.Terminal {
			// The first Ctrl-D may only end an unfinished line.
			_, _ = io.WriteString(c.channel, "\x04\x04")
			return
		}
	}
	_ = c.channel.CloseWrite()
}

// drain waits for the rest of the output.
func (c *command) drain(ctx context.Context) {
	for limit := time.After(answerPatience); ; {
		select {
		case <-c.printed:
			continue
		case <-c.outputEnded:
		case <-time.After(quiet):
		case <-limit:
		case <-ctx.Done():
		}
		return
	}
}

func (c *command) close() {
	c.channel.Close()
	if c.console.Input != nil {
		_ = c.console.Input.SetReadDeadline(time.Now())
	}
	<-c.inputEnded
}

// ReadFile serves the gate, which binds an approval to a script's bytes.
func (k *keeper) ReadFile(ctx context.Context, req *executor.ReadFileRequest) ([]byte, error) {
	l, err := k.use(ctx, req.Worker)
	if err != nil {
		return nil, err
	}
	defer l.release()
	defer l.closeWith(l.ctx)()
	files, err := l.sftp()
	if err != nil {
		return nil, err
	}
	info, err := files.Stat(req.Path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("on worker %s: %w", l.ID, err)
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file")
	case info.Size() > req.Limit:
		return nil, fmt.Errorf("it is over the %d bytes that are left for reading one command's files from a worker", req.Limit)
	}
	f, err := files.Open(req.Path)
	if err != nil {
		return nil, fmt.Errorf("on worker %s: %w", l.ID, err)
	}
	defer f.Close()
	content := make([]byte, info.Size())
	_, err = io.ReadFull(f, content)
	return content, err
}
