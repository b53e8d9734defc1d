//go:build e2e

package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	_ "modernc.org/sqlite" // the database/sql driver

	"github.com/chela/chela/sdk/client"
	"github.com/chela/chela/tools/fake/discord"
	"github.com/chela/chela/tools/fake/openai"
	"github.com/chela/chela/tools/fake/slack"
	"github.com/chela/chela/tools/fake/telegram"
)

type backupReport struct {
	Archive, SetAside string
	Notes             []string
}

func (h *home) backUp() string {
	h.t.Helper()
	var report backupReport
	h.decode(&report, "backup")
	return report.Archive
}

// restore also learns the port that a running gateway has afterwards.
func (h *home) restore(archive string) (report backupReport) {
	h.t.Helper()
	if h.decode(&report, "restore", "--yes", archive); h.PID != 0 {
		var status struct{ URL string }
		h.decode(&status, "gateway", "status")
		h.URL = status.URL
	}
	return report
}

func mustDo(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileAt(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	mustDo(t, err)
	return string(data)
}

// onDatabase runs SQL, and returns the first value that it gives.
func onDatabase(t testing.TB, path, query string) (first string) {
	t.Helper()
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
	mustDo(t, err)
	defer db.Close()
	if strings.HasPrefix(query, "SELECT") {
		err = db.QueryRow(query).Scan(&first)
	} else {
		_, err = db.Exec(query)
	}
	mustDo(t, err)
	return first
}

func (h *home) database() string { return filepath.Join(h.State, "state", "chela.db") }

// holdOn has the model leave unanswered the messages that end in a word, until release.
func (a assistant) holdOn(word string) (held <-chan struct{}, release func()) {
	arrived, gate := make(chan struct{}, 16), make(chan struct{})
	a.model.SetScript(func(r openai.Request) openai.Answer {
		answer := obey(r)
		if strings.Contains(r.User(), word) && !strings.Contains(r.User(), "sessions_spawn") && len(r.Results()) == 0 {
			answer.Hold = gate
			arrived <- struct{}{}
		}
		return answer
	})
	return arrived, sync.OnceFunc(func() { close(gate) })
}

func TestRestoreOnARunningGatewayRepeatsNothing(t *testing.T) {
	t.Parallel()
	a := startAssistant(t, "")
	count := func(name string) string {
		return fmt.Sprintf(`call exec {"command": "echo %s >> %s/ran"}`, name, a.Dir)
	}
	a.says(1, "remember the lighthouse", "echo")
	a.write("plan.txt", "the old plan")

	// A message, a job and a subagent are under way in the backup, and finish after it.
	held, release := a.holdOn("/ran")
	a.says(1, fmt.Sprintf(`call sessions_spawn {"task": %q}`, count("subagent")), "has started")
	a.chat.DM(2, count("message"))
	a.chela("cron", "add", "--name", "once", "--at", "1s", "--no-deliver", "-m", count("job"))
	eventually(t, "all three wait for the model", func() bool { return len(held) == 3 })
	archive := a.backUp()
	if info, err := os.Stat(archive); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the archive is %v, %v", info, err)
	}
	a.model.SetScript(obey)
	release()
	a.chat.Next()
	a.chat.Next()
	eventually(t, "the job is done", func() bool { return strings.Contains(a.chela("cron", "list"), "No jobs") })
	a.awaitEmptyOutbox()
	ran := fileAt(t, a.Dir, "ran")

	a.write("plan.txt", "the new plan")
	a.says(1, "remember the harbour", "echo")
	held, _ = a.holdOn("patience")
	a.chat.DM(2, "patience")
	eventually(t, "the message is taken", func() bool { return len(held) == 1 })
	a.refused([]string{"restore", archive}, "nothing was restored", "--yes")
	report := a.restore(archive)
	wantText(t, strings.Join(report.Notes, "\n"), "asked to send them again", "running again")
	a.hears(2, "restored from a backup")
	wantText(t, a.contents("plan.txt"), "the old plan")
	wantText(t, fileAt(t, report.SetAside, "workspace", "plan.txt"), "the new plan")
	wantText(t, onDatabase(t, filepath.Join(report.SetAside, "state", "chela.db"), "SELECT group_concat(body) FROM entries"), "harbour")

	wantText(t, a.chela("cron", "runs", "once"), "Skipped after a restore")
	eventually(t, "the subagent is given up", func() bool { return fileAt(t, a.State, "plugins/data/sessions/subagents.json") == "[]" })
	a.says(1, "what now", "echo: what now")
	requests := a.model.Requests()
	if last := string(requests[len(requests)-1].Body); !strings.Contains(last, "lighthouse") || strings.Contains(last, "harbour") {
		t.Errorf("the conversation is not as it was: %s", last)
	}
	if now := fileAt(t, a.Dir, "ran"); now != ran || len(strings.Fields(ran)) != 3 {
		t.Errorf("before the restore the commands left %q, and after it %q", ran, now)
	}
	a.chela("ledger", "verify")
	wantText(t, a.chela("ledger", "export"), "echo job", "echo subagent", `"kind":"restore"`)
}

