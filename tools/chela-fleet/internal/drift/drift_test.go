package drift

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

func good() *wire.Report {
	return &wire.Report{
		Version:  "v1.10",
		Plugins:  []wire.Plugin{{ID: "exec", Version: "v1.10", Origin: "bundled"}, {ID: "crm", Version: "2.10", Origin: "installed", Digest: "aa"}},
		Findings: []wire.Finding{{CheckID: "known", Severity: "warn"}, {CheckID: "summary", Severity: "info"}},
		Settings: map[string]string{
			"tools.exec.security": `"allowlist"`, "tools.exec.ask": `"off"`, "tools.deny": `[ "a\u003cb", "2026-01-01" ]`, "limits": `{"b": 1.0, "a": 5000000}`,
		},
	}
}

func compare(t *testing.T, source string, labels map[string]string, report *wire.Report) string {
	t.Helper()
	d, err := Parse(source)
	if err != nil {
		t.Fatalf("%v\n%s", err, source)
	}
	drift := d.Compare(api.Gateway{Labels: labels}, report)
	return fmt.Sprint(drift.Baseline, " ", drift.Status, drift.Differences)
}

func TestFleetACapturedBaselineShowsEveryChange(t *testing.T) {
	source, err := Capture(good())
	if err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*wire.Report){
		"matches[]":                             func(r *wire.Report) { r.Findings = nil },
		"drifted[{version chela v1.10 v1.11}]":  func(r *wire.Report) { r.Version, r.Plugins[0].Version = "v1.11", "v1.11" },
		"drifted[{plugin crm 2.10 aa 2.10 bb}]": func(r *wire.Report) { r.Plugins[1].Digest = "bb" },
		"drifted[{plugin crm 2.10 aa }]":        func(r *wire.Report) { r.Plugins = r.Plugins[:1] },
		"drifted[{plugin extra  enabled}]":      func(r *wire.Report) { r.Plugins = append(r.Plugins, wire.Plugin{ID: "extra"}) },
		"drifted[{plugin exec bundled v1.10}]":  func(r *wire.Report) { r.Plugins[0].Origin = "path" },
		"drifted[{finding open  critical: Open (suppressed on the gateway)}]": func(r *wire.Report) {
			r.Findings = append(r.Findings, wire.Finding{CheckID: "open", Severity: "critical", Title: "Open", Suppressed: true})
		},
		`drifted[{setting tools.exec.security "allowlist" "full"}]`: func(r *wire.Report) { r.Settings["tools.exec.security"] = `"full"` },
		`drifted[{setting tools.exec.ask "off" }]`:                  func(r *wire.Report) { delete(r.Settings, "tools.exec.ask") },
		`drifted[{setting tools.elevated  true}]`:                   func(r *wire.Report) { r.Settings["tools.elevated"] = `true` },
	} {
		report := good()
		change(report)
		if got := compare(t, source, nil, report); got != "default "+want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestFleetAGatewayIsHeldToTheFirstBaselineAndOnlyToWhatItSays(t *testing.T) {
	const source = "\ufeffbaselines:\r\n" +
		"  - {name: strict, labels: {env: prod, tier: 1}, findings: [], settings: {tools.exec.ask: null}}\r\n" +
		"  - {name: loose, labels: {env: prod}, plugins: {exec: , crm: {version: 2.10}}}\r\n"
	for _, c := range []struct {
		labels map[string]string
		report *wire.Report
		want   string
	}{
		{map[string]string{"env": "prod", "tier": "1"}, good(), `strict drifted[{finding known  warn: } {setting tools.exec.ask  "off"}]`},
		{map[string]string{"env": "prod"}, good(), "loose matches[]"},
		{map[string]string{"env": "prod"}, nil, "loose unreported[]"},
		{nil, good(), " no-baseline[]"},
	} {
		if got := compare(t, source, c.labels, c.report); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestFleetExplainsABadBaseline(t *testing.T) {
	for source, want := range map[string]string{
		"":                                     "needs a list of baselines",
		"baselines:\n  - name: a\n    vers: 1": "line 3: a Baseline has no key vers",
		"baselines: [{version: v1}]":           "baseline 1: its name",
		"baselines: [{name: all}, {name: prod, labels: {env: prod}}]": "prod would never apply",
		"baselines: []\n---\nbaselines: []":                           "second document",
		strings.Repeat("#", MaxBytes+1):                               "limit of 1 MiB",
	} {
		if _, err := Parse(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", source, err, want)
		}
	}
}
