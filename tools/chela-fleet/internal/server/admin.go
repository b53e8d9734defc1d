package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

func (s *Server) adminHandler() http.Handler {
	mux := http.NewServeMux()
	s.serveAccess(mux)
	s.serveGateways(mux)
	s.servePolicy(mux)
	s.serveDrift(mux)

	answer(s, mux, api.GetOverview, s.overview)
	answer(s, mux, api.QueryLedger, anyone(s.store.Query))
	handle(s, mux, api.ExportLedger, s.export)
	answer(s, mux, api.ListAlerts, anyone(s.store.Alerts))
	answer(s, mux, api.AcknowledgeAlerts, func(ctx context.Context, by api.Token, r api.IDs) (api.None, error) {
		return api.None{}, s.store.Acknowledge(ctx, by.Name, r.IDs)
	})
	answer(s, mux, api.ListGrants, anyone(s.store.Grants))
	answer(s, mux, api.EndGrants, func(ctx context.Context, by api.Token, order api.GrantOrder) (api.None, error) {
		return api.None{}, s.store.EndGrants(ctx, by.Name, order)
	})
	answer(s, mux, api.ListHistory, anyone(s.store.History))

	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, http.StatusNotFound, api.NotFound("this server has no route %s %.200s; it may be older than its caller", r.Method, r.URL.Path))
	})
	return mux
}

// anyone adapts a read whose answer does not depend on who asks.
func anyone[Request, Answer any](read func(context.Context, Request) (Answer, error)) func(context.Context, api.Token, Request) (Answer, error) {
	return func(ctx context.Context, _ api.Token, request Request) (Answer, error) { return read(ctx, request) }
}

func listed[T any](items []T, err error) (api.List[T], error) { return api.List[T]{Items: items}, err }

func (s *Server) serveAccess(mux *http.ServeMux) {
	answer(s, mux, api.CreateSession, func(ctx context.Context, by api.Token, _ api.None) (api.NewToken, error) {
		secret := wire.NewSecret()
		token, err := s.store.CreateSession(ctx, by, secret)
		return api.NewToken{Token: token, Secret: api.FormatToken(s.Trust().Pin, secret)}, err
	})
	handle(s, mux, api.EndSession, func(w http.ResponseWriter, r *http.Request, _ api.Token, _ api.None) error {
		err := s.store.EndSession(r.Context(), secretOf(r))
		if err == nil {
			writeJSON(w, http.StatusOK, api.None{})
		}
		return err
	})
	answer(s, mux, api.ListTokens, func(ctx context.Context, _ api.Token, _ api.None) (api.List[api.Token], error) {
		return listed(s.store.Tokens(ctx))
	})
	answer(s, mux, api.CreateToken, func(ctx context.Context, by api.Token, r api.TokenRequest) (api.NewToken, error) {
		secret := wire.NewSecret()
		token, err := s.store.CreateToken(ctx, by.Name, r, secret)
		return api.NewToken{Token: token, Secret: api.FormatToken(s.Trust().Pin, secret)}, err
	})
	answer(s, mux, api.RevokeToken, func(ctx context.Context, by api.Token, r api.Named) (api.None, error) {
		return api.None{}, s.store.RevokeToken(ctx, by.Name, r.Name)
	})
	answer(s, mux, api.ListInvites, func(ctx context.Context, _ api.Token, _ api.None) (api.List[api.Invite], error) {
		return listed(s.store.Invites(ctx))
	})
	answer(s, mux, api.CreateInvite, func(ctx context.Context, by api.Token, r api.InviteRequest) (api.NewInvite, error) {
		token := wire.Token{Secret: wire.NewSecret(), Trust: s.Trust()}
		invite, err := s.store.CreateInvite(ctx, by.Name, r, token.Secret)
		return api.NewInvite{Invite: invite, Token: token.String()}, err
	})
	answer(s, mux, api.RevokeInvite, func(ctx context.Context, by api.Token, r api.IDs) (api.None, error) {
		return api.None{}, s.store.RevokeInvites(ctx, by.Name, r.IDs)
	})
}

func (s *Server) serveGateways(mux *http.ServeMux) {
	answer(s, mux, api.ListGateways, func(ctx context.Context, _ api.Token, selector api.Selector) (api.List[api.Gateway], error) {
		return listed(s.store.Gateways(ctx, selector))
	})
	answer(s, mux, api.GetGateway, anyone(s.gatewayDetail))
	answer(s, mux, api.LabelGateway, func(ctx context.Context, by api.Token, l api.Labelling) (api.Gateway, error) {
		if err := s.store.Label(ctx, by.Name, l); err != nil {
			return api.Gateway{}, err
		}
		return s.store.Gateway(ctx, l.Name)
	})
	answer(s, mux, api.RevokeGateway, func(ctx context.Context, by api.Token, r api.Named) (api.Gateway, error) {
		if err := s.store.Revoke(ctx, by.Name, r.Name); err != nil {
			return api.Gateway{}, err
		}
		return s.store.Gateway(ctx, r.Name)
	})
}

func (s *Server) gatewayDetail(ctx context.Context, r api.Named) (detail api.GatewayDetail, err error) {
	if detail.Gateway, err = s.store.Gateway(ctx, r.Name); err != nil {
		return detail, err
	}
	reports, err := s.store.Reports(ctx, api.Selector{Gateway: r.Name})
	if report := reports[detail.ID]; report != nil {
		detail.Report, detail.ReportedAt = &report.Report, report.At
	}
	return detail, err
}

func (s *Server) overview(ctx context.Context, by api.Token, _ api.None) (api.Overview, error) {
	policy, policyErr := s.store.Document(ctx, store.Policy, 0)
	gateways, gatewaysErr := s.store.Gateways(ctx, api.Selector{})
	drift, driftErr := s.drift(ctx, api.Selector{})
	o := api.Overview{You: by, PolicyVersion: policy.Version}
	for _, g := range gateways {
		if o.Entries += g.Ledger.Entries; !g.State.Member() {
			continue
		}
		o.Gateways++
		if g.State == api.Silent {
			o.Silent++
		}
		if g.PolicyVersion != policy.Version {
			o.Behind++
		}
	}
	for _, d := range drift.Gateways {
		if d.Status == api.Drifted {
			o.Drifted++
		}
	}
	err := cmp.Or(policyErr, gatewaysErr, driftErr, s.store.Counts(ctx, &o))
	return o, err
}
