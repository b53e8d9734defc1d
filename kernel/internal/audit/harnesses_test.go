package audit

import (
	"slices"
	"testing"

	"github.com/chela/chela/kernel/internal/config/configtest"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/sdk/manifest"
)

func TestCodexIsAFindingOnlyWhenShared(t *testing.T) {
	providing := func(id string) *manifest.Manifest {
		return &manifest.Manifest{ID: id, Harnesses: []manifest.Harness{{ID: id}}}
	}
	for server, want := range map[string][]string{
		`transport: "stdio"`: {"plugins.harness"},
		`transport: "unix"`:  {"plugins.codex.attached", "plugins.harness"},
		`homeScope: "user"`:  {"plugins.codex.shared_home", "plugins.harness"},
	} {
		a := &auditor{snap: configtest.Load(t, `{plugins: {entries: {codex: {config: {appServer: {`+server+`}}}}}}`), plugins: []*registry.Entry{
			{Manifest: providing("codex"), Origin: registry.OriginBundled}, {Manifest: providing("other")}, {Manifest: providing("off"), Disabled: "it is off"},
		}}
		a.checkHarnesses()
		if !slices.EqualFunc(a.findings, want, func(f *Finding, id string) bool { return f.CheckID == id }) {
			t.Errorf("with %s: got %+v", server, a.findings)
		}
	}
}
