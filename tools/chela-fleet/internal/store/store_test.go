package store

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/fleettest"
)

func TestMain(m *testing.M) { fleettest.Main(m) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func open(t *testing.T, address string) *Store {
	t.Helper()
	s, err := Open(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func onBoth(t *testing.T, test func(*testing.T, *Store)) {
	fleettest.OnBoth(t, func(t *testing.T, address string) { test(t, open(t, address)) })
}

type gateway struct {
	*fleettest.Ledger
	Member
}

func join(t *testing.T, s *Store, name string, labels ...string) *gateway {
	t.Helper()
	g, token := &gateway{Ledger: fleettest.NewLedger()}, wire.NewSecret()
	must(s.CreateInvite(t.Context(), "ada", api.InviteRequest{Name: name, Labels: must(api.ParseLabels(labels))}, token))
	must(s.Enroll(t.Context(), wire.NewSecret(), wire.Enrollment{Token: token, LedgerKey: g.PublicKey()}))
	g.Member = must(member(t.Context(), s.reader, name))
	return g
}

// alerts returns the kinds of a gateway's open alerts, oldest first.
func alerts(t *testing.T, s *Store, name string) string {
	var kinds []string
	for _, a := range slices.Backward(must(s.Alerts(t.Context(), api.AlertFilter{Selector: api.Selector{Gateway: name}})).Items) {
		kinds = append(kinds, string(a.Kind))
	}
	return strings.Join(kinds, " ")
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	_, admins := errors.AsType[*api.Error](err)
	if _, gateways := errors.AsType[*wire.Error](err); !admins && !gateways || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestFleetReplicasThatStartTogetherMakeOneFleet(t *testing.T) {
	fleettest.OnBoth(t, func(t *testing.T, address string) {
		keys := make([]string, 6)
		var tokens atomic.Int64
		var replicas sync.WaitGroup
		for i := range keys {
			replicas.Go(func() {
				s, err := Open(t.Context(), address)
				if err != nil {
					t.Error(err)
					return
				}
				defer s.Close()
				k := must(s.Keys(t.Context()))
				keys[i] = fmt.Sprintf("%x %x", k.Signing, k.Certificate.Leaf.Raw)
				must(s.CreateFirstToken(t.Context(), wire.NewSecret(), func() error { tokens.Add(1); return nil }))
			})
		}
		replicas.Wait()
		if distinct := len(slices.Compact(keys)); distinct != 1 || tokens.Load() != 1 {
			t.Errorf("they made %d sets of keys and %d first tokens", distinct, tokens.Load())
		}
		if info, err := os.Stat(address); !IsPostgres(address) && (err != nil || info.Mode().Perm() != 0o600) {
			t.Errorf("the file that holds the keys: %v, %v", info, err)
		}

		must(open(t, address).writer.Exec("INSERT INTO migrations VALUES ('9999_later.sql', 1)"))
		if _, err := Open(t.Context(), address); err == nil || !strings.Contains(err.Error(), "a newer Chela") {
			t.Errorf("a newer schema: %v", err)
		}
	})
}

func TestFleetDoesNotPrintTheDatabasesPassword(t *testing.T) {
	for _, address := range []string{"postgres://chela:hunter2%zz@127.0.0.1/fleet", "mysql://chela:hunter2@127.0.0.1/fleet", "password=hunter2 host=127.0.0.1"} {
		if _, err := Open(t.Context(), address); err == nil || strings.Contains(err.Error(), "hun") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestFleetTokens(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		if created, err := s.CreateFirstToken(ctx, "lost", func() error { return os.ErrPermission }); created || err == nil {
			t.Fatal("a token that could not be saved was kept")
		}
		must(s.CreateFirstToken(ctx, "first", func() error { return nil }))
		soon := time.Now().Add(time.Hour).Truncate(time.Millisecond)
		must(s.CreateToken(ctx, "admin", api.TokenRequest{Name: "bob", Role: api.Reader, ExpiresAt: soon}, "bob's"))
		_, err := s.CreateToken(ctx, "admin", api.TokenRequest{Name: "bob", Role: api.Admin}, "another")
		wantRefusal(t, err, "already")

		must(s.CreateSession(ctx, must(s.Authenticate(ctx, "bob's")), "browser"))
		if session := must(s.Authenticate(ctx, "browser")); session.Name != "bob" || session.Role != api.Reader || !session.ExpiresAt.Equal(soon) {
			t.Errorf("the session is %+v", session)
		}
		must(s.writer.Exec("UPDATE tokens SET expires_at = 1 WHERE name = 'bob'"))
		check(s.RevokeToken(ctx, "admin", FirstToken))
		for _, secret := range []string{"lost", "first", "bob's", "browser", "another"} {
			_, err = s.Authenticate(ctx, secret)
			wantRefusal(t, err, "no such token")
		}
		if must(s.CreateFirstToken(ctx, "again", func() error { return nil })) || len(must(s.Tokens(ctx))) > 0 {
			t.Error("a restart brought back an admin's token")
		}
	})
}

func TestFleetAnInviteAdmitsOneGateway(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, key := t.Context(), fleettest.NewLedger().PublicKey()
		enroll := func(secret, token, wish string) (wire.Enrolled, error) {
			return s.Enroll(ctx, secret, wire.Enrollment{Token: token, Name: wish, LedgerKey: key})
		}
		invite := func(token, name string) int64 {
			return must(s.CreateInvite(ctx, "ada", api.InviteRequest{Name: name, Labels: map[string]string{"env": "prod"}}, token)).ID
		}
		invite("once", "")
		winners := make(chan string, 8)
		var racers sync.WaitGroup
		for i := range cap(winners) {
			racers.Go(func() {
				if _, err := enroll(fmt.Sprint("racer", i), "once", "Ada's laptop\x00"); err == nil {
					winners <- fmt.Sprint("racer", i)
				} else {
					wantRefusal(t, err, "was spent")
				}
			})
		}
		if racers.Wait(); len(winners) != 1 {
			t.Fatalf("%d gateways joined with one token", len(winners))
		}
		winner := <-winners
		if again := must(enroll(winner, "once", "")); again.Name != "Ada-s-laptop" || again.Labels["env"] != "prod" {
			t.Errorf("asked again: %+v", again)
		}

		invite("reserved", "db")
		for wish, want := range map[string]string{"Ada-s-laptop": "Ada-s-laptop-2", "db": "db-2", "☃": "gateway"} {
			if invite(wish, ""); must(enroll("secret of "+wish, wish, wish)).Name != want {
				t.Errorf("the wish for %s did not give %s", wish, want)
			}
		}

		check(s.RevokeInvites(ctx, "ada", []int64{invite("revoked", "")}))
		must(s.writer.Exec("UPDATE invites SET expires_at = 1 WHERE name = 'db'"))
		for _, token := range []string{"revoked", "reserved", "never made"} {
			_, err := enroll("late", token, "")
			wantRefusal(t, err, "get another")
		}

		check(s.Revoke(ctx, "ada", "Ada-s-laptop"))
		invite("back", "Ada-s-laptop")
		_, err := enroll(winner, "back", "")
		wantRefusal(t, err, "was revoked")
		must(enroll("a new secret", "back", ""))
		if now, old := must(s.Gateway(ctx, "Ada-s-laptop")), must(s.Gateway(ctx, "Ada-s-laptop~1")); now.State != api.Online || old.State != api.Revoked {
			t.Errorf("after joining again: %+v and %+v", now, old)
		}
	})
}

func TestFleetVersionsOnlyRise(t *testing.T) {
	anySource := func(string) error { return nil }
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		want := func(version int64, source string) func(api.Published, error) {
			return func(p api.Published, err error) {
				t.Helper()
				if held := must(s.Changes(ctx, 0)).Policy; err != nil || p.Version != version || held.Version != version || held.Source != source {
					t.Fatalf("published %+v, %v, and gateways get %+v; want version %d of %s", p, err, held, version, source)
				}
			}
		}
		for i, source := range []string{"a", "b", "c"} {
			want(int64(i+1), source)(s.Publish(ctx, "ada", Policy, api.Draft{Source: source}))
		}
		must(s.Publish(ctx, "ada", Baseline, api.Draft{Source: "another kind"}))
		want(3, "c")(s.Publish(ctx, "ada", Policy, api.Draft{Source: "c"}))
		want(4, "b")(s.Rollback(ctx, "bob", Policy, api.Rollback{}, anySource))
		want(5, "a")(s.Rollback(ctx, "bob", Policy, api.Rollback{}, anySource))
		_, err := s.Rollback(ctx, "bob", Policy, api.Rollback{}, anySource)
		wantRefusal(t, err, "no earlier version")
		want(6, "c")(s.Rollback(ctx, "bob", Policy, api.Rollback{To: 3, Note: "it was right"}, anySource))
		if last := must(s.History(ctx, api.HistoryFilter{Limit: 1})); !last.More || last.Items[0].By != "bob" || last.Items[0].Action != "policy.rollback" || last.Items[0].Detail != "to version 3: it was right" {
			t.Errorf("the history ends with %+v", last)
		}
		_, err = s.Publish(ctx, "ada", Policy, api.Draft{Source: "d", Replaces: new(int64(5))})
		wantRefusal(t, err, "now version 6, by bob")
		want(41, "c")(s.Publish(ctx, "ada", Policy, api.Draft{Source: "c", Above: 40}))

		var admins sync.WaitGroup
		for i := range 5 {
			admins.Go(func() { must(s.Publish(ctx, "ada", Policy, api.Draft{Source: fmt.Sprint(i)})) })
		}
		if admins.Wait(); must(s.Document(ctx, Policy, 0)).Version != 46 {
			t.Error("five admins at once did not make five versions")
		}
	})
}

