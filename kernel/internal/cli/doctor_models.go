package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/cli/onboard"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/registry"
)

func (c *checkup) checkModels(ctx context.Context, plugins []*registry.Entry) {
	presets, apis := map[string]onboard.Provider{}, map[string]bool{"": true}
	anyKey, harnesses := false, map[string]string{}
	for _, e := range plugins {
		for _, harness := range e.Manifest.Harnesses {
			for _, preset := range harness.DefaultFor {
				harnesses[preset] = harness.ID
			}
		}
		for _, api := range e.Manifest.Models {
			apis[api.API] = true
			for _, preset := range api.Presets {
				presets[preset.ID], anyKey = onboard.Provider{Preset: preset}, anyKey || preset.KeyEnv != "" && c.snap.Getenv(preset.KeyEnv) != ""
			}
		}
	}
	keyless := func(id string) bool {
		settings := c.snap.Models.Providers[id]
		// A running gateway may have been given variables that this shell lacks.
		return presets[id].Hosted() && settings.BaseURL == "" && settings.APIKey == "" && c.snap.Getenv(presets[id].KeyEnv) == "" && c.live == nil
	}
	flaw := func(model string) string {
		id, _, qualified := strings.Cut(model, "/")
		settings, configured := c.snap.Models.Providers[id]
		preset, known := presets[id]
		switch {
		case !qualified && model != "" && c.listed(model) == nil:
			return "no provider lists it; write it as provider/model"
		case !qualified:
		case !known && settings.BaseURL == "":
			return fmt.Sprintf("Chela has no preset for %s; add models.providers.%[1]s.baseUrl, or run `chela onboard`", id)
		case configured && !apis[settings.API]:
			return fmt.Sprintf("no enabled plugin speaks its API, %s", settings.API)
		case keyless(id):
			return fmt.Sprintf("it has no key; put %s in %s, or run `chela onboard`", preset.KeyEnv, onboard.EnvFile(c.paths))
		}
		return ""
	}
	seen := map[string]bool{}
	for _, agent := range c.snap.Agents {
		for _, model := range agent.Model.Fallbacks {
			if why := flaw(model); why != "" {
				c.report("warning", "model", "%s, a fallback of agent %s: %s", model, agent.ID, why)
			}
		}
		model := agent.Model.Primary
		if c.live != nil {
			model = cmp.Or(model, c.live.Models[agent.ID])
		}
		if entry := c.listed(model); agent.Budget.DailyUSD != nil && model != "" && (entry == nil || entry.Cost == nil) {
			c.report("problem", "model", "agent %s has a budget.dailyUsd, so %s is refused until its provider lists it with a cost", agent.ID, model)
		}
		if seen[model] {
			continue
		}
		seen[model] = true
		name, why := cmp.Or(model, "the first provider's model"), flaw(model)
		provider, _, qualified := strings.Cut(model, "/")
		switch {
		case strings.HasPrefix(model, "offline/") || model == "" && !anyKey && len(c.snap.Models.Providers) == 0:
			c.report("warning", "model", "agent %s has no model, so a stand-in answers; run `chela onboard`", agent.ID)
		case qualified && harnesses[provider] != "" && keyless(provider):
			c.report("warning", "model", "%s has no key, so it answers only through a login of %s's own; try it with `chela agent -m hello`", name, harnesses[provider])
		case why != "":
			c.report("problem", "model", "%s: %s", name, why)
		case !c.deep:
			c.report("ok", "model", "%s is configured; --deep calls it", name)
		default:
			if err := c.callModel(ctx, agent.ID); err != nil {
				c.report("problem", "model", "%v", err)
			} else {
				c.report("ok", "model", "%s answered", name)
			}
		}
	}
}

// listed returns a model's entry in models.providers, or nil.
func (c *checkup) listed(model string) *config.Model {
	for _, id := range slices.Sorted(maps.Keys(c.snap.Models.Providers)) {
		name, ours := strings.CutPrefix(model, id+"/")
		if entry, ok := c.snap.Models.Providers[id].Model(name); ok && (ours || !strings.Contains(model, "/")) {
			return &entry
		}
	}
	return nil
}
