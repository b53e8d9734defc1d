package environments

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
)

const (
	// providerPatience ends a call to a provider that has no limit of its own.
	providerPatience = time.Hour
	maxRetryPause    = time.Hour

	unremovedNote = "its machine could not be removed: "
	strandedNote  = "its profile has left the config, so suspendAfter does not end it; put the profile back to destroy it"
)

// beginLocked abandons the worker's creation or teardown, and starts another once that has ended.
func (k *keeper) beginLocked(w *instance, work func(context.Context)) {
	if k.life.Err() != nil {
		return
	}
	before := w.settled
	if before != nil {
		w.abandon()
	}
	ctx, abandon := context.WithCancel(k.life)
	settled := make(chan struct{})
	w.abandon, w.settled = abandon, settled
	k.tasks.Go(func() {
		defer close(settled)
		defer abandon()
		if before != nil {
			<-before
		}
		work(ctx)
	})
}

// provision leaves the worker ready, or removes what there is of its machine.
func (k *keeper) provision(ctx context.Context, w *instance, s settings) {
	err := k.makeMachine(ctx, w)
	if err == nil {
		err = k.bootstrap(ctx, w, s)
	}
	if err == nil {
		err = k.update(ctx, w, func(r *record) { r.State, r.Reason, w.usedAt = ready, "", time.Now() })
	}
	switch {
	case err == nil:
		k.host.Log().Info("a worker is ready", "worker", w.ID)
	case ctx.Err() != nil, errors.Is(err, sdk.ErrCutOff):
		// A teardown has taken over, or the gateway has gone and the next process finds an orphan.
	default:
		k.tearDown(ctx, w, failed, redacted(ctx, err), false)
	}
}

// redacted words a failure for the record. A setup's output can quote the secrets in its text.
func redacted(ctx context.Context, failure error) string {
	masked, err := hostcall.RedactOutput.Call(ctx, "", hostcall.Output{Text: failure.Error()})
	if err != nil {
		return "it could not be made"
	}
	return masked.Text
}

func (k *keeper) makeMachine(ctx context.Context, w *instance) error {
	request := hostcall.MachineRequest{Profile: w.Profile, ID: w.ID}
	err := k.update(ctx, w, func(r *record) {
		r.State = provisioning
		request.PublicKey = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(r.ownKey().PublicKey()))) + " " + r.ID
		for _, other := range k.workers {
			if other.Profile == w.Profile && other.Machine != nil && !other.State.ended() {
				request.InUse = append(request.InUse, *other.Machine)
			}
		}
	})
	if err != nil {
		return err
	}
	asking, cancel := context.WithTimeout(ctx, providerPatience)
	defer cancel()
	machine, err := hostcall.CreateMachine.Call(asking, "", request)
	if err != nil {
		return err
	}
	return k.update(ctx, w, func(r *record) { r.State, r.Machine = bootstrapping, &machine })
}

// retireLocked starts a teardown, which a restart takes up again.
func (k *keeper) retireLocked(w *instance, reason string, force bool) error {
	before := w.record
	w.State, w.Reason = draining, reason
	if err := k.saveLocked(); err != nil {
		w.record = before
		return err
	}
	k.beginLocked(w, func(ctx context.Context) { k.tearDown(ctx, w, destroyed, reason, force) })
	return nil
}

// tearDown ends what runs on the worker and has its machine removed. If that fails the worker is
// an orphan that is tried again, unless it is forced to its end.
func (k *keeper) tearDown(ctx context.Context, w *instance, end state, reason string, force bool) {
	w.drain(fmt.Errorf("worker %s was destroyed", w.ID))
	w.leases.Wait()
	k.tidy(ctx, w)
	k.mu.Lock()
	w.hangUpLocked()
	k.mu.Unlock()
	// The machine is removed even if that cannot be recorded, since it may cost money.
	_ = k.update(ctx, w, func(r *record) { r.State, r.Reason = destroying, reason })
	if err := removeMachine(ctx, k.read(w)); errors.Is(err, sdk.ErrCutOff) {
		return // The gateway has gone, and the next process takes this up again.
	} else if err != nil {
		reason = strings.TrimPrefix(reason+"; "+unremovedNote+err.Error(), "; ")
		if !force {
			end = orphaned
		}
	}
	err := k.update(ctx, w, func(r *record) {
		r.State, r.Reason, r.Unremoved = end, reason, end == orphaned
		w.retryPause = min(max(2*w.retryPause, k.firstRetry), maxRetryPause)
		w.retryAt = time.Now().Add(w.retryPause)
	})
	switch {
	case ctx.Err() != nil:
	case err != nil:
		k.host.Log().Error("a worker has ended", "worker", w.ID, "error", err)
	case end == orphaned:
		k.warnOfOrphan(k.read(w))
	default:
		k.host.Log().Info("a worker has ended", "worker", w.ID, "state", string(end), "reason", reason)
	}
}

func removeMachine(ctx context.Context, r record) error {
	ctx, cancel := context.WithTimeout(ctx, providerPatience)
	defer cancel()
	all, err := readWorkers(ctx)
	if err != nil {
		return err
	}
	if all.Profiles[r.Profile].Provider != r.Provider {
		return fmt.Errorf("the config no longer has the profile %q with the provider %q; put it back, or remove the machine yourself and use --force", r.Profile, r.Provider)
	}
	_, err = hostcall.DestroyMachine.Call(ctx, "", hostcall.MachineRequest{Profile: r.Profile, ID: r.ID, Machine: r.Machine})
	return err
}

// watch destroys idle workers, and the machines that a teardown could not remove.
func (k *keeper) watch(ctx context.Context) error {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
			k.retireDue(ctx)
		}
	}
}

func (w *instance) unusedLocked() bool { return w.State == ready && w.users == 0 }

func (w *instance) retryDueLocked() bool {
	return w.State == orphaned && w.Unremoved && time.Now().After(w.retryAt)
}

func (k *keeper) retireDue(ctx context.Context) {
	k.mu.Lock()
	anyDue := slices.ContainsFunc(k.workers, func(w *instance) bool { return w.unusedLocked() || w.retryDueLocked() })
	k.mu.Unlock()
	if !anyDue {
		return
	}
	all, err := readWorkers(ctx)
	if err != nil {
		return // The gateway is starting or stopping, and the next tick asks again.
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, w := range slices.Clone(k.workers) {
		profile, known := all.Profiles[w.Profile]
		stranded := w.State == ready && !known
		if stranded && !w.stranded {
			k.host.Log().Warn("a worker's machine is still running", "worker", w.ID, "reason", strandedNote)
		}
		w.stranded = stranded
		var reason string
		switch limit := time.Duration(profile.SuspendAfterMs) * time.Millisecond; {
		case w.retryDueLocked():
			reason, _, _ = strings.Cut(w.Reason, unremovedNote)
			reason = strings.TrimSuffix(reason, "; ")
		case w.unusedLocked() && limit > 0 && time.Since(w.usedAt) >= limit:
			reason = "it was idle for " + limit.String()
		default:
			continue
		}
		if err := k.retireLocked(w, reason, false); err != nil {
			k.host.Log().Error("cannot destroy a worker", "worker", w.ID, "error", err)
		}
	}
}
