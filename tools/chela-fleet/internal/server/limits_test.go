package server

import (
	"context"
	"database/sql"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/fleettest"
)

func TestFleetLimitsEachGatewayAlone(t *testing.T) {
	t.Parallel()
	address, entry := fleettest.SQLite(t), ledger.Entry{Kind: ledger.Allowed, Tool: "read"}
	r := start(t, address, Options{Quota: 1})
	greedy, other := r.join("greedy", ""), r.join("other", "")
	r.push(greedy, entry)
	greedy.Append(entry)
	if err := greedy.Push(t.Context()); err == nil || !strings.Contains(err.Error(), "quota") {
		t.Errorf("over its quota: %v", err)
	}

	holding := wire.Holding{Tag: must(wire.Watch.Call(t.Context(), greedy.Client, wire.Holding{})).Tag, WaitMs: wire.MaxWait.Milliseconds()}
	ctx, hangUp := context.WithCancel(t.Context())
	var watchers sync.WaitGroup
	for range maxCalls {
		watchers.Go(func() {
			for ctx.Err() == nil {
				_, _ = wire.Watch.Call(ctx, greedy.Client, holding)
			}
		})
	}
	eventually(t, "one more call is refused", func() bool {
		_, err := wire.Watch.Call(t.Context(), greedy.Client, wire.Holding{})
		return err != nil && strings.Contains(err.Error(), "calls under way")
	})
	r.push(other, entry)
	hangUp()
	watchers.Wait()
	eventually(t, "its calls are taken again", func() bool {
		_, err := wire.Watch.Call(t.Context(), greedy.Client, wire.Holding{})
		return err == nil
	})

	roomy := start(t, address, Options{})
	greedy.Client = must(wire.NewClient([]string{roomy.url}, r.Trust(), greedy.Secret))
	defer greedy.Client.Close()
	roomy.push(greedy)
	if o := call(r, api.GetOverview, api.None{}); o.Entries != 3 || o.OpenAlerts != 1 {
		t.Errorf("with a higher quota, the overview is %+v", o)
	}
}

func TestFleetPostsAnAlertAgainUntilTheWebhookTakesIt(t *testing.T) {
	t.Parallel()
	var posts atomic.Int64
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if posts.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(webhook.Close)
	address := fleettest.SQLite(t)
	r := start(t, address, Options{Webhook: webhook.URL})
	must(wire.Leave.Call(t.Context(), r.join("web", "").Client, wire.None{}))
	eventually(t, "the first post fails", func() bool { return posts.Load() > 0 })

	db := must(sql.Open("sqlite", address+"?_pragma=busy_timeout(30000)"))
	defer db.Close()
	must(db.Exec("UPDATE alerts SET announce_at = announce_at - ? WHERE announce_at > 0", announceRetry.Milliseconds()))
	eventually(t, "the alert is announced", func() bool {
		var due int64
		return db.QueryRow("SELECT announce_at FROM alerts").Scan(&due) == nil && due == 0
	})
	if n := posts.Load(); n != 2 {
		t.Errorf("it was posted %d times", n)
	}
}
