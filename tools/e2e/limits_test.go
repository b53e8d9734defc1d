//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chela/chela/tools/fake/openai"
	"github.com/chela/chela/tools/fake/telegram"
)

func repeated(item string, n int) string { return strings.Join(slices.Repeat([]string{item}, n), ",") }

func TestLimitsOfTheAPI(t *testing.T) {
	t.Parallel()
	h := startGateway(t, "")
	const user = `{"role": "user", "content": "hi"}`
	picture := base64.StdEncoding.EncodeToString(append([]byte("\x89PNG\r\n\x1a\n"), make([]byte, 10<<20)...))
	for want, body := range map[string]string{
		"the limit is 10000": `"messages": [` + repeated(user, 10_001) + `]`,
		"the limit is 512":   `"messages": [` + user + `], "tools": [` + repeated(`{"type": "function", "function": {"name": "f"}}`, 513) + `]`,
		"limit of 10 MiB":    `"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,` + picture + `"}}]}]`,
	} {
		_, response := h.post("/v1/chat/completions", `{"model": "openclaw", `+body+`}`)
		wantText(t, response, want)
	}
	api := h.dial()
	keys := map[string]int{}
	for i := range 1001 {
		keys[fmt.Sprint("V", i)] = i
	}
	edit, _ := json.Marshal(map[string]any{"env": map[string]any{"vars": keys}})
	h.chela("config", "set", "env.vars.A", "a")
	h.refused([]string{"config", "patch", string(edit)}, "limit of 1000")
	for _, c := range []struct{ method, params, want string }{
		{"chat.send", `{"sessionKey": "main", "message": "hi", "idempotencyKey": "` + strings.Repeat("k", 257) + `"}`, "1 to 256 bytes"},
		{"chat.history", `{"sessionKey": "` + strings.Repeat("k", 513) + `"}`, "at most 512 bytes"},
		{"chat.history", `{"sessionKey": "main", "limit": 1001}`, "1 to 1000"},
		{"ledger.query", `{"limit": 501}`, "1 to 500"},
		{"ledger.query", `{"text": "` + strings.Repeat("x", 1025) + `"}`, "limit of 1024 bytes"},
		{"ledger.stats", `{"sinceMs": 1, "bucketMs": 60000}`, "1 to 1000 buckets"},
		{"logs.tail", `{"limit": 5001}`, "1 to 5000 lines"},
		{"cron.add", `{"every": "1d", "message": "` + strings.Repeat("x", 16<<10+1) + `"}`, "at most 16 KiB"},
	} {
		wantText(t, fmt.Sprint(api.Call(t.Context(), c.method, json.RawMessage(c.params), nil)), c.want)
	}

	var jobs []string
	for i := range 500 {
		jobs = append(jobs, fmt.Sprintf(`{"id": "job%d"}`, i))
	}
	h.stop()
	h.write(filepath.Join(h.State, "plugins", "data", "cron", "jobs.json"), `{"jobs": [`+strings.Join(jobs, ",")+`]}`)
	h.refused([]string{"cron", "add", "--every", "1d", "-m", "one more"}, "500 jobs, which is the limit")
}

