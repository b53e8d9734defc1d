package environments

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/method"
)

const (
	idPrefix = "chela-"
	idLength = len(idPrefix) + 8
	// maxOrphans bounds what a provider's list can add to the records.
	maxOrphans = 1000
)

func isID(text string) bool {
	return len(text) == idLength && strings.HasPrefix(text, idPrefix) && strings.Trim(text[len(idPrefix):], "abcdefghijklmnopqrstuvwxyz234567") == ""
}

// summary is a worker as clients see it.
type summary struct {
	ID     string `json:"id"`
	Type   string `json:"type"`
	Status string `json:"status"`
	Worker detail `json:"worker"`
}

type detail struct {
	ProfileID  string   `json:"profileId"`
	ProviderID string   `json:"providerId"`
	State      state    `json:"state"`
	Reason     string   `json:"reason,omitempty"`
	AgeMs      int64    `json:"ageMs"`
	IdleMs     int64    `json:"idleMs,omitempty"`
	Sessions   []string `json:"attachedSessionKeys"`
	Desktop    bool     `json:"desktop"`
	Address    string   `json:"address,omitempty"`
	Workdir    string   `json:"workdir,omitempty"`
	Sealed     bool     `json:"sealed"`
	// Unreachable says why a probe failed.
	Unreachable string `json:"unreachable,omitempty"`
}

func (w *instance) summaryLocked(all hostcall.Workers) summary {
	s := summary{ID: w.ID, Type: "worker", Worker: detail{
		ProfileID: w.Profile, ProviderID: w.Provider, State: w.State, Reason: w.Reason, AgeMs: time.Since(w.CreatedAt).Milliseconds(),
		Sessions: []string{}, Desktop: w.Desktop != nil, Workdir: w.Dir, Sealed: w.Sealed,
	}}
	for _, key := range slices.Sorted(maps.Keys(all.Attached)) {
		if all.Attached[key] == w.ID {
			s.Worker.Sessions = append(s.Worker.Sessions, key)
		}
	}
	if w.Machine != nil {
		s.Worker.Address = w.Machine.User + "@" + w.address()
	}
	switch w.State {
	case requested, provisioning, bootstrapping:
		s.Status = "starting"
	case draining, destroying:
		s.Status = "stopping"
	case failed, orphaned:
		if s.Status = "error"; w.Unremoved {
			s.Worker.Reason += "; the gateway keeps trying"
		}
	case destroyed:
		s.Status = "unavailable"
	case ready:
		if s.Status = "available"; len(s.Worker.Sessions) > 0 {
			s.Worker.State = "attached"
		} else if w.HadSessions {
			s.Worker.State = "idle"
		}
		if _, known := all.Profiles[w.Profile]; !known {
			s.Worker.Reason = strandedNote
		}
		if w.users == 0 {
			s.Worker.IdleMs = time.Since(w.usedAt).Milliseconds()
		}
	}
	return s
}

type profileSummary struct {
	ID         string `json:"id"`
	ProviderID string `json:"providerId"`
}

type inventory struct {
	Environments []summary        `json:"environments"`
	Profiles     []profileSummary `json:"profiles"`
	// Problems names the profiles that a sweep could not look through.
	Problems []string `json:"problems,omitempty"`
}