func TestFleetRepeatsAnOrderUntilItIsObeyed(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, g, now := t.Context(), join(t, s, "web"), time.Now().Truncate(time.Millisecond).UTC()
		old, fresh := wire.Grant{ID: "old", Tool: "exec", Request: "a\x00b", LastUsedAt: now.AddDate(0, 0, -90)}, wire.Grant{ID: "fresh", Tool: "write", LastUsedAt: now}
		end := func(id string, at time.Time) {
			check(s.EndGrants(ctx, "ada", api.GrantOrder{Grants: []api.GrantRef{{Gateway: "web", ID: id}}, ExpiresAt: at}))
		}
		var revision int64
		// told checks that a replica which reads only the changes would tell the gateway these orders.
		told := func(want ...wire.Order) {
			t.Helper()
			c := must(s.Changes(ctx, revision))
			if revision = c.Revision; len(c.Members) != 1 || !slices.Equal(c.Members[0].Orders, want) {
				t.Fatalf("the changes are %+v, want the orders %+v", c.Members, want)
			}
		}
		check(s.SaveGrants(ctx, g.ID, []wire.Grant{fresh, old}))
		if unused := must(s.Grants(ctx, api.GrantFilter{UnusedSince: now.AddDate(0, 0, -30)})).Items; len(unused) != 1 || unused[0].Request != old.Request || unused[0].Order != nil {
			t.Errorf("the unused grants are %+v", unused)
		}
		end("old", time.Time{})
		end("fresh", now.Add(time.Hour))
		end("fresh", now.Add(2*time.Hour))
		told(wire.Order{Grant: "fresh", ExpiresAt: now.Add(time.Hour), By: "ada"}, wire.Order{Grant: "old", By: "ada"})
		if listed := must(s.Grants(ctx, api.GrantFilter{})).Items; len(listed) != 2 || listed[0].Order == nil || listed[0].Order.Grant != "old" {
			t.Errorf("the grants are %+v", listed)
		}

		fresh.ExpiresAt = now.Add(time.Hour)
		check(s.SaveGrants(ctx, g.ID, []wire.Grant{fresh}))
		told()
		check(s.SaveGrants(ctx, g.ID, []wire.Grant{fresh, old}))
		told(wire.Order{Grant: "old", By: "ada"})

		wantRefusal(t, s.EndGrants(ctx, "ada", api.GrantOrder{Grants: []api.GrantRef{{Gateway: "web", ID: "fresh"}, {Gateway: "web", ID: "none"}}}), "no grant")
		if order := must(s.Grants(ctx, api.GrantFilter{ID: "fresh"})).Items[0].Order; order != nil {
			t.Errorf("half of a refused order was given: %+v", order)
		}
	})
}

