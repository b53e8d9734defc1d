package hostcall

import (
	"time"

	"github.com/chela/chela/sdk/ledger"
)

// The methods for a plugin that watches over a gateway. They are for the plugin's own authority and
// for owners. None of them can allow anything that was not allowed before.
const (
	// FollowLedger returns the entries after a cursor, once they would survive a power cut. From then
	// on no entry after that cursor is pruned, until the plugin names another.
	FollowLedger Method[LedgerCursor, LedgerPage] = "ledger.follow"
	// CheckLedger verifies the whole ledger against the gateway's key.
	CheckLedger Method[None, LedgerCheck] = "ledger.check"
	// ListGrants returns every standing grant, oldest first.
	ListGrants Method[None, []Grant] = "grants.standing"
	// EndGrant revokes a grant or shortens its life. Repeating it, or naming no grant, does nothing.
	EndGrant Method[GrantEnd, None] = "grants.end"
	// ReadInventory returns the enabled plugins, and the findings of a security audit.
	ReadInventory Method[InventoryQuery, Inventory] = "inventory.read"
)

// LedgerCursor is the last entry that a plugin has dealt with. Its zero value is the ledger's start.
type LedgerCursor struct {
	After ledger.Mark `json:"after,omitzero"`
	// WaitSeconds, at most 300, is how long to wait while After is the ledger's head.
	WaitSeconds int `json:"waitSeconds,omitempty"`
}

// LedgerPage is the next piece of the ledger.
type LedgerPage struct {
	// Lines are the first entries with numbers above the cursor's, exactly as they are stored: at
	// most 1,000, and about 512 KiB. They are not verified.
	Lines []string `json:"lines,omitempty"`
	// Head is the ledger's last entry, read after the lines were.
	Head ledger.Mark `json:"head,omitzero"`
}

// LedgerCheck is the outcome of verifying.
type LedgerCheck struct {
	// Fault is nil if the ledger verified.
	Fault *ledger.Fault `json:"fault,omitempty"`
}

// Grant is a standing allow-always answer.
type Grant struct {
	ID      string `json:"id"`
	AgentID string `json:"agentId"`
	Tool    string `json:"tool"`
	// Source is the gate that asked: "exec", or "plugin:" and an id.
	Source string `json:"source"`
	// Request is the first 2,000 characters of what was approved, redacted. Broad means that the
	// grant covers more than the arguments that were shown.
	Request     string    `json:"request"`
	Broad       bool      `json:"broad,omitempty"`
	RequestedBy string    `json:"requestedBy"`
	GrantedBy   string    `json:"grantedBy"`
	GrantedAt   time.Time `json:"grantedAt"`
	ExpiresAt   time.Time `json:"expiresAt,omitzero"`
	LastUsedAt  time.Time `json:"lastUsedAt"`
	Uses        int64     `json:"uses"`
}

// GrantEnd says when a grant ends.
type GrantEnd struct {
	ID string `json:"id"`
	// At is zero to revoke the grant now. A time after the one that it has changes nothing.
	At time.Time `json:"at,omitzero"`
	// Reason goes into the ledger.
	Reason string `json:"reason,omitempty"`
}

// InventoryQuery can wait for a change.
type InventoryQuery struct {
	// WaitSeconds, at most 300, is how long to wait while Generation is the one in force.
	Generation  int64 `json:"generation,omitempty"`
	WaitSeconds int   `json:"waitSeconds,omitempty"`
}

// Inventory is what a gateway runs, and what is unsafe about it.
type Inventory struct {
	// Generation counts, from 1, the times that this gateway's process has loaded its config and plugins.
	Generation int64           `json:"generation"`
	Plugins    []EnabledPlugin `json:"plugins"`
	Findings   []Finding       `json:"findings"`
}

// EnabledPlugin is a plugin that the config enables.
type EnabledPlugin struct {
	ID      string `json:"id"`
	Version string `json:"version"`
	// Origin is "bundled", "installed", "path" or "missing".
	Origin string `json:"origin"`
	// Digest is "sha256:" and the hash of what sha256sum prints for its files, in the order of their
	// names. It is empty for a bundled plugin, and for one whose files cannot be read.
	Digest string `json:"digest,omitempty"`
}

// Finding is one result of the security audit.
type Finding struct {
	CheckID string `json:"checkId"`
	// Severity is "critical", "warn" or "info".
	Severity string `json:"severity"`
	Title    string `json:"title"`
	// Suppressed marks one that the config has accepted.
	Suppressed bool `json:"suppressed,omitempty"`
}
