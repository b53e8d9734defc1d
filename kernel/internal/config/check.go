package config

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/chela/chela/kernel/internal/config/json5"
)

// check validates a node against its shape, gives its keys their current spellings and notes its
// secrets. Active is false inside a feature that is switched off, where nothing need resolve.
func (l *loader) check(n *node, s *shape, active bool) {
	if n.ignored {
		return
	}
	if s.secret && (n.is(json5.String) || isSecretRef(n)) {
		l.noteSecret(n, active)
		return
	}
	if f := s.shorthand(n.kind); f != nil {
		bare := *n
		*n = *bare.implied(json5.Object, "")
		n.set(f.key, &bare)
	}
	if len(n.unset) > 0 && n.is(json5.String) && (s.kind != json5.String || len(s.enum) > 0) {
		l.unresolved(n, active, unsetMessage(n))
		n.ignored = true
		return
	}
	l.warnUnset(n, active)
	if problem := s.conform(n); problem != "" {
		l.fail(n, "%s", problem)
		n.ignored = true
		return
	}
	switch {
	case s.opaque:
		l.checkOpaque(n, "", active)
	case s.elem != nil:
		for key, child := range n.all() {
			if isComment(key) && !child.is(s.elem.kind) {
				n.set(key, nil)
				continue
			}
			l.check(child, s.elem, active && (s.elem.name != "PluginEntry" || l.pluginMayRun(key)))
			// Headers and variables hold ordinary settings too, which must not be redacted as secrets.
			if s.elem.secret && child.ref == nil && !looksSecret(key) {
				child.secret = false
			}
		}
	case s.kind == json5.Object:
		l.checkFields(n, s, active)
		if active {
			l.checkNames(n, s)
		}
	}
}

func (l *loader) checkFields(n *node, s *shape, active bool) {
	for _, f := range s.fields {
		if f.old != "" {
			l.rename(n, f.key, f.old)
		}
		if f.required && n.get(f.key) == nil {
			l.fail(n, "needs the key %q", f.key)
		}
	}
	for key, child := range n.all() {
		switch f := s.field(key); {
		case f != nil:
			l.check(child, f.shape, active && l.inUse(n, s, key))
		case s.raw != nil:
			l.warnIfMisspelt(child, key, s)
			l.checkOpaque(child, key, active && l.inUse(n, s, key))
		case !child.ignored:
			l.warnUnknown(child, key, s)
		}
	}
}

// inUse reports whether an object's own switches leave one of its keys in effect.
func (l *loader) inUse(n *node, s *shape, key string) bool {
	switch mode := n.get("mode").scalar(); {
	case s.name == "Auth" && mode != "" && mode != "trusted-proxy":
		return key == mode || key != "token" && key != "password"
	case s.name == "Sandbox" && key == "docker":
		return l.sandboxed
	case s.name == "Plugins" && key == "entries":
		return true // pluginMayRun judges each.
	}
	return key == "enabled" || n.get("enabled").scalar() != "false"
}

// pluginMayRun reports whether plugins.enabled leaves a plugin on.
func (l *loader) pluginMayRun(id string) bool {
	return l.checked.get("plugins", "enabled").scalar() != "false" || l.options.IsBasePlugin != nil && l.options.IsBasePlugin(id)
}

// checkOpaque finds the secrets in a value that only a plugin understands.
func (l *loader) checkOpaque(n *node, key string, active bool) {
	if isSecretRef(n) || n.is(json5.String) && looksSecret(key) {
		l.noteSecret(n, active)
		return
	}
	l.warnUnset(n, active && !isComment(key))
	for key, child := range n.all() {
		l.checkOpaque(child, key, active && n.get("enabled").scalar() != "false")
	}
}

func (l *loader) warnUnset(n *node, active bool) {
	switch {
	case !active || len(n.unset) == 0:
	case n.at.parent != nil && n.at.parent.key == "deny":
		// Left as it is, the entry would deny nothing.
		l.unresolved(n, true, unsetMessage(n))
	default:
		l.warn(n, "%s", unsetMessage(n))
	}
}

func unsetMessage(n *node) string {
	return fmt.Sprintf("the variable %s is not set; export it or add it to .env in the state folder", n.unset[0])
}

// conform converts a scalar to the shape's kind where that is allowed, or says what is wrong with it.
func (s *shape) conform(n *node) (problem string) {
	fromVariable := n.is(json5.String) && n.text != n.written
	if fromVariable && (s.kind == json5.Number || s.kind == json5.Bool) {
		if value, err := json5.Parse([]byte(n.text)); err == nil && value.Kind == s.kind {
			n.kind, n.text = value.Kind, value.Text
		}
	}
	switch {
	case n.kind != s.kind && (!s.loose || n.kind != json5.Number && n.kind != json5.Bool):
		return s.mismatch(n)
	case len(s.enum) > 0 && !slices.Contains(s.enum, n.text):
		problem = "must be one of " + strings.Join(s.enum, ", ")
		if guess := nearest(n.text, s.enum); guess != "" {
			problem += fmt.Sprintf("; did you mean %q?", guess)
		}
	case s.kind == json5.Number:
		number, err := strconv.ParseFloat(n.text, 64)
		low, _ := strconv.ParseFloat(cmp.Or(s.min, "-1e15"), 64)
		high, _ := strconv.ParseFloat(cmp.Or(s.max, "1e15"), 64)
		switch {
		case math.IsNaN(number):
			return "must be a number, not NaN"
		case number < low:
			return fmt.Sprintf("must be at least %.0f", low)
		case number > high || err != nil:
			return fmt.Sprintf("must be at most %.0f", high)
		case s.whole && number != math.Trunc(number):
			return "must be a whole number"
		}
	}
	return problem
}

func (s *shape) mismatch(n *node) string {
	want, fix := s.kind.String(), ""
	value, err := json5.Parse([]byte(n.text))
	switch {
	case n.is(json5.Null):
		fix = "; remove the key to get its default"
	case s.secret:
		want = `text, "${NAME}" or a SecretRef such as {source: "env", id: "NAME"}`
	case len(s.enum) > 0:
		want = "one of " + strings.Join(s.enum, ", ")
	case n.is(json5.String) && err == nil && value.Kind == s.kind:
		fix = "; remove the quotes"
	case s.kind == json5.Array && (n.kind == s.elem.kind || n.kind < json5.Array):
		fix = "; put it in brackets"
	case s.kind == json5.String && n.kind < json5.String:
		fix = "; put it in quotes"
	}
	return fmt.Sprintf("must be %s, not %s%s", want, n.kind, fix)
}
