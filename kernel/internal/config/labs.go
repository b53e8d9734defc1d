package config

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config/json5"
)

// Lab is an experimental feature's flag.
type Lab struct {
	Name    string `json:"name"`
	Title   string `json:"title"`
	Summary string `json:"summary"`
	Key     string `json:"key"`
	Default bool   `json:"default"`
	// Effect says when a change takes effect.
	Effect string `json:"effect"`
	// Switch is nil for a flag that is only ever written by hand.
	Switch *Switch `json:"switch,omitempty"`
	// Absent marks a flag whose feature this version lacks.
	Absent bool `json:"absent,omitempty"`
}

// Switch is what turning a flag on and off writes.
type Switch struct {
	On  Write `json:"on"`
	Off Write `json:"off"`
}

// Write sets a key to a value in JSON, or deletes the key if there is none.
type Write struct {
	Key   string `json:"key"`
	Value string `json:"value,omitempty"`
}

// Labs lists every experimental flag. The command line, the API and the docs all follow from it.
func Labs() []Lab {
	const (
		assistance = "agents.defaults.experimental.decisionAssistance"
		code       = "tools.codeMode.enabled"
		swarm      = "tools.swarm.enabled"
		search     = "tools.toolSearch.enabled"
		views      = "gateway.controlUi.experimental.customPlugins"
		desktop    = "desktop.host.enabled"
		workers    = "cloudWorkers.desktop"
	)
	writes := func(key, on, off string) *Switch { return &Switch{Write{key, on}, Write{key, off}} }
	return []Lab{{
		Name: "decision-assistance", Title: "Decision assistance", Key: assistance, Switch: writes(assistance, "true", ""), Effect: "next turn",
		Summary: "Leaves the tools out of a turn that the agent's Decision model judges to be only talk",
	}, {
		Name: "code-mode", Title: "Code Mode", Key: code, Switch: writes(code, `"auto"`, ""), Effect: "next run",
		Summary: "Has models that are marked as good at it call tools from JavaScript",
	}, {
		Name: "swarm", Title: "Swarm", Key: swarm, Default: true, Switch: writes(swarm, "", "false"), Effect: "next run",
		Summary: "Lets a run start many subagents and collect their results",
	}, {
		Name: "tool-search", Title: "Tool Search", Key: search, Default: true, Switch: &Switch{Write{Key: "tools.toolSearch"}, Write{search, "false"}}, Effect: "next run",
		Summary: "Keeps most tools out of the prompt until the model looks for them",
	}, {
		Name: "custom-plugin-ui", Title: "Custom plugin UI", Key: views, Switch: writes(views, "true", ""), Effect: "at once",
		Summary: "Runs installed plugins' browser code in the Control UI",
	}, {
		Name: "host-desktop", Title: "Host Desktop", Key: desktop, Switch: writes(desktop, "true", "false"), Effect: "at once",
		Summary: "Shows the host's screen in the Control UI",
	}, {
		Name: "cloud-worker-desktop", Title: "Cloud Worker Desktop", Key: workers, Switch: writes(workers, "true", ""), Effect: "at once",
		Summary: "Shows cloud workers' screens in the Control UI",
	}, {
		Name: "lean-mode", Title: "Lean mode", Key: "agents.defaults.experimental.localModelLean", Effect: "next run",
		Summary: "Takes large optional tools from a small local model",
	}, {
		Name: "codex-sandbox", Title: "Codex in the sandbox", Key: "plugins.entries.codex.config.appServer.experimental.sandboxExecServer", Effect: "next run",
		Summary: "Runs Codex's own commands in the agent's sandbox",
	}}
}

// Value returns the flag's global value in a config: "true", "false" or, for Code Mode, "auto".
func (lab Lab) Value(s *Snapshot) string {
	path := strings.Split(lab.Key, ".")
	if value := s.Written(path...); value != "" {
		return value
	}
	section := s.checked.get(path[:len(path)-1]...)
	return fmt.Sprint(lab.Default && (lab.Name != "tool-search" || !section.is(json5.Object) || section.size() > 0))
}

// Overrides returns the keys at which an agent or a model has a value of its own for the flag.
func (lab Lab) Overrides(s *Snapshot) (keys []string) {
	note := func(path ...string) {
		if s.Written(path...) != "" {
			keys = append(keys, strings.Join(path, "."))
		}
	}
	for _, a := range s.Agents {
		note(append([]string{"agents", "entries", a.ID}, strings.Split(lab.Key, ".")...)...)
		for model := range a.Models {
			if lab.Name == "code-mode" {
				note("agents", "entries", a.ID, "models", model, "codeMode")
				note("agents", "defaults", "models", model, "codeMode")
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Turn writes what the flag's switch does. The keys beside it stay.
func (lab Lab) Turn(ctx context.Context, paths Paths, on bool, options EditOptions) (*EditResult, error) {
	if lab.Switch == nil {
		return nil, fmt.Errorf("%s has no switch, since it is for troubleshooting; use `chela config set %s %t`", lab.Name, lab.Key, on)
	}
	write := lab.Switch.Off
	if on {
		write = lab.Switch.On
	}
	path := strings.Split(write.Key, ".")
	if write.Value != "" {
		return Set(ctx, paths, path, []byte(write.Value), options)
	}
	return edit(ctx, paths, options, func(e *editor) error { return e.unset(path) })
}
