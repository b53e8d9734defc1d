// Package sandbox decides what a run's tools may reach: whether the run is sandboxed, what its
// sandbox holds, and which files are out of bounds either way. Plugins enforce the answers.
// A sandbox that cannot be had exactly as configured is an error, never a weaker sandbox.
package sandbox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/pathname"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// Where a sandbox shows its folders.
const (
	// Workdir is the default working folder: the workspace under "rw", else a scratch folder.
	Workdir = "/workspace"
	// AgentDir is the workspace under "ro".
	AgentDir = "/agent"
)

const bubblewrap = "bubblewrap"

// Active reports whether the run's tools are kept off the host, in a sandbox or on a cloud worker.
// Those of an agent that the config lacks are.
func Active(snap *config.Snapshot, run identity.Run) bool {
	agent, ok := snap.Agent(run.AgentID)
	if !ok || run.Limits.Sandboxed || WorkerOf(snap, run).ID != "" {
		return true
	}
	if agent.Sandbox.Mode == "non-main" {
		return run.SessionKey != "agent:"+agent.ID+":main"
	}
	return agent.Sandbox.Mode != "off"
}

// Spec is one run's sandbox.
type Spec struct {
	// Executor names the executor that provides it.
	Executor string
	*pluginv1.Sandbox
}

// For returns the sandbox of a run for which Active holds, and creates its folders. A run on a worker has none.
func For(snap *config.Snapshot, run identity.Run) (*Spec, error) {
	agent, err := agentOf(snap, run)
	if err != nil {
		return nil, err
	}
	if w := WorkerOf(snap, run); w.ID != "" {
		return nil, fmt.Errorf("this session is on worker %s, and has no sandbox on this host", w.ID)
	}
	spec, err := build(snap, agent, run)
	if err != nil {
		return nil, fmt.Errorf("the sandbox of agent %q is unavailable: %w", agent.ID, err)
	}
	return spec, nil
}

func agentOf(snap *config.Snapshot, run identity.Run) (*config.Agent, error) {
	agent, ok := snap.Agent(run.AgentID)
	if !ok {
		return nil, fmt.Errorf("the config has no agent %q", run.AgentID)
	}
	return agent, nil
}

func build(snap *config.Snapshot, agent *config.Agent, run identity.Run) (*Spec, error) {
	docker := agent.Sandbox.Docker
	if err := CheckNetwork(docker.Network); err != nil {
		return nil, err
	}
	executor, runtime, err := Backend(snap, agent)
	if err != nil {
		return nil, err
	}
	mounts, err := mountsOf(snap, agent, run)
	if err != nil {
		return nil, err
	}
	var env []string
	for _, name := range slices.Sorted(maps.Keys(docker.Env)) {
		env = append(env, name+"="+docker.Env[name])
	}
	return &Spec{Executor: executor, Sandbox: &pluginv1.Sandbox{
		Runtime: runtime, Mounts: mounts, Hidden: Protected(snap), Network: cmp.Or(docker.Network, "none"), Env: env,
		Image: docker.Image, WritableRoot: !docker.ReadOnlyRoot, CapDrop: docker.CapDrop, User: docker.User,
		PidsLimit: int64(docker.PidsLimit), Memory: docker.Memory, Cpus: docker.CPUs,
	}}, nil
}

