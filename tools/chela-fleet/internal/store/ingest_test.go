package store

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/chain"
	"github.com/chela/chela/tools/chela-fleet/internal/fleettest"
)

func (g *gateway) add(n int, tool string) {
	for range n {
		g.Append(ledger.Entry{Kind: ledger.Allowed, Tool: tool})
	}
}

func (g *gateway) ingest(t *testing.T, s *Store, batch wire.Batch) (ledger.Mark, error) {
	p := &Push{Gateway: g.ID, Batch: must(chain.Examine(batch))}
	err := s.Ingest(t.Context(), []*Push{p})
	return p.Cursor, err
}

// send brings the server up to date as a gateway that has just started would, in batches of a size.
func (g *gateway) send(t *testing.T, s *Store, size int) {
	t.Helper()
	push := func(batch wire.Batch) (ledger.Mark, error) { return g.ingest(t, s, batch) }
	cursor, err := g.Send(ledger.Mark{}, size, push)
	if err != nil {
		t.Fatal(err)
	}
	if again := must(push(g.Batch(cursor, size))); again != cursor {
		t.Fatalf("with nothing new, the cursor moved from %v to %v", cursor, again)
	}
}

func lines(t *testing.T, s *Store, f api.Filter, order Order) (found []string) {
	for e, err := range s.Entries(t.Context(), f, order) {
		if check(err); !json.Valid(e.Entry.Entry) {
			t.Errorf("entry %d is given as %q, which is not JSON", e.Seq, e.Entry.Entry)
		}
		found = append(found, e.Line)
	}
	return found
}

func (g *gateway) filter() api.Filter { return api.Filter{Selector: api.Selector{Gateway: g.Name}} }

func TestFleetNoticesTamperingAndGoesOnRecording(t *testing.T) {
	edit := func(i int, from, to string) func(*gateway) {
		return func(g *gateway) {
			g.add(3, "new")
			g.Records[i].Line = strings.Replace(g.Records[i].Line, from, to, 1)
		}
	}
	// Each starts when entries 1 to 6 have been sent.
	cases := map[string]struct {
		tamper            func(*gateway)
		alerts            string
		stored, withdrawn int
	}{
		"honest":          {func(g *gateway) { g.add(3, "new") }, "", 9, 0},
		"pruned":          {func(g *gateway) { g.Prune(6); g.add(1, "new") }, "", 7, 0},
		"cut":             {func(g *gateway) { g.Truncate(4) }, "rewind", 6, 2},
		"emptied":         {func(g *gateway) { g.Truncate(0) }, "rewind", 6, 6},
		"cut-and-shorter": {func(g *gateway) { g.Truncate(2); g.add(1, "new") }, "rewind", 7, 4},
		"same-length":     {func(g *gateway) { g.Truncate(3); g.add(3, "new") }, "fork", 9, 3},
		"longer":          {func(g *gateway) { g.Truncate(3); g.add(5, "new") }, "fork", 11, 3},
		"skipped":         {func(g *gateway) { g.add(4, "new"); g.Prune(8) }, "gap", 8, 0},
		"edited":          {edit(7, "new", "old"), "damage", 9, 0},
		"edited-last":     {edit(8, `"hash":"`, `"hash":"f`), "damage", 9, 0},
		"renumbered":      {edit(6, `"seq":7`, `"seq":9999`), "damage", 9, 0},
		"garbage":         {edit(6, `{`, "\x00\n<"), "damage", 9, 0},
		"new-key": {func(g *gateway) {
			g.Key = fleettest.NewLedger().Key
			g.Append(ledger.Entry{Kind: ledger.Checkpoint}, ledger.Entry{Kind: ledger.Checkpoint})
		}, "key", 8, 0},
		"forged-signature": {func(g *gateway) {
			g.Append(ledger.Entry{Kind: ledger.Checkpoint})
			r := &g.Records[6]
			r.Line = strings.Replace(r.Line, r.Sig, strings.Repeat("0", len(r.Sig)), 1)
		}, "damage", 7, 0},
	}
	onBoth(t, func(t *testing.T, s *Store) {
		for name, c := range cases {
			for _, size := range []int{1, 100} {
				t.Run(fmt.Sprint(name, "/", size), func(t *testing.T) {
					g := join(t, s, fmt.Sprint(name, size))
					g.add(6, "old")
					g.send(t, s, size)
					c.tamper(g)
					g.send(t, s, size)
					withdrawn := g.filter()
					withdrawn.Withdrawn = true
					got := fmt.Sprint(alerts(t, s, g.Name), len(lines(t, s, g.filter(), OldestFirst)), len(lines(t, s, withdrawn, OldestFirst)))
					if want := fmt.Sprint(c.alerts, c.stored, c.withdrawn); got != want {
						t.Errorf("the alerts, stored and withdrawn are %s, want %s", got, want)
					}
					g.add(2, "later")
					g.send(t, s, size)
					if held := lines(t, s, g.filter(), Chained); !slices.Equal(held[len(held)-2:], g.Lines()[len(g.Records)-2:]) || alerts(t, s, g.Name) != c.alerts {
						t.Errorf("later entries were not recorded quietly: the alerts are [%s]", alerts(t, s, g.Name))
					}
				})
			}
		}
	})
}

