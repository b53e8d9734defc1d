package ledger

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/redact"
	chain "github.com/chela/chela/sdk/ledger"
)

// The format is public, and these name it for the rest of the kernel.
type (
	Kind   = chain.Kind
	Entry  = chain.Entry
	Record = chain.Record
	Mark   = chain.Mark
	Expect = chain.Expect
	Report = chain.Report
	Fault  = chain.Fault
)

// The kinds of entry.
const (
	Allowed    = chain.Allowed
	Denied     = chain.Denied
	Asked      = chain.Asked
	Answered   = chain.Answered
	Outcome    = chain.Outcome
	Grant      = chain.Grant
	Pairing    = chain.Pairing
	Checkpoint = chain.Checkpoint
	Prune      = chain.Prune
	Restore    = chain.Restore
)

// Kinds lists every kind.
func Kinds() []Kind { return chain.Kinds() }

// For starts an entry about a run.
func For(kind Kind, run identity.Run) Entry {
	return Entry{Kind: kind, Sender: run.Sender.String(), Owner: run.Sender.Owner, Agent: run.AgentID, Session: run.SessionKey, Run: run.ID}
}

// A model chooses some of what an entry holds, so all of it is bounded.
const (
	maxArgs = 16 << 10
	maxText = 1 << 10
)

// newRecord redacts an entry and then cuts it to size, so that no cut leaves half of a secret.
// An entry with no time happened now.
func newRecord(e Entry, r *redact.Redactor) Record {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	e.Time = e.Time.UTC().Truncate(time.Millisecond)
	for _, text := range []*string{&e.Tool, &e.Rule, &e.Reason, &e.Outcome} {
		*text = r.String(*text)
	}
	for _, text := range []*string{
		&e.Sender, &e.Agent, &e.Session, &e.Run, &e.Call, &e.Route, &e.Tool, &e.Rule, &e.Plugin, &e.Reason, &e.Approval, &e.By, &e.Outcome,
	} {
		*text = clip(*text, maxText)
	}
	record := Record{Entry: e}
	if len(e.Args) == 0 {
		return record
	}
	args := r.JSON(e.Args)
	if len(args) > maxArgs {
		record.ArgsBytes, record.ArgsDigest = len(args), fmt.Sprintf("%x", sha256.Sum256(args))
	}
	text := clip(string(args), maxArgs)
	if record.Args = []byte(text); !json.Valid(record.Args) {
		record.Args, _ = json.Marshal(text) // Every string can be encoded.
	}
	return record
}

func clip(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "\ufffd")
}
