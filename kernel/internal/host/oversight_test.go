package host

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chela/chela/kernel/internal/identity"
)

func TestOversightIsNotForGuestsOrSubagents(t *testing.T) {
	m := &Methods{table: map[string]handler{}}
	if m.handleOversight(); len(m.table) == 0 {
		t.Fatal("there are no methods")
	}
	for name, serve := range m.table {
		for _, run := range []identity.Run{{Sender: identity.Sender{Channel: "irc", ID: "guest"}}, {Sender: identity.Operator(), Depth: 1}} {
			if _, err := serve(t.Context(), caller{Run: run, plugin: "p"}, []byte("{}")); !errors.Is(err, errNotOwner) {
				t.Errorf("%s for %+v: %v", name, run, err)
			}
		}
	}
}

func TestAPluginsDigestIsThatOfItsChecksums(t *testing.T) {
	dir, sums := t.TempDir(), ""
	for _, name := range []string{"chela-plugin.json", "plugin"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600); err != nil {
			t.Fatal(err)
		}
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(name)), name)
	}
	if got, want := digestOf(dir), fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(sums))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
