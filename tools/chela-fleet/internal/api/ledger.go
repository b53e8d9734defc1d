package api

import (
	"encoding/json"
	"time"

	"github.com/chela/chela/sdk/ledger"
)

// Filter picks entries. Each field that is set must match exactly.
type Filter struct {
	Selector
	// Kinds are alternatives. In a query the parameter is repeated.
	Kinds   []string  `json:"kind,omitempty"`
	Tool    string    `json:"tool,omitempty"`
	Agent   string    `json:"agent,omitempty"`
	Sender  string    `json:"sender,omitempty"`
	Session string    `json:"session,omitempty"`
	Run     string    `json:"run,omitempty"`
	Rule    string    `json:"rule,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until,omitzero"`
	// Contains is text anywhere in the entry's JSON. No index helps it.
	Contains string `json:"contains,omitempty"`
	// Withdrawn picks only the entries that their gateway no longer has, after a fork or a rewind.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// Query asks for a page of entries, newest first.
type Query struct {
	Filter
	Limit int `json:"limit,omitempty"`
	// Page is the Next of the page before.
	Page string `json:"page,omitempty"`
}

// Page is a piece of a query's result.
type Page struct {
	Items []Entry `json:"items"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// Entry is a ledger's entry as the server holds it. Gateway, Seq and Branch together name it.
type Entry struct {
	Gateway    string    `json:"gateway"`
	Seq        int64     `json:"seq"`
	Branch     int64     `json:"branch"`
	ReceivedAt time.Time `json:"receivedAt"`
	// Withdrawn marks one that its gateway sent and no longer has.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Damaged marks one that did not match its hash or its signature.
	Damaged bool `json:"damaged,omitempty"`
	// Entry is the gateway's own line, a [ledger.Record]. One that is no record is given as {"line": TEXT}.
	Entry json.RawMessage `json:"entry"`
}

// Record reads the gateway's line.
func (e Entry) Record() ledger.Record {
	record, _ := ledger.Parse(string(e.Entry)) // The server gives only what parses.
	return record
}

// Format is the form of an export.
type Format string

// The formats.
const (
	// JSONLines has an [Entry] on each line.
	JSONLines Format = "jsonl"
	// CSV has a header, and no cell that a spreadsheet would take for a formula.
	CSV Format = "csv"
	// Chain is one gateway's present history, as `chela ledger verify` reads it.
	Chain Format = "chain"
	// Signed is Chain up to its last signature, where `chela ledger restore` needs a file to end.
	Signed Format = "signed"
)

// Export asks for all that match, oldest first.
type Export struct {
	Filter
	Format Format `json:"format,omitempty"`
}
