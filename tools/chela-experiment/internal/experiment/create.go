package experiment

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// RoomPlaceholder stands for a run's own room in an agent's config.
const RoomPlaceholder = "#agents:local"

const starterConfig = `{
  "agents": {
    "defaults": { "model": { "primary": "offline/demo" } }
  },
  "channels": {
    "matrix": {
      "groupPolicy": "open",
      "groups": { "` + RoomPlaceholder + `": { "requireMention": true } }
    }
  },
  "hooks": { "internal": { "enabled": true } }
}
`

// Created is a new experiment.
type Created struct {
	Name   string   `json:"name"`
	Dir    string   `json:"dir"`
	Agents []string `json:"agents"`
	// Files are relative to Dir, with each folder before what it holds. A folder ends in a slash.
	Files []string `json:"files"`
}

// Create makes an experiment that runs as it is, on the offline model. It appears whole or not at all.
func (r Root) Create(name string, agents []string) (Created, error) {
	if len(agents) == 0 {
		agents = []string{"planner", "worker"}
	}
	created := Created{Name: name, Dir: filepath.Join(string(r), name), Agents: agents}
	if err := checkName(name); err != nil {
		return created, err
	}
	if err := CheckAgents(agents); err != nil {
		return created, err
	}
	if err := os.MkdirAll(string(r), 0o755); err != nil {
		return created, err
	}
	scratch, err := os.MkdirTemp(string(r), ".new-*")
	if err != nil {
		return created, err
	}
	defer os.RemoveAll(scratch)
	draft := filepath.Join(scratch, name)
	if err := os.Mkdir(draft, 0o755); err != nil {
		return created, err
	}
	for _, file := range starterFiles(name, agents) {
		created.Files = append(created.Files, file.path)
		if strings.HasSuffix(file.path, "/") {
			err = os.Mkdir(filepath.Join(draft, file.path), 0o755)
		} else {
			err = os.WriteFile(filepath.Join(draft, file.path), []byte(file.text), 0o644)
		}
		if err != nil {
			return created, err
		}
	}
	err = os.Rename(draft, created.Dir)
	if _, there := os.Lstat(created.Dir); err != nil && !errors.Is(there, fs.ErrNotExist) {
		return created, Conflict.Errorf("%s exists already; choose another name, or remove it", created.Dir)
	}
	return created, err
}

type starterFile struct{ path, text string }

func starterFiles(name string, agents []string) []starterFile {
	// No character of a name needs an escape in JSON.
	files := []starterFile{{DefinitionFile, fmt.Sprintf(`{
  "name": "%s",
  "description": "",
  "seed": "@%s: please introduce yourself in one sentence.",
  "acceptance_criteria": [
    "Every agent answers the seed."
  ],
  "notes": ""
}
`, name, strings.Join(agents, ", @"))}, {"agents/", ""}}
	for _, agent := range agents {
		dir := path.Join("agents", agent) + "/"
		files = append(files, []starterFile{
			{dir, ""},
			{dir + ConfigFile, starterConfig},
			{dir + "workspace/", ""},
			{dir + "workspace/IDENTITY.md", "You are " + agent + ", one agent of a team.\n"},
			{dir + "workspace/SOUL.md", "Be brief and exact. Say so when you do not know something.\n"},
			{dir + "workspace/CONSTRAINTS.md", ""},
			{dir + "workspace/skills/", ""},
			{dir + "workspace/hooks/", ""},
		}...)
	}
	return append(files, starterFile{"runs/", ""})
}
