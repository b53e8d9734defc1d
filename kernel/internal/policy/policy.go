// Package policy decides which tools a run may see and call.
//
// It is pure: a verdict follows from a config snapshot and the run's identity alone. A tool must
// pass every layer, so no layer can give back what another has taken away.
package policy

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/chela/chela/kernel/internal/config"
)

// Tool is what policy knows of a tool.
type Tool struct {
	Name, Plugin string
	// Builtin marks a tool of the kernel or of a base plugin.
	Builtin   bool
	OwnerOnly bool
}

// Named describes a tool that is known only by its name, or by an alias such as "bash".
func Named(name string) Tool {
	name = canonical(name)
	return Tool{Name: name, Builtin: groupOf(name) != ""}
}

// Verdict is one layer's answer, or that of all the layers.
type Verdict struct {
	Allowed bool   `json:"allowed"`
	Layer   string `json:"layer"`
	Reason  string `json:"reason"`
	// Where is the config entry behind the verdict. It is zero for a default or a fixed rule.
	Where config.Position `json:"where,omitzero"`
}

// Rules is the policy for one run. It is immutable.
type Rules struct {
	snap   *config.Snapshot
	layers []layer
}

// A layer refuses what deny covers, and then, if allow has entries, what neither it nor also covers.
type layer struct {
	name              string
	allow, also, deny list
	// lifted lists exempt a tool from deny.
	lifted []list
	// ownersOnly also refuses the tools that say so of themselves.
	ownersOnly bool
	// chosen marks a rule that was picked over others, so that it matters even when it is empty.
	chosen bool
}

type list struct {
	entries []string
	// key in section is the config key behind the list, if any.
	section []string
	key     string
	// label describes a list that the kernel supplies. It is empty for one that the operator wrote.
	label string
}

// Decide returns the verdict of the first layer that refuses the tool, or else allows it.
func (r *Rules) Decide(tool Tool) Verdict {
	t := newSubject(tool)
	if l, by, entry := r.refusal(t); l != nil {
		return r.verdict(l, t, false, by, entry)
	}
	return Verdict{Allowed: true, Layer: "policy", Reason: "every layer allows it"}
}

// Allows is Decide without the reason.
func (r *Rules) Allows(tool Tool) bool {
	l, _, _ := r.refusal(newSubject(tool))
	return l == nil
}

// refusal returns the first layer that refuses, if one does, and what judge says of it.
func (r *Rules) refusal(t subject) (*layer, *list, int) {
	for i := range r.layers {
		if allowed, by, entry := r.layers[i].judge(t); !allowed {
			return &r.layers[i], by, entry
		}
	}
	return nil, nil, -1
}

// Explain returns the verdict of each layer, in order.
func (r *Rules) Explain(tool Tool) []Verdict {
	t := newSubject(tool)
	verdicts := make([]Verdict, len(r.layers))
	for i := range r.layers {
		allowed, by, entry := r.layers[i].judge(t)
		verdicts[i] = r.verdict(&r.layers[i], t, allowed, by, entry)
	}
	return verdicts
}

// HasAllowlist reports whether the operator wrote an allow list that applies to the run.
// If so, a run that is left with no tool is a mistake to report.
func (r *Rules) HasAllowlist() bool {
	return slices.ContainsFunc(r.layers, func(l layer) bool { return len(l.allow.entries) > 0 && l.allow.label == "" })
}

// judge also returns the list that decided, if one did, and the index of its deciding entry or -1.
func (l *layer) judge(t subject) (allowed bool, by *list, entry int) {
	i := t.in(l.deny.entries)
	if i >= 0 && !slices.ContainsFunc(l.lifted, func(by list) bool { return t.in(by.entries) >= 0 }) || l.ownersOnly && t.OwnerOnly {
		return false, &l.deny, i
	}
	if len(l.allow.entries) == 0 {
		return true, nil, -1
	}
	for _, by := range [...]*list{&l.allow, &l.also} {
		if i := t.allowedBy(by.entries); i >= 0 {
			return true, by, i
		}
	}
	return false, &l.allow, -1
}

func (r *Rules) verdict(l *layer, t subject, allowed bool, by *list, entry int) Verdict {
	v := Verdict{Allowed: allowed, Layer: l.name}
	switch {
	case by == nil && len(l.deny.entries) == 0:
		v.Reason = "no restriction"
		if l.chosen {
			v.Where = r.where(l.deny.section)
		}
		return v
	case by == nil:
		by, v.Reason = &l.deny, "not denied"
	case by.label == "" && entry >= 0:
		v.Reason = fmt.Sprintf("%s lists %q", by.key, by.entries[entry])
		v.Where = r.where(by.section, by.key, strconv.Itoa(entry))
		return v
	case by.label == "":
		v.Reason = "allow does not list " + t.spelled
	case by == &l.deny:
		v.Reason = by.label
	case allowed:
		v.Reason = by.label + " includes it"
	default:
		v.Reason = by.label + " does not include " + t.spelled
	}
	v.Where = r.where(by.section, by.key)
	return v
}

func (r *Rules) where(section []string, keys ...string) config.Position {
	if section == nil {
		return config.Position{}
	}
	return r.snap.Where(slices.Concat(section, keys)...)
}

// HTTPDenied reports whether POST /tools/invoke refuses a tool whatever the rest of policy says.
func HTTPDenied(snap *config.Snapshot, toolName string) bool {
	t := newSubject(Named(toolName))
	// Only its name lifts a tool from the default list, so that a "*" cannot open a shell by accident.
	lifted := slices.ContainsFunc(snap.Gateway.Tools.Allow, func(entry string) bool { return canonical(entry) == t.Name })
	return t.in(snap.Gateway.Tools.Deny) >= 0 || !lifted && slices.Contains(httpDeny, t.Name)
}
