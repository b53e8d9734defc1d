package cli

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/csv"
	"encoding/json"
	"encoding/pem"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/fleettest"
)

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// admin is an operator at a host with a state folder of its own.
type admin struct {
	*testing.T
	dir, url string
}

func newAdmin(t *testing.T) *admin {
	a := &admin{T: t, dir: t.TempDir()}
	t.Setenv("CHELA_STATE_DIR", a.dir)
	for _, name := range []string{"URL", "TOKEN", "DATABASE", "ALERT_WEBHOOK"} {
		t.Setenv("CHELA_FLEET_"+name, "")
	}
	return a
}

func (a *admin) serve(flags ...string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	output, stdout := io.Pipe()
	status := make(chan int)
	go func() {
		code := (&app{stdout: stdout, stderr: a.Output()}).run(ctx, append([]string{"serve", "--listen", "127.0.0.1:0", "--json"}, flags...))
		stdout.Close()
		status <- code
	}()
	stop = sync.OnceFunc(func() {
		if cancel(); <-status != 0 {
			a.Error("serve failed")
		}
	})
	a.Cleanup(stop)
	var ready struct{ URL string }
	if err := json.NewDecoder(output).Decode(&ready); err != nil {
		a.Fatal(err)
	}
	a.url = ready.URL
	return stop
}

// run wants a status, and each text somewhere in the output. It returns standard output.
func (a *admin) run(status int, line string, texts ...string) string {
	a.Helper()
	var stdout, stderr bytes.Buffer
	got := (&app{stdin: strings.NewReader(""), stdout: &stdout, stderr: &stderr}).run(a.Context(), strings.Fields(line))
	all := strings.Join(strings.Fields(stdout.String()+stderr.String()), " ")
	if got != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all, text) }) {
		a.Fatalf("%s: want status %d and %q, got %d and\n%s%s", line, status, texts, got, &stdout, &stderr)
	}
	return stdout.String()
}

func (a *admin) file(name, content string) string {
	path := filepath.Join(a.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		a.Fatal(err)
	}
	return path
}

func (a *admin) join(flags string) *fleettest.Gateway {
	words := strings.Fields(a.run(0, "invite "+flags, "chela fleet join "+a.url))
	g := sure(fleettest.Join(a.Context(), words[4], "", words[3]))
	a.Cleanup(g.Client.Close)
	return g
}

func (a *admin) push(g *fleettest.Gateway, entries ...ledger.Entry) {
	g.Append(entries...)
	if err := g.Push(a.Context()); err != nil {
		a.Fatal(err)
	}
}

func TestFleetAnAdminsDay(t *testing.T) {
	a := newAdmin(t)
	a.run(1, "gateways", "chela fleet login URL")
	a.serve()
	web, db := a.join("--name web --label env=prod"), a.join("--name db")
	a.run(0, "gateways label db env=dev team=data", "[env=dev,team=data]")
	a.run(0, "gateways --label env=prod", "web online env=prod")
	a.push(web, ledger.Entry{Kind: ledger.Allowed, Tool: "exec", Args: []byte(`{"command":"id"}`)}, ledger.Entry{Kind: ledger.Denied, Tool: "\x1b[2Jwipe"})
	a.run(0, "ledger query --kind denied --since 1h", `web 2 denied - - \u{1B}[2Jwipe`)

	const policy = "rules:\n  - id: no-shell\n    when: tool == \"exec\"\n    action: block\n"
	clean, windows := a.file("clean.yaml", policy), strings.ReplaceAll(policy, "\n", "\r\n")
	a.run(1, "policy apply "+a.file("bad.yaml", strings.Replace(policy, "tool ==", "tol ==", 1)), "bad.yaml: line 3")
	a.run(0, "policy test "+clean, "Replayed 2 decisions", "blocked 1 that ran", "no-shell block 1 1")
	a.run(0, "policy apply -m first "+clean, "Published version 1")
	a.run(0, "policy apply "+a.file("bom.yaml", "\ufeff"+windows), "that already")
	a.run(0, "policy apply "+a.file("utf16.yaml", sure(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows))), "that already")
	a.run(1, "policy apply --wait 1ms "+a.file("none.yaml", "rules: []"), "version 2 is published, but not yet in force on db, web")
	for _, g := range []*fleettest.Gateway{web, db} {
		sure(wire.Watch.Call(t.Context(), g.Client, wire.Holding{PolicyVersion: 3}))
	}
	a.run(0, "policy rollback --wait 1m", "version 3 of the policy, which is version 1 again", "in force on 2 gateways")
	if shown := a.run(0, "policy show"); shown != policy {
		t.Errorf("the policy is %q", shown)
	}

	for _, g := range []*fleettest.Gateway{web, db} {
		grant := wire.Grant{ID: "g-1", Tool: "exec", Request: "git push", GrantedBy: "irc:ada", LastUsedAt: time.Now().AddDate(0, 0, -40)}
		sure(wire.PushGrants.Call(t.Context(), g.Client, wire.Grants{Grants: []wire.Grant{grant}}))
		sure(wire.PushReport.Call(t.Context(), g.Client, wire.Report{Version: "v-" + g.Name}))
	}
	a.run(1, "grants revoke g-1", "choose one with --gateway")
	a.run(0, "grants revoke --all --unused-for 60d", "No grant matches")
	a.run(0, "grants revoke --all --unused-for 30d --label env=prod", "Ordered 1 grant revoked")
	a.run(0, "grants expire g-1 --gateway db --at 2099-01-01", "to end by 2099-01-01")
	a.run(0, "grants", "now (ordered by admin) git push", "2099-01-01 00:00:00 (ordered by admin)")

	a.run(0, "baseline apply "+a.file("baseline.yaml", a.run(0, "baseline capture web")), "Published version 1")
	a.run(2, "drift --check", "db default version chela v-web v-db", "1 of 2 gateways")
	a.run(0, "drift --check --gateway web")

	a.run(0, "alerts --check", "No alerts")
	web.Truncate(1)
	a.push(web, ledger.Entry{Kind: ledger.Checkpoint})
	a.run(2, "alerts --check", "web fork open its entry 2 is no longer")
	a.run(0, "ledger query --withdrawn", "denied (withdrawn)")
	a.run(0, "alerts ack 1")
	if _, err := ledger.VerifyFile(strings.NewReader(a.run(0, "ledger export --gateway web --format chain")), ledger.Expect{Keys: []string{web.PublicKey()}}); err != nil {
		t.Errorf("the exported chain does not verify: %v", err)
	}

	a.run(0, "gateways revoke db")
	a.run(0, "overview", "Gateways: 1 (0 silent, 0 without the newest policy, 0 drifted)", "Grants: 1", "Entries: 3")
	a.run(0, "history", "admin gateway.revoke db", "admin ledger.export web", "admin alert.acknowledge web", "admin baseline.apply", "admin grant.revoke web g-1, for exec: git push",
		"admin policy.rollback version 3", "admin gateway.label db", "gateway:web gateway.join", "admin invite.create", "database token.create admin")
}

