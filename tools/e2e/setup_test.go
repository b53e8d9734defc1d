//go:build e2e

package e2e

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	fake "github.com/chela/chela/tools/fake/openai"
)

// needsKey is a model that answers only those who give this key.
func needsKey(t *testing.T, key string) *fake.Server {
	return fake.New(t, func(r fake.Request) fake.Answer {
		if r.Header.Get("Authorization") != "Bearer "+key {
			return fake.Fail(401, "Incorrect API key")
		}
		return fake.Echo(r)
	})
}

// refuses runs a command that must fail with these words.
func (h *home) refuses(words string, args ...string) string {
	h.t.Helper()
	out, err := h.try(args...)
	if err == nil || !strings.Contains(out, words) {
		h.t.Fatalf("chela %s: want a failure with %q, got %v:\n%s", strings.Join(args, " "), words, err, out)
	}
	return out
}

// stateFile returns a file in the state folder, or "".
func (h *home) stateFile(name string) string {
	data, _ := os.ReadFile(filepath.Join(h.State, name))
	return string(data)
}

func TestOnboardSavesOnlyAModelThatAnswers(t *testing.T) {
	t.Parallel()
	const key = `right-key#with$signs"`
	h, model := newHome(t), needsKey(t, key)
	h.configure("// my comment\nagents: {defaults: {model: 'old/model'}},")
	h.write(filepath.Join(h.State, ".env"), "\ufeff# mine\r\nOTHER=1")
	before := h.stateFile("openclaw.json")
	onboard := func(more ...string) []string {
		return append([]string{"onboard", "--non-interactive", "--accept-risk", "--skip-health", "--auth-choice", "custom-api-key",
			"--custom-provider-id", "lab", "--custom-base-url", model.URL, "--custom-model-id", "m1"}, more...)
	}
	h.refuses("--non-interactive", "onboard")
	h.refuses("Incorrect API key", onboard("--custom-api-key", "wrong-key")...)
	h.refuses("gateway.port", onboard("--custom-api-key", key, "--gateway-port", "70000")...)
	h.refuses("stores no key", onboard("--custom-api-key", key, "--secret-input-mode", "ref")...)
	h.refuses("set OPENAI_API_KEY", "onboard", "--non-interactive", "--auth-choice", "openai-api-key")
	h.refuses("is not a provider", "onboard", "--non-interactive", "--auth-choice", "opnai")
	if h.stateFile("openclaw.json") != before || strings.Contains(h.stateFile(".env"), "key") {
		t.Fatal("a failed attempt was saved")
	}

	var result struct {
		Model    string
		Verified bool
	}
	for range 2 {
		if h.decode(&result, onboard("--custom-api-key", key)...); result.Model != "lab/m1" || !result.Verified {
			t.Fatalf("result: %+v", result)
		}
	}
	wantText(t, h.stateFile("openclaw.json"), "// my comment", "${LAB_API_KEY}")
	wantText(t, h.stateFile(".env"), "# mine\r\nOTHER=1\nLAB_API_KEY=")
	wantText(t, h.chela("agent", "-m", "hello"), "echo: ", "hello")
	wantText(t, h.chela("doctor", "--deep"), "lab/m1 answered")

	elsewhere := needsKey(t, key)
	if h.refuses("credentials for another address", onboard("--custom-base-url", elsewhere.URL)...); len(elsewhere.Requests()) > 0 {
		t.Error("the stored key went to another server")
	}
}

func TestOnboardOnATerminal(t *testing.T) {
	t.Parallel()
	h, model := newHome(t), needsKey(t, "right-key")
	w := h.onTerminal(t, "onboard")
	w.press("", "openai", "ollama", "Provider")
	for _, key := range []string{"wrong-key", "right-key"} {
		w.press("custom\r", "address: ")
		w.press(model.URL+"\r", "[openai]: ")
		w.press("\r", "needs none): ")
		w.press(key+"\r", "id: ")
		if w.press("m1\r", "Calling"); key == "wrong-key" {
			w.press("", "Incorrect API key", "Provider: ")
		}
	}
	w.press("", "It answered", "Enter skips): ")
	w.press("\r", "Saved", "[y/N] ")
	w.press("n\r", "chela doctor")
	if err := w.cmd.Wait(); err != nil || strings.Contains(w.screen.String(), "right-key") {
		t.Errorf("it failed or showed the key: %v", err)
	}
	wantText(t, h.chela("agent", "-m", "hello"), "echo: ")
}

func TestDoctorNamesEachFaultAndStatusTheState(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.refuses("chela onboard", "doctor")
	wantText(t, h.chela("status"), "not running", "not installed")
	if _, err := os.Stat(h.State); err == nil {
		t.Error("looking created the state folder")
	}

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	file := filepath.Join(h.State, "openclaw.json")
	h.write(file, `{gateway: {port: `+strconv.Itoa(taken.Addr().(*net.TCPAddr).Port)+`, auth: {token: "${UNSET_TOKEN}"}}, tols: {},
		agents: {list: [{id: "a", model: "openai/x"}, {id: "b", model: "nowhere/x"}]}, channels: {whatsapp: {}}}`)
	h.write(filepath.Join(h.State, "state", "chela.db"), strings.Repeat("not a database ", 100))
	if err := os.Chmod(file, 0o666); err != nil {
		t.Fatal(err)
	}
	wantText(t, h.refuses("UNSET_TOKEN", "doctor"), `did you mean "tools"`, "gateway.mode local", "holds the port", "put OPENAI_API_KEY",
		"no preset for nowhere", "serves whatsapp", "from a backup")
	wantText(t, h.refuses("UNSET_TOKEN", "doctor", "--fix"), "set gateway.mode to local", "openclaw.json to 600")

	h = newHome(t)
	h.configure("")
	h.start()
	h.ask("ls")
	wantText(t, h.chela("doctor"), "running at "+h.URL, "a stand-in answers", "Problems: 0")
	var status struct {
		Gateway  struct{ PID int }
		Sessions int
	}
	if h.decode(&status, "status"); status.Gateway.PID != h.PID || status.Sessions != 1 {
		t.Errorf("status: %+v", status)
	}
	h.configure("tools: {deny: 1}")
	h.Env = []string{"CHELA_GATEWAY_TOKEN=" + gatewayToken}
	wantText(t, h.refuses("tools.deny", "doctor"), "earlier config")
}

