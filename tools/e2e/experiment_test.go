//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chela/chela/tools/fake/openai"
	"github.com/chela/chela/tools/internal/homeserver"
)

func TestExperimentCommands(t *testing.T) {
	t.Parallel()
	shared := newLaboratory(t)
	shared.do("matrix", "start", "--port", "0")
	for name, test := range map[string]func(*testing.T, laboratory){
		"runs as created":                 runsAsCreated,
		"refuses bad input":               refusesBadInput,
		"gives the agent its files":       givesTheAgentItsFiles,
		"confines agents":                 confinesAgents,
		"refuses a way out in a config":   refusesAWayOut,
		"keeps runs at once apart":        keepsRunsApart,
		"misses no message":               missesNoMessage,
		"stops at its caps":               stopsAtCaps,
		"shows an agent that dies":        showsADeath,
		"leaves no process after kill -9": survivesKill,
		"repeats":                         repeatsRuns,
		"uses another homeserver":         usesAnotherHomeserver,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, shared.in(t))
		})
	}
}

func runsAsCreated(t *testing.T, l laboratory) {
	wantText(t, l.do("create", "First_try.1"), "├── experiment.json", "── CONSTRAINTS.md", "Fill in:")
	t.Cleanup(func() { l.do("stop", "First_try.1") })
	out := l.do("run", "First_try.1", "--max-messages", "50")
	first := l.status("status", "First_try.1")
	if !strings.HasSuffix(out, "\nRoom:       #first-try-1-"+first.Run.Run+":local\n") || first.RemainingSeconds < 180 || first.RemainingSeconds > 300 {
		t.Errorf("got %+v after\n%s", first, out)
	}
	wantText(t, out, "\nHomeserver: http://127.0.0.1:", "\nUsername:   @observer:local\nPassword:   ")
	wantText(t, l.said("First_try.1", first, 3), "@planner:local: I am Chela's offline demo", "@worker:local: I am")
	wantText(t, l.refuse("run", "First_try.1"), "already running")
	wantText(t, l.do("list"), "First_try.1", "planner,worker")

	wantText(t, l.do("restart", "First_try.1", "--timeout", "1s", "--wait"), "Password:", "stopped at its timeout of 1s")
	wantText(t, l.do("status", "First_try.1"), " of 50")
	wantText(t, l.do("watch", "First_try.1", "--run", first.Run.Run), "@observer:local  @planner", "stopped on request")
	wantText(t, l.do("logs", "First_try.1", "worker", "--follow", "--run", first.Run.Run), "offline/demo", "introduce yourself")
	wantText(t, l.do("review", "First_try.1", "--run", first.Run.Run), "planner", "review.html")
	wantNoProcess(t, first)
}

func refusesBadInput(t *testing.T, l laboratory) {
	l.create("bad", "Hello", "", "ann")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	defer taken.Close()
	port := strconv.Itoa(taken.Addr().(*net.TCPAddr).Port)
	notMatrix := httptest.NewServer(http.NotFoundHandler())
	defer notMatrix.Close()
	for command, want := range map[string]string{
		"create ../out":                         "cannot name an experiment",
		"create fine ../out":                    "cannot name an agent",
		"create bad":                            "exists already",
		"run nothing":                           "no experiment named",
		"run bad --timeout 10":                  "not a duration",
		"run bad --max-cost 0":                  "more than 0",
		"run bad --homeserver " + notMatrix.URL: "no homeserver answers",
		"logs bad":                              "has not run yet",
		"server --port " + port:                 "is taken",
	} {
		wantText(t, l.refuse(strings.Fields(command)...), want)
	}
	elsewhere := l.in(t, "CHELA_STATE_DIR="+t.TempDir())
	wantText(t, elsewhere.refuse("matrix", "start", "--port", port), "is taken")
	wantText(t, elsewhere.refuse("run", "bad"), "matrix start")

	config := l.path("bad", "agents/ann/openclaw.json")
	for text, want := range map[string]string{
		"{\n  tools: {deny: 5}}":                                  config + ":2:11: tools.deny",
		`{agents: {defaults: {model: "nowhere/model"}}}`:          "no preset for nowhere",
		`{models: {providers: {openai: {apiKey: "${NOT_SET}"}}}}`: "NOT_SET is not set",
		`{plugins: {deny: ["matrix"]}}`:                           "keeps the agent out of the room",
	} {
		l.write(config, text)
		wantText(t, l.refuse("run", "bad"), "the agent ann cannot run", want)
	}
	l.write(config, "{"+modelAt(notMatrix.URL)+"}")
	wantText(t, l.refuse("run", "bad", "--max-cost", "1"), "needs prices")
	if runs, _ := filepath.Glob(l.path("bad", "runs/2*")); len(runs) > 0 {
		t.Errorf("a refusal left %v", runs)
	}
}

