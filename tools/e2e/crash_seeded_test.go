//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chela/chela/tools/fake/discord"
	"github.com/chela/chela/tools/fake/openai"
	"github.com/chela/chela/tools/fake/telegram"
)

const (
	// killsPerHome keeps the fakes small, since they remember everything.
	killsPerHome     = 40
	peoplePerChannel = 3
	// burst is how many messages a person has waiting, so that some are queued when the blow falls.
	burst = 2
)

// TestCrashAtRandom kills the gateway or one of its plugins while people talk to it on Telegram,
// which has no idempotency keys, and on Discord, which has. CRASH_SEED repeats the choice of
// victims and delays, though not the scheduler's.
func TestCrashAtRandom(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("CRASH_SEED"), fmt.Sprint(rand.Uint32())), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	homes := 1
	if os.Getenv("SLOW") == "1" {
		homes = 1000 / killsPerHome
	}
	var total mayhemTally
	for i := range uint64(homes) {
		t.Run(fmt.Sprint("CRASH_SEED=", seed+i), func(t *testing.T) {
			m := startMayhem(t, &total)
			stop := m.keepTalking()
			dice := rand.New(rand.NewPCG(seed+i, 0))
			for range killsPerHome {
				m.strike(dice)
			}
			stop()
			m.settle()
			m.checkReplies()
			m.checkTools()
			m.checkTranscripts()
		})
	}
	t.Logf("%+v", total)
}

// mayhemTally is for the log. Exposed counts the kills that can repeat a reply on Telegram.
type mayhemTally struct{ Kills, Exposed, Messages, ToolRuns, Apologies, TelegramReplies, TelegramRepeats int }

type talker struct {
	channel, id string
	say         func(text string)
	sent, heard []string
}

// answers leaves out a reply that repeats the one before it. Apologies all read the same, so each counts.
func (p *talker) answers() []string {
	return slices.CompactFunc(slices.Clone(p.heard), func(a, b string) bool { return a == b && strings.HasPrefix(a, "done ") })
}

type mayhem struct {
	*home
	tally    *mayhemTally
	telegram *telegram.Server
	discord  *discord.Server
	people   []*talker
	// asked counts the requests that the model has taken.
	asked   atomic.Int64
	model   *openai.Server
	exposed int
}

func startMayhem(t *testing.T, tally *mayhemTally) *mayhem {
	m := &mayhem{home: newHome(t), tally: tally, telegram: telegram.New(t), discord: discord.New(t)}
	m.model = openai.New(t, func(r openai.Request) openai.Answer {
		m.asked.Add(1)
		words := strings.Fields(r.User())
		name := words[len(words)-1]
		if len(r.Results()) > 0 {
			return openai.Say("done " + name)
		}
		return openai.Answer{Calls: []openai.Call{
			{Name: "exec", Arguments: fmt.Sprintf(`{"command": "echo %s >> ran"}`, name)}, {Name: "read", Arguments: `{"path": "note.txt"}`},
		}}
	})
	for i := range int64(peoplePerChannel) {
		id := fmt.Sprint(100000000000000001 + i)
		m.people = append(m.people,
			&talker{channel: "telegram", id: fmt.Sprint(i + 1), say: func(text string) { m.telegram.DM(i+1, text) }},
			&talker{channel: "discord", id: id, say: func(text string) { m.discord.DM(id, text) }})
	}
	m.configure(modelAt(m.model.URL) + fmt.Sprintf(`session: {dmScope: "per-channel-peer"}, messages: {queue: {mode: "followup"}},
		channels: {telegram: {botToken: %q, apiRoot: %q, %[5]s}, discord: {token: %[3]q, apiRoot: %[4]q, %[5]s}},`,
		telegram.Token, m.telegram.URL, discord.Token, m.discord.URL, `dmPolicy: "open", allowFrom: ["*"], streaming: "off"`))
	m.write("note.txt", "a note")
	m.start()
	// Discord cannot find afterwards a first message that came while the bot was away.
	m.discord.AwaitCalls(discord.Identify, 1)
	m.talk()
	m.awaitAnswers()
	return m
}

