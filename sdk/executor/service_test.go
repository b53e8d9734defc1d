package executor

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// scripted prints "start", sleeps for as long as the plan's argument says, and prints "end".
func scripted(ctx context.Context, plan *Plan, console Console) (int, error) {
	pause, err := time.ParseDuration(plan.Steps[0].Argv[0])
	if err != nil {
		panic("no duration")
	}
	_, _ = io.WriteString(console.Output, "start\n")
	select {
	case <-time.After(pause):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	_, _ = io.WriteString(console.Output, "end\n")
	return 7, nil
}

func newService() *service {
	return &service{executors: map[string]backend{"host": {run: scripted}, "box": {run: scripted, sandbox: true}}}
}

func request(owner, pause string) *pluginv1.RunJobRequest {
	return &pluginv1.RunJobRequest{Executor: "host", Owner: owner, YieldMs: 1000, Plan: &pluginv1.Plan{
		Dir: "/", Steps: []*pluginv1.Step{{Path: "/scripted", Argv: []string{pause}}},
	}}
}

// call is one RunJob stream. Its reports end when it does.
type call struct {
	grpc.ServerStream
	ctx     context.Context
	reports chan *pluginv1.JobReport
	err     error
}

func (c *call) Context() context.Context { return c.ctx }

func (c *call) Send(resp *pluginv1.RunJobResponse) error {
	c.reports <- resp.GetReport()
	return nil
}

func run(t *testing.T, s *service, req *pluginv1.RunJobRequest) (*call, *pluginv1.JobReport) {
	c := &call{ctx: t.Context(), reports: make(chan *pluginv1.JobReport, 2)}
	go func() {
		defer close(c.reports)
		c.err = s.RunJob(req, c)
	}()
	return c, <-c.reports
}

func expect(t *testing.T, report *pluginv1.JobReport, state, output string) {
	t.Helper()
	if report.GetJob().GetState() != state || report.GetOutput() != output {
		t.Errorf("got %v, want %s with %q", report, state, output)
	}
}

func listed(t *testing.T, s *service, owner string) int {
	resp, _ := s.ListJobs(t.Context(), &pluginv1.ListJobsRequest{Owner: owner})
	return len(resp.GetJobs())
}

func TestQuickJobIsReportedAndForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		c, report := run(t, s, request("a", "1ms"))
		expect(t, report, "exited", "start\nend\n")
		if more := <-c.reports; more != nil || report.GetJob().GetExitCode() != 7 || len(s.jobs.entries) > 0 {
			t.Errorf("got %v, then %v", report, more)
		}
	})
}

func TestSlowJobYieldsAndIsKeptForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		c, report := run(t, s, request("a", "1m"))
		expect(t, report, running, "start\n")
		poll := &pluginv1.PollJobRequest{Owner: "a", Id: report.GetJob().GetId(), WaitMs: 1000}
		resp, _ := s.PollJob(t.Context(), poll)
		expect(t, resp.GetReport(), running, "")
		expect(t, <-c.reports, "exited", "")
		ended := time.Now()
		resp, _ = s.PollJob(t.Context(), poll)
		expect(t, resp.GetReport(), "exited", "end\n")
		log, _ := s.ReadJobLog(t.Context(), &pluginv1.ReadJobLogRequest{Owner: "a", Id: poll.Id})
		expect(t, log.GetReport(), "exited", "start\nend\n")
		if <-c.reports; time.Since(ended) != retention || listed(t, s, "a") != 0 {
			t.Errorf("the call ended %v after the job", time.Since(ended))
		}
	})
}

func TestJobBelongsToItsOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := newService(), t.Context()
		c, report := run(t, s, request("a", "1h"))
		id := report.GetJob().GetId()
		_, poll := s.PollJob(ctx, &pluginv1.PollJobRequest{Owner: "b", Id: id})
		_, log := s.ReadJobLog(ctx, &pluginv1.ReadJobLogRequest{Owner: "b", Id: id})
		_, write := s.WriteJob(ctx, &pluginv1.WriteJobRequest{Owner: "b", Id: id})
		_, kill := s.KillJob(ctx, &pluginv1.KillJobRequest{Owner: "b", Id: id})
		for _, err := range []error{poll, log, write, kill} {
			if status.Code(err) != codes.NotFound {
				t.Errorf("another owner got %v", err)
			}
		}
		if listed(t, s, "a") != 1 || listed(t, s, "b") != 0 {
			t.Error("the job is in the wrong list")
		}
		if _, err := s.WriteJob(ctx, &pluginv1.WriteJobRequest{Owner: "a", Id: id}); status.Code(err) != codes.FailedPrecondition {
			t.Errorf("writing to a job without input gave %v", err)
		}
		if _, err := s.KillJob(ctx, &pluginv1.KillJobRequest{Owner: "a", Id: id, Remove: true}); err != nil || listed(t, s, "a") != 0 {
			t.Errorf("removing gave %v", err)
		}
		expect(t, <-c.reports, "killed", "")
	})
}

func TestJobsAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService()
		start := func(owner string) (*call, *pluginv1.JobReport) {
			req := request(owner, "1m")
			req.Background = true
			return run(t, s, req)
		}
		for i := range maxJobs {
			start(strings.Repeat("a", 1+i/maxJobsPerOwner))
			if i == maxJobsPerOwner {
				if c, _ := start("a"); !strings.Contains(c.err.Error(), "limit of 16") {
					t.Errorf("one too many for a session gave %v", c.err)
				}
			}
		}
		if c, _ := start("b"); status.Code(c.err) != codes.ResourceExhausted {
			t.Errorf("one too many in all gave %v", c.err)
		}
		time.Sleep(2 * time.Minute)
		for _, owner := range []string{"a", "b"} {
			c, _ := start(owner)
			expect(t, <-c.reports, "exited", "")
		}
		synctest.Wait()
		if listed(t, s, "a") > maxJobsPerOwner || listed(t, s, "b") != 1 || len(s.jobs.entries) != maxJobs {
			t.Errorf("%d finished jobs are kept", len(s.jobs.entries))
		}
	})
}

func TestPanicFailsOnlyItsJob(t *testing.T) {
	_, report := run(t, newService(), request("a", "never"))
	expect(t, report, "failed", "")
}

func TestWriteToAJobThatIsNotReadingCanBeCancelled(t *testing.T) {
	s, req := newService(), request("a", "1h")
	req.Background, req.Input = true, true
	_, report := run(t, s, req)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.WriteJob(ctx, &pluginv1.WriteJobRequest{Owner: "a", Id: report.GetJob().GetId(), Data: make([]byte, 4<<20)})
	if err == nil || !strings.Contains(err.Error(), "not reading") {
		t.Errorf("got %v", err)
	}
}

func TestMalformedPlanIsRefused(t *testing.T) {
	for why, spoil := range map[string]func(*pluginv1.RunJobRequest, *pluginv1.Step){
		"no executor":     func(r *pluginv1.RunJobRequest, _ *pluginv1.Step) { r.Executor = "other" },
		"has no sandbox":  func(r *pluginv1.RunJobRequest, _ *pluginv1.Step) { r.Executor = "box" },
		"needs a sandbox": func(r *pluginv1.RunJobRequest, _ *pluginv1.Step) { r.Plan.Sandbox = &pluginv1.Sandbox{} },
		"no steps":        func(r *pluginv1.RunJobRequest, _ *pluginv1.Step) { r.Plan.Steps = nil },
		"not absolute":    func(r *pluginv1.RunJobRequest, _ *pluginv1.Step) { r.Plan.Dir = "." },
		"joined":          func(_ *pluginv1.RunJobRequest, s *pluginv1.Step) { s.Join = "pipe" },
		"not resolved":    func(_ *pluginv1.RunJobRequest, s *pluginv1.Step) { s.Path = "ls" },
		"its script": func(_ *pluginv1.RunJobRequest, s *pluginv1.Step) {
			s.Script = &pluginv1.Script{ArgIndex: 1, Path: "/s"}
		},
		"NAME=value": func(_ *pluginv1.RunJobRequest, s *pluginv1.Step) { s.Env = []string{"HOME"} },
		"NUL":        func(_ *pluginv1.RunJobRequest, s *pluginv1.Step) { s.Env = []string{"A=b\x00--bind"} },
	} {
		req := request("a", "0s")
		spoil(req, req.Plan.Steps[0])
		if c, report := run(t, newService(), req); report != nil || !strings.Contains(c.err.Error(), why) {
			t.Errorf("want an error about %q, got %v", why, report)
		}
	}
}
