package server

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/chain"
	"github.com/chela/chela/tools/chela-fleet/internal/fleettest"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
	"github.com/chela/chela/tools/internal/postgres"
)

const benchGateways = 1000

// benchFleet is one replica over TLS, on a PostgreSQL with its default settings, and its gateways.
func benchFleet(b *testing.B) (r *replica, database string, gateways []*fleettest.Gateway) {
	database = postgres.ForTest(b).URL()
	r = start(b, database, Options{})
	for i := range benchGateways {
		gateways = append(gateways, r.join(fmt.Sprint("g", i), fmt.Sprintf("team=t%d env=%s", i%20, []string{"prod", "dev"}[i%2])))
	}
	return r, database, gateways
}

// decide records one decision. Nine in ten allow the call, and those have an outcome as well.
func decide(g *fleettest.Gateway, at time.Time) {
	// Low numbers are the most common, as some tools and senders are.
	skewed := func(n int) int { return rand.N(rand.N(n) + 1) }
	tools := []string{"exec", "read", "write", "edit", "web_fetch", "web_search", "message", "memory_search", "cron", "gateway"}
	e := ledger.Entry{
		Time: at, Kind: ledger.Allowed, Route: "model", Tool: tools[skewed(len(tools))], Agent: "agent" + strconv.Itoa(skewed(4)),
		Sender: "telegram:" + strconv.Itoa(skewed(50)), Run: fmt.Sprintf("run-%s-%d", g.Name, g.Head.Seq/8), Call: fmt.Sprintf("call_%016x", rand.Uint64()),
		Args: fmt.Appendf(nil, `{"command":"git log --oneline -n 20 -- services/billing/%08x.go","workdir":"/srv/work/app","timeout":30}`, rand.Uint32()),
	}
	e.Session = "agent:" + e.Agent + ":" + e.Sender
	// The tool that is used most is never denied, so that two common values have no entry in common.
	if e.Tool != "exec" && rand.N(7) == 0 {
		e.Kind, e.Rule, e.Reason = ledger.Denied, "sender", `deny lists "group:runtime"`
		g.Append(e)
		return
	}
	g.Append(e)
	e.Kind, e.Args, e.Outcome, e.DurationMs = ledger.Outcome, nil, "ok", 12
	g.Append(e)
}

// BenchmarkFleetIngest has 1,000 gateways, each holding a watch, make b.N decisions at a steady rate
// between them. A server that keeps up achieves that rate with a short lag, which runs from a
// decision to its acknowledgement. Give it a size: -benchtime 300000x.
func BenchmarkFleetIngest(b *testing.B) {
	r, _, gateways := benchFleet(b)
	ctx, stop := context.WithCancel(b.Context())
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stop()
	for _, g := range gateways {
		watchers.Go(func() {
			for state := (wire.State{}); ctx.Err() == nil; {
				state, _ = wire.Watch.Call(ctx, g.Client, wire.Holding{Tag: state.Tag, WaitMs: wire.MaxWait.Milliseconds()})
			}
		})
	}
	for _, rate := range []int{5_500, 10_000} {
		b.Run(fmt.Sprint("offered=", rate), func(b *testing.B) {
			var mu sync.Mutex
			var lags []time.Duration
			var senders sync.WaitGroup
			before, began := call(r, api.GetOverview, api.None{}).Entries, time.Now()
			b.ResetTimer()
			for i, g := range gateways {
				senders.Go(func() {
					due := func(n int) time.Time { return began.Add(time.Duration(n) * time.Second / time.Duration(rate)) }
					for n := i; n < b.N; {
						oldest := due(n)
						time.Sleep(time.Until(oldest))
						for ; n < b.N && !due(n).After(time.Now()); n += len(gateways) {
							decide(g, due(n))
						}
						// An overloaded machine drops connections, and a gateway then tries again.
						if err := g.Push(ctx); err != nil && g.Push(ctx) != nil {
							b.Error(err)
							return
						}
						g.Prune(g.Cursor.Seq)
						mu.Lock()
						lags = append(lags, time.Since(oldest))
						mu.Unlock()
					}
				})
			}
			senders.Wait()
			b.StopTimer()
			stored, made := call(r, api.GetOverview, api.None{}).Entries, int64(0)
			for _, g := range gateways {
				made += g.Head.Seq
			}
			if stored != made {
				b.Fatalf("the gateways made %d entries, and the server has %d", made, stored)
			}
			slices.Sort(lags)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "decisions/s")
			b.ReportMetric(float64(stored-before)/b.Elapsed().Seconds(), "entries/s")
			b.ReportMetric(float64(len(lags))/b.Elapsed().Seconds(), "requests/s")
			b.ReportMetric(float64(lags[len(lags)*99/100].Milliseconds()), "p99-lag-ms")
		})
	}
}

