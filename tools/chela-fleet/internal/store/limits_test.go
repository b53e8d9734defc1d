package store

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/chain"
	"github.com/chela/chela/tools/chela-fleet/internal/fleettest"
)

func TestFleetAlertsOnALongLedgersLossBeforeItHasMarkedIt(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		g := join(t, s, "web")
		withdrawn := g.filter()
		withdrawn.Withdrawn = true
		g.add(withdrawBatch+50, "old")
		g.send(t, s, wire.MaxBatchLines)
		whole := *g.Ledger

		g.Truncate(5)
		must(g.ingest(t, s, g.Batch(whole.Head, 1)))
		if marked := len(lines(t, s, withdrawn, OldestFirst)); marked != withdrawBatch || alerts(t, s, "web") != "rewind" {
			t.Fatalf("one transaction marked %d entries, with the alerts [%s]", marked, alerts(t, s, "web"))
		}
		check(s.Withdraw(t.Context()))
		if !slices.Equal(lines(t, s, withdrawn, OldestFirst), whole.Lines()[5:]) {
			t.Error("the marked entries are not those that vanished")
		}

		*g.Ledger = whole
		g.send(t, s, wire.MaxBatchLines)
		check(s.Withdraw(t.Context()))
		if !slices.Equal(lines(t, s, g.filter(), Chained), whole.Lines()) {
			t.Error("entries that came back are still marked")
		}
	})
}

func TestFleetQuotaDelaysEntriesAndHidesNoRewind(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		g := join(t, s, "web")
		push := func(after ledger.Mark) *Push {
			p := &Push{Gateway: g.ID, Batch: must(chain.Examine(g.Batch(after, 3))), Quota: 3 * entryOverhead}
			check(s.Ingest(t.Context(), []*Push{p}))
			return p
		}
		g.add(9, "read")
		first := push(ledger.Mark{})
		if second := push(first.Cursor); first.OverQuota || !second.OverQuota || second.Cursor.Seq != 3 || alerts(t, s, "web") != "quota" {
			t.Fatalf("%+v, then %+v, with the alerts [%s]", first, second, alerts(t, s, "web"))
		}
		must(s.writer.Exec("UPDATE chains SET spent_day = spent_day - 1"))
		next := push(first.Cursor)
		if next.OverQuota || next.Cursor.Seq != 6 || !push(next.Cursor).OverQuota {
			t.Fatalf("the next day: %+v", next)
		}
		g.Truncate(2)
		if push(next.Cursor); alerts(t, s, "web") != "quota rewind" {
			t.Errorf("after a rewind the alerts are [%s]", alerts(t, s, "web"))
		}
	})
}

func TestFleetPagesStaySmallAndReadableWhateverAGatewaySends(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		g := join(t, s, "web")
		for range 10 {
			g.Append(ledger.Entry{Kind: ledger.Allowed, Reason: strings.Repeat("x", maxPageBytes/8)})
		}
		g.Append(ledger.Entry{Kind: ledger.Allowed, Args: []byte(strings.Repeat("[", 9998) + strings.Repeat("]", 9998))})
		g.send(t, s, 1)
		page := must(s.Query(t.Context(), api.Query{}))
		if len(page.Items) != 9 || page.Next == "" || !slices.Equal(lines(t, s, g.filter(), OldestFirst), g.Lines()) {
			t.Errorf("a page has %d entries and the next %q, or an export lacks some", len(page.Items), page.Next)
		}
		if err := json.Unmarshal(must(json.Marshal(page)), &api.Page{}); err != nil {
			t.Errorf("a client cannot read the page: %v", err)
		}
	})
}

func TestFleetRefusesWhatWouldBreakItsLists(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, fleettest.SQLite(t)), t.Context()
	g := join(t, s, "web")
	var odd wire.Grant
	check(json.Unmarshal([]byte(`{"id":"g-1","grantedAt":"2027-01-01T00:00:00+24:00"}`), &odd))
	wantRefusal(t, s.SaveGrants(ctx, g.ID, []wire.Grant{odd}), "cannot be stored")
	wantRefusal(t, s.SaveGrants(ctx, g.ID, make([]wire.Grant, MaxLimit+1)), "revoke some")
	wantRefusal(t, s.SaveReport(ctx, g.ID, wire.Report{Version: strings.Repeat("x", maxReport)}), "larger than the limit")
}

func TestFleetKeepsFewSessionsOfAToken(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		token := must(s.CreateToken(t.Context(), "ada", api.TokenRequest{Name: "auditor", Role: api.Reader}, "token"))
		var last string
		for range maxSessions + 2 {
			last = wire.NewSecret()
			must(s.CreateSession(t.Context(), token, last))
		}
		must(s.Authenticate(t.Context(), "token"))
		must(s.Authenticate(t.Context(), last))
		if n := must(one(t.Context(), s.reader, nil, column[int], "SELECT count(*) FROM tokens WHERE session")); n != maxSessions {
			t.Errorf("there are %d sessions", n)
		}
	})
}

func TestFleetLetsNoGatewayChooseARevokedOnesName(t *testing.T) {
	t.Parallel()
	s := open(t, fleettest.SQLite(t))
	g := join(t, s, "web")
	check(s.Revoke(t.Context(), "ada", "web"))
	must(s.CreateInvite(t.Context(), "ada", api.InviteRequest{}, "token"))
	if name := must(s.Enroll(t.Context(), "secret", wire.Enrollment{Token: "token", Name: "web", LedgerKey: g.PublicKey()})).Name; name != "web-2" {
		t.Errorf("it is named %s", name)
	}
}

func TestFleetMigratesWhollyOrNotAtAll(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		join(t, s, "web")
		scripts := fstest.MapFS{}
		for _, name := range must(fs.Glob(migrations, "migrations/*")) {
			scripts[name] = &fstest.MapFile{Data: must(migrations.ReadFile(name))}
		}
		const next, addColumn = "migrations/9999_next.sql", "ALTER TABLE gateways ADD COLUMN site TEXT NOT NULL DEFAULT '';"
		scripts[next] = &fstest.MapFile{Data: []byte(addColumn + "DROP TABLE nothing;")}
		if err := s.migrate(t.Context(), scripts); err == nil || !strings.Contains(err.Error(), "9999_next.sql") {
			t.Fatalf("a migration that fails: %v", err)
		}
		// This would fail if the first attempt had left its column, or if it ran twice.
		scripts[next].Data = []byte(addColumn)
		check(errors.Join(s.migrate(t.Context(), scripts), s.migrate(t.Context(), scripts)))
		must(s.Gateway(t.Context(), "web"))
	})
}

func TestFleetFreesAVanishedReplicasLocks(t *testing.T) {
	if os.Getenv("SLOW") == "" {
		t.Skip("it waits 20 s for PostgreSQL; set SLOW=1")
	}
	t.Parallel()
	address := fleettest.Postgres(t)
	vanished, other := open(t, address), open(t, address)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	err := vanished.change(t.Context(), func(*tx) error {
		must(other.Publish(ctx, "ada", Policy, api.Draft{Source: "rules: []"}))
		return nil
	})
	if err == nil {
		t.Error("the abandoned transaction committed")
	}
}
