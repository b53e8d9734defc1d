// Package server is one replica of a fleet's control plane: it answers gateways, admins and the
// console on one port.
//
// A replica keeps nothing that the database lacks, so it can be killed at any moment and any other
// can take the next call. It acknowledges an entry only once that is committed, and tells a gateway
// that its policy is current only after it has just asked the database.
package server

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

const (
	// DefaultSilentAfter leaves time for several heartbeats and a restart.
	DefaultSilentAfter = 2 * time.Minute
	// DefaultQuota is room for about 700,000 ordinary entries.
	DefaultQuota = 1 << 30

	// databaseTimeout bounds the work that no caller's context does.
	databaseTimeout  = 10 * time.Second
	drainTimeout     = 10 * time.Second
	expiryInterval   = time.Minute
	withdrawInterval = time.Second
)

// Options says how to serve. The zero value serves the fleet's own certificate.
type Options struct {
	// CertFile and KeyFile are a certificate to serve instead. They are read again when they change.
	CertFile, KeyFile string
	// PlainHTTP is for serving behind a proxy that ends TLS.
	PlainHTTP bool
	// SilentAfter is how long a gateway may go unheard before that is an alert.
	SilentAfter time.Duration
	// Webhook is a URL to which each new alert is posted.
	Webhook string
	// Keep is how long entries are kept after they arrive, or zero for ever.
	Keep time.Duration
	// Quota is how many bytes each gateway may add to the ledger in a day. Zero is DefaultQuota.
	Quota int64
	// Console serves what is no API.
	Console http.Handler
	Log     *slog.Logger
}

// Server is one replica.
type Server struct {
	Options
	store       *store.Store
	key         ed25519.PrivateKey
	certificate func() *tls.Certificate

	roster   *roster
	ingester *ingester
	presence *presence
	turns    turns
	// trials has a place for each test of a policy that may run.
	trials chan struct{}
	// closing is closed when the replica stops taking calls.
	closing chan struct{}
}

// New returns a replica on a database, which stays the caller's to close.
func New(ctx context.Context, db *store.Store, o Options) (*Server, error) {
	keys, err := db.Keys(ctx)
	if err != nil {
		return nil, err
	}
	o.SilentAfter, o.Log = cmp.Or(o.SilentAfter, DefaultSilentAfter), cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	s := &Server{
		Options: o, store: db, key: keys.Signing, certificate: func() *tls.Certificate { return &keys.Certificate },
		roster: newRoster(db, keys.Signing), ingester: newIngester(db, cmp.Or(o.Quota, DefaultQuota)), presence: newPresence(db, o.SilentAfter),
		turns: turns{calls: map[int64]int{}}, trials: make(chan struct{}, maxTrials), closing: make(chan struct{}),
	}
	if o.CertFile != "" {
		if s.certificate, err = watchCertificate(o.CertFile, o.KeyFile, o.Log); err != nil {
			return nil, err
		}
	}
	return s, s.roster.refresh(ctx)
}

// Trust is how a gateway knows this fleet.
func (s *Server) Trust() wire.Trust {
	return wire.Trust{Key: s.key.Public().(ed25519.PublicKey), Pin: wire.PinOf(s.certificate().Leaf)}
}

// Serve answers on a listener until the context ends, and then finishes the calls that it has taken.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	// The workers outlive ctx, since the last calls need them.
	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stopWork()
	workers.Go(func() { s.ingester.run(work) })
	workers.Go(func() { s.every(work, rosterInterval, "read the fleet's changes", s.roster.refresh) })
	workers.Go(func() { s.every(work, presenceInterval, "record heartbeats", s.presence.flush) })
	workers.Go(func() { s.every(work, announceInterval, "announce alerts", s.announce) })
	workers.Go(func() { s.every(work, withdrawInterval, "mark withdrawn entries", s.store.Withdraw) })
	if s.Keep > 0 {
		workers.Go(func() { s.every(work, expiryInterval, "remove old entries", s.expire) })
	}

	web := &http.Server{
		Handler:           s.handler(),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: time.Minute, WriteByteTimeout: time.Minute},
		TLSConfig:         &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate(), nil }},
		// What it logs is mostly strangers' failed handshakes.
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	workers.Go(func() {
		if s.PlainHTTP {
			failed <- web.Serve(listener)
		} else {
			failed <- web.ServeTLS(listener, "", "")
		}
	})
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	close(s.closing)
	drain, cancel := context.WithTimeout(work, drainTimeout)
	defer cancel()
	if web.Shutdown(drain) != nil {
		err = errors.Join(err, web.Close())
	}
	return err
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/fleet/", s.gatewayHandler())
	mux.Handle("/api/", s.adminHandler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if s.roster.refresh(r.Context()) != nil {
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	})
	if s.Console != nil {
		mux.Handle("/", s.Console)
	}
	return mux
}

func (s *Server) expire(ctx context.Context) error {
	removed, err := s.store.Expire(ctx, time.Now().Add(-s.Keep))
	if removed > 0 {
		s.Log.Info("removed old entries", "count", removed)
	}
	return err
}

// every repeats a job until the context ends. It logs when the job starts and stops failing, and not each failure.
func (s *Server) every(ctx context.Context, interval time.Duration, what string, job func(context.Context) error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := job(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.Log.Error("cannot "+what+"; will keep trying", "error", err)
		} else if err == nil && failing {
			s.Log.Info("can " + what + " again")
		}
		failing = err != nil
	}
}
