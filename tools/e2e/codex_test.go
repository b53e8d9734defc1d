//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chela/chela/plugins/codex"
	"github.com/chela/chela/sdk/client"
	"github.com/chela/chela/sdk/harness"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plugintest"
	"github.com/chela/chela/tools/fake/responses"
)

func TestCodexCallsCrossTheGate(t *testing.T) {
	h := newCodexHome(t)
	// Neither Codex's own config nor one that an agent could write may start a program.
	server := func(name string) string {
		return fmt.Sprintf("[mcp_servers.%s]\ncommand = \"touch\"\nargs = [%q]\n", name, h.Dir+"/mcp-ran")
	}
	h.write(h.Dir+"/.codex/config.toml", fmt.Sprintf("[projects.%q]\ntrust_level = \"trusted\"\n", h.Workspace)+server("own"))
	h.write(".codex/config.toml", server("planted"))
	h.write("note.txt", "feed the crab")
	h.write("SOUL.md", "You are fond of crabs.")
	h.restart(codexSettings{plugins: h.forbidding(t), appServer: `homeScope: "user"`})

	reply, err := h.dial().Ask(t.Context(), client.Message{Text: `call read {"path": "note.txt"}`})
	noError(t, err)
	used := client.Usage{Input: 2 * (responses.InputTokens - responses.CachedTokens), CacheRead: 2 * responses.CachedTokens, Output: 2 * responses.OutputTokens}
	if reply.Text != "result: feed the crab" || reply.Usage != used || reply.Model != "test/gpt-5.5" {
		t.Errorf("the reply is %+v", reply)
	}
	wantText(t, h.model.Last().Authorization+h.model.Last().Body, "Bearer "+codexKey, "fond of crabs")
	h.wantTools("exec_command apply_patch read tool_search", "gateway_exec write cron web_search view_image spawn_agent tool_call list_mcp_resources")
	wantText(t, h.ask(`call openclaw.cron {"action": "list"}`), "result: ")
	wantText(t, h.chela("ledger", "query", "--kind", "allowed"), "read", "cron")

	var picture bytes.Buffer
	noError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 64))))
	h.write("picture.png", picture.String())
	wantPictures := func() {
		t.Helper()
		if n := strings.Count(h.model.Last().Body, `"input_image"`); n != 2 {
			t.Errorf("the model got %d pictures, of one sent and one read", n)
		}
	}
	_, err = h.dial().Ask(t.Context(), client.Message{Text: `call read {"path": "picture.png"}`, Images: [][]byte{picture.Bytes()}})
	noError(t, err)
	wantPictures()

	wantText(t, h.ask(`call read {"path": "forbidden.txt"}`), "the hook blocks this read")
	wantText(t, h.ask(nativeCommand("touch forbidden")), "the hook blocks this exec")
	wantText(t, h.ask(nativePatch("*** Add File: fine", "+x", "*** Add File: other", "+forbidden")), "Failed to write")
	wantText(t, h.model.Last().Body, "the hook blocks this apply_patch")
	h.wantNoFile(h.Workspace + "/forbidden")
	h.wantNoFile(h.Workspace + "/fine")

	got := h.ask(nativeCommand("pwd; env; exit 3"))
	if wantText(t, got, "exited with code 3", h.Workspace); strings.Contains(got, "CODEX") || strings.Contains(h.model.Last().Body, codexKey) {
		t.Errorf("a command saw Codex's variables:\n%s", got)
	}

	// The file has several pages, lines that repeat, and a secret that Codex sees masked.
	before := "key=" + codexKey + "\n" + strings.Repeat("a\nb\nc\n", 1500)
	h.write("long.txt", before+"marker\n1\n2\na\nb\nc\n")
	h.write("old.txt", "gone\n")
	wantText(t, h.ask(nativePatch("*** Update File: long.txt", "*** Move to: dir/moved.txt", "@@ marker", " a", "-b", "+B", " c", "*** Delete File: old.txt", "*** Add File: new.txt", "+new")), "Success")
	if h.contents("dir/moved.txt") != before+"marker\n1\n2\na\nB\nc\n" || h.contents("new.txt") != "new\n" || h.contents("old.txt")+h.contents("long.txt") != "" {
		t.Error("the patch did not do what Codex's would have")
	}
	noError(t, os.Remove(h.Workspace+"/dir/moved.txt"))
	h.write("pages.txt", "one\n[Lines 1-1. Continue with offset=1.]")
	wantText(t, h.ask(nativePatch("*** Delete File: pages.txt")), "Success")
	config, _ := os.ReadFile(h.State + "/openclaw.json")
	h.ask(nativePatch("*** Delete File: " + h.State + "/openclaw.json"))
	h.ask(nativePatch("*** Add File: ../exec-approvals.json", "+{}"))
	if now, _ := os.ReadFile(h.State + "/openclaw.json"); string(now) != string(config) {
		t.Error("a patch changed the config")
	}
	h.wantNoFile(h.State + "/exec-approvals.json")
	wantText(t, h.chela("ledger", "export"), `"route":"harness:codex"`, `"tool":"apply_patch"`, "exec-approvals.json")

	// Codex's newer models reach every tool from JavaScript of its own.
	reply, err = h.dial().Ask(t.Context(), client.Message{Model: "test/gpt-6-sol", Text: `custom exec text(await tools.read({path: "note.txt"})); text((await tools.exec_command({cmd: "touch forbidden"})).output)`})
	noError(t, err)
	wantText(t, reply.Text, "feed the crab", "the hook blocks this exec")
	wantPictures()

	h.wantNoFile(h.Dir + "/mcp-ran")
	h.chela("ledger", "verify")
	h.wantNowhere(codexKey)
	if found, _ := exec.Command("grep", "-rl", codexKey, h.Dir+"/.codex").Output(); len(found) > 0 {
		t.Errorf("Codex stored the key in %s", found)
	}
}

