// Package rules owns a fleet's workspace policy: the document, its signature, and its verdict on a
// tool call. Gateways and the server's replay use the same code.
//
// A policy can only tighten. Evaluation is bounded and reads nothing but the call, and a rule that
// cannot be evaluated blocks.
package rules

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/vm"
	"go.yaml.in/yaml/v3"
)

// The limits on a policy.
const (
	MaxBytes = 256 << 10
	MaxRules = 1000

	maxID     = 64
	maxReason = 400
)

// DefaultMaxOffline applies when a policy states no maxOffline, and before any is published.
const DefaultMaxOffline = 24 * time.Hour

const (
	minOffline = time.Minute
	maxOffline = 365 * 24 * time.Hour
)

// Action is what a rule does to a call.
type Action string

// The actions. The empty Action raises no objection.
const (
	Block           Action = "block"
	RequireApproval Action = "requireApproval"
)

// Rule is one entry of a policy.
type Rule struct {
	ID string `json:"id"`
	// When is an expression over a [Call], in the language Expr.
	When   string `json:"when"`
	Action Action `json:"action"`
	Reason string `json:"reason,omitempty"`

	program *vm.Program
}

// Policy is a compiled document. It is safe for concurrent use, and must not be changed.
type Policy struct {
	// MaxOffline is how long a gateway may go on without hearing from the server.
	MaxOffline time.Duration
	Rules      []Rule
}

// Empty returns the policy of a fleet that has published none.
func Empty() *Policy { return &Policy{MaxOffline: DefaultMaxOffline} }

// Compile reads a document in YAML or JSON. Its error names the line of each mistake.
func Compile(source string) (*Policy, error) {
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("the policy is larger than the limit of %d KiB", MaxBytes>>10)
	}
	var root, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(source))
	if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
		return nil, errors.New(`the policy is empty; for one with no rules, write "rules: []"`)
	} else if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
		return nil, errors.New(`the policy has a second document after "---"; put all of the rules in one list`)
	}
	top, err := fields(root.Content[0], "the policy", "maxOffline", "rules")
	if err != nil {
		return nil, err
	}
	p := Empty()
	if node := top["maxOffline"]; node != nil {
		if p.MaxOffline, err = parseAge(node.Value); err != nil {
			return nil, at(node, "%v", err)
		}
	}
	list := top["rules"]
	if list == nil || list.Kind != yaml.SequenceNode {
		return nil, at(root.Content[0], `the policy needs a list of rules; for none, write "rules: []"`)
	}
	if len(list.Content) > MaxRules {
		return nil, at(list, "there are %d rules, and the limit is %d", len(list.Content), MaxRules)
	}
	var mistakes []error
	lines := strings.Split(source, "\n")
	for _, node := range list.Content {
		rule, err := compileRule(node, lines)
		if err == nil && slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.ID == rule.ID }) {
			err = at(node, "an earlier rule has the id %q too", rule.ID)
		}
		p.Rules, mistakes = append(p.Rules, rule), append(mistakes, err)
	}
	if err := errors.Join(mistakes...); err != nil {
		return nil, err
	}
	return p, nil
}

func compileRule(node *yaml.Node, lines []string) (Rule, error) {
	keys := []string{"id", "when", "action", "reason"}
	values, err := fields(node, "a rule", keys...)
	if err != nil {
		return Rule{}, err
	}
	text := map[string]string{}
	for _, key := range keys {
		value := values[key]
		if value != nil && (value.Kind != yaml.ScalarNode || tagged(value, lines)) {
			return Rule{}, at(value, "%s must be plain text; put it in quotes", key)
		} else if value != nil {
			text[key] = strings.TrimSpace(value.Value)
		}
	}
	r := Rule{ID: text["id"], When: text["when"], Action: Action(text["action"]), Reason: text["reason"]}
	switch {
	case r.ID == "" || len(r.ID) > maxID || strings.Trim(strings.ToLower(r.ID), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "":
		return r, at(node, "a rule needs an id of at most %d letters, digits, dots, hyphens and underscores", maxID)
	case r.Action != Block && r.Action != RequireApproval:
		return r, at(node, "rule %s: action must be %s or %s, since a fleet's policy can only tighten", r.ID, Block, RequireApproval)
	case r.When == "":
		return r, at(node, `rule %s: when is missing; to match every call, write "when: true"`, r.ID)
	case len(r.Reason) > maxReason:
		return r, at(values["reason"], "rule %s: the reason is longer than the limit of %d bytes", r.ID, maxReason)
	}
	if r.program, err = compileCondition(r.When); err != nil {
		return r, at(values["when"], "rule %s: %v", r.ID, err)
	}
	return r, nil
}

// tagged reports whether a value starts with an unquoted "!". YAML takes that for a tag and drops
// it, which would invert the rule.
func tagged(value *yaml.Node, lines []string) bool {
	if value.Line > len(lines) {
		return value.Style&yaml.TaggedStyle != 0
	}
	line := []rune(strings.TrimPrefix(lines[value.Line-1], "\ufeff"))
	return value.Column <= len(line) && line[value.Column-1] == '!'
}

// fields reads a mapping. It refuses a key that it does not know, since that could be a restriction.
func fields(node *yaml.Node, what string, known ...string) (map[string]*yaml.Node, error) {
	if node.Kind != yaml.MappingNode {
		return nil, at(node, "%s must be a mapping with the keys %s", what, strings.Join(known, ", "))
	}
	values := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		switch key := pair[0].Value; {
		case !slices.Contains(known, key):
			return nil, at(pair[0], "%s has no key %.40q; its keys are %s", what, key, strings.Join(known, ", "))
		case values[key] != nil:
			return nil, at(pair[0], "%s is given twice", key)
		default:
			values[key] = pair[1]
		}
	}
	return values, nil
}

func at(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))
}

func parseAge(text string) (time.Duration, error) {
	age, err := time.ParseDuration(text)
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		age = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || age < minOffline || age > maxOffline {
		return 0, fmt.Errorf("maxOffline is %.40q; write an age from 1m to 365d, such as 90m, 12h or 7d", text)
	}
	return age, nil
}
