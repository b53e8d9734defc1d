package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// migrations run in the order of their names. A released one is never edited: a change of schema is
// a new file, which must leave the release before it working while replicas are upgraded in turn.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrationLock is "chela" in ASCII.
const migrationLock = 0x6368656c61

func (s *Store) migrate(ctx context.Context, scripts fs.FS) error {
	files, err := fs.ReadDir(scripts, "migrations")
	if err != nil {
		return err
	}
	serialKey := "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
	if !s.postgres {
		serialKey = "INTEGER PRIMARY KEY AUTOINCREMENT"
		if err := s.useWAL(ctx); err != nil {
			return err
		}
	}
	return s.write(ctx, func(t *tx) error {
		if s.postgres {
			if err := t.exec("SELECT pg_advisory_xact_lock($1)", migrationLock); err != nil {
				return err
			}
		}
		if err := t.exec("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY, applied_at BIGINT NOT NULL)"); err != nil {
			return err
		}
		done, err := one(ctx, t, nil, column[int], "SELECT count(*) FROM migrations")
		if err != nil {
			return err
		} else if done > len(files) {
			return fmt.Errorf("a newer Chela wrote it (schema %d; this one knows %d); update Chela", done, len(files))
		}
		for _, file := range files[done:] {
			script, err := fs.ReadFile(scripts, "migrations/"+file.Name())
			if err == nil {
				err = t.exec(strings.ReplaceAll(string(script), "SERIAL_KEY", serialKey))
			}
			if err == nil {
				err = t.exec("INSERT INTO migrations VALUES ($1, $2)", file.Name(), millis(t.now))
			}
			if err != nil {
				return fmt.Errorf("migration %s: %w", file.Name(), err)
			}
		}
		return createFleet(t)
	})
}

// useWAL tries again while another process does the same: this is the one lock that SQLite does not wait for.
func (s *Store) useWAL(ctx context.Context) error {
	for deadline := time.Now().Add(connectTimeout); ; time.Sleep(10 * time.Millisecond) {
		_, err := s.writer.ExecContext(ctx, "PRAGMA journal_mode=WAL")
		if failure, ok := errors.AsType[*sqlite.Error](err); !ok || failure.Code() != sqlite3.SQLITE_BUSY || time.Now().After(deadline) {
			return err
		}
	}
}
