package cell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chela/chela/kernel/internal/catalog"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/code"
)

const (
	completed, waiting, failed = "completed", "waiting", "failed"
	// envelopeBytes is room for the rest of a report, and itemBytes for the JSON around one output.
	envelopeBytes, itemBytes = 512, 24
	// maxParkedInRun keeps one run from taking the room of all the others.
	maxParked, maxParkedInRun = 64, 8
	// grace is how long a runtime has to answer once a cell is due.
	grace = 10 * time.Second
)

var (
	// parkedCells counts those of all runs.
	parkedCells atomic.Int32

	errAborted = failure("aborted", "the cell was stopped with its run")
	errTimeout = failure(code.Timeout, "the code did not end in time and was stopped; calls that it had made may have had some effect")
)

// report is what the model is told. As an error, it is why a cell was ended.
type report struct {
	Status    string           `json:"status"`
	Value     json.RawMessage  `json:"value,omitempty"`
	Message   string           `json:"error,omitempty"`
	Code      code.Failure     `json:"code,omitempty"`
	RunID     string           `json:"runId,omitempty"`
	Reason    string           `json:"reason,omitempty"`
	Pending   []string         `json:"pendingToolCalls,omitempty"`
	Output    []map[string]any `json:"output,omitempty"`
	Telemetry telemetry        `json:"telemetry"`
	images    []*pluginv1.Image
}

type telemetry struct {
	Calls     int `json:"callCount"`
	Searches  int `json:"searchCount,omitempty"`
	Describes int `json:"describeCount,omitempty"`
}

func (r report) Error() string { return r.Message }

func failure(kind code.Failure, message string) report {
	return report{Status: failed, Code: kind, Message: message}
}

// cell is one piece of code. At most one call of the model's has it at a time.
type cell struct {
	cells  *Cells
	id     string
	limits *pluginv1.CellLimits
	ctx    context.Context
	end    context.CancelCauseFunc
	stream pluginv1.CodeService_RunCellClient
	counts telemetry
	// leave undoes what parking set up.
	leave func()

	calling sync.WaitGroup
	sending sync.Mutex
	// approvals counts the calls that wait for a person, and changed says that it has changed.
	unanswered, approvals atomic.Int32
	changed               chan struct{}
	// images is guarded by the mutex of cells.
	images []*pluginv1.Image
}

func (cs *Cells) start(ctx context.Context, u Use, source string) report {
	settings := u.Agent.CodeMode
	c := &cell{cells: cs, id: u.CallID, changed: make(chan struct{}, 1), limits: &pluginv1.CellLimits{
		TimeoutMs: int64(settings.TimeoutMs), MemoryBytes: int64(settings.MemoryLimitBytes), ParkedBytes: int64(settings.MaxSnapshotBytes),
		OutputBytes: int64(min(settings.MaxOutputBytes, max(u.Room-envelopeBytes, 1<<10))), PendingCalls: int32(settings.MaxPendingToolCalls),
	}}
	start := &pluginv1.CellStart{Run: u.Run.Message(u.Agent.Workspace), Code: source, Dialect: string(code.CodeMode), Limits: c.limits}
	if u.Surface.Mode == catalog.SearchCode {
		start.Dialect, c.limits.TimeoutMs = string(code.ToolSearch), int64(u.Agent.ToolSearch.CodeTimeoutMs)
	} else if u.Agent.Swarm.Enabled && hasSwarm(u.Surface) {
		c.limits.LiveAgents = int32(min(u.Agent.Swarm.MaxChildrenPerGroup, 1<<20))
	}
	for _, e := range u.Surface.Findable() {
		if server := serverOf(e); server == "" {
			start.Tools = append(start.Tools, e.Name)
		} else if !slices.Contains(start.GetMcpServers(), server) {
			start.McpServers = append(start.McpServers, server)
		}
	}
	// A parked cell outlives the call that started it.
	c.ctx, c.end = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { c.end(errAborted) })()
	var err error
	if c.stream, err = pluginv1.NewCodeServiceClient(u.Runtime).RunCell(c.ctx); err != nil {
		defer c.end(nil)
		return c.lost(u, err)
	}
	return c.proceed(ctx, u, &pluginv1.RunCellRequest{Message: &pluginv1.RunCellRequest_Start{Start: start}})
}

// proceed starts or resumes the cell, and serves it until it parks or ends.
func (c *cell) proceed(ctx context.Context, u Use, first *pluginv1.RunCellRequest) report {
	defer context.AfterFunc(ctx, func() { c.end(errAborted) })()
	var clock sync.WaitGroup
	over := make(chan struct{})
	clock.Go(func() { c.keepTime(over, u.Surface.Mode == catalog.SearchCode) })
	c.send(first)
	r := c.serve(u)
	close(over)
	clock.Wait()
	if r.Status == waiting {
		if full := c.cells.takeRoom(); full != "" {
			r = failure(code.Unavailable, full+", so this one was stopped; its calls may have had some effect")
		}
	}
	if r.Status != waiting {
		c.end(errAborted)
		c.calling.Wait()
	}
	c.cells.mu.Lock()
	defer c.cells.mu.Unlock()
	r.Telemetry, r.images, c.images = c.counts, c.images, nil
	if r.Status == waiting {
		c.park(&r, time.Duration(u.Agent.CodeMode.SnapshotTTLSeconds)*time.Second)
	}
	return r
}

