package execgate

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/execplan"
	"github.com/chela/chela/kernel/internal/policy"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/sandbox"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

const (
	defaultYieldMs = 10_000
	maxWaitMs      = 120_000
)

// job is a command that outlived its call.
type job struct {
	owner, executor string
	worker          string
	client          pluginv1.ExecutorServiceClient
	elevated        bool
	output          *maskedOutput
}

// maskedOutput redacts a job's reports as one text, since a secret may be split between two of them.
type maskedOutput struct {
	mu     sync.Mutex
	stream *redact.Stream
}

func (m *maskedOutput) mask(report *pluginv1.JobReport) *pluginv1.JobReport {
	m.mu.Lock()
	defer m.mu.Unlock()
	text := m.stream.Write(report.GetOutput())
	if report.GetJob().GetState() != "running" {
		text += m.stream.Flush()
	}
	return &pluginv1.JobReport{Job: report.GetJob(), Output: text}
}

// run starts the plan and waits until it ends or yields. The job lives as long as its stream.
func (g *Gate) run(ctx context.Context, executor pluginv1.ExecutorServiceClient, d *decision) (*pluginv1.ToolResult, error) {
	life, kill := context.WithCancel(g.life)
	release := context.AfterFunc(ctx, kill)
	defer release()
	var first *pluginv1.RunJobResponse
	stream, err := executor.RunJob(life, d.jobRequest())
	if err == nil {
		first, err = stream.Recv()
	}
	if err != nil {
		kill()
		d.ending = status.Convert(err).Message()
		return refusal(cmp.Or(ctx.Err(), err))
	}
	output := &maskedOutput{stream: g.redactor.Current().Stream()}
	result := describe(output.mask(first.GetReport()))
	if len(d.dropped) > 0 {
		result.Text += "\n(Not set, because sh -c keeps only locale and terminal variables: " + strings.Join(d.dropped, ", ") + ")"
	}
	started := first.GetReport().GetJob()
	if d.ending = state(started); started.GetState() != "running" {
		kill()
		return result, nil
	}
	d.ending = "it goes on as job " + started.Id

	g.mu.Lock()
	defer g.mu.Unlock()
	if !release() || g.life.Err() != nil {
		kill()
		return nil, context.Canceled
	}
	g.jobs[started.Id] = job{owner: d.run.SessionKey, executor: d.target.executor, worker: d.target.worker.ID, client: executor, elevated: d.target.elevated, output: output}
	g.watchers.Go(func() {
		defer kill()
		for {
			if _, err := stream.Recv(); err != nil {
				break
			}
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.jobs, started.Id)
	})
	return result, nil
}

func (d *decision) jobRequest() *pluginv1.RunJobRequest {
	plan := &pluginv1.Plan{Dir: d.plan.Dir, Env: d.target.env, TimeoutMs: d.timeout().Milliseconds(), Sandbox: d.target.sandbox, Worker: d.target.worker.ID}
	joins := map[execplan.Join]string{execplan.Pipe: "pipe", execplan.And: "and", execplan.Or: "or", execplan.Sequence: "sequence"}
	for i, s := range d.plan.Steps {
		step := &pluginv1.Step{Path: s.Path, Argv: s.Argv, Env: s.Env, Sha256: s.SHA256}
		if i > 0 {
			step.Join = joins[s.Join]
		}
		for _, pin := range s.Pins {
			step.Pins = append(step.Pins, &pluginv1.Pin{Path: pin.Path, Sha256: pin.SHA256})
		}
		if s.Script != nil {
			step.Script = &pluginv1.Script{ArgIndex: int32(s.Script.ArgIndex), Path: s.Script.Path, Content: s.Script.Content}
		}
		plan.Steps = append(plan.Steps, step)
	}
	request := &pluginv1.RunJobRequest{
		Executor: d.target.executor, Owner: d.run.SessionKey, Label: fmt.Sprintf("%.120s", d.args.Command), Plan: plan,
		Pty: d.args.Pty, MaxOutputBytes: maxOutput(d.agent),
	}
	// A job would be out of reach without the process tool, so the call then waits for its end.
	rules := policy.For(d.snap, d.run, sandbox.Active(d.snap, d.run))
	if rules.Decide(policy.Tool{Name: "process", Plugin: Plugin, Builtin: true}).Allowed {
		request.Background, request.Input = d.args.Background, d.args.takesInput()
		request.YieldMs = int64(max(1, min(*cmp.Or(d.args.YieldMs, new(float64(defaultYieldMs))), maxWaitMs)))
	}
	return request
}

// maxOutput leaves room for the status line within the agent's cap on a result.
func maxOutput(agent *config.Agent) int32 {
	return int32(max(200, min(agent.ToolResultMaxChars-400, 30_000)))
}

// describe words a report for the model. A command that ran and failed is a result, not an error.
func describe(report *pluginv1.JobReport) *pluginv1.ToolResult {
	job := report.GetJob()
	if job.GetState() == "exited" && job.GetExitCode() == 0 && report.GetOutput() != "" {
		return &pluginv1.ToolResult{Text: report.GetOutput()}
	}
	return &pluginv1.ToolResult{Text: withState(report), IsError: job.GetState() != "exited" && job.GetState() != "running"}
}

func withState(report *pluginv1.JobReport) string {
	text := report.GetOutput()
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	text += "(" + state(report.GetJob())
	if report.GetJob().GetState() == "running" {
		text += "; follow it with process, sessionId " + report.GetJob().GetId()
	}
	return text + ")"
}

func state(job *pluginv1.Job) string {
	elapsed := (time.Duration(job.GetElapsedMs()) * time.Millisecond).Round(100 * time.Millisecond)
	switch job.GetState() {
	case "running":
		return fmt.Sprintf("still running after %s", elapsed)
	case "exited":
		return fmt.Sprintf("exit code %d", job.GetExitCode())
	case "timeout":
		return fmt.Sprintf("killed at its time limit, after %s", elapsed)
	case "killed":
		return "killed"
	}
	return job.GetState() + ": " + job.GetReason()
}

// refusal tells an executor's answer, which the model should read, from the loss of the executor.
func refusal(err error) (*pluginv1.ToolResult, error) {
	switch answer := status.Convert(err); answer.Code() {
	case codes.NotFound, codes.InvalidArgument, codes.FailedPrecondition, codes.ResourceExhausted:
		return failure(answer.Message()), nil
	default:
		return nil, err
	}
}
