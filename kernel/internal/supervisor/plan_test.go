package supervisor

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chela/chela/kernel/internal/config/configtest"
	"github.com/chela/chela/kernel/internal/confine"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/supervisor/rogue"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/manifest"
)

func need(t *testing.T, guarantees ...string) {
	t.Helper()
	if err := confine.Require(confine.Guarantees(), false, guarantees); err != nil {
		t.Skip(err)
	}
}

func TestAPluginGetsOnlyItsOwnEnvironment(t *testing.T) {
	t.Setenv("INHERITED", "1")
	r := newRig(t, rogue.Spec{ID: "a"}, rogue.Spec{ID: "online", Permissions: sdk.Permissions{Env: []string{"WANTED"}, Connect: []int{443}}})
	r.environ = append(r.environ, "WANTED=1", "OPENAI_API_KEY=k", "HOME=/home/operator", "HTTPS_PROXY=http://127.0.0.1:3128")
	plugins := r.apply("{}")
	for id, want := range map[string][]string{
		"a":       {"HOME=" + registry.DataDir(r.paths, "a")},
		"online":  {"HOME=" + registry.DataDir(r.paths, "online"), "HTTPS_PROXY=http://127.0.0.1:3128", "WANTED=1"},
		"trusted": {"HOME=/home/operator", "HTTPS_PROXY=http://127.0.0.1:3128"},
	} {
		got := slices.DeleteFunc(strings.Split(call(t, plugins[id], "env", ""), "\n"), func(variable string) bool {
			return slices.ContainsFunc([]string{"CHELA_", "PLUGIN_", "PATH=", "TMPDIR=", "PYTHON"}, func(p string) bool { return strings.HasPrefix(variable, p) })
		})
		if !slices.Equal(got, want) {
			t.Errorf("%s got %q, want %q", id, got, want)
		}
	}
}

func TestAPluginReachesOnlyWhatItDeclares(t *testing.T) {
	need(t, "files")
	shared := filepath.Join(t.TempDir(), "shared")
	check(t, os.WriteFile(shared, nil, 0o600))
	r := newRig(t, rogue.Spec{ID: "a"}, rogue.Spec{ID: "reader", Permissions: sdk.Permissions{Read: []string{shared}, Workspace: "write"}})
	plugins := r.apply("{}")
	theirs, note := r.dataFile("reader", "own"), filepath.Join(r.snap.Agents[0].Workspace, "note")
	call(t, plugins["reader"], "write", theirs)
	call(t, plugins["reader"], "write", note)
	call(t, plugins["reader"], "read", shared)
	call(t, plugins["trusted"], "read", r.paths.Config)
	for _, id := range []string{"a", "builtin"} {
		call(t, plugins[id], "write", r.dataFile(id, "own"))
		for _, path := range []string{r.paths.Config, theirs, note, shared} {
			_, err := try(t.Context(), plugins[id], "read", path)
			wantError(t, err, "permission denied")
		}
	}
	for _, path := range []string{shared, r.paths.Config, filepath.Join(plugins["reader"].Dir, "new")} {
		_, err := try(t.Context(), plugins["reader"], "write", path)
		wantError(t, err, "permission denied")
	}
	if !r.status("a").Confinement[0].Enforced || r.status("trusted").Confinement[0].Enforced {
		t.Error("the status misreports confinement")
	}
}

func TestALinkPlantedInAGrantedPathIsNotFollowed(t *testing.T) {
	need(t, "files")
	inner := filepath.Join(t.TempDir(), "inner")
	r := newRig(t, rogue.Spec{ID: "a", Permissions: sdk.Permissions{Write: []string{filepath.Dir(inner), inner}}})
	pidOf(t, r.apply("{}")["a"])
	check(t, os.Symlink(r.paths.Config, inner))
	wantError(t, r.Reload(t.Context(), "a"), "a link has appeared")
}

func TestAPluginConnectsToThePortsInItsSettings(t *testing.T) {
	need(t, "tcp")
	var addresses []string
	for range 2 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	r := newRig(t, rogue.Spec{ID: "a", Permissions: sdk.Permissions{ConnectConfigured: true}})
	for i, address := range addresses {
		p := r.apply(fmt.Sprintf(`{plugins: {entries: {a: {config: {note: "http://%s/v1"}}}}}`, address))["a"]
		call(t, p, "dial", address)
		_, err := try(t.Context(), p, "dial", addresses[1-i])
		wantError(t, err, "permission denied")
	}
}

