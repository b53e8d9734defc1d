package ledger

import (
	"bufio"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
)

// Expect is what a verifier knows from outside the ledger.
type Expect struct {
	// Keys are the public keys that may sign, in hex. With none, the first key met is taken on trust.
	Keys []string
	// Head was seen earlier. The ledger must hold it, start right after it, or account for its loss.
	Head Mark
	// Unfinished accepts a file that does not end with a signature, such as a copy still being written.
	Unfinished bool
}

// Report describes a ledger that verified.
type Report struct {
	Entries int64 `json:"entries"`
	First   int64 `json:"first"`
	Head    Mark  `json:"head,omitzero"`
	// Unsigned counts the entries after the last signature, which anyone could have written.
	Unsigned int64 `json:"unsigned"`
	// Keys are those that signed.
	Keys []string `json:"keys"`
	// Notes tell of prunes and restores.
	Notes []string `json:"notes"`
}

// Fault is the first sign of tampering in a ledger.
type Fault struct {
	// Problem is "edited", "dropped", "reordered", "untrusted" or "unsigned".
	Problem string `json:"problem"`
	Seq     int64  `json:"seq"`
	Message string `json:"message"`
}

func (f *Fault) Error() string { return f.Message }

func fault(problem string, seq int64, format string, args ...any) *Fault {
	return &Fault{problem, seq, fmt.Sprintf(format, args...)}
}

// VerifyFile checks an export. A sign of tampering is returned as a *Fault.
func VerifyFile(file io.Reader, expect Expect) (*Report, error) {
	report, err := Verify(ReadLines(file), expect)
	switch {
	case err != nil:
		return nil, err
	case report.Entries == 0:
		return nil, fault("dropped", 1, "the file holds no entries")
	case report.Unsigned > 0 && !expect.Unfinished:
		first := report.Head.Seq - report.Unsigned + 1
		return nil, fault("unsigned", first,
			"no signature covers %s; an export ends with one, so the file was cut short or rewritten from there", span(first, report.Head.Seq))
	}
	return report, nil
}

// Candidate is a line, and what is wrong with it when it is taken alone.
type Candidate struct {
	Record
	// Damage is empty if the line is a record that matches its hash.
	Damage string
}

// Examine parses a line and checks its hash.
func Examine(line string) Candidate {
	record, err := Parse(line)
	switch {
	case err != nil:
		return Candidate{record, "it is not a ledger record"}
	case !record.intact():
		return Candidate{record, "it does not match its hash"}
	}
	return Candidate{Record: record}
}

// ReadLines examines each line of an export.
func ReadLines(file io.Reader) iter.Seq2[Candidate, error] {
	return func(yield func(Candidate, error) bool) {
		scanner := bufio.NewScanner(file)
		scanner.Buffer(nil, MaxLine)
		for scanner.Scan() {
			if line := strings.TrimPrefix(scanner.Text(), "\ufeff"); line != "" && !yield(Examine(line), nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Candidate{}, fmt.Errorf("a line is over %d MiB, which no entry is; give a file from chela ledger export", MaxLine>>20))
		} else if err != nil {
			yield(Candidate{}, err)
		}
	}
}

// A verifier reads a ledger once, in memory that does not grow with it.
type verifier struct {
	Report
	expect Expect
	// start is the entry before the first; anchored, whether its absence is accounted for.
	start    Mark
	anchored bool
	headSeen bool
	// gap is a missing stretch. It counts as dropped unless one of its entries turns up later.
	gapFrom, gapTo int64
}

// Verify checks a whole ledger, in order. A sign of tampering is returned as a *Fault.
func Verify(lines iter.Seq2[Candidate, error], expect Expect) (*Report, error) {
	v := &verifier{expect: expect, Report: Report{Keys: []string{}, Notes: []string{}}}
	v.expect.Keys = nil
	for _, key := range expect.Keys {
		if key = strings.ToLower(strings.TrimSpace(key)); !isHex(key, ed25519.PublicKeySize) {
			return nil, fmt.Errorf("%q is not a public key; want the 64 hex digits that chela ledger key prints", key)
		}
		v.expect.Keys = append(v.expect.Keys, key)
	}
	for line, err := range lines {
		if err != nil {
			return nil, err
		}
		if f := v.check(line); f != nil {
			return nil, f
		}
	}
	if f := v.finish(); f != nil {
		return nil, f
	}
	return &v.Report, nil
}

