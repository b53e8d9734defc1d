package wire

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
)

// replica answers Watch with its name, or with an error.
func replica(key ed25519.PrivateKey, name string, err error) http.Handler {
	mux := http.NewServeMux()
	Watch.Handle(mux, key, func(context.Context, string, Holding) (State, error) { return State{Name: name}, err })
	return mux
}

func serve(t *testing.T, handler http.Handler) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func dial(t *testing.T, trust Trust, urls ...string) *Client {
	t.Helper()
	c, err := NewClient(urls, trust, NewSecret())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestAClientMovesOnFromAReplicaThatCannotAnswer(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	_, stranger, _ := ed25519.GenerateKey(nil)
	broken := serve(t, replica(key, "", errors.New("password for db is hunter2")))
	impostor := serve(t, replica(stranger, "", &Error{Revoked, "revoked"}))
	good := serve(t, replica(key, "good", nil))

	c := dial(t, Trust{Key: public}, broken, impostor, good+"/")
	if state, err := Watch.Call(t.Context(), c, Holding{}); err != nil || state.Name != "good" || c.Server() != good {
		t.Errorf("got %+v, %v from %s", state, err, c.Server())
	}
	_, err := Watch.Call(t.Context(), dial(t, Trust{Key: public}, broken, impostor), Holding{})
	if _, believed := errors.AsType[*Error](err); err == nil || believed || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "not signed") {
		t.Errorf("got %v", err)
	}
	_, err = Watch.Call(t.Context(), dial(t, Trust{Key: public}, serve(t, replica(key, "", &Error{Revoked, "no"})), good), Holding{})
	if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Code != Revoked {
		t.Errorf("a signed refusal gave %v", err)
	}
}

func TestAnAnswerIsGoodOnlyOnce(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	first := httptest.NewRecorder()
	var cached atomic.Bool
	c := dial(t, Trust{Key: public}, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !cached.Swap(true) {
			replica(key, "a", nil).ServeHTTP(first, r)
		}
		maps.Copy(w.Header(), first.Header())
		_, _ = w.Write(first.Body.Bytes())
	})))
	if _, err := Watch.Call(t.Context(), c, Holding{}); err != nil {
		t.Fatal(err)
	}
	if _, err := Watch.Call(t.Context(), c, Holding{}); err == nil || !strings.Contains(err.Error(), "not signed") {
		t.Errorf("the same answer again gave %v", err)
	}
}

func TestOnlyThePinnedCertificateIsTrusted(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	s := httptest.NewUnstartedServer(replica(key, "a", nil))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	if _, err := Watch.Call(t.Context(), dial(t, Trust{public, PinOf(s.Certificate())}, s.URL), Holding{}); err != nil {
		t.Error(err)
	}
	for _, pin := range [][]byte{nil, make([]byte, 32)} {
		if _, err := Watch.Call(t.Context(), dial(t, Trust{public, pin}, s.URL), Holding{}); err == nil || !strings.Contains(err.Error(), "certificate") {
			t.Errorf("the pin %x gave %v", pin, err)
		}
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	_, key, _ := ed25519.GenerateKey(nil)
	for _, c := range []struct {
		secret, body string
		status       int
	}{{"", "{}", 401}, {NewSecret(), "{", 400}, {NewSecret(), strings.Repeat(" ", MaxBody+1), 413}} {
		r, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, string(Watch), strings.NewReader(c.body)), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+c.secret)
		if replica(key, "a", nil).ServeHTTP(w, r); w.Code != c.status {
			t.Errorf("got %d %s, want %d", w.Code, w.Body, c.status)
		}
	}
}

func TestTokensAndURLs(t *testing.T) {
	public, _, _ := ed25519.GenerateKey(nil)
	token := Token{NewSecret(), Trust{public, make([]byte, 32)}}
	if got, err := ParseToken("\ufeff" + token.String() + " \r\n"); err != nil || !reflect.DeepEqual(got, token) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, text := range []string{"", token.Secret, token.String()[:60], token.String()[1:]} {
		if _, err := ParseToken(text); err == nil {
			t.Errorf("%q is a token", text)
		}
	}
	for _, url := range []string{"fleet.example.com", "http://fleet.example.com", "https://me:secret@fleet.example.com", "ftp://localhost", "https://"} {
		if _, err := NewClient([]string{url}, token.Trust, ""); err == nil {
			t.Errorf("%q is accepted", url)
		}
	}
}
