package skills

import (
	"fmt"
	"strings"
	"testing"
)

func TestLimitsOfSkills(t *testing.T) {
	h, _ := start(t, &library{}, nil, map[string]string{
		"shared/a/b/kept/SKILL.md":   file("Three folders down", ""),
		"shared/a/b/c/deep/SKILL.md": file("Four folders down", ""),
		"shared/long/SKILL.md":       file("Too long", "") + strings.Repeat("x", 256<<10),
	})
	wantList(t, h, "kept: Three folders down")

	files := map[string]string{"shared/z/SKILL.md": file("The last", "")}
	for i := range 1000 {
		files[fmt.Sprintf("shared/empty%d/notes", i)] = ""
	}
	h, _ = start(t, &library{}, nil, files)
	wantList(t, h, "")

	clear(files)
	for i := range 200 {
		files[fmt.Sprintf("shared/s%d/SKILL.md", i)] = file(strings.Repeat("word ", 30), "")
	}
	h, _ = start(t, &library{}, nil, files)
	if prompt, err := h.BeforePromptBuild(t.Context(), "hello"); err != nil || len(prompt.AppendSystem) < 17_000 || len(prompt.AppendSystem) > 19_000 {
		t.Errorf("the list has %d bytes, %v", len(prompt.AppendSystem), err)
	}
}
