package store

import (
	"cmp"
	"context"
	"strconv"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

// ByDatabase stands in the history for whoever opened the database itself, and so needed no token.
const ByDatabase = "database"

func (t *tx) record(by, action, target, detail string) error {
	return t.exec("INSERT INTO history (at, actor, action, target, detail) VALUES ($1, $2, $3, $4, $5)", millis(t.now), by, action, plain(target), plain(detail))
}

// Record adds to the history something that changed nothing else.
func (s *Store) Record(ctx context.Context, by, action, target, detail string) error {
	return s.write(ctx, func(t *tx) error { return t.record(by, action, target, detail) })
}

// History lists what was done to the fleet, newest first.
func (s *Store) History(ctx context.Context, f api.HistoryFilter) (api.List[api.Action], error) {
	var w where
	if f.Before > 0 {
		w.add("id < ?", f.Before)
	}
	return list(ctx, s.reader, f.Limit, func(a *api.Action) []any {
		return []any{&a.ID, timeColumn{&a.At}, &a.By, &a.Action, &a.Target, &a.Detail}
	}, "SELECT id, at, actor, action, target, detail FROM history"+w.String()+" ORDER BY id DESC", w.args...)
}

// list returns a query's rows up to a caller's limit, and says whether there were more.
func list[T any](ctx context.Context, q querier, limit int, fields func(*T) []any, query string, args ...any) (api.List[T], error) {
	if limit = cmp.Or(limit, defaultLimit); limit < 0 || limit > MaxLimit {
		return api.List[T]{}, api.Invalid("the limit is %d; give one from 1 to %d", limit, MaxLimit)
	}
	rows, err := all(ctx, q, fields, query+" LIMIT "+strconv.Itoa(limit+1), args...)
	return api.List[T]{Items: rows[:min(len(rows), limit)], More: len(rows) > limit}, err
}
