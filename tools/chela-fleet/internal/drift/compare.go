package drift

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

const bundled = "bundled"

func serious(f wire.Finding) bool { return f.Severity != "info" }

// Compare holds a gateway to its baseline. The report is nil if it has sent none.
func (d *Document) Compare(gateway api.Gateway, report *wire.Report) api.Drift {
	drift := api.Drift{Gateway: gateway.Name, Status: api.NoBaseline, Differences: []api.Difference{}}
	i := slices.IndexFunc(d.Baselines, func(b Baseline) bool { return api.HasLabels(gateway.Labels, b.Labels) })
	if i < 0 {
		return drift
	}
	b := &d.Baselines[i]
	if drift.Baseline, drift.Status = b.Name, api.Unreported; report == nil {
		return drift
	}
	if b.Version != "" && b.Version != report.Version {
		drift.Differences = append(drift.Differences, api.Difference{Area: "version", Name: "chela", Want: b.Version, Got: report.Version})
	}
	drift.Differences = append(drift.Differences, slices.Concat(b.comparePlugins(report), b.compareFindings(report), b.compareSettings(report))...)
	if drift.Status = api.Matches; len(drift.Differences) > 0 {
		drift.Status = api.Drifted
	}
	return drift
}

func (b *Baseline) comparePlugins(report *wire.Report) []api.Difference {
	if b.Plugins == nil {
		return nil
	}
	want, got := map[string]string{}, map[string]string{}
	for id, p := range b.Plugins {
		want[id] = p.String()
	}
	for _, p := range report.Plugins {
		is, wanted := Plugin{p.Version, p.Digest, p.Origin == bundled}, b.Plugins[p.ID]
		got[p.ID] = is.String()
		if _, listed := want[p.ID]; listed && cmp.Or(wanted.Version, is.Version) == is.Version && cmp.Or(wanted.Digest, is.Digest) == is.Digest && (is.Bundled || !wanted.Bundled) {
			got[p.ID] = want[p.ID]
		}
	}
	return differences("plugin", want, got)
}

func (p Plugin) String() string {
	words := []string{p.Version, p.Digest}
	if p.Bundled {
		words = append(words, bundled)
	}
	return cmp.Or(strings.Join(strings.Fields(strings.Join(words, " ")), " "), "enabled")
}

// compareFindings counts one that the gateway's own config suppresses: that config is what is being checked.
func (b *Baseline) compareFindings(report *wire.Report) []api.Difference {
	got := map[string]string{}
	for _, f := range report.Findings {
		if b.Findings != nil && serious(f) && !slices.Contains(b.Findings, f.CheckID) {
			if got[f.CheckID] = f.Severity + ": " + f.Title; f.Suppressed {
				got[f.CheckID] += " (suppressed on the gateway)"
			}
		}
	}
	return differences("finding", nil, got)
}

func (b *Baseline) compareSettings(report *wire.Report) []api.Difference {
	got := map[string]string{}
	for key, text := range report.Settings {
		if _, listed := b.settings[key]; listed || b.OnlyTheseSettings {
			got[key] = canonical(text)
		}
	}
	return differences("setting", b.settings, got)
}

func differences(area string, want, got map[string]string) (found []api.Difference) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(got))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if want[name] != got[name] {
			found = append(found, api.Difference{Area: area, Name: name, Want: want[name], Got: got[name]})
		}
	}
	return found
}
