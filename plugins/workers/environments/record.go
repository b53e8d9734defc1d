package environments

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/chela/chela/plugins/internal/remote"
	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/worker"
)

type state string

// A worker goes down this list. One that is ready is shown as attached or idle once it has had a session.
const (
	requested     state = "requested"
	provisioning  state = "provisioning"
	bootstrapping state = "bootstrapping"
	ready         state = "ready"
	draining      state = "draining"
	destroying    state = "destroying"
	destroyed     state = "destroyed"
	// failed means that it never became ready, and that its provider has confirmed that no machine is left.
	failed state = "failed"
	// orphaned means that a machine may exist which nothing uses. Only the operator starts its teardown.
	orphaned state = "orphaned"
)

func (s state) ended() bool { return s == destroyed || s == failed }

const (
	recordsFile = "workers.json"
	// keptEnded is how many workers stay listed after their end.
	keptEnded = 50
)

// record is what is stored of a worker. Fields are only ever added.
type record struct {
	ID             string `json:"id"`
	Profile        string `json:"profile"`
	Provider       string `json:"provider"`
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
	State          state  `json:"state"`
	// Reason says why it is in that state, where that is not obvious.
	Reason    string          `json:"reason,omitempty"`
	CreatedAt time.Time       `json:"createdAt"`
	Machine   *worker.Machine `json:"machine,omitempty"`
	// Seed is that of the Ed25519 key that was made for it.
	Seed []byte `json:"seed,omitempty"`
	// Dir is its working folder, and Private the one for commands' verified copies.
	Dir         string `json:"dir,omitempty"`
	Private     string `json:"private,omitempty"`
	Sealed      bool   `json:"sealed,omitempty"`
	HadSessions bool   `json:"hadSessions,omitempty"`
	// Unremoved marks an orphan whose teardown failed, and is tried again.
	Unremoved bool `json:"unremoved,omitempty"`
	// Desktop is nil unless the profile asked for one when the worker was made.
	Desktop *desktop `json:"desktop,omitempty"`
}

// instance is a worker as this process knows it.
type instance struct {
	record
	// serving ends, and with it every command and stream, when the worker is to be destroyed.
	serving context.Context
	drain   context.CancelCauseFunc
	leases  sync.WaitGroup
	users   int
	usedAt  time.Time
	spare   []*link
	// dialing bounds the logins under way, since sshd drops connections beyond ten.
	dialing chan struct{}
	// starting is held while its desktop is started.
	starting sync.Mutex

	// retryAt is when an unremoved machine is next tried, retryPause after the last failure.
	retryAt    time.Time
	retryPause time.Duration
	// stranded is set while its profile is missing, once the log has said so.
	stranded bool

	// abandon and settled belong to its latest creation or teardown.
	abandon context.CancelFunc
	settled chan struct{}
}

func (k *keeper) newInstance(r record) *instance {
	w := &instance{record: r, usedAt: time.Now(), dialing: make(chan struct{}, 4)}
	w.serving, w.drain = context.WithCancelCause(k.life)
	return w
}

// load reads the records, and deals with the work that the last process left unfinished.
func (k *keeper) load() error {
	var records []record
	if err := statefile.Load(filepath.Join(k.host.DataDir(), recordsFile), &records); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range records {
		w := k.newInstance(r)
		k.workers = append(k.workers, w)
		switch r.State {
		case requested, provisioning, bootstrapping:
			w.State, w.Reason = orphaned, "the gateway or this plugin stopped while it was being made"
		case draining, destroying:
			k.beginLocked(w, func(ctx context.Context) { k.tearDown(ctx, w, destroyed, r.Reason, false) })
		}
		if w.State == orphaned {
			k.warnOfOrphan(w.record)
		}
	}
	return nil
}

func (k *keeper) warnOfOrphan(r record) {
	k.host.Log().Warn("a worker's machine may still be running; remove it with `chela workers destroy`", "worker", r.ID, "reason", r.Reason)
}

func (k *keeper) findLocked(id string) (*instance, error) {
	if i := slices.IndexFunc(k.workers, func(w *instance) bool { return w.ID == id }); i >= 0 {
		return k.workers[i], nil
	}
	return nil, fmt.Errorf("there is no worker %.80q; see `chela workers list`", id)
}

func (k *keeper) saveLocked() error {
	var records []record
	ended := 0
	for i, w := range slices.Backward(k.workers) {
		if w.State.ended() {
			w.Seed = nil
			if ended++; ended > keptEnded {
				k.workers = slices.Delete(k.workers, i, i+1)
				continue
			}
		}
		records = append(records, w.record)
	}
	slices.Reverse(records)
	// The gateway starts this plugin by itself while any machine may be running.
	live := slices.ContainsFunc(records, func(r record) bool { return !r.State.ended() })
	err := k.host.StayUp(live)
	if err == nil {
		err = statefile.Save(filepath.Join(k.host.DataDir(), recordsFile), records)
	}
	if err != nil {
		return fmt.Errorf("cannot record the workers: %w", err)
	}
	return nil
}

// update changes a record and stores it, unless the work that asks has been abandoned.
func (k *keeper) update(ctx context.Context, w *instance, change func(*record)) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	change(&w.record)
	return k.saveLocked()
}

func (k *keeper) read(w *instance) record {
	k.mu.Lock()
	defer k.mu.Unlock()
	return w.record
}

// settings are the keys of a profile's settings that mean the same for every provider.
type settings struct {
	KeyRef       string `json:"keyRef"`
	IdentityFile string `json:"identityFile"`
	Workdir      string `json:"workdir"`
	Setup        string `json:"setup"`
	BootSeconds  uint32 `json:"bootSeconds"`

	Desktop         bool   `json:"desktop"`
	DesktopSession  string `json:"desktopSession"`
	DesktopPort     uint16 `json:"desktopPort"`
	DesktopPassword string `json:"desktopPassword"`
}

func settingsOf(id string, profile hostcall.WorkerProfile) (s settings, _ error) {
	err := remote.DecodeSettings(id, profile.Settings, &s)
	return s, err
}

// currentSettings are empty for a profile that has left the config.
func currentSettings(ctx context.Context, profile string) (settings, error) {
	all, err := readWorkers(ctx)
	if err != nil {
		return settings{}, err
	}
	return settingsOf(profile, all.Profiles[profile])
}
