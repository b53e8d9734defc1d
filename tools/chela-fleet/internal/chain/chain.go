// Package chain judges each piece of a gateway's ledger against what the server already holds. It
// does no I/O.
//
// No fault stops the recording, or whoever controls a gateway could silence it by causing one.
// After a fork or a rewind the gateway is asked for its whole ledger again: what differs is stored
// on a new branch, what is the same is not stored twice, and what has vanished is kept and marked.
package chain

import (
	"fmt"

	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

// State is all that the server remembers between one gateway's batches.
type State struct {
	// Branch rises whenever Cursor moves back, so that a branch has at most one entry of a number.
	Branch int64
	Cursor ledger.Mark
	// Highest is the highest number stored on any branch.
	Highest int64
	// Recheck is the entry up to which a broken link is known to lie in the gateway's own ledger.
	// Asking for that ledger again would only find the same break, for ever.
	Recheck int64
	// Key is the public key that signs, and SignedThrough the last entry that it signed.
	Key           string
	SignedThrough int64
	// Entries counts those stored, and Pending those that the gateway has yet to send.
	Entries, Pending int64
	// Vanished, unless zero, is the number from which stored entries beyond Cursor are yet to be
	// marked as withdrawn. There may be too many for one transaction.
	Vanished int64
}

// Held is an entry that is already stored.
type Held struct {
	Seq, Branch int64
	Line        string
	Withdrawn   bool
}

// Span is a run of entry numbers, with both ends.
type Span struct{ From, To int64 }

// Finding is a reason for an alert.
type Finding struct {
	Kind    api.AlertKind
	Message string
}

// Result is what to write for one batch.
type Result struct {
	// Store has the entries to add to the state's branch.
	Store []*Line
	// Skipped are the numbers that the gateway's ledger passes over.
	Skipped []Span
	// Flipped are stored entries whose Withdrawn has changed.
	Flipped []Held
	// Findings has the first of each kind.
	Findings []Finding
}

func (r *Result) find(kind api.AlertKind, format string, args ...any) {
	for _, f := range r.Findings {
		if f.Kind == kind {
			return
		}
	}
	r.Findings = append(r.Findings, Finding{kind, fmt.Sprintf(format, args...)})
}

// Overlap returns the numbers of the batch's entries that may be stored already.
func (s *State) Overlap(b *Batch) (seqs []int64) {
	for i := 0; b.After == s.Cursor && i < len(b.Lines) && b.Lines[i].Seq <= s.Highest; i++ {
		seqs = append(seqs, b.Lines[i].Seq)
	}
	return seqs
}

// Take moves the state past a batch. Held has the stored entries, by the numbers that Overlap gave.
func (s *State) Take(b *Batch, held map[int64][]Held) (r Result) {
	switch {
	case b.After != s.Cursor:
		// A repeat, or a gateway that does not know the cursor yet.
		return r
	case b.Head.Seq < s.Cursor.Seq:
		r.find(api.AlertRewind, "its ledger ends at entry %d, though it had sent up to entry %d: entries were removed, or an old copy was put back", b.Head.Seq, s.Cursor.Seq)
		s.branch(b)
	case b.Head.Seq == s.Cursor.Seq && b.Head != s.Cursor, len(b.Lines) > 0 && b.Lines[0].unlinked && s.Cursor.Seq >= s.Recheck:
		r.find(api.AlertFork, "its entry %d is no longer the one that it sent: its ledger was rewritten from there or before", s.Cursor.Seq)
		s.branch(b)
	default:
		for i := range b.Lines {
			s.advance(&b.Lines[i], held[b.Lines[i].Seq], &r)
		}
	}
	s.Pending = b.Head.Seq - s.Cursor.Seq
	return r
}

func (s *State) branch(b *Batch) {
	if b.Head.Seq < s.Highest && (s.Vanished == 0 || b.Head.Seq < s.Vanished) {
		s.Vanished = b.Head.Seq + 1
	}
	s.Branch, s.Recheck = s.Branch+1, min(s.Cursor.Seq+1, b.Head.Seq)
	s.Cursor, s.SignedThrough = ledger.Mark{}, 0
}

func (s *State) advance(line *Line, held []Held, r *Result) {
	// From a zero cursor a ledger may start anywhere that leaves no hole, since it may have been pruned.
	last := s.Cursor.Seq
	if last == 0 {
		last = s.Highest
	}
	if last > 0 && line.Seq > last+1 {
		r.find(api.AlertGap, "its ledger goes from entry %d to entry %d: those between were removed", last, line.Seq)
		r.Skipped = append(r.Skipped, Span{last + 1, line.Seq - 1})
	}
	known := false
	for _, h := range held {
		same := h.Line == line.Line
		if known = known || same; h.Withdrawn == same {
			h.Withdrawn = !same
			r.Flipped = append(r.Flipped, h)
		}
	}
	s.Cursor, s.Highest = line.Mark(), max(s.Highest, line.Seq)
	signed := line.Damage == "" && line.Kind.Signed()
	if signed {
		s.SignedThrough = line.Seq
	}
	if line.Damage != "" {
		s.Recheck = max(s.Recheck, line.Seq+1)
	}
	if known {
		// Whatever is wrong with it was reported when it first came.
		return
	}
	r.Store, s.Entries = append(r.Store, line), s.Entries+1
	switch {
	case line.Damage != "":
		r.find(api.AlertDamage, "%s", line.Damage)
	case line.unlinked:
		r.find(api.AlertDamage, "entry %d does not follow the one before it, which was edited and hashed again", line.Seq)
	}
	if signed && line.Key != s.Key {
		r.find(api.AlertKey, "entry %d is signed by the key %s, not by %s: the gateway's key was lost, or replaced", line.Seq, line.Key, s.Key)
		s.Key = line.Key
	}
}
