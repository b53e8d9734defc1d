// Package experiment owns the folders: an experiment's definition and agents, and what each of its
// runs leaves behind. A name that it accepts cannot lead out of the root, and a reader never sees
// half of a record or of a message.
package experiment

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/titanous/json5"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// DefinitionFile is an experiment's own file, and ConfigFile each agent's.
	DefinitionFile = "experiment.json"
	ConfigFile     = "openclaw.json"
	// Observer is the account that posts the seed, and that people sign in as.
	Observer = "observer"
	// MaxAgents bounds the gateways of one run.
	MaxAgents = 32

	maxName       = 64
	maxDefinition = 1 << 20
	// maxSeed leaves room for escapes and mentions in Matrix's 64 KiB event.
	maxSeed = 16 << 10
)

// Definition is experiment.json.
type Definition struct {
	Name               string   `json:"name"`
	Description        string   `json:"description"`
	Seed               string   `json:"seed"`
	AcceptanceCriteria []string `json:"acceptance_criteria"`
	Notes              any      `json:"notes,omitempty"`
}

// Root is the folder that holds the experiments.
type Root string

// Experiment is a folder in the root. Its name is the folder's, whatever the definition says.
type Experiment struct {
	Name, Dir string
}

// Open finds an experiment.
func (r Root) Open(name string) (Experiment, error) {
	if err := checkName(name); err != nil {
		return Experiment{}, err
	}
	e := Experiment{Name: name, Dir: filepath.Join(string(r), name)}
	_, err := os.Stat(filepath.Join(e.Dir, DefinitionFile))
	if errors.Is(err, fs.ErrNotExist) {
		return e, NotFound.Errorf("%s has no experiment named %q; make it with `chela experiment create %s`", r, name, name)
	}
	return e, err
}

// List returns the experiments by name.
func (r Root) List() ([]Experiment, error) {
	names, err := folders(string(r))
	var found []Experiment
	for _, name := range names {
		if e, err := r.Open(name); err == nil {
			found = append(found, e)
		}
	}
	return found, err
}

// Definition reads experiment.json, which may be JSON5 as the configs beside it are.
func (e Experiment) Definition() (Definition, error) {
	var d Definition
	path := filepath.Join(e.Dir, DefinitionFile)
	file, err := os.Open(path)
	if err != nil {
		return d, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxDefinition+1))
	if err != nil {
		return d, err
	}
	if len(text) > maxDefinition {
		return d, Broken.Errorf("%s is over the limit of 1 MiB", path)
	}
	// Without a BOM, bytes that are not UTF-8 stay as they are, to be refused and not replaced.
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil || !utf8.Valid(text) {
		return d, Broken.Errorf("%s is not in UTF-8; save it in that encoding", path)
	}
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n")) }
	err = json5.Unmarshal(text, &d)
	if syntax, ok := errors.AsType[*json5.SyntaxError](err); ok {
		return d, Broken.Errorf("%s:%d: not JSON: %v", path, line(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json5.UnmarshalTypeError](err); ok {
		return d, Broken.Errorf("%s:%d: found a JSON %s; the file is an object in which name, description and seed are text, and acceptance_criteria is a list of texts", path, line(wrong.Offset), wrong.Value)
	}
	if len(d.Seed) > maxSeed {
		return d, Broken.Errorf("%s: the seed has %d bytes, and the limit is %d; put long material in the agents' workspaces", path, len(d.Seed), maxSeed)
	}
	return d, err
}

// Agents returns the names of the folders in agents/.
func (e Experiment) Agents() ([]string, error) { return folders(filepath.Join(e.Dir, "agents")) }

// AgentDir holds an agent's config and workspace, as their author wrote them.
func (e Experiment) AgentDir(agent string) string { return filepath.Join(e.Dir, "agents", agent) }

// folders lists, by name, the folders that are not hidden. A missing parent has none.
func folders(parent string) ([]string, error) {
	entries, err := os.ReadDir(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(parent, entry.Name())); err == nil && info.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func checkName(name string) error {
	if !isName(name) {
		return Invalid.Errorf("%.80q cannot name an experiment: use up to %d letters, digits, dots, dashes and underscores, and start with a letter or digit", name, maxName)
	}
	return nil
}

func isName(name string) bool {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && len(name) <= maxName && strings.Contains(first, name[:1]) && strings.Trim(name, first+"._-") == ""
}

// CheckAgents refuses a roster whose names cannot all be folders, accounts and services.
func CheckAgents(names []string) error {
	if len(names) > MaxAgents {
		return Invalid.Errorf("%d agents are over the limit of %d", len(names), MaxAgents)
	}
	seen := map[string]bool{}
	for _, name := range names {
		switch {
		case !isName(name) || name != strings.ToLower(name) || strings.Contains(name, ".") || name[0] < 'a':
			return Invalid.Errorf("%.80q cannot name an agent: use up to %d lower-case letters, digits, dashes and underscores, and start with a letter", name, maxName)
		case name == Observer:
			return Invalid.Errorf("%q cannot name an agent: that account posts the seed", name)
		case seen[Variable(name, "")]:
			return Invalid.Errorf("the agent %q is named twice; a dash and an underscore count as the same", name)
		}
		seen[Variable(name, "")] = true
	}
	return nil
}

// Variable names something of an account's in the environment, as in OBSERVER_MATRIX_PASSWORD.
func Variable(account, what string) string {
	return strings.ToUpper(strings.ReplaceAll(account, "-", "_")) + "_" + what
}

// Fault is a kind of error that the user can put right. Test for one with errors.Is.
type Fault string

// The faults, each of which has its own HTTP status.
const (
	Invalid     Fault = "invalid"     // an argument
	NotFound    Fault = "not_found"   // an experiment, run or agent
	Conflict    Fault = "conflict"    // with what exists or runs
	Broken      Fault = "broken"      // an experiment's files
	Unavailable Fault = "unavailable" // the homeserver, or a program
)

func (f Fault) Error() string { return string(f) }

// Errorf returns an error of this kind, whose text is the message alone.
func (f Fault) Errorf(format string, args ...any) error {
	return fmt.Errorf("%.0w%w", f, fmt.Errorf(format, args...))
}
