package openclaw

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/execgate"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/pathname"
	"github.com/chela/chela/kernel/internal/store"
)

// move is a home with both state folders. The end-to-end tests have folders that OpenClaw wrote.
type move struct {
	*testing.T
	Options
}

func newMove(t *testing.T, files map[string]string) *move {
	home := pathname.Real(t.TempDir())
	state := filepath.Join(home, ".chela")
	m := &move{t, Options{From: filepath.Join(home, ".openclaw"), To: config.Paths{Home: home, State: state, Config: filepath.Join(state, configName)}}}
	m.put(".openclaw/"+configName, "{}")
	for name, text := range files {
		m.put(".openclaw/"+name, text)
	}
	return m
}

func (m *move) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *move) put(name, text string) {
	path := filepath.Join(m.To.Home, name)
	m.must(os.MkdirAll(filepath.Dir(path), 0o700))
	m.must(os.WriteFile(path, []byte(text), 0o700))
}

func (m *move) get(name string) string {
	text, _ := os.ReadFile(filepath.Join(m.To.State, name))
	return string(text)
}

// run imports, and wants a line of the report to start with each of lines.
func (m *move) run(lines ...string) *Report {
	m.Helper()
	report, err := Run(m.Context(), m.Options)
	m.must(err)
	text := ""
	for _, item := range report.Items {
		text += fmt.Sprintf("\n%s %s %s: %s", item.Outcome, item.Kind, item.Name, item.Detail)
	}
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line) {
			m.Errorf("want %q in:%s", line, text)
		}
	}
	return report
}

func (m *move) load() *config.Snapshot {
	snap, err := config.Load(m.Context(), m.To, config.Options{Environ: []string{}})
	m.must(err)
	return snap
}

