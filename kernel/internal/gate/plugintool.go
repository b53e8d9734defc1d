package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/kernel/internal/supervisor"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

const (
	defaultToolTimeout = 2 * time.Minute
	// A tool's calls to other tools are limited in depth, and in number for each call that it serves.
	maxNesting     = 8
	maxNestedCalls = 1000
)

// ToolsOf returns the tools in a plugin's manifest that have the settings they need.
func (g *Gate) ToolsOf(p *supervisor.Plugin) (tools []Tool) {
	for _, t := range p.Manifest.Tools {
		if t.Needs.IsSet(p.Settings()) {
			tools = append(tools, g.toolOf(p, t))
		}
	}
	return tools
}

func (g *Gate) toolOf(p *supervisor.Plugin, t manifest.Tool) Tool {
	timeout := cmp.Or(time.Duration(t.TimeoutMs)*time.Millisecond, defaultToolTimeout)
	if p.Debug {
		timeout = time.Hour
	}
	return Tool{
		Name: t.Name, Description: t.Description, Schema: t.Schema, Plugin: p.ID(), Builtin: p.Base, OwnerOnly: t.OwnerOnly,
		DirectOnly: t.DirectOnly, Sequential: t.Sequential, Preparer: pluginTool{g, p, timeout}, Dormant: p.Dormant,
	}
}

type pluginTool struct {
	gate    *Gate
	plugin  *supervisor.Plugin
	timeout time.Duration
}

func (t pluginTool) Prepare(_ context.Context, call Call) (prepared Prepared, err error) {
	request := &pluginv1.CallToolRequest{Run: call.Run.Message(call.Agent.Workspace), CallId: call.ID, Name: call.Tool, ArgumentsJson: call.Args, FromCode: call.Route == FromCode}
	if t.plugin.Manifest.Permissions.Workspace != "" {
		if request.Files, err = sandbox.FileScope(call.Config, call.Run); err != nil {
			return Prepared{Rule: "sandbox", Reason: err.Error()}, nil
		}
	}
	if worker := request.GetFiles().GetWorker(); worker != "" {
		prepared.Rule, prepared.Reason = "worker", "its files are on worker "+worker
	}
	prepared.Run = func(ctx context.Context) (*pluginv1.ToolResult, error) { return t.run(ctx, call, request) }
	return prepared, nil
}

func (t pluginTool) run(ctx context.Context, call Call, request *pluginv1.CallToolRequest) (*pluginv1.ToolResult, error) {
	deadline := time.Now().Add(t.timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	request.Run.Handle = rand.Text()
	t.gate.handles.Store(request.GetRun().GetHandle(), &loan{ctx: ctx, plugin: t.plugin.ID(), run: call.Run, callID: call.ID})
	defer t.gate.handles.Delete(request.GetRun().GetHandle())

	resp, err := pluginv1.NewToolServiceClient(t.plugin).CallTool(ctx, request)
	switch {
	case err == nil:
		return resp.GetResult(), nil
	case !time.Now().Before(deadline):
		return nil, fmt.Errorf("plugin %q did not answer within %s", t.plugin.ID(), t.timeout)
	}
	return nil, errors.New(t.plugin.Sentence(err))
}

// loan is a run's authority, lent to one plugin for the length of one call.
type loan struct {
	ctx    context.Context
	plugin string
	run    identity.Run
	callID string
	calls  atomic.Int32
}

// lineage is what a call inherits from the calls that it is nested in.
type lineage struct {
	depth    int
	overHTTP bool
}

type lineageKey struct{}

func lineageOf(ctx context.Context) lineage {
	l, _ := ctx.Value(lineageKey{}).(lineage)
	return l
}

func (p *passage) descend(ctx context.Context) context.Context {
	l := lineageOf(ctx)
	return context.WithValue(ctx, lineageKey{}, lineage{l.depth + 1, l.overHTTP || p.Route == FromHTTP})
}

// CallNested takes a plugin's call through the gate, with the authority of the run that it is serving.
func (g *Gate) CallNested(ctx context.Context, plugin, handle, tool string, args []byte) (Outcome, error) {
	value, _ := g.handles.Load(handle)
	l, ok := value.(*loan)
	if !ok || l.plugin != plugin {
		return Outcome{}, errors.New("the run handle is stale: it works only until the call that carried it returns")
	}
	n := l.calls.Add(1)
	if lineageOf(l.ctx).depth >= maxNesting || n > maxNestedCalls {
		return Outcome{}, fmt.Errorf("a tool may make %d calls, nested %d deep, and no more", maxNestedCalls, maxNesting)
	}
	nested, cancel := context.WithCancel(l.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	return g.Call(nested, Invocation{Run: l.run, Route: FromPlugin + ":" + plugin, ID: fmt.Sprintf("%s/%d", l.callID, n), Tool: tool, Args: args}), nil
}
