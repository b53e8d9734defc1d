// Package ledger defines the record of what a gateway's gate decided: an entry, its place in a
// chain of hashes, the signatures on that chain, and how to verify them. The gateway writes its
// ledger with this package, so a copy kept elsewhere is checked by the same code.
package ledger

import (
	"encoding/json"
	"time"
)

// Kind says what an entry records.
type Kind string

const (
	// Allowed, Denied and Asked are the gate's decisions on a tool call.
	Allowed Kind = "allowed"
	Denied  Kind = "denied"
	Asked   Kind = "asked"
	// Answered settles an Asked. Its outcome is the resolution, such as "allow-once" or "timeout".
	Answered Kind = "answered"
	// Outcome is how an allowed call ended.
	Outcome Kind = "outcome"
	// Grant and Pairing record a change of standing authority. The outcome says which.
	Grant   Kind = "grant"
	Pairing Kind = "pairing"

	// The ledger writes and signs these itself.
	Checkpoint Kind = "checkpoint"
	Prune      Kind = "prune"
	Restore    Kind = "restore"
)

// Kinds lists every kind.
func Kinds() []Kind {
	return []Kind{Allowed, Denied, Asked, Answered, Outcome, Grant, Pairing, Checkpoint, Prune, Restore}
}

// Signed reports whether entries of this kind carry a signature.
func (k Kind) Signed() bool { return k == Checkpoint || k == Prune || k == Restore }

// Entry is one thing that happened.
type Entry struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	// Sender is "channel:id". Owner says whether the run had an owner's authority.
	Sender  string `json:"sender,omitempty"`
	Owner   bool   `json:"owner,omitempty"`
	Agent   string `json:"agent,omitempty"`
	Session string `json:"session,omitempty"`
	Run     string `json:"run,omitempty"`
	Call    string `json:"call,omitempty"`
	// Route is how the call reached the gate, such as "model" or "http".
	Route string          `json:"route,omitempty"`
	Tool  string          `json:"tool,omitempty"`
	Args  json.RawMessage `json:"args,omitempty"`
	// Rule is the rule that decided, and Plugin the plugin whose hook or tool did.
	Rule     string `json:"rule,omitempty"`
	Plugin   string `json:"plugin,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Approval string `json:"approval,omitempty"`
	// By is who answered the approval or made the change.
	By         string `json:"by,omitempty"`
	Outcome    string `json:"outcome,omitempty"`
	DurationMs int64  `json:"durationMs,omitempty"`
}

// Record is an entry in its place in the chain.
type Record struct {
	Seq  int64  `json:"seq,omitempty"`
	Prev string `json:"prev,omitempty"`
	Entry
	// When the arguments were too long, Args is a string with their start and these describe the whole.
	ArgsBytes  int    `json:"argsBytes,omitempty"`
	ArgsDigest string `json:"argsDigest,omitempty"`
	// Through is the last entry that a prune removed or a restore brought back.
	Through Mark `json:"through,omitzero"`
	// Lost is the head of a history that a restore left behind.
	Lost Mark `json:"lost,omitzero"`
	// Key is the public key of a signed record.
	Key  string `json:"key,omitempty"`
	Hash string `json:"hash,omitempty"`
	Sig  string `json:"sig,omitempty"`
	// Line is the record exactly as it is stored and exported.
	Line string `json:"-"`
}
