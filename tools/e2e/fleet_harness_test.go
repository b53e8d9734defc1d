//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chela/chela/plugins/fleet/local"
	"github.com/chela/chela/tools/internal/postgres"
)

// fleetRig is two replicas of the server on one PostgreSQL, and three gateways that have joined.
type fleetRig struct {
	t        testing.TB
	database *postgres.Server
	// admin is the home of the first replica, to which the commands run there go.
	admin    *home
	replicas [2]*fleetReplica
	members  []fleetMember
}

type fleetMember struct {
	*home
	name string
}

type fleetReplica struct {
	rig  *fleetRig
	host *home
	URL  string
	cmd  *exec.Cmd
	log  lockedBuffer
}

const fleetMemberConfig = `tools: {exec: {security: "allowlist", ask: "on-miss", allowlist: ["chela *"]}},`

func startFleetRig(t testing.TB) *fleetRig {
	f := &fleetRig{t: t, database: postgres.ForTest(t), admin: newHome(t)}
	for i := range f.replicas {
		r := &fleetReplica{rig: f, host: []*home{f.admin, newHome(t)}[i], URL: "https://127.0.0.1:0"}
		f.replicas[i] = r
		t.Cleanup(func() {
			if r.kill(); t.Failed() {
				t.Logf("the log of replica %d:\n%s", i, r.log.String())
			}
		})
		r.start()
	}
	a, b := f.replicas[0].URL, f.replicas[1].URL
	for i, servers := range []string{b + "," + a, a + "," + b, b + "," + a} {
		m := fleetMember{newHome(t), fmt.Sprint("edge-", i)}
		m.Env = []string{"PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin"}
		m.configure(fleetMemberConfig)
		m.write("note.txt", "hello")
		if i > 0 {
			m.start()
		}
		token := f.invite(m.name, []string{"env=prod", "env=prod", "env=test"}[i])
		if wantText(t, m.chela("fleet", "join", servers, token), "Joined as "+m.name); i == 0 {
			m.start()
		}
		f.members = append(f.members, m)
	}
	return f
}

// start runs the replica, on the port that it had before.
func (r *fleetReplica) start() {
	t := r.rig.t
	t.Helper()
	address, _ := url.Parse(r.URL)
	r.cmd = r.host.command("fleet", "serve", "--json", "--listen", address.Host, "--database", r.rig.database.URL())
	r.cmd.Stderr = &r.log
	out, err := r.cmd.StdoutPipe()
	if err == nil {
		err = r.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var listening struct{ URL string }
	if line, err := bufio.NewReader(out).ReadBytes('\n'); err != nil || json.Unmarshal(line, &listening) != nil {
		t.Fatalf("the replica printed %q: %v", line, err)
	}
	r.URL = listening.URL
}

func (r *fleetReplica) kill() {
	if r.cmd != nil && r.cmd.Process != nil {
		_ = r.cmd.Process.Kill()
		_ = r.cmd.Wait()
	}
}

func (f *fleetRig) invite(name, label string) string {
	f.t.Helper()
	var invite struct{ Token string }
	f.admin.decode(&invite, "fleet", "invite", "--name", name, "--label", label)
	return invite.Token
}

func (f *fleetRig) apply(policy string) {
	f.t.Helper()
	path := filepath.Join(f.admin.Dir, "policy.yaml")
	f.admin.write(path, policy)
	f.admin.chela("fleet", "policy", "apply", path)
}

// awaitAlert waits for an alert about a gateway, of one of these kinds.
func (f *fleetRig) awaitAlert(m fleetMember, kinds ...string) {
	f.t.Helper()
	eventually(f.t, fmt.Sprint(m.name, " has an alert of ", kinds), func() bool {
		return slices.ContainsFunc(f.alerts(), func(a fleetAlert) bool { return a.Gateway == m.name && slices.Contains(kinds, a.Kind) })
	})
}

type fleetAlert struct{ Gateway, Kind, Message string }

func (f *fleetRig) alerts() []fleetAlert {
	f.t.Helper()
	var alerts struct{ Items []fleetAlert }
	f.admin.decode(&alerts, "fleet", "alerts")
	return alerts.Items
}

// awaitCopy waits until the server has exactly the lines of a gateway's ledger, and returns them.
func (f *fleetRig) awaitCopy(m fleetMember) (lines string) {
	f.t.Helper()
	eventually(f.t, "the server has the ledger of "+m.name, func() bool {
		lines = m.chela("ledger", "export")
		copied, err := f.admin.try("fleet", "ledger", "export", "--gateway", m.name, "--format", "chain")
		return err == nil && copied == lines
	})
	return lines
}

// under makes every gateway take calls before, during and after a mishap.
func (f *fleetRig) under(mishap func()) {
	var callers, warm sync.WaitGroup
	over := make(chan struct{})
	warm.Add(len(f.members))
	for _, m := range f.members {
		caller := &home{t: f.t, URL: m.URL}
		callers.Go(func() {
			caller.readNote()
			warm.Done()
			for after := 0; after < 5; {
				caller.readNote()
				select {
				case <-over:
					after++
				default:
				}
			}
		})
	}
	warm.Wait()
	defer callers.Wait()
	defer close(over)
	mishap()
}

func (h *home) readNote() (int, string) { return h.invoke("read", `{"path": "note.txt"}`) }

// awaitRead waits until reading gives an answer with this text.
func (m fleetMember) awaitRead(text string) {
	m.t.Helper()
	eventually(m.t, fmt.Sprintf("%s answers %q", m.name, text), func() bool {
		_, answer := m.readNote()
		return strings.Contains(answer, text)
	})
}

func (m fleetMember) wantRead() {
	m.t.Helper()
	if status, answer := m.readNote(); status != http.StatusOK {
		m.t.Fatalf("%s: %d %s", m.name, status, answer)
	}
}

func (m fleetMember) awaitStatus(what string, holds func(local.Status) bool) {
	m.t.Helper()
	c := m.dial()
	defer c.Close()
	eventually(m.t, m.name+" "+what, func() bool {
		var status local.Status
		return c.Call(m.t.Context(), local.StatusMethod, nil, &status) == nil && holds(status)
	})
}
