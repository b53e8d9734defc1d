package server

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/fleettest"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
	"github.com/chela/chela/tools/internal/postgres"
)

const noShell = "rules:\n  - {id: no-shell, when: 'tool == \"exec\" && labels.env == \"prod\"', action: block}\n"

func TestFleetChangesReachAGatewayThatWaitsOnAnotherReplica(t *testing.T) {
	fleettest.OnBoth(t, func(t *testing.T, address string) {
		a, b := start(t, address, Options{}), start(t, address, Options{})
		g := b.join("web", "env=prod")
		state := must(wire.Watch.Call(t.Context(), g.Client, wire.Holding{}))
		// after makes a change once the replica holds the gateway's call, and returns the answer to that call.
		after := func(change func()) (err error) {
			t.Helper()
			marker, old := time.Now().UnixNano(), state.Tag
			var answered sync.WaitGroup
			answered.Go(func() {
				state, err = wire.Watch.Call(t.Context(), g.Client, wire.Holding{Tag: old, PolicyVersion: marker, WaitMs: wire.MaxWait.Milliseconds()})
			})
			eventually(t, "the call is held", func() bool { return call(a, api.GetGateway, api.Named{Name: "web"}).PolicyVersion == marker })
			change()
			// The replica would answer a call that timed out with the change too, but only after the whole wait.
			changed := time.Now()
			if answered.Wait(); err == nil && state.Tag == old || time.Since(changed) > wire.MaxWait*3/4 {
				t.Fatal("the change did not end the call")
			}
			return err
		}

		err := after(func() { call(a, api.ApplyPolicy, api.Draft{Source: noShell}) })
		if policy, opened := state.Policy.Open(a.Trust().Key); err != nil || opened != nil || state.Policy.Version != 1 || policy.Rules[0].ID != "no-shell" {
			t.Fatalf("after apply: %+v, %v, %v", state, err, opened)
		}
		err = after(func() { call(a, api.LabelGateway, api.Labelling{Name: "web", Set: map[string]string{"env": "dev"}}) })
		if err != nil || state.Labels["env"] != "dev" {
			t.Fatalf("after label: %+v, %v", state, err)
		}
		must(wire.PushGrants.Call(t.Context(), g.Client, wire.Grants{Grants: []wire.Grant{{ID: "g-1", Tool: "exec"}}}))
		err = after(func() { call(a, api.EndGrants, api.GrantOrder{Grants: []api.GrantRef{{Gateway: "web", ID: "g-1"}}}) })
		if err != nil || len(state.Orders) != 1 || state.Orders[0].Grant != "g-1" {
			t.Fatalf("after an order: %+v, %v", state, err)
		}
		viaA := must(wire.NewClient([]string{a.url}, a.Trust(), g.Secret))
		defer viaA.Close()
		if same := must(wire.Watch.Call(t.Context(), viaA, wire.Holding{Tag: state.Tag, PolicyVersion: 1})); same.Tag != state.Tag || same.Policy != nil {
			t.Errorf("the other replica has the tag %s and not %s, or sent the policy again", same.Tag, state.Tag)
		}
		wantCode(t, after(func() { call(a, api.RevokeGateway, api.Named{Name: "web"}) }), wire.Revoked)
		wantCode(t, g.Push(t.Context()), wire.Revoked)
	})
}

