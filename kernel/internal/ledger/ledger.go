// Package ledger keeps the record of what the gate decided and what came of it.
//
// Each entry is one line of JSON that holds the hash of the line before, and checkpoints sign the
// chain, so an entry that is edited, dropped or moved can be found. The chain's head is read in the
// transaction that extends it, so several processes can append. Entries removed from the end leave
// no trace here: only a head that was noted elsewhere shows that.
package ledger

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"sync"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/store"
	chain "github.com/chela/chela/sdk/ledger"
)

const checkpointInterval = time.Minute

// Ledger appends to and reads the chain in one database. It is safe for concurrent use.
type Ledger struct {
	db       *store.Store
	redactor *redact.Live
	// key is derived on first use, which keeps its cost out of start-up.
	key      func() ed25519.PrivateKey
	interval time.Duration
}

// Open returns the database's ledger, and creates the signing key if there is none.
func Open(_ context.Context, db *store.Store, paths config.Paths) (*Ledger, error) {
	seed, err := ensureSeed(KeyFile(paths))
	if err != nil {
		return nil, err
	}
	key := sync.OnceValue(func() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(seed) })
	return &Ledger{db: db, redactor: redact.NewLive(), key: key, interval: checkpointInterval}, nil
}

// RedactWith masks entries with the config's secrets as well as the built-in rules.
// Call it before the ledger is shared.
func (l *Ledger) RedactWith(redactor *redact.Live) { l.redactor = redactor }

// PublicKey returns the key that verifies new signatures, in hex.
func (l *Ledger) PublicKey() string { return publicHex(l.key()) }

// Op appends an entry, redacted and cut to size. A decision must go to Store.Commit, and its tool
// must not run unless that succeeds; an outcome can be staged.
func (l *Ledger) Op(e Entry) store.Op {
	draft, err := chain.NewDraft(newRecord(e, l.redactor.Current()))
	if e.Kind == "" || e.Kind.Signed() {
		err = fmt.Errorf("its kind is %q", e.Kind)
	}
	return store.LedgerOp(func(tx store.LedgerTx) error {
		failure := err
		if failure == nil {
			failure = l.append(tx, draft, nil)
		}
		if failure != nil {
			return fmt.Errorf("cannot add an entry to the ledger: %w", failure)
		}
		return nil
	})
}

// append takes the key only for a signed kind.
func (l *Ledger) append(tx store.LedgerTx, draft chain.Draft, key ed25519.PrivateKey) error {
	head, err := tx.Head()
	if err != nil {
		return err
	}
	if (head.Seq+1)%chain.CheckpointEvery == 0 && key == nil {
		if err := l.appendSigned(tx, Record{Entry: Entry{Kind: Checkpoint}}); err != nil {
			return err
		}
		return l.append(tx, draft, nil)
	}
	return tx.Put(rowOf(draft.Seal(Mark{Seq: head.Seq, Hash: head.Hash}, key)))
}

func (l *Ledger) appendSigned(tx store.LedgerTx, record Record) error {
	record.Entry, record.Key = newRecord(record.Entry, l.redactor.Current()).Entry, l.PublicKey()
	draft, err := chain.NewDraft(record)
	if err != nil {
		return err
	}
	return l.append(tx, draft, l.key())
}

func rowOf(r Record) store.LedgerRow {
	return store.LedgerRow{
		LedgerHead: store.LedgerHead{Seq: r.Seq, Hash: r.Hash, Kind: string(r.Kind)},
		UnixMilli:  r.Time.UnixMilli(),
		Sender:     r.Sender, Agent: r.Agent, Session: r.Session, Run: r.Run, Call: r.Call, Tool: r.Tool, Approval: r.Approval,
		Line: r.Line,
	}
}

// Checkpoint signs the chain, if anything was added since the last signature.
func (l *Ledger) Checkpoint() error {
	return l.db.Commit(store.LedgerOp(func(tx store.LedgerTx) error {
		head, err := tx.Head()
		if err != nil || !needsSignature(head) {
			return err
		}
		return l.appendSigned(tx, Record{Entry: Entry{Kind: Checkpoint}})
	}))
}

func needsSignature(head store.LedgerHead) bool { return head.Seq > 0 && !Kind(head.Kind).Signed() }

// Run signs what is new once a minute until ctx ends. A failure is left to the next try: it is a
// failure of the database, which the gate meets and reports on its next call.
func (l *Ledger) Run(ctx context.Context) {
	ticker := time.NewTicker(l.interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if head, err := l.db.LedgerHead(); err == nil && needsSignature(head) {
				_ = l.Checkpoint()
			}
		}
	}
}

// Close signs what is new, staged entries included. Call it before closing the store.
func (l *Ledger) Close() error { return l.Checkpoint() }
