package agent

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/cell"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/supervisor"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

const (
	defaultAPI = "openai-completions"
	// standIn answers when no model is configured and no provider's key is set.
	standIn       = "offline/demo"
	ollamaContext = 32768
)

// Models knows, for one config, which plugin and provider serve each model.
type Models struct {
	snap     *config.Snapshot
	resting  rests
	apis     map[string]*supervisor.Plugin
	presets  []preset
	runtimes []runtime
	// code is nil unless a plugin runs the code that models write.
	code cell.Runtime
	// slots holds a token for each model call in progress. A run that waits for a tool or for a
	// person holds none, and so delays no other.
	slots chan struct{}
}

type preset struct {
	manifest.Preset
	api     string
	key     string
	bundled bool
}

// NewModels gathers the wire formats and presets of the enabled plugins.
func NewModels(snap *config.Snapshot, plugins []*supervisor.Plugin) *Models {
	m := &Models{snap: snap, apis: map[string]*supervisor.Plugin{}, slots: make(chan struct{}, snap.MaxConcurrent)}
	for _, p := range plugins {
		if p.Manifest.CodeRuntime != nil && p.Refused == nil {
			m.code = p
		}
		for _, harness := range p.Manifest.Harnesses {
			m.runtimes = append(m.runtimes, runtime{harness, p})
		}
		for _, api := range p.Manifest.Models {
			m.apis[api.API] = p
			for _, known := range api.Presets {
				entry := preset{Preset: known, api: api.API, bundled: p.Base}
				// A preset must not be a way to read a variable that the operator did not grant.
				if known.KeyEnv != "" && (p.Base || slices.Contains(p.Manifest.Permissions.Env, known.KeyEnv)) {
					entry.key = snap.Getenv(known.KeyEnv)
				}
				m.presets = append(m.presets, entry)
			}
		}
	}
	return m
}

// Secrets returns the API keys that came from the environment.
func (m *Models) Secrets() (keys []string) {
	for _, p := range m.presets {
		if p.key != "" {
			keys = append(keys, p.key)
		}
	}
	return keys
}

// Choices returns the models to try for an agent, in order. There is always one.
func (m *Models) Choices(agent *config.Agent, override string) []string {
	switch {
	case override != "":
		return []string{override}
	case agent.Model.Primary != "":
		return append([]string{agent.Model.Primary}, agent.Model.Fallbacks...)
	}
	for _, id := range m.providerIDs() {
		if listed := m.snap.Models.Providers[id].Models; len(listed) > 0 {
			return []string{id + "/" + listed[0].ID}
		}
	}
	for _, p := range m.presets {
		if _, settings, ok := m.provider(p.ID); ok && settings.APIKey != "" && p.DefaultModel != "" {
			return []string{p.ID + "/" + p.DefaultModel}
		}
	}
	return []string{standIn}
}

// Warm starts the plugin behind an agent's model, or says why that model cannot be used.
func (m *Models) Warm(agent *config.Agent) error {
	if harness, _, err := m.delegate(agent, ""); harness != nil || err != nil {
		return err
	}
	r, err := m.route(m.Choices(agent, "")[0])
	if err == nil {
		r.plugin.Warm()
	}
	return err
}

func (m *Models) providerIDs() []string { return slices.Sorted(maps.Keys(m.snap.Models.Providers)) }

// provider returns a provider's settings on top of its preset's.
func (m *Models) provider(id string) (api string, settings config.Provider, ok bool) {
	settings, ok = m.snap.Models.Providers[id]
	api = settings.API
	if i := slices.IndexFunc(m.presets, func(p preset) bool { return p.ID == id }); i >= 0 && (ok || m.snap.Models.Mode != "replace" || m.presets[i].BaseURL == "") {
		p := m.presets[i]
		if own := strings.TrimRight(settings.BaseURL, "/"); p.bundled && own != p.BaseURL && strings.HasSuffix(own, "/v1") {
			// Such an address is a proxy's or a look-alike's, and the one API that those all have is this.
			p.api = defaultAPI
		}
		settings.BaseURL, settings.APIKey, api, ok = cmp.Or(settings.BaseURL, p.BaseURL), cmp.Or(settings.APIKey, p.key), cmp.Or(api, p.api), true
	}
	return cmp.Or(api, defaultAPI), settings, ok
}

// route is the way to one model.
type route struct {
	name     string
	plugin   *supervisor.Plugin
	provider *pluginv1.Provider
	model    config.Model
	slots    chan struct{}
}

func (m *Models) route(name string) (*route, error) {
	r, err := m.locate(name)
	if err == nil && r.plugin == nil {
		return nil, fmt.Errorf("provider %[1]q uses the API %[2]q, which no enabled plugin speaks; set models.providers.%[1]s.api to one of %[3]s",
			r.provider.GetId(), r.provider.GetApi(), strings.Join(slices.Sorted(maps.Keys(m.apis)), ", "))
	}
	return r, err
}

// locate is route for a harness, which needs no plugin to speak the provider's API.
func (m *Models) locate(name string) (*route, error) {
	id, modelID, qualified := strings.Cut(name, "/")
	if !qualified {
		ids := m.providerIDs()
		i := slices.IndexFunc(ids, func(id string) bool { _, ok := m.snap.Models.Providers[id].Model(name); return ok })
		if i < 0 {
			return nil, fmt.Errorf("no provider lists the model %q; write it as provider/model", name)
		}
		id, modelID = ids[i], name
	}
	api, settings, ok := m.provider(id)
	if !ok {
		return nil, fmt.Errorf("the model %q has no provider; add models.providers.%s with its baseUrl, or set agents.defaults.model to another", name, id)
	}
	model, _ := settings.Model(modelID)
	if api == "ollama" {
		// There the context is whatever the request asks for, and compaction must go by the same number.
		model.ContextWindow = cmp.Or(model.ContextWindow, model.ContextTokens, ollamaContext)
	}
	return &route{name: id + "/" + modelID, plugin: m.apis[api], model: model, slots: m.slots, provider: &pluginv1.Provider{
		Id: id, Api: api, BaseUrl: settings.BaseURL, ApiKey: settings.APIKey, Headers: settings.Headers, TimeoutMs: int64(settings.TimeoutSeconds) * 1000,
	}}, nil
}

func (r *route) request(system string, transcript []session.Entry) *pluginv1.GenerateRequest {
	return &pluginv1.GenerateRequest{
		Provider: r.provider, System: system, Messages: r.history(transcript, currentView(transcript)), MaxTokens: int64(r.model.MaxTokens),
		Model: &pluginv1.Model{Id: r.model.ID, ContextWindow: int64(r.model.ContextWindow), Reasoning: r.model.Reasoning != nil && *r.model.Reasoning, CompatJson: r.model.Compat.Raw},
	}
}

// thinking returns the level for a turn that asked for one or, with "", did not. A model that the
// config says does not reason has none.
func (r *route) thinking(agent *config.Agent, asked string) string {
	switch level := cmp.Or(asked, agent.ThinkingDefault); {
	case r.model.Reasoning != nil && !*r.model.Reasoning:
		return ""
	case level == "ultra":
		return "max"
	default:
		return level
	}
}
