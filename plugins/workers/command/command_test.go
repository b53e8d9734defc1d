package command

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/chela/chela/sdk/plugintest"
	"github.com/chela/chela/sdk/worker"
)

func sh(text string) []string { return []string{"/bin/sh", "-c", text} }

func TestWorkerScripts(t *testing.T) {
	h := plugintest.Start(t, Plugin())
	settings := map[string]any{
		"user": "dev", "env": map[string]string{"CLOUD": t.TempDir()},
		"create": sh(`touch "$CLOUD/$CHELA_WORKER_ID"; echo '{"progress": 1}'; echo busy >&2
			printf '{\r\n  "host": "192.0.2.7", "hostKey": "K", "handle": "%s"\r\n} \r\n' "$CHELA_WORKER_PROFILE ${CHELA_WORKER_PUBLIC_KEY%% *}"`),
		"destroy": sh(`rm -f "$CLOUD/$CHELA_WORKER_ID"`), "list": sh(`ls "$CLOUD"`),
	}
	plugintest.TestWorkerProvider(t, h, "command", settings)

	profile := func(changes map[string]any) *plugintest.WorkerProfile {
		changed := maps.Clone(settings)
		maps.Copy(changed, changes)
		p, err := h.WorkerProfile("command", changed)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	m, err := profile(nil).Create(t.Context(), "one")
	if want := (worker.Machine{Host: "192.0.2.7", User: "dev", HostKey: "K", Handle: "test ssh-ed25519"}); err != nil || m != want {
		t.Errorf("got %+v, %v", m, err)
	}
	if ids, err := profile(nil).List(t.Context()); err != nil || !slices.Equal(ids, []string{"one"}) {
		t.Errorf("listed %q, %v", ids, err)
	}
	for want, changes := range map[string]map[string]any{
		"status 3: no quota":                        {"create": sh("echo no quota >&2; exit 3")},
		"status 127":                                {"create": "/no/such/script"},
		`printed "done\n"`:                          {"create": sh("echo done")},
		"did not end within 1s":                     {"create": sh("sleep 60"), "timeoutSeconds": 1},
		"test.settings.port must be a whole number": {"port": "22"},
		"limit of 1 MiB":                            {"create": sh("head -c 2000000 /dev/zero")},
		"needs settings.create":                     {"destroy": []string{}},
	} {
		if _, err := profile(changes).Create(t.Context(), "two"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
