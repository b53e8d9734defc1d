package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/durable"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/session"
)

// AttachedFile is the kernel's own, so that a session stays off the host while no plugin can say where it is.
const AttachedFile = "attached.json"

// WorkerOf returns the cloud worker on which a run's commands and file tools run, or the zero
// Worker. The worker takes the place of any sandbox, and may be long gone.
func WorkerOf(snap *config.Snapshot, run identity.Run) identity.Worker {
	if run.Limits.Worker.ID != "" {
		return run.Limits.Worker
	}
	var worker identity.Worker
	nearest := -1
	for key, attached := range snap.Attached {
		if (key == run.SessionKey || session.Descends(run.SessionKey, key)) && session.Depth(key) > nearest {
			worker, nearest = attached, session.Depth(key)
		}
	}
	return worker
}

// ReadAttached returns the worker of each attached session, for config.Snapshot.Attached.
func ReadAttached(paths config.Paths) (attached map[string]identity.Worker, _ error) {
	path := filepath.Join(paths.State, AttachedFile)
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &attached)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot tell which sessions are on cloud workers; repair %s, or remove it to bring them all back to this host: %w", path, err)
	}
	return attached, nil
}

// SaveAttached replaces what ReadAttached returns, whole or not at all.
func SaveAttached(paths config.Paths, attached map[string]identity.Worker) error {
	data, _ := json.Marshal(attached) // It holds only text and Booleans.
	return durable.Replace(filepath.Join(paths.State, AttachedFile), data, durable.AsBefore)
}
