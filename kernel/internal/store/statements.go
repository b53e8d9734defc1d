package store

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"sync"
)

// statements runs SQL through prepared statements that it keeps, since parsing costs more than
// running most of ours.
type statements struct {
	on interface {
		PrepareContext(context.Context, string) (*sql.Stmt, error)
	}
	health   *health
	prepared sync.Map
}

func (s *statements) prepare(query string) (*sql.Stmt, error) {
	if stmt, ok := s.prepared.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.on.PrepareContext(context.Background(), query)
	if err != nil {
		return nil, s.health.judge(err)
	}
	if first, raced := s.prepared.LoadOrStore(query, stmt); raced {
		stmt.Close()
		return first.(*sql.Stmt), nil
	}
	return stmt, nil
}

func (s *statements) close() {
	for _, stmt := range s.prepared.Range {
		stmt.(*sql.Stmt).Close()
	}
}

// exec returns the number of rows that the statement changed.
func (s *statements) exec(query string, args ...any) (int64, error) {
	stmt, err := s.prepare(query)
	if err != nil {
		return 0, err
	}
	result, err := stmt.Exec(args...)
	if err != nil {
		return 0, s.health.judge(err)
	}
	return result.RowsAffected()
}

// scanner is one row of a result.
type scanner interface{ Scan(...any) error }

// one reads a single row, or returns ErrNotFound. It is for look-ups by key, which are too quick
// to be worth the goroutine that the driver spends on watching a context.
func one[T any](s *statements, scan func(scanner) (T, error), query string, args ...any) (none T, _ error) {
	stmt, err := s.prepare(query)
	if err != nil {
		return none, err
	}
	value, err := scan(stmt.QueryRow(args...))
	if errors.Is(err, sql.ErrNoRows) {
		return none, ErrNotFound
	}
	return value, s.health.judge(err)
}

// each yields the rows one at a time, for a result that may be too large to hold.
func each[T any](ctx context.Context, s *statements, scan func(scanner) (T, error), query string, args ...any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		stmt, err := s.prepare(query)
		if err != nil {
			yield(none, err)
			return
		}
		rows, err := stmt.QueryContext(ctx, args...)
		if err != nil {
			yield(none, s.health.judge(err))
			return
		}
		defer rows.Close()
		for rows.Next() {
			if !yield(scan(rows)) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(none, s.health.judge(err))
		}
	}
}

// all reads every row.
func all[T any](ctx context.Context, s *statements, scan func(scanner) (T, error), query string, args ...any) ([]T, error) {
	values := []T{}
	for value, err := range each(ctx, s, scan, query, args...) {
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// column scans a row of one column.
func column[T any](row scanner) (value T, err error) {
	err = row.Scan(&value)
	return value, err
}