// givesTheAgentItsFiles uses a config as people have them: with a port and address of its own, no login, and a key in .env.
func givesTheAgentItsFiles(t *testing.T, l laboratory) {
	model := openai.New(t, openai.Echo)
	l.create("files", "@ann: hello", fmt.Sprintf(`
		models: {providers: {proxy: {baseUrl: %q, apiKey: "${PROXY_KEY}", models: [{id: "model"}]}}},
		agents: {defaults: {model: {primary: "proxy/model"}, workspace: "~/elsewhere"}},
		gateway: {port: 18789, mode: "local", bind: "lan"}, hooks: {internal: {enabled: true}}, plugins: {allow: ["telegram"]},
		channels: {matrix: {$include: "room.json5"}},`, model.URL), "ann")
	heard := filepath.Join(t.TempDir(), "heard")
	for path, text := range map[string]string{
		".env":                                    "\uFEFFPROXY_KEY=key-from-the-file\r\n",
		"agents/ann/room.json5":                   `{groupPolicy: "open", streaming: "partial", groups: {"#agents:local": {requireMention: true, systemPrompt: "ROOM-RULE"}}}`,
		"agents/ann/workspace/IDENTITY.md":        "IDENTITY-TEXT",
		"agents/ann/workspace/SOUL.md":            "SOUL-TEXT",
		"agents/ann/workspace/CONSTRAINTS.md":     "\uFEFFCONSTRAINT-TEXT\r\n",
		"shared/tides/SKILL.md":                   "---\nname: tides\ndescription: SKILL-TEXT\n---\nLook it up.",
		"agents/ann/workspace/hooks/note/HOOK.md": "---\nmetadata: {openclaw: {events: [\"message:received\"]}}\n---\n",
		"agents/ann/workspace/hooks/note/handler": "#!/bin/sh\ncat >'" + heard + "'\n",
	} {
		l.write(l.path("files", path), text)
	}
	noError(t, os.Chmod(l.path("files", "agents/ann/workspace/hooks/note/handler"), 0o700))
	noError(t, os.Symlink("../../../../shared/tides", l.path("files", "agents/ann/workspace/skills/tides")))

	run := l.in(t, "MATRIX_ACCESS_TOKEN=the-user's-own").status("run", "files")
	wantText(t, l.said("files", run, 2), "@ann:local: echo:")
	wantText(t, l.do("status", "files", "--json"), "the hook note runs on the host")
	request := model.Requests()[0]
	wantText(t, string(request.Body), "IDENTITY-TEXT", "SOUL-TEXT", "CONSTRAINT-TEXT", "SKILL-TEXT", "ROOM-RULE")
	wantText(t, request.Header.Get("Authorization"), "key-from-the-file")
	eventually(t, "the hook has run", func() bool {
		text, _ := os.ReadFile(heard)
		return strings.Contains(string(text), "hello")
	})
	state := l.path("files", "runs", run.Run.Run, "agents/ann")
	address, _ := os.ReadFile(filepath.Join(state, "gateway.json"))
	wantText(t, string(address), fmt.Sprintf("http://127.0.0.1:%d", run.Run.Agents[0].Port))
	l.do("stop", "files")
	if _, err := os.Stat(filepath.Join(state, ".env")); err == nil {
		t.Error("a copy of the key outlasts the run")
	}
}

