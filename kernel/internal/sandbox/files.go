package sandbox

import (
	"os"
	"slices"
	"sync"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// Executable returns this program's path. It is read once: after an upgrade in place the system reports a path that is gone.
var Executable = sync.OnceValues(os.Executable)

// Protected returns the host paths through which an agent could reconfigure its own gate: the
// config and its secrets, the state folder, plugins that load from elsewhere, and this program.
func Protected(snap *config.Snapshot) []string {
	paths := append(snap.ProtectedFiles(), snap.Paths.State)
	for _, dir := range snap.Plugins.Load.Paths {
		// The registry refuses a plugin in a workspace, so there it is no more than a folder.
		if !slices.ContainsFunc(snap.Agents, func(a *config.Agent) bool { return within(dir, a.Workspace) }) {
			paths = append(paths, dir)
		}
	}
	if self, err := Executable(); err == nil {
		paths = append(paths, self)
	}
	return paths
}

// FileScope returns what a run's file tools may touch. Outside a sandbox it reads no file.
func FileScope(snap *config.Snapshot, run identity.Run) (*pluginv1.FileScope, error) {
	agent, err := agentOf(snap, run)
	if err != nil {
		return nil, err
	}
	if w := WorkerOf(snap, run); w.ID != "" {
		return &pluginv1.FileScope{Dir: w.Dir, Confined: true, Worker: w.ID}, nil
	}
	if !Active(snap, run) {
		return &pluginv1.FileScope{
			Dir: agent.Workspace, Confined: agent.WorkspaceOnly, Protected: Protected(snap),
			Mounts: []*pluginv1.Mount{{HostPath: agent.Workspace, Path: agent.Workspace, Writable: true}},
		}, nil
	}
	spec, err := For(snap, run)
	if err != nil {
		return nil, err
	}
	scope := &pluginv1.FileScope{Dir: Workdir, Confined: true, Protected: spec.Hidden}
	for _, mount := range spec.Mounts {
		if !agent.WorkspaceOnly || within(mount.Path, Workdir) || within(mount.Path, AgentDir) {
			scope.Mounts = append(scope.Mounts, mount)
		}
	}
	return scope, nil
}
