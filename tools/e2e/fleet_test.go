//go:build e2e

package e2e

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/chela/chela/plugins/fleet/local"
	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/client"
)

// The stages share one fleet, and each leaves it as the next expects.
func TestFleet(t *testing.T) {
	t.Parallel()
	f := startFleetRig(t)
	for _, stage := range []func(){f.checkJoining, f.checkPolicy, f.checkGrants, f.checkReports, f.checkKills, f.checkCopies, f.checkRewrites, f.checkEndings} {
		stage()
	}
}

const (
	fleetBlocksReads = `rules: [{id: no-notes, when: 'tool == "read" && args.path endsWith ".txt"', action: block, reason: notes are private}]`
	fleetBlocksLs    = `rules: [{id: no-ls, when: 'tool == "ls"', action: block}]`
)

func (f *fleetRig) checkJoining() {
	t, m := f.t, f.members[0]
	for _, m := range f.members {
		m.wantRead()
	}
	m.awaitStatus("is well", func(s local.Status) bool { return len(s.Problems) == 0 })
	wantText(t, m.chela("fleet", "status"), "edge-0", "env=prod", "none published")
	token := f.invite("spare", "env=test")
	out, _ := m.try("fleet", "join", f.replicas[0].URL, token)
	wantText(t, out, "chela fleet leave")

	// A host that has no config yet joins, and its token is then spent.
	first, second := newHome(t), newHome(t)
	wantText(t, first.chela("fleet", "join", f.replicas[0].URL, token), "Joined as spare", "once the gateway starts")
	first.chela("config", "validate")
	out, _ = second.try("fleet", "join", f.replicas[1].URL, token)
	wantText(t, out, "has not joined", "token")
	out, _ = second.try("fleet", "status")
	wantText(t, out, "in no fleet")

	// With no gateway running, the one inside the command fetches the policy before its first call.
	first.write("note.txt", "hello")
	wantText(t, first.chela("agent", "-m", "read note.txt"), "hello")
	// The fleet's is a base plugin, so it still runs and has its secret.
	first.chela("config", "set", "plugins.enabled", "false")
	wantText(t, first.chela("agent", "-m", "read note.txt"), "hello")

	// The agent cannot read the gateway's secret, nor edit or command its way out.
	wantText(t, m.ask("read "+filepath.Join(m.State, "fleet.secret")), "no tool may touch")
	wantText(t, m.ask(`gateway {"action": "config.patch", "raw": "{plugins: {deny: ['fleet']}}"}`), "only the operator")
	request, _ := m.answer("exec chela fleet leave", client.Deny)
	if slices.Contains(request.Decisions, client.AllowAlways) {
		t.Errorf("leaving could be granted: %+v", request)
	}
}

// answer runs a turn that needs one approval, and returns the request and the reply.
func (m fleetMember) answer(text string, decision client.Decision, meanwhile ...func()) (client.Approval, string) {
	m.t.Helper()
	ctx := m.t.Context()
	approver, err := client.Dial(ctx, m.URL, client.Options{Secret: gatewayToken, Scopes: []string{"operator.admin", "operator.approvals"}})
	if err != nil {
		m.t.Fatal(err)
	}
	defer approver.Close()
	replied := make(chan string, 1)
	go func() {
		reply, err := approver.Ask(ctx, client.Message{Text: text})
		replied <- fmt.Sprint(reply.Text, err)
	}()
	var pending []client.Approval
	eventually(m.t, m.name+" asks about "+text, func() bool {
		pending, _ = approver.Approvals(ctx)
		return len(pending) > 0 || len(replied) > 0
	})
	if len(pending) == 0 {
		m.t.Fatalf("%s needed no approval: %s", text, <-replied)
	}
	for _, do := range meanwhile {
		do()
	}
	if err := approver.Resolve(ctx, pending[0].ID, decision, 0); err != nil {
		if err := approver.Resolve(ctx, pending[0].ID, client.Deny, 0); err != nil {
			m.t.Fatal(err)
		}
		<-replied
		return pending[0], err.Error()
	}
	return pending[0], <-replied
}

