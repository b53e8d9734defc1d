//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

func (h *home) wantReady(status int) {
	h.t.Helper()
	eventually(h.t, fmt.Sprint("/ready answers ", status), func() bool {
		resp, err := http.Get(h.URL + "/ready")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == status
	})
}

func TestCorruptDatabase(t *testing.T) {
	t.Parallel()
	h := startGateway(t, "")
	h.ask("remember the lighthouse")
	archive := h.backUp()
	h.stop()
	sound := fileAt(t, h.database())
	spoil := func(table string) string {
		page, _ := strconv.Atoi(onDatabase(t, h.database(), "SELECT rootpage - 1 FROM sqlite_schema WHERE name = '"+table+"'"))
		return sound[:page*4096] + strings.Repeat("\xff", 4096) + sound[(page+1)*4096:]
	}
	spoiltLedger, spoiltEntries := spoil("ledger"), spoil("entries")

	for _, damaged := range []string{"not a database" + sound[14:], sound[:len(sound)/2]} {
		h.write(h.database(), damaged)
		for _, command := range []string{"gateway", "doctor", "sessions"} {
			h.refused([]string{command}, "chela.db", "damaged", "chela restore")
		}
		h.refused([]string{"backup"}, "no backup was made")
		if fileAt(t, h.database()) != damaged {
			t.Fatal("the damaged database was written to")
		}
	}

	// All that is left of an emptied database is its log.
	h.write(h.database(), "")
	h.write(h.database()+"-wal", "the last commits")
	h.refused([]string{"gateway"}, "empty or missing", "damaged")
	h.refused([]string{"backup"}, "no backup was made")
	wantText(t, fileAt(t, h.database()+"-wal"), "the last commits")
	mustDo(t, os.Remove(h.database()+"-wal"))
	h.refused([]string{"gateway"}, "it is empty", "chela restore")

	// Damage deep in the file shows only when it is met.
	h.write(h.database(), spoiltLedger)
	h.refused([]string{"ledger", "verify"}, "damaged", "chela restore")
	h.write(h.database(), spoiltEntries)
	h.start()
	h.refused([]string{"agent", "-m", "hello"}, "damaged", "chela restore")
	h.wantReady(http.StatusServiceUnavailable)
	wantText(t, h.chela("status"), "damaged")
	h.refused([]string{"doctor"}, "damaged")
	h.refused([]string{"sessions", "cleanup"}, "damaged")
	h.refused([]string{"backup"}, "no backup was made", "damaged")

	report := h.restore(archive)
	h.wantReady(http.StatusOK)
	h.ask("hello again")
	wantText(t, h.chela("sessions", "tail", "main"), "lighthouse")
	wantText(t, fileAt(t, report.SetAside, "state", "chela.db"), strings.Repeat("\xff", 4096))
}

func TestSecondGatewayLeavesTheFirstAlone(t *testing.T) {
	t.Parallel()
	a := startAssistant(t, "")
	held, release := a.holdOn("patience")
	a.chat.DM(1, "patience")
	eventually(t, "the message is taken", func() bool { return len(held) == 1 })
	address := fileAt(t, a.State, "gateway.json")

	a.refused([]string{"gateway"}, "another gateway", fmt.Sprint("process ", a.PID))
	mustDo(t, os.Symlink(a.State, filepath.Join(a.Dir, "alias")))
	a.Env = []string{"CHELA_STATE_DIR=" + filepath.Join(a.Dir, "alias")}
	a.refused([]string{"gateway"}, "another gateway")
	mustDo(t, os.Remove(filepath.Join(a.State, "gateway.lock")))
	a.refused([]string{"gateway"}, "another gateway", "gateway.lock was removed")

	release()
	wantOnlyReply(t, a.chat, "patience")
	if fileAt(t, a.State, "gateway.json") != address || len(a.model.Requests()) != 1 {
		t.Error("a second gateway took the first one's address or its message")
	}
}

// moveClock does to a stopped gateway what a jump of the clock would: a test cannot set the clock,
// so it moves every time that is stored the other way.
func (h *home) moveClock(jump time.Duration) {
	h.t.Helper()
	onDatabase(h.t, h.database(), strings.ReplaceAll(`
		UPDATE sessions SET created_at = created_at - (MS), updated_at = updated_at - (MS), ended_at = iif(ended_at, ended_at - (MS), 0);
		UPDATE receipts SET received_at = received_at - (MS);
		UPDATE marks SET value = value - (MS) WHERE typeof(value) = 'integer'`, "MS", fmt.Sprint(jump.Milliseconds())))
	jobs := filepath.Join(h.State, "plugins", "data", "cron", "jobs.json")
	if text, err := os.ReadFile(jobs); err == nil {
		h.write(jobs, regexp.MustCompile(`AtMs":\d+`).ReplaceAllStringFunc(string(text), func(field string) string {
			ms, _ := strconv.ParseInt(field[len(`AtMs":`):], 10, 64)
			return fmt.Sprint(`AtMs":`, ms-jump.Milliseconds())
		}))
	}
}

