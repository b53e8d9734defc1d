package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

const (
	// maxPage caps a page of entries, which may each have 16 KiB of arguments.
	maxPage = 1000
	// maxPageBytes ends a page early, since a gateway that was tampered with can send far longer lines.
	maxPageBytes = 8 << 20
	// positionFormat is that of a page's Next.
	positionFormat = "%d.%d.%d.%d"
)

// Order is an order of entries.
type Order int

// By time, entries of the same millisecond are in the order of their gateways and numbers.
const (
	NewestFirst Order = iota
	OldestFirst
	// Chained is for one gateway: by number, and without those that are withdrawn.
	Chained
)

// Entry is a stored entry.
type Entry struct {
	api.Entry
	// Line is the gateway's line as it is, even if it is no JSON.
	Line string
	position
}

// position is an entry's place in the order of time.
type position struct{ at, gateway, seq, branch int64 }

// Query returns one page of entries, newest first.
func (s *Store) Query(ctx context.Context, q api.Query) (page api.Page, _ error) {
	if q.Limit < 0 || q.Limit > maxPage {
		return page, api.Invalid("the limit is %d; give one from 1 to %d, or export", q.Limit, maxPage)
	}
	var after *position
	if q.Page != "" {
		after = &position{}
		if _, err := fmt.Sscanf(q.Page, positionFormat, &after.at, &after.gateway, &after.seq, &after.branch); err != nil {
			return page, api.Invalid("the page is %.80q; give the next of the page before", q.Page)
		}
	}
	w, err := s.filter(ctx, q.Filter)
	if err != nil {
		return page, err
	}
	found, err := s.page(ctx, w, NewestFirst, after, cmp.Or(q.Limit, defaultLimit))
	page.Items = make([]api.Entry, len(found.Items))
	for i, e := range found.Items {
		if page.Items[i] = e.Entry; found.More {
			page.Next = fmt.Sprintf(positionFormat, e.at, e.gateway, e.seq, e.branch)
		}
	}
	return page, err
}

