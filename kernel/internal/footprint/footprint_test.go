package footprint

import (
	"testing"
	"time"
)

func TestMemoryIsReleasedOncePerBurst(t *testing.T) {
	const kib, mib = 1 << 10, 1 << 20
	var watch restWatch
	for i, look := range []struct {
		allocated uint64
		release   bool
		wait      time.Duration
	}{
		{3 * mib, false, restTime},
		{4 * mib, false, restTime},
		{4*mib + kib, true, napTime},
		{4*mib + 2*kib, false, napTime},
		// One small turn is not worth it, and several are.
		{4*mib + 400*kib, false, napTime},
		{4*mib + 400*kib, false, napTime},
		{6 * mib, false, restTime},
		{6 * mib, true, napTime},
	} {
		if release, wait := watch.observe(look.allocated); release != look.release || wait != look.wait {
			t.Errorf("look %d: got %t, %s; want %t, %s", i, release, wait, look.release, look.wait)
		}
	}
}
