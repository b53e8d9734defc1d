package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/chela/chela/plugins/fleet/rules"
	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
)

// minWatch paces the calls to a server that answers at once with nothing new.
const minWatch = 500 * time.Millisecond

// watcher keeps the policy current, and carries out the server's orders.
type watcher struct {
	*member
	// tag is that of the last state, and refused is why its policy was not taken.
	tag     string
	refused error
	// settled means that the last step succeeded, so that there is nothing to learn from an early answer.
	settled bool
	started bool
}

func (w *watcher) step(ctx context.Context) error {
	h, sent := w.cache.current(), w.now()
	holding := wire.Holding{Tag: w.tag, PolicyVersion: h.version()}
	if w.refused != nil {
		holding.Refused = w.refused.Error()
	}
	if w.settled && h.closed(sent) == "" {
		// A lease runs from when it was asked for, so in good health it gets twice this old.
		holding.WaitMs = min(wire.MaxWait, h.policy.MaxOffline/4).Milliseconds()
	}
	state, err := wire.Watch.Call(ctx, w.client, holding)
	w.mu.Lock()
	w.connected = err == nil
	w.mu.Unlock()
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == wire.Revoked && !h.Revoked {
		w.cache.change(func(h *held) { h.Revoked = true })
		err = errors.Join(err, w.cache.save())
	} else if err == nil {
		err = w.take(ctx, state, sent)
	}
	if !w.started {
		w.started = true
		close(w.tried)
	}
	err = errors.Join(err, w.obey(ctx, state.Orders))
	if w.settled = err == nil; w.settled && state.Tag == holding.Tag && holding.WaitMs > 0 {
		pause(ctx, minWatch-(w.now().steady-sent.steady))
	}
	return err
}

// take puts a state in force. One whose policy is refused changes nothing, and renews no lease.
func (w *watcher) take(ctx context.Context, state wire.State, sent instant) error {
	h := w.cache.current()
	signed, policy, err := w.choose(h, state)
	if w.tag, w.refused = state.Tag, err; err != nil {
		return err
	}
	w.cache.change(func(h *held) {
		h.Name, h.Labels, h.Signed, h.policy, h.Lease, h.Revoked = state.Name, state.Labels, signed, policy, leaseFrom(sent), false
	})
	if signed != h.Signed {
		sdk.HostFrom(ctx).Log().Info("a new policy is in force", "version", signed.Version, "rules", len(policy.Rules))
	}
	if signed != h.Signed || state.Name != h.Name || !maps.Equal(state.Labels, h.Labels) || h.closed(sent) != "" {
		w.note(ctx, "cache", w.cache.save())
	}
	return nil
}

func (w *watcher) choose(h *held, state wire.State) (*rules.Signed, *rules.Policy, error) {
	switch offered := state.Policy; {
	case state.PolicyVersion < h.version():
		return nil, nil, fmt.Errorf("the server's policy is version %d, and older than version %d, which this gateway holds", state.PolicyVersion, h.version())
	case offered == nil && w.refused != nil && state.Tag == w.tag:
		return nil, nil, w.refused
	case offered == nil && state.PolicyVersion == h.version():
		return h.Signed, h.policy, nil
	case offered == nil || offered.Version != state.PolicyVersion:
		return nil, nil, fmt.Errorf("the server named version %d of the policy, and did not send it", state.PolicyVersion)
	case h.Signed != nil && offered.Version == h.Signed.Version && offered.Source == h.Signed.Source:
		return h.Signed, h.policy, nil
	}
	policy, err := state.Policy.Open(w.trust.Key)
	if err != nil {
		return nil, nil, fmt.Errorf("version %d of the policy is refused: %.1000w", state.PolicyVersion, err)
	}
	return state.Policy, policy, nil
}

// obey leaves an expiry with the gateway itself, so that it holds while the server is out of reach.
func (w *watcher) obey(ctx context.Context, orders []wire.Order) (failures error) {
	for _, order := range orders {
		end := hostcall.GrantEnd{ID: order.Grant, At: order.ExpiresAt, Reason: "ordered by the fleet"}
		if order.By != "" {
			end.Reason = "ordered in the fleet by " + order.By
		}
		if _, err := hostcall.EndGrant.Call(ctx, "", end); err != nil {
			failures = errors.Join(failures, fmt.Errorf("cannot end grant %s: %w", order.Grant, err))
		}
	}
	if len(orders) > 0 {
		w.resendGrants()
	}
	return failures
}