func TestAConfinedPluginResolvesNamesAndChecksCertificates(t *testing.T) {
	need(t, "files")
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	port := server.Listener.Addr().(*net.TCPAddr).Port
	r := newRig(t, rogue.Spec{ID: "a", Permissions: sdk.Permissions{Connect: []int{port}}})
	r.environ = append(r.environ, "SSL_CERT_FILE="+authority)
	p := r.apply("{}")["a"]
	call(t, p, "get", server.URL)
	call(t, p, "dial", fmt.Sprint("localhost:", port))
}

func TestConfiguredPorts(t *testing.T) {
	snap := configtest.Load(t, `{
		channels: {chat: {apiRoot: "http://localhost:1001", accounts: {x: {server: "wss://chat.test"}}}, other: {apiRoot: "http://localhost:9001"}},
		models: {providers: {
			mine: {baseUrl: "http://localhost:1002/v1", api: "mine"},
			preset: {baseUrl: "http://localhost:1003"},
			theirs: {baseUrl: "http://localhost:9002/v1"},
		}},
		plugins: {entries: {a: {config: {deep: [{url: "http://[::1]:1004"}], text: "localhost:9003"}}}},
	}`, "https_proxy=proxy.test:1006", "HTTP_PROXY=socks5://proxy.test")
	m := &manifest.Manifest{
		ID: "a", Channel: &manifest.Channel{ID: "chat"}, Permissions: sdk.Permissions{Connect: []int{1000}, ConnectConfigured: true},
		Models: []manifest.ModelAPI{{API: "mine", Presets: []manifest.Preset{{ID: "preset", BaseURL: "http://localhost:1005"}}}},
	}
	want := []int{443, 1000, 1001, 1002, 1003, 1004, 1005, 1006, 1080}
	if got := newPlan(snap, &registry.Entry{Manifest: m}).Rules.Connect; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	m.Permissions = sdk.Permissions{}
	if got := newPlan(snap, &registry.Entry{Manifest: m}).Rules.Connect; len(got) > 0 {
		t.Errorf("a plugin with no network may connect to %v", got)
	}
}

func TestRequireConfinement(t *testing.T) {
	r := newRig(t)
	plugins := r.apply(`{plugins: {requireConfinement: true}}`)
	pidOf(t, plugins["trusted"])
	_, err := try(t.Context(), plugins["builtin"], "", "")
	if lacking := confine.Require(confine.Guarantees(), true, nil); (err == nil) != (lacking == nil) {
		t.Errorf("the launch gave %v, and the system %v", err, lacking)
	}
}

func TestDebuggingLiftsConfinement(t *testing.T) {
	r := newRig(t)
	entry := registry.FromDir(rogue.Spec{ID: "a"}.Write(t))
	entry.Debug = true
	p := r.apply("{}", registry.WithCandidate(entry))["a"]
	call(t, p, "read", r.paths.Config)
	if !strings.Contains(call(t, p, "env", ""), "CHELA_PLUGIN_DEBUG=1") || r.status("a").Unconfined == "" {
		t.Error("debugging is not announced")
	}
	_, err := try(t.Context(), r.apply(`{plugins: {requireConfinement: ["files"]}}`, registry.WithCandidate(entry))["a"], "", "")
	wantError(t, err, "requireConfinement forbids")
}

func TestCommands(t *testing.T) {
	for name, c := range map[string]struct {
		command []string
		script  string
		want    string
	}{
		"the default program": {nil, "#!/bin/sh\necho ran\n", `"ran\n"`},
		"env in a shebang":    {nil, "#!/usr/bin/env sh\necho ran\n", `"ran\n"`},
		"a program on PATH":   {[]string{"sh", "plugin"}, "echo ran\n", `"ran\n"`},
		"an unknown program":  {[]string{"no-such-program"}, "", "neither in its folder nor on the gateway's PATH"},
		"a missing program":   {[]string{"./absent"}, "", "its program is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			data, _ := (&manifest.Manifest{Protocol: 1, ID: "a", Version: "1", Command: c.command}).Encode()
			check(t, os.WriteFile(filepath.Join(dir, manifest.FileName), data, 0o600))
			check(t, os.WriteFile(filepath.Join(dir, manifest.Executable), []byte(c.script), 0o700))
			_, err := try(t.Context(), newRig(t).apply(fmt.Sprintf(`{plugins: {load: {paths: [%q]}}}`, dir))["a"], "", "")
			wantError(t, err, c.want)
		})
	}
}
