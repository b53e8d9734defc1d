package server

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/chela/chela/plugins/fleet/rules"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/replay"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

// The defaults and limits of a trial.
const (
	defaultReplayed, maxReplayed = 100_000, 1_000_000
	defaultExamples, maxExamples = 20, 1000
	// maxTrials run at once, since each can keep a core busy and any token may ask for one.
	maxTrials = 2
)

func (s *Server) servePolicy(mux *http.ServeMux) {
	answer(s, mux, api.GetPolicy, func(ctx context.Context, _ api.Token, r api.Version) (api.Document, error) {
		return s.store.Document(ctx, store.Policy, r.Version)
	})
	answer(s, mux, api.ListPolicies, func(ctx context.Context, _ api.Token, _ api.None) (api.List[api.Document], error) {
		return s.store.Documents(ctx, store.Policy)
	})
	answer(s, mux, api.TestPolicy, anyone(s.testPolicy))
	answer(s, mux, api.ApplyPolicy, func(ctx context.Context, by api.Token, draft api.Draft) (api.Published, error) {
		draft.Source = normalized(draft.Source)
		if _, err := rules.Compile(draft.Source); err != nil {
			return api.Published{}, api.Invalid("%v", err)
		}
		return s.store.Publish(ctx, by.Name, store.Policy, draft)
	})
	answer(s, mux, api.RollbackPolicy, func(ctx context.Context, by api.Token, r api.Rollback) (api.Published, error) {
		return s.store.Rollback(ctx, by.Name, store.Policy, r, func(source string) error {
			_, err := rules.Compile(source)
			return err
		})
	})
}

// normalized makes a document the same version whichever editor saved it.
func normalized(source string) string {
	return strings.ReplaceAll(strings.TrimPrefix(source, "\ufeff"), "\r\n", "\n")
}

func (s *Server) testPolicy(ctx context.Context, trial api.Trial) (api.Replay, error) {
	limit, examples := cmp.Or(trial.Limit, defaultReplayed), cmp.Or(trial.Examples, defaultExamples)
	if limit < 0 || limit > maxReplayed || examples < 0 || examples > maxExamples {
		return api.Replay{}, api.Invalid("a test replays from 1 to %d decisions, and gives from 1 to %d examples", maxReplayed, maxExamples)
	}
	select {
	case s.trials <- struct{}{}:
		defer func() { <-s.trials }()
	case <-ctx.Done():
		return api.Replay{}, ctx.Err()
	}
	policy, err := rules.Compile(normalized(trial.Source))
	if err != nil {
		return api.Replay{}, api.Invalid("%v", err)
	}
	gateways, err := s.store.Gateways(ctx, trial.Filter.Selector)
	if err != nil {
		return api.Replay{}, err
	}
	labels := map[string]map[string]string{}
	for _, g := range gateways {
		labels[g.Name] = g.Labels
	}
	tally := replay.New(policy, examples)
	trial.Filter.Kinds = replay.Kinds()
	for entry, err := range s.store.Entries(ctx, trial.Filter, store.NewestFirst) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return api.Replay{}, err
		}
		if tally.More = tally.Decisions == limit; tally.More {
			break
		}
		tally.Add(ctx, entry.Entry, labels[entry.Gateway])
	}
	return tally.Replay, ctx.Err()
}