func TestFleetLosesAndDoublesNothingWhenAReplicaAndTheDatabaseDie(t *testing.T) {
	t.Parallel()
	database := postgres.ForTest(t)
	a, b := start(t, database.URL(), Options{}), start(t, database.URL(), Options{})
	ctx, stopWriting := context.WithCancel(t.Context())
	var gateways []*fleettest.Gateway
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stopWriting()
	for i := range 4 {
		g := a.join(fmt.Sprint("g", i), "", b)
		gateways = append(gateways, g)
		writers.Go(func() {
			for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
				g.Append(ledger.Entry{Kind: ledger.Allowed, Tool: "read"})
				_ = g.Push(ctx) // An outage fails it, and the next push makes up for that.
			}
		})
	}
	progress := func() {
		t.Helper()
		from := int64(-1)
		eventually(t, "entries arrive", func() bool {
			o, err := api.GetOverview.Call(t.Context(), b.admin, api.None{})
			if err == nil && from < 0 {
				from = o.Entries
			}
			return err == nil && o.Entries > from+20
		})
	}
	progress()
	a.stop()
	progress()

	database.Kill()
	if _, err := wire.Watch.Call(t.Context(), gateways[0].Client, wire.Holding{}); err == nil {
		t.Error("a replica without its database told a gateway that its policy was current")
	}
	_, err := api.GetOverview.Call(t.Context(), b.admin, api.None{})
	wantStatus(t, err, http.StatusServiceUnavailable, "cannot answer now")
	if err := database.Restart(); err != nil {
		t.Fatal(err)
	}
	progress()

	stopWriting()
	writers.Wait()
	for _, g := range gateways {
		eventually(t, "the rest is sent", func() bool { return g.Push(t.Context()) == nil })
		var got string
		eventually(t, "the export succeeds", func() bool {
			got, err = fetch(b, api.Export{Filter: api.Filter{Selector: api.Selector{Gateway: g.Name}}, Format: api.Chain})
			return err == nil
		})
		if want := strings.Join(g.Lines(), "\n") + "\n"; got != want {
			t.Errorf("%s has %d entries, and the server has %d or other ones", g.Name, len(g.Records), strings.Count(got, "\n"))
		}
	}
	if alerts := call(b, api.ListAlerts, api.AlertFilter{All: true}); len(alerts.Items) > 0 {
		t.Errorf("the outages were taken for tampering: %+v", alerts.Items)
	}
}

func TestFleetCatchesUpAfterItsDatabaseIsRestored(t *testing.T) {
	t.Parallel()
	live, backup := fleettest.SQLite(t), fleettest.SQLite(t)
	r, entry := start(t, live, Options{}), ledger.Entry{Kind: ledger.Allowed, Tool: "read"}
	g := r.join("web", "")
	r.push(g, entry)
	db := must(sql.Open("sqlite", live+"?_pragma=busy_timeout(30000)"))
	defer db.Close()
	must(db.Exec("VACUUM INTO ?", backup))
	r.push(g, entry, entry)
	call(r, api.ApplyPolicy, api.Draft{Source: noShell})
	late := r.join("late", "")
	trust := r.Trust()
	r.stop()

	r = start(t, backup, Options{})
	for _, moved := range []*fleettest.Gateway{g, late} {
		moved.Client = must(wire.NewClient([]string{r.url}, trust, moved.Secret))
		defer moved.Client.Close()
	}
	r.push(g, entry)
	if o := call(r, api.GetOverview, api.None{}); o.Entries != 4 || o.OpenAlerts != 0 {
		t.Errorf("the overview is %+v", o)
	}
	wantCode(t, late.Push(t.Context()), wire.Unknown)
	call(r, api.ApplyPolicy, api.Draft{Source: "rules: []", Above: 1})
	if state := must(wire.Watch.Call(t.Context(), g.Client, wire.Holding{PolicyVersion: 1})); state.Policy.Version != 2 {
		t.Errorf("a gateway that holds version 1 is given version %d", state.Policy.Version)
	}
}

func fetch(r *replica, request api.Export) (string, error) {
	file, err := api.ExportLedger.Open(r.t.Context(), r.admin, request)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	return string(data), err
}

func TestFleetAnnouncesASilenceOnceAndClearsIt(t *testing.T) {
	t.Parallel()
	posted := make(chan api.Alert, 10)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Alert api.Alert }
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			t.Error(err)
		}
		posted <- body.Alert
	}))
	t.Cleanup(webhook.Close)
	address, options := fleettest.Postgres(t), Options{SilentAfter: time.Second, Webhook: webhook.URL}
	a, b := start(t, address, options), start(t, address, options)
	g := a.join("quiet", "")
	if alert := <-posted; alert.Gateway != "quiet" || alert.Kind != api.AlertSilence || alert.Count != 1 {
		t.Fatalf("posted %+v", alert)
	}
	if o := call(b, api.GetOverview, api.None{}); o.Silent != 1 || o.OpenAlerts != 1 {
		t.Errorf("the overview is %+v", o)
	}
	eventually(t, "the alert closes", func() bool {
		must(wire.Watch.Call(t.Context(), g.Client, wire.Holding{}))
		return len(call(b, api.ListAlerts, api.AlertFilter{}).Items) == 0
	})
	for len(posted) > 0 {
		if alert := <-posted; alert.ID == 1 {
			t.Error("the alert was posted twice")
		}
	}
}

