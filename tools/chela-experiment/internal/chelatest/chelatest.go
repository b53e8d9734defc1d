// Package chelatest lets a test binary stand in for chela, so that tests get a real gateway with no build of their own.
package chelatest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chela/chela/kernel"
	"github.com/chela/chela/plugins/models/offline"
	"github.com/chela/chela/plugins/models/openai"
	"github.com/chela/chela/plugins/tools/files"
)

// Token is the operator's, in a config that Configure writes.
const Token = "test-gateway-token-0123456789abcdef"

// Main is a TestMain. Given a command rather than flags, the binary is chela, with the file tools and two model plugins.
func Main(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		kernel.Main(
			kernel.Bundled{Plugin: openai.Plugin, Base: true},
			kernel.Bundled{Plugin: offline.Plugin, Base: true},
			kernel.Bundled{Plugin: files.Plugin, Base: true, Trusted: true},
		)
	}
	os.Exit(m.Run())
}

// Configure makes a state folder for the processes that the test starts, and returns it with the program to run.
// The model, which costs a dollar a token, is the server at baseURL. With none it is the offline one.
func Configure(t *testing.T, baseURL string) (chela, state string) {
	t.Helper()
	state = t.TempDir()
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "CHELA_") || strings.HasPrefix(name, "OPENCLAW_") || strings.HasSuffix(name, "_API_KEY") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("CHELA_STATE_DIR", state)
	config := fmt.Sprintf(`gateway: {mode: "local", port: 0, auth: {token: %q}}, agents: {defaults: {retry: {attempts: 1}}},`, Token)
	if baseURL != "" {
		config += fmt.Sprintf(`models: {providers: {test: {baseUrl: %q, models: [{id: "model", cost: {input: 1000000, output: 1000000}}]}}},`, baseURL)
	}
	if err := os.WriteFile(filepath.Join(state, "openclaw.json"), []byte("{"+config+"}"), 0o600); err != nil {
		t.Fatal(err)
	}
	chela, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return chela, state
}
