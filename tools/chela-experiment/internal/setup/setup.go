// Package setup turns an agent's folder into the state folder of one gateway: a copy, with the config
// tied to the run's room and confined. It never writes to the author's files, and it leaves the reading,
// editing and judging of a config to chela itself.
package setup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

const (
	workspaceDir = "workspace"
	envFile      = ".env"
)

// Confinement says what keeps an agent from the host.
type Confinement string

// The confinements. Under the last two, an agent's config stands as written.
const (
	Sandboxed Confinement = "sandbox"
	NoExec    Confinement = "no-exec"
	Container Confinement = "container"
	Host      Confinement = "none"
)

// OnHost returns the confinement that this machine can give.
func OnHost(ctx context.Context) Confinement {
	if exec.CommandContext(ctx, "bwrap", "--unshare-all", "--unshare-user", "--disable-userns", "--ro-bind", "/", "/", "true").Run() != nil {
		return NoExec
	}
	return Sandboxed
}

// Agent is one agent of a run.
type Agent struct {
	// Chela is the program's path.
	Chela      string
	Experiment experiment.Experiment
	Name       string
	Roster     []string
	// Dir is the state folder to make, and Room the alias of the run's room.
	Dir, Room   string
	Confinement Confinement
	MaxCost     float64

	// Prepare fills these. Variables are those of the environment that the config uses.
	Warnings, Variables []string
}

// Workspace is the agent's own copy.
func (a *Agent) Workspace() string { return filepath.Join(a.Dir, workspaceDir) }

func (a *Agent) source() string { return a.Experiment.AgentDir(a.Name) }

func (a *Agent) sourceConfig() string { return filepath.Join(a.source(), experiment.ConfigFile) }

// Paths returns the variables that point chela at the state folder.
func (a *Agent) Paths() map[string]string {
	return map[string]string{
		"CHELA_STATE_DIR": a.Dir, "CHELA_CONFIG_PATH": filepath.Join(a.Dir, experiment.ConfigFile),
		// An include from elsewhere would be edited in place.
		"CHELA_INCLUDE_ROOTS": a.Dir,
	}
}

// Environ returns this process's environment, less what belongs to the user's own gateway and Matrix logins.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasSuffix(name, "_MATRIX_PASSWORD") || strings.HasSuffix(name, "_MATRIX_TOKEN") || slices.ContainsFunc(
			[]string{"MATRIX_", "CHELA_GATEWAY_", "OPENCLAW_GATEWAY_", "CHELA_EXPERIMENT_"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
}

// Prepare makes the state folder. Its error names the author's file, and what to change there.
func (a *Agent) Prepare(ctx context.Context) error {
	if _, err := os.Stat(a.sourceConfig()); err != nil {
		return experiment.Broken.Errorf("the agent %s has no config: %w", a.Name, err)
	}
	root, err := filepath.EvalSymlinks(filepath.Dir(a.Experiment.Dir))
	if err != nil {
		return err
	}
	// The experiment's own folder may be a link to anywhere.
	if dir, err := filepath.EvalSymlinks(a.Experiment.Dir); err == nil && !strings.HasPrefix(dir, root+"/") {
		root = dir
	}
	c := copier{root: root, room: a.Room}
	if err := c.copy(a.source(), a.Dir, false, nil); err != nil {
		return err
	}
	a.Variables = c.variables
	if err := cmp.Or(os.MkdirAll(a.Workspace(), 0o700), a.writeEnv()); err != nil {
		return err
	}
	if err := a.validate(ctx); err != nil {
		return err
	}
	written, err := a.readConfig(ctx)
	if err != nil {
		return err
	}
	length, err := a.brief()
	if err != nil {
		return err
	}
	if limit := written.Agents.Defaults.BootstrapMaxChars; limit > 0 && length > limit {
		a.warn("AGENTS.md and CONSTRAINTS.md have %d characters, of which a prompt takes %d; raise agents.defaults.bootstrapMaxChars", length, limit)
	}
	changes, err := a.changes(written)
	if err != nil {
		return err
	}
	if err := a.patch(ctx, changes); err != nil {
		return err
	}
	if err := a.pinHooks(ctx, written); err != nil {
		return err
	}
	return a.examine(ctx)
}

func (a *Agent) confined() bool { return a.Confinement == Sandboxed || a.Confinement == NoExec }

// readConfig refuses a config that would lift the confinement.
func (a *Agent) readConfig(ctx context.Context) (written config, err error) {
	var text json.RawMessage
	if err = a.chela(ctx, nil, &text, "config", "get"); err == nil && a.confined() {
		err = a.refuseOpenings(text)
	}
	_ = json.Unmarshal(text, &written) // a ${VARIABLE} in place of a number or a switch reads as zero
	return written, err
}

func (a *Agent) warn(format string, args ...any) {
	a.Warnings = append(a.Warnings, a.Name+": "+a.asWritten(fmt.Sprintf(format, args...)))
}

func (a *Agent) broken(problems ...string) error {
	return experiment.Broken.Errorf("the agent %s cannot run:\n  %s", a.Name, a.asWritten(strings.Join(problems, "\n  ")))
}

