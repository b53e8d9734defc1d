package session

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/store"
)

// graceTime keeps a transcript whose turn a plugin may yet resume, or ask for the result of.
const graceTime = time.Hour

// Retention says which transcripts go. A limit of zero is none.
type Retention struct {
	// The ages are for sessions that no person talks in, for the past runs of isolated jobs, and for
	// conversations that have ended.
	MachineAge, JobRunAge, EndedAge time.Duration
	MaxMachineSessions              int
	// Past MaxBytes, transcripts go until the rest take TargetBytes.
	MaxBytes, TargetBytes int64
}

// RetentionOf reads the config.
func RetentionOf(snap *config.Snapshot) Retention {
	m := snap.Session.Maintenance
	r := Retention{m.PruneAfter.Duration(), snap.Cron.SessionRetention.Duration(), m.ResetArchiveRetention.Duration(), m.MaxEntries, m.MaxDiskBytes.Bytes(), m.HighWaterBytes.Bytes()}
	if r.TargetBytes == 0 || r.TargetBytes > r.MaxBytes {
		r.TargetBytes = r.MaxBytes / 5 * 4
	}
	return r
}

// Surplus is a transcript that retention would delete.
type Surplus struct {
	store.Transcript
	// Rule is the config key that it falls under.
	Rule string
}

// machineKind says whose session a key is, or returns "" for a person's.
func machineKind(key string) string {
	if parts := strings.SplitN(key, ":", 4); len(parts) == 4 {
		switch kind := parts[2]; kind {
		case "subagent", "cron", "heartbeat", "openai":
			return kind
		}
	}
	return ""
}

// FindSurplus lists what a retention does not keep, which is never a conversation that goes on. If
// what stays is still over the limit, it says by how many bytes.
func FindSurplus(ctx context.Context, db *store.Store, r Retention, now time.Time) (surplus []Surplus, excess int64, _ error) {
	transcripts, err := db.Transcripts(ctx)
	if err != nil {
		return nil, 0, err
	}
	machines := 0
	for _, t := range transcripts {
		if machineKind(t.Key) != "" {
			machines++
		}
	}
	var kept []store.Transcript
	for _, t := range transcripts {
		if rule := r.ruleAgainst(t, now, machines); rule == "" {
			kept = append(kept, t)
		} else if surplus = append(surplus, Surplus{t, rule}); machineKind(t.Key) != "" {
			machines--
		}
	}
	// A transcript takes room twice: in the database, and in its mirror.
	if used, err := db.UsedBytes(); err != nil || r.MaxBytes == 0 || 2*used <= r.MaxBytes {
		return surplus, 0, err
	}
	sizes, total := make([]int64, len(kept)), int64(0)
	for i, t := range kept {
		size, err := db.TranscriptBytes(t.ID)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, 0, err
		}
		sizes[i], total = 2*size, total+2*size
	}
	if total <= r.MaxBytes {
		return surplus, 0, nil
	}
	for _, machine := range []bool{true, false} {
		for i, t := range kept {
			if total > r.TargetBytes && machine == (machineKind(t.Key) != "") && disposable(t, now) {
				surplus, total = append(surplus, Surplus{t, "maxDiskBytes"}), total-sizes[i]
			}
		}
	}
	return surplus, max(0, total-r.MaxBytes), nil
}

func disposable(t store.Transcript, now time.Time) bool {
	return t.Ended || machineKind(t.Key) != "" && now.Sub(t.UsedAt).Abs() > graceTime
}

func (r Retention) ruleAgainst(t store.Transcript, now time.Time, machines int) string {
	older := func(limit time.Duration) bool { return limit > 0 && now.Sub(t.UsedAt) > limit }
	switch kind := machineKind(t.Key); {
	case !disposable(t, now):
	case kind == "" && older(r.EndedAge):
		return "resetArchiveRetention"
	case kind == "":
	case t.Ended && (kind == "cron" || kind == "heartbeat") && older(r.JobRunAge):
		return "cron.sessionRetention"
	case older(r.MachineAge):
		return "pruneAfter"
	case r.MaxMachineSessions > 0 && machines > r.MaxMachineSessions:
		return "maxEntries"
	}
	return ""
}

// Discard deletes a transcript and its mirror, unless it is in use or has been since it was listed.
// Free is called while its key is held, if no session has that key afterwards.
func (m *Manager) Discard(ctx context.Context, t store.Transcript, free func()) (discarded bool, _ error) {
	if !t.Ended {
		slot, err := m.Reserve(ctx, t.Key)
		if err != nil {
			return false, err
		}
		defer slot.Release()
		if m.Queued(t.Key) > 1 || slot.Wait() != nil {
			return false, nil
		}
		if now, err := m.store.SessionByKey(t.Key); err != nil || now.ID != t.ID || !now.UpdatedAt.Equal(t.UsedAt) {
			return false, nil
		}
		m.takeIdle(t.Key)
		defer free()
	}
	// The mirror goes first: one that a crash left without its session would stay for ever.
	mirror := MirrorPath(m.stateDir, store.Session{ID: t.ID, AgentID: t.AgentID})
	for _, path := range []string{mirror, mirror + ".tmp"} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
	}
	err := m.store.Write(store.DeleteSession(t.ID))
	return err == nil, err
}
