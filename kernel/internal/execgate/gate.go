// Package execgate is the kernel's side of the exec and process tools.
//
// It decides where a command would run and whether it may, asks when the policy says so, and hands
// an executor plugin the frozen plan and nothing else. A background job belongs to the session that
// started it and ends with the Gate.
package execgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/redact"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// Plugin is the id of the base plugin that both tools are listed under.
const Plugin = "exec"

const approvalTimeout = 30 * time.Minute

// Executors returns the client for an executor: "host", "worker" or a sandbox backend. It starts nothing.
type Executors func(name string) (pluginv1.ExecutorServiceClient, error)

// Gate serves the two tools. One Gate lasts through reloads, since each call brings its config.
type Gate struct {
	executors Executors
	redactor  *redact.Live

	// life bounds the jobs that outlast their calls.
	life     context.Context
	end      context.CancelFunc
	watchers sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]job
}

// New returns a Gate. The redactor is the one through which approvals are shown.
func New(executors Executors, redactor *redact.Live) *Gate {
	life, end := context.WithCancel(context.Background())
	return &Gate{executors: executors, redactor: redactor, life: life, end: end, jobs: map[string]job{}}
}

// Close kills the jobs that are still running.
func (g *Gate) Close() {
	g.mu.Lock()
	g.end()
	g.mu.Unlock()
	g.watchers.Wait()
}

// Tools returns exec and process.
func (g *Gate) Tools() []gate.Tool {
	return []gate.Tool{{
		Name: "exec", Plugin: Plugin, Builtin: true, Preparer: preparer(g.prepareExec), Schema: json.RawMessage(execSchema),
		Description: "Run a POSIX sh command. One still running after yieldMs (10000) becomes a job for the process tool.",
	}, {
		Name: "process", Plugin: Plugin, Builtin: true, Preparer: preparer(g.prepareProcess), Schema: json.RawMessage(processSchema),
		Description: "Manage exec's background jobs. poll waits up to timeout ms for new output; write sends data to stdin.",
	}}
}

// The schemas admit no other key, because encoding/json would read "Command" as "command" where a hook would not.
const (
	execSchema = `{"type":"object","required":["command"],"additionalProperties":false,"properties":{` +
		`"command":{"type":"string"},"workdir":{"type":"string"},"env":{"type":"object","additionalProperties":{"type":"string"}},` +
		`"yieldMs":{"type":"number","minimum":0},"background":{"type":"boolean"},"timeoutSeconds":{"type":"number","minimum":0},` +
		`"pty":{"type":"boolean"},"host":{"type":"string","enum":["auto","sandbox","gateway","node"]},` +
		`"ask":{"type":"string","enum":["off","on-miss","always"]},"elevated":{"type":"boolean","description":"Leave the sandbox"}}}`
	processSchema = `{"type":"object","required":["action"],"additionalProperties":false,"properties":{` +
		`"action":{"type":"string","enum":["list","poll","log","write","kill","remove"]},"sessionId":{"type":"string"},` +
		`"timeout":{"type":"number","minimum":0},"data":{"type":"string"},"eof":{"type":"boolean"},` +
		`"offset":{"type":"number","minimum":0},"limit":{"type":"number","minimum":0}}}`
)

type preparer func(context.Context, gate.Call) (gate.Prepared, error)

func (p preparer) Prepare(ctx context.Context, call gate.Call) (gate.Prepared, error) {
	return p(ctx, call)
}

// arguments are those of the exec tool.
type arguments struct {
	Command        string            `json:"command"`
	Workdir        string            `json:"workdir"`
	Env            map[string]string `json:"env"`
	YieldMs        *float64          `json:"yieldMs"`
	Background     bool              `json:"background"`
	TimeoutSeconds *float64          `json:"timeoutSeconds"`
	Pty            bool              `json:"pty"`
	Host           string            `json:"host"`
	Ask            string            `json:"ask"`
	Elevated       *bool             `json:"elevated"`
}

func (a arguments) takesInput() bool { return a.Background || a.YieldMs != nil || a.Pty }

func (g *Gate) prepareExec(ctx context.Context, call gate.Call) (gate.Prepared, error) {
	var args arguments
	if err := json.Unmarshal(call.Args, &args); err != nil {
		return gate.Prepared{}, err
	}
	d := decide(call.Config, call.Agent, call.Run, args, g.fetcher(ctx))
	prepared := gate.Prepared{Rule: d.deciding().Rule, Reason: d.deciding().Reason}
	if d.outcome() == Deny {
		return prepared, nil
	}
	if d.target.worker.ID != "" {
		prepared.Reason += "; it runs " + d.target.String()
	}
	executor, err := g.executors(d.target.executor)
	if err != nil {
		return gate.Prepared{}, fmt.Errorf("the %s executor is unavailable: %w", d.target.executor, err)
	}
	if d.outcome() == Ask {
		if prepared.Ask, err = g.question(d); err != nil {
			return gate.Prepared{Rule: "binding", Reason: err.Error()}, nil
		}
	}
	prepared.Ending = func() string { return d.ending }
	prepared.Run = func(ctx context.Context) (*pluginv1.ToolResult, error) {
		// The executor checks digests. Planning again also catches a name that now leads elsewhere.
		if d.outcome() == Ask && !reflect.DeepEqual(d.plan, decide(call.Config, call.Agent, call.Run, args, g.fetcher(ctx)).plan) {
			d.ending = "a script, program or folder changed after approval was asked for"
			return failure("Denied: " + d.ending + ". Nothing ran; call exec again to ask afresh."), nil
		}
		return g.run(ctx, executor, d)
	}
	return prepared, nil
}

func (g *Gate) question(d *decision) (*approval.Request, error) {
	request := &approval.Request{
		Source: approval.Exec, Title: "Run a command " + d.target.String(), Description: d.questions(), Severity: "warning",
		Details: d.details(), Timeout: approvalTimeout, GrantKey: d.grantKey, AllowUnattended: d.unattended,
	}
	if d.judgement.Control || d.target.elevated {
		request.Severity = "critical"
	}
	// Text dressed up as a secret would otherwise be masked in the prompt and still run.
	for _, detail := range request.Details {
		if structure(g.redactor.Current().String(detail.Value)) != structure(detail.Value) {
			return nil, errors.New("part of the command looks like a secret and would be hidden from the approver, along with " +
				"spaces or shell syntax; keep the secret in a file that the program reads")
		}
	}
	return request, nil
}

// structure keeps the characters that separate words or make code of them.
func structure(text string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(" \\$`;&|<>(){}", r) {
			return r
		}
		return -1
	}, text)
}

func failure(text string) *pluginv1.ToolResult {
	return &pluginv1.ToolResult{Text: text, IsError: true}
}
