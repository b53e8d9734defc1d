// Package agent is the built-in harness: it builds the prompt, calls the model, takes the model's
// tool calls through the gate, and repeats until the model answers. Where a model's agentRuntime
// names a plugin's harness, that drives the model instead, and this package keeps the record.
//
// Between compactions, each request to a model extends the one before it byte for byte, so that
// providers' caches hit. It pairs every tool call with one result, whatever state a failure left
// the transcript in. A compaction changes what models see, and removes nothing from the transcript.
package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/catalog"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/decision"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/scripthook"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// maxOverflows is how often one step halves its conversation before it gives up.
const maxOverflows = 4

// Harness is the built-in turn.Harness. Set its fields, then call Apply.
type Harness struct {
	Gate      *gate.Gate
	Decisions *decision.Runtime
	Hooks     *hook.Runner
	Scripts   *scripthook.Runner
	Store     *store.Store
	Redactor  *redact.Live
	Log       hclog.Logger

	models  atomic.Pointer[Models]
	catalog catalog.Catalog
}

// Apply puts models in force from each run's next step.
func (h *Harness) Apply(models *Models) {
	if old := h.models.Load(); old != nil && cap(old.slots) == cap(models.slots) {
		models.slots = old.slots
	}
	h.models.Store(models)
}

// Models returns the models in force.
func (h *Harness) Models() *Models { return h.models.Load() }

// Run implements turn.Harness.
func (h *Harness) Run(ctx context.Context, job *turn.Job) (none session.Entry, _ error) {
	if job.Resumed {
		if err := h.recoverCalls(ctx, job); err != nil {
			return none, err
		}
	}
	if harness, r, err := h.Models().delegate(job.Agent, job.Model); err != nil {
		return none, err
	} else if harness != nil {
		return (&delegated{Harness: h, runtime: harness, job: job, route: r}).run(ctx)
	}
	judgment, err := h.assist(ctx, job)
	if err != nil {
		return none, err
	}
	p := &prompt{system: h.systemPrompt(job), judgment: judgment, tools: h.openToolbox(job), compactAhead: job.Agent.Compaction.Enabled}
	defer p.tools.close()
	for step := stepsTaken(job); step < job.Agent.MaxSteps; step++ {
		answer, err := h.step(ctx, job, p)
		if err != nil {
			return none, err
		}
		if len(answer.ToolCalls) == 0 {
			if strings.TrimSpace(answer.Text) == "" {
				return none, emptyAnswer(job.Result.Truncated)
			}
			return answer, nil
		}
		job.Session.Stage(answer)
		var ours []use
		for _, call := range answer.ToolCalls {
			if u := p.tools.read(call); u.err == nil && clientRuns(job, u.meant.Name) {
				job.Result.ToolCalls = append(job.Result.ToolCalls, u.meant)
			} else {
				ours = append(ours, u)
			}
		}
		if err := h.runCalls(ctx, job, ours, p.tools.perform); err != nil {
			return none, err
		}
		if len(job.Result.ToolCalls) > 0 {
			job.Result.Text = answer.Text
			return none, nil
		}
		if err := job.Steer(ctx); err != nil {
			return none, err
		}
		// Nothing has judged a message that joins the turn.
		job.Run.Conversational = job.Run.Conversational && !job.Joined
	}
	return none, outOfSteps(job.Agent)
}

func outOfSteps(agent *config.Agent) error {
	return fmt.Errorf("the turn reached its limit of %d steps without an answer; ask it to go on, or raise agents.defaults.maxSteps", agent.MaxSteps)
}

func emptyAnswer(truncated bool) error {
	if truncated {
		return errors.New("the model reached its output limit before it answered; raise the model's maxTokens")
	}
	return errors.New("the model gave an empty answer; try again")
}

func clientRuns(job *turn.Job, tool string) bool {
	return slices.ContainsFunc(job.Client.Tools, func(t turn.ClientTool) bool { return t.Name == tool })
}

