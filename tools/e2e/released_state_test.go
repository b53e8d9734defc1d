//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chela/chela/sdk/client"
	"github.com/chela/chela/tools/fake/openai"
	"github.com/chela/chela/tools/fake/telegram"
)

// recordedConfig takes the fakes' addresses from the environment, and lets retention delete nothing however old the recording is.
const recordedConfig = `models: {providers: {test: {baseUrl: "${MODEL_URL}", models: [{id: "model", cost: {input: 1, output: 2}}]}}},
  agents: {defaults: {model: "test/model", skipBootstrap: true, compaction: {keepRecentTokens: 1}}},
  channels: {telegram: {botToken: "${BOT_TOKEN}", apiRoot: "${TELEGRAM_URL}", dmPolicy: "pairing", allowFrom: [1], streaming: "off"}},
  commands: {ownerAllowFrom: ["telegram:1"]},
  session: {dmScope: "per-peer", maintenance: {mode: "warn"}},
  plugins: {entries: {workboard: {enabled: true}}},`

func withFakes(t *testing.T, h *home) assistant {
	a := assistant{h, telegram.New(t), openai.New(t, obey)}
	h.Env = []string{"MODEL_URL=" + a.model.URL, "TELEGRAM_URL=" + a.chat.URL, "BOT_TOKEN=" + telegram.Token}
	return a
}

// recordGateway uses a gateway as an operator would, and kills it with a message and a reply waiting.
func (r release) recordGateway(t *testing.T, program string) {
	a := withFakes(t, newHome(t))
	a.configure(recordedConfig)
	a.write("note.txt", "the lighthouse is red")
	a.write("MEMORY.md", "The harbour closes at dusk.")
	a.start()
	a.says(1, `call read {"path": "note.txt"}`, "lighthouse")
	a.says(1, `call exec {"command": "echo tide"}`, "tide")
	a.model.SetScript(func(openai.Request) openai.Answer { return openai.Say("They spoke of a lighthouse.") })
	a.says(1, "/compact", "ompact")
	a.model.SetScript(obey)
	a.says(1, `call memory_search {"query": "harbour"}`, "dusk")
	a.ask("a conversation that ends")
	a.chela("sessions", "reset", "main")
	a.ask("a conversation that goes on")

	a.says(2, "let me in", "pairing")
	a.chela("pairing", "approve", "telegram", onDatabase(t, a.database(), "SELECT code FROM pairings"))
	a.chela("cron", "add", "--name", "someday", "--at", "2100-01-01T09:00:00Z", "--no-deliver", "-m", "wind the clock")
	a.chela("cron", "add", "--name", "daily", "--cron", "0 9 * * *", "--tz", "UTC", "--no-deliver", "-m", "check the tide")
	a.chela("cron", "run", "daily")
	eventually(t, "the job has run", func() bool { return strings.Contains(a.chela("cron", "runs", "daily"), "ok in") })
	a.chela("cron", "disable", "daily")
	a.chela("gateway", "call", "workboard.cards.create", "--params", `{"title": "Paint the lighthouse", "labels": ["outside"], "priority": "high"}`)
	// An installed plugin would put its program in the archive.
	a.chela("backup", "--output", filepath.Join(a.Dir, "backup.tar.gz"))

	r.installPlugin(a.home, program)
	fleetMember{a.home, "the gateway"}.answer(`call released_note {"text": "guarded"}`, client.AllowAlways)
	a.chat.FailNext("sendMessage", telegram.Flood(3600))
	a.chela("gateway", "call", "send", "--params", `{"channel": "telegram", "to": "1", "message": "a reply that was not sent"}`)
	eventually(t, "the reply waits", func() bool { return strings.Contains(a.Log(), "will be tried again") })
	held, _ := a.holdOn("unanswered")
	a.chat.DM(2, "a message that is unanswered")
	eventually(t, "the message is taken", func() bool { return len(held) == 1 })
	a.kill()
	// The one edit to what the gateway wrote: a reply lasts 12 hours, and a recording far longer.
	onDatabase(t, a.database(), `UPDATE outbox SET body = json_set(body, '$.expiresAt', '2200-01-01T00:00:00Z')`)
	mustDo(t, os.RemoveAll(filepath.Join(a.Dir, "released")))
	r.save(a.home, "gateway")

	r.saveAnswers(withFakes(t, r.open(t, "gateway")).home, "gateway", "ledger query --json", "sessions --json", "sessions tail main --json",
		"sessions tail agent:main:direct:1 --json", "approvals grants list --json", "pairing list telegram --json")
	r.saveAnswers(r.resume(t, program).home, "running", "cron list --all --json", "cron runs daily --json", "gateway call workboard.cards.list",
		`gateway call chat.history --params {"sessionKey":"agent:main:direct:1"}`, "gateway call exec.approval.grants.list", "gateway call released.notes")
}

// resume starts the recorded gateway with its plugin's program put back, and sees the waiting work done.
func (r release) resume(t *testing.T, program string) assistant {
	a := withFakes(t, r.open(t, "gateway"))
	wantText(t, a.chela("plugins", "inspect", "released"), "1.0.0", filepath.Join(a.Dir, "released"))
	r.stagePlugin(a.home, program)
	a.chela("plugins", "update", "released", "--yes")
	a.start()
	heard := map[int64]string{}
	for range 2 {
		sent := a.chat.Next()
		heard[sent.Chat] = sent.Text
	}
	wantText(t, heard[1], "a reply that was not sent")
	wantText(t, heard[2], "echo: ", "a message that is unanswered")
	return a
}