// Whatever is done to a ledger, sending it ends, all that was ever sent is held once, and the server knows its present lines.
func TestFleetConvergesOnAnyLedger(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		for seed := range uint64(12) {
			random, g := rand.New(rand.NewPCG(seed, 0)), join(t, s, fmt.Sprint("seed", seed))
			sent := map[string]bool{}
			var backup fleettest.Ledger
			for step := range 10 {
				switch n := len(g.Records); random.IntN(5) {
				case 0:
					g.Truncate(random.Int64N(g.Head.Seq + 1))
				case 1:
					if backup.Key != nil {
						*g.Ledger, backup = backup, *g.Ledger
					} else {
						backup = *g.Ledger
						backup.Records = slices.Clone(g.Records)
					}
				case 2:
					// An unsent entry is edited and hashed again, so the next does not follow it.
					g.add(1, fmt.Sprint("first", step))
					follows := g.Head
					g.Records = g.Records[:n]
					g.Head.Seq--
					g.add(1, fmt.Sprint("second", step))
					g.Head = follows
					g.add(1, "after")
				}
				g.add(random.IntN(3), fmt.Sprint("step", step))
				g.send(t, s, 1+random.IntN(4))
				for _, line := range g.Lines() {
					sent[line] = true
				}
				if held := lines(t, s, g.filter(), Chained); !slices.Equal(held, g.Lines()) {
					t.Fatalf("seed %d, step %d: the server has\n%s\nand the gateway\n%s", seed, step, strings.Join(held, "\n"), strings.Join(g.Lines(), "\n"))
				}
			}
			if held := lines(t, s, g.filter(), OldestFirst); len(held) != len(sent) || must(s.Gateway(t.Context(), g.Name)).Ledger.Entries != int64(len(sent)) {
				t.Errorf("seed %d: %d lines were sent, and %d are held", seed, len(sent), len(held))
			}
		}
	})
}

func TestFleetStoresABatchOnceHoweverItIsRepeated(t *testing.T) {
	fleettest.OnBoth(t, func(t *testing.T, address string) {
		replicas := []*Store{open(t, address), open(t, address)}
		a, b := join(t, replicas[0], "a"), join(t, replicas[0], "b")
		a.add(1100, "read")
		b.add(1100, "read")
		var senders sync.WaitGroup
		for i := range 4 {
			senders.Go(func() {
				// Each group has both gateways twice, in an order that would deadlock locks taken as they come.
				group := [][]*gateway{{a, b, a, b}, {b, a, b, a}}[i/2]
				for cursors := map[*gateway]ledger.Mark{}; cursors[a] != a.Head || cursors[b] != b.Head; {
					var pushes []*Push
					for _, g := range group {
						pushes = append(pushes, &Push{Gateway: g.ID, Batch: must(chain.Examine(g.Batch(cursors[g], 90+i)))})
					}
					check(replicas[i%2].Ingest(t.Context(), pushes))
					for n, g := range group {
						cursors[g] = pushes[n].Cursor
					}
				}
			})
		}
		senders.Wait()
		for _, g := range []*gateway{a, b} {
			s := replicas[1]
			if !slices.Equal(lines(t, s, g.filter(), OldestFirst), g.Lines()) || !slices.Equal(lines(t, s, g.filter(), Chained), g.Lines()) || alerts(t, s, g.Name) != "" {
				t.Errorf("%s: the server has other lines than those sent, or the alerts [%s]", g.Name, alerts(t, s, g.Name))
			}
			if l := must(s.Gateway(t.Context(), g.Name)).Ledger; l.SignedThrough != 1024 || l.Cursor != g.Head.String() || l.Pending != 0 {
				t.Errorf("%s: %+v", g.Name, l)
			}
		}
	})
}