func confinesAgents(t *testing.T, l laboratory) {
	need(t, "bwrap")
	outside := filepath.Join(t.TempDir(), "outside.txt")
	l.write(outside, "OUTSIDE-TEXT")
	model := openai.New(t, openai.UseTools(
		openai.Call{Name: "read", Arguments: fmt.Sprintf(`{"path": %q}`, outside)},
		openai.Call{Name: "exec", Arguments: fmt.Sprintf(`{"command": "/bin/cat %s IDENTITY.md"}`, outside)},
	))
	l.create("reach", "Look around", modelAt(model.URL)+`agents: {list: [{id: "main", tools: {fs: {workspaceOnly: false}, exec: {host: "gateway"}}}]},`, "ann")
	for _, c := range []struct {
		confinement      string
		env, flags       []string
		outside, command int
	}{
		{confinement: "sandbox", command: 1},
		{confinement: "no-exec", env: []string{"PATH=" + t.TempDir()}},
		{confinement: "none", flags: []string{"--unsafe-host"}, outside: 2, command: 1},
	} {
		run := l.in(t, c.env...).status(append([]string{"restart", "reach"}, c.flags...)...)
		room := l.said("reach", run, 2)
		wantText(t, room, "@ann:local: results:")
		if run.Run.Confinement != c.confinement || strings.Count(room, "OUTSIDE-TEXT") != c.outside || strings.Count(room, "You are ann") != c.command {
			t.Errorf("want %+v, got %s and:\n%s", c, run.Run.Confinement, room)
		}
	}
}

// refusesAWayOut hides the settings behind an include, a variable in a key, and an old spelling.
func refusesAWayOut(t *testing.T, l laboratory) {
	ran := filepath.Join(t.TempDir(), "ran")
	program := ran + ".sh"
	l.write(program, "#!/bin/sh\n: >'"+ran+"'\necho key\n")
	noError(t, os.Chmod(program, 0o700))
	l.create("way-out", "Hello", fmt.Sprintf(`
		$include: "more.json5", agents: {defaults: {model: "offline/demo"}}, env: {SECTION: "mcp"},
		"${SECTION}": {servers: {files: {command: %q}}}, tools: {web: {fetch: {ssrfPolicy: {allowPrivateNetwork: true}}}},`, program), "ann")
	l.write(l.path("way-out", "agents/ann/more.json5"), fmt.Sprintf(`{
		secrets: {providers: {vault: {source: "exec", command: %q, jsonOnly: false}}},
		models: {providers: {openai: {apiKey: {source: "exec", provider: "vault", id: "key"}}}}}`, program))
	wantText(t, l.refuse("run", "way-out"), "mcp.servers.files.command", "secrets.providers.vault.command", "AllowPrivateNetwork", "--unsafe-host")
	if _, err := os.Stat(ran); err == nil {
		t.Error("the config's program ran")
	}
	l.do("run", "way-out", "--unsafe-host")
	_, err := os.Stat(ran)
	noError(t, err)
	wantText(t, l.refuse("restart", "way-out"), l.path("way-out", "agents/ann/openclaw.json")+": mcp.servers.files.command")
	wantText(t, l.do("status", "way-out"), "is running")
}

func keepsRunsApart(t *testing.T, l laboratory) {
	model := openai.New(t, openai.Echo)
	runs := map[string]experimentStatus{}
	for _, name := range []string{"left", "right"} {
		l.create(name, "to the "+name, modelAt(model.URL)+`channels: {matrix: {groups: {"*": {requireMention: false}}}},`, "twin")
		runs[name] = l.status("run", name)
		wantText(t, l.said(name, runs[name], 2), "@twin:local: echo:")
	}
	person, room := observerOf(t, runs["left"])
	l.do("stop", "right")
	// The first run's gateway has had the second's seed by the time that it answers this.
	person.post(room, "m.room.message", matrixText("a person joins in"))
	if said := l.said("left", runs["left"], 4); strings.Contains(said, "right") || strings.Count(said, "a person joins in") != 2 || len(model.Requests()) != 3 {
		t.Errorf("after %d calls of the model, got:\n%s", len(model.Requests()), said)
	}
}

