package execgate

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/sandbox"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

type processArguments struct {
	Action  string   `json:"action"`
	ID      string   `json:"sessionId"`
	Timeout float64  `json:"timeout"`
	Data    string   `json:"data"`
	EOF     bool     `json:"eof"`
	Offset  *float64 `json:"offset"`
	Limit   float64  `json:"limit"`
}

func (g *Gate) prepareProcess(_ context.Context, call gate.Call) (gate.Prepared, error) {
	var args processArguments
	if err := json.Unmarshal(call.Args, &args); err != nil {
		return gate.Prepared{}, err
	}
	owner := call.Run.SessionKey
	prepared := gate.Prepared{Rule: "session", Reason: "a session manages its own jobs"}
	if args.Action == "list" {
		prepared.Run = func(ctx context.Context) (*pluginv1.ToolResult, error) { return g.list(ctx, owner) }
		return prepared, nil
	}
	if args.ID == "" {
		prepared.Reason = args.Action + " needs a job's sessionId; list shows this session's jobs"
		return prepared, nil
	}
	g.mu.Lock()
	j, ok := g.jobs[args.ID]
	g.mu.Unlock()
	if !ok || j.owner != owner {
		prepared.Reason = fmt.Sprintf("this session has no job with sessionId %q; list shows its jobs", args.ID)
		return prepared, nil
	}
	// Input steers a job, so it takes the authority that starting the job would take now.
	if args.Action == "write" {
		if off := ExplainTool(call.Config, call.Agent); off != nil {
			return gate.Prepared{Rule: off.Verdicts[0].Rule, Reason: off.Verdicts[0].Reason}, nil
		}
		if w := sandbox.WorkerOf(call.Config, call.Run); w.ID != "" && w.ID != j.worker {
			return gate.Prepared{Rule: "worker", Reason: "this session is now on worker " + w.ID + ", and the job is not; it can only be read or killed"}, nil
		}
		if err := MayElevate(call.Config, call.Agent, call.Run.Sender); j.elevated && err != nil {
			return gate.Prepared{Rule: "tools.elevated", Reason: err.Error()}, nil
		}
	}
	prepared.Run = func(ctx context.Context) (*pluginv1.ToolResult, error) {
		text, err := j.act(ctx, args)
		if err != nil {
			return refusal(err)
		}
		return &pluginv1.ToolResult{Text: text}, nil
	}
	return prepared, nil
}

func (j job) act(ctx context.Context, args processArguments) (string, error) {
	switch args.Action {
	case "poll":
		reply, err := j.client.PollJob(ctx, &pluginv1.PollJobRequest{Owner: j.owner, Id: args.ID, WaitMs: int64(min(args.Timeout, maxWaitMs))})
		if err != nil {
			return "", err
		}
		return withState(j.output.mask(reply.GetReport())), nil
	case "log":
		request := &pluginv1.ReadJobLogRequest{Owner: j.owner, Id: args.ID, Limit: int64(min(args.Limit, math.MaxInt32))}
		if args.Offset != nil {
			request.Offset = new(int64(min(*args.Offset, math.MaxInt32)))
		}
		reply, err := j.client.ReadJobLog(ctx, request)
		return withState(reply.GetReport()), err
	case "write":
		_, err := j.client.WriteJob(ctx, &pluginv1.WriteJobRequest{Owner: j.owner, Id: args.ID, Data: []byte(args.Data), Eof: args.EOF})
		return fmt.Sprintf("Sent %d bytes.", len(args.Data)), err
	default:
		reply, err := j.client.KillJob(ctx, &pluginv1.KillJobRequest{Owner: j.owner, Id: args.ID, Remove: args.Action == "remove"})
		return "(" + state(reply.GetJob()) + ")", err
	}
}

func (g *Gate) list(ctx context.Context, owner string) (*pluginv1.ToolResult, error) {
	clients := map[string]pluginv1.ExecutorServiceClient{}
	g.mu.Lock()
	for _, j := range g.jobs {
		if j.owner == owner {
			clients[j.executor] = j.client
		}
	}
	g.mu.Unlock()
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(clients)) {
		reply, err := clients[name].ListJobs(ctx, &pluginv1.ListJobsRequest{Owner: owner})
		if err != nil {
			return refusal(err)
		}
		for _, j := range reply.Jobs {
			lines = append(lines, fmt.Sprintf("%s (%s) %q", j.Id, state(j), j.Label))
		}
	}
	if len(lines) == 0 {
		lines = []string{"No jobs."}
	}
	return &pluginv1.ToolResult{Text: strings.Join(lines, "\n")}, nil
}
