package server

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/fleettest"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

func TestMain(m *testing.M) { fleettest.Main(m) }

// replica is a running server, and an admin's client of it.
type replica struct {
	*Server
	t     testing.TB
	url   string
	admin *api.Client
	stop  func()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t testing.TB, address string, o Options) *replica {
	t.Helper()
	db, err := store.Open(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r := &replica{Server: must(New(t.Context(), db, o)), t: t, url: "https://" + listener.Addr().String()}
	secret := wire.NewSecret()
	must(db.CreateToken(t.Context(), store.ByDatabase, api.TokenRequest{Name: "admin-" + secret[:6], Role: api.Admin}, secret))
	r.admin = r.client(api.FormatToken(r.Trust().Pin, secret))

	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- r.Serve(ctx, listener) }()
	r.stop = sync.OnceFunc(func() {
		r.admin.Close()
		cancel()
		if err := errors.Join(<-served, db.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(r.stop)
	return r
}

func (r *replica) client(token string) *api.Client {
	client := must(api.NewClient(r.url, token))
	r.t.Cleanup(client.Close)
	return client
}

// call makes an admin's call that must succeed.
func call[Request, Answer any](r *replica, route api.Route[Request, Answer], request Request) Answer {
	r.t.Helper()
	answer, err := route.Call(r.t.Context(), r.admin, request)
	if err != nil {
		r.t.Fatalf("%s %s: %v", route.Method, route.Path, err)
	}
	return answer
}

// join enrols a gateway that calls this replica, and then the others.
func (r *replica) join(name, labels string, others ...*replica) *fleettest.Gateway {
	r.t.Helper()
	invite := call(r, api.CreateInvite, api.InviteRequest{Name: name, Labels: must(api.ParseLabels(strings.Fields(labels)))})
	urls := []string{r.url}
	for _, other := range others {
		urls = append(urls, other.url)
	}
	g, err := fleettest.Join(r.t.Context(), invite.Token, "", urls...)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(g.Client.Close)
	return g
}

func (r *replica) push(g *fleettest.Gateway, entries ...ledger.Entry) {
	r.t.Helper()
	g.Append(entries...)
	if err := g.Push(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func wantStatus(t testing.TB, err error, status int, text string) {
	t.Helper()
	if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Status != status || !strings.Contains(refusal.Message, text) {
		t.Errorf("got %#v, want HTTP %d with %q", err, status, text)
	}
}

func wantCode(t testing.TB, err error, code wire.Code) {
	t.Helper()
	if refusal, ok := errors.AsType[*wire.Error](err); !ok || refusal.Code != code {
		t.Errorf("got %v, want the refusal %s", err, code)
	}
}
