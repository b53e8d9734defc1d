package executor

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/internal/wire"
)

const (
	defaultOutputBytes = 30_000
	defaultLogLines    = 200
	// retention is how long a background job's output is kept after it ends.
	retention = 30 * time.Minute
)

type backend struct {
	run     RunFunc
	sandbox bool
	workers Workers
}

type service struct {
	pluginv1.UnimplementedExecutorServiceServer
	executors map[string]backend
	jobs      table
}

func (s *service) RunJob(req *pluginv1.RunJobRequest, out grpc.ServerStreamingServer[pluginv1.RunJobResponse]) error {
	ctx, dismiss := context.WithCancel(out.Context())
	defer dismiss()
	j, err := s.start(ctx, dismiss, req)
	if err != nil {
		return err
	}
	defer func() {
		dismiss()
		<-j.done
		s.jobs.remove(j)
	}()

	if !req.GetBackground() {
		var yield <-chan time.Time
		if req.GetYieldMs() > 0 {
			yield = time.After(milliseconds(req.GetYieldMs()))
		}
		select {
		case <-j.done:
		case <-yield:
		}
	}
	first := j.report(j.newOutput)
	if first.Job.State != running {
		return out.Send(&pluginv1.RunJobResponse{Report: first})
	}
	s.jobs.publish(j)
	if err := out.Send(&pluginv1.RunJobResponse{Report: first}); err != nil {
		return err
	}

	<-j.done
	s.jobs.trim(j)
	if err := out.Send(&pluginv1.RunJobResponse{Report: j.report(noOutput)}); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-time.After(retention):
	}
	return nil
}

func (s *service) start(ctx context.Context, dismiss context.CancelFunc, req *pluginv1.RunJobRequest) (*job, error) {
	b, ok := s.executors[req.GetExecutor()]
	if !ok {
		return nil, status.Errorf(codes.NotFound, "no executor named %q", req.GetExecutor())
	}
	plan := decodePlan(req.GetPlan())
	if err := plan.validate(b.sandbox, b.workers != nil); err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "the command cannot be run: %v", err)
	}
	j := &job{
		id: strings.ToLower(rand.Text()[:8]), owner: req.GetOwner(), label: req.GetLabel(), terminal: req.GetPty(),
		maxOutput: min(cmp.Or(max(int(req.GetMaxOutputBytes()), 0), defaultOutputBytes), keptTail/2),
		state:     running, started: time.Now(), dismiss: dismiss, done: make(chan struct{}), printed: make(chan struct{}, 1),
	}
	ctx, j.kill = context.WithCancel(ctx)
	var input *os.File
	if req.GetInput() || req.GetPty() {
		var err error
		if input, j.input, err = os.Pipe(); err != nil {
			return nil, err
		}
	}
	if err := s.jobs.admit(j); err != nil {
		if input != nil {
			input.Close()
			j.input.Close()
		}
		return nil, err
	}
	go j.run(ctx, b.run, plan, input)
	return j, nil
}

func (s *service) ListJobs(_ context.Context, req *pluginv1.ListJobsRequest) (*pluginv1.ListJobsResponse, error) {
	describe := func(j *job) *pluginv1.Job { return j.report(noOutput).Job }
	return &pluginv1.ListJobsResponse{Jobs: wire.Map(s.jobs.ownedBy(req.GetOwner()), describe)}, nil
}

func (s *service) PollJob(ctx context.Context, req *pluginv1.PollJobRequest) (*pluginv1.PollJobResponse, error) {
	j, err := s.jobs.find(req.GetOwner(), req.GetId())
	if err != nil {
		return nil, err
	}
	select {
	case <-j.printed:
	case <-j.done:
	case <-time.After(milliseconds(req.GetWaitMs())):
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	return &pluginv1.PollJobResponse{Report: j.report(j.newOutput)}, nil
}

func (s *service) ReadJobLog(_ context.Context, req *pluginv1.ReadJobLogRequest) (*pluginv1.ReadJobLogResponse, error) {
	j, err := s.jobs.find(req.GetOwner(), req.GetId())
	if err != nil {
		return nil, err
	}
	offset, count := -1, cmp.Or(int(max(req.GetLimit(), 0)), defaultLogLines)
	if req.Offset != nil {
		offset = int(max(req.GetOffset(), 0))
	}
	return &pluginv1.ReadJobLogResponse{Report: j.report(func() []byte { return j.output.lines(offset, count, j.maxOutput) })}, nil
}

func (s *service) WriteJob(ctx context.Context, req *pluginv1.WriteJobRequest) (*pluginv1.WriteJobResponse, error) {
	j, err := s.jobs.find(req.GetOwner(), req.GetId())
	if err != nil {
		return nil, err
	}
	return &pluginv1.WriteJobResponse{}, j.write(ctx, req.GetData(), req.GetEof())
}

func (s *service) KillJob(ctx context.Context, req *pluginv1.KillJobRequest) (*pluginv1.KillJobResponse, error) {
	j, err := s.jobs.find(req.GetOwner(), req.GetId())
	if err != nil {
		return nil, err
	}
	j.kill()
	select {
	case <-j.done:
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	if req.GetRemove() {
		s.jobs.remove(j)
		j.dismiss()
	}
	return &pluginv1.KillJobResponse{Job: j.report(noOutput).Job}, nil
}
