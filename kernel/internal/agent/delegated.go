package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

const (
	// maxBacklog is how many of a harness's messages may wait while one of its calls runs.
	maxBacklog = 256
	// maxHistoryTokens keeps a history, with its images, within one message to a plugin.
	maxHistoryTokens = 1 << 20
	goOn             = "[The gateway restarted during this turn. Go on from where it stopped, and do not repeat what is done.]"
)

// delegated is a turn that a plugin's harness runs. It keeps the transcript in the form that the
// built-in loop does, so either can take the next turn. One goroutine serves the harness's messages
// in order, and only unlisted calls run beside it.
type delegated struct {
	*Harness
	*runtime
	job   *turn.Job
	route *route
	// opening is the index of the turn's input in the transcript.
	opening int

	sending  sync.Mutex
	stream   pluginv1.HarnessService_RunTurnClient
	unlisted chan struct{}
	tasks    sync.WaitGroup
	// seated is set while the turn holds one of the route's slots.
	seated bool

	// text, reasoning and usage belong to the transcript's next entry.
	text, reasoning streamed
	usage           session.Usage
	steps, calls    int
	stepBegan       time.Time
}

func (d *delegated) run(ctx context.Context) (none session.Entry, _ error) {
	job, r := d.job, d.route
	if len(job.Client.Tools) > 0 {
		return none, turn.Refused{Err: fmt.Errorf("%s runs on the harness %q, which cannot call a client's own tools; send the request without them", r.name, d.ID)}
	}
	job.Run.Provider, job.Run.Model, job.Result.Model = r.provider.GetId(), r.model.ID, r.name
	d.steps, d.unlisted = stepsTaken(job), make(chan struct{}, maxParallelCalls)
	d.text = streamed{kind: turn.TextDelta, filter: d.Redactor.Current().Stream(), report: job.Report}
	d.reasoning = streamed{kind: turn.ReasoningDelta, filter: d.Redactor.Current().Stream(), report: job.Report}
	ctx, cancel := context.WithCancelCause(ctx)
	defer d.tasks.Wait()
	defer cancel(nil)
	defer d.pause()
	start, err := d.start()
	if err == nil {
		err = d.proceed(ctx, start.GetInput().GetText())
	}
	if err != nil {
		return none, err
	}
	if d.stream, err = pluginv1.NewHarnessServiceClient(d.plugin).RunTurn(ctx); err != nil {
		return none, errors.New(d.plugin.Sentence(err))
	}
	d.send(&pluginv1.RunTurnRequest{Message: &pluginv1.RunTurnRequest_Start{Start: start}})
	messages := make(chan *pluginv1.RunTurnResponse, maxBacklog)
	d.tasks.Go(func() {
		defer close(messages)
		cancel(d.receive(ctx, messages))
	})
	for message := range messages {
		if done := message.GetDone(); done != nil {
			return d.finish(ctx, done)
		}
		// A harness that has ended may have left text and usage to record, but no request to serve.
		if ctx.Err() != nil && message.GetId() != 0 {
			continue
		}
		if err := d.serve(ctx, message); err != nil && !errors.Is(err, errDone) {
			return none, err
		}
	}
	return none, context.Cause(ctx)
}

// errDone ends the calls that a harness leaves behind.
var errDone = errors.New("the harness ended the turn")

// receive passes on the harness's messages, and returns why there are no more.
func (d *delegated) receive(ctx context.Context, messages chan<- *pluginv1.RunTurnResponse) error {
	for {
		message, err := d.stream.Recv()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("plugin %q left the turn without finishing it", d.plugin.ID())
		} else if err != nil {
			return errors.New(d.plugin.Sentence(err))
		}
		select {
		case messages <- message:
		case <-ctx.Done():
			return nil
		}
		if done := message.GetDone(); done.GetError() != "" {
			return fmt.Errorf("%.1000s", d.Redactor.Current().String(done.GetError()))
		} else if done != nil {
			return errDone
		}
	}
}

