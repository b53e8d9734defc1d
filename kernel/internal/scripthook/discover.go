package scripthook

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/pathname"
)

// Status says whether a hook runs.
type Status string

// A hook that is not Ready has a Reason.
const (
	Ready    Status = "ready"
	Disabled Status = "disabled"
	// Changed is a workspace hook whose files are not those that the operator enabled.
	Changed Status = "changed"
	// Refused is a hook that could not work even if it were enabled.
	Refused Status = "refused"
)

// Hook is one folder with a HOOK.md.
type Hook struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Events      []string `json:"events"`
	Dir         string   `json:"dir"`
	// Key names its entry in hooks.internal.entries.
	Key string `json:"key"`
	// InWorkspace marks a hook that an agent could edit. Digest is then that of its files now.
	InWorkspace bool   `json:"inWorkspace"`
	Digest      string `json:"digest,omitempty"`
	Status      Status `json:"status"`
	Reason      string `json:"reason,omitempty"`

	handler string
	timeout time.Duration
	env     []string
	// files are the bytes behind Digest, and are what runs.
	files []file
}

// Discover returns the hooks of the state folder and then of each workspace, whatever their status.
// It runs nothing.
func Discover(snap *config.Snapshot) []*Hook {
	var workspaces []string
	for _, agent := range snap.Agents {
		if dir := resolved(agent.Workspace); !slices.Contains(workspaces, dir) {
			workspaces = append(workspaces, dir)
		}
	}
	managed := filepath.Join(resolved(snap.Paths.State), "hooks")
	// agentWritable follows links, since one from the state folder can lead into a workspace.
	agentWritable := func(path string) bool {
		path = resolved(path)
		return !pathname.Contains(managed, path) && slices.ContainsFunc(workspaces, func(dir string) bool { return pathname.Contains(dir, path) })
	}

	roots := []string{managed}
	for _, dir := range workspaces {
		if root := filepath.Join(dir, "hooks"); root != managed {
			roots = append(roots, root)
		}
	}
	var hooks []*Hook
	claimed := map[string]*Hook{}
	for _, root := range roots {
		for _, dir := range hookDirs(root) {
			h := &Hook{Name: filepath.Base(dir), Key: filepath.Base(dir), Dir: dir, InWorkspace: root != managed || agentWritable(dir)}
			err := h.load(snap)
			switch first := claimed[h.Key]; {
			case err != nil:
				h.Status, h.Reason = Refused, err.Error()
			case !h.InWorkspace && agentWritable(filepath.Join(dir, h.handler)):
				h.Status, h.Reason = Refused, h.handler+" is a link into a workspace, where an agent could edit it; copy the file here instead"
			case first != nil:
				h.Status, h.Reason = Refused, "the hook in "+first.Dir+" has the same name; rename one of them"
			default:
				h.Status, h.Reason = h.enablement(snap.Hooks.Internal)
			}
			// A workspace hook claims its name only once pinned, so that an agent cannot displace another.
			if claimed[h.Key] == nil && (!h.InWorkspace || h.Status == Ready) {
				claimed[h.Key] = h
			}
			if h.Status != Ready {
				h.files = nil
			}
			hooks = append(hooks, h)
		}
	}
	return hooks
}

func hookDirs(root string) (dirs []string) {
	// Opening a named pipe that an agent left in the folder's place would block.
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil
	}
	entries, _ := os.ReadDir(root) // A folder that cannot be listed has no hooks; Apply reports those that are missed.
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		if _, err := os.Lstat(filepath.Join(dir, manifestName)); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

func (h *Hook) load(snap *config.Snapshot) error {
	read := readHead
	if h.InWorkspace {
		read = readAll
	}
	files, err := read(h.Dir)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(files, func(f file) bool { return f.path == manifestName })
	if i < 0 {
		return errors.New(manifestName + " is not a file")
	}
	m, err := parseManifest(files[i].data)
	if err != nil {
		return fmt.Errorf("%s: %w", manifestName, err)
	}
	spec := m.Metadata.Spec
	h.Name, h.Description, h.Events = cmp.Or(m.Name, h.Name), m.Description, spec.Events
	h.Key = cmp.Or(spec.HookKey, h.Name)
	h.timeout = cmp.Or(time.Duration(spec.TimeoutSeconds*float64(time.Second)), defaultTimeout)
	if h.InWorkspace {
		h.files, h.Digest = files, digest(files)
	}
	if err := spec.check(); err != nil {
		return err
	}
	if h.handler, err = findHandler(files); err != nil {
		return err
	}
	return h.meetRequirements(snap, spec)
}