func TestFleetExportsKeepTextAsText(t *testing.T) {
	a := newAdmin(t)
	a.serve("--plain-http")
	g := a.join("--name web")
	cells := [][2]string{{"=1+1", "'=1+1"}, {" \u200b@SUM(A1)", "' \u200b@SUM(A1)"}, {"-2", "'-2"}, {"\tx", "'\tx"}, {"'quoted", "''quoted"}, {"＋1", "'＋1"}, {"a,\"b\"\n<=c", "a,\"b\"\n<=c"}}
	for _, cell := range cells {
		a.push(g, ledger.Entry{Kind: ledger.Denied, Reason: cell[0]})
	}
	path := filepath.Join(a.dir, "out.csv")
	a.run(0, "ledger export -o "+path)
	rows := sure(csv.NewReader(bytes.NewReader(sure(os.ReadFile(path)))).ReadAll())
	for i, cell := range cells {
		if got := rows[i+1][slices.Index(rows[0], "reason")]; got != cell[1] {
			t.Errorf("%q is exported as %q, want %q", cell[0], got, cell[1])
		}
	}
	a.run(1, "ledger export --kind nonsense -o "+path, "no kind")
	if after := sure(csv.NewReader(bytes.NewReader(sure(os.ReadFile(path)))).ReadAll()); len(after) != len(rows) {
		t.Error("a failed export replaced the file")
	}

	var lines []string
	for scanner := bufio.NewScanner(strings.NewReader(a.run(0, "ledger export"))); scanner.Scan(); {
		var e api.Entry
		if err := json.Unmarshal(scanner.Bytes(), &e); err != nil || e.Gateway != "web" {
			t.Fatalf("%s: %v", scanner.Text(), err)
		}
		lines = append(lines, string(e.Entry))
	}
	if !slices.Equal(lines, g.Lines()) {
		t.Errorf("JSON lines changed the bytes that the hashes cover:\n%s", strings.Join(lines, "\n"))
	}
}

func TestFleetAnAdminGetsBackIn(t *testing.T) {
	a := newAdmin(t)
	a.serve()()
	a.serve()
	a.run(0, "overview", "You: admin (admin)")
	reader := a.run(0, "token create auditor --expires 30d")
	a.run(0, "token revoke admin")
	a.run(1, "overview", "no such token")

	a.run(0, "login "+a.url+" "+reader, "as auditor (read-only)")
	a.run(1, "invite", "read-only")
	_, session, _ := strings.Cut(a.run(0, "console", a.url+"/#token="), "#token=")
	a.run(0, "login "+a.url+" "+session, "as auditor (read-only)")

	a.run(1, "token create rescue --database "+filepath.Join(a.dir, "typo.db"), "no fleet's database")
	a.run(0, "login "+a.url+" "+a.run(0, "token create rescue --role admin --direct"), "as rescue (admin)")
	a.run(0, "token list", "auditor read-only", "rescue admin")
}

func TestFleetServesARenewedCertificate(t *testing.T) {
	a := newAdmin(t)
	issue := func(at time.Time) (path string, pin []byte) {
		key, template := sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
		der := sure(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
		path = a.file("tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))+
			string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: sure(x509.MarshalPKCS8PrivateKey(key))})))
		if err := os.Chtimes(path, at, at); err != nil {
			t.Fatal(err)
		}
		return path, wire.PinOf(sure(x509.ParseCertificate(der)))
	}
	path, _ := issue(time.Unix(1000, 0))
	a.serve("--tls-cert", path, "--tls-key", path)
	a.join("--name web")

	a.file("tls.pem", "half written")
	a.run(0, "gateways", "web")
	_, pin := issue(time.Unix(2000, 0))
	a.run(1, "gateways", "this system does not trust it")
	saved, _, _ := readLogin()
	_, secret, _ := api.ParseToken(saved.Token)
	a.run(0, "login "+a.url+" "+api.FormatToken(pin, secret), "Signed in")
}