// Entries yields all that match. It reads a page at a time, so a slow reader holds nothing in the database.
func (s *Store) Entries(ctx context.Context, f api.Filter, order Order) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		w, err := s.filter(ctx, f)
		var after *position
		for found := (api.List[Entry]{More: true}); found.More && err == nil; {
			found, err = s.page(ctx, w, order, after, maxPage)
			for _, e := range found.Items {
				if after = &e.position; !yield(e, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

func (s *Store) filter(ctx context.Context, f api.Filter) (w where, _ error) {
	if err := s.selected(ctx, &w, "gateway", f.Selector); err != nil {
		return w, err
	}
	var kinds []int64
	for _, kind := range f.Kinds {
		if !slices.Contains(ledger.Kinds(), ledger.Kind(kind)) {
			return w, api.Invalid("there is no kind %.40q; the kinds are %v", kind, ledger.Kinds())
		}
		kinds = append(kinds, term(kind))
	}
	if len(kinds) > 0 {
		w.add(in("kind", kinds))
	}
	for _, field := range [][2]string{{"tool", f.Tool}, {"agent", f.Agent}, {"sender", f.Sender}, {"session", f.Session}, {"run", f.Run}, {"rule", f.Rule}} {
		if field[1] != "" {
			w.add(field[0]+" = ?", term(field[1]))
		}
	}
	if f.Rule != "" {
		w.add("rule <> 0") // SQLite uses a partial index only when it is given that index's own condition.
	}
	if !f.Since.IsZero() {
		w.add("at >= ?", millis(f.Since))
	}
	if !f.Until.IsZero() {
		w.add("at < ?", millis(f.Until))
	}
	if f.Withdrawn {
		w.add("withdrawn")
	}
	if f.Contains != "" {
		function := "instr"
		if s.postgres {
			function = "strpos"
		}
		w.add(function+"(line, ?) > 0", asInJSON(f.Contains))
	}
	return w, nil
}

// asInJSON spells a text as a ledger's line does inside a string.
func asInJSON(text string) string {
	draft, _ := ledger.NewDraft(ledger.Record{Entry: ledger.Entry{Reason: text}}) // A string can always be encoded.
	_, rest, _ := strings.Cut(draft.Seal(ledger.Mark{}, nil).Line, `"reason":"`)
	return rest[:strings.LastIndex(rest, `","hash":"`)]
}

// direction is how to sort by time, and how to say "further on".
func (o Order) direction() (sort, beyond string) {
	if o == NewestFirst {
		return " DESC", "<"
	}
	return "", ">"
}

// arguments keeps PostgreSQL from caching a plan, since the best depends on how common the values are.
func (s *Store) arguments(w where) []any {
	if s.postgres {
		return append([]any{pgx.QueryExecModeExec}, w.args...)
	}
	return w.args
}

// pageTimes returns the times of a page's entries, and of one more. PostgreSQL can find those in an
// index alone. Asked for the entries themselves, it reads each row to test it against a list of
// kinds or gateways, which takes ten times as long when few match.
func (s *Store) pageTimes(ctx context.Context, w where, order Order, after *position, limit int) ([]int64, error) {
	sort, beyond := order.direction()
	if after != nil {
		w.add("at "+beyond+" ?", after.at)
	}
	times, err := all(ctx, s.reader, column[int64], fmt.Sprintf("SELECT at FROM entries%s ORDER BY at%s LIMIT %d", &w, sort, limit+1), s.arguments(w)...)
	if after != nil {
		times = append(times, after.at)
	}
	return times, err
}

func (s *Store) page(ctx context.Context, w where, order Order, after *position, limit int) (found api.List[Entry], _ error) {
	if s.postgres && order != Chained {
		times, err := s.pageTimes(ctx, w, order, after, limit)
		if err != nil {
			return found, err
		}
		w.add(in("at", slices.Compact(times)))
	}
	direction, beyond := order.direction()
	sort := fmt.Sprintf("at%[1]s, gateway%[1]s, seq%[1]s, branch%[1]s", direction)
	if order == Chained {
		sort = "seq"
		w.add("NOT withdrawn AND seq > ?", cmp.Or(after, &position{}).seq)
	} else if after != nil {
		// The first condition is the one that the indexes can use.
		w.add("at "+beyond+"= ? AND (at, gateway, seq, branch) "+beyond+" (?, ?, ?, ?)", after.at, after.at, after.gateway, after.seq, after.branch)
	}
	rows, err := s.reader.QueryContext(ctx, fmt.Sprintf(`SELECT (SELECT name FROM gateways WHERE id = gateway), at, gateway, seq, branch, received_at, withdrawn, damaged, line
		FROM entries%s ORDER BY %s LIMIT %d`, &w, sort, limit+1), s.arguments(w)...)
	if err != nil {
		return found, err
	}
	defer rows.Close()
	for size := 0; rows.Next(); {
		if found.More = len(found.Items) == limit || size >= maxPageBytes; found.More {
			break
		}
		var e Entry
		if err := rows.Scan(&e.Gateway, &e.at, &e.gateway, &e.seq, &e.branch, timeColumn{&e.ReceivedAt}, &e.Withdrawn, &e.Damaged, &e.Line); err != nil {
			return found, err
		}
		e.Seq, e.Branch, e.Entry.Entry = e.seq, e.branch, e.asJSON()
		found.Items, size = append(found.Items, e), size+len(e.Line)
	}
	return found, rows.Err()
}

// asJSON gives the line as text if, inside an answer, it would keep a client from reading the rest.
func (e *Entry) asJSON() []byte {
	// A decoder stops at 10,000 levels, of which an answer needs a few.
	const maxDepth, room = 10_000, 16
	readable := len(e.Line) < maxDepth || json.Valid([]byte(strings.Repeat("[", room)+e.Line+strings.Repeat("]", room)))
	if readable && e.Damaged {
		_, err := ledger.Parse(e.Line)
		readable = err == nil && strings.HasPrefix(e.Line, "{")
	}
	if !readable {
		return []byte(toJSON(map[string]string{"line": e.Line}))
	}
	return []byte(e.Line)
}