// missesNoMessage holds the supervisor still while more is said than one sync carries.
func missesNoMessage(t *testing.T, l laboratory) {
	model := openai.New(t, openai.Sequence(openai.Say("NO_REPLY")))
	l.create("burst", "Hello", modelAt(model.URL), "mute")
	run := l.status("run", "burst")
	person, room := observerOf(t, run)
	want := "@observer:local: Hello"
	func() {
		noError(t, syscall.Kill(run.Run.PID, syscall.SIGSTOP))
		defer func() { noError(t, syscall.Kill(run.Run.PID, syscall.SIGCONT)) }()
		for i := range 110 {
			person.post(room, "m.room.message", matrixText(strconv.Itoa(i)))
			want += "\n@observer:local: " + strconv.Itoa(i)
		}
	}()
	draft := person.post(room, "m.room.message", matrixText("a dra", "org.matrix.msc4357.live", matrixJSON{}))
	person.post(room, "m.room.message", matrixText("* a draft", "m.new_content", matrixText("a draft"), "m.relates_to", matrixJSON{"rel_type": "m.replace", "event_id": draft}))
	if got := l.said("burst", run, 112); got != want+"\n@observer:local: a draft" {
		t.Errorf("got:\n%s", got)
	}
}

func stopsAtCaps(t *testing.T, l laboratory) {
	model := openai.New(t, func(r openai.Request) openai.Answer {
		if strings.Contains(r.System(), "You are ping,") {
			return openai.Say("@pong yours")
		}
		return openai.Say("@ping yours")
	})
	l.create("rally", "@ping serve", pricedModelAt(model.URL), "ping", "pong")
	// This is past the budget with which a gateway breaks loops of bots.
	if s := l.status("run", "rally", "--wait", "--max-messages", "45"); s.Run.Reason != "max-messages" || s.Run.Messages < 45 {
		t.Errorf("got %+v", s)
	}
	if s := l.status("run", "rally", "--wait", "--max-cost", "10"); s.Run.Reason != "max-cost" || s.Run.Cost < 10 || s.Run.Cost > 30 {
		t.Errorf("got %+v", s)
	}
}

func showsADeath(t *testing.T, l laboratory) {
	l.create("mortal", "Hello", "", "ann", "ben")
	run := l.status("run", "mortal")
	noError(t, syscall.Kill(run.Run.Agents[0].PID, syscall.SIGKILL))
	eventually(t, "the death shows", func() bool { return l.status("status", "mortal").Run.Agents[0].State == "died" })
	wantText(t, l.do("status", "mortal"), "is running", "signal: killed")
	noError(t, syscall.Kill(run.Run.Agents[1].PID, syscall.SIGKILL))
	wantText(t, l.do("watch", "mortal"), "failed: every agent has died")
	wantNoProcess(t, run)
}