func TestFleetQueries(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		prod, dev, day := join(t, s, "prod", "env=prod"), join(t, s, "dev", "env=dev"), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
		const odd = "x' OR 1=1 --\x00%"
		prod.Append(
			ledger.Entry{Call: "a", Time: day, Kind: ledger.Allowed, Tool: "exec", Sender: "irc:ada", Agent: "main", Args: []byte(`{"command":"echo \"100%\" > ü"}`)},
			ledger.Entry{Call: "b", Time: day, Kind: ledger.Denied, Tool: odd, Sender: "irc:bob", Rule: "sender", Run: "r1"},
			ledger.Entry{Call: "e", Time: day.AddDate(0, 0, 2), Kind: ledger.Asked, Tool: "exec", Session: "s1"},
		)
		dev.Append(
			ledger.Entry{Call: "c", Time: day, Kind: ledger.Denied, Tool: "exec", Sender: "irc:ada"},
			ledger.Entry{Call: "d", Time: day.AddDate(0, 0, 1), Kind: ledger.Allowed, Tool: strings.Repeat("long", 2000)},
		)
		prod.send(t, s, 10)
		dev.send(t, s, 10)
		for _, c := range []struct {
			filter api.Filter
			want   string
		}{
			{api.Filter{}, "edcba"},
			{api.Filter{Selector: api.Selector{Labels: []string{"env=prod"}}}, "eba"},
			{api.Filter{Selector: api.Selector{Gateway: "dev", Labels: []string{"env=prod"}}}, ""},
			{api.Filter{Kinds: []string{"denied", "asked"}}, "ecb"},
			{api.Filter{Tool: "exec", Sender: "irc:ada"}, "ca"},
			{api.Filter{Tool: odd}, "b"},
			{api.Filter{Agent: "main"}, "a"},
			{api.Filter{Session: "s1"}, "e"},
			{api.Filter{Run: "r1", Rule: "sender"}, "b"},
			{api.Filter{Since: day.AddDate(0, 0, 1), Until: day.AddDate(0, 0, 2)}, "d"},
			{api.Filter{Contains: `"100%" > ü`}, "a"},
			{api.Filter{Contains: "\x00%"}, "b"},
		} {
			got := ""
			for query := (api.Query{Filter: c.filter, Limit: 2}); ; {
				page := must(s.Query(t.Context(), query))
				for _, e := range page.Items {
					got += e.Record().Call
				}
				if query.Page = page.Next; page.Next == "" {
					break
				}
			}
			if got != c.want {
				t.Errorf("%s gives %q, want %q", api.EncodeQuery(c.filter), got, c.want)
			}
		}
	})
}

func TestFleetExpiresEntriesByTheirArrival(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		g, old := join(t, s, "web"), time.Now().AddDate(-1, 0, 0)
		for range expiryBatch + 20 {
			g.Append(ledger.Entry{Kind: ledger.Allowed, Time: old})
		}
		g.send(t, s, wire.MaxBatchLines)
		expired := len(g.Records) - 5
		must(s.writer.Exec("UPDATE entries SET received_at = at WHERE seq <= $1", expired))
		if removed := must(s.Expire(t.Context(), time.Now().AddDate(0, -1, 0))); removed != expired {
			t.Errorf("removed %d, want %d", removed, expired)
		}
		g.add(1, "later")
		g.send(t, s, wire.MaxBatchLines)
		if !slices.Equal(lines(t, s, g.filter(), Chained), g.Lines()[expired:]) || must(s.Gateway(t.Context(), "web")).Ledger.Entries != 6 || alerts(t, s, "web") != "" {
			t.Errorf("afterwards: %+v, with the alerts [%s]", must(s.Gateway(t.Context(), "web")).Ledger, alerts(t, s, "web"))
		}
	})
}
