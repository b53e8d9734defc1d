// Package rest serves the lab over HTTP. Every answer but a stream or a page is JSON, the OpenAPI
// document is made from the table of routes, and no other site's page can reach any of them.
package rest

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/chela/chela/sdk/plainjson"
	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lab"
)

const (
	// DefaultPort is the server's unless another is named.
	DefaultPort = 7777
	// TokenVariable holds the token that clients must give.
	TokenVariable = "CHELA_EXPERIMENT_TOKEN"

	minToken   = 16
	readLimit  = 30 * time.Second
	drainLimit = 5 * time.Second
)

// Server is the API's settings.
type Server struct {
	Lab  lab.Lab
	Bind string
	Port int
	// Token is required beyond loopback, unless NoAuth is set.
	Token  string
	NoAuth bool
	// Hosts are the names, besides localhost, by which a client without a token may call the server.
	Hosts []string
	// UnsafeHost lets a client ask for a run without confinement.
	UnsafeHost bool
	// Progress is told when the homeserver is being installed.
	Progress io.Writer
}

// Listen refuses an address that would be open to others by mistake.
func (s *Server) Listen() (net.Listener, error) {
	if s.Bind == "localhost" {
		s.Bind = "127.0.0.1"
	}
	address, err := netip.ParseAddr(s.Bind)
	switch {
	case err != nil:
		return nil, experiment.Invalid.Errorf("--bind takes an IP address of this machine, not %.80q", s.Bind)
	case s.Port < 0 || s.Port > 65535:
		return nil, experiment.Invalid.Errorf("the port %d is not between 0 and 65535", s.Port)
	case s.Token != "" && s.NoAuth:
		return nil, experiment.Invalid.Errorf("there is both a token and --no-auth; drop one")
	case s.Token != "" && len(s.Token) < minToken:
		return nil, experiment.Invalid.Errorf("the token is too short; give it %d characters or more", minToken)
	case s.Token == "" && !s.NoAuth && !address.IsLoopback():
		return nil, experiment.Invalid.Errorf("%s reaches beyond this machine; set %s, or pass --no-auth if only a VPN can reach it", address, TokenVariable)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(s.Bind, strconv.Itoa(s.Port)))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, experiment.Conflict.Errorf("port %d is taken; stop what uses it, or choose another with --port", s.Port)
	}
	return listener, err
}

// Serve answers until ctx ends. Runs go on after it.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: s.Handler(), ReadHeaderTimeout: readLimit, IdleTimeout: 4 * readLimit, BaseContext: func(net.Listener) context.Context { return ctx }}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	if server.Shutdown(drain) != nil {
		return server.Close()
	}
	return nil
}

// Handler serves every route behind the checks of origin and token.
func (s *Server) Handler() http.Handler {
	mux, methods := http.NewServeMux(), map[string][]string{}
	for _, r := range s.routes() {
		methods[r.path] = append(methods[r.path], r.method)
		mux.HandleFunc(r.method+" "+r.path, r.serve)
	}
	for path, allowed := range methods {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			refuse(w, http.StatusMethodNotAllowed, "method_not_allowed", "this route takes "+strings.Join(allowed, " or "))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusNotFound, string(experiment.NotFound), "there is no such route; see /openapi.json")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if why := s.foreign(r); why != "" {
			refuse(w, http.StatusForbidden, "forbidden", why)
		} else if r.URL.Path != "/health" && !s.authorized(r) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "unauthorized", "send the server's token as Authorization: Bearer TOKEN")
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

// foreign says why a request may come from another site's page. Unlike http.CrossOriginProtection,
// it covers GET, and a name that was rebound to this address.
func (s *Server) foreign(r *http.Request) string {
	origin := r.Header.Get("Origin")
	if !slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site")) || origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host {
		return "requests from another site's pages are refused"
	}
	host := r.Host
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, notIP := netip.ParseAddr(strings.Trim(host, "[]"))
	named := func(name string) bool { return strings.EqualFold(name, host) }
	if s.Token == "" && notIP != nil && !named("localhost") && !slices.ContainsFunc(s.Hosts, named) {
		return "this server does not go by that name; use its IP address, or start it with --allow-host NAME"
	}
	return ""
}

func (s *Server) authorized(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return s.Token == "" || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(s.Token)) == 1
}

// failure is the body of every error.
type failure struct {
	Error struct {
		Type    string `json:"type"`
		Message string `json:"message"`
	} `json:"error"`
}

// Faults that only HTTP has.
const (
	forbidden experiment.Fault = "forbidden"
	tooLarge  experiment.Fault = "too_large"
)

func fail(w http.ResponseWriter, err error) {
	fault, _ := errors.AsType[experiment.Fault](err)
	status := map[experiment.Fault]int{
		experiment.Invalid: http.StatusBadRequest, forbidden: http.StatusForbidden, experiment.NotFound: http.StatusNotFound,
		experiment.Conflict: http.StatusConflict, tooLarge: http.StatusRequestEntityTooLarge, experiment.Broken: http.StatusUnprocessableEntity,
		experiment.Unavailable: http.StatusServiceUnavailable,
	}[fault]
	refuse(w, cmp.Or(status, http.StatusInternalServerError), cmp.Or(string(fault), "internal"), err.Error())
}

func refuse(w http.ResponseWriter, status int, kind, message string) {
	var f failure
	f.Error.Type, f.Error.Message = kind, message
	answer(w, status, f)
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = plainjson.NewEncoder(w).Encode(body) // the client has gone
}
