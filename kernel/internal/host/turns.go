package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/turn"
	"github.com/chela/chela/sdk/hostcall"
)

const (
	// maxHops ends a chain of turns that each start the next, as two sessions that answer each other would.
	maxHops         = 12
	maxMessageBytes = 1 << 20
	// resultLifetime is how long a turn's result is held. After that only its transcript has it.
	resultLifetime = 10 * time.Minute
)

// delegated is a turn that a plugin started.
type delegated struct {
	// parent is the session that spawned it, if it counts against that session's subagents.
	parent string
	// result is set before done is closed.
	result hostcall.TurnResult
	done   chan struct{}
}

func (m *Methods) runTurn(ctx context.Context, c caller, t hostcall.Turn) (hostcall.TurnResult, error) {
	request, err := m.requestFor(c, t)
	running := hostcall.TurnResult{Status: hostcall.Running, SessionKey: request.SessionKey}
	if err != nil || t.DryRun {
		return running, err
	}
	d, err := m.start(c, t, request)
	if errors.Is(err, session.ErrShutdown) {
		return outcome(request, hostcall.TurnResult{}, err), nil
	} else if err != nil || t.WaitSeconds == 0 {
		return running, err
	}
	var patience <-chan time.Time
	if t.WaitSeconds > 0 {
		patience = time.After(time.Duration(t.WaitSeconds) * time.Second)
	}
	select {
	case <-d.done:
		return d.result, nil
	case <-patience:
		return running, nil
	case <-ctx.Done():
		return running, ctx.Err()
	}
}

// requestFor decides whether the caller may have the turn, and with what authority it runs.
func (m *Methods) requestFor(c caller, t hostcall.Turn) (r turn.Request, err error) {
	switch {
	case t.ID == "" || len(t.ID) > 200:
		return r, errors.New("a turn needs an id of 1 to 200 bytes")
	case strings.TrimSpace(t.Message) == "" || len(t.Message) > maxMessageBytes:
		return r, fmt.Errorf("the message must not be empty, or longer than %d MiB", maxMessageBytes>>20)
	case t.TimeoutSeconds < 0 || t.TimeoutSeconds > 1<<30 || t.WaitSeconds > 1<<30:
		return r, errors.New("the time limit is out of range")
	case !t.Subagent && (t.Group != "" || t.OutputSchema != nil), len(t.Group) > 200:
		return r, errors.New("only a subagent has an output schema, or a group, whose name is at most 200 bytes")
	case t.Model != "" && !c.own && !c.Sender.Owner:
		return r, errors.New("only owners may choose the model; leave it out")
	case c.Limits.Hops >= maxHops:
		return r, fmt.Errorf("%d turns in a row have each started the next, which is the limit; report back to the person instead", maxHops)
	}
	r = turn.Request{
		RunID: c.plugin + ":" + t.ID, Sender: c.Sender, Conversation: c.Conversation, Text: t.Message,
		Model: t.Model, TimeoutSeconds: t.TimeoutSeconds, Limits: c.Limits,
	}
	var agent *config.Agent
	switch agentID := cmp.Or(t.AgentID, c.AgentID); {
	case t.Subagent:
		agent, err = placeSubagent(c, agentID, &r)
	case t.Isolated != "":
		if agent, r.SessionKey, err = session.Resolve(c.snap, agentID, c.plugin+":"+t.Isolated); err == nil && agent.ID != c.AgentID {
			err = c.mayReach(r.SessionKey)
		}
	default:
		agent, r.SessionKey, err = c.resolve(t.AgentID, t.SessionKey)
	}
	if err != nil {
		return r, err
	}
	r.AgentID, r.Depth = agent.ID, max(c.Depth, session.Depth(r.SessionKey))
	r.Limits.Plugin, r.Limits.Hops = c.plugin, c.Limits.Hops+1
	r.Limits.NeverAsks = r.Limits.NeverAsks || t.Group != ""
	if t.OutputSchema != nil {
		if r.Client, err = outputClient(t.OutputSchema); err != nil {
			return r, err
		}
	}
	if t.Tools != nil {
		r.Limits.Tools = append(slices.Clip(r.Limits.Tools), t.Tools)
	}
	if t.RequireSandbox || t.Subagent && c.Limits.Sandboxed {
		if !sandbox.Active(c.snap, identity.Run{AgentID: agent.ID, SessionKey: r.SessionKey, Limits: identity.Limits{Worker: c.Limits.Worker}}) {
			return r, fmt.Errorf(`it must run in a sandbox, and agent %q has none; set its sandbox.mode to "non-main" or "all"`, agent.ID)
		}
		r.Limits.Sandboxed = true
	}
	return r, nil
}

func placeSubagent(c caller, agentID string, r *turn.Request) (*config.Agent, error) {
	parent, ok := c.snap.Agent(c.AgentID)
	if !ok {
		return nil, errors.New("only a run in a session can have subagents")
	}
	child, _, err := session.Resolve(c.snap, agentID, "")
	switch rules := parent.Subagents; {
	case err != nil:
		return nil, err
	case child != parent && !covers(rules.AllowAgents, child.ID):
		return nil, fmt.Errorf("subagents.allowAgents does not let agent %q spawn agent %q", parent.ID, child.ID)
	case c.Depth >= rules.MaxSpawnDepth:
		return nil, fmt.Errorf("subagents may be nested %d deep (subagents.maxSpawnDepth); do the task yourself", rules.MaxSpawnDepth)
	}
	r.SessionKey = session.SubagentKey(c.SessionKey, child.ID, r.RunID)
	r.Model, r.TimeoutSeconds = cmp.Or(r.Model, child.Subagents.Model.Primary), cmp.Or(r.TimeoutSeconds, parent.Subagents.RunTimeoutSeconds)
	return child, nil
}