func (f *fleetRig) checkPolicy() {
	t, prod, test := f.t, f.members[0], f.members[2]
	started := time.Now()
	f.apply(fleetBlocksReads)
	for _, m := range f.members {
		m.awaitRead("notes are private")
	}
	t.Logf("a new rule blocked a call on every gateway after %s", time.Since(started))

	f.apply(`rules: [{id: ask, when: 'labels.env == "prod" && tool == "write" && channel == "webchat" && owner', action: requireApproval}]`)
	for _, m := range f.members {
		m.awaitRead("hello")
	}
	wantText(t, test.ask("write a.txt hi"), "`write` returned")
	_, reply := prod.answer("write a.txt hi", client.AllowAlways)
	wantText(t, reply, "not on offer")
	request, reply := prod.answer("write a.txt hi", client.AllowOnce)
	wantText(t, request.Description+reply, `fleet rule "ask" of policy 2`, "`write` returned")

	f.admin.chela("fleet", "gateways", "label", test.name, "env=prod")
	test.awaitStatus("has its new label", func(s local.Status) bool { return s.Labels["env"] == "prod" })
	_, reply = test.answer("write a.txt hi", client.Deny)
	wantText(t, reply, "denied")
}

func (f *fleetRig) checkGrants() {
	m := f.members[1]
	var list struct{ Items []wire.Grant }
	awaitGrants := func(what string, holds func() bool) {
		f.t.Helper()
		eventually(f.t, what, func() bool {
			list.Items = nil
			f.admin.decode(&list, "fleet", "grants", "list")
			return holds()
		})
	}
	m.answer("exec mkdir -p made", client.AllowAlways)
	wantText(f.t, m.ask("exec mkdir -p made"), "`exec` returned")
	awaitGrants("the server knows of the grant and its uses", func() bool { return len(list.Items) == 1 && list.Items[0].Uses == 2 })
	grant := list.Items[0]
	wantText(f.t, grant.Request+grant.GrantedBy, "mkdir -p made", "webchat:operator")

	f.admin.chela("fleet", "grants", "expire", "--gateway", m.name, "--at", "1h", grant.ID)
	awaitGrants("the grant has an end", func() bool { return !list.Items[0].ExpiresAt.IsZero() })
	wantText(f.t, m.chela("approvals", "grants", "list"), "expires 20")
	f.admin.chela("fleet", "grants", "revoke", "--gateway", m.name, grant.ID)
	awaitGrants("the grant is gone", func() bool { return len(list.Items) == 0 })
	m.answer("exec mkdir -p made", client.Deny)
	changes := m.chela("ledger", "query", "--kind", "grant", "--json")
	if wantText(f.t, changes, `"by":"plugin:fleet"`, "ordered in the fleet by", `"revoked"`); strings.Count(changes, "shortened to") != 1 {
		f.t.Errorf("the grant's history is:\n%s", changes)
	}
}

func (f *fleetRig) checkReports() {
	m := f.members[2]
	m.chela("config", "set", "tools.exec.security", "full")
	var shown struct{ Report wire.Report }
	eventually(f.t, "the server knows of the edit", func() bool {
		f.admin.decode(&shown, "fleet", "gateways", "show", m.name)
		return shown.Report.Settings["tools.exec.security"] == `"full"`
	})
	report := fmt.Sprintf("%+v", shown.Report)
	wantText(f.t, report, "ID:fleet", "Origin:bundled", "tools.exec.security_full_configured")
	if shown.Report.Version == "" || strings.Contains(report, gatewayToken) {
		f.t.Errorf("the report is %s", report)
	}
}