func TestRestoreAfterALossDoesNotAnswerHistoryAgain(t *testing.T) {
	t.Parallel()
	loseAndRestore := func(h *home, say func(text string), next func() string) {
		turn := func(text string) {
			say(text)
			wantText(h.t, next(), text)
		}
		turn("before the backup")
		archive := h.backUp()
		turn("after the backup")
		h.stop()
		mustDo(h.t, os.RemoveAll(h.State))
		h.restore(archive)
		h.start()
		turn("after the restore")
		turn("and once more")
	}
	t.Run("discord", func(t *testing.T) {
		h, server := startDiscord(t, modelAt(openai.New(t, openai.Echo).URL))
		loseAndRestore(h, func(text string) { server.DM(discordOwner, text) }, func() string { return server.Next().Text })
		server.AwaitCalls(discord.Identify, 2)
	})
	t.Run("slack", func(t *testing.T) {
		h, workspace := startSlack(t, "", modelAt(openai.New(t, openai.Echo).URL))
		loseAndRestore(h, func(text string) { workspace.Say(slack.DM(slack.Alice), slack.Alice, text) }, func() string { return workspace.Next().Text })
	})
}

func TestBackupMovesEverythingToAnotherHome(t *testing.T) {
	t.Parallel()
	old := newHome(t)
	old.Workspace = filepath.Join(old.Dir, "desk")
	old.write(filepath.Join(old.State, "parts", "agents.json5"), `{defaults: {workspace: "~/desk"}} // kept as written`)
	old.configure(`agents: {$include: "parts/agents.json5"}`)
	old.write("notes/ünï code.txt", "on the desk")
	old.write("run.sh", "#!/bin/sh")
	mustDo(t, os.Chmod(filepath.Join(old.Workspace, "run.sh"), 0o755))
	mustDo(t, os.Symlink("/nowhere", filepath.Join(old.Workspace, "link")))
	mustDo(t, syscall.Mkfifo(filepath.Join(old.Workspace, "pipe"), 0o600))
	old.start()
	dir, become := old.greeterFolder()
	become(`{"version": "1.2.3"}`)
	old.chela("plugins", "install", dir, "--yes", "--config", greeting)

	// A plugin keeps moving money between two rows of a database of its own.
	books := filepath.Join("plugins", "data", "bank", "books.sqlite")
	old.write(filepath.Join(old.State, books), "")
	onDatabase(t, filepath.Join(old.State, books), `PRAGMA journal_mode=WAL; CREATE TABLE accounts (n, pad); INSERT INTO accounts VALUES (0, zeroblob(900000)), (100, zeroblob(900000))`)
	db, err := sql.Open("sqlite", filepath.Join(old.State, books)+"?_pragma=busy_timeout(60000)")
	mustDo(t, err)
	defer db.Close()
	transfer := func() error {
		_, err := db.Exec(`UPDATE accounts SET n = n + iif(rowid = 1, 1, -1)`)
		return err
	}
	mustDo(t, transfer())
	var writer sync.WaitGroup
	writer.Go(func() {
		for transfer() == nil {
			continue
		}
	})
	archive := old.backUp()
	db.Close()
	writer.Wait()
	wantText(t, old.chela("backup", "verify", archive), "Verified")
	old.refused([]string{"backup", "--output", archive}, "replaces nothing")
	old.refused([]string{"backup", "--output", old.Workspace}, "choose another place")

	moved := newHome(t)
	moved.Workspace = filepath.Join(moved.Dir, "desk")
	if report := moved.restore(archive); report.SetAside != "" {
		t.Errorf("with nothing to replace, got %+v", report)
	}
	moved.start()
	moved.wantGreeting("hello from 1.2.3")
	wantText(t, moved.contents("notes/ünï code.txt"), "on the desk")
	wantText(t, fileAt(t, moved.State, "parts", "agents.json5"), "// kept as written")
	wantText(t, moved.chela("ledger", "key"), old.chela("ledger", "key"))
	wantText(t, onDatabase(t, filepath.Join(moved.State, books), "SELECT sum(n) || ' ' || (max(n * (rowid = 1)) > 0) || (SELECT * FROM pragma_integrity_check) FROM accounts"), "100 1ok")
	script, err := os.Stat(filepath.Join(moved.Workspace, "run.sh"))
	if link, _ := os.Readlink(filepath.Join(moved.Workspace, "link")); err != nil || script.Mode().Perm() != 0o755 || link != "/nowhere" {
		t.Errorf("the script is %v (%v), and the link leads to %q", script, err, link)
	}

	// A trial in another state folder leaves the real workspace alone, and a real restore sets it aside.
	old.write("new.txt", "written since")
	old.Env = append(old.Env, "CHELA_STATE_DIR="+filepath.Join(old.Dir, "trial"))
	wantText(t, old.chela("restore", "--yes", archive), "desk was left as it is")
	wantText(t, old.contents("new.txt"), "written since")
	old.Env = old.Env[:len(old.Env)-1]
	old.restore(archive)
	aside, _ := filepath.Glob(old.Workspace + ".replaced-*")
	if len(aside) != 1 || fileAt(t, aside[0], "new.txt") != "written since" || old.contents("new.txt") != "" {
		t.Errorf("the old workspace is in %q", aside)
	}
}