func (d *delegated) start() (*pluginv1.TurnStart, error) {
	job, entries := d.job, d.job.Session.Entries()
	offer, err := d.Gate.Offered(job.Run)
	if err != nil {
		return nil, err
	}
	for d.opening = len(entries); d.opening > 0 && entries[d.opening-1].Role == session.User && entries[d.opening-1].RunID == job.RunID; {
		d.opening--
	}
	start := &pluginv1.TurnStart{
		Run: job.Run.Message(job.Agent.Workspace), Harness: d.ID, Provider: d.route.provider, Model: d.route.request("", nil).GetModel(),
		Instructions: d.systemPrompt(job), Input: &pluginv1.ModelMessage{Role: session.User, Text: goOn}, Workdir: job.Agent.Workspace,
	}
	start.Model.Thinking = d.route.thinking(job.Agent, job.Thinking)
	if input := d.route.history(entries[d.opening:], view{}); len(input) > 0 {
		start.Input = input[0]
	}
	if d.opening > 0 && !job.Resumed && !entries[d.opening-1].Withdrawn {
		start.PreviousRunId = entries[d.opening-1].RunID
	}
	if snap := d.Models().snap; sandbox.Active(snap, job.Run) {
		start.Sandboxed, start.Workdir = true, cmp.Or(sandbox.WorkerOf(snap, job.Run).Dir, sandbox.Workdir)
	}
	for i, t := range offer.All {
		if offer.Allowed[i] && d.route.model.Compat.SupportsTools {
			start.Tools = append(start.Tools, t.Definition)
		}
	}
	return start, nil
}