// Extend checks lines that should carry on from head, for a verifier that takes a ledger a piece at
// a time. With a zero head they may start anywhere. Keys are as in [Expect], in lower case. It
// returns the records before the first fault, and that fault or nil.
func Extend(head Mark, keys, lines []string) ([]Record, *Fault) {
	v := &verifier{expect: Expect{Keys: keys}, Report: Report{Head: head, Entries: min(head.Seq, 1)}}
	records := make([]Record, 0, len(lines))
	for _, line := range lines {
		c := Examine(line)
		if f := v.check(c); f != nil {
			return records, f
		}
		if v.gapFrom > 0 {
			return records, v.finish()
		}
		records = append(records, c.Record)
	}
	return records, nil
}

func (v *verifier) check(r Candidate) *Fault {
	next := v.Head.Seq + 1
	if v.Entries == 0 && r.Seq > 0 {
		next = r.Seq
	}
	switch {
	case v.gapFrom > 0 && v.gapFrom <= r.Seq && r.Seq <= v.gapTo:
		return fault("reordered", r.Seq, "entry %d was moved: it comes after entry %d", r.Seq, v.gapTo+1)
	case v.gapFrom > 0:
		return nil
	case r.Damage != "":
		return fault("edited", next, "entry %d was edited: %s", next, r.Damage)
	case r.Seq > next:
		v.gapFrom, v.gapTo = next, r.Seq-1
		return nil
	case r.Seq < next:
		return fault("reordered", r.Seq, "entry %d was moved or repeated: it comes after entry %d", r.Seq, v.Head.Seq)
	case v.Entries > 0 && r.Prev != v.Head.Hash:
		return fault("edited", v.Head.Seq, "entry %d, or one before it, was edited and hashed again: entry %d follows something else", v.Head.Seq, r.Seq)
	case r.Seq%CheckpointEvery == 0 && !r.Kind.Signed():
		return fault("edited", r.Seq, "entry %d should be a checkpoint: it was replaced, and entries before it may have been", r.Seq)
	}
	if v.Entries == 0 {
		v.First, v.start = r.Seq, Mark{r.Seq - 1, r.Prev}
		v.anchored = v.start == Mark{0, origin} || v.start == v.expect.Head
	}
	v.Entries, v.Unsigned, v.Head = v.Entries+1, v.Unsigned+1, r.Mark()
	v.headSeen = v.headSeen || v.expect.Head == v.Head || v.expect.Head == v.start
	if r.Kind.Signed() {
		return v.checkSigned(&r.Record)
	}
	return nil
}

func (v *verifier) checkSigned(r *Record) *Fault {
	if !r.signatureHolds() {
		first := r.Seq - v.Unsigned + 1
		return fault("edited", first, "the signature of entry %d does not hold: something in %s was edited", r.Seq, span(first, r.Seq))
	}
	if len(v.expect.Keys) == 0 {
		v.expect.Keys = []string{r.Key}
	}
	if !slices.Contains(v.expect.Keys, r.Key) {
		return fault("untrusted", r.Seq, "entry %d is signed by an unexpected key, %s; if you know that key, name it with --key", r.Seq, r.Key)
	}
	if !slices.Contains(v.Keys, r.Key) {
		v.Keys = append(v.Keys, r.Key)
	}
	v.Unsigned = 0
	if r.Kind == Prune && r.Through == v.start {
		v.anchored = true
		v.Notes = append(v.Notes, fmt.Sprintf("entry %d records the pruning of all up to entry %d", r.Seq, v.start.Seq))
	}
	if r.Kind == Restore {
		v.headSeen = v.headSeen || r.Lost == v.expect.Head
		v.Notes = append(v.Notes, fmt.Sprintf("entry %d records a restore: %s", r.Seq, r.Outcome))
	}
	return nil
}

func (v *verifier) finish() *Fault {
	want := v.expect.Head.Seq
	switch {
	case v.gapFrom > 0:
		return fault("dropped", v.gapFrom, "dropped: %s", span(v.gapFrom, v.gapTo))
	case v.Entries > 0 && !v.anchored:
		return fault("dropped", v.start.Seq,
			"dropped: entry %d and any before it, with no signed record of a prune; for a partial export, name the head that it follows with --head", v.start.Seq)
	case want == 0 || v.headSeen:
		return nil
	case want > v.Head.Seq:
		return fault("dropped", v.Head.Seq+1, "dropped from the end: %s", span(v.Head.Seq+1, want))
	case want < v.start.Seq:
		return fault("dropped", want, "entry %d has been pruned, so it cannot be checked; name a later head", want)
	}
	return fault("edited", want, "entry %d is not the head that was seen earlier: the ledger was rewritten or rolled back from there or before", want)
}

func span(from, to int64) string {
	if from == to {
		return fmt.Sprintf("entry %d", from)
	}
	return fmt.Sprintf("entries %d to %d", from, to)
}
