package api

import (
	"time"

	"github.com/chela/chela/plugins/fleet/rules"
)

// Version names a version of the policy or the baseline. Zero is the newest.
type Version struct {
	Version int64 `json:"version,omitempty"`
}

// Document is one version of the policy or the baseline. Its Version is zero if none has been published.
type Document struct {
	Version int64 `json:"version"`
	// Source is left out of lists.
	Source string    `json:"source,omitempty"`
	Note   string    `json:"note,omitempty"`
	By     string    `json:"by,omitempty"`
	At     time.Time `json:"at,omitzero"`
	// Restores is the version whose source a rollback brought back.
	Restores int64 `json:"restores,omitempty"`
}

// Draft is a document to publish.
type Draft struct {
	Source string `json:"source"`
	Note   string `json:"note,omitempty"`
	// Replaces, if given, must be the newest version, so that an editor overwrites nobody's change.
	Replaces *int64 `json:"replaces,omitempty"`
	// Above makes the new version higher than this, for gateways that hold one that the server has lost.
	Above int64 `json:"above,omitempty"`
}

// Rollback publishes an old source as a new version.
type Rollback struct {
	// To is a version. Zero steps back by one: from a rollback, to the one before that which it restored.
	To   int64  `json:"to,omitempty"`
	Note string `json:"note,omitempty"`
}

// Published is the newest version after a change.
type Published struct {
	Document
	// Unchanged says that it had this source already, so that no version was added.
	Unchanged bool `json:"unchanged,omitempty"`
}

// Trial asks what a policy would have done to the recorded decisions that a filter picks.
type Trial struct {
	Source string `json:"source"`
	// Filter's Kinds are ignored.
	Filter Filter `json:"filter"`
	// Limit is how many of the newest decisions to replay, and Examples how many changes to return.
	Limit    int `json:"limit,omitempty"`
	Examples int `json:"examples,omitempty"`
}

// Change is how a draft would have treated a call otherwise.
type Change string

// The changes.
const (
	// NowBlocked and NowAsked are calls that ran.
	NowBlocked Change = "blocked"
	NowAsked   Change = "asked"
	// Unblocked is a call that the fleet's policy blocked, and Unasked one for which it wanted approval.
	Unblocked Change = "unblocked"
	Unasked   Change = "unasked"
)

// Replay is the result of a Trial.
type Replay struct {
	Decisions int `json:"decisions"`
	// More says that the limit left older decisions out.
	More bool `json:"more,omitempty"`
	// Unjudged counts those on which a rule needs arguments that the ledger does not hold whole.
	Unjudged int `json:"unjudged"`
	// Masked counts those on which a rule read arguments that seem to have a secret masked. They are
	// judged as recorded, though the gateway saw the secret and might have decided otherwise.
	Masked  int            `json:"masked"`
	Changes map[Change]int `json:"changes"`
	// Rules has each rule of the draft, in order.
	Rules    []RuleEffect `json:"rules"`
	Examples []Example    `json:"examples"`
}

// RuleEffect counts the calls that a rule decided, those of them that it changed, and those on
// which it could not be evaluated and so blocked.
type RuleEffect struct {
	ID      string       `json:"id"`
	Action  rules.Action `json:"action"`
	Decided int          `json:"decided"`
	Changed int          `json:"changed"`
	Failed  int          `json:"failed"`
}

// Example is one call that a draft would have changed.
type Example struct {
	Change  Change        `json:"change"`
	Verdict rules.Verdict `json:"verdict"`
	Entry   Entry         `json:"entry"`
}
