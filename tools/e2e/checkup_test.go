//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

func TestDoctorFindsWhatWouldFailEveryTurnOrTool(t *testing.T) {
	t.Parallel()
	const absent = `mcp: {servers: {notes: {command: "no-such-program"}}},`
	h := newHome(t)
	h.configure(absent + modelAt("http://127.0.0.1:1/v1") + `agents: {list: [{id: "a", model: "mdl"}, {id: "b", model: "model", budget: {dailyUsd: 1}}]}`)
	wantText(t, h.refuses("notes cannot start", "doctor"), "mdl: no provider lists it", "agent b has a budget.dailyUsd")

	h.configure(absent)
	wantText(t, h.chela("cron", "add", "--every", "1d", "-m", "hello"), "only while the gateway does")
	h.start()
	h.ask("ls")
	eventually(t, "the server has been tried", func() bool { return strings.Contains(h.chela("status"), "no-such-program") })
	h.refuses("notes is not connected", "doctor")
	wantText(t, h.chela("status"), "tokens of instructions and tools")
}

func TestDoctorAllowsForAHarnessWithItsOwnLogin(t *testing.T) {
	t.Parallel()
	const keyless = `agents: {defaults: {model: "openai/gpt-5.5"}},`
	h := newHome(t)
	h.configure(keyless)
	h.refuses("it has no key", "doctor")

	h.configure(keyless + `plugins: {entries: {codex: {enabled: true}}}`)
	// Only the deep audit has a finding here, that no gateway could be probed.
	wantText(t, h.chela("doctor", "--deep"), "a login of codex's own", "see `chela security audit --deep`")
}