func TestFleetRefusesWhoeverLacksTheRightToken(t *testing.T) {
	t.Parallel()
	r := start(t, fleettest.SQLite(t), Options{})
	g := r.join("web", "")
	reader := r.client(call(r, api.CreateToken, api.TokenRequest{Name: "auditor", Role: api.Reader}).Secret)
	session := r.client(must(api.CreateSession.Call(t.Context(), reader, api.None{})).Secret)
	invite := must(wire.ParseToken(call(r, api.CreateInvite, api.InviteRequest{}).Token))

	ended := r.client(must(api.CreateSession.Call(t.Context(), session, api.None{})).Secret)
	for _, client := range []*api.Client{reader, ended} {
		must(api.EndSession.Call(t.Context(), client, api.None{}))
	}
	_, err := api.GetOverview.Call(t.Context(), ended, api.None{})
	wantStatus(t, err, http.StatusUnauthorized, "no such token")

	for _, client := range []*api.Client{reader, session} {
		if you := must(api.GetOverview.Call(t.Context(), client, api.None{})).You; you.Name != "auditor" || you.Role != api.Reader {
			t.Errorf("the caller is %+v", you)
		}
		for _, path := range strings.Fields("/tokens /tokens/revoke /invites /invites/revoke /gateways/label /gateways/revoke /policy /policy/rollback /alerts/acknowledge /grants/end /baseline") {
			_, err := api.Route[api.None, api.None]{Method: "POST", Path: path}.Call(t.Context(), client, api.None{})
			wantStatus(t, err, http.StatusForbidden, "read-only")
		}
	}
	call(r, api.RevokeToken, api.Named{Name: "auditor"})
	for _, client := range []*api.Client{reader, session, r.client(api.FormatToken(r.Trust().Pin, g.Secret)), r.client(api.FormatToken(r.Trust().Pin, invite.Secret))} {
		_, err := api.QueryLedger.Call(t.Context(), client, api.Query{})
		wantStatus(t, err, http.StatusUnauthorized, "no such token")
	}

	stranger := must(wire.NewClient([]string{r.url}, r.Trust(), invite.Secret))
	defer stranger.Close()
	_, err = wire.Watch.Call(t.Context(), stranger, wire.Holding{})
	wantCode(t, err, wire.Unknown)
	_, err = wire.PushReport.Call(t.Context(), stranger, wire.Report{Version: strings.Repeat("x", maxStrangerBody)})
	if err == nil || !strings.Contains(err.Error(), "HTTP 413") {
		t.Errorf("a stranger's large request: %v", err)
	}

	if _, err = api.GetOverview.Call(t.Context(), r.client(api.FormatToken(make([]byte, 32), "secret")), api.None{}); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with the pin of another server: %v", err)
	}
}