func TestReleasedStateOpens(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		stopped := withFakes(t, r.open(t, "gateway"))
		r.wantAnswers(stopped.home, "gateway")
		stopped.chela("config", "validate")
		wantText(t, stopped.chela("usage", "--days", "3650", "--json"), "test/model")

		a := r.resume(t, r.buildPlugin(t))
		r.wantAnswers(a.home, "running")
		reply, err := a.dial().Ask(t.Context(), client.Message{SessionKey: "agent:main:direct:1", Text: "and now?"})
		mustDo(t, err)
		wantText(t, reply.Text, "echo: ")
		requests := a.model.Requests()
		wantText(t, string(requests[len(requests)-1].Body), "They spoke of a lighthouse.", "dusk")
		// Nobody is there to approve, so only the grant lets this run.
		wantText(t, a.ask(`call released_note {"text": "guarded"}`), "notes: 2")
		a.chela("ledger", "verify")
	})
}

func TestReleasedBackupRestores(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		a := withFakes(t, newHome(t))
		a.chela("backup", "verify", r.path("gateway", "backup.tar.gz"))
		a.restore(r.path("gateway", "backup.tar.gz"))
		a.start()
		wantText(t, a.ask(`call read {"path": "note.txt"}`), "lighthouse")
		wantText(t, a.chela("sessions", "tail", "main"), "a conversation that goes on")
		wantText(t, a.chela("cron", "list"), "someday")
		wantText(t, a.chela("gateway", "call", "workboard.cards.list"), "Paint the lighthouse")
		wantText(t, a.chela("ledger", "export"), "echo tide")
		a.chela("ledger", "verify")
	})
}

// recordedFleetURL stands in a recording for the address of the fleet's server.
const recordedFleetURL = "https://fleet.invalid"

// serveFleet runs a fleet's server on the SQLite database in the home folder.
func (h *home) serveFleet() (url string, stop func()) {
	var log lockedBuffer
	cmd := h.command("fleet", "serve", "--json", "--listen", "127.0.0.1:0")
	cmd.Stderr = &log
	out, err := cmd.StdoutPipe()
	mustDo(h.t, err)
	mustDo(h.t, cmd.Start())
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
	h.t.Cleanup(stop)
	var listening struct{ URL string }
	if line, err := bufio.NewReader(out).ReadBytes('\n'); err != nil || json.Unmarshal(line, &listening) != nil {
		h.t.Fatalf("the server printed %q (%v), and logged:\n%s", line, err, log.String())
	}
	return listening.URL, stop
}

func (r release) recordFleet(t *testing.T) {
	f, m := &fleetRig{t: t, admin: newHome(t)}, fleetMember{newHome(t), "edge"}
	url, stop := f.admin.serveFleet()
	m.configure(`agents: {defaults: {skipBootstrap: true}}`)
	m.write("note.txt", "hello")
	m.chela("fleet", "join", url, f.invite(m.name, "env=prod"))
	m.start()
	m.awaitRead("hello")
	f.apply(fleetBlocksReads)
	m.awaitRead("notes are private")
	f.awaitCopy(m)
	m.stop()
	stop()
	r.save(f.admin, "fleet-server", url, recordedFleetURL)
	r.save(m.home, "fleet-member", url, recordedFleetURL)

	f, _ = r.openFleet(t)
	r.saveAnswers(f.admin, "fleet-server", "fleet ledger export --gateway edge --format chain", "fleet policy versions --json", "fleet policy show --json", "fleet gateways --json")
}

func (r release) openFleet(t *testing.T) (*fleetRig, fleetMember) {
	admin := r.open(t, "fleet-server")
	url, _ := admin.serveFleet()
	login := filepath.Join(admin.State, "fleet", "login.json")
	admin.write(login, strings.ReplaceAll(fileAt(t, login), recordedFleetURL, url))
	return &fleetRig{t: t, admin: admin}, fleetMember{r.open(t, "fleet-member", recordedFleetURL, url), "edge"}
}

func TestReleasedFleetGoesOn(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		f, m := r.openFleet(t)
		r.wantAnswers(f.admin, "fleet-server")
		m.start()
		m.awaitRead("notes are private")
		f.apply("rules: []")
		m.awaitRead("hello")
		f.awaitCopy(m)
		for _, alert := range f.alerts() {
			if alert.Kind != "silence" {
				t.Errorf("the server does not know the gateway's history: %+v", alert)
			}
		}
	})
}

func (r release) recordExperiment(t *testing.T) {
	l := newLaboratory(t)
	l.do("matrix", "start", "--port", "0")
	l.create("trial", "Say hello.", `agents: {defaults: {skipBootstrap: true}}`, "ann")
	l.do("run", "trial", "--max-messages", "1", "--wait")
	l.do("review", "trial", "--no-judge")
	l.do("matrix", "stop")
	saved := newHome(t)
	copyTree(t, l.path(), filepath.Join(saved.Dir, "experiments"), func(string) bool { return true }, func(_ string, data []byte) []byte { return data })
	r.save(saved, "experiment", l.Dir, recordedHome)
	r.saveAnswers(r.open(t, "experiment"), "experiment", "experiment status trial --json", "experiment messages trial --json",
		"experiment logs trial --json", "experiment review trial --no-judge --json")
}

func TestReleasedExperimentOpens(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		h := r.open(t, "experiment")
		r.wantAnswers(h, "experiment")
		wantText(t, h.chela("experiment", "messages", "trial"), "Say hello.", "@ann:local")
	})
}