func (c *cell) serve(u Use) report {
	for {
		message, err := c.stream.Recv()
		switch outcome := message.GetOutcome(); {
		case err != nil:
			return c.lost(u, err)
		case outcome != nil:
			r := c.read(u, outcome)
			if r.Status == outcome.GetStatus() && r.Status != waiting {
				// A stream that is cancelled rather than read to its end gets its plugin a health check.
				_, _ = c.stream.Recv()
			}
			return r
		case message.GetCall() == nil:
			c.send(c.lookUp(u, message))
		case c.unanswered.Add(1) > c.limits.GetPendingCalls():
			return failure(code.Internal, "the code runtime made more calls at once than tools.codeMode.maxPendingToolCalls")
		default:
			c.call(u, message)
		}
	}
}

func (c *cell) lost(u Use, err error) report {
	if r, ok := errors.AsType[report](context.Cause(c.ctx)); ok {
		return r
	} else if errors.Is(err, io.EOF) {
		return failure(code.Internal, "the code runtime gave no outcome")
	}
	return failure(code.Unavailable, u.Runtime.Sentence(err))
}

// read checks an outcome.
func (c *cell) read(u Use, o *pluginv1.CellOutcome) report {
	r := report{Status: o.GetStatus()}
	size, valid := len(o.GetValueJson())+len(o.GetError()), true
	for _, item := range o.GetOutput() {
		if size += len(item.GetText()) + itemBytes; int64(size) > c.limits.GetOutputBytes() {
			break
		} else if item.GetIsJson() {
			r.Output, valid = append(r.Output, map[string]any{"type": "json", "value": json.RawMessage(item.GetText())}), valid && json.Valid([]byte(item.GetText()))
		} else {
			r.Output = append(r.Output, map[string]any{"type": "text", "text": item.GetText()})
		}
	}
	switch r.Status {
	case completed:
		if r.Value = o.GetValueJson(); len(r.Value) == 0 {
			r.Value = []byte("null")
		}
		valid = valid && json.Valid(r.Value)
	case failed:
		r.Message, r.Code = o.GetError(), code.Failure(o.GetErrorCode())
		valid = valid && len(r.Code) <= 32
	case waiting:
		r.Reason, valid = map[bool]string{true: "yield", false: "pending_tools"}[o.GetYielded()], valid && u.Surface.Mode == catalog.CodeMode
	default:
		valid = false
	}
	switch {
	case int64(size) > c.limits.GetOutputBytes():
		return failure("output_limit_exceeded", fmt.Sprintf("the code gave more than %d bytes; return and print less", c.limits.GetOutputBytes()))
	case !valid:
		return failure(code.Internal, "the code runtime gave a malformed outcome")
	}
	return r
}

// keepTime tells the runtime when the model has waited long enough, and ends a cell that then goes
// on. Time spent waiting for approval does not count, unless the deadline is hard.
func (c *cell) keepTime(over <-chan struct{}, hard bool) {
	for left := time.Duration(c.limits.GetTimeoutMs()) * time.Millisecond; left > 0; {
		var rings <-chan time.Time
		since := time.Now()
		if hard || c.approvals.Load() == 0 {
			rings = time.After(left)
		}
		select {
		case <-over:
			return
		case <-c.changed:
		case <-rings:
		}
		if rings != nil {
			left -= time.Since(since)
		}
	}
	if hard {
		c.end(errTimeout)
		return
	}
	defer time.AfterFunc(grace, func() { c.end(errTimeout) }).Stop()
	c.send(&pluginv1.RunCellRequest{Message: &pluginv1.RunCellRequest_Due{Due: &pluginv1.CellDue{}}})
	<-over
}

// send leaves a failure to show when the stream is next read.
func (c *cell) send(message *pluginv1.RunCellRequest) {
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = c.stream.Send(message)
}

// takeRoom counts one more cell as parked, or says why there is no room.
func (cs *Cells) takeRoom() (full string) {
	if cs.waiting.Add(1) > maxParkedInRun {
		full = fmt.Sprintf("%d cells of this turn are waiting already (finish them with wait)", maxParkedInRun)
	} else if parkedCells.Add(1) > maxParked {
		parkedCells.Add(-1)
		full = fmt.Sprintf("%d cells are waiting already", maxParked)
	}
	if full != "" {
		cs.waiting.Add(-1)
	}
	return full
}

// park files the cell under its id until a wait takes it, or it is ended. The mutex of cells is held.
func (c *cell) park(r *report, ttl time.Duration) {
	cs := c.cells
	cs.parked, r.RunID = put(cs.parked, c.id, c), c.id
	for _, other := range cs.calls {
		if other.cell == c {
			r.Pending = append(r.Pending, other.tool.Name)
		}
	}
	expiry := time.AfterFunc(ttl, func() { c.end(errAborted) })
	forget := context.AfterFunc(c.ctx, func() { cs.unpark(c.id) })
	c.leave = func() { _, _ = forget(), expiry.Stop() }
}

// unpark returns nil if no such cell is parked.
func (cs *Cells) unpark(id string) *cell {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.parked[id]
	if c == nil {
		return nil
	}
	delete(cs.parked, id)
	cs.waiting.Add(-1)
	parkedCells.Add(-1)
	c.leave()
	return c
}