func TestFleetExplainsBadRequests(t *testing.T) {
	t.Parallel()
	r := start(t, fleettest.SQLite(t), Options{})
	r.join("web", "")
	type object = map[string]any
	for _, c := range []struct {
		path   string
		body   object
		status int
		want   string
	}{
		{"/tokens", object{"name": "x", "role": "admin", "expires": "2030-01-01T00:00:00Z"}, 400, `unknown field "expires"`},
		{"/tokens", object{"name": "x", "role": "root"}, 400, "want admin or read-only"},
		{"/invites", object{"name": "web"}, 409, "revoke it first"},
		{"/invites", object{"labels": object{"env": "a b"}}, 400, "letters, digits"},
		{"/policy", object{"source": "rules:\n  - {id: a, when: 'true', action: allow}"}, 400, "line 2"},
		{"/policy", object{"source": strings.Repeat("#", maxAdminBody)}, 413, "limit of 4 MiB"},
		{"/policy/rollback", nil, 409, "no earlier version"},
		{"/baseline", object{"source": "baselines:\n  - {name: a, plugin: {}}"}, 400, "no key plugin"},
		{"/gateways/revoke", object{"name": "w\x00eb"}, 404, "no gateway named"},
		{"/grants/end", object{"grants": []object{{"gateway": "web", "id": "g-9"}}}, 404, "no grant"},
		{"/nothing", nil, 404, "no route"},
	} {
		_, err := api.Route[object, api.None]{Method: "POST", Path: c.path}.Call(t.Context(), r.admin, c.body)
		wantStatus(t, err, c.status, c.want)
	}
	type misspelt struct {
		Tools string `json:"tools"`
		Since string `json:"since"`
	}
	for request, want := range map[misspelt]string{{Tools: "exec"}: `no parameter "tools"`, {Since: "yesterday"}: "RFC 3339"} {
		_, err := api.Route[misspelt, api.None]{Method: "GET", Path: "/ledger"}.Call(t.Context(), r.admin, request)
		wantStatus(t, err, 400, want)
	}
	_, err := fetch(r, api.Export{Filter: api.Filter{Kinds: []string{"blocked"}}, Format: api.CSV})
	wantStatus(t, err, 400, `no kind "blocked"`)
	_, err = fetch(r, api.Export{Filter: api.Filter{Selector: api.Selector{Gateway: "web"}, Tool: "exec"}, Format: api.Chain})
	wantStatus(t, err, 400, "no other filter")
}

func TestFleetReplaysADraftWithEachGatewaysLabels(t *testing.T) {
	t.Parallel()
	r := start(t, fleettest.SQLite(t), Options{})
	shell := ledger.Entry{Kind: ledger.Allowed, Tool: "exec", Args: []byte(`{"command":"id"}`)}
	r.push(r.join("dev", "env=dev"), shell)
	r.push(r.join("prod", "env=prod"), shell, ledger.Entry{Kind: ledger.Outcome, Tool: "exec"}, ledger.Entry{Kind: ledger.Allowed, Tool: "read"})

	got := call(r, api.TestPolicy, api.Trial{Source: noShell})
	if got.Decisions != 3 || got.More || got.Changes[api.NowBlocked] != 1 || !slices.EqualFunc(got.Examples, []string{"prod"}, func(e api.Example, name string) bool { return e.Entry.Gateway == name }) {
		t.Errorf("the replay is %+v", got)
	}
	if got := call(r, api.TestPolicy, api.Trial{Source: noShell, Limit: 2}); got.Decisions != 2 || !got.More {
		t.Errorf("with a limit the replay is %+v", got)
	}
	if version := call(r, api.GetPolicy, api.Version{}).Version; version != 0 {
		t.Errorf("a test published version %d", version)
	}
}

func TestFleetExportsAChainThatARestoreAccepts(t *testing.T) {
	t.Parallel()
	r, entry := start(t, fleettest.SQLite(t), Options{}), ledger.Entry{Kind: ledger.Allowed, Tool: "read"}
	g := r.join("web", "")
	request := api.Export{Filter: api.Filter{Selector: api.Selector{Gateway: "web"}}, Format: api.Signed}
	r.push(g, entry)
	_, err := fetch(r, request)
	wantStatus(t, err, http.StatusConflict, "not sent a signed entry")

	r.push(g, ledger.Entry{Kind: ledger.Checkpoint}, entry)
	if report, err := ledger.VerifyFile(strings.NewReader(must(fetch(r, request))), ledger.Expect{Keys: []string{g.PublicKey()}}); err != nil || report.Entries != 2 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestFleetRollsBackToNoPolicyThatGatewaysWouldRefuse(t *testing.T) {
	t.Parallel()
	r := start(t, fleettest.SQLite(t), Options{})
	must(r.store.Publish(t.Context(), "ada", store.Policy, api.Draft{Source: "rules: [as an older release allowed]"}))
	call(r, api.ApplyPolicy, api.Draft{Source: noShell})
	_, err := api.RollbackPolicy.Call(t.Context(), r.admin, api.Rollback{})
	wantStatus(t, err, http.StatusConflict, "version 1 is not valid")
}
