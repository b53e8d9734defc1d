package server

import (
	"context"
	"sync"
	"time"

	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

const presenceInterval = 500 * time.Millisecond

// presence writes heartbeats together, and notices those that stop.
type presence struct {
	store       *store.Store
	silentAfter time.Duration
	// listening is since when the replica has been able to record heartbeats. Only flush uses it.
	listening time.Time

	mu    sync.Mutex
	beats map[int64]store.Heartbeat
}

func newPresence(db *store.Store, silentAfter time.Duration) *presence {
	return &presence{store: db, silentAfter: silentAfter, listening: time.Now(), beats: map[int64]store.Heartbeat{}}
}

func (p *presence) heard(gateway int64, beat store.Heartbeat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.beats[gateway] = beat
}

// flush drops the heartbeats that it cannot write, since their gateways send more.
func (p *presence) flush(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	p.mu.Lock()
	beats, now := p.beats, time.Now()
	p.beats = map[int64]store.Heartbeat{}
	p.mu.Unlock()
	if len(beats) > 0 {
		err = p.store.Beat(ctx, beats)
	}
	// An outage of the server or its database is no gateway's silence.
	since := now.Add(-p.silentAfter)
	if since.Before(p.listening) {
		since = time.Time{}
	}
	if err == nil {
		err = p.store.FindSilent(ctx, since)
	}
	if err != nil {
		p.listening = time.Now()
	}
	return err
}
