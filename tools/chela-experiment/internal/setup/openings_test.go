package setup

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

func TestOpenings(t *testing.T) {
	a := &Agent{Name: "ann", Experiment: experiment.Experiment{Dir: t.TempDir()}, Dir: t.TempDir(), Room: "#room:local"}
	for config, key := range map[string]string{
		`{"mcp": {"servers": {"a": {"command": "x"}}}}`:                                           "mcp.servers.a.command",
		`{"mcp": {"servers": {"a": {"command": "x", "enabled": "${ON}"}}}}`:                       "mcp.servers.a.command",
		`{"mcp": {"servers": {"enabled": {"command": "x"}}}}`:                                     "mcp.servers.enabled.command",
		`{"mcp": {"servers": {"a": {"command": "x", "enabled": false}, "b": {"url": "x"}}}}`:      "",
		`{"secrets": {"providers": {"v": {"command": "/x"}}}}`:                                    "secrets.providers.v.command",
		`{"secrets": {"providers": {"v": {"command": "/x", "enabled": false}}}}`:                  "secrets.providers.v.command",
		`{"secrets": {"providers": {"v": {"path": "../../.env"}}}}`:                               "secrets.providers.v.path",
		`{"secrets": {"providers": {"v": {"path": "~/keys"}}}}`:                                   "secrets.providers.v.path",
		`{"secrets": {"providers": {"v": {"path": "${KEYS}"}}}}`:                                  "secrets.providers.v.path",
		`{"secrets": {"providers": {"v": {"path": "keys.json"}}}}`:                                "",
		`{"skills": {"load": {"extraDirs": ["more", "../ben/workspace"]}}}`:                       "skills.load.extraDirs",
		`{"skills": {"enabled": false, "load": {"extraDirs": ["/"]}}}`:                            "skills.load.extraDirs",
		`{"skills": {"load": {"extraDirs": ["more"]}}, "plugins": {"load": {"paths": []}}}`:       "",
		`{"plugins": {"load": {"paths": ["mine"]}}}`:                                              "plugins.load.paths",
		`{"plugins": {"entries": {"codex": {"config": {"appServer": {"command": "x"}}}}}}`:        "appServer.command",
		`{"cloudWorkers": {"profiles": {"a": {}}}}`:                                               "cloudWorkers.profiles",
		`{"tools": {"web": {"fetch": {"ssrfPolicy": {"allowedHostnames": ["localhost"]}}}}}`:      "ssrfPolicy.allowedHostnames",
		`{"tools": {"web": {"fetch": {"ssrfPolicy": {"dangerouslyAllowPrivateNetwork": true}}}}}`: "dangerouslyAllowPrivateNetwork",
	} {
		err := a.refuseOpenings([]byte(config))
		if key == "" && err != nil || key != "" && (!errors.Is(err, experiment.Broken) || !strings.Contains(err.Error(), key+" ")) {
			t.Errorf("%s: got %v, want %q", config, err, key)
		}
	}
	if err := os.MkdirAll(filepath.Join(a.source(), "extensions", "mine"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := a.refuseOpenings([]byte("{}")); err == nil || !strings.Contains(err.Error(), "extensions holds plugins") {
		t.Errorf("got %v", err)
	}
}
