package executor

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/internal/wire"
	"github.com/chela/chela/sdk/tool"
)

// Plan is a command, resolved down to what is run. In a sandbox every path in it is the sandbox's.
type Plan struct {
	// Steps is never empty.
	Steps []Step
	// Dir is the working folder. On the host it had no links in it when the plan was frozen.
	Dir string
	// Env holds NAME=value entries, on top of the few that the executor supplies.
	Env []string
	// Timeout ends the RunFunc's context. Zero means no limit.
	Timeout time.Duration
	Sandbox *Sandbox
	// Worker is the cloud worker to run on, which is like a sandbox in its paths and names of programs.
	Worker string
}

// Join says how a step follows the one before it. Steps combine as they do in a POSIX shell.
type Join string

// The joins. The first step has none.
const (
	Pipe     Join = "pipe"
	And      Join = "and"
	Or       Join = "or"
	Sequence Join = "sequence"
)

// Step is one program.
type Step struct {
	Join Join
	// Path is absolute. In a sandbox it may instead be a name to find in the system folders.
	Path string
	// Argv starts with the program's name.
	Argv []string
	// Env is on top of the plan's.
	Env []string
	// Dir replaces the plan's, unless it is empty.
	Dir string
	// SHA256 is the digest, in hex, that the program must have. It is empty for a program that the
	// agent cannot change.
	SHA256 string
	Script *Script
	// Pins are other files that must be unchanged when the step starts.
	Pins []Pin
}

// Script is an interpreter's operand as it was approved. Content is what must run, and only if
// the file at Path still holds it.
type Script struct {
	// ArgIndex is the operand's place in Argv, never 0.
	ArgIndex int
	Path     string
	Content  []byte
}

// Pin is a file and its digest in hex.
type Pin struct {
	Path   string
	SHA256 string
}

// Sandbox is what a sandboxed command may reach.
type Sandbox struct {
	// Runtime is the absolute path of the backend's program on the host.
	Runtime string
	// Mounts have real host paths. Each comes after any that contains it.
	Mounts []tool.Mount
	// Hidden lists host paths that must not show through the backend's own system folders.
	Hidden []string
	// Network is "none" or the name of a container network.
	Network string
	// Env is beneath the plan's.
	Env []string

	// The rest is for containers. Zero values mean the backend's default.
	Image        string
	WritableRoot bool
	CapDrop      []string
	User         string
	PidsLimit    int64
	Memory       string
	CPUs         float64
}

func decodePlan(p *pluginv1.Plan) *Plan {
	plan := &Plan{Steps: wire.Map(p.GetSteps(), decodeStep), Dir: p.GetDir(), Env: p.GetEnv(), Timeout: milliseconds(p.GetTimeoutMs()), Worker: p.GetWorker()}
	if s := p.GetSandbox(); s != nil {
		plan.Sandbox = &Sandbox{
			Runtime: s.GetRuntime(), Hidden: s.GetHidden(), Network: s.GetNetwork(), Env: s.GetEnv(),
			Image: s.GetImage(), WritableRoot: s.GetWritableRoot(), CapDrop: s.GetCapDrop(), User: s.GetUser(),
			PidsLimit: s.GetPidsLimit(), Memory: s.GetMemory(), CPUs: s.GetCpus(),
			Mounts: wire.Map(s.GetMounts(), func(m *pluginv1.Mount) tool.Mount {
				return tool.Mount{HostPath: m.GetHostPath(), Path: m.GetPath(), Writable: m.GetWritable()}
			}),
		}
	}
	return plan
}

func decodeStep(s *pluginv1.Step) Step {
	step := Step{
		Join: Join(s.GetJoin()), Path: s.GetPath(), Argv: s.GetArgv(), Env: s.GetEnv(), Dir: s.GetDir(), SHA256: s.GetSha256(),
		Pins: wire.Map(s.GetPins(), func(p *pluginv1.Pin) Pin { return Pin{p.GetPath(), p.GetSha256()} }),
	}
	if script := s.GetScript(); script != nil {
		step.Script = &Script{int(script.GetArgIndex()), script.GetPath(), script.GetContent()}
	}
	return step
}

func milliseconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(max(n, 0), century.Milliseconds())) * time.Millisecond
}

// validate lets a RunFunc rely on what the fields' comments promise.
func (p *Plan) validate(sandbox, worker bool) error {
	env := p.Env
	switch {
	case worker != (p.Worker != ""):
		return errors.New("a plan names a worker if its executor keeps them, and not otherwise")
	case sandbox && p.Sandbox == nil:
		return errors.New("it has no sandbox, and this executor is one")
	case !sandbox && p.Sandbox != nil:
		return errors.New("it needs a sandbox, and this executor is not one")
	case len(p.Steps) == 0:
		return errors.New("it has no steps")
	case !path.IsAbs(p.Dir):
		return fmt.Errorf("its folder %q is not absolute", p.Dir)
	case sandbox:
		env = slices.Concat(env, p.Sandbox.Env)
	}
	for i, step := range p.Steps {
		if err := step.validate(i == 0, sandbox || worker, env); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

func (s Step) validate(first, sandbox bool, env []string) error {
	env = slices.Concat(env, s.Env)
	switch {
	case first != (s.Join == "") || !first && !slices.Contains([]Join{Pipe, And, Or, Sequence}, s.Join):
		return fmt.Errorf("it cannot be joined by %q", s.Join)
	case len(s.Argv) == 0:
		return errors.New("it has no arguments")
	case !path.IsAbs(s.Path) && (!sandbox || s.Path == "" || strings.Contains(s.Path, "/")):
		return fmt.Errorf("its program %q is not resolved", s.Path)
	case s.Dir != "" && !path.IsAbs(s.Dir):
		return fmt.Errorf("its folder %q is not absolute", s.Dir)
	case s.Script != nil && (s.Script.ArgIndex < 1 || s.Script.ArgIndex >= len(s.Argv) || !path.IsAbs(s.Script.Path)):
		return errors.New("its script is not one of its arguments")
	case slices.ContainsFunc(env, func(entry string) bool { return strings.IndexByte(entry, '=') < 1 }):
		return errors.New("a variable is not written as NAME=value")
	case slices.ContainsFunc(slices.Concat(env, s.Argv), func(word string) bool { return strings.ContainsRune(word, 0) }):
		return errors.New("an argument or a variable holds a NUL character")
	}
	return nil
}
