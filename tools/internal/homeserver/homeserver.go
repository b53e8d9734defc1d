// Package homeserver runs a real Matrix homeserver as a child process, for tests and experiments. The
// server listens on loopback alone. Federation, key servers, identity servers, statistics and rate
// limits are off, and only whoever can read its folder can make accounts.
package homeserver

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Name is the server's name, as in @ada:local.
const Name = "local"

// Kind is a homeserver program.
type Kind string

// Dendrite starts in a second, and Synapse is what most people run.
const (
	Dendrite Kind = "dendrite"
	Synapse  Kind = "synapse"
)

const (
	probeEvery = 20 * time.Millisecond
	stopLimit  = 5 * time.Second
	logTail    = 2000
)

// ErrPortTaken is in the error of a start on a port that is in use.
var ErrPortTaken = errors.New("taken")

//go:embed fetch
var fetchScript string

// Install returns the path of the pinned version in the user's cache folder. If that is missing, it
// installs it first and says so on progress. For Synapse the path is a Python, which also has matrix-nio.
func Install(ctx context.Context, kind Kind, progress io.Writer) (string, error) {
	cmd := exec.CommandContext(ctx, "sh", "-c", fetchScript, "fetch", string(kind))
	cmd.Stderr, cmd.SysProcAttr = progress, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("cannot install %s: %w", kind, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// Options says what to run.
type Options struct {
	Kind Kind
	// Program is what Install returned.
	Program string
	// Dir holds the server's keys, data and log. Start in it again to continue.
	Dir string
	// Port is any free one if zero.
	Port int
	// Hold, if set, detaches the server from its starter's terminal, and stays open in it until it exits.
	Hold *os.File
}

// Server is a running homeserver.
type Server struct {
	URL  string
	Port int
	PID  int

	dir     string
	process *os.Process
	exited  chan struct{}
}

// Start returns once the server answers. The context bounds only that wait.
func Start(ctx context.Context, o Options) (*Server, error) {
	port, err := freePort(o.Port)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return nil, err
	}
	args, err := configure(o.Kind, dir, port)
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(filepath.Join(dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(o.Program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}
	if o.Hold != nil {
		cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{o.Hold}, &syscall.SysProcAttr{Setsid: true}
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", o.Kind, err)
	}
	s := &Server{URL: "http://" + address(port), Port: port, PID: cmd.Process.Pid, dir: dir, process: cmd.Process, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(s.exited)
	}()
	for (Client{URL: s.URL}).Call(ctx, http.MethodGet, "/_matrix/client/versions", nil, nil) != nil {
		select {
		case <-time.After(probeEvery):
		case <-s.exited:
			return nil, fmt.Errorf("%s exited as it started:\n%s", o.Kind, s.Log())
		case <-ctx.Done():
			s.Stop()
			return nil, fmt.Errorf("%s did not answer: %w\n%s", o.Kind, ctx.Err(), s.Log())
		}
	}
	return s, nil
}

func address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// freePort fails on a taken port, whose owner would otherwise be mistaken for the new server.
func freePort(port int) (int, error) {
	listener, err := net.Listen("tcp", address(port))
	if errors.Is(err, syscall.EADDRINUSE) {
		return 0, fmt.Errorf("port %d is %w; stop what uses it, or choose another", port, ErrPortTaken)
	} else if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// Stop returns once the server has exited.
func (s *Server) Stop() {
	_ = s.process.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(stopLimit):
		_ = s.process.Kill()
		<-s.exited
	}
}

// Log returns the end of what the server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, logFile))
	return string(bytes.TrimSpace(text[max(0, len(text)-logTail):]))
}