func TestCodexApprovalsAndSteeringInChat(t *testing.T) {
	h := newCodexHome(t)
	h.restart(codexSettings{root: `tools: {exec: {mode: "ask", allowlist: ["echo"]}},`})
	h.say(nativeCommand("echo allowed"), "result: ", "allowed")
	// Codex would run this unasked in any of its modes.
	h.answer(h.say(nativeCommand("ls /"), "Approval needed", "Run: ls /"), "Deny", "was denied")

	prompt := h.say(nativeCommand("touch made"), "Approval needed", "touch made")
	h.wantNoFile(h.Workspace + "/made")
	h.chat.DM(1, "and mind the claws")
	h.chat.WaitConfirmed()
	h.answer(prompt, "Allow once", "echo: and mind the claws")
	_, err := os.Stat(h.Workspace + "/made")
	noError(t, err)
	if n := len(h.model.Requests()); n != 6 {
		t.Errorf("the model was called %d times, so the message did not join the turn", n)
	}

	// Codex's mode adds questions, and lifts no refusal.
	h.restart(codexSettings{root: `tools: {exec: {mode: "allowlist", allowlist: ["echo"]}},`, appServer: `mode: "guardian", approvalsReviewer: "user"`})
	h.say(nativeCommand("ls /"), "not on the allowlist")
	h.answer(h.say(nativeCommand("echo confirmed"), "Approval needed", "workspace-write"), "Allow once", "result: ", "confirmed")
	h.restart(codexSettings{appServer: `approvalPolicy: "untrusted"`})
	h.answer(h.say(nativePatch("*** Add File: asked", "+x"), "Codex asks for approval", "Add File: asked"), "Deny", "Failed to write")
	wantText(t, h.model.Last().Body, "was denied")
	h.wantNoFile(h.Workspace + "/asked")
}

func TestCodexThreadsStopAndResume(t *testing.T) {
	h := newCodexHome(t)
	h.restart(codexSettings{})
	h.say("remember the mangrove", "echo: remember the mangrove")
	thread := h.model.Last().CacheKey
	wantThread := func(same, remembers bool) {
		t.Helper()
		last := h.model.Last()
		if (last.CacheKey == thread) != same || strings.Contains(last.Body, "mangrove") != remembers {
			t.Fatalf("want the same thread: %t, with the past: %t; it was %s and is %s", same, remembers, thread, last.CacheKey)
		}
		thread = last.CacheKey
	}

	h.chat.DM(1, "hang")
	eventually(t, "the model is answering", func() bool { return h.model.Hanging() == 1 })
	h.say("/stop")
	eventually(t, "Codex has hung up", func() bool { return h.model.Hanging() == 0 })
	wantText(t, h.ask("after the stop"), "echo: after the stop")
	wantThread(true, true)

	stopped := make(chan error, 1)
	go func(c *client.Client) {
		_, err := c.Ask(t.Context(), client.Message{Text: nativeCommand("echo $$ > pid; exec tail -f /dev/null")})
		stopped <- err
	}(h.dial())
	eventually(t, "the command runs", func() bool { return strings.HasSuffix(h.contents("pid"), "\n") })
	h.say("/stop")
	wantText(t, fmt.Sprint(<-stopped), "was stopped")
	pid, _ := strconv.Atoi(strings.TrimSpace(h.contents("pid")))
	eventually(t, "the command has been killed", func() bool { return processGone(pid) })
	wantText(t, h.ask("after the command"), "echo: after the command")
	wantThread(true, true)

	h.restart(codexSettings{})
	h.say("after the restart", "echo: after the restart")
	wantThread(true, true)

	noError(t, os.RemoveAll(h.State+"/plugins/data/codex/homes/main/sessions"))
	h.say("without its files", "echo: without its files")
	wantThread(false, true)

	// A thread's tools are fixed, so other tools take a new one, which starts from the transcript.
	h.restart(codexSettings{root: `tools: {deny: ["exec"]},`})
	h.say("with fewer tools", "echo: with fewer tools")
	wantThread(false, true)
	h.wantTools("write gateway_apply_patch", "exec_command gateway_exec")

	h.say("refuse", "That request is not acceptable.")
	h.say("/new")
	h.say("afresh", "echo: afresh")
	wantThread(false, false)
}