func TestLogsFollowAcrossRestarts(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.configure("")
	w := h.onTerminal(t, "logs", "--follow", "--interval", "20")
	w.press("", "Nothing has been logged")
	h.start()
	w.press("", "listening")
	var line struct{ Level, Message string }
	for text := range strings.Lines(h.chela("logs", "--json", "--url", h.URL, "--token", gatewayToken)) {
		if json.Unmarshal([]byte(text), &line) != nil || strings.HasPrefix(line.Message, "listening") {
			break
		}
	}
	if line.Level != "info" || !strings.Contains(line.Message, h.URL) {
		t.Errorf("through the API: %+v", line)
	}
	h.refuses("5000 lines", "gateway", "call", "logs.tail", "--params", `{"limit": 5001}`)
	h.stop()
	h.configure("tools: {deny: 1}")
	h.refuses("tools.deny", "gateway")
	w.press("", "stopped", "cannot start", "tools.deny")
	if w.press("\x03"); w.cmd.Wait() != nil {
		t.Error("Ctrl-C was a failure")
	}
}

// systemctl stands for a user's systemd: it runs the unit's command with the unit's variables alone.
const systemctl = `#!/bin/bash
pid=$(cat "$0.pid" 2>/dev/null)
alive() { [[ $pid && $(ps -o stat= -p "$pid") == [RSD]* ]]; }
case $2 in
start)
	alive && exit
	unit=$HOME/.config/systemd/user/$3
	eval "exec env -i HOME=$HOME $(sed -n 's/^Environment=//p' "$unit" | tr '\n' ' ') $(sed -n 's/^ExecStart=//p' "$unit")" &>/dev/null &
	echo $! >"$0.pid";;
stop | disable)
	alive && kill "$pid"
	while alive; do sleep 0.02; done
	rm -f "$0.pid";;
show)
	if alive; then echo ActiveState=active; echo "MainPID=$pid"; elif [[ $pid ]]; then echo ActiveState=failed; fi;;
esac
`

func TestServiceLifecycle(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("the stand-in is for systemd")
	}
	h := newHome(t)
	script := filepath.Join(h.Dir, "bin", "systemctl")
	if h.write(script, systemctl); os.Chmod(script, 0o700) != nil {
		t.Fatal("cannot make the stand-in executable")
	}
	h.Env = []string{"PATH=" + filepath.Dir(script) + ":" + os.Getenv("PATH"), "SHELL_ONLY_KEY=0123456789"}
	t.Cleanup(func() { _, _ = h.try("gateway", "uninstall") })
	h.configure(`models: {providers: {openai: {apiKey: "${SHELL_ONLY_KEY}"}}}`)
	h.refuses("chela gateway install", "gateway", "start")
	h.refuses("will not see this shell's variables", "gateway", "install")
	h.configure("")
	h.start()
	h.refuses("not the service", "gateway", "install")
	h.stop()

	wantText(t, h.chela("gateway", "install"), "The gateway is running")
	pid := func() int {
		var status struct {
			PID     int
			Service struct{ PID int }
		}
		if h.decode(&status, "gateway", "status"); status.PID != status.Service.PID {
			t.Fatalf("status: %+v", status)
		}
		return status.PID
	}
	first := pid()
	h.chela("gateway", "install")
	h.configure("tools: {deny: 1}")
	h.refuses("tools.deny", "gateway", "restart")
	if h.configure(""); pid() != first {
		t.Error("a second install or a refused restart ended the gateway")
	}
	if h.chela("gateway", "restart"); pid() == first {
		t.Error("it did not restart")
	}
	h.chela("gateway", "stop")
	h.refuses("service: stopped", "gateway", "status")
	h.configure(`models: {providers: {openai: {apiKey: "${SHELL_ONLY_KEY}"}}}`)
	h.refuses("SHELL_ONLY_KEY", "gateway", "start")
	wantText(t, h.chela("gateway", "uninstall")+h.chela("status"), "removed", "not installed")
}

func TestServiceUnitPassesSystemdsOwnCheck(t *testing.T) {
	t.Parallel()
	analyze, h := need(t, "systemd-analyze"), newHome(t)
	h.Env = []string{"CHELA_STATE_DIR=" + filepath.Join(h.Dir, `my "100%" $tate\`)}
	unit := filepath.Join(h.Dir, "chela-gateway.service")
	h.write(unit, h.chela("gateway", "install", "--dry-run"))
	verify := exec.Command(analyze, "--user", "verify", unit)
	verify.Env = []string{"HOME=" + h.Dir, "XDG_RUNTIME_DIR=" + h.Dir}
	if out, err := verify.CombinedOutput(); err != nil || strings.Contains(string(out), "chela-gateway") {
		t.Errorf("%v: %s", err, out)
	}
}
