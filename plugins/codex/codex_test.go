package codex

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/plugintest"
)

func TestCodexSettingsThatCannotWorkAreRefused(t *testing.T) {
	for config, want := range map[string]string{
		`{"appServer": {"mode": "careful"}}`:                                     "yolo, guardian",
		`{"appServer": {"sandbox": "none"}}`:                                     "workspace-write",
		`{"appServer": {"transport": "websocket"}}`:                              "ws:// or wss://",
		`{"appServer": {"transport": "websocket", "url": "ws://codex.invalid"}}`: "unencrypted",
		`{"appServer": {"transport": "unix", "url": "unix://relative"}}`:         "absolute path",
		`{"appServer": {"requestTimeoutMs": -1}}`:                                "up to an hour",
		`{"appServer": {"networkProxy": {"enabled": true}}}`:                     "networkProxy",
		`{"codexDynamicToolsLoading": "lazy"}`:                                   "searchable, direct",
	} {
		if _, err := plugintest.Launch(Plugin(), plugintest.Config(config)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", config, err)
		}
	}
	h := plugintest.Start(t, Plugin(), plugintest.Config(`{"sessionCatalog": {"enabled": true}, "appServer": {"approvalPolicy": "on-failure", "serviceTier": null}}`))
	if !strings.Contains(h.Log(), "sessionCatalog") {
		t.Errorf("the log is %q", h.Log())
	}
}

func TestCodexModeOnlyAddsToTheRules(t *testing.T) {
	for _, c := range []struct {
		server    serverSettings
		sandboxed bool
		// want is the fate of read, exec, write and apply_patch.
		want string
	}{
		{serverSettings{}, false, "pass pass pass pass"},
		{serverSettings{Mode: "guardian"}, false, "pass ask ask pass"},
		{serverSettings{Mode: "guardian"}, true, "pass pass pass pass"},
		{serverSettings{Mode: "guardian", Sandbox: "read-only"}, true, "pass ask ask ask"},
		{serverSettings{Sandbox: "workspace-write"}, false, "pass refuse refuse pass"},
		{serverSettings{Sandbox: "read-only"}, true, "pass refuse refuse refuse"},
		{serverSettings{ApprovalPolicy: "untrusted"}, true, "pass ask ask ask"},
	} {
		s := settings{AppServer: c.server}
		if err := s.resolve(); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, tool := range []string{"read", "exec", "write", "apply_patch"} {
			switch confirm, refusal := s.AppServer.restriction(tool, c.sandboxed); {
			case refusal != "":
				got = append(got, "refuse")
			case confirm != "":
				got = append(got, "ask")
			default:
				got = append(got, "pass")
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v, sandboxed %t: got %v", c.server, c.sandboxed, got)
		}
	}
}

func TestCodexVersions(t *testing.T) {
	for agent, fit := range map[string]bool{
		"chela/0.143.0 (Linux)": true, "chela/0.177.3-alpha.1 (Mac OS)": true, "chela/1.0.0": true,
		"chela/0.143.0-alpha.2 (Linux)": false, "chela/0.99.0 (Linux)": false, "chela/unknown": false, "": false,
	} {
		if _, err := checkVersion(agent); (err == nil) != fit {
			t.Errorf("%q: got %v", agent, err)
		}
	}
}

func TestCodexThatIsOldIsNotTrustedToTurnScriptsOff(t *testing.T) {
	for model, want := range map[string]bool{"gpt-5.5": false, "gpt-5.4-mini": false, "qwen3": false, "gpt-5.6-sol": true, "gpt-6-sol": true} {
		if scriptsRegardless([]int{0, 145, 0}, model) != want || scriptsRegardless([]int{0, 177, 3}, model) {
			t.Errorf("%s: want %t with the old Codex alone", model, want)
		}
	}
}

func TestCodexIsToldHowACommandEnded(t *testing.T) {
	for _, c := range []struct {
		text   string
		failed bool
		want   report
	}{
		{"done\n", false, report{output: "done\n"}},
		{"(exit code 0)", false, report{}},
		{"no\n(exit code 2)", false, report{output: "no\n", exitCode: 2}},
		{"so far\n(still running after 10s; follow it with process, sessionId a1)", false, report{output: "so far\n", job: "a1"}},
		{"(killed)", true, report{output: "(killed)", exitCode: 137}},
		{"(failed: no worker)", true, report{output: "(failed: no worker)\n", exitCode: exitRefused}},
		{"The call did not run: denied", true, report{output: "The call did not run: denied\n", exitCode: exitRefused}},
	} {
		if got := readReport(sdk.ToolResult{Text: c.text, IsError: c.failed}); got != c.want {
			t.Errorf("%q: got %+v", c.text, got)
		}
	}
}

func TestCodexCommandsKeepTheirWords(t *testing.T) {
	if got := commandText([]string{"/bin/bash", "-lc", "echo 'a b' $HOME"}); got != `'/bin/bash' '-lc' 'echo '\''a b'\'' $HOME'` {
		t.Errorf("got %s", got)
	}
}

func TestCodexHunksKeepTheirPlace(t *testing.T) {
	for _, c := range []struct{ file, diff, want string }{
		{"a\nb\nc\n", "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n", "@@| a|-b|+B| c"},
		{"a\nb\nx\na\nb\n", "@@ -4,2 +4,2 @@\n a\n-b\n+B\n", "@@| x| a|-b|+B"},
		{"a\na\na\na\n", "@@ -3,2 +3,3 @@\n a\n+new\n a\n", "@@| a| a| a|+new| a"},
		{"a\r\nb", "@@ -1,2 +1,2 @@\n a\r\n-b\n\\ No newline at end of file\n+c\n", "@@| a|-b|+c"},
		{"", "@@ -0,0 +1 @@\n+first\n", "@@|+first"},
		{"a\n", "@@ -1 +1 @@\n-other\n+b\n", "it is not as it was read, at line 1; try the patch again"},
	} {
		lines, err := anchor(c.diff, splitLines(c.file))
		if err != nil {
			lines = []string{err.Error()}
		}
		if got := strings.Join(lines, "|"); got != c.want {
			t.Errorf("%q on %q: got %s", c.diff, c.file, got)
		}
	}
}