func TestLimitsOfTools(t *testing.T) {
	t.Parallel()
	model := openai.New(t, obey)
	h := startGateway(t, modelAt(model.URL)+`agents: {defaults: {subagents: {maxSpawnDepth: 1}}},`)
	h.write("small.txt", "a")
	h.write("huge.txt", "")
	mustDo(t, os.Truncate(filepath.Join(h.Workspace, "huge.txt"), 16<<20+1))
	var patch strings.Builder
	for i := range 5 {
		h.write(fmt.Sprint("part", i), "first\n"+strings.Repeat("x", 14<<20)+"\n")
		fmt.Fprintf(&patch, "*** Update File: part%d\n@@\n-first\n+second\n", i)
	}
	for want, call := range map[string]string{
		"limit is 200 edits": `edit {"path": "small.txt", "edits": [` + repeated(`{"oldText": "a", "newText": "b"}`, 201) + `]}`,
		"limit of 16 MiB":    `edit {"path": "huge.txt", "edits": [{"oldText": "a", "newText": "b"}]}`,
		"limit of 64 MiB":    fmt.Sprintf(`apply_patch {"input": %q}`, "*** Begin Patch\n"+patch.String()+"*** End Patch"),
		"at most 64 KiB":     `sessions_spawn {"task": "` + strings.Repeat("x ", 32<<10+1) + `"}`,
		"at most 200 bytes":  `sessions_spawn {"task": "x", "label": "` + strings.Repeat("x", 201) + `"}`,
		"schema is larger than the limit of 64 KiB": `sessions_spawn {"task": "x", "collect": true, "outputSchema": {"type": "object", "description": "` +
			strings.Repeat("x ", 32<<10) + `"}}`,
		"longer than the limit of 16 KiB": `gateway {"action": "config.patch", "raw": "{}", "note": "` + strings.Repeat("x ", 8<<10) + `"}`,
	} {
		h.chela("sessions", "reset", "main")
		wantText(t, h.ask("call "+call), want)
	}
	if nested := h.ask(`call sessions_spawn {"task": "call sessions_spawn {\"task\": \"deeper\"}"}`); strings.Contains(nested, "echo: deeper") {
		t.Errorf("a subagent was nested past the limit: %s", nested)
	}

	h.write(filepath.Join(h.State, "exec-approvals.json"), "{}"+strings.Repeat(" ", 4<<20))
	wantText(t, h.ask(`call exec {"command": "true"}`), "limit of 4194304 bytes")

	// Each session passes the message on to another.
	var hops int
	model.SetScript(func(r openai.Request) openai.Answer {
		if results := r.Results(); len(results) > 0 {
			return openai.Say(results[0])
		}
		hops++
		return openai.CallTool("sessions_send", fmt.Sprintf(`{"sessionKey": "agent:main:hop%d", "message": "pass it on", "timeoutSeconds": 600}`, hops))
	})
	wantText(t, h.ask("pass it on"), "12 turns in a row")
}

func TestLimitsOfPromptsAndSubagents(t *testing.T) {
	t.Parallel()
	a := assistant{newHome(t), telegram.New(t), openai.New(t, obey)}
	a.setUp(`agents: {defaults: {heartbeat: {every: "1s"}, subagents: {maxChildrenPerAgent: 2}}},`)
	a.write("AGENTS.md", strings.Repeat("¤", 30_000))
	a.write("USER.md", strings.Repeat("§", 5000))
	a.write("SOUL.md", strings.Repeat("¶", 1<<20+1))
	a.write("HEARTBEAT.md", strings.Repeat("x", 16<<10+1))
	a.start()
	a.says(1, "hello", "echo")
	system := a.model.Next().System()
	if agents, user := strings.Count(system, "¤"), strings.Count(system, "§"); agents == 0 || agents > 20_000 || user == 0 || user > 4000 || strings.Contains(system, "¶") {
		t.Errorf("the prompt has %d characters of AGENTS.md and %d of USER.md, or some of SOUL.md", agents, user)
	}
	eventually(t, "the checklist is refused", func() bool { return strings.Contains(a.Log(), "HEARTBEAT.md") })

	a.holdOn("patience")
	for _, reply := range []string{"has started", "has started", "already has 2 subagents"} {
		a.says(1, `call sessions_spawn {"task": "patience"}`, reply)
	}
	a.kill()
}

func TestLimitOfAJobsFailures(t *testing.T) {
	t.Parallel()
	model := openai.New(t, func(openai.Request) openai.Answer { return openai.Answer{Status: 400, Text: "out of order"} })
	h := startGateway(t, modelAt(model.URL))
	h.chela("cron", "add", "--name", "doomed", "--every", "1d", "--no-deliver", "-m", "try")
	for failures := 1; failures <= 10; failures++ {
		h.chela("cron", "run", "doomed")
		var job struct {
			Enabled bool
			State   struct{ ConsecutiveErrors int }
		}
		eventually(t, "the run has failed", func() bool {
			h.decode(&job, "cron", "get", "doomed")
			return job.State.ConsecutiveErrors == failures
		})
		if job.Enabled != (failures < 10) {
			t.Fatalf("after %d failures the job is %+v", failures, job)
		}
	}
}
