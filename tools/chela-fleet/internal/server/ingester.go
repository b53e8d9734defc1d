package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/chain"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

const (
	// A group is full at either of these.
	groupPushes = 500
	groupBytes  = 2 << 20

	ingestTimeout = 30 * time.Second
)

// ingester gives one commit to all the batches that arrived during the one before. It never waits
// for more, so an idle server answers at once and a busy one makes its groups larger.
type ingester struct {
	store *store.Store
	quota int64
	// A gateway always uses the same lane, so that a replica's transactions never wait for each other.
	// The lanes have no buffer: a batch waits with its caller, and goes when that gives up.
	lanes []chan *push
}

type push struct {
	store.Push
	done chan error
}

func newIngester(db *store.Store, quota int64) *ingester {
	in := &ingester{store: db, quota: quota, lanes: make([]chan *push, db.Writers())}
	for i := range in.lanes {
		in.lanes[i] = make(chan *push)
	}
	return in
}

// push returns the gateway's cursor once the batch is committed.
func (in *ingester) push(ctx context.Context, gateway int64, batch *chain.Batch) (ledger.Mark, error) {
	p := &push{store.Push{Gateway: gateway, Batch: batch, Quota: in.quota}, make(chan error, 1)}
	select {
	case in.lanes[gateway%int64(len(in.lanes))] <- p:
	case <-ctx.Done():
		return ledger.Mark{}, ctx.Err()
	}
	select {
	case err := <-p.done:
		// A cursor that has moved, as after a rewind, is news that the gateway needs even so.
		if err == nil && p.OverQuota && p.Cursor == batch.After {
			err = &wire.Error{Code: wire.Unavailable, Message: fmt.Sprintf("this gateway has sent its quota of %d MiB for today; the rest waits until midnight UTC", in.quota>>20)}
		}
		return p.Cursor, err
	case <-ctx.Done():
		return ledger.Mark{}, ctx.Err()
	}
}

func (in *ingester) run(ctx context.Context) {
	var workers sync.WaitGroup
	for _, lane := range in.lanes {
		workers.Go(func() {
			for {
				select {
				case first := <-lane:
					in.commit(ctx, gather(first, lane))
				case <-ctx.Done():
					return
				}
			}
		})
	}
	workers.Wait()
}

func gather(p *push, lane <-chan *push) (group []*push) {
	for size := 0; ; {
		group = append(group, p)
		for i := range p.Batch.Lines {
			size += len(p.Batch.Lines[i].Line)
		}
		if len(group) >= groupPushes || size >= groupBytes {
			return group
		}
		select {
		case p = <-lane:
		default:
			return group
		}
	}
}

func (in *ingester) commit(ctx context.Context, group []*push) {
	ctx, cancel := context.WithTimeout(ctx, ingestTimeout)
	defer cancel()
	pushes := make([]*store.Push, len(group))
	for i, p := range group {
		pushes[i] = &p.Push
	}
	err := in.store.Ingest(ctx, pushes)
	for _, p := range group {
		p.done <- err
	}
}