// BenchmarkFleetQuery asks the admin API for a page of 100 among a million decisions, made over 30
// days, and their outcomes. With -short there are a tenth as many.
func BenchmarkFleetQuery(b *testing.B) {
	r, database, gateways := benchFleet(b)
	rounds, end := 100, time.Now()
	if testing.Short() {
		rounds /= 10
	}
	const perRound, span = 10, 30 * 24 * time.Hour
	ids := map[string]int64{}
	for _, g := range call(r, api.ListGateways, api.Selector{}).Items {
		ids[g.Name] = g.ID
	}
	for round := range rounds {
		pushes := make([]*store.Push, len(gateways))
		for i, g := range gateways {
			step, cursor := span/time.Duration(rounds*perRound), g.Head
			for n := range perRound {
				decide(g, end.Add(-span+time.Duration(round*perRound+n)*step+rand.N(step)))
			}
			pushes[i] = &store.Push{Gateway: ids[g.Name], Batch: must(chain.Examine(g.Batch(cursor, wire.MaxBatchLines)))}
			g.Prune(g.Head.Seq)
		}
		if err := r.store.Ingest(b.Context(), pushes); err != nil {
			b.Fatal(err)
		}
	}
	// Autovacuum does this as a table grows.
	db := must(sql.Open("pgx", database))
	defer db.Close()
	must(db.Exec("VACUUM ANALYZE"))
	var size float64
	if err := db.QueryRow("SELECT pg_total_relation_size('entries') / count(*) FROM entries").Scan(&size); err != nil {
		b.Fatal(err)
	}

	denied := []string{"denied"}
	for _, q := range []struct {
		name   string
		filter api.Filter
		empty  bool
	}{
		{name: "newest"},
		{name: "gateway+kind", filter: api.Filter{Selector: api.Selector{Gateway: "g7"}, Kinds: denied}},
		{name: "label+tool", filter: api.Filter{Selector: api.Selector{Labels: []string{"team=t3"}}, Tool: "cron"}},
		{name: "kinds+sender", filter: api.Filter{Kinds: []string{"denied", "asked"}, Sender: "telegram:30"}},
		{name: "tool+agent+sender+week", filter: api.Filter{Tool: "edit", Agent: "agent2", Sender: "telegram:9", Since: end.AddDate(0, 0, -21), Until: end.AddDate(0, 0, -14)}},
		{name: "session", filter: api.Filter{Session: "agent:agent1:telegram:3"}},
		{name: "run", filter: api.Filter{Run: "run-g500-3"}},
		{name: "rule+agent", filter: api.Filter{Rule: "sender", Agent: "agent3"}},
		{name: "common-values-no-match", filter: api.Filter{Tool: "exec", Kinds: denied}, empty: true},
		{name: "kinds+common-tool-no-match", filter: api.Filter{Tool: "exec", Kinds: []string{"denied", "asked"}}, empty: true},
		{name: "label+common-values-no-match", filter: api.Filter{Selector: api.Selector{Labels: []string{"env=prod"}}, Tool: "exec", Kinds: denied, Agent: "agent0"}, empty: true},
		{name: "unindexed-text-no-match", filter: api.Filter{Contains: "rm -rf"}, empty: true},
	} {
		b.Run(q.name, func(b *testing.B) {
			for b.Loop() {
				if page, err := api.QueryLedger.Call(b.Context(), r.admin, api.Query{Filter: q.filter}); err != nil || (len(page.Items) == 0) != q.empty {
					b.Fatalf("got %d entries, %v", len(page.Items), err)
				}
			}
			b.ReportMetric(size, "stored-B/entry")
		})
	}
}
