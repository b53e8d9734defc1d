package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

// A tool's decision must never reach the disk without the transcript that was staged before it, or
// a restart would ask the model again, and run the tool twice.
func TestNothingOvertakesWhatAFullDiskRefused(t *testing.T) {
	s, err := Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	setRoom := func(pages int) {
		t.Helper()
		s.writing <- struct{}{}
		defer func() { <-s.writing }()
		if _, err := s.conn.ExecContext(t.Context(), fmt.Sprint("PRAGMA max_page_count=", pages)); err != nil {
			t.Fatal(err)
		}
	}
	large, small := AppendEntry("s", 0, []byte(strings.Repeat("x", 100_000))), PutCursor("c", "a", "small")
	setRoom(1)
	staged := s.Stage(large)
	for range 2 {
		if err := s.Commit(small); !errors.Is(err, ErrStorage) {
			t.Fatalf("a later write got %v", err)
		}
	}
	if err := s.Health(); !errors.Is(err, ErrStorage) {
		t.Fatalf("the health is %v", err)
	}

	setRoom(1 << 20)
	if err := errors.Join(s.Commit(small), staged.Wait()); err != nil {
		t.Fatal(err)
	}
	if s.health.probed = (time.Time{}); s.Health() != nil {
		t.Fatalf("with room again, the health is %v", s.Health())
	}

	setRoom(1)
	first, second := s.Stage(AppendEntry("s", 1, make([]byte, 1<<20))), s.Stage(AppendEntry("s", 2, []byte("small")))
	err = s.WaitAll([]*Ticket{first, second})
	if lines, _ := s.Entries(t.Context(), "s", 0); !errors.Is(err, ErrStorage) || len(lines) != 1 {
		t.Errorf("got %v, and %d lines are stored", err, len(lines))
	}
}