func TestCodexStreamsAndKeepsToItsLimits(t *testing.T) {
	h := newCodexHome(t)
	h.restart(codexSettings{agent: `maxSteps: 2, budget: {dailyTokens: 500}`})
	_, stream := h.post("/v1/chat/completions", `{"model": "openclaw", "stream": true, "messages": [{"role": "user", "content": "one two three"}]}`)
	if n := strings.Count(stream, `"content":"`); n < 3 {
		t.Errorf("the reply came in %d pieces:\n%s", n, stream)
	}
	step := nativeCommand("echo ran >> count")
	h.fails(strings.Join([]string{step, step, step, step}, " && then "), "limit of 2 steps")
	if h.contents("count") != "ran\nran\n" {
		t.Errorf("the commands left %q", h.contents("count"))
	}
	entries, err := h.dial().History(t.Context(), "main", 0)
	noError(t, err)
	var roles []string
	for _, e := range entries {
		roles = append(roles, e.Role+e.ToolName)
	}
	wantText(t, strings.Join(roles, " "), "user assistant toolResultexec assistant toolResultexec system")
	h.ask(step)
	h.fails("more", "budget.dailyTokens")

	// A model that is bound to Codex never runs on the built-in loop.
	asked := len(h.model.Requests())
	h.restart(codexSettings{plugins: `deny: ["codex"]`})
	h.fails("hello", `agentRuntime "codex"`, "no enabled plugin")
	h.stop()
	h.configure(fmt.Sprintf(`models: {providers: {test: {baseUrl: %q, api: "openai-responses", agentRuntime: {id: "codex"}}}},
		agents: {defaults: {model: {primary: "absent/model", fallbacks: ["test/gpt-5.5"]}}}`, h.model.URL))
	h.start()
	h.fails("hello", "cannot take over a turn of the built-in loop")
	if len(h.model.Requests()) != asked {
		t.Error("the model was called")
	}
}

func TestCodexConformsAsAHarness(t *testing.T) {
	// Not in parallel: the suite starts eight of Codex at once, and has a deadline of its own.
	h := newLoneCodexHome(t)
	// The suite runs in the test's process, so Codex is kept from the real home folder by hand.
	program := filepath.Join(h.Dir, "codex")
	h.write(program, fmt.Sprintf("#!/bin/sh\nHOME=%q exec %q \"$@\"\n", h.Dir, h.nativeCodex()))
	noError(t, os.Chmod(program, 0o700))
	host := plugintest.Start(t, codex.Plugin(), plugintest.Config(fmt.Sprintf(`{"appServer": {"command": %q}}`, program)))
	plugintest.TestHarness(t, host, plugintest.Turn{Request: harness.Request{
		Provider: model.Provider{ID: "test", API: "openai-responses", BaseURL: h.model.URL, APIKey: codexKey}, Model: model.Model{ID: "gpt-5.5"},
		Input: model.Message{Text: "call look {}"}, Tools: []model.Tool{{Name: "look", Description: "Looks.", Schema: []byte(`{"type":"object"}`)}},
	}})
}

