package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The limits on a list.
const (
	defaultLimit = 100
	// MaxLimit is the most that one call returns.
	MaxLimit = 10_000
)

type pool struct{ *sql.DB }

// querier is a pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

type tx struct {
	*sql.Tx
	ctx      context.Context
	postgres bool
	now      time.Time
	// revision is set by revise.
	revision int64
}

func (t *tx) exec(query string, args ...any) error {
	_, err := t.ExecContext(t.ctx, query, args...)
	return err
}

// affected returns how many rows a statement changed.
func (t *tx) affected(query string, args ...any) (int64, error) {
	result, err := t.ExecContext(t.ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (t *tx) revise() error {
	return t.QueryRowContext(t.ctx, "UPDATE fleet SET revision = revision + 1 RETURNING revision").Scan(&t.revision)
}

// forUpdate locks the rows that a query reads. In SQLite the transaction has locked everything.
func (t *tx) forUpdate() string {
	if t.postgres {
		return " FOR UPDATE"
	}
	return ""
}

// insert adds rows of int64, string and bool in their order, to PostgreSQL in one statement.
func (t *tx) insert(into, onConflict string, rows [][]any) error {
	if len(rows) == 0 {
		return nil
	}
	places, columns := make([]string, len(rows[0])), make([]any, len(rows[0]))
	for i := range places {
		places[i] = "$" + strconv.Itoa(i+1)
	}
	if !t.postgres {
		statement, err := t.PrepareContext(t.ctx, "INSERT INTO "+into+" VALUES ("+strings.Join(places, ", ")+") "+onConflict)
		if err != nil {
			return err
		}
		defer statement.Close()
		for i := 0; i < len(rows) && err == nil; i++ {
			_, err = statement.ExecContext(t.ctx, rows[i]...)
		}
		return err
	}
	for i, sample := range rows[0] {
		switch sample.(type) {
		case int64:
			places[i], columns[i] = places[i]+"::bigint[]", columnOf[int64](rows, i)
		case bool:
			places[i], columns[i] = places[i]+"::boolean[]", columnOf[bool](rows, i)
		default:
			places[i], columns[i] = places[i]+"::text[]", columnOf[string](rows, i)
		}
	}
	return t.exec("INSERT INTO "+into+" SELECT * FROM unnest("+strings.Join(places, ", ")+") "+onConflict, columns...)
}

func columnOf[T any](rows [][]any, i int) []T {
	values := make([]T, len(rows))
	for n, row := range rows {
		values[n] = row[i].(T)
	}
	return values
}

// where collects the conditions of a query, and their arguments.
type where struct {
	conditions []string
	args       []any
}

// add takes a condition with a ? for each argument. A copy of w is not changed.
func (w *where) add(condition string, args ...any) {
	for _, arg := range args {
		w.args = append(slices.Clip(w.args), arg)
		condition = strings.Replace(condition, "?", "$"+strconv.Itoa(len(w.args)), 1)
	}
	w.conditions = append(slices.Clip(w.conditions), condition)
}

func (w *where) String() string {
	if len(w.conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(w.conditions, " AND ")
}

// in returns a condition that a column is one of the numbers.
func in(column string, numbers []int64) string {
	if len(numbers) == 0 {
		return "FALSE"
	}
	list := []byte(column + " IN (")
	for _, n := range numbers {
		list = append(strconv.AppendInt(list, n, 10), ',')
	}
	return string(list[:len(list)-1]) + ")"
}

// all returns a query's rows, never as nil. Fields says where in a row each column goes.
func all[T any](ctx context.Context, q querier, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := []T{}
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, err
		}
		found = append(found, row)
	}
	return found, rows.Err()
}

// one returns a query's first row, or else the error missing, which may be nil.
func one[T any](ctx context.Context, q querier, missing error, fields func(*T) []any, query string, args ...any) (row T, _ error) {
	rows, err := all(ctx, q, fields, query, args...)
	if err != nil {
		return row, err
	} else if len(rows) == 0 {
		return row, missing
	}
	return rows[0], nil
}

// column is the fields of a row that is one value.
func column[T any](value *T) []any { return []any{value} }

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// timeColumn scans what millis stored.
type timeColumn struct{ into *time.Time }

func (c timeColumn) Scan(value any) error {
	ms, ok := value.(int64)
	if !ok {
		return fmt.Errorf("%v is not a time", value)
	}
	if *c.into = (time.Time{}); ms != 0 {
		*c.into = time.UnixMilli(ms).UTC()
	}
	return nil
}

// jsonColumn scans what toJSON stored.
type jsonColumn struct{ into any }

func (c jsonColumn) Scan(value any) error {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("%v is not JSON", value)
	}
	return json.Unmarshal([]byte(text), c.into)
}

// toJSON is for plain data with no time in it, which can always be written.
func toJSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// plain makes a stranger's text fit for a column: short, UTF-8, and without the NUL that PostgreSQL refuses.
func plain(text string) string {
	const limit = 1 << 10
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\ufffd"), "\ufffd")
}

// Digest is the form in which a secret is kept. Secrets are random, so a plain hash is enough.
func Digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// anyOf is a condition that a column is among the numbers in $1. Unlike with in, the text of the
// statement does not change, so the database need not parse and plan it again.
func (t *tx) anyOf(column string) string {
	if t.postgres {
		return column + " = ANY($1)"
	}
	return column + " IN (SELECT value FROM json_each($1))"
}

// numbers is the argument for anyOf.
func (t *tx) numbers(numbers []int64) any {
	if t.postgres {
		return numbers
	}
	return toJSON(numbers)
}
