package cli

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/config/configtest"
)

func TestLabSwitches(t *testing.T) {
	for _, c := range []struct{ before, command, after, value string }{
		{`{tools: {codeMode: {timeoutMs: 500}}}`, "on code-mode", `{tools: {codeMode: {timeoutMs: 500, enabled: "auto"}}}`, "auto"},
		{`{tools: {codeMode: false}}`, "on code-mode", `{tools: {codeMode: "auto"}}`, "auto"},
		{`{tools: {codeMode: {enabled: true, timeoutMs: 500}}}`, "off code-mode", `{tools: {codeMode: {timeoutMs: 500}}}`, "false"},
		{`{tools: {deny: [], codeMode: true}}`, "off code-mode", `{tools: {deny: []}}`, "false"},
		{`{/* mine */}`, "off code-mode", `{/* mine */}`, "false"},
		{`{tools: {toolSearch: {mode: "directory"}}}`, "off tool-search", `{tools: {toolSearch: {mode: "directory", enabled: false}}}`, "false"},
		{`{tools: {deny: [], toolSearch: {mode: "code", enabled: false}}}`, "on tool-search", `{tools: {deny: []}}`, "true"},
		{`{tools: {swarm: {maxConcurrent: 2}}}`, "off swarm", `{tools: {swarm: {maxConcurrent: 2, enabled: false}}}`, "false"},
		{`{tools: {deny: [], swarm: false}}`, "on swarm", `{tools: {deny: []}}`, "true"},
		{`{agents: {defaults: {experimental: {localModelLean: true}}}}`, "on decision-assistance", `{agents: {defaults: {experimental: {localModelLean: true, decisionAssistance: true}}}}`, "true"},
		{`{desktop: {host: {enabled: true}}}`, "off host-desktop", `{desktop: {host: {enabled: false}}}`, "false"},
		{`{cloudWorkers: {profiles: {}, desktop: true}}`, "off cloud-worker-desktop", `{cloudWorkers: {profiles: {}}}`, "false"},
	} {
		var output bytes.Buffer
		a := &app{paths: configtest.Write(t, c.before), stdout: &output, stderr: &output}
		status := a.run(t.Context(), strings.Fields("labs "+c.command))
		if text, _ := os.ReadFile(a.paths.Config); status != 0 || string(text) != c.after {
			t.Errorf("%s on %s gave %s: %s", c.command, c.before, text, &output)
		}
		output.Reset()
		a.run(t.Context(), []string{"labs", "--json"})
		_, listed, _ := strings.Cut(output.String(), `"name": "`+strings.Fields(c.command)[1])
		if _, value, _ := strings.Cut(listed, "\n    \"value\": "); !strings.HasPrefix(value, `"`+c.value) {
			t.Errorf("after %s the value is %.10s", c.command, value)
		}
	}
	for command, want := range map[string]string{"on lean-mode": "chela config set agents.defaults.experimental.localModelLean true", "off swam": "the names are"} {
		var output bytes.Buffer
		a := &app{paths: configtest.Write(t, "{}"), stdout: &output, stderr: &output}
		if a.run(t.Context(), strings.Fields("labs "+command)) != 1 || !strings.Contains(output.String(), want) {
			t.Errorf("%s: %s", command, &output)
		}
	}
}

func TestASwitchSaysWhenItTakesEffect(t *testing.T) {
	for name, want := range map[string]string{"host-desktop": "It takes effect at once.", "code-mode": "It takes effect from the next run."} {
		var output bytes.Buffer
		a := &app{paths: configtest.Write(t, "{}"), stdout: &output, stderr: &output}
		if a.run(t.Context(), []string{"labs", "on", name}) != 0 || !strings.Contains(output.String(), want) {
			t.Errorf("%s: %s", name, &output)
		}
	}
}

func TestTheManualListsTheLabs(t *testing.T) {
	var table strings.Builder
	describe := func(w config.Write, key string) string {
		switch {
		case w.Value != "":
			return "`" + w.Value + "`"
		case w.Key != key:
			return "deletes `" + w.Key + "`"
		}
		return "deletes it"
	}
	for _, lab := range config.Labs() {
		on, off := "No switch", ""
		if lab.Switch != nil {
			on, off = describe(lab.Switch.On, lab.Key), describe(lab.Switch.Off, lab.Key)
		}
		if !lab.Absent {
			fmt.Fprintf(&table, "| `%s` | `%s` | %s | %s | %s | %s |\n", lab.Name, lab.Key, map[bool]string{true: "On", false: "Off"}[lab.Default], on, off, lab.Effect)
		}
	}
	if manual, _ := os.ReadFile("../../../docs/labs.md"); !strings.Contains(string(manual), "|\n"+table.String()+"\n") {
		t.Errorf("the table in docs/labs.md should have these rows:\n%s", &table)
	}
}

func TestASwitchNamesWhatOverridesIt(t *testing.T) {
	var output bytes.Buffer
	a := &app{stdout: &output, stderr: &output, paths: configtest.Write(t, `{agents: {defaults: {models: {"p/m": {codeMode: true}, "p/n": {}}},
		entries: {main: {default: true, tools: {codeMode: true}}, other: {tools: {swarm: false}}}}}`)}
	a.run(t.Context(), []string{"labs", "off", "code-mode"})
	for _, key := range []string{"agents.entries.main.tools.codeMode", "agents.defaults.models.p/m.codeMode"} {
		if !strings.Contains(output.String(), key) || strings.Count(output.String(), "leaves") != 2 {
			t.Errorf("want %s and one more in: %s", key, &output)
		}
	}
}
