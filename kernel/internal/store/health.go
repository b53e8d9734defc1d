package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// minFreeBytes is about what a turn with a picture writes.
	minFreeBytes = 1 << 20
	// probeBytes is more than fits in the pages that a failed write left spare.
	probeBytes    = 256 << 10
	probeInterval = time.Second
)

var (
	// ErrDamaged means that the database's file is corrupt.
	ErrDamaged = errors.New("the database is damaged; `chela restore` brings it back from a backup, and sets this one aside")
	// ErrStorage means that the disk or another process refused a read or a write, which may work later.
	ErrStorage = errors.New("check that its disk has room and can be written to")
)

// health remembers the failures that are the file's or the disk's fault, and not an op's.
type health struct {
	mu sync.Mutex
	// damage lasts until the store is closed, and refusal until a probe gets through.
	damage, refusal error
	probed          time.Time
}

// judge adds the remedy to such a failure, and remembers it. Any other error it returns as it is.
func (h *health) judge(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch failure.Code() & 0xff {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		if !errors.Is(err, ErrDamaged) {
			err = fmt.Errorf("%w: %w", err, ErrDamaged)
		}
		h.damage = err
	case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY:
		if !errors.Is(err, ErrStorage) {
			err = fmt.Errorf("%w; %w", err, ErrStorage)
		}
		h.refusal = err
	}
	return err
}

// Health says why the database cannot be relied on, or returns nil. It writes only to learn whether
// a refusal still stands, and then at most once a second.
func (s *Store) Health() error {
	h := &s.health
	h.mu.Lock()
	damage, refusal := h.damage, h.refusal
	due := refusal != nil && time.Since(h.probed) >= probeInterval
	if due {
		h.probed = time.Now()
	}
	h.mu.Unlock()
	if damage != nil {
		return damage
	}
	// Some file systems report no size at all.
	var disk syscall.Statfs_t
	if syscall.Statfs(s.path, &disk) == nil && disk.Blocks > 0 && float64(disk.Bavail)*float64(disk.Bsize) < minFreeBytes {
		return fmt.Errorf("the disk of %s is full; make room on it", filepath.Dir(s.path))
	}
	if !due {
		return refusal
	}
	err := s.Commit(putMark("probe", strings.Repeat("-", probeBytes)))
	if err == nil {
		err = s.Write(putMark("probe", ""))
	}
	if err == nil {
		h.mu.Lock()
		h.refusal = nil
		h.mu.Unlock()
	}
	return err
}

// CheckNotEmptied keeps SQLite from taking a lost database for a new one, and deleting its log.
func CheckNotEmptied(path string) error {
	if log, err := os.Stat(path + "-wal"); err == nil && log.Size() > 0 {
		if file, err := os.Stat(path); err != nil || file.Size() == 0 {
			return fmt.Errorf("it is empty or missing, but %s is not: %w", log.Name(), ErrDamaged)
		}
	}
	// The ledger's key is made only once the database has been written to.
	if file, err := os.Stat(path); err == nil && file.Size() == 0 && strings.HasSuffix(path, FileName) {
		if _, err := os.Stat(strings.TrimSuffix(path, FileName) + "ledger.key"); err == nil {
			return fmt.Errorf("it is empty, though this state folder has been in use (to start afresh, delete only %s): %w", FileName, ErrDamaged)
		}
	}
	return nil
}
