package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
)

// neverTrue refuses a comparison that looks right and that no call can satisfy. Such a rule would be
// published without complaint, and restrict nothing.
type neverTrue struct{ err error }

func (v *neverTrue) Visit(node *ast.Node) {
	n, ok := (*node).(*ast.BinaryNode)
	if !ok || v.err != nil {
		return
	}
	switch n.Operator {
	case "==", "!=":
		v.err = errors.Join(checkEqual(n.Left, n.Right), checkEqual(n.Right, n.Left))
	case "in":
		if list, ok := n.Right.(*ast.ArrayNode); ok {
			for _, element := range list.Nodes {
				v.err = errors.Join(v.err, checkEqual(n.Left, element))
			}
		}
	case "matches":
		if pattern, ok := n.Right.(*ast.StringNode); ok && strings.Contains(pattern.Value, "\b") {
			v.err = errors.New("in quotes, \\b is a backspace; put the pattern between backticks, as in `\\brm\\b`")
		}
	}
}

func checkEqual(left, right ast.Node) error {
	variable, named := left.(*ast.IdentifierNode)
	literal, written := right.(*ast.StringNode)
	if !named || !written {
		return nil
	}
	name, text := variable.Value, literal.Value
	switch {
	case !slices.Contains([]string{"gateway", "agent", "session", "sender", "channel", "tool"}, name):
		return nil
	case strings.HasPrefix(text, "*") || strings.HasSuffix(text, "*"):
		return fmt.Errorf("%s is compared with %.80q exactly, and * is no wildcard; use startsWith, endsWith or matches", name, text)
	case name == "sender" && !strings.Contains(text, ":"):
		return fmt.Errorf(`no sender is %.80q; write its channel too, as in "telegram:12345"`, text)
	case name == "channel" && text != strings.ToLower(text):
		return fmt.Errorf("no channel is %.80q; write it in lower case", text)
	case name == "tool" && strings.HasPrefix(text, "group:"):
		return fmt.Errorf(`a rule knows no %.80q; list the tools, as in tool in ["write", "edit", "apply_patch"]`, text)
	case name == "tool" && gateName(text) != text:
		return fmt.Errorf("no call has the tool %q; write %q", text, gateName(text))
	}
	return nil
}

// gateName returns the name under which the gate knows a tool that a config or a harness spells
// otherwise. Other names keep their case, which matters in those of an MCP server.
func gateName(tool string) string {
	switch lower := strings.ToLower(tool); lower {
	case "bash", "gateway_exec":
		return "exec"
	case "automations":
		return "cron"
	case "apply-patch", "gateway_apply_patch":
		return "apply_patch"
	case "exec", "process", "read", "write", "edit", "ls", "apply_patch", "web_fetch", "web_search", "message", "cron", "gateway":
		return lower
	}
	return tool
}
