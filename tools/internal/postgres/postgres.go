// Package postgres runs a real PostgreSQL as a child process, for tests. The server listens on
// loopback alone, asks for a password, and keeps its data in a folder that Close removes.
package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	user       = "chela"
	startLimit = 2 * time.Minute
	readyLine  = "database system is ready to accept connections"
	// nobody runs the server when we are root, which PostgreSQL refuses to be.
	nobody = 65534
)

// ErrNotInstalled means that there is no PostgreSQL to run.
var ErrNotInstalled = errors.New("PostgreSQL is not installed: there is no initdb on the PATH or in /usr/lib/postgresql")

// Server is a PostgreSQL cluster. Kill, Restart and Close must not be called concurrently.
type Server struct {
	programs, dir, password string
	port                    int
	settings                []string
	databases               atomic.Int64

	process *os.Process
	exited  chan struct{}
}

// ForTest starts a server that ends with the test. Without PostgreSQL it skips the test, or under CI fails it.
func ForTest(t testing.TB, settings ...string) *Server {
	t.Helper()
	s, err := Start(settings...)
	Require(t, err)
	t.Cleanup(s.Close)
	return s
}

// Require ends a test for an error of Start, as ForTest does.
func Require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
}

// Start makes a cluster and returns once it accepts connections. A setting is "name=value".
func Start(settings ...string) (*Server, error) {
	programs, err := findPrograms()
	if err != nil {
		return nil, err
	}
	// A test's own folder cannot be entered by another user.
	dir, err := os.MkdirTemp("", "chela-postgres-")
	if err != nil {
		return nil, err
	}
	s := &Server{programs: programs, dir: dir, password: rand.Text(), settings: settings}
	if err := s.create(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func findPrograms() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		return filepath.Dir(path), err
	}
	// Debian keeps the server's programs off the PATH.
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		return "", ErrNotInstalled
	}
	return filepath.Dir(found[len(found)-1]), nil
}

func (s *Server) create() error {
	passwordFile := filepath.Join(s.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(s.password), 0o600); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := errors.Join(os.Chown(s.dir, nobody, nobody), os.Chown(passwordFile, nobody, nobody)); err != nil {
			return err
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.port = listener.Addr().(*net.TCPAddr).Port
	listener.Close()
	err = s.run("initdb", "--pgdata=data", "--username="+user, "--pwfile="+passwordFile, "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync")
	if err != nil {
		return err
	}
	return s.Restart()
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.programs, program), args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"LC_ALL=C", "PGHOST=127.0.0.1", "PGPORT=" + strconv.Itoa(s.port), "PGUSER=" + user, "PGPASSWORD=" + s.password}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func (s *Server) run(program string, args ...string) error {
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

// URL is the address of the database that the cluster starts with.
func (s *Server) URL() string { return s.url("postgres") }

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://%s:%s@127.0.0.1:%d/%s?sslmode=disable", user, s.password, s.port, database)
}

// NewDatabase makes an empty database and returns its address, so that tests can share a server.
func (s *Server) NewDatabase() (string, error) {
	name := "test" + strconv.FormatInt(s.databases.Add(1), 10)
	return s.url(name), s.run("createdb", "--maintenance-db=postgres", "--template=template0", name)
}

// Restart kills the server if it runs, and starts it on the same data and port.
func (s *Server) Restart() error {
	s.Kill()
	args := []string{"-D", "data"}
	for _, setting := range append([]string{"listen_addresses=127.0.0.1", "port=" + strconv.Itoa(s.port), "unix_socket_directories="}, s.settings...) {
		args = append(args, "-c", setting)
	}
	log := &startLog{ready: make(chan struct{})}
	cmd := s.command("postgres", args...)
	// Every process of the server inherits this pipe, so Wait returns only when the last has gone.
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	ctx, cancel := context.WithTimeout(context.Background(), startLimit)
	defer cancel()
	select {
	case <-log.ready:
		return nil
	case <-exited:
	case <-ctx.Done():
		s.Kill()
	}
	return fmt.Errorf("PostgreSQL did not start:\n%s", log.text)
}

// Kill ends the server as a crash would, and returns when all of its processes have gone.
func (s *Server) Kill() { s.stop(syscall.SIGKILL) }

// Close ends the server and removes its data.
func (s *Server) Close() {
	// Unlike a kill, this lets it free its shared memory.
	s.stop(syscall.SIGQUIT)
	_ = os.RemoveAll(s.dir)
}

func (s *Server) stop(signal syscall.Signal) {
	if s.process != nil {
		_ = s.process.Signal(signal)
		<-s.exited
		s.process = nil
	}
}

// startLog keeps what the server says until it is ready.
type startLog struct {
	text  []byte
	ready chan struct{}
}

func (l *startLog) Write(data []byte) (int, error) {
	select {
	case <-l.ready:
	default:
		if l.text = append(l.text, data...); bytes.Contains(l.text, []byte(readyLine)) {
			close(l.ready)
		}
	}
	return len(data), nil
}
