// Package export writes entries as a file. No cell of a CSV file is one that a spreadsheet would
// take for a formula.
package export

import (
	"encoding/csv"
	"io"
	"iter"
	"strconv"
	"strings"
	"unicode"

	"github.com/chela/chela/sdk/plainjson"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

// Entries are what to write.
type Entries = iter.Seq2[store.Entry, error]

// Format is one way to write them.
type Format struct {
	MediaType, Extension string
	Order                store.Order
	Write                func(io.Writer, Entries) error
}

// For returns the format that a request asks for.
func For(request api.Export) (Format, error) {
	switch request.Format {
	case api.JSONLines, "":
		return Format{"application/jsonl", "jsonl", store.OldestFirst, writeJSONLines}, nil
	case api.CSV:
		return Format{"text/csv; charset=utf-8", "csv", store.OldestFirst, writeCSV}, nil
	case api.Chain, api.Signed:
		if request.Gateway == "" || api.EncodeQuery(request.Filter) != api.EncodeQuery(api.Selector{Gateway: request.Gateway}) {
			return Format{}, api.Invalid("a chain is the whole of one gateway's ledger; name the gateway, and give no other filter")
		}
		return Format{"application/jsonl", "jsonl", store.Chained, writeChain}, nil
	}
	return Format{}, api.Invalid("there is no format %.40q; want %s, %s, %s or %s", request.Format, api.JSONLines, api.CSV, api.Chain, api.Signed)
}

// Through ends a chain at a number.
func Through(seq int64, chain Entries) Entries {
	return func(yield func(store.Entry, error) bool) {
		for entry, err := range chain {
			if entry.Seq > seq || !yield(entry, err) {
				return
			}
		}
	}
}

func each(entries Entries, write func(store.Entry) error) error {
	for entry, err := range entries {
		if err == nil {
			err = write(entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeJSONLines(w io.Writer, entries Entries) error {
	// Escaping for HTML would change the bytes that an entry's hash covers.
	encoder := plainjson.NewEncoder(w)
	return each(entries, func(e store.Entry) error { return encoder.Encode(e.Entry) })
}

func writeChain(w io.Writer, entries Entries) error {
	return each(entries, func(e store.Entry) error {
		_, err := io.WriteString(w, e.Line+"\n")
		return err
	})
}

func writeCSV(w io.Writer, entries Entries) error {
	const timeFormat = "2006-01-02T15:04:05.000Z"
	out := csv.NewWriter(w)
	// An error of the writer stays with it, for the next row or the flush to report.
	_ = out.Write(strings.Fields("gateway seq branch time receivedAt kind sender owner agent session run call route tool args " +
		"rule plugin reason approval by outcome durationMs withdrawn damaged hash"))
	err := each(entries, func(e store.Entry) error {
		r := e.Record()
		cells := []string{
			e.Gateway, strconv.FormatInt(e.Seq, 10), strconv.FormatInt(e.Branch, 10), r.Time.UTC().Format(timeFormat), e.ReceivedAt.Format(timeFormat),
			string(r.Kind), r.Sender, strconv.FormatBool(r.Owner), r.Agent, r.Session, r.Run, r.Call, r.Route, r.Tool, string(r.Args),
			r.Rule, r.Plugin, r.Reason, r.Approval, r.By, r.Outcome, strconv.FormatInt(r.DurationMs, 10),
			strconv.FormatBool(e.Withdrawn), strconv.FormatBool(e.Damaged), r.Hash,
		}
		for i, cell := range cells {
			cells[i] = asText(cell)
		}
		return out.Write(cells)
	})
	if err != nil {
		return err
	}
	out.Flush()
	return out.Error()
}

// asText puts an apostrophe before what would start a formula, even behind spaces or controls, and
// before an apostrophe, so that dropping a first apostrophe always gives the text back.
func asText(cell string) string {
	start := strings.TrimLeftFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	if strings.IndexAny(start, "=+-@＝＋－＠") == 0 || strings.IndexAny(cell, "'\t\r\n") == 0 {
		return "'" + cell
	}
	return cell
}
