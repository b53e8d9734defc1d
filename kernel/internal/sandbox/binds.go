package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/pathname"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// CheckBind turns one entry of sandbox.docker.binds into a mount, or says why it is refused.
func CheckBind(snap *config.Snapshot, agent *config.Agent, bind string) (*pluginv1.Mount, error) {
	mount, err := parseBind(snap, bind)
	if err == nil {
		err = checkTarget(agent, mount.Path)
	}
	if err == nil {
		mount.HostPath, err = checkSource(snap, agent, mount.HostPath)
	}
	if err != nil {
		return nil, fmt.Errorf("sandbox.docker.binds: %q is refused: %w", bind, err)
	}
	return mount, nil
}

func parseBind(snap *config.Snapshot, bind string) (*pluginv1.Mount, error) {
	parts := strings.Split(strings.TrimSpace(bind), ":")
	if len(parts) == 2 {
		parts = append(parts, "rw")
	}
	if len(parts) != 3 || parts[2] != "ro" && parts[2] != "rw" {
		return nil, errors.New("write it as source:target:ro or source:target:rw")
	}
	if !filepath.IsAbs(parts[0]) && !strings.HasPrefix(parts[0], "~/") || !filepath.IsAbs(parts[1]) {
		return nil, errors.New("both paths must be absolute")
	}
	return &pluginv1.Mount{HostPath: snap.Paths.Abs(parts[0]), Path: filepath.Clean(parts[1]), Writable: parts[2] == "rw"}, nil
}

func checkTarget(agent *config.Agent, target string) error {
	// A command's program is found by name in the system folders, and its approved script in /run/chela.
	for _, system := range []string{"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", "/proc", "/dev", "/run/chela"} {
		if overlap(target, system) {
			return fmt.Errorf("it would replace the sandbox's own %s; choose another target", system)
		}
	}
	if (within(target, Workdir) || within(target, AgentDir)) && !agent.Sandbox.Docker.DangerouslyAllowReservedContainerTargets {
		return fmt.Errorf("%s and %s are reserved; choose another target, or set dangerouslyAllowReservedContainerTargets", Workdir, AgentDir)
	}
	return nil
}

// checkSource returns the source's real path.
func checkSource(snap *config.Snapshot, agent *config.Agent, source string) (string, error) {
	denied := []string{"/etc", "/private/etc", "/proc", "/sys", "/dev", "/root", "/boot", "/run", "/var/run"}
	for _, name := range []string{".aws", ".cargo", ".config", ".docker", ".gnupg", ".netrc", ".npm", ".ssh"} {
		denied = append(denied, filepath.Join(snap.Paths.Home, name))
	}
	resolved, workspace := pathname.Real(source), pathname.Real(agent.Workspace)
	touches := func(path string) bool { return overlap(source, path) || overlap(resolved, path) }
	denied = withRealPaths(denied)
	if i := slices.IndexFunc(denied, touches); i >= 0 {
		return "", fmt.Errorf("it would expose %s, which no sandbox may see", denied[i])
	}
	// Exact, unlike within: here a match allows.
	inWorkspace := strings.HasPrefix(resolved+"/", workspace+"/")
	for _, path := range withRealPaths(Protected(snap)) {
		aroundWorkspace := within(workspace, pathname.Real(path)) && !within(pathname.Real(path), workspace)
		if touches(path) && (!inWorkspace || !aroundWorkspace) {
			return "", fmt.Errorf("it would expose %s, which belongs to the gateway", path)
		}
	}
	if !inWorkspace && !agent.Sandbox.Docker.DangerouslyAllowExternalBindSources {
		return "", fmt.Errorf("%s is outside the agent's workspace; move it there, or set dangerouslyAllowExternalBindSources", resolved)
	}
	return resolved, nil
}

// within reports whether path is dir or lies under it. It ignores case, as some file systems do.
func within(path, dir string) bool {
	return strings.HasPrefix(strings.ToLower(path)+"/", strings.TrimSuffix(strings.ToLower(dir), "/")+"/")
}

func overlap(a, b string) bool { return within(a, b) || within(b, a) }

func withRealPaths(paths []string) []string {
	all := slices.Clone(paths)
	for _, path := range paths {
		if resolved := pathname.Real(path); resolved != path {
			all = append(all, resolved)
		}
	}
	return all
}
