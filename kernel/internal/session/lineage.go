package session

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/store"
)

// A subagent's key holds its descent, so that no record of it is needed. After the prefix come a
// digest of the key of the session at the root, and then one digest for each spawn, with dots between.
const subagentPrefix = "subagent:"

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// descent returns what follows the prefix in a subagent's key.
func descent(key string) (string, bool) {
	_, name, _ := strings.Cut(strings.TrimPrefix(key, "agent:"), ":")
	return strings.CutPrefix(name, subagentPrefix)
}

// stem returns what the descent of a session's subagents starts with.
func stem(key string) string {
	if path, ok := descent(key); ok {
		return path + "."
	}
	return digest(key) + "."
}

// SubagentKey returns the key of the subagent that a session spawns for a run.
func SubagentKey(parent, agentID, runID string) string {
	return "agent:" + agentID + ":" + subagentPrefix + stem(parent) + digest(runID)
}

// Depth counts the spawns that led to a session.
func Depth(key string) int {
	if path, ok := descent(key); ok {
		return max(1, strings.Count(path, "."))
	}
	return 0
}

// Descends reports whether a session is a subagent of another, at any depth.
func Descends(key, ancestor string) bool {
	path, ok := descent(key)
	return ok && strings.HasPrefix(path, stem(ancestor))
}

// StopSubagents is Stop for every session that descends from a key.
func (m *Manager) StopSubagents(key string, cause error) (stopped int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.stops, func(_ string, at time.Time) bool { return time.Since(at) > stopMemory })
	m.stops[key] = time.Now()
	for child, slots := range m.lanes {
		if Descends(child, key) {
			for _, slot := range slots {
				slot.cancel(cause)
			}
			stopped += len(slots)
		}
	}
	return stopped
}

// stopMemory is how long a stop waits for the subagents that a plugin has yet to resume.
const stopMemory = 5 * time.Minute

// StoppedSince reports whether a recent stop would have reached a subagent that was spawned at a
// time, had it held a slot. After a restart none does until its plugin has resumed it.
// A restore stops all that were spawned before it, since they may have finished after the backup.
func (m *Manager) StoppedSince(child string, spawned time.Time) bool {
	if at, err := m.store.Time(store.LastRestored); err == nil && spawned.Before(at) && at.Before(time.Now()) {
		return true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, at := range m.stops {
		if at.After(spawned) && time.Since(at) <= stopMemory && Descends(child, key) {
			return true
		}
	}
	return false
}
