package replay

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"github.com/chela/chela/plugins/fleet/rules"
)

// tripwire is a field that a probe asks of nil wherever the policy reads args, so that the error names it.
const tripwire = "withheldArguments"

// argumentProbe returns a function that reports whether judging a call would read its arguments.
// If not, the verdict is the same whatever they are, and a call can be replayed without them.
func argumentProbe(policy *rules.Policy) func(context.Context, rules.Call) bool {
	wired := slices.Clone(policy.Rules)
	for i, r := range wired {
		wired[i].When = withTripwires(r.When)
	}
	source, _ := json.Marshal(map[string]any{"rules": wired}) // It is plain data.
	probe, err := rules.Compile(string(source))
	return func(ctx context.Context, call rules.Call) bool {
		if err != nil {
			return true // The tripwires took the policy over a limit.
		}
		call.Args = nil
		verdict := probe.Evaluate(ctx, call)
		return verdict.Failed && strings.Contains(verdict.Reason, tripwire)
	}
}

func withTripwires(condition string) string {
	tree, _ := parser.Parse(condition) // It has been compiled.
	var ends argsEnds
	ast.Walk(&tree.Node, &ends)
	slices.Sort(ends)
	text := []rune(condition)
	for _, end := range slices.Backward(slices.Compact(ends)) {
		text = slices.Insert(text, end, []rune(".none."+tripwire)...)
	}
	return string(text)
}

// argsEnds has the place after each use of args, in runes.
type argsEnds []int

func (e *argsEnds) Visit(node *ast.Node) {
	if name, ok := (*node).(*ast.IdentifierNode); ok && name.Value == "args" {
		*e = append(*e, name.Location().To)
	}
}
