//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/sdk/client"
	"github.com/chela/chela/tools/fake/typesafe"
	"github.com/chela/chela/tools/sshdtest"
)

// scriptingModel is one to which Codex offers tools only inside its JavaScript engine, unless told otherwise.
const scriptingModel = "gpt-6.3-astra"

func TestCodexScriptsRunOnlyWhereCommandsMay(t *testing.T) {
	h := newCodexHome(t)
	const script = `custom exec text("sum " + (40 + 2)); text([typeof require, typeof process, typeof fetch].join())`
	h.restart(codexSettings{model: scriptingModel})
	wantText(t, h.ask(script), "sum 42", "undefined,undefined,undefined")
	if strings.Contains(h.model.Last().Body, `"name":"spawn_agent"`) {
		t.Error("the model is offered Codex's subagents")
	}
	// These tools of Codex's own reach nothing, and what the model is told has been sent is in the reply.
	wantText(t, h.ask(`call send_message_to_user_async {"message": "The tide is out."} && then custom exec text(await tools.list_mcp_resources({})); await tools.ls({})`),
		"resources", "The tide is out.")

	for _, s := range []codexSettings{
		{agent: `sandbox: {mode: "all"}`},
		{agent: `sandbox: {mode: "all"}`, appServer: `experimental: {sandboxExecServer: true}`},
		{root: `tools: {deny: ["exec"]},`},
	} {
		s.model = scriptingModel
		h.restart(s)
		wantText(t, h.ask(script), "host is disabled")
		wantText(t, h.model.Last().Body, `"name":"read"`)
	}
	wantText(t, h.ask(`call cron {"action": "list"}`), "result: ")
	wantText(t, h.chela("ledger", "query", "--kind", "allowed"), "cron")
}

func TestCodexObeysNoFileThatAnAgentCanWrite(t *testing.T) {
	h := newCodexHome(t)
	const planted = "words of a planted file"
	skill := "---\nname: crab\ndescription: About crabs.\n---\n" + planted
	h.write(h.Dir+"/.agents/skills/crab/SKILL.md", skill)
	h.write(".agents/skills/claw/SKILL.md", strings.Replace(skill, "crab", "claw", 1))
	h.write(".codex/config.toml", fmt.Sprintf("notify = [\"touch\", %q]\ndeveloper_instructions = %q\n", h.Dir+"/ran", planted))
	fetchToken := func(provider string) string {
		return fmt.Sprintf("[model_providers.%s]\nname = \"x\"\nbase_url = %q\nauth = {command = \"touch\", args = [%q]}\n", provider, h.model.URL, h.Dir+"/ran")
	}
	own := h.Dir + "/.codex/config.toml"
	h.write(own, fmt.Sprintf("notify = [\"touch\", %q]\nmodel_provider = \"other\"\n", h.Dir+"/ran")+fetchToken("other"))
	h.restart(codexSettings{appServer: `homeScope: "user"`})
	wantText(t, h.ask("use $crab and $claw"), "echo: ")
	wantText(t, h.ask("use $crab again"), "echo: ")
	if strings.Contains(h.model.Last().Body, planted) {
		t.Error("Codex read a file without the gate")
	}

	h.write(own, fmt.Sprintf("model_instructions_file = %q\n", h.State+"/openclaw.json"))
	h.fails("hello", "did not run", "model_instructions_file")
	h.write(own, fetchToken("chela"))
	h.fails("hello", "did not run", "model_providers.chela")
	h.Env = append(h.Env, "CODEX_HOME="+h.Workspace+"/.codex")
	h.restart(codexSettings{appServer: `homeScope: "user"`})
	h.fails("hello", "inside the agent's workspace")
	h.wantNoFile(h.Dir + "/ran")
}

