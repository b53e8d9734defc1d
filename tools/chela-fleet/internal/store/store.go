// Package store owns the fleet's database, on SQLite or PostgreSQL, and holds all of its SQL.
//
// The database is the only state, so any number of servers may share one on PostgreSQL. A method
// that changes something returns once the change would survive a power cut, and an admin's change
// commits together with its line of history. A refusal is an [*api.Error] or a [*wire.Error].
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the database/sql driver
)

const (
	// Ingest and the replica's upkeep have connections that no admin's query can take.
	writers = 6
	readers = 4

	connectTimeout = 5 * time.Second
)

// Store is an open database. It is safe for concurrent use.
type Store struct {
	// writer also makes the short reads that gateways wait for, and reader the admins' long ones.
	writer, reader pool
	postgres       bool
}

// IsPostgres reports whether an address is PostgreSQL's URL, and not the path of an SQLite file.
func IsPostgres(address string) bool {
	return strings.HasPrefix(address, "postgres://") || strings.HasPrefix(address, "postgresql://")
}

// Open opens a database, creating and migrating it as needed. Servers may do so at the same time.
func Open(ctx context.Context, address string) (*Store, error) {
	s := &Store{postgres: IsPostgres(address)}
	open := s.openSQLite
	if s.postgres {
		open = s.openPostgres
	}
	if err := open(address); err != nil {
		return nil, fmt.Errorf("cannot open the fleet's database: %w", err)
	}
	for _, p := range []pool{s.writer, s.reader} {
		p.SetMaxIdleConns(p.Stats().MaxOpenConnections)
	}
	if err := s.migrate(ctx, migrations); err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot open the fleet's database: %w", err)
	}
	return s, nil
}

func (s *Store) openPostgres(address string) error {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		// Its text quotes the URL, and cannot always tell which part of a broken one is the password.
		return errors.New("its URL cannot be read; write postgres://USER:PASSWORD@HOST:PORT/NAME, with the password percent-encoded")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	// A replica whose host dies in a transaction would otherwise hold its locks until TCP gave up, hours later.
	releaseLocks := stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SET idle_in_transaction_session_timeout = '20s'")
		return err
	})
	s.writer, s.reader = pool{stdlib.OpenDB(*config, releaseLocks)}, pool{stdlib.OpenDB(*config)}
	s.writer.SetMaxOpenConns(writers)
	s.reader.SetMaxOpenConns(readers)
	return nil
}

func (s *Store) openSQLite(path string) error {
	if strings.Contains(path, "://") || strings.Contains(path, "=") {
		return errors.New("its address is neither a postgres:// URL nor the path of an SQLite file")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// SQLite would create the file, which holds the keys, readable by all.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	}
	options := url.Values{"_txlock": {"immediate"}, "_pragma": {"busy_timeout(30000)", "synchronous(FULL)", "journal_size_limit(67108864)"}}
	for p, connections := range map[*pool]int{&s.writer: 1, &s.reader: readers} {
		if p.DB, err = sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String()); err != nil {
			return err
		}
		p.SetMaxOpenConns(connections)
	}
	return nil
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.writer.Close(), s.reader.Close()) }

// Writers is how many calls of Ingest are worth making at once.
func (s *Store) Writers() int {
	if s.postgres {
		return writers / 2
	}
	return 1
}

// write runs a transaction.
func (s *Store) write(ctx context.Context, do func(*tx) error) error {
	begun, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer begun.Rollback() //nolint:errcheck // After a commit it has nothing to do.
	if err := do(&tx{Tx: begun, ctx: ctx, postgres: s.postgres, now: time.Now()}); err != nil {
		return err
	}
	return begun.Commit()
}

// change runs a transaction that raises the fleet's revision. Its lock on that row puts all such
// changes in one order, which is also the order in which replicas see them.
func (s *Store) change(ctx context.Context, do func(*tx) error) error {
	return s.write(ctx, func(t *tx) error {
		if err := t.revise(); err != nil {
			return err
		}
		return do(t)
	})
}
