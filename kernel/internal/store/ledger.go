package store

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"
)

// LedgerRow is one line of the ledger, with the parts of it that queries go by.
type LedgerRow struct {
	LedgerHead
	UnixMilli                                         int64
	Sender, Agent, Session, Run, Call, Tool, Approval string
	Line                                              string
}

// LedgerHead is what the next row needs to know of the last. It is zero for an empty ledger.
type LedgerHead struct {
	Seq        int64
	Hash, Kind string
}

const ledgerColumns = "seq, hash, kind, time, sender, agent, session, run, call, tool, approval, line"

func scanLedgerRow(row scanner) (r LedgerRow, err error) {
	err = row.Scan(&r.Seq, &r.Hash, &r.Kind, &r.UnixMilli, &r.Sender, &r.Agent, &r.Session, &r.Run, &r.Call, &r.Tool, &r.Approval, &r.Line)
	return r, err
}

// LedgerTx is the ledger inside a write transaction, where no other process can add to it.
type LedgerTx struct{ tx *statements }

// LedgerOp is an Op that reads and writes the ledger.
func LedgerOp(change func(LedgerTx) error) Op {
	return Op{func(tx *statements) error { return change(LedgerTx{tx}) }}
}

// Head returns the last row.
func (l LedgerTx) Head() (LedgerHead, error) { return ledgerHead(l.tx) }

// LedgerHead returns the last row.
func (s *Store) LedgerHead() (LedgerHead, error) { return ledgerHead(s.reader) }

func ledgerHead(on *statements) (LedgerHead, error) {
	head, err := one(on, func(row scanner) (h LedgerHead, err error) {
		err = row.Scan(&h.Seq, &h.Hash, &h.Kind)
		return h, err
	}, "SELECT seq, hash, kind FROM ledger ORDER BY seq DESC LIMIT 1")
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return head, err
}

// Row returns one row, or ErrNotFound.
func (l LedgerTx) Row(seq int64) (LedgerRow, error) {
	return one(l.tx, scanLedgerRow, "SELECT "+ledgerColumns+" FROM ledger WHERE seq = ?", seq)
}

// Put adds a row, in place of any with its number.
func (l LedgerTx) Put(r LedgerRow) error {
	_, err := l.tx.exec("INSERT OR REPLACE INTO ledger ("+ledgerColumns+") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		r.Seq, r.Hash, r.Kind, r.UnixMilli, r.Sender, r.Agent, r.Session, r.Run, r.Call, r.Tool, r.Approval, r.Line)
	return err
}

// LastBefore returns the last row that can be pruned, or ErrNotFound: it is among the first limit
// rows, its number is at most maxSeq, no hold keeps it, and neither it nor any before it is as late as the time.
func (l LedgerTx) LastBefore(before time.Time, maxSeq int64, limit int) (LedgerRow, error) {
	return one(l.tx, scanLedgerRow, `WITH oldest AS (
			SELECT seq, time FROM ledger WHERE seq <= min(?2, coalesce((SELECT min(seq) FROM ledger_holds), ?2)) ORDER BY seq LIMIT ?3)
		SELECT `+ledgerColumns+` FROM ledger WHERE seq = (
			SELECT max(seq) FROM oldest WHERE seq < coalesce((SELECT min(seq) FROM oldest WHERE time >= ?1), ?2 + 1))`,
		millis(before), maxSeq, limit)
}

// DeleteThrough removes the rows up to and including one, and returns how many there were.
func (l LedgerTx) DeleteThrough(seq int64) (int64, error) {
	return l.tx.exec("DELETE FROM ledger WHERE seq <= ?", seq)
}

// Rows yields every row in order.
func (l LedgerTx) Rows(ctx context.Context) iter.Seq2[LedgerRow, error] {
	return ledgerRows(ctx, l.tx, LedgerFilter{})
}

// LedgerFilter selects rows. A field that is zero selects all.
type LedgerFilter struct {
	// After and Before are rows' numbers.
	After, Before int64
	Since, Until  time.Time
	Kinds         []string

	Sender, Agent, Session, Run, Call, Tool, Approval string

	// Text is a phrase in any value of the line but its hashes, in any ASCII case.
	Text string

	// Last keeps only that many of the newest matches.
	Last int
}

// LedgerRows yields the rows that match in order, all as of one moment.
func (s *Store) LedgerRows(ctx context.Context, filter LedgerFilter) iter.Seq2[LedgerRow, error] {
	return ledgerRows(ctx, s.reader, filter)
}

func (f LedgerFilter) where() (string, []any) {
	where, args := "true", []any{}
	and := func(applies bool, condition string, values ...any) {
		if applies {
			where, args = where+" AND "+condition, append(args, values...)
		}
	}
	and(f.After != 0, "seq > ?", f.After)
	and(f.Before != 0, "seq < ?", f.Before)
	and(!f.Since.IsZero(), "time >= ?", millis(f.Since))
	and(!f.Until.IsZero(), "time < ?", millis(f.Until))
	and(f.Sender != "", "sender = ?", f.Sender)
	and(f.Agent != "", "agent = ?", f.Agent)
	and(f.Session != "", "session = ?", f.Session)
	and(f.Run != "", "run = ?", f.Run)
	and(f.Call != "", "call = ?", f.Call)
	and(f.Tool != "", "tool = ?", f.Tool)
	and(f.Approval != "", "approval != '' AND approval = ?", f.Approval)
	// Parsing is slow, and a line with no escapes can be ruled out without it.
	and(f.Text != "", `(line LIKE '%' || ? || '%' OR instr(line, '\')) AND json_valid(line) AND EXISTS (SELECT 1 FROM json_tree(line)
		WHERE fullkey NOT IN ('$.hash', '$.prev', '$.sig', '$.key') AND instr(lower(atom), lower(?)))`, f.Text, f.Text)
	if len(f.Kinds) > 0 {
		where += " AND kind IN (" + strings.Join(slices.Repeat([]string{"?"}, len(f.Kinds)), ", ") + ")"
		for _, kind := range f.Kinds {
			args = append(args, kind)
		}
	}
	return where, args
}

func (f LedgerFilter) query() (string, []any) {
	where, args := f.where()
	if f.Last > 0 {
		where, args = "seq IN (SELECT seq FROM ledger WHERE "+where+" ORDER BY seq DESC LIMIT ?)", append(args, f.Last)
	}
	return "SELECT " + ledgerColumns + " FROM ledger WHERE " + where + " ORDER BY seq", args
}

func ledgerRows(ctx context.Context, on *statements, filter LedgerFilter) iter.Seq2[LedgerRow, error] {
	query, args := filter.query()
	return each(ctx, on, scanLedgerRow, query, args...)
}