func (f *fleetRig) checkKills() {
	t, m := f.t, f.members[0]
	// Two of the gateways are on this replica, and must move to the other.
	f.under(f.replicas[1].kill)
	f.apply(fleetBlocksReads)
	for _, m := range f.members {
		m.awaitRead("notes are private")
	}
	f.replicas[1].start()
	f.apply(fleetBlocksLs)
	for _, m := range f.members {
		m.awaitRead("hello")
	}

	// With no database, a gateway that is killed comes back with its policy, and works.
	f.under(f.database.Kill)
	f.under(m.kill)
	m.start()
	m.wantRead()
	wantText(t, m.ask("ls"), "no-ls")
	pruned := f.members[1]
	whole := pruned.chela("ledger", "export")
	wantText(t, pruned.chela("ledger", "prune", "--before", "2200-01-01"), "plugin fleet has not dealt with")
	kept := pruned.chela("ledger", "export")
	if err := f.database.Restart(); err != nil {
		t.Fatal(err)
	}
	f.awaitCopy(m)
	f.under(m.kill)
	m.start()
	m.wantRead()

	for _, m := range []fleetMember{m, f.members[2]} {
		t.Logf("%s and the server hold the same %d entries", m.name, strings.Count(f.awaitCopy(m), "\n"))
	}
	// The server has what the gateway pruned, and all that it had not been sent by then.
	var copied string
	eventually(t, "the server has the pruned ledger", func() bool {
		lines := pruned.chela("ledger", "export")
		copied = f.admin.chela("fleet", "ledger", "export", "--gateway", pruned.name, "--format", "chain")
		return strings.HasSuffix(copied, lines)
	})
	if !strings.HasPrefix(copied, whole) || strings.HasPrefix(kept, `{"seq":1,`) {
		t.Errorf("the ledger was:\n%s\nThen it was pruned to:\n%s\nThe server has:\n%s", whole, kept, copied)
	}
	path := filepath.Join(f.admin.Dir, "copy.jsonl")
	f.admin.write(path, copied)
	f.admin.chela("ledger", "verify", path, "--key", strings.TrimSpace(pruned.chela("ledger", "key")))
	if alerts := slices.DeleteFunc(f.alerts(), func(a fleetAlert) bool { return a.Kind == "silence" }); len(alerts) > 0 {
		t.Fatalf("outages raised %+v", alerts)
	}
}

// checkCopies takes a gateway's copy of the policy from it, in each way that could pass for an accident.
func (f *fleetRig) checkCopies() {
	t, m := f.t, f.members[2]
	archive := filepath.Join(m.Dir, "backup.tar.gz")
	m.chela("backup", "--output", archive)
	f.apply(fleetBlocksReads)
	m.awaitRead("notes are private")
	for _, r := range f.replicas {
		r.kill()
	}
	// The backup has the policy that allowed reading.
	m.stop()
	m.chela("restore", "--yes", archive)
	m.start()
	_, answer := m.readNote()
	wantText(t, answer, "no copy of the fleet's policy")

	m.stop()
	m.write(filepath.Join(m.State, "plugins", "data", wire.PluginID, "cache.json"), `{"member":`)
	m.start()
	_, answer = m.readNote()
	wantText(t, answer, "no copy of the fleet's policy")
	eventually(t, "the log says why", func() bool { return strings.Contains(m.Log(), "cache.json is damaged") })

	for _, r := range f.replicas {
		r.start()
	}
	m.awaitRead("notes are private")
	f.awaitCopy(m)
	if alerts := slices.DeleteFunc(f.alerts(), func(a fleetAlert) bool { return a.Kind == "silence" }); len(alerts) > 0 {
		t.Fatalf("a restore raised %+v", alerts)
	}
	f.apply(fleetBlocksLs)
	for _, m := range f.members {
		m.awaitStatus("has the last policy", func(s local.Status) bool { return s.PolicyVersion == 6 })
	}
}