func (m *mayhem) listen() {
	heard := map[string][]string{}
	for _, sent := range m.telegram.Sent() {
		heard[fmt.Sprint(sent.Chat)] = append(heard[fmt.Sprint(sent.Chat)], sent.Text)
	}
	for _, sent := range m.discord.Sent() {
		heard[sent.To] = append(heard[sent.To], sent.Text)
	}
	for _, p := range m.people {
		p.heard = heard[p.id]
	}
}

func (m *mayhem) talk() {
	m.listen()
	for i, p := range m.people {
		for len(p.sent)-len(p.answers()) < burst {
			p.sent = append(p.sent, fmt.Sprintf("m%dx%dx", i, len(p.sent)))
			p.say(p.sent[len(p.sent)-1])
		}
	}
}

func (m *mayhem) keepTalking() (stop func()) {
	var talking sync.WaitGroup
	done := make(chan struct{})
	talking.Go(func() {
		for tick := time.Tick(5 * time.Millisecond); ; m.talk() {
			select {
			case <-tick:
			case <-done:
				return
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); talking.Wait() })
	m.t.Cleanup(stop)
	return stop
}

// strike lets the gateway make a little progress, or none, and kills something a moment later.
func (m *mayhem) strike(dice *rand.Rand) {
	progress, delay, victim := m.asked.Load()+dice.Int64N(8), time.Duration(dice.Int64N(int64(20*time.Millisecond))), dice.IntN(10)
	eventually(m.t, "the gateway makes progress", func() bool { return m.asked.Load() >= progress })
	id := "gateway"
	if plugins := []string{"telegram", "discord", "openai", "exec", "files"}; victim < len(plugins) {
		id = plugins[victim]
	}
	var pid int
	eventually(m.t, id+" runs", func() bool {
		pid = m.PID
		if id != "gateway" {
			pid = m.pluginProcesses()[id]
		}
		return pid != 0
	})
	<-time.After(delay)
	if m.tally.Kills++; id == "gateway" || id == "telegram" {
		m.exposed++
	}
	if id != "gateway" {
		_ = syscall.Kill(pid, syscall.SIGKILL) // The last blow may have been its end.
		return
	}
	m.kill()
	m.start()
}

func (m *mayhem) awaitAnswers() {
	eventually(m.t, "every message has an answer", func() bool {
		m.listen()
		return !slices.ContainsFunc(m.people, func(p *talker) bool { return len(p.answers()) < len(p.sent) })
	})
}

// settle ends with a turn for everyone that nothing disturbs, behind which nothing can be left waiting.
func (m *mayhem) settle() {
	m.awaitAnswers()
	for _, p := range m.people {
		p.sent = append(p.sent, "last"+p.id)
		p.say("last" + p.id)
	}
	eventually(m.t, "every session still works", func() bool {
		m.listen()
		return !slices.ContainsFunc(m.people, func(p *talker) bool { return !slices.Contains(p.heard, "done last"+p.id) })
	})
	m.stop()
}

func (m *mayhem) checkReplies() {
	repeats, apologies := 0, 0
	for _, p := range m.people {
		answers := p.answers()
		if m.tally.Messages += len(p.sent); p.channel == "telegram" {
			repeats, m.tally.TelegramReplies = repeats+len(p.heard)-len(p.sent), m.tally.TelegramReplies+len(p.sent)
		} else if len(p.heard) != len(p.sent) {
			m.t.Errorf("on Discord, %d messages got %d replies: %q", len(p.sent), len(p.heard), p.heard)
		}
		// Each message has its own answer, in order, or else an apology in that place.
		for _, name := range p.sent {
			own := slices.Index(answers, "done "+name)
			if own < 0 && len(answers) > 0 && !strings.HasPrefix(answers[0], "done ") {
				own = 0
				apologies++
				m.t.Logf("%s: %s", name, answers[0])
			}
			if own < 0 || slices.ContainsFunc(answers[:own], func(text string) bool { return strings.HasPrefix(text, "done ") }) {
				m.t.Fatalf("%s has no answer in its place among %q", name, p.heard)
			}
			answers = answers[own+1:]
		}
	}
	// An apology counts as an answer, so a gateway that did little else would pass.
	if m.tally.Apologies += apologies; apologies > killsPerHome {
		m.t.Errorf("%d kills cost %d apologies", killsPerHome, apologies)
	}
	// A conversation has one reply on its way at a time.
	if repeats > m.exposed*peoplePerChannel {
		m.t.Errorf("%d kills repeated %d replies on Telegram", m.exposed, repeats)
	}
	m.tally.Exposed, m.tally.TelegramRepeats = m.tally.Exposed+m.exposed, m.tally.TelegramRepeats+repeats
}

func (m *mayhem) checkTools() {
	m.chela("ledger", "verify")
	var allowed strings.Builder
	open := map[string]bool{}
	for line := range strings.Lines(m.chela("ledger", "export")) {
		var entry struct{ Kind, Run, Call string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Kind == "allowed" {
			allowed.WriteString(line)
			open[entry.Run+" "+entry.Call] = true
		} else if entry.Kind == "outcome" {
			if !open[entry.Run+" "+entry.Call] {
				m.t.Errorf("an outcome follows no decision, or another outcome: %s", line)
			}
			delete(open, entry.Run+" "+entry.Call)
		}
	}
	if len(open) > 0 {
		m.t.Errorf("the ledger has no outcome for the calls %q", slices.Sorted(maps.Keys(open)))
	}
	ran := map[string]bool{}
	for _, name := range strings.Fields(m.contents("ran")) {
		if n := strings.Count(allowed.String(), "echo "+name+" "); ran[name] || n == 0 {
			m.t.Errorf("the command for %s ran again (%t), or unrecorded (%d entries)", name, ran[name], n)
		}
		ran[name] = true
	}
	if m.tally.ToolRuns += len(ran); len(ran) < len(m.people)*(burst+1) {
		m.t.Errorf("only %d commands ran", len(ran))
	}
	if left, _ := filepath.Glob(filepath.Join(m.State, "plugins", "data", "exec", "step-*")); len(left) > 0 {
		m.t.Errorf("killed commands left %q", left)
	}
}

// checkTranscripts relies on the fake, which like a provider refuses calls and results that do not pair up.
func (m *mayhem) checkTranscripts() {
	if refused := int64(len(m.model.Requests())) - m.asked.Load(); refused > 0 {
		m.t.Errorf("the model refused %d requests", refused)
	}
	mirrors, _ := filepath.Glob(filepath.Join(m.State, "agents", "main", "sessions", "*.jsonl"))
	if len(mirrors) != len(m.people) {
		m.t.Errorf("%d people have %d transcripts", len(m.people), len(mirrors))
	}
	for _, path := range mirrors {
		data, _ := os.ReadFile(path)
		asked := map[string]bool{}
		for line := range strings.Lines(string(data)) {
			var entry struct{ Role, Text string }
			if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Role == "user" && asked[entry.Text] {
				m.t.Errorf("%s has a torn or repeated line: %s", path, line)
			}
			asked[entry.Text] = entry.Role == "user"
		}
	}
}

// BenchmarkDuplicateWindow times how long after Telegram has taken a reply a crash would send it
// again. It includes one call to the API, so it is an upper bound.
func BenchmarkDuplicateWindow(b *testing.B) {
	chat, model := telegram.New(b), openai.New(b, openai.Echo)
	h := startGateway(b, modelAt(model.URL)+ownerOnTelegram(chat))
	api := h.dial()
	var windows []time.Duration
	for b.Loop() {
		chat.DM(1, "/whoami")
		chat.Next()
		taken := time.Now()
		var status struct{ Accounts []struct{ Waiting int } }
		for len(status.Accounts) == 0 || status.Accounts[0].Waiting > 0 {
			if err := api.Call(b.Context(), "channels.status", nil, &status); err != nil {
				b.Fatal(err)
			}
		}
		windows = append(windows, time.Since(taken))
	}
	slices.Sort(windows)
	b.ReportMetric(windows[len(windows)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(windows[len(windows)*99/100].Seconds()*1000, "p99-ms")
}
