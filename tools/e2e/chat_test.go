//go:build e2e

package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	fake "github.com/chela/chela/tools/fake/openai"
)

// chatWindow is `chela chat` on a pseudo-terminal.
type chatWindow struct {
	t        *testing.T
	cmd      *exec.Cmd
	keyboard *os.File
	screen   lockedBuffer
	// seen is how much of the screen earlier expectations have used up.
	seen int
}

func (h *home) openChat(t *testing.T) *chatWindow { return h.openTerminal(t, 120, "chat") }

// onTerminal runs any command on a terminal that is wide enough for its longest lines.
func (h *home) onTerminal(t *testing.T, args ...string) *chatWindow {
	return h.openTerminal(t, 200, args...)
}

func (h *home) openTerminal(t *testing.T, columns uint16, args ...string) *chatWindow {
	w := &chatWindow{t: t, cmd: h.command(args...)}
	var err error
	if w.keyboard, err = pty.StartWithSize(w.cmd, &pty.Winsize{Rows: 40, Cols: columns}); err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = io.Copy(&w.screen, w.keyboard) }()
	t.Cleanup(func() {
		_ = w.cmd.Process.Kill()
		_ = w.cmd.Wait()
		w.keyboard.Close()
		if t.Failed() {
			t.Logf("the screen:\n%s", w.screen.String())
		}
	})
	return w
}

// press types keys, and waits for each text in turn.
func (w *chatWindow) press(keys string, texts ...string) {
	w.t.Helper()
	if _, err := w.keyboard.WriteString(keys); err != nil {
		w.t.Fatal(err)
	}
	for _, text := range texts {
		eventually(w.t, "the chat shows "+text, func() bool { return strings.Contains(w.screen.String()[w.seen:], text) })
		w.seen += strings.Index(w.screen.String()[w.seen:], text) + len(text)
	}
}

func (w *chatWindow) leave() {
	w.t.Helper()
	w.press("\x04")
	if err := w.cmd.Wait(); err != nil {
		w.t.Fatal(err)
	}
}

func TestChatAnswersApprovals(t *testing.T) {
	h := newHome(t)
	h.configure(`tools: {exec: {security: "allowlist", ask: "on-miss"}},`)
	made := func(name string) bool {
		_, err := os.Stat(filepath.Join(h.Workspace, name))
		return err == nil
	}
	w := h.openChat(t)
	w.press("", "No gateway was running", "New session agent:main:main", "> ")
	w.press("exec touch denied\r", "→ exec", "Approval needed", "touch denied", "Allow?")
	w.press("n\r", "✗ exec", "> ")
	w.press("exec touch stopped\r", "Allow?")
	w.press("\x03", "Stopped.", "> ")
	w.press("exec touch allowed\r", "Allow?")
	if made("allowed") {
		t.Error("the command ran before it was approved")
	}
	w.press("y\r", "✓ exec", "> ")
	w.press("/status\r", "agent:main:main", "> ")
	// Other commands find the chat's gateway.
	wantText(t, h.chela("gateway", "health"), "ok: true")
	w.leave()
	if !made("allowed") || made("denied") || made("stopped") {
		t.Error("want only the approved command to have run")
	}
	out, _ := h.try("gateway", "status")
	wantText(t, out, "no gateway is running")
}

func TestAgentSaysWhatItWaitsFor(t *testing.T) {
	h := startGateway(t, `tools: {exec: {security: "allowlist", ask: "on-miss"}},`)
	var stderr lockedBuffer
	cmd := h.command("agent", "-m", "exec touch made")
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the request is shown", func() bool { return strings.Contains(stderr.String(), "chela approvals resolve") })
	_ = cmd.Process.Signal(os.Interrupt)
	_ = cmd.Wait()
	if pending, err := h.dial().Approvals(t.Context()); err != nil || len(pending) > 0 || cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("after Ctrl-C: %v, with %v still waiting (%v)", cmd.ProcessState, pending, err)
	}
}

func TestChatOutlivesAStoppedTurnAndARestart(t *testing.T) {
	model := fake.New(t, fake.Sequence(fake.Answer{Text: "Once upon a time", Hold: make(chan struct{})}))
	h := startGateway(t, modelAt(model.URL))
	w := h.openChat(t)
	w.press("", "> ")
	w.press("a story\r")
	held := model.Next()
	w.press("\x03", "Stopped.", "> ")
	<-held.Ended

	model.SetScript(fake.Echo)
	h.stop()
	w.press("", "the gateway is stopping")
	h.start()
	w.press("again\r", "echo: ", "again", "> ")
	w.leave()
}

func TestCommandsWithAndWithoutAGateway(t *testing.T) {
	h := newHome(t)
	wantText(t, h.chela("chat", "--sample"), "Created a config", "→ read", "✓ read")
	h.write("note.txt", "the tide turns at six")
	use := func() {
		t.Helper()
		wantText(t, h.chela("agent", "--session-key", "tides", "-m", "read note.txt"), "the tide turns at six")
		wantText(t, h.chela("infer", "model", "run", "--prompt", "hello"), "not a language model")
		wantText(t, h.chela("sessions"), "agent:main:tides")
		wantText(t, h.chela("sessions", "tail", "tides"), "read returned")
		wantText(t, h.chela("sessions", "reset", "sample"), "Reset agent:main:sample")
		wantText(t, h.chela("sessions", "delete", "tides"), "Deleted agent:main:tides")
		out, _ := h.try("sessions", "delete", "tides")
		wantText(t, out, "there is no session")
	}
	use()

	// With no token in the config, the commands use the one that the gateway generates.
	h.chela("config", "unset", "gateway.auth.token")
	h.start("--port", "0")
	use()
	wantText(t, h.chela("gateway", "status"), h.URL)
	wantText(t, h.chela("gateway", "call", "agents.list"), `"defaultId": "main"`)
	out, _ := h.try("agent", "--local", "-m", "hi")
	wantText(t, out, "another gateway")
	out, _ = h.try("gateway", "health", "--url", h.URL)
	wantText(t, out, "send the gateway's token")

	h.kill()
	out, _ = h.try("gateway", "health")
	wantText(t, out, "no gateway is running")
}
