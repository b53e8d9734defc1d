package chain

import (
	"fmt"
	"strings"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
)

// maxSeq keeps numbers exact in JavaScript, and far from overflow.
const maxSeq = 1 << 53

// Batch is a gateway's batch with its hashes and signatures checked.
type Batch struct {
	After, Head ledger.Mark
	// Lines have rising numbers, above After's and not above Head's.
	Lines []Line
}

// Line is one entry. If it is damaged, its Seq and Hash are those under which to pass it.
type Line struct {
	ledger.Record
	// Damage says what is wrong with it alone.
	Damage string
	// unlinked marks a sound entry that names another hash than that of the entry before.
	unlinked bool
}

// Examine does the costly checks, which need no state and so no lock. Its error is a [*wire.Error].
func Examine(batch wire.Batch) (*Batch, error) {
	size := 0
	for _, line := range batch.Lines {
		size += len(line)
	}
	// The last line may be the one that took the batch over its limit.
	if len(batch.Lines) > wire.MaxBatchLines || size > wire.MaxBatchBytes+ledger.MaxLine {
		return nil, &wire.Error{Code: wire.TooLarge, Message: fmt.Sprintf("a batch has at most %d lines and %d MiB", wire.MaxBatchLines, wire.MaxBatchBytes>>20)}
	}
	if max(batch.After.Seq, batch.Head.Seq) > maxSeq {
		return nil, &wire.Error{Code: wire.Invalid, Message: fmt.Sprintf("an entry's number is at most %d", maxSeq)}
	}
	b := &Batch{After: batch.After, Head: batch.Head, Lines: make([]Line, 0, len(batch.Lines))}
	previous, sound := batch.After, true
	for _, text := range batch.Lines {
		if previous.Seq >= b.Head.Seq {
			break // The ledger was cut while it was being read, which the next batch will show.
		}
		line := examine(text, previous, b.Head)
		line.unlinked = line.unlinked && sound
		b.Lines = append(b.Lines, line)
		previous, sound = line.Mark(), line.Damage == ""
	}
	return b, nil
}

func examine(text string, previous, head ledger.Mark) (line Line) {
	// No gateway writes these. PostgreSQL cannot store one, and the others would split a line of an export.
	if strings.ContainsAny(text, "\x00\r\n") {
		text = strings.NewReplacer("\x00", "\ufffd", "\r", "\ufffd", "\n", "\ufffd").Replace(text)
	}
	if records, fault := ledger.Extend(ledger.Mark{}, nil, []string{text}); fault == nil {
		line.Record = records[0]
	} else {
		line.Record, line.Damage = ledger.Examine(text).Record, fault.Message
	}
	if line.Seq <= previous.Seq || line.Seq > head.Seq {
		line.Seq = previous.Seq + 1
		line.Damage = fmt.Sprintf("entry %d was edited or moved: its line does not have that number", line.Seq)
	}
	if line.Seq == head.Seq && line.Hash != head.Hash {
		line.Hash, line.Damage = head.Hash, fmt.Sprintf("entry %d was edited: its hash is not the one that the gateway has for it", line.Seq)
	}
	if line.Damage != "" && new(ledger.Mark).UnmarshalText([]byte(line.Mark().String())) != nil {
		line.Hash = strings.Repeat("0", len(head.Hash))
	}
	line.Hash = strings.ToLower(line.Hash)
	line.unlinked = line.Damage == "" && previous.Seq > 0 && line.Seq == previous.Seq+1 && line.Prev != previous.Hash
	return line
}