// proceed lets the harness call its model, once there is a slot for it.
func (d *delegated) proceed(ctx context.Context, input string) error {
	if err := d.mayStep(); err != nil {
		return err
	}
	select {
	case d.route.slots <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	d.seated, d.stepBegan = true, time.Now()
	d.Hooks.Observe(manifest.LLMInput, d.job.Run, hook.Event{Model: d.route.name, Text: input})
	return nil
}

// pause gives up the slot, since a call may wait for a person, or for a subagent that needs one.
func (d *delegated) pause() {
	if d.seated {
		<-d.route.slots
	}
	d.seated = false
}

func (d *delegated) mayStep() error {
	if d.steps >= d.job.Agent.MaxSteps {
		return outOfSteps(d.job.Agent)
	}
	return d.afford(d.job.Agent, d.route)
}

func (d *delegated) serve(ctx context.Context, message *pluginv1.RunTurnResponse) (err error) {
	reply := &pluginv1.TurnReply{Id: message.GetId()}
	switch m := message.GetMessage().(type) {
	case *pluginv1.RunTurnResponse_TextDelta:
		return d.write(&d.text, m.TextDelta)
	case *pluginv1.RunTurnResponse_ReasoningDelta:
		return d.write(&d.reasoning, m.ReasoningDelta)
	case *pluginv1.RunTurnResponse_Aside:
		d.aside()
		return nil
	case *pluginv1.RunTurnResponse_Step:
		return d.count(m.Step.GetUsage())
	case *pluginv1.RunTurnResponse_Call:
		if m.Call.GetUnlisted() {
			return d.callUnlisted(ctx, m.Call, reply)
		}
		reply.Result, err = d.call(ctx, m.Call)
	case *pluginv1.RunTurnResponse_Steer:
		reply.Messages, err = d.steer(ctx)
	case *pluginv1.RunTurnResponse_History:
		reply.Messages = d.history()
	default:
		return fmt.Errorf("plugin %q sent a message that this Chela does not know; update Chela", d.plugin.ID())
	}
	if err == nil {
		d.send(&pluginv1.RunTurnRequest{Message: &pluginv1.RunTurnRequest_Reply{Reply: reply}})
	}
	return err
}

// send drops errors: Recv gives their cause.
func (d *delegated) send(message *pluginv1.RunTurnRequest) {
	d.sending.Lock()
	defer d.sending.Unlock()
	_ = d.stream.Send(message)
}

func (d *delegated) write(to *streamed, delta string) error {
	if to.text.Len()+len(delta) > maxAnswerBytes {
		return fmt.Errorf("the answer of the harness %q passed the limit of %d MiB", d.ID, maxAnswerBytes>>20)
	}
	to.emit(to.filter.Write(delta))
	return nil
}

// entry takes what has been streamed and spent since the last one.
func (d *delegated) entry(calls ...session.ToolCall) session.Entry {
	e := session.Entry{Role: session.Assistant, RunID: d.job.RunID, Model: d.route.name, Reasoning: d.reasoning.end(), Text: d.text.end(), ToolCalls: calls, Usage: d.usage}
	d.text.text.Reset()
	d.reasoning.text.Reset()
	d.usage = session.Usage{}
	return e
}

func (d *delegated) aside() {
	if d.text.end() != "" {
		d.job.Session.Stage(d.entry())
	}
}

// count charges a model call. One that should not have been made ends the turn, since a harness
// need not ask before it makes the next.
func (d *delegated) count(counted *pluginv1.Usage) error {
	over, usage := d.mayStep(), usageOf(counted)
	usage.Cost = d.charge(d.job.Agent.ID, d.route, usage)
	d.steps, d.usage, d.job.Result.Usage = d.steps+1, d.usage.Plus(usage), d.job.Result.Usage.Plus(usage)
	d.Hooks.Observe(manifest.LLMOutput, d.job.Run, hook.Event{Model: d.route.name, Text: d.text.text.String(), Usage: usage.Message(), Duration: time.Since(d.stepBegan)})
	d.stepBegan = time.Now()
	return over
}

func (d *delegated) invocation(id string, call *pluginv1.TurnCall) gate.Invocation {
	return gate.Invocation{Run: d.job.Run, Route: gate.FromHarness + ":" + d.ID, ID: id, Tool: call.GetName(), Args: call.GetArgumentsJson(), Confirm: call.GetConfirm()}
}

// call stages the call before the gate syncs its decision, so that a crash cannot hide it.
func (d *delegated) call(ctx context.Context, call *pluginv1.TurnCall) (*pluginv1.ToolResult, error) {
	// A harness that reports no steps is still bound by what as many steps could hold.
	if d.calls++; d.calls > d.job.Agent.MaxSteps*maxCallsPerStep {
		return nil, outOfSteps(d.job.Agent)
	}
	// A step may be reported only after its calls have been answered.
	if err := d.mayStep(); err != nil {
		return nil, err
	}
	written := []session.ToolCall{{Name: call.GetName(), Arguments: string(call.GetArgumentsJson())}}
	makeIDsUnique(written, nil)
	d.job.Session.Stage(d.entry(written...))
	d.pause()
	var result *pluginv1.ToolResult
	err := d.runCalls(ctx, d.job, []use{{call: written[0], meant: written[0]}}, func(ctx context.Context, u use, room int) *pluginv1.ToolResult {
		result = d.Gate.Call(ctx, d.invocation(u.call.ID, call)).Result
		short := shorten(result.GetText(), room)
		result.Text, result.IsJson = short, result.GetIsJson() && short == result.GetText()
		return result
	})
	if err != nil {
		return nil, err
	}
	return result, d.proceed(ctx, result.GetText())
}

func (d *delegated) callUnlisted(ctx context.Context, call *pluginv1.TurnCall, reply *pluginv1.TurnReply) error {
	select {
	case d.unlisted <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	in := d.invocation(fmt.Sprintf("%s/%d", d.job.RunID, reply.GetId()), call)
	d.tasks.Go(func() {
		defer func() { <-d.unlisted }()
		reply.Result = d.Gate.Call(ctx, in).Result
		d.send(&pluginv1.RunTurnRequest{Message: &pluginv1.RunTurnRequest_Reply{Reply: reply}})
	})
	return nil
}

func (d *delegated) steer(ctx context.Context) ([]*pluginv1.ModelMessage, error) {
	if !d.job.SteeringWaits() {
		return nil, nil
	}
	d.aside()
	before := len(d.job.Session.Entries())
	err := d.job.Steer(ctx)
	return d.route.history(d.job.Session.Entries()[before:], view{}), err
}

func (d *delegated) history() []*pluginv1.ModelMessage {
	earlier := d.job.Session.Entries()[:d.opening]
	return newest(d.route.history(earlier, currentView(earlier)), min(d.route.window(d.job)/2, maxHistoryTokens))
}

// newest returns the last turns that fit in room tokens. Of one that is too long by itself, it
// keeps the user's message and the last steps. No result is parted from its call.
func newest(messages []*pluginv1.ModelMessage, room int) []*pluginv1.ModelMessage {
	first, steps := len(messages), len(messages)
	for i, m := range slices.Backward(messages) {
		room -= messageTokens(messages[i : i+1])
		switch role := m.GetRole(); {
		case room < 0 && first < len(messages):
			return messages[first:]
		case room < 0 && role == session.User:
			return slices.Concat(messages[i:i+1], messages[steps:])
		case role == session.User:
			first = i
		case room >= 0 && role == session.Assistant:
			steps = i
		}
	}
	return messages[first:]
}

func (d *delegated) finish(ctx context.Context, done *pluginv1.TurnDone) (session.Entry, error) {
	<-ctx.Done() // The receiver has worded the failure, unless the turn was stopped first.
	switch last, err := d.entry(), context.Cause(ctx); {
	case done.GetRefused():
		return session.Entry{}, turn.Refused{Err: err}
	case !errors.Is(err, errDone):
		return session.Entry{}, err
	case strings.TrimSpace(last.Text) == "":
		return session.Entry{}, emptyAnswer(false)
	default:
		return last, nil
	}
}