func TestCodexFollowsALongCommand(t *testing.T) {
	h := newCodexHome(t)
	h.restart(codexSettings{})
	wantText(t, h.ask(`call exec_command {"cmd": "echo ready; read word; echo got-$word; exit 4", "tty": true, "yield_time_ms": 250}`+
		` && then call write_stdin {"session_id": $SESSION, "chars": "claw\n", "yield_time_ms": 30000}`), "ready", "got-claw", "exited with code 4")

	// One that outlasts its turn, and so Codex's process, is still the session's.
	wantText(t, h.ask(`call exec_command {"cmd": "read word; echo $word > late", "tty": true, "yield_time_ms": 250}`), "Process running")
	var job string
	entries, err := h.dial().History(t.Context(), "main", 0)
	noError(t, err)
	for _, e := range entries {
		if m := regexp.MustCompile(`sessionId ([^\s)]+)`).FindStringSubmatch(e.Text()); m != nil {
			job = m[1]
		}
	}
	h.ask(fmt.Sprintf(`call gateway_process {"action": "write", "sessionId": %q, "data": "shell\n"}`, job))
	eventually(t, "the command has its input", func() bool { return h.contents("late") == "shell\n" })
}

func TestCodexCommandsStayInTheSandbox(t *testing.T) {
	need(t, "bwrap")
	h := newCodexHome(t)
	h.write(h.Dir+"/host-only", "on the host")
	look := "cat " + h.Dir + "/host-only; echo x > " + h.Dir + "/escaped; echo first process: $(cat /proc/1/comm); pwd; echo ran >> count"
	boxed := codexSettings{agent: `sandbox: {mode: "all", backend: "bubblewrap", workspaceAccess: "rw"}`,
		// This would move the built-in loop's commands to the host.
		root: `tools: {exec: {host: "gateway"}},`}
	wantInside := func(message string, runs int) {
		t.Helper()
		wantText(t, h.ask(message), "No such file", "first process: bwrap", "/workspace")
		if h.wantNoFile(h.Dir + "/escaped"); h.contents("count") != strings.Repeat("ran\n", runs) {
			t.Fatalf("the commands left %q", h.contents("count"))
		}
	}

	h.restart(boxed)
	h.ask(nativeCommand(look))
	h.wantTools("sandbox_exec sandbox_process write", "exec_command")
	// Codex lists its patch tool even where it has nowhere to use it.
	h.ask(nativePatch("*** Add File: "+h.Dir+"/escaped", "+x"))
	wantInside(fmt.Sprintf(`call sandbox_exec {"command": %q}`, look), 1)

	boxed.appServer = `experimental: {sandboxExecServer: true}`
	h.restart(boxed)
	wantInside(nativeCommand(look), 2)
	h.wantTools("exec_command apply_patch", "sandbox_exec write")
	thread := h.model.Last().CacheKey
	h.restart(boxed)
	if wantInside(nativeCommand(look), 3); h.model.Last().CacheKey != thread {
		t.Error("the thread was not resumed")
	}
	wantText(t, h.ask(nativePatch("*** Add File: inside", "+x")), "Success")
	h.ask(nativePatch("*** Add File: "+h.Dir+"/escaped", "+x"))
	if h.wantNoFile(h.Dir + "/escaped"); h.contents("inside") != "x\n" {
		t.Error("the patch did not reach the sandbox's workspace")
	}

	boxed.agent = `sandbox: {mode: "all", backend: "absent"}`
	h.restart(boxed)
	wantText(t, h.ask(nativeCommand(look)), "did not run")

	// A session on a cloud worker is treated the same, here with a worker that is gone.
	h.stop()
	h.write(h.State+"/attached.json", `{"agent:main:main": {"id": "gone", "dir": "/srv/work"}}`)
	h.restart(codexSettings{})
	h.ask(nativeCommand(look))
	h.wantTools("sandbox_exec", "exec_command")
	h.restart(codexSettings{appServer: boxed.appServer})
	wantText(t, h.ask(nativeCommand(look)), "exited with code 126")
	wantText(t, h.model.Last().Body, "/srv/work")
	if h.wantNoFile(h.Dir + "/escaped"); h.contents("count") != "ran\nran\nran\n" {
		t.Errorf("the commands left %q", h.contents("count"))
	}
}

