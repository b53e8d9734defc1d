package rules

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"

	"github.com/chela/chela/sdk/ledger"
)

// The limits on judging one call, over all of the rules.
const (
	maxSteps = 1_000_000
	maxTime  = 2 * time.Second
)

// kindCode is hook.KindCode, whose package would bring gRPC into the server.
const kindCode = "code_mode_exec"

// Call is all that a rule sees.
type Call struct {
	// Gateway is the gateway's name, and Labels are those that the server gave it.
	Gateway string
	Labels  map[string]string
	Agent   string
	Session string
	// Sender is "channel:id".
	Sender string
	Owner  bool
	Tool   string
	// Code marks a cell of Code Mode, whose tool is named exec, as the shell is.
	Code bool
	// Args is a JSON object.
	Args json.RawMessage
}

// Recorded returns the call that a ledger's entry decided. Its arguments are as the ledger has them,
// with secrets masked. If they were cut short or were no object, whole is false and there are none.
func Recorded(r ledger.Record, gateway string, labels map[string]string) (call Call, whole bool) {
	call = Call{Gateway: gateway, Labels: labels, Agent: r.Agent, Session: r.Session, Sender: r.Sender, Owner: r.Owner, Tool: r.Tool, Code: r.Rule == kindCode}
	if whole = len(r.Args) == 0 || r.Args[0] == '{'; whole {
		call.Args = r.Args
	}
	return call, whole
}

// scope is a call as the language sees it. Expr reads a map directly, and a struct by reflection.
type scope = map[string]any

func newScope(call Call, args map[string]any, b *budget) scope {
	channel, _, _ := strings.Cut(call.Sender, ":")
	return scope{
		"gateway": call.Gateway, "labels": call.Labels, "agent": call.Agent, "session": call.Session, "sender": call.Sender, "channel": channel,
		"owner": call.Owner, "tool": call.Tool, "code": call.Code, "args": args, budgetName: b,
	}
}

// Verdict is a policy's answer. The zero value raises no objection.
type Verdict struct {
	Action Action `json:"action,omitempty"`
	// Rule is the id of the first rule that blocks, or else of the first that asks.
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Failed marks a block by a rule that could not be evaluated.
	Failed bool `json:"failed,omitempty"`
}

// Evaluate judges a call. A block outweighs a request for approval, whatever their order.
func (p *Policy) Evaluate(ctx context.Context, call Call) (verdict Verdict) {
	if len(p.Rules) == 0 {
		return verdict
	}
	var args map[string]any
	if len(call.Args) > 0 && json.Unmarshal(call.Args, &args) != nil {
		return Verdict{Action: Block, Reason: "the arguments cannot be read as a JSON object", Failed: true}
	}
	var machine vm.VM
	b := &budget{ctx: ctx, started: time.Now()}
	in := newScope(call, args, b)
	for _, r := range p.Rules {
		matched, err := r.matches(&machine, in, b)
		switch {
		case err != nil:
			return Verdict{Action: Block, Rule: r.ID, Reason: fmt.Sprintf("it could not be evaluated: %.200s", err), Failed: true}
		case matched && r.Action == Block:
			return Verdict{Action: Block, Rule: r.ID, Reason: r.Reason}
		case matched && verdict.Action == "":
			verdict = Verdict{Action: r.Action, Rule: r.ID, Reason: r.Reason}
		}
	}
	return verdict
}

func (r *Rule) matches(machine *vm.VM, in scope, b *budget) (bool, error) {
	if err := b.spend(); err != nil {
		return false, err
	}
	result, err := machine.Run(r.program, in)
	if located, ok := errors.AsType[*file.Error](err); ok {
		// Without the quoted source: the model is told this, and need not learn the rule.
		return false, errors.New(located.Message)
	}
	matched, ok := result.(bool)
	if err == nil && !ok {
		err = errors.New("its result is neither true nor false")
	}
	return matched, err
}

// budget is what judging one call has used.
type budget struct {
	ctx     context.Context
	started time.Time
	steps   int
}

func (b *budget) spend() error {
	if b.steps++; b.steps > maxSteps || time.Since(b.started) > maxTime {
		return errors.New("these arguments take too long to judge")
	}
	return b.ctx.Err()
}
