// Package wire owns the protocol between a gateway and its fleet's server, and has both ends of it.
//
// Every call is an HTTP POST of JSON that stands alone, so any replica can answer. A gateway shows a
// secret that it chose when it enrolled. The server signs each answer together with the request and
// its nonce, so that an answer can be neither forged nor replayed, even by a proxy that ends TLS.
//
// Within a version, messages only gain fields, and both ends ignore those that they do not know.
package wire

import (
	"time"

	"github.com/chela/chela/plugins/fleet/rules"
	"github.com/chela/chela/sdk/ledger"
)

// Route is the path of one call, with the types of its request and its answer.
type Route[Request, Answer any] string

// The calls of version 1.
const (
	// Enroll spends a join token. Repeating it with the same secret gives the same answer.
	Enroll Route[Enrollment, Enrolled] = "/fleet/v1/enroll"
	// Watch answers when the gateway's State is not the one that it holds, or after WaitMs. It is
	// also the gateway's heartbeat, and its answer renews the gateway's leave to work offline.
	Watch Route[Holding, State] = "/fleet/v1/watch"
	// PushLedger stores entries, and answers once they are durable.
	PushLedger Route[Batch, Ack] = "/fleet/v1/ledger"
	// PushGrants and PushReport replace what the gateway sent before.
	PushGrants Route[Grants, None] = "/fleet/v1/grants"
	PushReport Route[Report, None] = "/fleet/v1/report"
	// Leave says that the gateway's operator has taken it out of the fleet.
	Leave Route[None, None] = "/fleet/v1/leave"
)

// The limits of the protocol.
const (
	// MaxBody caps a request or an answer.
	MaxBody = 8 << 20
	// MaxBatchLines and MaxBatchBytes cap the lines of a Batch, before they are encoded.
	MaxBatchLines = 1000
	MaxBatchBytes = 2 << 20
	// MaxWait caps how long a Watch is held.
	MaxWait = 25 * time.Second
)

// PluginID is what a ledger's entry has as its plugin when the fleet's policy decided it.
const PluginID = "fleet"

// None is a message with nothing in it.
type None struct{}

// Enrollment asks to join. The call's secret is the one that the gateway will go on using.
type Enrollment struct {
	// Token is the Secret of a join [Token].
	Token string `json:"token"`
	// Name is the gateway's own suggestion, which the server may overrule.
	Name string `json:"name"`
	// LedgerKey is the public key that signs the gateway's ledger, in hex.
	LedgerKey string `json:"ledgerKey"`
}

// Enrolled is the gateway as the server now knows it.
type Enrolled struct {
	ID     string            `json:"id"`
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
}

// Holding is what a gateway has.
type Holding struct {
	// Tag is that of the last State that it received, even one that it refused.
	Tag string `json:"tag,omitempty"`
	// PolicyVersion is the version in force, or zero.
	PolicyVersion int64 `json:"policyVersion,omitempty"`
	// Refused says why it refused that State's policy, if it did.
	Refused string `json:"refused,omitempty"`
	// WaitMs is how long the server may hold the call. Zero asks for an answer at once.
	WaitMs int64 `json:"waitMs,omitempty"`
}

// Wait returns how long to hold the call.
func (h Holding) Wait() time.Duration {
	return time.Duration(min(max(h.WaitMs, 0), MaxWait.Milliseconds())) * time.Millisecond
}

// State is all that the server wants of one gateway.
type State struct {
	// Tag changes when anything else does, and is the same on every replica.
	Tag    string            `json:"tag"`
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// PolicyVersion is the newest version, or zero if none has been published.
	PolicyVersion int64 `json:"policyVersion,omitempty"`
	// Policy is that version. It may be left out if both Tag and PolicyVersion are those held.
	Policy *rules.Signed `json:"policy,omitempty"`
	// Orders are repeated until the gateway's Grants show them obeyed.
	Orders []Order `json:"orders,omitempty"`
}

// Order ends a standing grant. It can shorten a grant's life, and never lengthens it.
type Order struct {
	Grant string `json:"grant"`
	// ExpiresAt is zero to revoke the grant now.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// By is who gave the order, for the gateway's ledger.
	By string `json:"by,omitempty"`
}

// Batch is the next piece of a gateway's ledger. One with no lines only compares heads.
type Batch struct {
	// After is the Cursor of the last Ack that the gateway got, or zero. If the server's cursor is
	// another, the batch is stale and is no evidence of tampering: the server answers with its own.
	After ledger.Mark `json:"after,omitzero"`
	// Lines are the gateway's first entries with numbers above After's, exactly as it stores them.
	// It sends them whether or not they follow from After, and leaves the judging to the server.
	Lines []string `json:"lines,omitempty"`
	// Head is the gateway's last entry, read after the lines were.
	Head ledger.Mark `json:"head,omitzero"`
}

// Ack says where to go on from. The server may move the cursor back, even to zero, to be sent
// entries again. The gateway prunes nothing after it.
type Ack struct {
	Cursor ledger.Mark `json:"cursor,omitzero"`
}

// Grants lists every standing grant on a gateway.
type Grants struct {
	Grants []Grant `json:"grants"`
}

// Grant is one allow-always answer.
type Grant struct {
	ID    string `json:"id"`
	Agent string `json:"agent"`
	Tool  string `json:"tool"`
	// Source is the gate that asked: "exec", or "plugin:" and an id.
	Source string `json:"source"`
	// Request is the text that was approved, redacted. Broad means that the grant covers more.
	Request     string    `json:"request"`
	Broad       bool      `json:"broad,omitempty"`
	RequestedBy string    `json:"requestedBy"`
	GrantedBy   string    `json:"grantedBy"`
	GrantedAt   time.Time `json:"grantedAt"`
	ExpiresAt   time.Time `json:"expiresAt,omitzero"`
	LastUsedAt  time.Time `json:"lastUsedAt"`
	Uses        int64     `json:"uses"`
}

// Report describes how a gateway is set up.
type Report struct {
	// Version is Chela's.
	Version string `json:"version"`
	// Plugins are those that are enabled, by id.
	Plugins  []Plugin  `json:"plugins"`
	Findings []Finding `json:"findings"`
	// Settings has the keys of the config that decide what is allowed, such as "tools.exec.security",
	// each with its value as JSON. It holds no secret.
	Settings map[string]string `json:"settings"`
	// LedgerFault is what the gateway found when it last verified its own ledger. It shows an edit
	// behind the cursor that leaves the head as it was.
	LedgerFault *ledger.Fault `json:"ledgerFault,omitempty"`
}

// Plugin is one enabled plugin.
type Plugin struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	// Origin is "bundled", or says how it was added.
	Origin string `json:"origin"`
	// Digest is that of its files. A bundled plugin has none.
	Digest string `json:"digest,omitempty"`
}

// Finding is one result of the gateway's security audit.
type Finding struct {
	CheckID string `json:"checkId"`
	// Severity is "critical", "warn" or "info".
	Severity string `json:"severity"`
	Title    string `json:"title"`
	// Suppressed marks one that the gateway's own config has accepted.
	Suppressed bool `json:"suppressed,omitempty"`
}

// Code says why the server refused a call.
type Code string

// The codes. After Unavailable, and only then, the gateway tries the next server.
const (
	Invalid     Code = "invalid"
	BadToken    Code = "bad_token"
	TooLarge    Code = "too_large"
	Unavailable Code = "unavailable"
	// Unknown means that no gateway has the secret.
	Unknown Code = "unknown_gateway"
	// Revoked makes the gateway refuse every tool call.
	Revoked Code = "revoked"
)

// Error is a refusal by the server.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }
