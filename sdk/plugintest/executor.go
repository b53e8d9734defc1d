package plugintest

import (
	"context"
	"time"

	"google.golang.org/grpc"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/executor"
	"github.com/chela/chela/sdk/internal/wire"
	"github.com/chela/chela/sdk/tool"
)

// Command is a plan, and how to run it.
type Command struct {
	// Executor may be left empty for the first that the plugin provides.
	Executor string
	Plan     executor.Plan
	// Terminal runs it on a pseudo-terminal.
	Terminal bool
}

// Outcome is a job's state and its output.
type Outcome struct {
	// State is "running", "exited", "killed", "timeout", "denied" or "failed".
	State    string
	ExitCode int
	// Reason says why the job was denied or failed.
	Reason string
	Output string
}

// Exec runs a command to its end, with empty input.
func (h *Host) Exec(ctx context.Context, c Command) (Outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, report, err := h.runJob(ctx, h.jobRequest(c))
	return outcome(report), err
}

// Job is a command in the background.
type Job struct {
	client    pluginv1.ExecutorServiceClient
	owner, id string
	// seen is all that polls have returned.
	seen Outcome
}

// StartJob runs a command in the background with its input open. Ending ctx kills it.
func (h *Host) StartJob(ctx context.Context, c Command) (*Job, error) {
	req := h.jobRequest(c)
	req.Background, req.Input = true, true
	_, report, err := h.runJob(ctx, req)
	if err != nil {
		return nil, err
	}
	return &Job{client: pluginv1.NewExecutorServiceClient(h.conn), owner: req.Owner, id: report.GetJob().GetId(), seen: outcome(report)}, nil
}

// Until polls the job until it ends or done is true, and returns all of its output so far. A nil
// done waits for the end.
func (j *Job) Until(ctx context.Context, done func(output string) bool) (Outcome, error) {
	for j.seen.State == "running" && (done == nil || !done(j.seen.Output)) {
		resp, err := j.client.PollJob(ctx, &pluginv1.PollJobRequest{Owner: j.owner, Id: j.id, WaitMs: time.Minute.Milliseconds()})
		if err != nil {
			return j.seen, callError(err)
		}
		before := j.seen.Output
		j.seen = outcome(resp.GetReport())
		j.seen.Output = before + j.seen.Output
	}
	return j.seen, nil
}

// Write sends text to the job's input, and then ends the input if eof is set.
func (j *Job) Write(ctx context.Context, text string, eof bool) error {
	_, err := j.client.WriteJob(ctx, &pluginv1.WriteJobRequest{Owner: j.owner, Id: j.id, Data: []byte(text), Eof: eof})
	return callError(err)
}

// Kill returns once the job has ended.
func (j *Job) Kill(ctx context.Context) error {
	_, err := j.client.KillJob(ctx, &pluginv1.KillJobRequest{Owner: j.owner, Id: j.id})
	return callError(err)
}

func (h *Host) runJob(ctx context.Context, req *pluginv1.RunJobRequest) (grpc.ServerStreamingClient[pluginv1.RunJobResponse], *pluginv1.JobReport, error) {
	stream, err := pluginv1.NewExecutorServiceClient(h.conn).RunJob(ctx, req)
	if err != nil {
		return nil, nil, callError(err)
	}
	first, err := stream.Recv()
	return stream, first.GetReport(), callError(err)
}

func outcome(report *pluginv1.JobReport) Outcome {
	job := report.GetJob()
	return Outcome{State: job.GetState(), ExitCode: int(job.GetExitCode()), Reason: job.GetReason(), Output: report.GetOutput()}
}

func (h *Host) jobRequest(c Command) *pluginv1.RunJobRequest {
	if c.Executor == "" && len(h.Manifest.Executors) > 0 {
		c.Executor = h.Manifest.Executors[0].Name
	}
	plan := &pluginv1.Plan{Steps: wire.Map(c.Plan.Steps, stepMessage), Dir: c.Plan.Dir, Env: c.Plan.Env, TimeoutMs: c.Plan.Timeout.Milliseconds(), Worker: c.Plan.Worker}
	if s := c.Plan.Sandbox; s != nil {
		plan.Sandbox = &pluginv1.Sandbox{
			Runtime: s.Runtime, Hidden: s.Hidden, Network: s.Network, Env: s.Env, Image: s.Image, WritableRoot: s.WritableRoot,
			CapDrop: s.CapDrop, User: s.User, PidsLimit: s.PidsLimit, Memory: s.Memory, Cpus: s.CPUs,
			Mounts: wire.Map(s.Mounts, func(m tool.Mount) *pluginv1.Mount {
				return &pluginv1.Mount{HostPath: m.HostPath, Path: m.Path, Writable: m.Writable}
			}),
		}
	}
	return &pluginv1.RunJobRequest{Executor: c.Executor, Owner: h.Run.SessionKey, Plan: plan, Pty: c.Terminal}
}

func stepMessage(s executor.Step) *pluginv1.Step {
	step := &pluginv1.Step{
		Join: string(s.Join), Path: s.Path, Argv: s.Argv, Env: s.Env, Dir: s.Dir, Sha256: s.SHA256,
		Pins: wire.Map(s.Pins, func(p executor.Pin) *pluginv1.Pin { return &pluginv1.Pin{Path: p.Path, Sha256: p.SHA256} }),
	}
	if s.Script != nil {
		step.Script = &pluginv1.Script{ArgIndex: int32(s.Script.ArgIndex), Path: s.Script.Path, Content: s.Script.Content}
	}
	return step
}
