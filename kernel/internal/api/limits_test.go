package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/chela/chela/sdk/client"
)

func TestLimitsOfSockets(t *testing.T) {
	f := newFixture(t, `trustedProxies: ["127.0.0.1"]`)
	open := func(n int, header http.Header) {
		t.Helper()
		for i := range n + 1 {
			conn, resp, err := websocket.Dial(t.Context(), f.url, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // Dial owns the body.
			if err == nil {
				t.Cleanup(func() { _ = conn.CloseNow() })
			}
			if (err == nil) != (i < n) || err != nil && resp.StatusCode != http.StatusServiceUnavailable {
				t.Fatalf("socket %d of %d gave %v", i+1, n, err)
			}
		}
	}
	open(16, http.Header{"X-Forwarded-For": {"192.0.2.1"}})
	open(512-16, nil)
}

func TestLimitOfSignInLinks(t *testing.T) {
	c := newViewFixture(t, "").dial(client.Options{})
	for range 256 {
		equal(t, c.Call(t.Context(), "views.signIn", nil, nil), nil)
	}
	if err := c.Call(t.Context(), "views.signIn", nil, nil); !strings.Contains(fmt.Sprint(err), "256 sign-in links") {
		t.Errorf("got %v", err)
	}
}

func TestLimitOfAFrame(t *testing.T) {
	s := newFixture(t, "").open()
	s.exchange(`{"type":"req","id":"1","method":"connect","params":{"minProtocol":4,"maxProtocol":4,"auth":{"token":"`+token+`"}}}`, "hello-ok")
	go func() { _ = s.Write(t.Context(), websocket.MessageText, make([]byte, 25<<20+1)) }() // The gateway hangs up on it.
	s.closesWith(websocket.StatusMessageTooBig)
}
