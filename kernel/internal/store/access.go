package store

import (
	"context"
	"time"
)

// Grant is a standing allow-always answer.
type Grant struct {
	ID      string `json:"id"`
	AgentID string `json:"agentId"`
	// Source is the gate that asked, and Key the digest of what the answer covers.
	Source string `json:"source"`
	Tool   string `json:"tool"`
	Key    string `json:"-"`
	// Broad means that it covers more than the arguments that were shown.
	Broad bool `json:"broad"`
	// Request is the text that was approved.
	Request     string    `json:"request"`
	ApprovalID  string    `json:"approvalId"`
	RequestedBy string    `json:"requestedBy"`
	GrantedBy   string    `json:"grantedBy"`
	GrantedAt   time.Time `json:"grantedAt"`
	ExpiresAt   time.Time `json:"expiresAt,omitzero"`
	// LastUsedAt and Uses count the call for which it was given.
	LastUsedAt time.Time `json:"lastUsedAt"`
	Uses       int64     `json:"uses"`
}

// Expired reports whether the grant no longer applies.
func (g Grant) Expired(now time.Time) bool { return !g.ExpiresAt.IsZero() && !now.Before(g.ExpiresAt) }

const grantColumns = "id, agent_id, source, tool, key, broad, request, approval_id, requested_by, granted_by, granted_at, expires_at, last_used_at, uses"

func scanGrant(row scanner) (g Grant, err error) {
	err = row.Scan(&g.ID, &g.AgentID, &g.Source, &g.Tool, &g.Key, &g.Broad, &g.Request, &g.ApprovalID, &g.RequestedBy, &g.GrantedBy,
		timeColumn{&g.GrantedAt}, timeColumn{&g.ExpiresAt}, timeColumn{&g.LastUsedAt}, &g.Uses)
	return g, err
}

// PutGrant stores a grant, in place of any that covers the same.
func PutGrant(g Grant) Op {
	return change("INSERT OR REPLACE INTO grants ("+grantColumns+") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		g.ID, g.AgentID, g.Source, g.Tool, g.Key, g.Broad, g.Request, g.ApprovalID, g.RequestedBy, g.GrantedBy,
		millis(g.GrantedAt), millis(g.ExpiresAt), millis(g.LastUsedAt), g.Uses)
}

// UseGrant counts a use. It fails with ErrNotFound if the grant has been revoked or has expired.
func UseGrant(id string, now time.Time) Op {
	return changeOrFail(ErrNotFound, "UPDATE grants SET uses = uses + 1, last_used_at = ?2 WHERE id = ?1 AND (expires_at = 0 OR expires_at > ?2)", id, millis(now))
}

// DeleteGrant fails with ErrNotFound if there is no such grant.
func DeleteGrant(id string) Op {
	return changeOrFail(ErrNotFound, "DELETE FROM grants WHERE id = ?", id)
}

// ShortenGrant fails with ErrNotFound unless the grant would have outlasted the time.
func ShortenGrant(id string, until time.Time) Op {
	return changeOrFail(ErrNotFound, "UPDATE grants SET expires_at = ?2 WHERE id = ?1 AND (expires_at = 0 OR expires_at > ?2)", id, max(millis(until), 1))
}

// GrantFor returns the grant that covers a request, expired or not.
func (s *Store) GrantFor(agentID, source, tool, key string) (Grant, error) {
	return one(s.reader, scanGrant, "SELECT "+grantColumns+" FROM grants WHERE agent_id = ? AND source = ? AND tool = ? AND key = ?", agentID, source, tool, key)
}

// GrantByID returns one grant.
func (s *Store) GrantByID(id string) (Grant, error) {
	return one(s.reader, scanGrant, "SELECT "+grantColumns+" FROM grants WHERE id = ?", id)
}

// Grants lists every grant, oldest first.
func (s *Store) Grants(ctx context.Context) ([]Grant, error) {
	return all(ctx, s.reader, scanGrant, "SELECT "+grantColumns+" FROM grants ORDER BY granted_at, id")
}

// Pairing is a sender who has asked to be let in, or who has been.
type Pairing struct {
	Channel  string `json:"channel"`
	Account  string `json:"account"`
	SenderID string `json:"id"`
	Name     string `json:"name,omitempty"`
	// Conversation is the id of the direct conversation in which they asked.
	Conversation string    `json:"conversation"`
	Code         string    `json:"code,omitempty"`
	RequestedAt  time.Time `json:"requestedAt"`
	ApprovedAt   time.Time `json:"approvedAt,omitzero"`
}

const pairingColumns = "channel, account, sender_id, name, conversation, code, requested_at, approved_at"

func scanPairing(row scanner) (p Pairing, err error) {
	err = row.Scan(&p.Channel, &p.Account, &p.SenderID, &p.Name, &p.Conversation, &p.Code, timeColumn{&p.RequestedAt}, timeColumn{&p.ApprovedAt})
	return p, err
}

// RequestPairing stores a request, after forgetting those made before expired. It fails with
// ErrDuplicate if the sender already has one, or if the account already has limit of them.
func RequestPairing(p Pairing, expired time.Time, limit int) Op {
	insert := changeOrFail(ErrDuplicate, "INSERT OR IGNORE INTO pairings ("+pairingColumns+`) SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, 0
		WHERE (SELECT count(*) FROM pairings WHERE channel = ?1 AND account = ?2 AND approved_at = 0) < ?8`,
		p.Channel, p.Account, p.SenderID, p.Name, p.Conversation, p.Code, millis(p.RequestedAt), limit)
	return together(change("DELETE FROM pairings WHERE approved_at = 0 AND requested_at <= ?", millis(expired)), insert)
}

// ApprovePairing fails with ErrNotFound if the request is gone.
func ApprovePairing(p Pairing, now time.Time) Op {
	return changeOrFail(ErrNotFound, "UPDATE pairings SET approved_at = ?, code = '' WHERE channel = ? AND account = ? AND sender_id = ? AND code = ?",
		millis(now), p.Channel, p.Account, p.SenderID, p.Code)
}

// DeletePairing removes a request or a paired sender.
func DeletePairing(p Pairing) Op {
	return change("DELETE FROM pairings WHERE channel = ? AND account = ? AND sender_id = ?", p.Channel, p.Account, p.SenderID)
}

// PairingOf returns a sender's request or pairing.
func (s *Store) PairingOf(channel, account, senderID string) (Pairing, error) {
	return one(s.reader, scanPairing, "SELECT "+pairingColumns+" FROM pairings WHERE channel = ? AND account = ? AND sender_id = ?", channel, account, senderID)
}

// Pairings lists paired senders and the requests made after expired. An empty channel or account means all.
func (s *Store) Pairings(ctx context.Context, channel, account string, expired time.Time) ([]Pairing, error) {
	return all(ctx, s.reader, scanPairing, "SELECT "+pairingColumns+` FROM pairings
		WHERE ?1 IN ('', channel) AND ?2 IN ('', account) AND (approved_at > 0 OR requested_at > ?3) ORDER BY requested_at`, channel, account, millis(expired))
}
