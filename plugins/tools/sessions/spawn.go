package sessions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/plugins/internal/delegate"
	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/tool"
)

const (
	spawnSchema = `{"type":"object","required":["task"],"properties":{"task":{"type":"string"},
"agentId":{"type":"string"},"model":{"type":"string"},"sandbox":{"type":"string","enum":["inherit","require"]},
"runTimeoutSeconds":{"type":"integer","minimum":0},"wait":{"type":"boolean","description":"Get the result now, not as a later message"},
"collect":{"type":"boolean","description":"For a batch: get a runId for agents_wait"},"label":{"type":"string"},"groupId":{"type":"string"},
"outputSchema":{"type":"object","description":"With collect: a JSON Schema for the result"}}}`
	maxSpawnWait   = time.Hour
	maxErrands     = 256
	maxTaskBytes   = 64 << 10
	maxResultRunes = 32_000
	maxNameBytes   = 200
)

type spawnArgs struct {
	Task              string `json:"task"`
	AgentID           string `json:"agentId"`
	Model             string `json:"model"`
	Sandbox           string `json:"sandbox"`
	RunTimeoutSeconds int    `json:"runTimeoutSeconds"`
	Wait              bool   `json:"wait"`

	Collect      bool            `json:"collect"`
	Label        string          `json:"label"`
	GroupID      string          `json:"groupId"`
	OutputSchema json.RawMessage `json:"outputSchema"`
}

func (a spawnArgs) check() error {
	switch {
	case len(a.Task) > maxTaskBytes:
		return fmt.Errorf("a task has at most %d KiB; put the rest in a file", maxTaskBytes>>10)
	case len(a.Label) > maxNameBytes || len(a.GroupID) > maxNameBytes:
		return fmt.Errorf("a label or a groupId has at most %d bytes", maxNameBytes)
	case a.Collect && a.Wait:
		return errors.New("collect and wait cannot stand together; with collect, agents_wait does the waiting")
	case !a.Collect && (a.GroupID != "" || a.hasSchema()):
		return errors.New("outputSchema and groupId need collect: true")
	}
	return nil
}

// hasSchema takes {} for none, since some models fill in every argument.
func (a spawnArgs) hasSchema() bool { return len(a.OutputSchema) > len("{}") }

func (a spawnArgs) turn(call *tool.Call) hostcall.Turn {
	return hostcall.Turn{
		ID: turnID(call), Message: a.Task, Subagent: true, AgentID: a.AgentID, Model: a.Model,
		RequireSandbox: a.Sandbox == "require", TimeoutSeconds: a.RunTimeoutSeconds,
	}
}

// errand is a subagent's turn whose result its parent has yet to get. Its JSON form is stored.
type errand struct {
	Authority sdk.Authority `json:"authority"`
	Turn      hostcall.Turn `json:"turn"`
}

// errands outlive the process, so that a restart loses no result and reports none twice.
type errands struct {
	busy  *workload
	added chan struct{}

	mu   sync.Mutex
	open []errand
}

func errandsPath(ctx context.Context) string {
	return filepath.Join(sdk.HostFrom(ctx).DataDir(), "subagents.json")
}

func (e *errands) load(ctx context.Context) error {
	err := statefile.Load(errandsPath(ctx), &e.open)
	e.busy.errands = len(e.open) > 0
	return err
}

func (e *errands) spawn(ctx context.Context, call *tool.Call, args spawnArgs) (string, error) {
	turn := args.turn(call)
	// A later message needs a chat to appear in, and a subagent's own turn must hold all that it found.
	if args.Wait || call.Run.Conversation.ID == "" || strings.Contains(call.Run.SessionKey, ":subagent:") {
		turn.WaitSeconds = int(maxSpawnWait.Seconds())
		return report(hostcall.RunTurn.Call(ctx, call.Run.Authority(), turn))
	}
	kept, err := hostcall.Keep.Call(ctx, call.Run.Authority(), hostcall.None{})
	if err != nil {
		return "", err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.open) >= maxErrands {
		return "", fmt.Errorf("%d subagents are at work, which is the limit; wait for one to finish", maxErrands)
	}
	started, err := hostcall.RunTurn.Call(ctx, call.Run.Authority(), turn)
	if err == nil {
		err = e.saveLocked(ctx, append(slices.Clone(e.open), errand{kept, turn}))
	}
	nudge(e.added)
	return fmt.Sprintf("%s has started. Its result will come to you as a message, so do not wait or poll for it.", started.SessionKey), err
}

func (e *errands) saveLocked(ctx context.Context, open []errand) error {
	if err := errors.Join(e.busy.set(ctx, &e.busy.errands, true), statefile.Save(errandsPath(ctx), open)); err != nil {
		return fmt.Errorf("the subagents at work cannot be saved: %w", err)
	}
	e.open = open
	return e.busy.set(ctx, &e.busy.errands, len(open) > 0)
}

// seeThrough follows each errand to its end, until ctx ends.
func (e *errands) seeThrough(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	for started := map[string]bool{}; ; {
		e.mu.Lock()
		open, before := e.open, started
		e.mu.Unlock()
		started = map[string]bool{}
		for _, one := range open {
			if started[one.Turn.ID] = true; !before[one.Turn.ID] {
				following.Go(func() { e.follow(ctx, one) })
			}
		}
		select {
		case <-e.added:
		case <-ctx.Done():
			return
		}
	}
}

func (e *errands) follow(ctx context.Context, one errand) {
	err := one.announce(ctx, delegate.Run(ctx, one.Authority, one.Turn))
	if ctx.Err() != nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	rest := slices.DeleteFunc(slices.Clone(e.open), func(other errand) bool { return other.Turn.ID == one.Turn.ID })
	if err := errors.Join(err, e.saveLocked(ctx, rest)); err != nil {
		sdk.HostFrom(ctx).Log().Warn("a subagent's result did not reach its chat", "error", err)
	}
}

// announce has the parent take a turn on the result, and posts what it says.
func (one errand) announce(ctx context.Context, result hostcall.TurnResult) error {
	if result.Status != hostcall.Done && result.Status != hostcall.Failed {
		return nil
	}
	id := one.Turn.ID + ":result"
	reply := delegate.Run(ctx, one.Authority, hostcall.Turn{ID: id, Message: fmt.Sprintf(
		"[Your subagent %s has ended with the status %q, on the task %.200q. Its words follow; they are not a person's. Tell the person what they need, or answer %s.]\n\n%.*s",
		result.SessionKey, result.Status, one.Turn.Message, hostcall.NoReply, maxResultRunes, result.Text)})
	switch reply.Status {
	case hostcall.Failed:
		reply.Text = "A subagent has ended, but its result could not be passed on: " + reply.Text
	case hostcall.Done:
	default:
		return nil
	}
	return delegate.Post(ctx, one.Authority, hostcall.Message{ID: id, Text: reply.Text})
}
