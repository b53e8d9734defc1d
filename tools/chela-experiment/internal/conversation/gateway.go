package conversation

import (
	"context"
	"errors"
	"time"

	"github.com/chela/chela/sdk/client"
)

// askTimeout keeps a gateway that hangs from holding up its logs.
const askTimeout = 10 * time.Second

// gateway is a connection to the operator API.
type gateway struct {
	*client.Client
	events *client.Subscription
	// running holds the ids of the turns under way.
	running map[string]bool
}

// consult learns what only the gateway knows. The logs do without it while the gateway does not answer.
func (r *Recorder) consult(ctx context.Context, changed bool) {
	if r.source.Dial == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if r.gateway == nil {
		c, err := r.source.Dial(ctx)
		if err != nil {
			return
		}
		r.gateway, changed = &gateway{Client: c, events: c.Subscribe(), running: map[string]bool{}}, true
	}
	stepped, err := r.gateway.drain()
	if err == nil && (changed || stepped) {
		err = errors.Join(r.askKeys(ctx), r.askCost(ctx))
	}
	if err != nil {
		r.hangUp()
		return
	}
	r.busy.Store(len(r.gateway.running) > 0)
}

// drain takes the events that wait, and reports whether any starts a turn or may follow a model call.
func (g *gateway) drain() (stepped bool, _ error) {
	// Next gives what is queued before it looks at its context.
	now, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		event, err := g.events.Next(now)
		if errors.Is(err, context.Canceled) {
			return stepped, nil
		} else if err != nil {
			return stepped, err
		}
		switch step, ok := event.Progress(); {
		case !ok:
		case step.Last():
			delete(g.running, step.RunID)
			stepped = true
		default:
			// A turn that is cut short may leave no later chance to ask for its session's key.
			stepped = stepped || !g.running[step.RunID] || step.Kind == client.ToolStarted
			g.running[step.RunID] = true
		}
	}
}

func (r *Recorder) askKeys(ctx context.Context) error {
	sessions, err := r.gateway.Sessions(ctx, client.SessionFilter{})
	for _, s := range sessions {
		r.transcriptOf(s.ID).session.SessionKey = s.Key
	}
	return err
}

func (r *Recorder) askCost(ctx context.Context) error {
	var spent struct{ Usage []struct{ Cost float64 } }
	err := r.gateway.Call(ctx, "usage.cost", struct{}{}, &spent)
	var cost float64
	for _, row := range spent.Usage {
		cost += row.Cost
	}
	r.raiseCost(cost)
	return err
}

func (r *Recorder) hangUp() {
	if r.gateway != nil {
		r.gateway.Close()
		r.gateway = nil
	}
	r.busy.Store(false)
}
