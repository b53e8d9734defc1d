//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chela/chela/tools/internal/homeserver"
)

// laboratory is a home in which `chela experiment` runs.
type laboratory struct{ *home }

// newLaboratory stops, when the test ends, the homeserver and whatever runs on it.
func newLaboratory(t testing.TB) laboratory {
	program, err := homeserver.Install(t.Context(), homeserver.Dendrite, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	l := laboratory{newHome(t)}
	l.Env = []string{"XDG_CACHE_HOME=" + filepath.Dir(filepath.Dir(filepath.Dir(program)))}
	t.Cleanup(func() { l.do("matrix", "stop") })
	return l
}

// in returns the laboratory for a subtest, with more variables.
func (l laboratory) in(t testing.TB, env ...string) laboratory {
	return laboratory{&home{t: t, Dir: l.Dir, State: l.State, Env: slices.Concat(l.Env, env)}}
}

func (l laboratory) do(args ...string) string {
	l.t.Helper()
	return l.chela(append([]string{"experiment"}, args...)...)
}

// refuse returns what a command that must fail has printed.
func (l laboratory) refuse(args ...string) string {
	l.t.Helper()
	out, err := l.try(append([]string{"experiment"}, args...)...)
	if err == nil {
		l.t.Fatalf("chela experiment %s succeeded:\n%s", strings.Join(args, " "), out)
	}
	return out
}

func (l laboratory) path(parts ...string) string {
	return filepath.Join(append([]string{l.Dir, "experiments"}, parts...)...)
}

// create makes an experiment with a seed. Its agents get these JSON5 sections as their config, if there are any.
func (l laboratory) create(name, seed, sections string, agents ...string) {
	l.t.Helper()
	l.do(append([]string{"create", name}, agents...)...)
	l.t.Cleanup(func() { l.do("stop", name) })
	definition, _ := json.Marshal(map[string]any{"name": name, "seed": seed, "acceptance_criteria": []string{"Somebody answers."}})
	l.write(l.path(name, "experiment.json"), string(definition))
	for _, agent := range agents {
		if sections != "" {
			l.write(l.path(name, "agents", agent, "openclaw.json"), "{"+sections+"}")
		}
	}
}

type experimentStatus struct {
	State            string
	Running          bool
	RemainingSeconds int
	Run              struct {
		Run, Reason, Error, Room, Confinement string
		PID, Messages                         int
		Cost                                  float64
		Agents                                []struct {
			Name, State, Error string
			PID, Port          int
		}
	}
	Matrix struct{ Homeserver, Username, Password, Room string }

	processes []int
}

type roomMessage struct {
	Sender, Body string
	Timestamp    int64
}

// status decodes what status, run, restart or stop prints.
func (l laboratory) status(args ...string) (s experimentStatus) {
	l.t.Helper()
	l.decode(&s, append([]string{"experiment"}, args...)...)
	if s.Running {
		s.noteProcesses(l.t)
	}
	return s
}

// said waits until a run's room has this many messages, and returns them as "sender: body" lines.
func (l laboratory) said(name string, s experimentStatus, count int) string {
	l.t.Helper()
	var lines []string
	eventually(l.t, fmt.Sprintf("the room of %s has %d messages", name, count), func() bool {
		text, _ := os.ReadFile(l.path(name, "runs", s.Run.Run, "messages.jsonl"))
		lines = nil
		for line := range strings.Lines(string(text)) {
			if m := (roomMessage{}); json.Unmarshal([]byte(line), &m) == nil {
				lines = append(lines, m.Sender+": "+m.Body)
			}
		}
		return len(lines) >= count
	})
	return strings.Join(lines, "\n")
}

// noteProcesses adds those in the supervisor's session, and all below them.
func (s *experimentStatus) noteProcesses(t testing.TB) {
	find := func(by, pid string) []string {
		out, _ := exec.Command(need(t, "pgrep"), by, pid).Output()
		return strings.Fields(string(out))
	}
	for pids := find("-s", strconv.Itoa(s.Run.PID)); len(pids) > 0; pids = find("-P", strings.Join(pids, ",")) {
		for _, text := range pids {
			if pid, _ := strconv.Atoi(text); !slices.Contains(s.processes, pid) {
				s.processes = append(s.processes, pid)
			}
		}
	}
}

func wantNoProcess(t testing.TB, s experimentStatus) {
	t.Helper()
	eventually(t, "no process of the run is left", func() bool {
		s.noteProcesses(t)
		return !slices.ContainsFunc(s.processes, func(pid int) bool { return !processGone(pid) })
	})
}

// observerOf signs in as `run` says to, and returns the room's id.
func observerOf(t *testing.T, s experimentStatus) (person matrixUser, room string) {
	t.Helper()
	person = matrixUser{Client: homeserver.Client{URL: s.Matrix.Homeserver}, t: t}
	noError(t, person.Call(t.Context(), http.MethodPost, matrixAPI+"/login", matrixJSON{
		"type": "m.login.password", "identifier": matrixJSON{"type": "m.id.user", "user": s.Matrix.Username}, "password": s.Matrix.Password,
	}, &person.Client))
	return person, person.call(http.MethodGet, "/directory/room/"+url.PathEscape(s.Matrix.Room), nil)["room_id"].(string)
}

// pricedModelAt is modelAt with a price of a dollar for a thousand tokens.
func pricedModelAt(baseURL string) string {
	return fmt.Sprintf(`models: {providers: {test: {baseUrl: %q, models: [{id: "model", cost: {input: 1000, output: 1000}}]}}},`, baseURL)
}