func (k *keeper) list(ctx context.Context, _ *method.Call, _ struct{}) (inventory, error) {
	all, err := readWorkers(ctx)
	listed := inventory{Environments: []summary{}, Profiles: []profileSummary{}}
	for _, id := range slices.Sorted(maps.Keys(all.Profiles)) {
		listed.Profiles = append(listed.Profiles, profileSummary{id, all.Profiles[id].Provider})
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, w := range k.workers {
		listed.Environments = append(listed.Environments, w.summaryLocked(all))
	}
	// A session can outlast its worker's record.
	for _, id := range slices.Compact(slices.Sorted(maps.Values(all.Attached))) {
		if _, missing := k.findLocked(id); missing != nil {
			gone := instance{record: record{ID: id, State: destroyed, CreatedAt: time.Now()}}
			listed.Environments = append(listed.Environments, gone.summaryLocked(all))
		}
	}
	return listed, err
}

// withWorker calls change with the lock held, and returns the worker as it then is.
func (k *keeper) withWorker(ctx context.Context, id string, change func(*instance) error) (summary, error) {
	all, err := readWorkers(ctx)
	if err != nil {
		return summary{}, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	w, err := k.findLocked(id)
	if err == nil {
		err = change(w)
	}
	if err != nil {
		return summary{}, err
	}
	return w.summaryLocked(all), nil
}

type statusParams struct {
	ID string `json:"environmentId"`
	// Probe also signs in to a worker that is ready, which does not count as use.
	Probe bool `json:"probe"`
}

func (k *keeper) status(ctx context.Context, _ *method.Call, p statusParams) (summary, error) {
	var found *instance
	s, err := k.withWorker(ctx, p.ID, func(w *instance) error { found = w; return nil })
	if err != nil || !p.Probe || s.Status != "available" {
		return s, err
	}
	if l, err := k.dial(ctx, found); err != nil {
		s.Status, s.Worker.Unreachable = "unavailable", err.Error()
	} else {
		l.Close()
	}
	return s, nil
}

type createParams struct {
	Profile        string `json:"profileId"`
	IdempotencyKey string `json:"idempotencyKey"`
}

// create returns once the worker is recorded, and goes on without its caller.
func (k *keeper) create(ctx context.Context, _ *method.Call, p createParams) (summary, error) {
	all, err := readWorkers(ctx)
	if err != nil {
		return summary{}, err
	}
	profile, known := all.Profiles[p.Profile]
	s, err := settingsOf(p.Profile, profile)
	if err == nil {
		_, err = s.keys()
	}
	switch {
	case !known:
		return summary{}, fmt.Errorf("there is no profile %.80q in cloudWorkers.profiles, which has %q", p.Profile, slices.Sorted(maps.Keys(all.Profiles)))
	case !profile.Available:
		return summary{}, fmt.Errorf(`no enabled plugin is the worker provider %q; Chela has "ssh" and "command", and see `+"`chela plugins list`", profile.Provider)
	case len(p.IdempotencyKey) > 200:
		return summary{}, errors.New("idempotencyKey is longer than the limit of 200 bytes")
	case err != nil:
		return summary{}, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	live := 0
	for _, w := range k.workers {
		if w.Profile == p.Profile && p.IdempotencyKey != "" && w.IdempotencyKey == p.IdempotencyKey {
			return w.summaryLocked(all), nil
		}
		if w.Profile == p.Profile && !w.State.ended() {
			live++
		}
	}
	if live >= profile.MaxWorkers {
		return summary{}, fmt.Errorf("profile %q has reached its maxWorkers of %d, which counts orphans; destroy one first", p.Profile, profile.MaxWorkers)
	}
	w := k.newInstance(record{
		ID: (idPrefix + strings.ToLower(rand.Text()))[:idLength], Profile: p.Profile, Provider: profile.Provider, IdempotencyKey: p.IdempotencyKey,
		State: requested, CreatedAt: time.Now(), Seed: make([]byte, ed25519.SeedSize),
	})
	rand.Read(w.Seed)
	if s.Desktop {
		w.Desktop = &desktop{Port: s.DesktopPort, Session: s.DesktopSession}
	}
	k.workers = append(k.workers, w)
	if err := k.saveLocked(); err != nil {
		k.workers = k.workers[:len(k.workers)-1]
		return summary{}, err
	}
	k.beginLocked(w, func(ctx context.Context) { k.provision(ctx, w, s) })
	return w.summaryLocked(all), nil
}

type destroyParams struct {
	ID string `json:"environmentId"`
	// Force ends the worker even if its provider cannot remove the machine.
	Force bool `json:"force"`
}

func (k *keeper) destroy(ctx context.Context, _ *method.Call, p destroyParams) (summary, error) {
	return k.withWorker(ctx, p.ID, func(w *instance) error {
		if w.State.ended() || !p.Force && (w.State == draining || w.State == destroying) {
			return nil
		}
		return k.retireLocked(w, "", p.Force)
	})
}

type attachParams struct {
	ID         string `json:"environmentId"`
	AgentID    string `json:"agentId"`
	SessionKey string `json:"sessionKey"`
}

type moved struct {
	SessionKey string `json:"sessionKey"`
	ID         string `json:"environmentId,omitempty"`
}

func (k *keeper) attach(ctx context.Context, call *method.Call, p attachParams) (moved, error) {
	attachment := hostcall.Attachment{AgentID: p.AgentID, SessionKey: p.SessionKey, Worker: p.ID}
	var found *instance
	_, err := k.withWorker(ctx, p.ID, func(w *instance) error {
		if w.State != ready {
			return fmt.Errorf("worker %s is %s, and only one that is ready takes sessions", w.ID, w.State)
		}
		found, attachment.Dir, attachment.Sealed, w.usedAt = w, w.Dir, w.Sealed, time.Now()
		return nil
	})
	if err != nil {
		return moved{}, err
	}
	attachment, err = hostcall.AttachWorker.Call(ctx, call.Authority, attachment)
	if err != nil {
		return moved{}, err
	}
	_ = k.update(k.life, found, func(r *record) { r.HadSessions = true }) // It only chooses a word in the list.
	return moved{attachment.SessionKey, p.ID}, nil
}

func (k *keeper) detach(ctx context.Context, call *method.Call, p attachParams) (moved, error) {
	done, err := hostcall.AttachWorker.Call(ctx, call.Authority, hostcall.Attachment{AgentID: p.AgentID, SessionKey: p.SessionKey})
	return moved{SessionKey: done.SessionKey}, err
}

// sweep asks each provider for its machines, and records as orphans those that should not exist.
func (k *keeper) sweep(ctx context.Context, call *method.Call, _ struct{}) (inventory, error) {
	all, err := readWorkers(ctx)
	if err != nil {
		return inventory{}, err
	}
	var problems []string
	for _, profile := range slices.Sorted(maps.Keys(all.Profiles)) {
		if err := k.sweepProfile(ctx, profile, all.Profiles[profile].Provider); err != nil {
			problems = append(problems, fmt.Sprintf("profile %q: %v", profile, err))
		}
	}
	listed, err := k.list(ctx, call, struct{}{})
	listed.Problems = problems
	return listed, err
}

func (k *keeper) sweepProfile(ctx context.Context, profile, provider string) error {
	// A worker that ends while the list is being made is rightly in it.
	live := map[string]bool{}
	k.mu.Lock()
	for _, w := range k.workers {
		live[w.ID] = !w.State.ended()
	}
	k.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, providerPatience)
	defer cancel()
	machines, err := hostcall.ListMachines.Call(ctx, "", hostcall.MachineRequest{Profile: profile})
	if err != nil {
		return err
	}
	// The account may hold machines that are no gateway's.
	ids := slices.DeleteFunc(machines.IDs, func(id string) bool { return !isID(id) || live[id] })
	if len(ids) > maxOrphans {
		return fmt.Errorf("its provider lists more than the limit of %d unknown workers", maxOrphans)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, id := range ids {
		w, unknown := k.findLocked(id)
		switch {
		case unknown != nil:
			k.workers = append(k.workers, k.newInstance(record{
				ID: id, Profile: profile, Provider: provider, State: orphaned, CreatedAt: time.Now(), Reason: "its provider lists it, and this gateway has no record of it",
			}))
		case w.State.ended():
			w.State, w.Private, w.Reason = orphaned, "", "its provider still lists it, after its end"
		}
	}
	return k.saveLocked()
}
