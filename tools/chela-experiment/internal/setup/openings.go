package setup

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// opening is a setting with which a config would reach the host, past the sandbox and the file tools' limits.
type opening struct {
	// key has a * for any name.
	key   string
	opens func(value any) bool
	fix   string
}

var openings = []opening{
	{"mcp.servers.*.command", isSet, "runs a program on the host; start the server yourself and give its url"},
	{"secrets.providers.*.command", isSet, "runs a program on the host; put the secret in the experiment's .env"},
	{"secrets.providers.*.path", leavesFolder, "reads a file outside the agent's folder; put the secret in the experiment's .env"},
	{"skills.load.extraDirs", leavesFolder, "reads outside the agent's folder; copy the skills to workspace/skills"},
	{"plugins.load.paths", isSet, "runs plugins on the host; remove it"},
	{"plugins.entries.codex.config.appServer.command", isSet, "runs a program on the host; remove it, and put codex on the PATH"},
	{"plugins.entries.codex.config.appServer.args", isSet, "can have Codex run programs on the host; remove it"},
	{"plugins.entries.codex.config.appServer.homeScope", func(scope any) bool { return scope != "agent" }, "gives the agent your own Codex's settings; remove it"},
	{"cloudWorkers.profiles", isSet, "runs scripts on the host or signs in to other machines; remove it"},
	{"desktop.host.enabled", isSet, "shares the host's screen; remove it"},
	{"tools.web.fetch.ssrfPolicy.*", isSet, "lets web_fetch call this machine, where the REST API shows every agent's logs; remove it"},
}

// pluginFolders are those of a state folder from which a gateway loads plugins.
var pluginFolders = []string{"extensions", "plugins"}

// isSet counts a ${VARIABLE} as set, since `config get` does not say what it holds.
func isSet(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) > 0
	case map[string]any:
		return len(v) > 0
	}
	return value != nil && value != false && value != ""
}

// leavesFolder takes a path or a list of them. The agent's copy has no links to follow.
func leavesFolder(value any) bool {
	if list, ok := value.([]any); ok {
		return slices.ContainsFunc(list, leavesFolder)
	}
	path, _ := value.(string)
	return !filepath.IsLocal(path) || strings.ContainsAny(path, "~$")
}

// find returns the keys below a value at which the config has this opening.
func (o opening) find(value any, above, below []string) (keys []string) {
	if len(below) == 0 {
		if o.opens(value) {
			keys = append(keys, strings.Join(above, "."))
		}
		return keys
	}
	section, _ := value.(map[string]any)
	// Elsewhere a gateway may ignore this switch as an unknown key.
	if len(below) == 1 && above[0] == "mcp" && section["enabled"] == false {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(section)) {
		if below[0] == "*" || below[0] == name {
			keys = append(keys, o.find(section[name], append(above, name), below[1:])...)
		}
	}
	return keys
}

// refuseOpenings must come before any command that resolves secrets, which would run a provider's program.
// It refuses rather than removes, since an agent without its tools would make another experiment.
func (a *Agent) refuseOpenings(written json.RawMessage) error {
	var root any
	if err := json.Unmarshal(written, &root); err != nil {
		return err
	}
	var problems []string
	for _, o := range openings {
		for _, key := range o.find(root, nil, strings.Split(o.key, ".")) {
			problems = append(problems, a.sourceConfig()+": "+key+" "+o.fix)
		}
	}
	for _, name := range pluginFolders {
		if entries, _ := os.ReadDir(filepath.Join(a.source(), name)); len(entries) > 0 {
			problems = append(problems, filepath.Join(a.source(), name)+" holds plugins, which run on the host; remove it")
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return a.broken(append(problems, "To run it as written, pass --runtime compose or --unsafe-host.")...)
}
