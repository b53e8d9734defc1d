// Package footprint tunes the Go runtime for a process that waits most of the time, as the gateway
// and its bundled plugins do. It changes what a process costs, and nothing that it does.
package footprint

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A process is at rest when it allocates less than restBytes in one restTime.
	restTime  = time.Second
	restBytes = 32 << 10
	// worthBytes is the least garbage that pays for a collection and for faulting its pages in again.
	worthBytes = 1 << 20
	// napTime is how often a process that has nothing to give back looks again.
	napTime = 15 * time.Second
)

// CollectLessAtStart lets the heap grow further for the first second, when a collection would free
// little and take a processor from the plugins that are starting.
func CollectLessAtStart() {
	usual := debug.SetGCPercent(400)
	time.AfterFunc(time.Second, func() { debug.SetGCPercent(usual) })
}

// ReleaseAtRest gives memory back to the system after each burst of work, until ctx ends. Left to
// itself, the runtime keeps at least 4 MiB of heap in each process, and takes minutes to shrink to that.
func ReleaseAtRest(ctx context.Context) {
	var watch restWatch
	for timer := time.NewTimer(restTime); ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		release, wait := watch.observe(allocated())
		if release {
			debug.FreeOSMemory()
		}
		timer.Reset(wait)
	}
}

// restWatch holds the count of allocated bytes as of the last look, and of the last release.
type restWatch struct{ seen, released uint64 }

func (w *restWatch) observe(allocated uint64) (release bool, wait time.Duration) {
	resting := allocated-w.seen < restBytes
	w.seen = allocated
	switch {
	case allocated-w.released < worthBytes:
		return false, napTime
	case resting:
		w.released = allocated
		return true, napTime
	}
	return false, restTime
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