func TestClockJumps(t *testing.T) {
	t.Parallel()
	const year = 365 * 24 * time.Hour
	a := startAssistant(t, "")
	a.says(1, `call sessions_spawn {"task": "count the boats", "wait": true}`, "count the boats")
	a.chela("cron", "add", "--name", "daily", "--every", "1d", "--channel", "telegram", "--to", "1", "-m", "the daily round")
	wantText(t, a.chela("sessions", "cleanup"), "No transcript is due")
	nextRun := func() time.Duration {
		var list struct {
			Jobs []struct{ State struct{ NextRunAtMs int64 } }
		}
		a.decode(&list, "cron", "list")
		return time.Until(time.UnixMilli(list.Jobs[0].State.NextRunAtMs))
	}
	jump := func(by time.Duration) {
		t.Helper()
		a.awaitEmptyOutbox()
		a.stop()
		a.moveClock(by)
		a.start()
		wantText(t, a.chela("sessions", "cleanup"), "No transcript is due", "clock has moved")
		eventually(t, "the job is due within a day", func() bool { next := nextRun(); return next > 0 && next <= 24*time.Hour })
	}

	jump(year)
	wantOnlyReply(t, a.chat, "the daily round")
	eventually(t, "the run is recorded", func() bool { return strings.Contains(a.chela("cron", "runs", "daily"), " ok in ") })
	jump(-year)
	a.says(1, "still here", "echo: ", "still here")
	wantText(t, a.chela("sessions"), "subagent")
	a.chela("ledger", "verify")
}

func TestRetention(t *testing.T) {
	t.Parallel()
	h := startGateway(t, `session: {maintenance: {mode: "warn", pruneAfter: "3d"}}`)
	h.ask("a conversation that ends")
	h.chela("sessions", "reset", "main")
	h.ask("a conversation that goes on")
	h.ask(`sessions_spawn {"task": "count the boats", "wait": true}`)
	if status, response := h.post("/v1/chat/completions", `{"model": "openclaw", "messages": [{"role": "user", "content": "once"}]}`); status != http.StatusOK {
		t.Fatal(response)
	}
	h.chela("cron", "add", "--name", "tick", "--every", "1d", "--no-deliver", "-m", "tick")
	for runs := 1; runs <= 3; runs++ {
		h.chela("cron", "run", "tick")
		eventually(t, "the job has run", func() bool { return strings.Count(h.chela("cron", "runs", "tick"), " ok in ") == runs })
	}
	wantKept := func(n int) {
		t.Helper()
		mirrors, _ := filepath.Glob(filepath.Join(h.State, "agents", "main", "sessions", "*"))
		if stored := onDatabase(t, h.database(), "SELECT count(DISTINCT session_id) || ' ' || (SELECT count(*) FROM sessions) FROM entries"); len(mirrors) != n || stored != fmt.Sprint(n, " ", n) {
			t.Fatalf("want %d transcripts, and there are %s with %d mirrors:\n%s", n, stored, len(mirrors), h.chela("sessions"))
		}
	}
	wantKept(7)
	wantText(t, h.chela("sessions", "cleanup"), "No transcript is due")
	h.stop()
	h.moveClock(4 * 24 * time.Hour)
	wantText(t, h.chela("sessions", "cleanup"), "Would delete 2 under cron.sessionRetention", "Would delete 3 under pruneAfter")
	h.chela("config", "unset", "session.maintenance.mode")
	wantText(t, h.chela("sessions", "cleanup", "--dry-run"), "Would delete 3")
	wantKept(7)
	wantText(t, h.chela("sessions", "cleanup"), "Deleted 2", "Deleted 3")
	wantKept(2)

	h.refused([]string{"config", "set", "session.maintenance.maxDiskBytes", "plenty"}, "must be a size")
	h.chela("config", "set", "session.maintenance.maxDiskBytes", "100")
	wantText(t, h.chela("sessions", "cleanup"), "Deleted 1 under maxDiskBytes", "in use are")
	wantKept(1)
	wantText(t, h.chela("sessions", "tail", "main"), "goes on")

	const small = "SELECT (SELECT count(*) FROM receipts) + (SELECT count(*) FROM usage WHERE day < '2001')"
	onDatabase(t, h.database(), "UPDATE receipts SET received_at = 1; INSERT INTO receipts VALUES ('old', 1); INSERT INTO usage VALUES ('2000-01-01', 'main', 'm', 1, 1, 1, 0, 0, 0)")
	if h.chela("sessions", "cleanup"); onDatabase(t, h.database(), small) != "0" {
		t.Error("old receipts or totals are kept")
	}
}
