// Package fleettest has what the server's tests and benchmarks share: databases of both kinds, and
// a simulated gateway that keeps a real ledger in memory and speaks the real protocol.
package fleettest

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/ledger"
)

// Ledger is a gateway's ledger. A test may tamper with its fields.
type Ledger struct {
	Key     ed25519.PrivateKey
	Records []ledger.Record
	Head    ledger.Mark
}

// NewLedger returns an empty ledger with a new key.
func NewLedger() *Ledger {
	_, key, _ := ed25519.GenerateKey(nil)
	return &Ledger{Key: key}
}

// PublicKey returns the key as a gateway enrols it.
func (l *Ledger) PublicKey() string { return hex.EncodeToString(l.Key.Public().(ed25519.PublicKey)) }

// Append adds entries, and the checkpoints that fall due among them. An entry with no time has now.
func (l *Ledger) Append(entries ...ledger.Entry) {
	for _, e := range entries {
		if e.Time.IsZero() {
			e.Time = time.Now()
		}
		e.Time = e.Time.UTC().Truncate(time.Millisecond)
		if (l.Head.Seq+1)%ledger.CheckpointEvery == 0 {
			l.seal(ledger.Entry{Kind: ledger.Checkpoint, Time: e.Time})
		}
		l.seal(e)
	}
}

func (l *Ledger) seal(e ledger.Entry) {
	record := ledger.Record{Entry: e}
	if e.Kind.Signed() {
		record.Key = l.PublicKey()
	}
	draft, err := ledger.NewDraft(record)
	if err != nil {
		panic(err)
	}
	record = draft.Seal(l.Head, l.Key)
	l.Records, l.Head = append(l.Records, record), record.Mark()
}

// Truncate drops the entries after a number.
func (l *Ledger) Truncate(seq int64) {
	l.Records, l.Head = slices.Clip(l.Records[:l.index(seq)]), ledger.Mark{}
	if n := len(l.Records); n > 0 {
		l.Head = l.Records[n-1].Mark()
	}
}

// Prune drops the entries up to a number.
func (l *Ledger) Prune(seq int64) { l.Records = slices.Clone(l.Records[l.index(seq):]) }

// index is that of the first entry after a number.
func (l *Ledger) index(seq int64) int {
	i, _ := slices.BinarySearchFunc(l.Records, seq+1, func(r ledger.Record, seq int64) int { return int(r.Seq - seq) })
	return i
}

// Lines returns every line.
func (l *Ledger) Lines() []string { return l.Batch(ledger.Mark{}, len(l.Records)).Lines }

// Batch returns up to a number of the lines after a cursor.
func (l *Ledger) Batch(after ledger.Mark, limit int) wire.Batch {
	batch, rest := wire.Batch{After: after, Head: l.Head}, l.Records[l.index(after.Seq):]
	for i := range min(limit, len(rest)) {
		batch.Lines = append(batch.Lines, rest[i].Line)
	}
	return batch
}

// Send pushes batches of a size from a cursor until the receiver has all, and returns its cursor.
func (l *Ledger) Send(cursor ledger.Mark, size int, push func(wire.Batch) (ledger.Mark, error)) (ledger.Mark, error) {
	for range 3*len(l.Records) + 10 {
		next, err := push(l.Batch(cursor, size))
		if err != nil {
			return cursor, err
		} else if cursor = next; cursor == l.Head {
			return cursor, nil
		}
	}
	return cursor, errors.New("the cursor never reached the ledger's head")
}

// Gateway is a simulated member of a fleet.
type Gateway struct {
	*Ledger
	Name   string
	Client *wire.Client
	// Secret lets a test make another client of the same gateway.
	Secret string
	Cursor ledger.Mark
}

// Join spends a join token at the replicas with these URLs.
func Join(ctx context.Context, token, name string, urls ...string) (*Gateway, error) {
	parsed, err := wire.ParseToken(token)
	if err != nil {
		return nil, err
	}
	g := &Gateway{Ledger: NewLedger(), Secret: wire.NewSecret()}
	if g.Client, err = wire.NewClient(urls, parsed.Trust, g.Secret); err != nil {
		return nil, err
	}
	enrolled, err := wire.Enroll.Call(ctx, g.Client, wire.Enrollment{Token: parsed.Secret, Name: name, LedgerKey: g.PublicKey()})
	if err != nil {
		g.Client.Close()
		return nil, err
	}
	g.Name = enrolled.Name
	return g, nil
}

// Push returns once the server has the whole ledger.
func (g *Gateway) Push(ctx context.Context) (err error) {
	g.Cursor, err = g.Send(g.Cursor, wire.MaxBatchLines, func(batch wire.Batch) (ledger.Mark, error) {
		ack, err := wire.PushLedger.Call(ctx, g.Client, batch)
		return ack.Cursor, err
	})
	return err
}
