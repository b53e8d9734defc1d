package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/drift"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

func (s *Server) serveDrift(mux *http.ServeMux) {
	answer(s, mux, api.GetDrift, anyone(s.drift))
	answer(s, mux, api.GetBaseline, func(ctx context.Context, _ api.Token, r api.Version) (api.Document, error) {
		return s.store.Document(ctx, store.Baseline, r.Version)
	})
	answer(s, mux, api.ApplyBaseline, func(ctx context.Context, by api.Token, draft api.Draft) (api.Published, error) {
		draft.Source = normalized(draft.Source)
		if _, err := drift.Parse(draft.Source); err != nil {
			return api.Published{}, api.Invalid("%v", err)
		}
		return s.store.Publish(ctx, by.Name, store.Baseline, draft)
	})
	answer(s, mux, api.CaptureBaseline, func(ctx context.Context, _ api.Token, r api.Named) (draft api.Draft, _ error) {
		g, err := s.gatewayDetail(ctx, r)
		if err != nil {
			return draft, err
		} else if g.Report == nil {
			return draft, api.Conflict("%s has not sent a report yet; start it, or name another gateway", g.Name)
		}
		if draft.Source, err = drift.Capture(g.Report); err != nil {
			return draft, api.Conflict("%s cannot be a baseline: %v", g.Name, err)
		}
		return draft, nil
	})
}

func (s *Server) drift(ctx context.Context, selector api.Selector) (api.DriftReport, error) {
	declared, declaredErr := s.store.Document(ctx, store.Baseline, 0)
	gateways, gatewaysErr := s.store.Gateways(ctx, selector)
	reports, reportsErr := s.store.Reports(ctx, selector)
	baselines, parseErr := drift.Parse(cmp.Or(declared.Source, "baselines: []"))
	result := api.DriftReport{BaselineVersion: declared.Version, Gateways: []api.Drift{}}
	if err := cmp.Or(declaredErr, gatewaysErr, reportsErr, parseErr); err != nil {
		return result, err
	}
	for _, g := range gateways {
		if !g.State.Member() {
			continue
		}
		d := baselines.Compare(g, nil)
		if report := reports[g.ID]; report != nil {
			d = baselines.Compare(g, &report.Report)
			d.ReportedAt = report.At
		}
		result.Gateways = append(result.Gateways, d)
	}
	return result, nil
}