// Backend returns the executor that sandboxes an agent, and the path of the program behind it.
func Backend(snap *config.Snapshot, agent *config.Agent) (executor, runtime string, err error) {
	executor = strings.ToLower(agent.Sandbox.Backend)
	switch executor {
	case "":
		if runtime = lookPath(snap, "docker"); runtime != "" {
			return "docker", runtime, nil
		}
		if executor, runtime = bubblewrap, lookPath(snap, "bwrap"); runtime == "" {
			return "", "", errors.New("neither docker nor bwrap is on the gateway's PATH; install Docker or bubblewrap")
		}
	case bubblewrap:
		runtime = lookPath(snap, "bwrap")
	case "docker", "podman":
		runtime = lookPath(snap, executor)
	default:
		return "", "", fmt.Errorf(`there is no backend %q; set sandbox.backend to "bubblewrap", "docker" or "podman"`, executor)
	}
	if runtime == "" {
		return "", "", fmt.Errorf("%s is not on the gateway's PATH; install it, or change sandbox.backend", executor)
	}
	if d := agent.Sandbox.Docker; executor == bubblewrap {
		if cmp.Or(d.Network, "none") != "none" {
			return "", "", fmt.Errorf(`bubblewrap cannot give network %q without exposing the host's own; set sandbox.docker.network to "none", or use docker or podman`, d.Network)
		}
		if d.PidsLimit > 0 || d.Memory != "" || d.CPUs > 0 {
			return "", "", errors.New("bubblewrap cannot enforce sandbox.docker.pidsLimit, memory or cpus; remove them, or use docker or podman")
		}
	}
	return executor, runtime, nil
}

func lookPath(snap *config.Snapshot, program string) string {
	for _, dir := range filepath.SplitList(snap.Getenv("PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		path := filepath.Join(dir, program)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// CheckNetwork refuses a network mode that joins the host's namespace or another container's.
func CheckNetwork(network string) error {
	mode := strings.ToLower(strings.TrimSpace(network))
	// A name has none of these marks. They introduce container:ID, ns:PATH and options such as name=host.
	if mode == "host" || strings.ContainsAny(mode, ":=,") {
		return fmt.Errorf(`sandbox.docker.network %q would reach outside the sandbox; use "none", "bridge" or the name of a network`, network)
	}
	return nil
}

func mountsOf(snap *config.Snapshot, agent *config.Agent, run identity.Run) ([]*pluginv1.Mount, error) {
	scratch := filepath.Join(snap.Paths.State, "sandboxes", scopeKey(agent, run))
	work := &pluginv1.Mount{HostPath: filepath.Join(scratch, "workspace"), Path: Workdir, Writable: true}
	mounts := []*pluginv1.Mount{work, {HostPath: filepath.Join(scratch, "tmp"), Path: "/tmp", Writable: true}}
	switch agent.Sandbox.WorkspaceAccess {
	case "rw":
		work.HostPath = agent.Workspace
	case "ro":
		mounts = append(mounts, &pluginv1.Mount{HostPath: agent.Workspace, Path: AgentDir})
	}
	protected := withRealPaths(Protected(snap))
	for _, mount := range mounts {
		if err := os.MkdirAll(mount.HostPath, 0o700); err != nil {
			return nil, err
		}
		mount.HostPath = pathname.Real(mount.HostPath)
		for _, path := range protected {
			if within(path, mount.HostPath) {
				return nil, fmt.Errorf("%s holds %s, which belongs to the gateway; give the agent a workspace of its own", mount.HostPath, path)
			}
		}
	}
	for _, bind := range agent.Sandbox.Docker.Binds {
		mount, err := CheckBind(snap, agent, bind)
		if err != nil {
			return nil, err
		}
		mounts = slices.DeleteFunc(mounts, func(m *pluginv1.Mount) bool { return m.Path == mount.Path })
		mounts = append(mounts, mount)
	}
	slices.SortFunc(mounts, func(a, b *pluginv1.Mount) int { return cmp.Compare(a.Path, b.Path) })
	return mounts, nil
}

// scopeKey names the scratch folder. Runs with the same key see each other's files.
func scopeKey(agent *config.Agent, run identity.Run) string {
	switch agent.Sandbox.Scope {
	case "shared":
		return "shared"
	case "session":
		sum := sha256.Sum256([]byte(run.SessionKey))
		return fmt.Sprintf("session-%s-%x", agent.ID, sum[:12])
	}
	return "agent-" + agent.ID
}
