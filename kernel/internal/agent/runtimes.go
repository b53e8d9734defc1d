package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/supervisor"
	"github.com/chela/chela/sdk/manifest"
)

// runtime is a plugin's harness, which can take the place of the built-in loop.
type runtime struct {
	manifest.Harness
	plugin *supervisor.Plugin
}

// named returns the agentRuntime.id in force for a model. It is empty for "auto".
func (m *Models) named(agent *config.Agent, r *route) string {
	provider := r.provider.GetId()
	id := cmp.Or(agent.Models[r.name].AgentRuntime.ID, r.model.AgentRuntime.ID, agent.Models[provider+"/*"].AgentRuntime.ID, m.snap.Models.Providers[provider].AgentRuntime.ID)
	if id = strings.ToLower(strings.TrimSpace(id)); id == "auto" {
		return ""
	}
	return id
}

func isBuiltIn(id string) bool { return id == "" || manifest.IsReservedHarness(id) }

// runtimeFor returns the harness that runs a model's turns, or nil for the built-in loop. One that
// is named and not there is an error, since the operator may count on what it does differently.
func (m *Models) runtimeFor(agent *config.Agent, r *route) (*runtime, error) {
	id := m.named(agent, r)
	for i, h := range m.runtimes {
		if h.ID == id || id == "" && slices.Contains(h.DefaultFor, r.provider.GetId()) && m.unmodified(r) {
			return &m.runtimes[i], nil
		}
	}
	if isBuiltIn(id) {
		return nil, nil
	}
	return nil, fmt.Errorf("%s has the agentRuntime %q, which no enabled plugin provides; enable that plugin, or set agentRuntime.id to \"openclaw\" for the built-in loop", r.name, id)
}

// unmodified reports whether a route is its provider's preset, but for the key.
func (m *Models) unmodified(r *route) bool {
	p := r.provider
	return len(p.GetHeaders()) == 0 && slices.ContainsFunc(m.presets, func(known preset) bool {
		return known.ID == p.GetId() && known.api == p.GetApi() && known.BaseURL == strings.TrimRight(p.GetBaseUrl(), "/")
	})
}

// delegate returns the harness of a turn's first model and the way to that model, or nil for the built-in loop.
func (m *Models) delegate(agent *config.Agent, override string) (*runtime, *route, error) {
	// The built-in loop reports a model that cannot be found, after trying its fallbacks.
	if r, _ := m.locate(m.Choices(agent, override)[0]); r != nil {
		harness, err := m.runtimeFor(agent, r)
		return harness, r, err
	}
	return nil, nil, nil
}
