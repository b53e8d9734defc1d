package store

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

// Kind is a kind of document that has versions.
type Kind string

// The kinds.
const (
	Policy   Kind = "policy"
	Baseline Kind = "baseline"
)

// maxAbove keeps versions far from overflow.
const maxAbove = 1 << 40

func documentFields(d *api.Document) []any {
	return []any{&d.Version, &d.Source, &d.Note, &d.Restores, &d.By, timeColumn{&d.At}}
}

func document(ctx context.Context, q querier, kind Kind, version int64) (api.Document, error) {
	const query = "SELECT version, source, note, restores, created_by, created_at FROM documents WHERE kind = $1"
	if version == 0 {
		return one(ctx, q, nil, documentFields, query+" ORDER BY version DESC LIMIT 1", string(kind))
	}
	return one(ctx, q, api.NotFound("the %s has no version %d", kind, version), documentFields, query+" AND version = $2", string(kind), version)
}

// Document returns a version. For zero it returns the newest, which is the zero value if there is none.
func (s *Store) Document(ctx context.Context, kind Kind, version int64) (api.Document, error) {
	return document(ctx, s.reader, kind, version)
}

// Documents lists the versions without their sources, newest first.
func (s *Store) Documents(ctx context.Context, kind Kind) (api.List[api.Document], error) {
	return list(ctx, s.reader, MaxLimit, documentFields,
		"SELECT version, '', note, restores, created_by, created_at FROM documents WHERE kind = $1 ORDER BY version DESC", string(kind))
}

// Publish adds a version, which the caller has checked.
func (s *Store) Publish(ctx context.Context, by string, kind Kind, draft api.Draft) (p api.Published, _ error) {
	if draft.Above < 0 || draft.Above > maxAbove {
		return p, api.Invalid("the version to go above is %d; give one from 0 to %d", draft.Above, maxAbove)
	}
	err := s.change(ctx, func(t *tx) error {
		newest, err := document(ctx, t, kind, 0)
		if err != nil {
			return err
		}
		if draft.Replaces != nil && *draft.Replaces != newest.Version {
			return api.Conflict("the %s is now version %d, by %s, and not version %d; read that, and make your change to it", kind, newest.Version, newest.By, *draft.Replaces)
		}
		p, err = t.publish(kind, newest, api.Document{Version: draft.Above + 1, Source: draft.Source, Note: draft.Note, By: by})
		return err
	})
	return p, err
}

// Rollback adds a version with the source of an earlier one, if that still passes a check.
func (s *Store) Rollback(ctx context.Context, by string, kind Kind, r api.Rollback, check func(source string) error) (p api.Published, _ error) {
	err := s.change(ctx, func(t *tx) error {
		newest, err := document(ctx, t, kind, 0)
		if err != nil {
			return err
		}
		if r.To == 0 {
			r.To, err = one(ctx, t, api.Conflict("the %s has no earlier version to go back to; apply the one that you want", kind), column[int64],
				"SELECT version FROM documents WHERE kind = $1 AND version < $2 ORDER BY version DESC LIMIT 1", string(kind), cmp.Or(newest.Restores, newest.Version))
			if err != nil {
				return err
			}
		}
		old, err := document(ctx, t, kind, r.To)
		if err != nil {
			return err
		}
		if err := check(old.Source); err != nil {
			return api.Conflict("version %d is not valid in this release of Chela, so apply a corrected copy: %v", old.Version, err)
		}
		p, err = t.publish(kind, newest, api.Document{Source: old.Source, Note: r.Note, By: by, Restores: cmp.Or(old.Restores, old.Version)})
		return err
	})
	return p, err
}

// publish takes d's version as the least that it may have.
func (t *tx) publish(kind Kind, newest, d api.Document) (api.Published, error) {
	if newest.Source == d.Source && newest.Version >= d.Version {
		return api.Published{Document: newest, Unchanged: true}, nil
	}
	d.Version, d.Note, d.At = max(d.Version, newest.Version+1), plain(d.Note), t.now.UTC()
	err := t.exec("INSERT INTO documents VALUES ($1, $2, $3, $4, $5, $6, $7)", string(kind), d.Version, d.Source, d.Note, d.Restores, d.By, millis(d.At))
	if err != nil {
		return api.Published{}, err
	}
	action, detail := ".apply", d.Note
	if d.Restores > 0 {
		action, detail = ".rollback", strings.TrimSuffix(fmt.Sprintf("to version %d: %s", d.Restores, d.Note), ": ")
	}
	return api.Published{Document: d}, t.record(d.By, string(kind)+action, "version "+strconv.FormatInt(d.Version, 10), detail)
}