func TestFleetAlertsAreRaisedOnceForEachCause(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, g, gone := t.Context(), join(t, s, "web"), join(t, s, "gone")
		want := func(kinds string) {
			t.Helper()
			if got := alerts(t, s, "web"); got != kinds {
				t.Fatalf("the open alerts are [%s], want [%s]", got, kinds)
			}
		}
		acknowledge := func() {
			check(s.Acknowledge(ctx, "ada", []int64{must(s.Alerts(ctx, api.AlertFilter{})).Items[0].ID}))
		}
		check(s.Leave(ctx, gone.Member))
		at := time.Now().Add(time.Minute)
		check(s.FindSilent(ctx, at))
		want("silence")
		acknowledge()
		check(s.FindSilent(ctx, at))
		want("")

		check(s.Beat(ctx, map[int64]Heartbeat{g.ID: {At: at, Refused: "too old\x00"}}))
		want("policy")
		acknowledge()
		check(s.Beat(ctx, map[int64]Heartbeat{g.ID: {At: at, Refused: "too old\x00"}}))
		check(s.FindSilent(ctx, at.Add(time.Second)))
		want("silence")
		check(s.Beat(ctx, map[int64]Heartbeat{g.ID: {At: at.Add(time.Minute), PolicyVersion: 2}}))
		check(s.Beat(ctx, map[int64]Heartbeat{g.ID: {At: at, PolicyVersion: 1}}))
		check(s.FindSilent(ctx, at))
		if want(""); must(s.Gateway(ctx, "web")).PolicyVersion != 2 {
			t.Error("an older heartbeat replaced a newer")
		}

		report := wire.Report{LedgerFault: &ledger.Fault{Problem: "edited", Seq: 3, Message: "entry 3 was edited"}}
		check(s.SaveReport(ctx, g.ID, report))
		want("damage")
		acknowledge()
		check(s.SaveReport(ctx, g.ID, report))
		if want(""); alerts(t, s, "gone") != "left" {
			t.Errorf("the gateway that left has the alerts [%s]", alerts(t, s, "gone"))
		}

		first := must(s.ClaimAlert(ctx, 0))
		for a := first; a.ID != 0; a = must(s.ClaimAlert(ctx, time.Hour)) {
			if a.ID != first.ID {
				check(s.Announced(ctx, a.ID))
			}
		}
		if waiting := must(all(ctx, s.reader, column[int64], "SELECT id FROM alerts WHERE announce_at > 0")); !slices.Equal(waiting, []int64{first.ID}) {
			t.Errorf("the alerts %v wait to be announced, want only %d, whose announcement failed", waiting, first.ID)
		}
	})
}
