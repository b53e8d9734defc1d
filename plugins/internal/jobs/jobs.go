// Package jobs runs frozen plans as local processes, for the host executor and for the sandboxes
// that a local program provides. For a cloud worker it makes a [Bundle] that does the same there.
//
// No shell reads a plan: its steps are started and piped here. What a plan binds by digest or
// snapshot is checked at the start of its step, and those same bytes run. Each step has a session
// of its own, which ends with the step, and a guard process that ends it if this one is killed.
package jobs

import (
	"context"
	"fmt"
	"os/exec"
	"sync"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/executor"
)

// BoundDir is where a backend must show Process.Bound, read-only.
const BoundDir = "/run/chela"

// SystemPath is the default PATH, and where a sandbox looks for a program given by name.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Process is a verified step, in the sandbox's paths.
type Process struct {
	Path string
	// Args does not include the program's name.
	Args []string
	// Env has each name once.
	Env []string
	Dir string
	// Terminal means that all three standard streams are its controlling terminal.
	Terminal bool
	// Private is a host folder for the backend's own files, removed when the step ends.
	Private string
	// Bound is a host folder of verified copies.
	Bound string
}

// Backend returns the host command that runs a process in a sandbox. The runner closes its
// ExtraFiles. If the command is killed, cleanup is run with the same environment.
type Backend func(*executor.Sandbox, Process) (cmd *exec.Cmd, cleanup []string, err error)

// Runner runs plans until it is closed. The zero value is ready for use.
type Runner struct {
	mu      sync.Mutex
	closed  bool
	running map[*job]context.CancelFunc
	wg      sync.WaitGroup
}

// Host runs a plan with no sandbox.
func (r *Runner) Host(ctx context.Context, plan *executor.Plan, console executor.Console) (int, error) {
	return r.run(ctx, &job{plan: plan, console: console})
}

// In returns a function that runs plans through a backend.
func (r *Runner) In(backend Backend) executor.RunFunc {
	return func(ctx context.Context, plan *executor.Plan, console executor.Console) (int, error) {
		return r.run(ctx, &job{plan: plan, console: console, backend: backend})
	}
}

func (r *Runner) run(ctx context.Context, j *job) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		return 0, context.Canceled
	}
	if r.running == nil {
		r.running = map[*job]context.CancelFunc{}
	}
	r.running[j] = cancel
	r.wg.Add(1)
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.running, j)
		r.wg.Done()
	}()
	j.dataDir = sdk.HostFrom(ctx).DataDir()
	return j.run(ctx)
}

// Close kills every job, and returns once their processes are gone.
func (r *Runner) Close(context.Context) error {
	r.mu.Lock()
	r.closed = true
	for _, cancel := range r.running {
		cancel()
	}
	r.mu.Unlock()
	r.wg.Wait()
	return nil
}

type job struct {
	plan    *executor.Plan
	console executor.Console
	// backend is nil on the host.
	backend Backend
	// bundle, if set, takes the verified copies, and nothing runs here.
	bundle  *Bundle
	dataDir string
}

func (j *job) run(ctx context.Context) (status int, err error) {
	pipelines := splitPipelines(j.plan.Steps)
	// Each step is checked as it starts. Checking the later ones now as well keeps a command that
	// has already drifted from running in part.
	for _, step := range j.plan.Steps[len(pipelines[0]):] {
		if err := j.verify(step, step.SHA256); err != nil {
			return 0, err
		}
	}
	for _, steps := range pipelines {
		if join := steps[0].Join; join == executor.And && status != 0 || join == executor.Or && status == 0 {
			continue
		}
		if status, err = j.runPipeline(ctx, steps); err != nil {
			return 0, err
		}
	}
	return status, nil
}

func splitPipelines(steps []executor.Step) (pipelines [][]executor.Step) {
	for _, step := range steps {
		if step.Join != executor.Pipe {
			pipelines = append(pipelines, nil)
		}
		pipelines[len(pipelines)-1] = append(pipelines[len(pipelines)-1], step)
	}
	return pipelines
}

func (j *job) say(format string, args ...any) { fmt.Fprintf(j.console.Output, format+"\n", args...) }
