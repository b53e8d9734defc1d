package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/chain"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

const (
	// maxStrangerBody caps what is read from a caller who will be refused, or wants to enrol.
	maxStrangerBody = 64 << 10
	// maxCalls is twice what a gateway makes at once, since a replica may hold some that it gave up on.
	maxCalls = 8
)

// turns counts each gateway's calls under way, so that none takes more than its share of a replica.
type turns struct {
	mu    sync.Mutex
	calls map[int64]int
}

func (t *turns) take(gateway int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls[gateway] == maxCalls {
		return false
	}
	t.calls[gateway]++
	return true
}

func (t *turns) end(gateway int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls[gateway]--
}

// caller is who made a call, as found before its body is read.
type caller struct {
	member  *member
	refusal error
	address string
}

type callerKey struct{}

func (s *Server) gatewayHandler() http.Handler {
	mux := http.NewServeMux()
	wire.Enroll.Handle(mux, s.key, func(ctx context.Context, secret string, e wire.Enrollment) (wire.Enrolled, error) {
		enrolled, err := s.store.Enroll(ctx, secret, e)
		return enrolled, s.logged(ctx, string(wire.Enroll), err)
	})
	forMembers(s, mux, wire.Watch, s.watch)
	forMembers(s, mux, wire.PushLedger, func(ctx context.Context, c caller, batch wire.Batch) (ack wire.Ack, _ error) {
		examined, err := chain.Examine(batch)
		if err == nil {
			ack.Cursor, err = s.ingester.push(ctx, c.member.ID, examined)
		}
		return ack, err
	})
	forMembers(s, mux, wire.PushGrants, func(ctx context.Context, c caller, grants wire.Grants) (wire.None, error) {
		return wire.None{}, s.store.SaveGrants(ctx, c.member.ID, grants.Grants)
	})
	forMembers(s, mux, wire.PushReport, func(ctx context.Context, c caller, report wire.Report) (wire.None, error) {
		return wire.None{}, s.store.SaveReport(ctx, c.member.ID, report)
	})
	forMembers(s, mux, wire.Leave, func(ctx context.Context, c caller, _ wire.None) (wire.None, error) {
		return wire.None{}, s.store.Leave(ctx, c.member.Member)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var c caller
		c.address, _, _ = net.SplitHostPort(r.RemoteAddr)
		c.member, c.refusal = s.roster.find(r.Context(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		if c.refusal == nil {
			if s.turns.take(c.member.ID) {
				defer s.turns.end(c.member.ID)
			} else {
				c.refusal = &wire.Error{Code: wire.Unavailable, Message: fmt.Sprintf("this gateway has %d calls under way already; do several hosts use its secret?", maxCalls)}
			}
		}
		if c.refusal != nil {
			r.Body = http.MaxBytesReader(w, r.Body, maxStrangerBody)
		}
		mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, c)))
	})
}

// forMembers serves a route to the gateways that are in the fleet.
func forMembers[Request, Answer any](s *Server, mux *http.ServeMux, route wire.Route[Request, Answer], serve func(context.Context, caller, Request) (Answer, error)) {
	route.Handle(mux, s.key, func(ctx context.Context, _ string, request Request) (answer Answer, _ error) {
		c := ctx.Value(callerKey{}).(caller)
		err := c.refusal
		if err == nil {
			answer, err = serve(ctx, c, request)
		}
		return answer, s.logged(ctx, string(route), err)
	})
}

// logged logs a failure that its caller is not told the cause of. While the database is down every
// call fails, and the log has said so once.
func (s *Server) logged(ctx context.Context, route string, err error) error {
	if _, refusal := errors.AsType[*wire.Error](err); err != nil && !refusal && ctx.Err() == nil && s.roster.refresh(ctx) == nil {
		s.Log.Error("a call failed", "route", route, "error", err)
	}
	return err
}

// watch holds a call until the gateway should be told something new. Its answer lets the gateway go
// on working, so it comes only just after a read of the database.
func (s *Server) watch(ctx context.Context, c caller, holding wire.Holding) (wire.State, error) {
	s.presence.heard(c.member.ID, store.Heartbeat{At: time.Now(), Address: c.address, PolicyVersion: holding.PolicyVersion, Refused: holding.Refused})
	const beatsPerSilence = 3
	timer := time.NewTimer(min(holding.Wait(), s.SilentAfter/beatsPerSilence))
	defer timer.Stop()
	err := s.roster.refresh(ctx)
	for over := holding.Wait() == 0; err == nil; {
		m, state, changed := s.roster.state(c.member.Secret)
		switch refusal := m.refusal(); {
		case refusal != nil || state.Tag != holding.Tag:
			return state, refusal
		case over && state.PolicyVersion == holding.PolicyVersion:
			state.Policy = nil
			fallthrough
		case over:
			return state, nil
		}
		select {
		case <-changed:
		case <-timer.C:
			over, err = true, s.roster.refresh(ctx)
		case <-s.closing:
			err = &wire.Error{Code: wire.Unavailable, Message: "this replica is stopping"}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return wire.State{}, err
}
