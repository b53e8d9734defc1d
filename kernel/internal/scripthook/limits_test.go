package scripthook

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestLimitsOfAWorkspaceHook(t *testing.T) {
	for reason, grow := range map[string]func(f *fixture, dir string){
		"256 files": func(f *fixture, dir string) {
			for i := range 255 {
				f.write(filepath.Join(dir, fmt.Sprint(i)), "", 0o600)
			}
		},
		"16 MiB": func(f *fixture, dir string) { f.write(filepath.Join(dir, "data"), strings.Repeat("x", 16<<20), 0o600) },
		"256 KiB": func(f *fixture, dir string) {
			f.write(filepath.Join(dir, "HOOK.md"), "---\n"+strings.Repeat("#\n", 128<<10)+"---\n", 0o600)
		},
	} {
		f := setup(t)
		grow(f, f.hook("work", "w", `events: ["command"]`, "true"))
		if h := Discover(f.load(`w: {enabled: true}`))[0]; h.Status != Refused || !strings.Contains(h.Reason, reason) {
			t.Errorf("past %s, it is %s: %s", reason, h.Status, h.Reason)
		}
	}
}
