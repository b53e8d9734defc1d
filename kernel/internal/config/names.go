package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config/json5"
)

// This file warns of names that have the right type and can match nothing. In a deny list, such a
// name looks like a restriction and is none.

// ToolGroups lists what may follow "group:" in a tool list. Package policy has their members.
var ToolGroups = []string{"runtime", "fs", "web", "memory", "sessions", "automation", "messaging", "ui", "nodes", "agents", "media", "openclaw", "plugins"}

var sandboxBackends = []string{"bubblewrap", "docker", "podman"}

func (l *loader) checkNames(n *node, s *shape) {
	switch {
	case s.field("alsoAllow") != nil:
		for _, key := range []string{"allow", "alsoAllow", "deny"} {
			l.checkEach(n.get(key), toolNameProblem)
		}
	case s.name == "Maintenance", s.name == "Cron":
		l.checkQuantities(n)
	case s.name == "Commands":
		l.checkEach(n.get("ownerAllowFrom"), ownerProblem)
	case s.name == "Sandbox" && l.sandboxed:
		if b := n.get("backend"); b.is(json5.String) && b.text != "" && !slices.Contains(sandboxBackends, strings.ToLower(b.text)) {
			l.warn(b, "Chela has no such backend, so sandboxed commands and file tools do not run; %s", suggestion(b.text, sandboxBackends))
		}
	}
}

func (l *loader) checkEach(list *node, problem func(string) string) {
	for _, entry := range list.all() {
		if !entry.ignored && len(entry.unset) == 0 {
			if text := problem(strings.ToLower(strings.TrimSpace(entry.scalar()))); text != "" {
				l.warn(entry, "%s", text)
			}
		}
	}
}

func toolNameProblem(name string) string {
	if strings.ContainsAny(name, ", ") {
		return "matches no tool; write each name as an entry of its own"
	}
	if group, ok := strings.CutPrefix(name, "group:"); ok && !slices.Contains(ToolGroups, group) {
		return "matches no tool, since there is no such group; " + suggestion(group, ToolGroups)
	}
	return ""
}

func ownerProblem(address string) string {
	if channel, id, _ := strings.Cut(address, ":"); channel == "" || channel[0] == '@' || id == "" || id == "*" {
		return `makes nobody an owner; name one sender as channel:id, such as "telegram:42"`
	}
	return ""
}

func suggestion(name string, choices []string) string {
	if guess := nearest(name, choices); guess != "" {
		return fmt.Sprintf("did you mean %q?", guess)
	}
	return "choose from " + strings.Join(choices, ", ")
}
