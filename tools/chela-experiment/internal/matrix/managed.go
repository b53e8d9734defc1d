// Package matrix owns an experiment's dealings with Matrix: the managed homeserver, accounts, and a
// run's room. A password that it makes for one server says nothing of those for another.
package matrix

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lock"
	"github.com/chela/chela/tools/internal/homeserver"
)

const (
	// DefaultPort is Matrix's usual one.
	DefaultPort = 8008

	probeLimit = 10 * time.Second
	startLimit = 2 * time.Minute
	stopLimit  = 10 * time.Second
)

// Managed is the folder of the Dendrite that outlives the command that starts it.
type Managed string

// Status describes the managed homeserver.
type Status struct {
	Running bool   `json:"running"`
	URL     string `json:"url,omitempty"`
	Port    int    `json:"port,omitempty"`
	PID     int    `json:"pid,omitempty"`
	Dir     string `json:"dir"`
	// Error is set when it runs and does not answer.
	Error string `json:"error,omitempty"`
}

func (m Managed) lockFile() string    { return filepath.Join(string(m), "server.lock") }
func (m Managed) addressFile() string { return filepath.Join(string(m), "server.json") }

// find asks no server: the port of a dead one may be anybody's by now.
func (m Managed) find() Status {
	var s Status
	text, err := os.ReadFile(m.addressFile())
	if err != nil || json.Unmarshal(text, &s) != nil || !lock.Held(m.lockFile()) {
		return Status{Dir: string(m)}
	}
	return s
}

// Status tells whether the server runs and answers.
func (m Managed) Status(ctx context.Context) Status {
	s := m.find()
	if s.Running {
		if err := probe(ctx, s.URL); err != nil {
			s.Error = err.Error()
		}
	}
	return s
}

func probe(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	var answer struct{ Versions []string }
	err := homeserver.Client{URL: url}.Call(ctx, http.MethodGet, "/_matrix/client/versions", nil, &answer)
	if err == nil && len(answer.Versions) == 0 {
		return errors.New("it names no version of Matrix")
	}
	return err
}

// Start installs the server if need be, says so on progress, and starts it unless it runs.
// A nil port is the default or whichever is in use, and zero is any.
func (m Managed) Start(ctx context.Context, port *int, progress io.Writer) (Status, error) {
	if port != nil && (*port < 0 || *port > 65535) {
		return Status{}, experiment.Invalid.Errorf("the port %d is not between 0 and 65535", *port)
	}
	if !m.find().Running {
		if err := m.launch(ctx, port, progress); err != nil {
			return Status{}, err
		}
	}
	s := m.Status(ctx)
	switch {
	case !s.Running || s.Error != "":
		return s, experiment.Unavailable.Errorf("the homeserver does not answer; see its log in %s, then run `chela experiment matrix stop` and start it again", m)
	case port != nil && *port != 0 && *port != s.Port:
		return s, experiment.Conflict.Errorf("the homeserver already runs on port %d; to move it, first run `chela experiment matrix stop`", s.Port)
	}
	return s, nil
}

func (m Managed) launch(ctx context.Context, port *int, progress io.Writer) error {
	if port == nil {
		port = new(DefaultPort)
	}
	program, err := homeserver.Install(ctx, homeserver.Dendrite, progress)
	if err != nil {
		return experiment.Unavailable.Errorf("%w; another server can stand in, with --homeserver", err)
	}
	if err := os.MkdirAll(string(m), 0o700); err != nil {
		return err
	}
	var held *os.File
	lock.Await(ctx, startLimit, func() bool {
		held, err = lock.Take(m.lockFile())
		return !errors.Is(err, lock.ErrHeld) || m.find().Running
	})
	if errors.Is(err, lock.ErrHeld) {
		return nil // another command was first
	} else if err != nil {
		return err
	}
	defer held.Close()
	if err := os.RemoveAll(m.addressFile()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	server, err := homeserver.Start(ctx, homeserver.Options{Kind: homeserver.Dendrite, Program: program, Dir: string(m), Port: *port, Hold: held})
	if errors.Is(err, homeserver.ErrPortTaken) {
		return experiment.Conflict.Errorf("%w with --port", err)
	} else if err != nil {
		return experiment.Unavailable.Errorf("%w", err)
	}
	if err = experiment.WriteJSON(m.addressFile(), Status{Running: true, URL: server.URL, Port: server.Port, PID: server.PID, Dir: string(m)}); err != nil {
		server.Stop()
	}
	return err
}

// Stop returns once the server has exited. Its accounts and rooms stay in its folder.
func (m Managed) Stop(ctx context.Context) (Status, error) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if s := m.find(); s.Running && ctx.Err() == nil {
			_ = syscall.Kill(s.PID, signal) // what counts is whether it is gone
			lock.Await(ctx, stopLimit, func() bool { return !lock.Held(m.lockFile()) })
		}
	}
	s := m.find()
	if s.Running {
		return s, fmt.Errorf("the homeserver, process %d, has not stopped", s.PID)
	}
	return s, os.RemoveAll(m.addressFile())
}