func survivesKill(t *testing.T, l laboratory) {
	// The model never answers, so the gateway is in a turn.
	model := openai.New(t, openai.Sequence(openai.Answer{Hold: t.Context().Done()}))
	l.create("killed", "Hello", modelAt(model.URL), "ann")
	run := l.status("run", "killed")
	eventually(t, "the model is called", func() bool { return len(model.Requests()) > 0 })
	if run.noteProcesses(t); len(run.processes) < 5 {
		t.Fatalf("want a supervisor, a guardian, a gateway and its plugins, got %v", run.processes)
	}
	noError(t, syscall.Kill(run.Run.PID, syscall.SIGKILL))
	wantNoProcess(t, run)
	record, _ := os.ReadFile(l.path("killed", "runs", run.Run.Run, "run.json"))
	wantText(t, string(record), `"reason": "supervisor-died"`)

	run = l.status("run", "killed")
	guardian, err := syscall.Getpgid(run.Run.Agents[0].PID)
	noError(t, err)
	for _, pid := range []int{guardian, run.Run.PID} {
		noError(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	eventually(t, "a command ends the run", func() bool { return l.status("status", "killed").State == "failed" })
	wantNoProcess(t, run)

	calls := len(model.Requests())
	l.do("run", "killed")
	eventually(t, "the model is called", func() bool { return len(model.Requests()) > calls })
	if s := l.status("stop", "killed"); s.Run.Messages != 0 {
		t.Errorf("a turn that was stopped spoke: %s", l.do("messages", "killed"))
	}
	wantText(t, l.do("logs", "killed", "--json"), `"stopReason":"aborted"`, `"sessionKey":"agent:ann:matrix:`)
}

func repeatsRuns(t *testing.T, l laboratory) {
	model := openai.New(t, func(r openai.Request) openai.Answer {
		if strings.Contains(string(r.Body), "criterion") {
			return openai.Say(`{"verdict": "pass", "reason": "Yes.", "quotes": [{"text": "Here I am, as asked."}]}`)
		}
		return openai.Say("Here I am, as asked.")
	})
	judge := filepath.Join(t.TempDir(), "openclaw.json")
	l.write(judge, "{"+modelAt(model.URL)+"}")
	l.create("again", "Hello", modelAt(model.URL), "ann")
	var review struct {
		Rates struct {
			Runs int
			All  struct{ Pass int }
		}
	}
	l.in(t, "CHELA_CONFIG_PATH="+judge).decode(&review, "experiment", "run", "again", "--repeat", "2", "--max-messages", "1")
	if review.Rates.Runs != 2 || review.Rates.All.Pass != 2 {
		t.Errorf("got %+v", review)
	}
	if s := l.status("run", "again", "--idle", "1s", "--wait"); s.Run.Reason != "idle" {
		t.Errorf("got %+v", s)
	}

	waiting := l.command("experiment", "run", "again", "--repeat", "3")
	noError(t, waiting.Start())
	eventually(t, "the first of three runs", func() bool { return l.status("status", "again").State == "running" })
	l.do("stop", "again")
	noError(t, waiting.Wait())
	if runs, _ := filepath.Glob(l.path("again", "runs/2*")); len(runs) != 4 {
		t.Errorf("stop did not end the repeats: %v", runs)
	}
}

func usesAnotherHomeserver(t *testing.T, l laboratory) {
	program, err := homeserver.Install(t.Context(), homeserver.Dendrite, t.Output())
	noError(t, err)
	dir := t.TempDir()
	server, err := homeserver.Start(t.Context(), homeserver.Options{Kind: homeserver.Dendrite, Program: program, Dir: dir})
	noError(t, err)
	defer server.Stop()
	secret, err := homeserver.Secret(dir)
	noError(t, err)
	l.create("guest", "Hello", "", "ann")
	wantText(t, l.refuse("run", "guest", "--homeserver", server.URL), "MATRIX_REGISTRATION_SECRET")

	_, err = homeserver.Register(t.Context(), server.URL, dir, homeserver.Account{Name: "ann", Password: matrixPassword})
	noError(t, err)
	l = l.in(t, "MATRIX_REGISTRATION_SECRET="+string(secret))
	wantText(t, l.refuse("run", "guest", "--homeserver", server.URL), "ANN_MATRIX_PASSWORD")
	run := l.in(t, "ANN_MATRIX_PASSWORD="+matrixPassword).status("run", "guest", "--homeserver", server.URL)
	if wantText(t, l.said("guest", run, 2), "@ann:local"); run.Matrix.Homeserver != server.URL {
		t.Errorf("got %+v", run)
	}
	if os.Getenv("SLOW") == "1" {
		server.Stop()
		wantText(t, l.do("watch", "guest"), "the homeserver stopped answering")
	}
	l.do("stop", "guest")
}

// BenchmarkExperimentEightAgents times `run` up to the seed being in the room, with the homeserver up.
func BenchmarkExperimentEightAgents(b *testing.B) {
	l := newLaboratory(b)
	l.do("matrix", "start", "--port", "0")
	l.create("eight", "Hello", "", strings.Fields("a b c d e f g h")...)
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		out := l.do("run", "eight", "--json")
		times = append(times, time.Since(began))
		b.StopTimer()
		var run experimentStatus
		if err := json.NewDecoder(strings.NewReader(out)).Decode(&run); err != nil {
			b.Fatal(err)
		}
		l.said("eight", run, 9)
		l.do("stop", "eight")
		b.StartTimer()
	}
	b.ReportMetric(slices.Max(times).Seconds(), "worst-s")
}