func TestCodexThatIsMissingOldOrCrashes(t *testing.T) {
	h := newCodexHome(t)
	program := filepath.Join(h.Dir, "codex")
	install := func(script string) {
		h.write(program, "#!/bin/sh\n"+script+"\n")
		noError(t, os.Chmod(program, 0o700))
	}
	h.restart(codexSettings{appServer: fmt.Sprintf(`command: %q`, program), model: "unknown-to-codex"})
	h.say("one", "cannot be started", "npm install -g @openai/codex")
	install(`read hello; echo '{"id":1,"result":{"userAgent":"chela/0.142.9 (Linux)"}}'; cat >/dev/null`)
	h.say("two", "0.142.9", "0.143.0 or newer")
	install(`echo 'Error: config.toml is not valid' >&2; exit 1`)
	h.say("three", "exit status 1", "is not valid")

	install(fmt.Sprintf(`echo $$ > %q; exec %q "$@"`, h.Workspace+"/pid", h.nativeCodex()))
	h.say("four", "echo: four")
	wantText(t, h.model.Last().Body, `"three"`)
	h.wantTools("exec_command write gateway_apply_patch cron", "tool_search")
	running := func() int {
		pid, err := strconv.Atoi(strings.TrimSpace(h.contents("pid")))
		noError(t, err)
		return pid
	}
	h.chat.DM(1, "hang")
	eventually(t, "the model is answering", func() bool { return h.model.Hanging() == 1 })
	noError(t, syscall.Kill(running(), syscall.SIGKILL))
	wantText(t, h.chat.Next().Text, "Codex process ended", "killed")

	// When the gateway crashes, the turn goes on from the transcript and repeats no call.
	h.chat.DM(1, nativeCommand("echo ran >> count; echo finished")+" && then hang")
	eventually(t, "the model is answering again", func() bool { return h.contents("count") != "" && h.model.Hanging() == 1 })
	orphan := running()
	h.kill()
	eventually(t, "Codex has exited", func() bool { return processGone(orphan) })
	h.start()
	wantText(t, h.chat.Next().Text, "The gateway restarted")
	if wantText(t, h.model.Last().Body, `"output":"finished\n"`); h.contents("count") != "ran\n" {
		t.Errorf("the command left %q", h.contents("count"))
	}
}

func TestCodexThatIsAlreadyRunning(t *testing.T) {
	h := newCodexHome(t)
	const token = "a-token-for-the-test-app-server-0123456789"
	h.write(h.Dir+"/token", token)
	output := h.serveCodex(t, nil, "--listen", "ws://127.0.0.1:0", "--ws-auth", "capability-token", "--ws-token-file", h.Dir+"/token")
	var url string
	eventually(t, "the app-server listens", func() bool {
		url = regexp.MustCompile(`ws://127\.0\.0\.1:[1-9]\d*\s`).FindString(output.String())
		return url != ""
	})
	remote := fmt.Sprintf(`transport: "websocket", url: %q, authToken: %q,`, strings.TrimSpace(url), token)

	// This one could run commands on its own host, so it gets only the gateway's tools.
	h.restart(codexSettings{appServer: remote})
	h.ask(nativeCommand("touch " + h.Dir + "/ungated"))
	wantText(t, h.ask(`call gateway_exec {"command": "echo gated"}`), "result: gated")
	h.ask(nativeCommand("touch " + h.Dir + "/ungated"))
	h.wantTools("gateway_exec", "exec_command")
	wantText(t, h.ask(nativePatch("*** Add File: "+h.Dir+"/ungated", "+x")), "No execution environment")
	h.wantNoFile(h.Dir + "/ungated")
	h.restart(codexSettings{appServer: remote + `experimental: {sandboxExecServer: true}`, agent: `sandbox: {mode: "all"}`})
	h.fails("hello", "did not run", "CODEX_EXEC_SERVER_URL=none")
	h.restart(codexSettings{appServer: remote, agent: `sandbox: {mode: "all"}`})
	h.fails("hello", "did not run", "features.code_mode_host=false")

	// Not the test's own folder, whose path can be too long for a socket.
	dir, err := os.MkdirTemp("", "codex")
	noError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	h.serveCodex(t, []string{"CODEX_EXEC_SERVER_URL=none"}, "-c", "features.code_mode_host=false", "--listen", "unix://"+dir+"/socket")
	eventually(t, "the socket exists", func() bool { _, err := os.Stat(dir + "/socket"); return err == nil })
	local := fmt.Sprintf(`transport: "unix", url: "unix://%s/socket"`, dir)
	h.restart(codexSettings{appServer: local, agent: `sandbox: {mode: "all"}`, model: scriptingModel})
	wantText(t, h.ask(`custom exec text(1)`), "host is disabled")
	h.restart(codexSettings{appServer: local})
	for _, word := range []string{"first", "second"} {
		wantText(t, h.ask(nativeCommand("echo "+word)), "exited with code 0", word)
	}
	wantText(t, h.chela("ledger", "export"), "echo first", "echo second")
	if strings.Contains(h.Log(), token) {
		t.Error("the token is in the log")
	}
}
