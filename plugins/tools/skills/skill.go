package skills

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// skill is the front matter of a SKILL.md.
type skill struct {
	folder      `yaml:"-"`
	Name        string
	Description string
	Unlisted    bool `yaml:"disable-model-invocation"`
	// Clawdbot is OpenClaw's earlier name, which many skills still use.
	Metadata struct{ OpenClaw, Clawdbot *needs }

	// body is set for a bundled skill, which has no folder.
	body string
}

type needs struct {
	Always   bool
	OS       []string
	Requires struct {
		Bins, Env, Config []string
		AnyBins           []string `yaml:"anyBins"`
	}
}

func (s skill) needs() *needs { return cmp.Or(s.Metadata.OpenClaw, s.Metadata.Clawdbot, &needs{}) }

func cutFrontMatter(text string) (front, body string) {
	rest, opened := strings.CutPrefix(strings.TrimSpace(text), "---")
	front, body, closed := strings.Cut(rest, "\n---")
	if !opened || !closed {
		return "", text
	}
	return front, strings.TrimSpace(body)
}

func parse(f folder, text string) (*skill, error) {
	front, _ := cutFrontMatter(text)
	lines := strings.Split(front, "\n")
	for i, line := range lines {
		// People write "description: Use when: ...", which YAML takes for a second key.
		if value, ok := strings.CutPrefix(line, "description: "); ok && strings.Contains(value, ": ") && !strings.ContainsAny(value[:1], `"'|>`) {
			lines[i] = "description: " + strconv.Quote(value)
		}
	}
	s := &skill{folder: f}
	if err := yaml.Unmarshal([]byte(strings.Join(lines, "\n")), s); err != nil {
		return nil, fmt.Errorf("its front matter is not valid: %w", err)
	}
	switch s.Name = cmp.Or(s.Name, filepath.Base(f.name)); {
	case strings.TrimSpace(s.Description) == "":
		return nil, errors.New("it needs front matter with a description, between two lines of ---")
	case len(s.Name) > 64 || strings.Contains(s.Name, "\n"):
		return nil, errors.New("its name must be one line of at most 64 bytes")
	}
	return s, nil
}

// unmet says why a skill cannot work here. Commands get none of the gateway's variables, so only
// the operator can vouch for a skill that needs one, or a setting.
func (n *needs) unmet(vouched bool) error {
	missing := func(program string) bool { _, err := exec.LookPath(program); return err != nil }
	switch asks := n.Requires; {
	case len(n.OS) > 0 && !slices.Contains(n.OS, runtime.GOOS):
		return fmt.Errorf("it is for %s", strings.Join(n.OS, " or "))
	case n.Always:
	case slices.ContainsFunc(asks.Bins, missing):
		return fmt.Errorf("it needs the program %s on the PATH", asks.Bins[slices.IndexFunc(asks.Bins, missing)])
	case len(asks.AnyBins) > 0 && len(slices.DeleteFunc(slices.Clone(asks.AnyBins), missing)) == 0:
		return fmt.Errorf("it needs one of the programs %s on the PATH", strings.Join(asks.AnyBins, ", "))
	case len(asks.Env)+len(asks.Config) > 0 && !vouched:
		return fmt.Errorf("it needs %s; if it works here, set its enabled to true in skills.entries", strings.Join(slices.Concat(asks.Env, asks.Config), ", "))
	}
	return nil
}
