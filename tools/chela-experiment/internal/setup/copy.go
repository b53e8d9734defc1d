package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

const (
	maxFiles = 20_000
	maxBytes = 256 << 20
)

// variableUse finds ${NAME}, "$NAME" and the id of a SecretRef.
var variableUse = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:\$\{|["']\$|\bid["']?\s*:\s*["'])([A-Z_][A-Z0-9_]*)["'}]`)
})

// copier copies an agent's folder. A link becomes what it leads to, so that agents can share skills
// and includes, and no agent can change another's.
type copier struct {
	// root is the real path of the experiments' folder, which no link may leave.
	root, room string
	files      int
	bytes      int64
	// variables are those that the config's files use.
	variables []string
}

// copy is given the real paths of the folders above from, to catch a loop.
func (c *copier) copy(from, to string, inWorkspace bool, above []string) error {
	resolved, err := filepath.EvalSymlinks(from)
	if err != nil {
		return experiment.Broken.Errorf("cannot copy %s: %w", from, err)
	}
	info, err := os.Stat(resolved)
	if err != nil {
		return err
	}
	c.files, c.bytes = c.files+1, c.bytes+info.Size()
	switch {
	case !strings.HasPrefix(resolved, c.root+"/") && (len(above) == 0 || !strings.HasPrefix(resolved, above[0]+"/")):
		return experiment.Broken.Errorf("%s leads out of %s; put a copy in its place", from, c.root)
	case slices.Contains(above, resolved):
		return experiment.Broken.Errorf("%s leads to a folder that holds it; remove the link", from)
	case c.files > maxFiles || c.bytes > maxBytes:
		return experiment.Broken.Errorf("with %s, the agent's folder is over the limit of %d files or %d MiB", from, maxFiles, maxBytes>>20)
	case info.Mode().IsRegular():
		return c.copyFile(resolved, to, 0o600|info.Mode()&0o100, !inWorkspace && strings.HasPrefix(filepath.Ext(from), ".json"))
	case !info.IsDir():
		return experiment.Broken.Errorf("%s is neither a file nor a folder; remove it", from)
	}
	entries, err := os.ReadDir(resolved)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		name, top := entry.Name(), len(above) == 0
		if top && name == envFile {
			continue
		}
		if err := c.copy(filepath.Join(from, name), filepath.Join(to, name), inWorkspace || top && name == workspaceDir, append(above, resolved)); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) copyFile(from, to string, mode fs.FileMode, isConfig bool) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	var content io.Reader = source
	if isConfig {
		text, err := io.ReadAll(source)
		if err != nil {
			return err
		}
		for _, use := range variableUse().FindAllSubmatch(text, -1) {
			c.variables = append(c.variables, string(use[1]))
		}
		content = bytes.NewReader(bytes.ReplaceAll(text, []byte(experiment.RoomPlaceholder), []byte(c.room)))
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, content)
	return errors.Join(err, target.Close())
}

// readText reads a file however an editor saved it. One that is missing is empty.
func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", experiment.Broken.Errorf("%w", err)
	}
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")), err
}

// writeEnv joins the .env files that apply to the agent. The gateway lets a later line win.
func (a *Agent) writeEnv() error {
	var joined string
	for _, dir := range []string{filepath.Dir(filepath.Dir(a.Experiment.Dir)), a.Experiment.Dir, a.source()} {
		// A Python environment often has this name.
		if info, err := os.Stat(filepath.Join(dir, envFile)); err != nil || !info.Mode().IsRegular() {
			continue
		}
		text, err := readText(filepath.Join(dir, envFile))
		if err != nil {
			return err
		}
		joined += text + "\n"
	}
	return os.WriteFile(filepath.Join(a.Dir, envFile), []byte(joined), 0o600)
}

// Forget removes the copy of the user's keys from a state folder whose gateway has ended.
func Forget(stateDir string) error { return os.RemoveAll(filepath.Join(stateDir, envFile)) }

// brief adds the roster and CONSTRAINTS.md to AGENTS.md, the one file in a subagent's prompt too.
// It returns that file's length in characters.
func (a *Agent) brief() (int, error) {
	path := filepath.Join(a.Workspace(), "AGENTS.md")
	own, err := readText(path)
	if err != nil {
		return 0, err
	}
	constraints, err := readText(filepath.Join(a.Workspace(), "CONSTRAINTS.md"))
	if err != nil {
		return 0, err
	}
	others := append(slices.DeleteFunc(slices.Clone(a.Roster), func(name string) bool { return name == a.Name }), experiment.Observer)
	text := fmt.Sprintf("%s\n\n## The room\n\nYour name in the room is @%s. Also there: @%s. To address one of them, write their name with its @.\n",
		own, a.Name, strings.Join(others, ", @"))
	if constraints != "" {
		text += "\n## Constraints\n\n" + constraints + "\n"
	}
	text = strings.TrimLeft(text, "\n")
	return len([]rune(text)), os.WriteFile(path, []byte(text), 0o600)
}