// meetRequirements also builds the hook's environment, which has no more of the gateway's than it names.
func (h *Hook) meetRequirements(snap *config.Snapshot, spec spec) error {
	if len(spec.OS) > 0 && !slices.Contains(spec.OS, runtime.GOOS) {
		return fmt.Errorf("it is for %s, and this is %s", strings.Join(spec.OS, " or "), runtime.GOOS)
	}
	own := snap.Hooks.Internal.Entries[h.Key].Env
	h.env = []string{"HOME=" + snap.Paths.Home, "CHELA_STATE_DIR=" + snap.Paths.State}
	for _, name := range []string{"PATH", "LANG", "LC_ALL", "TZ", "TMPDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			h.env = append(h.env, name+"="+value)
		}
	}
	var unmet []error
	for _, name := range spec.Requires.Env {
		if value := snap.Getenv(name); value != "" {
			h.env = append(h.env, name+"="+value)
		} else if own[name] == "" {
			unmet = append(unmet, fmt.Errorf("it needs %s; set that in hooks.internal.entries.%s.env", name, h.Key))
		}
	}
	for name, value := range own {
		h.env = append(h.env, name+"="+value)
	}
	installed := func(name string) bool { _, err := exec.LookPath(name); return err == nil }
	for _, name := range spec.Requires.Bins {
		if !installed(name) {
			unmet = append(unmet, fmt.Errorf("it needs %s, which is not on PATH", name))
		}
	}
	if names := spec.Requires.AnyBins; len(names) > 0 && !slices.ContainsFunc(names, installed) {
		unmet = append(unmet, fmt.Errorf("it needs one of %s, and none is on PATH", strings.Join(names, ", ")))
	}
	for _, key := range spec.Requires.Config {
		if key != "workspace.dir" && snap.Where(strings.Split(key, ".")...).IsZero() {
			unmet = append(unmet, fmt.Errorf("it needs the config key %s", key))
		}
	}
	if spec.Always || len(unmet) == 0 {
		return nil
	}
	return unmet[0]
}

func (h *Hook) enablement(settings config.InternalHooks) (Status, string) {
	entry := settings.Entries[h.Key]
	switch {
	case entry.Enabled != nil && !*entry.Enabled:
		return Disabled, "hooks.internal.entries." + h.Key + ".enabled is false"
	case h.InWorkspace && entry.Enabled == nil:
		return Disabled, "it is in a workspace; read it, then run: chela hooks enable " + h.Key
	case !settings.Enabled:
		return Disabled, "hooks.internal.enabled is not true"
	case h.InWorkspace && entry.Digest != h.Digest:
		return Changed, "its files do not match the digest in the config; read them, then run: chela hooks enable " + h.Key
	}
	return Ready, ""
}

func isHandlerName(name string) bool {
	base, _, _ := strings.Cut(name, ".")
	return (base == "handler" || base == "index") && !strings.ContainsAny(name, "/~")
}

func findHandler(files []file) (string, error) {
	var runnable []string
	problem := errors.New("it has no handler; add an executable file named handler, or handler.sh, handler.py and so on")
	for _, f := range files {
		if !isHandlerName(f.path) {
			continue
		}
		head := string(f.data[:min(len(f.data), 512)])
		line, _, _ := strings.Cut(head, "\n")
		script := strings.HasPrefix(head, "#!")
		switch ext := filepath.Ext(f.path); {
		case !script && (ext == ".js" || ext == ".ts"):
			problem = fmt.Errorf("%s is a module, and hooks here are programs; give it a #! line and have it read the event from stdin", f.path)
		case !script && !strings.Contains(head, "\x00"):
			problem = fmt.Errorf("%s must start with a #! line, with no byte order mark before it", f.path)
		case script && strings.HasSuffix(line, "\r"):
			problem = fmt.Errorf("%s has CRLF line endings, which the system cannot run; save it with LF", f.path)
		case !f.executable:
			problem = fmt.Errorf("%s is not executable; run chmod +x on it", f.path)
		default:
			runnable = append(runnable, f.path)
		}
	}
	switch len(runnable) {
	case 0:
		return "", problem
	case 1:
		return runnable[0], nil
	}
	return "", fmt.Errorf("it has more than one handler (%s); keep one", strings.Join(runnable, ", "))
}

func isExecutable(mode fs.FileMode) bool { return mode&0o111 != 0 }
