package skills

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestABundledSkillIsOfferedOnlyWhenAskedForAndUsable(t *testing.T) {
	on := func() *library { return &library{Enabled: map[string]bool{"experiments": true}} }
	t.Setenv("PATH", t.TempDir())
	h, _ := start(t, on(), nil, nil)
	if wantList(t, h, ""); !strings.Contains(h.Log(), "it needs the program chela-experiment") {
		t.Errorf("the log does not say why:\n%s", h.Log())
	}

	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	sibling := filepath.Join(filepath.Dir(self), "chela-experiment")
	if err := os.Symlink(self, sibling); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.Remove(sibling) })

	h, _ = start(t, &library{}, nil, nil)
	wantList(t, h, "")
	h, _ = start(t, on(), []string{"other"}, nil)
	wantList(t, h, "")
	h, _ = start(t, on(), nil, map[string]string{"workspace/skills/experiments/SKILL.md": file("Mine", "")})
	wantList(t, h, "experiments: Mine")

	h, _ = start(t, on(), nil, nil)
	if prompt, err := h.BeforePromptBuild(t.Context(), "hello"); err != nil || !strings.Contains(prompt.AppendSystem, "\n- experiments: Create, run and review") {
		t.Errorf("the prompt gains %q, %v", prompt.AppendSystem, err)
	}
	result, err := h.CallTool(t.Context(), "skill", openArgs{Name: "experiments"})
	if err != nil || !strings.HasPrefix(result.Text, "# Experiments") || !strings.Contains(result.Text, self) {
		t.Errorf("the skill reads %q, %v", result.Text, err)
	}
	if result, err := h.CallTool(t.Context(), "skill", openArgs{Name: "experiments", File: "skills.go"}); err != nil || !result.IsError {
		t.Errorf("another file gave %+v, %v", result, err)
	}
}
