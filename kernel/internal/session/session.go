// Package session owns transcripts and the order of work on them.
//
// Jobs on one session key run one at a time, in the order they were queued; jobs on different keys
// never wait for each other. An entry is redacted before it is kept anywhere. The database is the
// truth, and a JSONL file mirrors each transcript for tail and jq.
package session

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/store"
)

// Session is one transcript, for the use of the job that holds its key.
type Session struct {
	manager *Manager
	info    store.Session
	entries []Entry
	// summarised counts the entries that a compaction stands for, and held is the weight when last idle.
	summarised int
	held       int64
	// size is the length of the transcript as JSON lines, and unmirrored is its end that the
	// mirror does not have yet.
	size       int64
	unmirrored []byte
	staged     []*store.Ticket
	// err is the first failed write. Memory and database then differ, so the session is dropped.
	err error
}

// Info returns the session's summary.
func (s *Session) Info() store.Session { return s.info }

// Entries returns the transcript, which the caller must not change. What models no longer see is left
// out of its entries: most of the words that a summary stands for, and the data of old images.
func (s *Session) Entries() []Entry { return s.entries }

// SetElevated changes the level that later runs carry. It is saved with the next write.
func (s *Session) SetElevated(level string) { s.info.Elevated = level }

// Stage appends entries. They reach the disk no later than anything that is committed afterwards.
func (s *Session) Stage(entries ...Entry) {
	if ops := s.append(entries); s.err == nil {
		s.staged = append(s.staged, s.manager.store.Stage(ops...))
	}
}

// Write appends entries, and returns when the transcript would survive a crash of the gateway.
func (s *Session) Write(entries ...Entry) error {
	return s.save(s.manager.store.Write, s.append(entries))
}

// Commit appends entries and applies ops, together or not at all, and syncs them to disk.
func (s *Session) Commit(entries []Entry, ops ...store.Op) error {
	return s.save(s.manager.store.Commit, append(s.append(entries), ops...))
}

func (s *Session) save(apply func(...store.Op) error, ops []store.Op) error {
	if s.err == nil {
		s.err = apply(ops...)
	}
	s.err, s.staged = cmp.Or(s.err, s.manager.store.WaitAll(s.staged)), nil
	if s.err == nil {
		s.mirror()
	}
	return s.err
}

func (s *Session) append(entries []Entry) []store.Op {
	redactor := s.manager.redactor.Current()
	ops := make([]store.Op, 0, len(entries)+3)
	s.info.UpdatedAt = time.Now()
	for _, entry := range entries {
		entry = redacted(redactor, entry)
		entry.Time = s.info.UpdatedAt.UTC().Truncate(time.Millisecond)
		line, err := json.Marshal(entry)
		if err != nil {
			s.err = errors.Join(s.err, fmt.Errorf("cannot store a %s message: %w", entry.Role, err))
			return nil
		}
		ops = append(ops, store.AppendEntry(s.info.ID, s.info.Messages, line))
		s.hold(entry)
		s.unmirrored = append(append(s.unmirrored, line...), '\n')
		s.size += int64(len(line)) + 1
		s.info.Messages++
		s.info.InputTokens += entry.Usage.Prompt()
		s.info.OutputTokens += entry.Usage.Output
		if entry.Model != "" {
			s.info.Model = entry.Model
		}
	}
	return append(ops, store.PutSession(s.info))
}

// redacted leaves call ids and replay data alone: providers reject them when they are changed.
func redacted(r *redact.Redactor, e Entry) Entry {
	clean := func(text string) string { return strings.ToValidUTF8(r.String(text), "\ufffd") }
	e.Text, e.Prompt, e.Reasoning = clean(e.Text), clean(e.Prompt), clean(e.Reasoning)
	e.ToolCalls = slices.Clone(e.ToolCalls)
	for i, call := range e.ToolCalls {
		e.ToolCalls[i].Arguments = string(r.JSON([]byte(call.Arguments)))
	}
	return e
}

// Decode parses the lines of a stored transcript. A notice stands for each that is damaged.
func Decode(lines [][]byte) (entries []Entry, damage error) {
	entries = make([]Entry, len(lines))
	for i, line := range lines {
		var err error
		entries[i], err = decode(line)
		damage = cmp.Or(damage, err)
	}
	return entries, damage
}

func decode(line []byte) (e Entry, err error) {
	if err = json.Unmarshal(line, &e); err != nil {
		err = fmt.Errorf("an entry of the transcript is damaged: %w", err)
		e = Entry{Role: Notice, RunID: "damaged", Text: err.Error(), Withdrawn: true}
	}
	return e, err
}