func TestRestoreRefusesWhatIsNotWhole(t *testing.T) {
	t.Parallel()
	h := startGateway(t, "")
	h.ask("hello")
	archive := h.backUp()
	whole, url := fileAt(t, archive), h.URL
	middle := len(whole) / 2
	for text, problem := range map[string]string{
		"": "not an archive", "plain text": "not an archive", whole[:middle]: "damaged or incomplete", whole[:len(whole)-4]: "damaged or incomplete",
		whole[:middle] + string([]byte{whole[middle] ^ 1}) + whole[middle+1:]: "damaged or incomplete",
	} {
		h.write(filepath.Join(h.Dir, "bad.tar.gz"), text)
		h.refused([]string{"backup", "verify", "bad.tar.gz"}, problem)
		h.refused([]string{"restore", "--yes", "bad.tar.gz"}, problem)
	}
	if left, _ := os.ReadDir(filepath.Join(h.State, "replaced")); len(left) > 0 || !strings.Contains(h.chela("status"), url) {
		t.Errorf("a refused restore stopped the gateway, or left %v", left)
	}

	// This is what a power cut leaves between the first file's move and the last one's.
	h.stop()
	h.write(filepath.Join(h.State, "restore.lock"), "/the/old/state")
	h.refused([]string{"gateway"}, "cut short", "/the/old/state")
	h.refused([]string{"backup"}, "has not finished")
	h.restore(archive)
	h.start()
	wantText(t, h.chela("sessions"), "agent:main:main")
}

func TestRestoreKeepsWhatWasRevokedSince(t *testing.T) {
	t.Parallel()
	a := assistant{newHome(t), telegram.New(t), openai.New(t, obey)}
	a.configure(modelAt(a.model.URL) + strings.Replace(ownerOnTelegram(a.chat), "allowlist", "pairing", 1) + `tools: {exec: {security: "allowlist", ask: "on-miss"}}`)
	a.start()
	for user, file := range map[int64]string{2: "revoked", 3: "kept"} {
		a.says(user, "let me in", "pairing")
		a.chela("pairing", "approve", "telegram", onDatabase(t, a.database(), "SELECT code FROM pairings WHERE approved_at = 0"))
		fleetMember{a.home, "the gateway"}.answer(`call exec {"command": "touch `+file+`"}`, client.AllowAlways)
	}
	archive := a.backUp()
	a.chela("pairing", "revoke", "telegram", "2")
	a.chela("approvals", "grants", "revoke", onDatabase(t, a.database(), "SELECT id FROM grants WHERE request LIKE '%touch revoked%'"))
	const standing = "SELECT (SELECT group_concat(sender_id) FROM (SELECT * FROM pairings ORDER BY sender_id)) || ' and ' || (SELECT count(*) FROM grants)"
	wantText(t, strings.Join(a.restore(archive).Notes, "\n"), "stay so (2)")
	if got := onDatabase(t, a.database(), standing); got != "3 and 1" {
		t.Errorf("the paired senders and the number of grants are %s", got)
	}

	// A database that was made afresh knows of no revocation, and must not be taken to have revoked everything.
	a.stop()
	mustDo(t, os.RemoveAll(filepath.Dir(a.database())))
	a.start()
	wantText(t, strings.Join(a.restore(archive).Notes, "\n"), "(4) are in force, even any that were revoked")
	wantText(t, onDatabase(t, a.database(), standing), "2,3 and 2")
}
