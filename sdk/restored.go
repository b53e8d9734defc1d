package sdk

import (
	"os"
	"path/filepath"
	"time"

	"github.com/chela/chela/sdk/manifest"
)

// RestoredAt returns when the data folder was last put back from a backup, or zero. Work that the
// folder shows as waiting from before that time may have been done since, so do not take it up, and
// do not fetch the messages of that time from a service's history.
func (h Host) RestoredAt() time.Time {
	var at time.Time
	if h.host == nil {
		return at
	}
	// A time that has not come was read from a wrong clock, and would hold up all work until then.
	if text, err := os.ReadFile(filepath.Join(h.DataDir(), manifest.RestoredFile)); err != nil || at.UnmarshalText(text) != nil || at.After(time.Now()) {
		return time.Time{}
	}
	return at
}
