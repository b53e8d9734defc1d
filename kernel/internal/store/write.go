package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	stageDelay = 25 * time.Millisecond
	// maxQueued is the backlog at which Stage waits like Write.
	maxQueued = 1024
)

// Op is one change to the database. It runs inside a transaction, and runs again if a stranger's
// op in the same transaction fails, so it must have no other effect that cannot be repeated.
type Op struct{ apply func(tx *statements) error }

// change is an Op of one statement.
func change(query string, args ...any) Op {
	return Op{func(tx *statements) error {
		_, err := tx.exec(query, args...)
		return err
	}}
}

// changeOrFail is an Op of one statement that fails with unchanged if it changes no row.
func changeOrFail(unchanged error, query string, args ...any) Op {
	return Op{func(tx *statements) error {
		n, err := tx.exec(query, args...)
		if err == nil && n == 0 {
			return unchanged
		}
		return err
	}}
}

// together is an Op of several.
func together(ops ...Op) Op {
	return Op{func(tx *statements) error {
		for _, op := range ops {
			if err := op.apply(tx); err != nil {
				return err
			}
		}
		return nil
	}}
}

// Ticket tracks ops that were handed over together.
type Ticket struct {
	store *Store
	ops   []Op
	sync  bool
	// awaited is guarded by the store's mu.
	awaited bool
	done    chan struct{}
	err     error
}

// Commit applies ops and syncs them to disk. A write cannot be cancelled: the caller would not
// know whether it had happened.
func (s *Store) Commit(ops ...Op) error {
	return s.enqueue(&Ticket{ops: ops, sync: true, awaited: true}).Wait()
}

// Write applies ops without waiting for the disk.
func (s *Store) Write(ops ...Op) error { return s.enqueue(&Ticket{ops: ops, awaited: true}).Wait() }

// Stage queues ops for the next transaction.
func (s *Store) Stage(ops ...Op) *Ticket {
	ticket := s.enqueue(&Ticket{ops: ops})
	s.mu.Lock()
	backlog := len(s.queue)
	if backlog > 0 && s.timer == nil {
		s.timer = time.AfterFunc(stageDelay, func() { _ = s.Write() })
	}
	s.mu.Unlock()
	if backlog >= maxQueued {
		_ = ticket.Wait()
	}
	return ticket
}

func (s *Store) enqueue(t *Ticket) *Ticket {
	t.store, t.done = s, make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		t.finish(errors.New("the database is closed"))
	} else {
		s.queue = append(s.queue, t)
	}
	return t
}

// Wait applies the ticket's ops now, if they are still queued, and returns the outcome.
// Whoever waits first writes for everyone.
func (t *Ticket) Wait() error {
	select {
	case <-t.done:
		return t.err
	default:
	}
	t.store.await(t)
	select {
	case <-t.done:
	case t.store.writing <- struct{}{}:
		defer func() { <-t.store.writing }()
		t.store.flush()
	}
	return t.err
}

// WaitAll is Wait for tickets that depend on each other: after the disk has refused one, none of the
// later ones is stored. It returns the first error.
func (s *Store) WaitAll(tickets []*Ticket) (err error) {
	s.await(tickets...)
	for _, t := range tickets {
		err = cmp.Or(err, t.Wait())
	}
	return err
}

func (s *Store) await(tickets ...*Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range tickets {
		t.awaited = true
	}
}

func (t *Ticket) finish(err error) {
	t.err, t.ops = err, nil
	close(t.done)
}

func (s *Store) flush() {
	s.mu.Lock()
	batch := s.queue
	s.queue = nil
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	s.mu.Unlock()

	for len(batch) > 0 {
		failed, err := s.transact(batch)
		if err == nil {
			for _, t := range batch {
				t.finish(nil)
			}
			return
		} else if failed < 0 || errors.Is(err, ErrStorage) {
			s.refuse(batch, fmt.Errorf("cannot write to the database %s: %w", s.path, err))
			return
		}
		batch[failed].finish(err)
		batch = slices.Delete(batch, failed, failed+1)
	}
}

// refuse fails the tickets that someone waits for, and puts the others back at the head of the queue.
func (s *Store) refuse(batch []*Ticket, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var kept []*Ticket
	for _, t := range batch {
		if t.awaited || s.closed {
			t.finish(err)
		} else {
			kept = append(kept, t)
		}
	}
	s.queue = append(kept, s.queue...)
}

// transact returns the index of the ticket at fault, or -1 if the outcome applies to all.
func (s *Store) transact(batch []*Ticket) (int, error) {
	if err := s.setSynced(slices.ContainsFunc(batch, func(t *Ticket) bool { return t.sync })); err != nil {
		return -1, err
	}
	if _, err := s.writer.exec("BEGIN IMMEDIATE"); err != nil {
		return -1, err
	}
	for i, t := range batch {
		for _, op := range t.ops {
			if err := op.apply(s.writer); err != nil {
				s.rollback()
				return i, err
			}
		}
	}
	_, err := s.writer.exec("COMMIT")
	if err != nil {
		s.rollback()
	}
	return -1, err
}

// rollback ignores its error: after some failures SQLite has already rolled back.
func (s *Store) rollback() { _, _ = s.writer.exec("ROLLBACK") }

func (s *Store) setSynced(synced bool) error {
	if synced == s.synced {
		return nil
	}
	// This pragma acts when it is parsed, so it cannot be a kept statement.
	pragma := "PRAGMA synchronous=NORMAL"
	if synced {
		pragma = "PRAGMA synchronous=FULL"
	}
	if _, err := s.conn.ExecContext(context.Background(), pragma); err != nil {
		return err
	}
	s.synced = synced
	return nil
}