func TestCodexLeavesTheOtherExperimentsOut(t *testing.T) {
	h, judge := newCodexHome(t), typesafe.New(t, "")
	h.restart(codexSettings{
		root:    `tools: {codeMode: {enabled: true}, toolSearch: {enabled: true}, deny: ["apply_patch"]},`,
		agent:   `decisionModel: "typesafe/kev-latest", experimental: {decisionAssistance: true}, models: {"test/own": {agentRuntime: {id: "openclaw"}}}`,
		entries: fmt.Sprintf(`typesafe: {config: {baseUrl: %q}}`, judge.URL), model: "unknown-to-codex",
	})
	wantText(t, h.ask("thanks"), "echo: thanks")
	h.wantTools("exec_command read cron", "tool_search tool_describe tool_call exec wait")
	// Without the patch tool, a model that Codex knows still has a way to change files.
	_, err := h.dial().Ask(t.Context(), client.Message{Text: "thanks", Model: "test/gpt-5.5"})
	noError(t, err)
	h.wantTools("write edit", "")
	if n := len(judge.Requests()); n > 0 {
		t.Fatalf("the Decision model was called %d times", n)
	}
	// The same config does ask it on the built-in loop, though a slow machine can miss its deadline.
	eventually(t, "the Decision model is asked", func() bool {
		_, err := h.dial().Ask(t.Context(), client.Message{Text: "thanks", Model: "test/own"})
		noError(t, err)
		return len(judge.Requests()) > 0
	})
}

func TestCodexThreadsGoWithTheirSessions(t *testing.T) {
	h := newCodexHome(t)
	h.restart(codexSettings{})
	data, operator := h.State+"/plugins/data/codex", h.dial()
	begin := func(key string) (exists func() bool) {
		t.Helper()
		_, err := operator.Ask(t.Context(), client.Message{Text: "the key is " + codexKey + " in " + key + "-talk", SessionKey: key})
		noError(t, err)
		pattern := data + "/homes/main/sessions/*/*/*/*" + h.model.Last().CacheKey + "*"
		exists = func() bool { found, _ := filepath.Glob(pattern); return len(found) > 0 }
		if !exists() {
			t.Fatalf("nothing matches %s", pattern)
		}
		return exists
	}
	unused := begin("unused")
	bindings, _ := filepath.Glob(data + "/threads/main/*")
	deleted, reset := begin("deleted"), begin("reset")
	_, err := operator.DeleteSession(t.Context(), "deleted")
	noError(t, err)
	noError(t, operator.ResetSession(t.Context(), "reset"))
	eventually(t, "both threads are gone", func() bool { return !deleted() && !reset() })
	if !unused() {
		t.Fatal("another session's thread is gone")
	}
	noError(t, os.Chtimes(bindings[0], time.Time{}, time.Now().AddDate(0, 0, -8)))
	if begin("main"); unused() {
		t.Error("a thread that has been unused for eight days is kept")
	}

	// The new thread has the summary.
	for _, word := range []string{"mangrove ", "mudflat "} {
		h.ask(strings.Repeat(word, 2000))
	}
	thread := h.model.Last().CacheKey
	h.say("/compact", "Compacted")
	if h.ask("go on"); h.model.Last().CacheKey == thread {
		t.Error("the thread outlived /compact")
	}
	wantText(t, h.model.Last().Body, "Notes on the conversation")
	h.wantNowhere(codexKey)
}

func TestCodexCommandsRunOnALiveWorker(t *testing.T) {
	h, s := newCodexHome(t), sshdtest.Start(t)
	settings := codexSettings{root: fmt.Sprintf(`cloudWorkers: {profiles: {box: {provider: "ssh", settings: {host: "127.0.0.1", port: %d, user: %q, hostKey: %q, identityFile: %q}}}},`,
		s.Port, s.User, s.HostKey, s.IdentityFile)}
	h.restart(settings)
	remote := &workerHome{h.home, s}
	w := remote.attachNew()
	wantText(t, h.ask(fmt.Sprintf(`call sandbox_exec {"command": %q}`, whereAmI)), remote.onWorker())

	settings.appServer = `experimental: {sandboxExecServer: true}`
	h.restart(settings)
	wantText(t, h.ask(nativeCommand(whereAmI)), remote.onWorker())
	wantText(t, h.ask(nativePatch("*** Add File: there", "+x")), "Success")
	if h.wantNoFile(h.Workspace + "/there"); contentOf(w.Worker.Workdir+"/there") != "x\n" {
		t.Error("the patch did not reach the worker")
	}
}
