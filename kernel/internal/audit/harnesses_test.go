package audit

import (
	"slices"
	"testing"

	"github.com/chela/chela/kernel/internal/config/configtest"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/sdk/manifest"
)

func TestCodexIsAFindingOnlyWhenAttached(t *testing.T) {
	providing := func(id string) *manifest.Manifest {
		return &manifest.Manifest{ID: id, Harnesses: []manifest.Harness{{ID: id}}}
	}
	for transport, want := range map[string][]string{"stdio": {"plugins.harness"}, "unix": {"plugins.codex.attached", "plugins.harness"}} {
		a := &auditor{snap: configtest.Load(t, `{plugins: {entries: {codex: {config: {appServer: {transport: "`+transport+`"}}}}}}`), plugins: []*registry.Entry{
			{Manifest: providing("codex"), Origin: registry.OriginBundled}, {Manifest: providing("other")}, {Manifest: providing("off"), Disabled: "it is off"},
		}}
		a.checkHarnesses()
		if !slices.EqualFunc(a.findings, want, func(f *Finding, id string) bool { return f.CheckID == id }) {
			t.Errorf("with %s: got %+v", transport, a.findings)
		}
	}
}