func TestRepointing(t *testing.T) {
	r := newRepointer("/h", "/srv/claw")
	for text, want := range map[string]string{
		"~/.openclaw":                     "/new",
		"/h/.openclaw/a:/data:ro":         "/new/a:/data:ro",
		"--in=${HOME}/.openclaw/a":        "--in=/new/a",
		"/Users/kim/.openclaw:/srv/claw":  "/new:/new",
		"Look in ${OPENCLAW_STATE_DIR}.":  "Look in /new.",
		"~/.openclaw-work ~/.openclaw.gz": "",
		"/mnt/srv/claw /srv/claws":        "",
		"~/project/.openclaw/a":           "",
	} {
		if got := r.apply(text, "/new"); got != want && (want != "" || got != text) {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestConfigKeepsItsTextAndLeavesTheOldFolder(t *testing.T) {
	const main = "\ufeff// See ~/.openclaw\r\n{$include: ['%s/conf/a.json5'], /* mine */ logging: {level: 'info'},}\r\n"
	m := newMove(t, map[string]string{
		configName:     fmt.Sprintf(main, "~/.openclaw"),
		"conf/a.json5": `{agents: {$include: "b.json5"}, channels: {telegram: {tokenFile: "~/.openclaw/credentials/bot"}}}`,
		"conf/b.json5": `{defaults: {workspace: "${DESK}"}}`, ".env": "DESK=~/.openclaw/desk\n",
		"credentials/bot": "1:the-bots-own-secret", "desk/run.sh": "cd ~/.openclaw", "hooks/a/handler.js": "",
		"agents/main/sessions/sessions.json": `{"agent:main:main": {"sessionId": "s"}}`,
		"agents/main/sessions/s.jsonl":       line("1", "", said("user", "it is 1:the-bots-own-secret")),
	})
	m.run("imported file credentials/bot", "skipped file hooks", "note workspace desk: files that still name")
	if got, want := m.get(configName), strings.ReplaceAll(fmt.Sprintf(main, m.To.State), "['"+m.To.State+"/conf/a.json5']", `["`+m.To.State+`/conf/a.json5"]`); got != want {
		t.Errorf("the config is %q", got)
	}
	if got := m.load().Agents[0].Workspace; got != filepath.Join(m.To.State, "desk") {
		t.Errorf("the workspace is %s", got)
	}
	if info, err := os.Stat(filepath.Join(m.To.State, "desk/run.sh")); err != nil || info.Mode() != 0o700 {
		t.Errorf("the script: %v, %v", info, err)
	}
	mirrors, _ := fs.Glob(os.DirFS(m.To.State), "agents/main/sessions/*.jsonl")
	if len(mirrors) != 1 || !strings.Contains(m.get(mirrors[0]), "it is") || strings.Contains(m.get(mirrors[0]), "the-bots-own-secret") {
		t.Errorf("the transcript is missing or not redacted: %v", mirrors)
	}
}

func TestEachAgentKeepsItsWorkspace(t *testing.T) {
	for _, roster := range []string{`list: [{id: "main"}, {id: "ops"}, {id: "far", workspace: "~/door"}]`, `entries: {main: {}, ops: {}, far: {workspace: "~/door"}}`} {
		m := newMove(t, map[string]string{configName: "{agents: {" + roster + "}}", "workspace/id": "main", "workspace-ops/id": "ops", "deep/id": "far"})
		m.must(os.Symlink(filepath.Join(m.From, "deep"), filepath.Join(m.To.Home, "door")))
		m.run()
		for _, agent := range m.load().Agents {
			if name, inside := pathname.Below(m.To.State, agent.Workspace); !inside || m.get(name+"/id") != agent.ID {
				t.Errorf("%s: agent %s works in %s", roster, agent.ID, agent.Workspace)
			}
		}
	}
}

func TestLinksAreNotFollowedOut(t *testing.T) {
	m := newMove(t, map[string]string{"workspace/a": "a", "workspace/back/b": "b"})
	m.put("private/key", "secret")
	m.put(".chela/workspace/mine", "")
	for name, to := range map[string]string{
		".openclaw/workspace/near": m.From + "/workspace/a", ".openclaw/workspace/key": "../../private/key",
		".openclaw/skills": "../private", ".chela/workspace/back": m.From,
	} {
		m.must(os.Symlink(to, filepath.Join(m.To.Home, name)))
	}
	m.must(syscall.Mkfifo(filepath.Join(m.From, "workspace/pipe"), 0o600))
	m.run("skipped workspace workspace/key: it is a link", "skipped skills skills: it is a link", "skipped workspace workspace/pipe", "failed workspace workspace/back")
	if link, _ := os.Readlink(filepath.Join(m.To.State, "workspace/near")); link != "a" || m.get("workspace/key")+m.get("skills/key")+m.get("workspace/back/b") != "" {
		t.Errorf("a link was followed, or near leads to %q", link)
	}
}

func TestWhatChelaHasIsReplacedOnlyOnRequest(t *testing.T) {
	m := newMove(t, map[string]string{
		configName: "{channels: {telegram: {}}}", approvalsName: `{"version": 1, "defaults": {"security": "deny"}}`, "workspace/a": "theirs",
		"credentials/telegram-allowFrom.json": `{"allowFrom": [7, "*"]}`, "agents/main/sessions/s.jsonl": line("1", "", said("user", "a")),
		"agents/main/sessions/sessions.json": `{"agent:main:main": {"sessionId": "s"}}`,
	})
	m.put(".chela/"+approvalsName, `{"version": 1}`)
	m.put(".chela/workspace/a", "mine")
	m.run("conflict config exec-approvals.json", "conflict config openclaw.json: held back", "conflict config paired senders", "conflict workspace workspace/a", "imported conversation")
	if m.get(configName) != "" || m.get("workspace/a") != "mine" {
		t.Fatal("something was written without --overwrite")
	}
	m.put(".openclaw/agents/main/sessions/s.jsonl", line("1", "", said("user", "b")))
	m.run("conflict conversation agent:main:main")

	m.Overwrite = true
	report := m.run("replaced workspace workspace/a", "imported sender telegram:7", "skipped sender telegram:*", "replaced conversation")
	if old, _ := os.ReadFile(filepath.Join(report.Backup, "workspace/a")); string(old) != "mine" || m.get("workspace/a") != "theirs" {
		t.Fatalf("the backup holds %q", old)
	}

	db, err := store.Open(t.Context(), m.To.State)
	m.must(err)
	defer db.Close()
	m.must(db.Commit(store.DeletePairing(store.Pairing{Channel: "telegram", Account: "default", SenderID: "7"})))
	m.put(".chela/workspace/a", "edited")
	m.run("unchanged sender telegram:7")
	if _, err := db.PairingOf("telegram", "default", "7"); err == nil || m.get("workspace/a") != "edited" {
		t.Error("a later import undid a revocation or an edit")
	}
}

func TestApprovalsNeverWiden(t *testing.T) {
	m := newMove(t, map[string]string{configName: `{tools: {exec: {host: "gateway"}}}`, "bin/backup": "", approvalsName: `{"version": 1, "socket": {"token": "t0ken"},
		"agents": {"default": {"allowlist": ["/usr/bin/rg", {"pattern": "~/.openclaw/bin/*"}, {"pattern": "git *"}, {"pattern": "rm"},
			{"pattern": "/bin/sh", "source": "allow-always"}, {"pattern": "/bin/cp", "argPattern": "^(?!-r)"}]}}}`})
	m.run("skipped approval default: git *", "skipped approval default: rm", "skipped approval default: /bin/sh", "skipped approval default: /bin/cp", "imported file bin")
	snap := m.load()
	exec, err := execgate.InForce(snap, snap.Agents[0])
	want := []config.AllowlistEntry{{Pattern: "/usr/bin/rg"}, {Pattern: m.To.State + "/bin/*"}}
	if err != nil || exec.Security != "allowlist" || !slices.Equal(exec.Allowlist, want) || strings.Contains(m.get(approvalsName), "t0ken") {
		t.Errorf("exec is %s with %v (%v)", exec.Security, exec.Allowlist, err)
	}
}

func TestBadSourcesChangeNothing(t *testing.T) {
	for _, test := range []struct{ name, text, want string }{
		{configName, "{a: ", "openclaw.json: line 1"},
		{configName, `{gateway: {port: "high"}}`, ".openclaw/openclaw.json:1:"},
		{configName, `{$include: "gone.json5"}`, "gone.json5"},
		{approvalsName, `{"version": 1, "defaults": {"security": "de`, "exec approvals"},
		{approvalsName, `{"version": 1, "defaults": {"security": "none"}}`, `"none" is not a value`},
		{stateDatabase, strings.Repeat("not a database ", 99), "openclaw.sqlite"},
	} {
		m := newMove(t, map[string]string{test.name: test.text})
		_, err := Run(t.Context(), m.Options)
		if _, gone := os.Stat(m.To.State); err == nil || !strings.Contains(err.Error(), test.want) || gone == nil {
			t.Errorf("%s: want %q and no folder, got %v", test.text, test.want, err)
		}
	}
	m := newMove(t, nil)
	m.must(os.Symlink(m.From, m.To.State))
	if _, err := Run(t.Context(), m.Options); err == nil || !strings.Contains(err.Error(), "must leave untouched") {
		t.Errorf("an import into its own source: %v", err)
	}
}

// TestRowsThatTheRecordingLacks follows OpenClaw's schema, with only the columns that are read.
func TestRowsThatTheRecordingLacks(t *testing.T) {
	m := newMove(t, map[string]string{"state/x": "", "agents/main/agent/x": "", jobsName: `{"jobs": []}`})
	fill := func(name, script string, args ...any) {
		db, err := sql.Open("sqlite", filepath.Join(m.From, name))
		m.must(err)
		defer db.Close()
		_, err = db.ExecContext(t.Context(), script, args...)
		m.must(err)
	}
	fill(stateDatabase, `CREATE TABLE cron_job_scratch AS SELECT 'h' job_id, '- check the oil' content;
		CREATE TABLE cron_jobs AS SELECT ? store_key, 'beat' name, 0 sort_order, '{"id": "h", "payload": {"kind": "heartbeat"}}' job_json
		UNION SELECT '/elsewhere/jobs.json', 'stray', 1, '{}'`, filepath.Join(m.From, jobsName))
	encoder, err := zstd.NewWriter(nil)
	m.must(err)
	cold := fmt.Appendf(nil, `{"kind": "header"}`+"\n"+`{"kind": "event", "row": {"event_json": %q}}`, line("1", "", said("user", "a")))
	m.put(".openclaw/agents/main/sessions/cold/c.zst", string(encoder.EncodeAll(cold, nil)))
	fill("agents/main/agent/openclaw-agent.sqlite", `CREATE TABLE session_transcript_cold_archives AS SELECT 's' session_id, 'c.zst' archive_name UNION SELECT 'd', 'c.zst';
		CREATE TABLE session_nodes AS SELECT 'agent:main:main' session_key, 's' current_session_id, '{"sessionId": "s"}' entry_json, 0 updated_at
		UNION SELECT 'agent:main:deleted', 'd', '{}', 0`)
	m.run("imported workspace workspace/HEARTBEAT.md", "skipped job stray: it belongs to another store", "skipped job cron/jobs.json",
		"imported conversation agent:main:main: messages: 1", "imported conversation agent main: transcripts that had ended: 1")
}

func TestJobs(t *testing.T) {
	const turn = `payload: {kind: "agentTurn", message: "go"}, schedule: {kind: "every", everyMs: 60000.0}`
	m := newMove(t, map[string]string{jobsName: `{jobs: [ // Edited by hand.
		{jobId: "../old", schedule: {kind: "at", atMs: 86400000}, payload: {kind: "agentTurn", message: "read ~/.openclaw/a", channel: "telegram", to: 7, toolsAllow: []}},
		{id: "room", ` + turn + `, owner: {sessionKey: "agent:main:telegram:group:-5:topic:2"}, toolsAllowProvenance: {channelRequester: {channel: "telegram", senderId: "7"}}},
		{id: "shared", ` + turn + `, owner: {sessionKey: "agent:main:main"}, createdActor: {source: "channel", id: "7"}, delivery: {mode: "none"}},
		{id: "hook", ` + turn + `, delivery: {mode: "webhook", to: "https://example.invalid"}},
		{id: "gated", ` + turn + `, trigger: {script: "return {}"}},
		{id: "lost", ` + turn + `, agentId: "gone"},
		{id: "bad", enabled: "no"},
	]}`})
	m.run("imported job ../old: runs as plugin:cron", "imported job room: runs as telegram:7", "imported job shared: runs as plugin:cron",
		"imported job hook: disabled", "skipped job gated", "skipped job lost", "failed job bad: enabled")
	names, _ := fs.Glob(os.DirFS(m.To.State), "plugins/data/cron/incoming/*.json")
	var got []string
	for _, name := range names {
		var job newJob
		m.must(json.Unmarshal([]byte(m.get(name)), &job))
		got = append(got, fmt.Sprint(job.Schedule.At, job.Delivery, job.Authority != "", job.Payload.ToolsAllow != nil, strings.Contains(job.Payload.Message, m.To.State)))
	}
	slices.Sort(got)
	want := []string{"1970-01-02T00:00:00Z{announce {telegram  7 }} false true true", "{announce {telegram default channel:-5 2}} true false false", "{none {   }} false false false"}
	if !slices.Equal(slices.Compact(got), want) {
		t.Errorf("the jobs are %q", got)
	}
}

func TestWhatIsLeftBesideACarriedFileIsListed(t *testing.T) {
	m := newMove(t, map[string]string{
		configName: `{channels: {telegram: {tokenFile: "~/.openclaw/mine/keys/bot"}}}`, "mine/keys/bot": "1:a", "mine/keys/other": "", "mine/diary/today": "",
		"agents/main/agent/models.json": "", "agents/main/agent/auth-profiles.json": "{}", "cron/runs/a.jsonl": "", "credentials/whatsapp/creds.json": "", "workspace/a": "",
	})
	var left []string
	for _, item := range m.run("imported file mine/keys/bot").Items {
		if item.Outcome == Skipped {
			left = append(left, item.Name)
		}
	}
	if want := []string{"agents/main/agent/models.json", "credentials/whatsapp", "cron/runs", "mine/diary", "mine/keys/other"}; !slices.Equal(left, want) {
		t.Errorf("listed as left: %q", left)
	}
}

func TestAWorkspaceThatIsALinkIsUsedWhereItIs(t *testing.T) {
	m := newMove(t, nil)
	m.put("notes/MEMORY.md", "mine")
	notes := filepath.Join(m.To.Home, "notes")
	m.must(os.Symlink(notes, filepath.Join(m.From, "workspace")))
	m.run("note workspace " + notes)
	if got := m.load().Agents[0].Workspace; got != notes {
		t.Errorf("the agent works in %s", got)
	}
}

func TestApprovalsUnderAnAgentsOtherNamesStillHold(t *testing.T) {
	for _, other := range []string{"default", "Main"} {
		m := newMove(t, map[string]string{approvalsName: `{"version": 1, "agents": {"` + other + `": {"security": "deny"},
			"main": {"ask": "always", "mcpTools": [{"server": "wiki", "tool": "publish"}]}}}`})
		m.run("skipped approval main: wiki publish")
		snap := m.load()
		if exec, err := execgate.InForce(snap, snap.Agents[0]); err != nil || exec.Security != "deny" || exec.Ask != "always" {
			t.Errorf("beside %s, exec is %s and %s (%v)", other, exec.Security, exec.Ask, err)
		}
	}
}

// The digests are what OpenClaw 2026.9.6 computes for the first three commands.
func TestAllowAlwaysAnswersCoverWhatTheyDid(t *testing.T) {
	answer := func(program, digest string) string {
		return fmt.Sprintf(`{"pattern": %q, "source": "allow-always", "argPattern": "sha256:cwd-argv:v1:%s"},`, pathname.Real("/bin/"+program), digest)
	}
	m := newMove(t, map[string]string{configName: `{tools: {exec: {mode: "ask"}}}`, "workspace/sub/a": "", approvalsName: `{"version": 1,
		"socket": {"path": "/home/kim/.openclaw/exec-approvals.sock"}, "agents": {"main": {"allowlist": [` +
		answer("cat", "f1def7d0df8203426c4a3ab2d9b32d88810cf952525ab73a02895c8d292d7d01") +
		answer("ls", "894b6378628d96a3f2708002e1c7d538961e84fe890bee4cccf198fd7b388306") +
		answer("**/xargs", "778c76177596f53423fcfade47059cd91041828ff71b3839088f5b76ec273cc2") +
		`{"pattern": "=command:0123456789abcdef", "source": "allow-always"}]}}}`})
	m.run("skipped approval main: =command:")
	snap, err := config.Load(t.Context(), m.To, config.Options{Environ: []string{"PATH=/usr/bin:/bin"}})
	m.must(err)
	run := identity.Run{AgentID: "main", SessionKey: "agent:main:main", Sender: identity.Operator()}
	for command, want := range map[string]execgate.Outcome{
		"cat -n 'café notes'": execgate.Allow, "cd /usr && ls": execgate.Allow, "xargs cat": execgate.Ask,
		"cat -n café notes": execgate.Ask, "cat -n 'café notes' more": execgate.Ask, "sort -n 'café notes'": execgate.Ask, "ls": execgate.Ask,
		"cd sub && cat -n 'café notes'": execgate.Ask, "A=b cat -n 'café notes'": execgate.Ask, "cat -n 'café notes'; id": execgate.Ask,
	} {
		if e := execgate.Explain(snap, snap.Agents[0], run, command); e.Outcome != want {
			t.Errorf("%s: want %s, got %+v", command, want, e.Verdicts)
		}
	}
}