// start returns the turn that has the request's id, which it starts if need be.
func (m *Methods) start(c caller, t hostcall.Turn, request turn.Request) (*delegated, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := request.SessionKey + "\n" + request.RunID
	if d := m.turns[id]; d != nil {
		return d, nil
	}
	if m.Private && c.callID == "" {
		return nil, session.ErrShutdown
	}
	d := &delegated{done: make(chan struct{})}
	if t.Subagent && t.Group == "" {
		d.parent = c.SessionKey
	}
	if err := m.roomFor(c, t); err != nil {
		return nil, err
	}
	slot, err := m.reserve(c, request.SessionKey)
	if err != nil {
		return nil, err
	}
	if t.Subagent && !c.keptAt.IsZero() && m.Sessions.StoppedSince(request.SessionKey, c.keptAt) {
		slot.Stop(turn.ErrStopped)
	}
	m.turns[id] = d
	place := m.lineUp(c, t.Group)
	go func() { // The session manager waits for it, through the slot.
		place.wait(slot.Context())
		reply, err := m.reply(slot, t, request)
		m.mu.Lock()
		d.parent, d.result = "", outcome(request, reply, err)
		m.leave(place)
		m.mu.Unlock()
		slot.Release()
		close(d.done)
		time.AfterFunc(resultLifetime, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.turns, id)
		})
	}()
	return d, nil
}

// roomFor says why the caller may have no further subagent, if the turn is one and it may not.
func (m *Methods) roomFor(c caller, t hostcall.Turn) error {
	parent, ok := c.snap.Agent(c.AgentID)
	if !ok || !t.Subagent {
		return nil
	}
	if t.Group != "" {
		_, err := swarmAgent(c)
		return err
	}
	siblings := 0
	for _, other := range m.turns {
		if other.parent == c.SessionKey {
			siblings++
		}
	}
	if siblings >= parent.Subagents.MaxChildrenPerAgent {
		return fmt.Errorf("this session already has %d subagents at work (subagents.maxChildrenPerAgent); wait for one to finish", siblings)
	}
	return nil
}

// reserve checks the caller's handle once it has the slot. A stop ends the run first and its
// subagents next, so one that is spawned at that moment is either refused here or stopped there.
func (m *Methods) reserve(c caller, key string) (*session.Slot, error) {
	slot, err := m.Sessions.Reserve(context.Background(), key)
	if err != nil || c.handle == "" {
		return slot, err
	}
	if _, _, live := m.Gate.Lent(c.plugin, c.handle); !live {
		slot.Release()
		return nil, errStale
	}
	return slot, nil
}

func (m *Methods) reply(slot *session.Slot, t hostcall.Turn, request turn.Request) (hostcall.TurnResult, error) {
	if t.OutputSchema != nil {
		return m.structuredReply(slot, request)
	}
	result, err := m.answer(slot, request, t.Isolated != "" && !t.Subagent)
	return hostcall.TurnResult{Text: result.Text}, err
}

// answer runs a turn, or as much of it as its transcript lacks.
func (m *Methods) answer(slot *session.Slot, request turn.Request, afresh bool) (none turn.Result, _ error) {
	if err := slot.Wait(); err != nil {
		return none, err
	}
	s, err := slot.Session()
	if err != nil {
		return none, err
	}
	for _, e := range slices.Backward(s.Entries()) {
		if e.RunID != request.RunID {
			continue
		}
		request.Resumed = true
		switch {
		case e.Role == session.Tool:
			continue
		case e.Role == session.Assistant && (len(e.ToolCalls) == 0 || len(request.Client.Tools) > 0 && slices.ContainsFunc(e.ToolCalls, isOutput)):
			return turn.Result{Text: e.Text, ToolCalls: e.ToolCalls}, nil
		case e.Role == session.Notice && e.Text == turn.ErrStopped.Error():
			return none, turn.ErrStopped
		case e.Role == session.Notice && e.IsError:
			return none, errors.New(e.Text)
		}
		break
	}
	if afresh && !request.Resumed && len(s.Entries()) > 0 {
		if _, err := slot.Reset(); err != nil {
			return none, err
		}
	}
	return m.Turns.Run(slot, request, m.API.Publish, nil)
}

func outcome(request turn.Request, reply hostcall.TurnResult, err error) hostcall.TurnResult {
	if err == nil {
		reply.Status, reply.SessionKey = hostcall.Done, request.SessionKey
		return reply
	}
	result := hostcall.TurnResult{Status: hostcall.Failed, SessionKey: request.SessionKey, Text: err.Error(), TimedOut: turn.TimedOut(err)}
	switch {
	case errors.Is(err, session.ErrShutdown):
		result.Status = hostcall.Interrupted
	case errors.Is(err, turn.ErrStopped):
		result.Status = hostcall.Stopped
	}
	return result
}