// edit changes the database of a gateway, while that is stopped.
func (m fleetMember) edit(statement string) {
	m.t.Helper()
	m.stop()
	db, err := sql.Open("sqlite", filepath.Join(m.State, "state", "chela.db"))
	if err != nil {
		m.t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.ExecContext(m.t.Context(), statement); err != nil {
		m.t.Fatal(err)
	}
}

func (f *fleetRig) checkRewrites() {
	// The end of one ledger is cut off, and the gateway signs another in its place, which verifies.
	m := f.members[0]
	wantText(f.t, m.ask("read evidence.txt"), "evidence.txt")
	f.awaitCopy(m)
	m.edit(`DELETE FROM ledger WHERE seq >= (SELECT min(seq) FROM ledger WHERE line LIKE '%evidence.txt%')`)
	m.chela("config", "set", "plugins.entries.fleet.enabled", "false")
	m.start()
	for range 5 {
		m.wantRead()
	}
	m.chela("ledger", "verify")
	m.chela("config", "set", "plugins.entries.fleet.enabled", "true")
	f.awaitAlert(m, "fork")
	// The server keeps what was removed, and goes on recording.
	m.ask("read later.txt")
	eventually(f.t, "the server has both histories", func() bool {
		all := f.admin.chela("fleet", "ledger", "export", "--gateway", m.name)
		return strings.Contains(all, "evidence.txt") && strings.Contains(all, "later.txt")
	})

	// In another an old entry is changed, and the head is left as it was.
	m = f.members[2]
	m.edit(`UPDATE ledger SET line = replace(line, 'note.txt', 'nice.txt') WHERE seq = 1`)
	m.start()
	f.awaitAlert(m, "damage")
}

func (f *fleetRig) checkEndings() {
	t, revoked, leaver := f.t, f.members[2], f.members[1]
	// A command that was waiting for its approval does not outlast the revocation.
	revoked.chela("config", "set", "tools.exec.security", "allowlist")
	_, reply := revoked.answer("exec mkdir late", client.AllowOnce, func() {
		f.admin.chela("fleet", "gateways", "revoke", revoked.name)
		revoked.awaitRead("revoked from its fleet")
	})
	wantText(t, reply, "revoked from its fleet")
	if out, err := revoked.try("fleet", "status"); err == nil || !strings.Contains(out, "all refused") {
		t.Errorf("status gave %v: %s", err, out)
	}

	leaver.ask("read last.txt")
	if out := leaver.chela("fleet", "leave"); out != "This gateway has left its fleet.\n" {
		t.Errorf("leave printed %s", out)
	}
	f.awaitAlert(leaver, "left")
	wantText(t, f.admin.chela("fleet", "ledger", "export", "--gateway", leaver.name), "last.txt")
	wantText(t, leaver.ask("ls"), "note.txt")
	if _, err := os.Stat(filepath.Join(leaver.State, "fleet.secret")); err == nil {
		t.Error("its secret is still there")
	}
	if out := leaver.chela("ledger", "prune", "--before", "2200-01-01"); strings.Contains(out, "fleet") {
		t.Errorf("prune printed %s", out)
	}

	// A revoked gateway can come back with a new token.
	revoked.chela("fleet", "leave")
	wantText(t, revoked.chela("fleet", "join", f.replicas[1].URL, f.invite("edge-again", "env=prod")), "version 6")
	revoked.wantRead()
}

// One operation runs from the start of `policy apply` until all three gateways obey it. Two of them
// are on the other replica.
func BenchmarkFleetPolicyDelivery(b *testing.B) {
	f := startFleetRig(b)
	var slowest time.Duration
	for i := 0; b.Loop(); i++ {
		started, reason := time.Now(), fmt.Sprintf("round %d.", i)
		f.apply(strings.Replace(fleetBlocksReads, "notes are private", reason, 1))
		for _, m := range f.members {
			m.awaitRead(reason)
		}
		slowest = max(slowest, time.Since(started))
	}
	b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
}
