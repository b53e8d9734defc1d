package codex

import (
	"fmt"
	"slices"
	"strings"
)

// fileChange is one file of a fileChange item. Diff is a new file's text, or a unified diff.
type fileChange struct {
	Path, Diff string
	Kind       struct {
		Type     string
		MovePath string `json:"move_path"`
	}
}

// patchText words Codex's changes for the gateway's apply_patch. Before has the files that they were made against.
func patchText(changes []fileChange, before map[string]string, spell func(path string) string) (string, error) {
	lines := []string{"*** Begin Patch"}
	for _, c := range changes {
		if strings.ContainsAny(c.Path+c.Kind.MovePath, "\r\n") {
			return "", fmt.Errorf("the path %q has a line break in it", c.Path)
		}
		switch c.Kind.Type {
		case "add":
			lines = append(lines, "*** Add File: "+spell(c.Path))
			for _, line := range splitLines(c.Diff) {
				lines = append(lines, "+"+line)
			}
		case "delete":
			lines = append(lines, "*** Delete File: "+spell(c.Path))
		case "update":
			lines = append(lines, "*** Update File: "+spell(c.Path))
			diff := c.Diff
			if to := c.Kind.MovePath; to != "" {
				lines, diff = append(lines, "*** Move to: "+spell(to)), strings.TrimSuffix(diff, "\n\nMoved to: "+to)
			}
			hunks, err := anchor(diff, splitLines(before[c.Path]))
			if err != nil {
				return "", fmt.Errorf("%s: %w", c.Path, err)
			}
			lines = append(lines, hunks...)
		default:
			return "", fmt.Errorf("%q is a kind of change that Chela does not know", c.Kind.Type)
		}
	}
	return strings.Join(append(lines, "*** End Patch"), "\n"), nil
}

func splitLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
	}
	return lines
}

// anchor rewrites a unified diff for a format that has no line numbers, where a hunk applies at its
// first match after the hunk before. So each gets as many more lines of context as make that the right one.
func anchor(diff string, file []string) (out []string, _ error) {
	from := 0
	for _, hunk := range strings.Split("\n"+diff, "\n@@ -")[1:] {
		var start int
		if _, err := fmt.Sscanf(hunk, "%d", &start); err != nil {
			return nil, fmt.Errorf("a hunk has no line number: %w", err)
		}
		body := slices.DeleteFunc(splitLines(hunk)[1:], func(line string) bool { return line == "" || line[0] == '\\' })
		var old []string
		for _, line := range body {
			if line[0] != '+' {
				old = append(old, line[1:])
			}
		}
		if len(old) > 0 {
			start-- // An empty range is numbered by the line before it.
		}
		end := start + len(old)
		if start < from || end > len(file) || !slices.Equal(file[start:end], old) {
			return nil, fmt.Errorf("it is not as it was read, at line %d; try the patch again", start+1)
		}
		first := start
		for more := 1; first > from && (first == end || occurs(file[first:end], file[from:end-1])); more *= 2 {
			first = max(from, start-more)
		}
		out = append(out, "@@")
		for _, line := range file[first:start] {
			out = append(out, " "+line)
		}
		out, from = append(out, body...), end
	}
	return out, nil
}

func occurs(block, within []string) bool {
	return strings.Contains("\n"+strings.Join(within, "\n")+"\n", "\n"+strings.Join(block, "\n")+"\n")
}
