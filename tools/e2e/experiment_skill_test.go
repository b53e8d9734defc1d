//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheExperimentsSkill(t *testing.T) {
	t.Parallel()
	h := startGateway(t, "")
	if tools := h.ask("tools"); strings.Contains(tools, "`skill") {
		t.Fatalf("an operator who has asked for no skill pays for the tool:\n%s", tools)
	}
	h.chela("config", "set", "skills.entries.experiments.enabled", "true")
	var skill string
	eventually(t, "the skill can be read", func() bool {
		skill = h.ask("skill experiments")
		return strings.Contains(skill, "# Experiments")
	})

	command := regexp.MustCompile("`([^`]+ experiment) COMMAND`").FindStringSubmatch(skill)
	if command == nil {
		t.Fatalf("the skill names no command:\n%s", skill)
	}
	wantText(t, h.ask("exec "+command[1]+" create trial ada"), "IDENTITY.md")
	if _, err := os.Stat(filepath.Join(h.Workspace, "experiments", "trial", "experiment.json")); err != nil {
		t.Error(err)
	}

	var help string
	for _, name := range []string{"run", "logs", "review"} {
		help += h.chela("experiment", name, "--help")
	}
	wantText(t, help, regexp.MustCompile(`--[a-z][a-z-]+`).FindAllString(skill, -1)...)
}
