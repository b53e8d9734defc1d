package skills

import (
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

//go:embed bundled/experiments.md
var experiments string

// bundled holds the SKILL.md of each skill that comes with Chela, by name. A bundled skill has no other
// files. In its text, {chela} stands for the running program.
var bundled = map[string]string{"experiments": experiments}

// findBundled returns those that the operator has turned on by name, so that they cost nobody else a byte of prompt.
func (l *library) findBundled() (found []skill, failure error) {
	for name, text := range bundled {
		if l.Enabled[name] {
			s, err := parseBundled(name, text)
			if failure = errors.Join(failure, err); err == nil {
				found = append(found, *s)
			}
		}
	}
	return found, failure
}

func parseBundled(name, text string) (*skill, error) {
	s, err := parse(folder{name: name}, text)
	if err != nil {
		return nil, err
	}
	chela, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// Chela runs the programs that lie beside it, whether or not they are on the PATH.
	programs := s.needs().Requires.Bins
	for i, program := range programs {
		if sibling, err := exec.LookPath(filepath.Join(filepath.Dir(chela), program)); err == nil {
			programs[i] = sibling
		}
	}
	command, err := syntax.Quote(chela, syntax.LangPOSIX)
	_, body := cutFrontMatter(text)
	s.body = strings.ReplaceAll(body, "{chela}", command)
	return s, err
}
