// Package store owns the SQLite database, and holds all of the kernel's SQL.
//
// A write is an [Op]. Ops apply in the order in which they were handed over, and those handed over
// together apply together or not at all. Concurrent writers share one transaction and one sync.
// There are three levels of durability:
//
//	Commit  returns when the ops, and all before them, would survive a power cut
//	Write   returns when they would survive the death of this process
//	Stage   returns at once; they ride with the next transaction, which is at most 25 ms away
//
// Staged ops that the disk refuses stay queued until someone waits for them, so that nothing which
// was handed over later is stored without them.
//
// Reads see what has been written, not what is only staged. Several processes may open one database.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	_ "modernc.org/sqlite" // the database/sql driver
)

// FileName is the database's path in the state folder. It has a folder of its own, away from the
// config's, which is watched for changes.
const FileName = "state/chela.db"

var (
	// ErrNotFound means that no row matches.
	ErrNotFound = errors.New("not found")
	// ErrDuplicate means that a row was not added, because of one that is already there.
	ErrDuplicate = errors.New("already stored")
)

// Store is an open database. It is safe for concurrent use.
type Store struct {
	path string
	db   *sql.DB
	conn *sql.Conn
	// reader runs on the pool, and writer on conn.
	reader, writer *statements
	health         health

	// writing is held, by sending to it, for the length of a transaction.
	writing chan struct{}
	synced  bool

	mu     sync.Mutex
	queue  []*Ticket
	timer  *time.Timer
	closed bool
}

// Open opens the database in a state folder, creating and migrating it as needed.
func Open(ctx context.Context, stateDir string) (*Store, error) {
	s := &Store{path: filepath.Join(stateDir, FileName), writing: make(chan struct{}, 1), synced: true}
	if err := s.open(ctx); err != nil {
		if s.conn != nil {
			s.conn.Close()
		}
		if s.db != nil {
			s.db.Close()
		}
		return nil, fmt.Errorf("cannot open the database %s: %w", s.path, s.health.judge(err))
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return err
	}
	if err := CheckNotEmptied(s.path); err != nil {
		return err
	}
	// SQLite would create the file readable by all, and gives its side files the same mode.
	if file, err := os.OpenFile(s.path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	}
	options := url.Values{"_pragma": {"busy_timeout(10000)", "synchronous(FULL)", "cache_size(-64)", "journal_size_limit(8388608)"}}
	var err error
	if s.db, err = sql.Open("sqlite", (&url.URL{Scheme: "file", Path: s.path, RawQuery: options.Encode()}).String()); err != nil {
		return err
	}
	s.db.SetMaxOpenConns(4)
	s.db.SetMaxIdleConns(4)
	if s.conn, err = s.db.Conn(ctx); err != nil {
		return err
	}
	// Every write empties the readers' caches, so only the writer gains by a large one.
	if _, err := s.conn.ExecContext(ctx, "PRAGMA cache_size=-1024"); err != nil {
		return err
	}
	s.reader, s.writer = &statements{on: s.db, health: &s.health}, &statements{on: s.conn, health: &s.health}
	return s.migrate(ctx)
}

// Close writes what is staged and closes the database.
func (s *Store) Close() error {
	s.mu.Lock()
	again := s.closed
	s.closed = true
	s.mu.Unlock()
	if again {
		return nil
	}
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	s.flush()
	s.writer.close()
	s.reader.close()
	return errors.Join(s.conn.Close(), s.db.Close())
}

// millis is how times are stored. The zero time is zero.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// timeColumn scans what millis stored.
type timeColumn struct{ into *time.Time }

func (c timeColumn) Scan(value any) error {
	ms, ok := value.(int64)
	if !ok {
		return fmt.Errorf("%v is not a time", value)
	}
	if *c.into = (time.Time{}); ms != 0 {
		*c.into = time.UnixMilli(ms)
	}
	return nil
}
