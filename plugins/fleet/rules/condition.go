package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

const (
	maxNodes = 1000
	// These names cannot be written in a condition, so only the compiler can use them.
	stepName   = "one step"
	budgetName = "the budget"
)

// functions are those whose result depends on their arguments alone, and is in proportion to those.
var functions = []string{
	"all", "any", "none", "one", "count", "filter",
	"len", "keys", "values", "first", "last", "type", "string", "int", "float", "abs",
	"lower", "upper", "trim", "trimPrefix", "trimSuffix", "split", "indexOf", "hasPrefix", "hasSuffix",
}

func compileCondition(source string) (*vm.Program, error) {
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, err
	}
	var check subset
	if ast.Walk(&tree.Node, &check); check.err != nil {
		return nil, check.err
	}
	var traps neverTrue
	if ast.Walk(&tree.Node, &traps); traps.err != nil {
		return nil, traps.err
	}
	step := expr.Function(stepName, func(args ...any) (any, error) { return true, args[0].(*budget).spend() }, new(func(*budget) bool))
	return expr.Compile(source, expr.Env(newScope(Call{}, nil, &budget{})), step, expr.AsBool(), expr.MaxNodes(maxNodes), expr.Patch(meter{}))
}

// subset refuses the parts of the language whose cost the size of the call does not bound.
type subset struct{ err error }

func (s *subset) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BuiltinNode:
		if !slices.Contains(functions, n.Name) {
			s.err = fmt.Errorf("a rule cannot call %s; its functions are %s", n.Name, strings.Join(functions, ", "))
		} else if n.Name == "string" && ast.Find(n, isSplit) != nil {
			// Nested in turn, the two would double a text each time.
			s.err = errors.New("a rule cannot call string on what split gives")
		}
	case *ast.CallNode:
		s.err = fmt.Errorf("a rule cannot call %s; its functions are %s", n.Callee, strings.Join(functions, ", "))
	case *ast.VariableDeclaratorNode, *ast.SequenceNode:
		s.err = errors.New("a rule is one expression, with no let and no semicolon")
	case *ast.IdentifierNode:
		if n.Value == "$env" {
			s.err = errors.New("a rule cannot use $env; name the variable itself")
		}
	case *ast.BinaryNode:
		if _, literal := n.Right.(*ast.StringNode); n.Operator == "matches" && !literal {
			s.err = errors.New("the pattern after matches must be written out in quotes")
		} else if n.Operator == ".." {
			s.err = errors.New("a rule cannot use a range; compare with <= and >=")
		}
	}
}

func isSplit(node ast.Node) bool {
	call, ok := node.(*ast.BuiltinNode)
	return ok && call.Name == "split"
}

// meter makes each turn of a loop spend a step, since the arguments decide how many there are.
type meter struct{}

func (meter) Visit(node *ast.Node) {
	if loop, ok := (*node).(*ast.PredicateNode); ok {
		step := &ast.CallNode{Callee: &ast.IdentifierNode{Value: stepName}, Arguments: []ast.Node{&ast.IdentifierNode{Value: budgetName}}}
		loop.Node = &ast.BinaryNode{Operator: "&&", Left: step, Right: loop.Node}
	}
}
