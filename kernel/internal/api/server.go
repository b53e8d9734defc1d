// Package api serves the gateway's one port: probes, an OpenAI-compatible endpoint, direct tool
// calls, plugins' views, and the operator WebSocket, which speaks OpenClaw's Gateway protocol 4.
//
// Only the probes and the sign-in page answer without authentication, and no credential reaches a
// plugin. Every request and every frame is judged by the config in force at that moment.
// No client can delay another client, or a turn that is not its own.
package api

import (
	"context"
	"errors"
	"iter"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/turn"
)

const (
	handshakeTimeout = 10 * time.Second
	// transferTimeout bounds reading one request, and each write.
	transferTimeout = 30 * time.Second
	// tickInterval is how often a quiet socket or stream shows that it is alive.
	tickInterval = 15 * time.Second
)

// Backend is the gateway behind the API. The texts of its errors are shown to clients.
type Backend interface {
	Ready() bool
	// Run runs a turn that ends with ctx. The callback may be nil.
	Run(ctx context.Context, request turn.Request, report func(turn.Event)) (turn.Result, error)
	// Submit stores a turn or a chat command. Unless it is a duplicate or refused, exactly one
	// Ended event for it must reach Publish, even if it is stopped while it waits.
	Submit(request turn.Request, idempotencyKey string) (runID string, duplicate bool, err error)
	// Stop reports whether the session had anything to stop.
	Stop(sessionKey string) bool
	ResetSession(ctx context.Context, key string) error
	DeleteSession(ctx context.Context, key string) error
	Sessions(ctx context.Context, filter store.SessionFilter) ([]store.Session, error)
	SessionByID(id string) (store.Session, error)
	SessionByKey(key string) (store.Session, error)
	// Transcript returns a session's entries [start, end), counted from zero.
	Transcript(ctx context.Context, sessionID string, start, end int) ([]session.Entry, error)
	Ledger(ctx context.Context, filter ledger.Filter) iter.Seq2[ledger.Record, error]
	// InvokeTool takes one call through the gate, under the deny list for HTTP.
	InvokeTool(ctx context.Context, agentID, sessionKey, tool string, args []byte) gate.Outcome
	// Infer makes one model call, with no tools and no session.
	Infer(ctx context.Context, request turn.Request) (turn.Result, error)
	PendingApprovals() []approval.Pending
	ResolveApproval(id string, answer approval.Answer) error
}

// Options are what a Server needs.
type Options struct {
	// Config returns the config in force.
	Config func() *config.Snapshot
	// Token is used when the auth mode is "token" and the config has none.
	Token   string
	Version string
	Log     hclog.Logger
	Backend Backend
	// Metrics returns a page in Prometheus's text format.
	Metrics func(context.Context) []byte
}

// Server is the API. It is safe for concurrent use.
type Server struct {
	options Options
	backend Backend
	started time.Time
	http    *http.Server
	routes  map[string]route
	lockout lockout
	runs    runs
	// abandon cancels every request.
	abandon  context.CancelFunc
	requests sync.WaitGroup

	mu      sync.RWMutex
	methods map[string]method
	sockets map[*socket]struct{}
	closed  bool
	views   []*servedView
	// viewState changes whenever the answer to views.list may.
	viewState string
	links     map[string]link
	tickets   map[string]*ticket
}

// New returns a server that does nothing until Serve is called.
func New(options Options) *Server {
	ctx, abandon := context.WithCancel(context.Background())
	s := &Server{options: options, backend: options.Backend, started: time.Now(), abandon: abandon, sockets: map[*socket]struct{}{}, runs: newRuns()}
	s.routes, s.methods = s.httpRoutes(), s.builtinMethods()
	s.links, s.tickets = map[string]link{}, map[string]*ticket{}
	s.Handle("views.list", Read, s.listViews)
	s.Handle("views.signIn", Admin, s.newLink)
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.serveHTTP),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: handshakeTimeout,
		ReadTimeout:       transferTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          options.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	return s
}

// Serve answers on the listener, and returns nil after Close.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close stops listening, says goodbye on every socket, and lets HTTP requests finish until ctx ends.
// It cancels those that are left, and returns when all have returned.
func (s *Server) Close(ctx context.Context) error {
	s.mu.Lock()
	s.closed = true
	for c := range s.sockets {
		c.sayGoodbye()
	}
	s.mu.Unlock()
	// Shutdown would wait five seconds for a connection on which no request has come.
	shutdown, stop := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	waiting.Go(func() { s.requests.Wait(); stop() })
	if s.http.Shutdown(shutdown) == nil {
		<-shutdown.Done()
	}
	s.abandon()
	err := s.http.Close()
	waiting.Wait()
	return err
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	s.mu.RLock()
	closed := s.closed
	if !closed {
		s.requests.Add(1)
		defer s.requests.Done()
	}
	s.mu.RUnlock()

	var err error
	switch {
	case closed:
		err = refuse(http.StatusServiceUnavailable, "the gateway is shutting down")
	case strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		err = s.serveSocket(w, r)
	default:
		err = s.serveRoute(w, r)
	}
	if err != nil {
		writeError(w, r, err)
	}
}