// stepsTaken keeps a restart from renewing a turn's allowance.
func stepsTaken(job *turn.Job) (steps int) {
	if job.Resumed {
		for _, e := range job.Session.Entries() {
			if e.Role == session.Assistant && e.RunID == job.RunID {
				steps++
			}
		}
	}
	return steps
}

// prompt is what the steps of one turn share.
type prompt struct {
	system string
	tools  *toolbox
	// judgment is that of Decision assistance, until the first model call has recorded it.
	judgment *decision.Judgment
	// compactAhead ends with a failure, so that a turn waits for a summary in vain only once.
	compactAhead bool
}

// step gets one answer, from the first of the agent's models that gives one.
func (h *Harness) step(ctx context.Context, job *turn.Job, p *prompt) (session.Entry, error) {
	a, err := h.firstAnswer(ctx, job.Agent.Retry, h.Models().Choices(job.Agent, job.Model), func(r *route) (answer, error) { return h.ask(ctx, job, r, p) })
	if err != nil {
		return session.Entry{}, err
	}
	job.Result.Usage, job.Result.Truncated = job.Result.Usage.Plus(a.Usage), a.truncated
	a.RunID = job.RunID
	makeIDsUnique(a.ToolCalls, job.Session.Entries())
	return a.Entry, nil
}

// ask compacts the conversation when it nears the model's context, and again if it overflows.
func (h *Harness) ask(ctx context.Context, job *turn.Job, r *route, p *prompt) (answer, error) {
	if id := h.Models().named(job.Agent, r); !isBuiltIn(id) {
		return answer{}, fmt.Errorf("%s has the agentRuntime %q, so it cannot take over a turn of the built-in loop", r.name, id)
	}
	job.Run.Provider, job.Run.Model, job.Result.Model = r.provider.GetId(), r.model.ID, r.name
	request, err := p.request(job, r)
	if err != nil {
		return answer{}, err
	}
	shrink := func(goal int) (bool, error) {
		shorter, err := h.shrink(ctx, job, r, goal, "")
		request.Messages = r.history(job.Session.Entries(), currentView(job.Session.Entries()))
		return shorter, err
	}
	size, fixed, room := messageTokens(request.GetMessages()), fixedTokens(request), r.room(job)
	if p.compactAhead && room > fixed && max(fixed+size, reportedTokens(job.Session.Entries())) > room {
		_, err := shrink(min(size, room-fixed) / 2)
		p.compactAhead = err == nil
	}
	confirmed := func() (_ *pluginv1.GenerateRequest, err error) {
		request, err = h.confirm(job, r, p, request)
		return request, err
	}
	for overflows := 0; ; overflows++ {
		a, err := h.generate(ctx, job.Agent, job.Run, r, confirmed, job.Report)
		if job.Run.Conversational && errors.As(err, new(turn.Refused)) && !isOverflow(err) && !errors.As(err, new(shown)) {
			// Some providers refuse a history of tool calls in a request that has no tools.
			h.Log.Warn("a model refused a turn that Decision assistance had left without tools, and is asked again with them", "model", r.name)
			job.Run.Conversational = false
			return h.ask(ctx, job, r, p)
		}
		if !isOverflow(err) || errors.As(err, new(shown)) || overflows == maxOverflows {
			return a, err
		}
		if shorter, failure := shrink(messageTokens(request.GetMessages()) / 2); !shorter && failure != nil {
			return a, fmt.Errorf("%w (It could not be compacted: %s)", err, failure.Error())
		} else if !shorter {
			return a, err
		}
	}
}

func (p *prompt) request(job *turn.Job, r *route) (*pluginv1.GenerateRequest, error) {
	request := r.request(p.system, job.Session.Entries())
	request.CacheKey, request.Temperature = job.Run.SessionID, job.Client.Temperature
	request.Model.Thinking = r.thinking(job.Agent, job.Thinking)
	if job.Client.MaxTokens > 0 {
		request.MaxTokens = job.Client.MaxTokens
	}
	return request, p.tools.offer(r, request)
}
