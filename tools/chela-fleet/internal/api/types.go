package api

import (
	"fmt"
	"net/http"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
)

// Error is a refusal. Its message names the cause and the fix.
type Error struct {
	Status  int    `json:"status"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Invalid refuses a request that is wrong in itself.
func Invalid(format string, args ...any) error {
	return &Error{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// NotFound refuses a request that names something that is not there.
func NotFound(format string, args ...any) error {
	return &Error{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

// Conflict refuses a request that does not fit the fleet as it is now.
func Conflict(format string, args ...any) error {
	return &Error{http.StatusConflict, fmt.Sprintf(format, args...)}
}

// None is a message with nothing in it.
type None struct{}

// List is the answer of a route that lists.
type List[T any] struct {
	Items []T `json:"items"`
	// More says that the limit left some out.
	More bool `json:"more,omitempty"`
}

// Named names a gateway or a token.
type Named struct {
	Name string `json:"name"`
}

// IDs names alerts or invites.
type IDs struct {
	IDs []int64 `json:"ids"`
}

// Overview is the fleet at a glance. Its counts leave out gateways that were revoked or have left.
type Overview struct {
	// You is the caller's token.
	You           Token `json:"you"`
	PolicyVersion int64 `json:"policyVersion"`
	Gateways      int   `json:"gateways"`
	Silent        int   `json:"silent"`
	// Behind counts those that do not hold the newest policy.
	Behind     int `json:"behind"`
	Drifted    int `json:"drifted"`
	OpenAlerts int `json:"openAlerts"`
	Grants     int `json:"grants"`
	// Entries counts all that the server holds, of any gateway.
	Entries int64 `json:"entries"`
}

// Role is what a token may do.
type Role string

// An Admin may do everything, and a Reader changes nothing.
const (
	Admin  Role = "admin"
	Reader Role = "read-only"
)

// Token describes an admin's token. Its name stands for its holder in the history.
type Token struct {
	Name      string    `json:"name"`
	Role      Role      `json:"role"`
	CreatedBy string    `json:"createdBy"`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// TokenRequest asks for a token. With no ExpiresAt it lasts until it is revoked.
type TokenRequest struct {
	Name      string    `json:"name"`
	Role      Role      `json:"role"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// NewToken has the only copy of a token.
type NewToken struct {
	Token
	Secret string `json:"token"`
}

// InviteRequest asks for a token with which one gateway can join.
type InviteRequest struct {
	// Name is the gateway's. If it is empty, the gateway chooses.
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels"`
	// ExpiresAt is a day from now if it is zero.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// Invite describes a join token that has not been spent.
type Invite struct {
	ID int64 `json:"id"`
	InviteRequest
	CreatedBy string `json:"createdBy"`
}

// NewInvite has the only copy of a join token.
type NewInvite struct {
	Invite
	Token string `json:"token"`
}

// State is where a gateway stands.
type State string

// The states. A gateway never returns from the last two; its host can join again as a new one.
const (
	Online  State = "online"
	Silent  State = "silent"
	Revoked State = "revoked"
	Left    State = "left"
)

// Member reports whether a gateway in this state is still in the fleet.
func (s State) Member() bool { return s == Online || s == Silent }

// Selector picks gateways. The zero value picks all.
type Selector struct {
	// Gateway is a name.
	Gateway string `json:"gateway,omitempty"`
	// Labels are each "key=value", and a gateway must have all. In a query the parameter is repeated.
	Labels []string `json:"label,omitempty"`
}

// Gateway is one that has joined. Its name is unique.
type Gateway struct {
	ID        int64             `json:"id"`
	Name      string            `json:"name"`
	Labels    map[string]string `json:"labels"`
	State     State             `json:"state"`
	InvitedBy string            `json:"invitedBy"`
	JoinedAt  time.Time         `json:"joinedAt"`
	SeenAt    time.Time         `json:"seenAt"`
	// Address is where its last call came from.
	Address string `json:"address"`
	// Version is Chela's, from its last report.
	Version string `json:"version"`
	// PolicyVersion is the one that it says is in force, and Refused why it refused a later one.
	PolicyVersion int64  `json:"policyVersion"`
	Refused       string `json:"refused,omitempty"`
	Ledger        Ledger `json:"ledger"`
}

// Ledger describes the server's copy of one gateway's ledger.
type Ledger struct {
	// Cursor is the last entry received, as "SEQ:HASH", or empty.
	Cursor string `json:"cursor"`
	// Entries counts all that are stored, and Pending those that the gateway says it has yet to send.
	Entries int64 `json:"entries"`
	Pending int64 `json:"pending"`
	// SignedThrough is the last entry that a signature covers, and Key the key that signs.
	SignedThrough int64  `json:"signedThrough"`
	Key           string `json:"key"`
	// Branch is 1, and one more for each fork or rewind.
	Branch int64 `json:"branch"`
}

// GatewayDetail adds a gateway's last report, if it has sent one.
type GatewayDetail struct {
	Gateway
	Report     *wire.Report `json:"report,omitempty"`
	ReportedAt time.Time    `json:"reportedAt,omitzero"`
}

// Labelling changes a gateway's labels.
type Labelling struct {
	Name   string            `json:"name"`
	Set    map[string]string `json:"set,omitempty"`
	Remove []string          `json:"remove,omitempty"`
}

// AlertKind says what the server noticed.
type AlertKind string

// The kinds of alert.
const (
	// AlertFork is a ledger that has other entries than those that it sent.
	AlertFork AlertKind = "fork"
	// AlertRewind is a ledger that ends before the last entry that it sent.
	AlertRewind AlertKind = "rewind"
	// AlertGap is a ledger that skips entries.
	AlertGap AlertKind = "gap"
	// AlertDamage is an entry that does not match its hash, its signature or the one before it.
	AlertDamage AlertKind = "damage"
	// AlertKey is a ledger that is signed with a new key.
	AlertKey AlertKind = "key"
	// AlertSilence closes by itself when the gateway is heard again.
	AlertSilence AlertKind = "silence"
	// AlertPolicy is a gateway that refused the policy.
	AlertPolicy AlertKind = "policy"
	// AlertQuota is a gateway whose entries must wait, since it has sent a day's worth.
	AlertQuota AlertKind = "quota"
	// AlertLeft is a gateway whose operator took it out of the fleet.
	AlertLeft AlertKind = "left"
)

// Alert is open until ClosedAt. A gateway has at most one open alert of a kind, which counts repeats.
type Alert struct {
	ID       int64     `json:"id"`
	Gateway  string    `json:"gateway"`
	Kind     AlertKind `json:"kind"`
	Message  string    `json:"message"`
	RaisedAt time.Time `json:"raisedAt"`
	Count    int64     `json:"count"`
	// LastMessage and LastAt are those of the latest repeat.
	LastMessage string    `json:"lastMessage"`
	LastAt      time.Time `json:"lastAt"`
	ClosedAt    time.Time `json:"closedAt,omitzero"`
	// ClosedBy is empty if it closed by itself.
	ClosedBy string `json:"closedBy,omitempty"`
}

// AlertFilter picks alerts, newest first.
type AlertFilter struct {
	Selector
	// All adds those that are closed.
	All   bool `json:"all,omitempty"`
	Limit int  `json:"limit,omitempty"`
}

// Grant is an allow-always answer on one gateway.
type Grant struct {
	Gateway string `json:"gateway"`
	wire.Grant
	// Order is one that the gateway has not yet obeyed.
	Order *wire.Order `json:"order,omitempty"`
}

// GrantFilter picks grants, those unused for longest first.
type GrantFilter struct {
	Selector
	ID    string `json:"id,omitempty"`
	Agent string `json:"agent,omitempty"`
	Tool  string `json:"tool,omitempty"`
	// UnusedSince picks those whose last use was before it.
	UnusedSince time.Time `json:"unusedSince,omitzero"`
	Limit       int       `json:"limit,omitempty"`
}

// GrantRef names one grant.
type GrantRef struct {
	Gateway string `json:"gateway"`
	ID      string `json:"id"`
}

// GrantOrder ends grants at ExpiresAt, or revokes them if that is zero. It never lengthens one's life.
type GrantOrder struct {
	Grants    []GrantRef `json:"grants"`
	ExpiresAt time.Time  `json:"expiresAt,omitzero"`
}

// DriftStatus is how a gateway compares with its baseline.
type DriftStatus string

// The statuses.
const (
	Matches    DriftStatus = "matches"
	Drifted    DriftStatus = "drifted"
	Unreported DriftStatus = "unreported"
	NoBaseline DriftStatus = "no-baseline"
)

// DriftReport compares gateways with a version of the baseline, which is zero if none is declared.
type DriftReport struct {
	BaselineVersion int64   `json:"baselineVersion"`
	Gateways        []Drift `json:"gateways"`
}

// Drift compares one gateway with the first baseline whose labels it has.
type Drift struct {
	Gateway     string       `json:"gateway"`
	Baseline    string       `json:"baseline,omitempty"`
	Status      DriftStatus  `json:"status"`
	ReportedAt  time.Time    `json:"reportedAt,omitzero"`
	Differences []Difference `json:"differences"`
}

// Difference is one way in which a gateway is not as declared. An empty Want or Got means absent.
type Difference struct {
	// Area is "version", "plugin", "finding" or "setting", and Name says which.
	Area string `json:"area"`
	Name string `json:"name"`
	Want string `json:"want"`
	Got  string `json:"got"`
}

// Action is one change to the fleet.
type Action struct {
	ID int64     `json:"id"`
	At time.Time `json:"at"`
	// By is a token's name, "gateway:NAME", or "database" for a change made on the server itself.
	By string `json:"by"`
	// Action is such as "policy.apply" or "gateway.revoke".
	Action string `json:"action"`
	Target string `json:"target"`
	Detail string `json:"detail,omitempty"`
}

// HistoryFilter picks actions, newest first.
type HistoryFilter struct {
	// Before is an action's id.
	Before int64 `json:"before,omitempty"`
	Limit  int   `json:"limit,omitempty"`
}