// asWritten puts a message about the copy in terms of the author's files.
func (a *Agent) asWritten(message string) string {
	return strings.NewReplacer(a.Dir, a.source(), a.Room, experiment.RoomPlaceholder, ".env in the state folder", filepath.Join(a.Experiment.Dir, envFile)).Replace(message)
}

// chela runs a command on the state folder. One that answers in JSON has not failed, whatever its status.
func (a *Agent) chela(ctx context.Context, input []byte, result any, args ...string) error {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, a.Chela, append(args, "--json")...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = a.Dir, Environ(), bytes.NewReader(input), &complaint
	for name, value := range a.Paths() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	out, err := cmd.Output()
	unread := json.Unmarshal(out, result)
	switch {
	case unread == nil:
		return nil
	case complaint.Len() > 0 && err != nil:
		return a.broken(strings.TrimPrefix(strings.TrimSpace(complaint.String()), "chela: "))
	default:
		return fmt.Errorf("chela %s, for the agent %s: %w", args[0], a.Name, cmp.Or(ctx.Err(), err, unread))
	}
}

type diagnostic struct {
	File, Key, Message string
	Line, Column       int
}

func (d diagnostic) String() string {
	return fmt.Sprintf("%s:%d:%d: %s", d.File, d.Line, d.Column, strings.TrimPrefix(d.Key+": "+d.Message, ": "))
}

type verdict struct{ Errors, Warnings []diagnostic }

func (a *Agent) refusal(v verdict) error {
	var problems []string
	for _, d := range v.Errors {
		problems = append(problems, d.String())
	}
	if len(problems) == 0 {
		return nil
	}
	return a.broken(problems...)
}

// validate comes before any edit, while line numbers are still the author's.
func (a *Agent) validate(ctx context.Context) error {
	var v verdict
	if err := a.chela(ctx, nil, &v, "config", "validate"); err != nil {
		return err
	}
	for _, d := range v.Warnings {
		if !strings.HasPrefix(d.Key, "gateway.") { // the run replaces that section
			a.warn("%s", d)
		}
	}
	return a.refusal(v)
}

func (a *Agent) patch(ctx context.Context, changes patch) error {
	text, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	var v verdict
	if err := a.chela(ctx, text, &v, "config", "patch", "--stdin"); err != nil {
		return err
	}
	return a.refusal(v)
}

// pinHooks enables the workspace's hooks as their author wrote them, before the agent can touch them.
func (a *Agent) pinHooks(ctx context.Context, written config) error {
	hasHooks := func(dir string) bool {
		entries, _ := os.ReadDir(filepath.Join(dir, "hooks"))
		return slices.ContainsFunc(entries, os.DirEntry.IsDir)
	}
	if !hasHooks(a.Workspace()) && !hasHooks(a.Dir) {
		return nil
	}
	if !written.Hooks.Internal.Enabled {
		a.warn("its hooks will not run; set hooks.internal.enabled to true in %s", a.sourceConfig())
		return nil
	}
	var list struct {
		Hooks []struct {
			Key, Digest, Status, Reason string
			InWorkspace                 bool
		}
	}
	if err := a.chela(ctx, nil, &list, "hooks", "list"); err != nil {
		return err
	}
	pins := patch{}
	for _, hook := range list.Hooks {
		switch wanted := written.Hooks.Internal.Entries[hook.Key].Enabled; {
		case hook.Status == "refused":
			a.warn("the hook %s will not run: %s", hook.Key, hook.Reason)
		case wanted == nil || *wanted:
			if hook.InWorkspace {
				pins.at("hooks", "internal", "entries")[hook.Key] = patch{"enabled": true, "digest": hook.Digest}
			}
			if a.confined() {
				a.warn("the hook %s runs on the host with your rights, outside the confinement", hook.Key)
			}
		}
	}
	if len(pins) == 0 {
		return nil
	}
	return a.patch(ctx, pins)
}

// examine finds what validate lets pass: a missing secret, and a model that cannot be called.
func (a *Agent) examine(ctx context.Context) error {
	var report struct {
		Findings []struct{ Level, Area, Message string }
	}
	if err := a.chela(ctx, nil, &report, "doctor"); err != nil {
		return err
	}
	var problems []string
	for _, f := range report.Findings {
		if f.Level == "problem" && (f.Area == "sandbox" || f.Area == "mcp") && a.Confinement != Container {
			a.warn("%s", f.Message)
		}
		if f.Level != "problem" || f.Area != "config" && f.Area != "model" {
			continue
		}
		// A position is one in the edited copy, and onboarding would set up another gateway.
		if place, rest, ok := strings.Cut(strings.TrimPrefix(f.Message, a.Dir), ": "); ok && strings.HasPrefix(f.Message, a.Dir) {
			file, _, _ := strings.Cut(place, ":")
			f.Message = a.Dir + file + ": " + rest
		}
		problems = append(problems, strings.TrimSuffix(f.Message, ", or run `chela onboard`"))
	}
	if len(problems) == 0 {
		return nil
	}
	return a.broken(problems...)
}
