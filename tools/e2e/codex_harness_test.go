//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chela/chela/sdk/client"
	"github.com/chela/chela/tools/fake/responses"
	"github.com/chela/chela/tools/fake/telegram"
)

const codexKey = "plain-words-that-are-the-codex-key"

var installingCodex sync.Mutex

// installCodex returns the folder of npm's launcher. It installs once for each version of the lock file.
func installCodex(t *testing.T) (bin string) {
	installingCodex.Lock()
	defer installingCodex.Unlock()
	need(t, "node")
	dir := filepath.Join(checkout, ".cache", "codex")
	lock, err := os.ReadFile("testdata/codex/package-lock.json")
	noError(t, err)
	if installed, _ := os.ReadFile(dir + "/installed"); !bytes.Equal(installed, lock) {
		noError(t, os.RemoveAll(dir))
		noError(t, os.CopyFS(dir, os.DirFS("testdata/codex")))
		runTool(t, dir, need(t, "npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund")
		noError(t, os.WriteFile(dir+"/installed", lock, 0o644))
	}
	return filepath.Join(dir, "node_modules", ".bin")
}

// codexHome is a gateway whose agent runs on the real Codex, with a scripted model and an owner on Telegram.
type codexHome struct {
	*home
	bin   string
	model *responses.Server
	chat  *telegram.Server
}

// codexSettings are JSON5 members for parts of the config. The model is by default one that Codex knows.
type codexSettings struct{ root, agent, plugins, entries, appServer, model string }

func newCodexHome(t *testing.T) *codexHome {
	t.Parallel()
	return newLoneCodexHome(t)
}

func newLoneCodexHome(t *testing.T) *codexHome {
	h := &codexHome{bin: installCodex(t), model: responses.New(t), chat: telegram.New(t), home: newHome(t)}
	h.Env = []string{"PATH=" + h.bin + ":" + os.Getenv("PATH")}
	return h
}

// nativeCodex returns the program behind npm's launcher.
func (h *codexHome) nativeCodex() string {
	found, _ := filepath.Glob(h.bin + "/../@openai/codex-*/vendor/*/bin/codex")
	if len(found) == 0 {
		h.t.Fatal("npm installed no Codex for this platform")
	}
	return found[0]
}

// restart starts the gateway anew with these settings.
func (h *codexHome) restart(s codexSettings) {
	h.t.Helper()
	h.stop()
	h.configure(fmt.Sprintf(`%s %s
		models: {providers: {test: {baseUrl: %q, api: "openai-responses", apiKey: %q, agentRuntime: {id: "codex"}}}},
		agents: {defaults: {model: %q, %s}},
		plugins: {entries: {codex: {enabled: true, config: {appServer: {%s}}}, %s}, %s},`,
		ownerOnTelegram(h.chat), s.root, h.model.URL, codexKey, "test/"+cmp.Or(s.model, "gpt-5.5"), s.agent, s.appServer, s.entries, s.plugins))
	h.start()
}

// say sends the owner's message, and returns what the bot sends next, which must have every part.
func (h *codexHome) say(text string, parts ...string) telegram.Sent {
	h.t.Helper()
	h.chat.DM(1, text)
	sent := h.chat.Next()
	wantText(h.t, sent.Text, parts...)
	return sent
}

// answer taps a button of an approval, and waits for a message with the parts.
func (h *codexHome) answer(prompt telegram.Sent, button string, parts ...string) {
	h.t.Helper()
	h.chat.Tap(1, prompt, button)
	// The tap is confirmed too, before or after the turn's reply.
	wantText(h.t, h.chat.Next().Text+"\n"+h.chat.Next().Text, parts...)
}

// fails runs a turn through the API, which must fail with every part.
func (h *codexHome) fails(text string, parts ...string) {
	h.t.Helper()
	_, err := h.dial().Ask(h.t.Context(), client.Message{Text: text})
	wantText(h.t, fmt.Sprint(err), parts...)
}

func (h *codexHome) wantTools(offered, withheld string) {
	h.t.Helper()
	request := h.model.Last()
	for name := range strings.FieldsSeq(offered + " " + withheld) {
		if want := strings.Contains(" "+offered+" ", " "+name+" "); request.Offers(name) != want {
			h.t.Errorf("want %s offered: %t, among %v", name, want, request.Tools)
		}
	}
}

func (h *codexHome) wantNoFile(path string) {
	h.t.Helper()
	if _, err := os.Lstat(path); err == nil {
		h.t.Errorf("%s exists", path)
	}
}

// forbidding builds a gating plugin, and returns the member of plugins that loads it.
func (h *codexHome) forbidding(t *testing.T) string {
	dir := filepath.Join(h.Dir, "forbid")
	runTool(t, checkout, "go", "build", "-trimpath", "-o", dir+"/plugin", "./tools/e2e/testdata/forbid")
	runTool(t, dir, dir+"/plugin", "manifest", "chela-plugin.json")
	return fmt.Sprintf(`load: {paths: [%q]},`, dir)
}

// serveCodex runs an app-server of the test's own until the test ends.
func (h *codexHome) serveCodex(t *testing.T, env []string, args ...string) *lockedBuffer {
	dir := t.TempDir()
	h.write(dir+"/config.toml", "check_for_update_on_startup = false\n[analytics]\nenabled = false\n[features]\nplugins = false\napps = false\n")
	cmd := exec.Command(h.bin+"/codex", append([]string{"app-server"}, args...)...)
	output := new(lockedBuffer)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	cmd.Env = append(env, "HOME="+dir, "CODEX_HOME="+dir, "PATH="+os.Getenv("PATH"), "NO_COLOR=1")
	noError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait()
	})
	return output
}

// nativeCommand has the model use Codex's own shell tool.
func nativeCommand(text string) string {
	arguments, _ := json.Marshal(map[string]string{"cmd": text})
	return "call exec_command " + string(arguments)
}

// nativePatch has the model use Codex's own patch tool.
func nativePatch(lines ...string) string {
	return "custom apply_patch *** Begin Patch\n" + strings.Join(lines, "\n") + "\n*** End Patch"
}
