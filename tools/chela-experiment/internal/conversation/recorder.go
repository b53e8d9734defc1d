package conversation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chela/chela/sdk/client"
	"github.com/chela/chela/sdk/plainjson"
)

// pollInterval paces the look for new entries. Notifications do not cross every container's mount.
const pollInterval = 100 * time.Millisecond

// Source is a gateway to record.
type Source struct {
	// Agent is its name in the experiment.
	Agent string
	// StateDir is the gateway's state folder, as this process sees it. It need not exist yet.
	StateDir  string
	Workspace string
	// LogDir receives a file for each session.
	LogDir string
	// Dial connects to the operator API, for what transcripts leave out: session keys, turns under
	// way, and the cost of compactions and of answers that broke off. It may be nil, and it may fail.
	Dial func(context.Context) (*client.Client, error)
}

// Recorder follows a gateway's transcripts, which outlast its death, and logs each turn that finishes.
type Recorder struct {
	source      Source
	transcripts map[string]*transcript
	gateway     *gateway
	// refreshes carries a channel for Run to close once it has consulted the gateway.
	refreshes chan chan struct{}
	busy      atomic.Bool
	// cost holds the bits of a float64.
	cost atomic.Uint64
}

// NewRecorder returns a recorder that does nothing until Run.
func NewRecorder(source Source) *Recorder {
	return &Recorder{source: source, transcripts: map[string]*transcript{}, refreshes: make(chan chan struct{})}
}

// Cost returns the US dollars spent so far, turns under way included. Any goroutine may call it.
func (r *Recorder) Cost() float64 { return math.Float64frombits(r.cost.Load()) }

// Busy reports whether the gateway is in a turn. Any goroutine may call it.
func (r *Recorder) Busy() bool { return r.busy.Load() }

// Refresh returns once Run has asked the gateway for session keys and cost, or ctx has ended.
// Call it before stopping the gateway, which alone knows them.
func (r *Recorder) Refresh(ctx context.Context) {
	done := make(chan struct{})
	select {
	case r.refreshes <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (r *Recorder) raiseCost(cost float64) { r.cost.Store(math.Float64bits(max(cost, r.Cost()))) }

// Run records until ctx ends, which should be after the gateway has exited. It then logs what is left,
// unfinished turns too. What cannot be read or written is tried again, and only the last try's error is returned.
func (r *Recorder) Run(ctx context.Context) error {
	defer r.hangUp()
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		grew, _ := r.read()
		r.consult(ctx, grew)
		_ = r.write()
		select {
		case <-poll.C:
		case done := <-r.refreshes:
			r.consult(ctx, true)
			close(done)
		case <-ctx.Done():
			return r.flush()
		}
	}
}

func (r *Recorder) flush() error {
	_, err := r.read()
	for _, t := range r.transcripts {
		t.finish(Aborted)
	}
	if err = errors.Join(err, r.write()); err != nil {
		return fmt.Errorf("the logs of %s are incomplete: %w", r.source.Agent, err)
	}
	return nil
}

func (r *Recorder) read() (grew bool, failure error) {
	state, err := os.OpenRoot(r.source.StateDir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer state.Close()
	names, failure := fs.Glob(state.FS(), "agents/*/sessions/*.jsonl")
	for _, name := range names {
		more, err := r.transcriptOf(strings.TrimSuffix(path.Base(name), ".jsonl")).catchUp(state, name)
		grew, failure = grew || more, errors.Join(failure, err)
	}
	var cost float64
	for _, t := range r.transcripts {
		cost += t.cost
	}
	r.raiseCost(cost)
	return grew, failure
}

func (r *Recorder) transcriptOf(id string) *transcript {
	if r.transcripts[id] == nil {
		r.transcripts[id] = &transcript{session: Session{AgentID: r.source.Agent, SessionID: id, Cwd: r.source.Workspace}}
	}
	return r.transcripts[id]
}

func (r *Recorder) write() (failure error) {
	for id, t := range r.transcripts {
		if len(t.finished) == 0 {
			continue
		}
		err := appendRecords(filepath.Join(r.source.LogDir, id+".jsonl"), t.session, t.finished)
		if failure = errors.Join(failure, err); err == nil {
			t.finished = nil
		}
	}
	return failure
}

// appendRecords adds all of the records or none, so that a full disk leaves no torn line before the next try's.
func appendRecords(name string, session Session, records []Record) error {
	var lines bytes.Buffer
	encoder := plainjson.NewEncoder(&lines)
	for _, record := range records {
		record.Session = session
		if err := encoder.Encode(record); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return err
	}
	if _, err := file.Write(lines.Bytes()); err != nil {
		return errors.Join(err, file.Truncate(before.Size()))
	}
	return nil
}
