package fleet

import (
	"testing"
	"time"
)

func TestALeaseFromBeforeARestoreIsForgotten(t *testing.T) {
	given := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	now := instant{given.Add(time.Hour), time.Hour}
	// Saving a lease after the restore does not make it a later one.
	l := leaseFrom(instant{wall: given}).asOf(now)
	for restored, want := range map[time.Time]bool{{}: true, given.Add(-time.Second): true, given.Add(time.Second): false} {
		if _, known := l.unlessRestored(restored).age(now); known != want {
			t.Errorf("restored at %s: known is %v", restored, known)
		}
	}
}
