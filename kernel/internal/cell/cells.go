// Package cell runs the code that a model writes in Code Mode and in tool_search_code.
//
// The code runs in a plugin, which is not trusted. What it asks for is limited to the tools that the
// run can find, and crosses the gate with the run's identity. Its time is kept here, all that it
// sends is bounded, and no cell or call outlives the run.
package cell

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/chela/chela/kernel/internal/catalog"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/identity"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/code"
)

// maxFumbles is how many cells in a row may be invalid before a model is given up on.
const maxFumbles = 5

// Runtime is the plugin that runs code.
type Runtime interface {
	grpc.ClientConnInterface
	Sentence(error) string
}

// Cells is the cells of one run. Set Gate, and call Close when the run ends.
type Cells struct {
	Gate func(context.Context, gate.Invocation) gate.Outcome

	calling sync.WaitGroup
	// waiting counts the cells that are parked or about to be.
	waiting atomic.Int32
	mu      sync.Mutex
	parked  map[string]*cell
	// calls is those that have not ended, oldest first.
	calls   []*call
	saved   map[string][]byte
	fumbles map[string]int
}

// Use is a model's call to a control. A cell acts as the one that last started or resumed it.
type Use struct {
	// Runtime is nil if none is enabled.
	Runtime Runtime
	Surface *catalog.Surface
	Agent   *config.Agent
	Run     identity.Run
	CallID  string
	// Room is how many bytes of a result the model will be shown.
	Room int
}

// Perform takes a call to one of Controls through the gate, and runs it.
func (cs *Cells) Perform(ctx context.Context, u Use, name string, args []byte) *pluginv1.ToolResult {
	control := *controls()[name]
	control.Preparer = preparer{cs, u}
	outcome := cs.Gate(ctx, gate.Invocation{Run: u.Run, Route: gate.FromModel, ID: u.CallID, Tool: name, Args: withoutAlias(args), Control: &control})
	if outcome.Verdict == gate.Invalid {
		cs.score(u.Run, true)
	}
	return outcome.Result
}

// withoutAlias moves code from "command", where models that know the shell's exec put it, to the
// one key that hooks judge.
func withoutAlias(args []byte) []byte {
	var fields map[string]any
	_ = json.Unmarshal(args, &fields) // The gate says what is wrong with them.
	alias, aliased := fields["command"].(string)
	source, _ := fields["code"].(string)
	if strings.TrimSpace(source) == "" {
		source = alias
	}
	if !aliased || strings.TrimSpace(alias) != "" && alias != source {
		return args
	}
	fields["code"] = source
	delete(fields, "command")
	return []byte(catalog.Encode(fields))
}

type preparer struct {
	cells *Cells
	use   Use
}

func (p preparer) Prepare(_ context.Context, call gate.Call) (gate.Prepared, error) {
	return gate.Prepared{Run: func(ctx context.Context) (*pluginv1.ToolResult, error) {
		r := p.cells.perform(ctx, p.use, call)
		p.cells.score(p.use.Run, r.Code == code.InvalidInput)
		return &pluginv1.ToolResult{Text: catalog.Encode(r), IsJson: true, IsError: r.Status == failed, Images: r.images}, nil
	}}, nil
}

func (cs *Cells) perform(ctx context.Context, u Use, call gate.Call) report {
	// A struct would also match "CODE", which is not the key that hooks have judged.
	var args map[string]any
	_ = json.Unmarshal(call.Args, &args) // The gate has checked them.
	source, _ := args["code"].(string)
	id, _ := args["runId"].(string)
	switch {
	case call.Tool == catalog.WaitTool:
		if c := cs.unpark(id); c != nil {
			return c.proceed(ctx, u, &pluginv1.RunCellRequest{Message: &pluginv1.RunCellRequest_Resume{Resume: &pluginv1.CellResume{}}})
		}
		return failure(code.InvalidInput, "no cell with that runId is waiting: it has ended or expired, or another wait has it")
	case strings.TrimSpace(source) == "" || args["command"] != nil:
		return failure(code.InvalidInput, `put the JavaScript in "code", and nowhere else`)
	case u.Runtime == nil:
		return failure(code.Unavailable, "no enabled plugin runs code; take codemode out of plugins.deny, or turn tools.codeMode off")
	}
	return cs.start(ctx, u, source)
}

func (cs *Cells) score(run identity.Run, fumbled bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if model := run.Provider + "/" + run.Model; fumbled {
		cs.fumbles = put(cs.fumbles, model, cs.fumbles[model]+1)
	} else {
		delete(cs.fumbles, model)
	}
}

// GivenUp returns an error for a model, named as "provider/id", that keeps sending what cannot be run.
func (cs *Cells) GivenUp(model string, mode catalog.Mode) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.fumbles[model] < maxFumbles {
		return nil
	}
	fix := fmt.Sprintf("agents.defaults.models[%q].codeMode to false", model)
	if mode == catalog.SearchCode {
		fix = `tools.toolSearch.mode to "tools"`
	}
	return fmt.Errorf("the model sent code that could not be run %d times in a row; to have it call tools without code, set %s", maxFumbles, fix)
}

// Close ends the parked cells, and returns when their calls have ended. No Perform may be under way.
func (cs *Cells) Close() {
	cs.mu.Lock()
	for _, c := range cs.parked {
		c.end(errAborted)
	}
	cs.mu.Unlock()
	cs.calling.Wait()
}

func put[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}
