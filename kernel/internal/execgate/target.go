package execgate

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/execplan"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/sandbox"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

const hostExecutor = "host"

// target is where a command runs.
type target struct {
	executor string
	place    execplan.Place
	dir      string
	// env lies beneath the call's overrides.
	env     []string
	sandbox *pluginv1.Sandbox
	// elevated marks a sandboxed run's command that goes to the host.
	elevated bool
	worker   identity.Worker
}

func (t target) String() string {
	switch {
	case t.worker.ID != "":
		return "on worker " + t.worker.ID
	case t.elevated:
		return "on the host, outside the sandbox"
	case t.sandbox != nil:
		return "in the sandbox"
	}
	return "on the host"
}

// chooseTarget reports whether the command has somewhere to run.
func (d *decision) chooseTarget() bool {
	if w := sandbox.WorkerOf(d.snap, d.run); w.ID != "" {
		return d.useWorker(w)
	}
	configured, active := d.agent.Exec.Host, sandbox.Active(d.snap, d.run)
	asked := cmp.Or(d.args.Host, "auto")
	boxed := configured == "sandbox" || asked == "sandbox" || configured == "auto" && active

	wanted := *cmp.Or(d.args.Elevated, new(slices.Contains([]string{"on", "ask", "full"}, d.run.Elevated)))
	if boxed && active && wanted && asked != "sandbox" {
		err := MayElevate(d.snap, d.agent, d.run.Sender)
		// The session's level may have been set by someone else, so a sender without the right stays inside.
		if d.args.Elevated != nil && d.refused("tools.elevated", err) {
			return false
		}
		boxed, d.target.elevated = err != nil, err == nil
	}

	var err error
	switch {
	case configured == "node" || asked == "node":
		err = errors.New(`there are no nodes to run on; set host to "auto"`)
	case boxed && !active:
		err = errors.New(`host is "sandbox" but this session has none; turn on agents.defaults.sandbox.mode, or set host to "auto"`)
	case boxed && asked == "gateway":
		err = errors.New("this session is sandboxed, and host cannot move a command out; only elevated can")
	case boxed:
		err = d.useSandbox()
	default:
		d.useHost()
	}
	where := d.snap.WhereExec(d.agent.ID, "host")
	if err != nil {
		d.note("tools.exec.host", Deny, where, err.Error())
		return false
	}
	d.note("tools.exec.host", Allow, where, "it runs "+d.target.String())
	return true
}

func (d *decision) useHost() {
	path := filepath.SplitList(cmp.Or(d.snap.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"))
	path = slices.DeleteFunc(slices.Concat(d.agent.Exec.PathPrepend, path), func(dir string) bool { return !filepath.IsAbs(dir) })
	self, _ := sandbox.Executable() // Without it, chela is still known by name.
	host := &execplan.Host{Path: path, Home: d.snap.Paths.Home, Self: self, Writable: []string{filepath.Join(d.snap.Paths.State, "sandboxes")}}
	for _, agent := range d.snap.Agents {
		host.Writable = append(host.Writable, agent.Workspace)
		for _, bind := range agent.Sandbox.Docker.Binds {
			if source, _, _ := strings.Cut(strings.TrimSpace(bind), ":"); !strings.HasSuffix(bind, ":ro") {
				host.Writable = append(host.Writable, d.snap.Paths.Abs(source))
			}
		}
	}
	// A workspace that has yet to be made can still be explained.
	workspace, _ := host.Dir(d.agent.Workspace, "/")
	d.target.executor, d.target.place, d.target.dir = hostExecutor, host, cmp.Or(workspace, d.agent.Workspace)
	d.target.env = []string{"PATH=" + strings.Join(path, ":")}
}

func (d *decision) useSandbox() error {
	spec, err := sandbox.For(d.snap, d.run)
	if err != nil {
		return err
	}
	_, ownPath := d.agent.Sandbox.Docker.Env["PATH"]
	box := &execplan.Sandbox{Sealed: !spec.WritableRoot && !ownPath}
	for _, mount := range spec.Mounts {
		box.Mounts = append(box.Mounts, execplan.Mount{Source: mount.HostPath, Target: mount.Path})
	}
	d.target = target{executor: spec.Executor, place: box, dir: sandbox.Workdir, sandbox: spec.Sandbox}
	return nil
}

// MayElevate says why a sender may not move an agent's commands out of its sandbox, or returns nil.
// Being an owner is not enough, and the agent's settings only narrow the global ones.
func MayElevate(snap *config.Snapshot, agent *config.Agent, sender identity.Sender) error {
	global, own := snap.Tools.Elevated, agent.Tools.Elevated
	names := func(entry string) bool { return namesSender(entry, sender) }
	switch {
	case !global.Enabled:
		return errors.New("elevated is off: tools.elevated.enabled is false")
	case !own.Enabled:
		return fmt.Errorf("elevated is off for agent %q: its tools.elevated.enabled is false", agent.ID)
	case !slices.ContainsFunc(global.AllowFrom[sender.Channel], names):
		return fmt.Errorf("elevated needs the sender %q in tools.elevated.allowFrom.%s", sender.ID, sender.Channel)
	case own.AllowFrom != nil && !slices.ContainsFunc(own.AllowFrom[sender.Channel], names):
		return fmt.Errorf("elevated needs the sender %q in tools.elevated.allowFrom.%s of agent %q too", sender.ID, sender.Channel, agent.ID)
	}
	return nil
}

// namesSender matches a name that senders choose themselves only where the entry asks for that.
func namesSender(entry string, sender identity.Sender) bool {
	entry = strings.TrimSpace(entry)
	switch kind, value, _ := strings.Cut(entry, ":"); {
	case entry == "":
		return false
	case entry == "*" || sender.Is(entry) || entry == sender.E164:
		return true
	case value == "":
		return false
	case kind == "id" || kind == "from" || kind == "user" || kind == sender.Channel:
		return sender.Is(value)
	case kind == "e164":
		return value == sender.E164
	case kind == "username":
		return sender.Username != "" && strings.EqualFold(strings.TrimPrefix(value, "@"), strings.TrimPrefix(sender.Username, "@"))
	default:
		return kind == "name" && strings.EqualFold(value, sender.Name)
	}
}
