package store

import (
	"context"
	"errors"
	"time"
)

// Receive notes that a message has arrived. It fails with ErrDuplicate if it had before.
func Receive(key string, now time.Time) Op {
	return changeOrFail(ErrDuplicate, "INSERT OR IGNORE INTO receipts (key, received_at) VALUES (?, ?)", key, millis(now))
}

// ForgetReceipts drops the receipts from before a time.
func ForgetReceipts(before time.Time) Op {
	return change("DELETE FROM receipts WHERE received_at < ?", millis(before))
}

// PutCursor records how far an account has been read.
func PutCursor(channel, account, cursor string) Op {
	return change("INSERT INTO cursors (channel, account, cursor) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET cursor = excluded.cursor", channel, account, cursor)
}

// Cursor returns an account's cursor, or "" if it has none.
func (s *Store) Cursor(channel, account string) (string, error) {
	cursor, err := one(s.reader, column[string], "SELECT cursor FROM cursors WHERE channel = ? AND account = ?", channel, account)
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return cursor, err
}

// Inbound is a message that waits for its answer.
type Inbound struct {
	Seq  int64
	Body []byte
	// Resumes counts the restarts that have taken it up again. It is negative if a restore has taken
	// away the transcript of its turn.
	Resumes int
}

// PutInbound adds a message to the inbox.
func PutInbound(seq int64, body []byte) Op {
	return change("INSERT INTO inbox (seq, body) VALUES (?, ?)", seq, string(body))
}

// UpdateInbound replaces a waiting message's body.
func UpdateInbound(seq int64, body []byte) Op {
	return change("UPDATE inbox SET body = ? WHERE seq = ?", string(body), seq)
}

// CountResume notes that a message is being taken up again.
func CountResume(seq int64) Op {
	return change("UPDATE inbox SET resumes = resumes + 1 WHERE seq = ?", seq)
}

// DeleteInbound marks a message as answered.
func DeleteInbound(seq int64) Op { return change("DELETE FROM inbox WHERE seq = ?", seq) }

// Inbox lists the messages that have not been answered, oldest first.
func (s *Store) Inbox(ctx context.Context) ([]Inbound, error) {
	return all(ctx, s.reader, func(row scanner) (m Inbound, err error) {
		err = row.Scan(&m.Seq, &m.Body, &m.Resumes)
		return m, err
	}, "SELECT seq, body, resumes FROM inbox ORDER BY seq")
}

// Outbound is a reply that waits for its channel.
type Outbound struct {
	Seq       int64
	Body      []byte
	PartsSent uint32
}

// PutOutbound adds a reply to the outbox.
func PutOutbound(seq int64, body []byte) Op {
	return change("INSERT INTO outbox (seq, body) VALUES (?, ?)", seq, string(body))
}

// PutPartsSent records how much of a split reply has been delivered.
func PutPartsSent(seq int64, parts uint32) Op {
	return change("UPDATE outbox SET parts_sent = ? WHERE seq = ?", parts, seq)
}

// DeleteOutbound marks a reply as delivered or given up.
func DeleteOutbound(seq int64) Op { return change("DELETE FROM outbox WHERE seq = ?", seq) }

// Outbox lists the replies that have not been delivered, oldest first.
func (s *Store) Outbox(ctx context.Context) ([]Outbound, error) {
	return all(ctx, s.reader, func(row scanner) (m Outbound, err error) {
		err = row.Scan(&m.Seq, &m.Body, &m.PartsSent)
		return m, err
	}, "SELECT seq, body, parts_sent FROM outbox ORDER BY seq")
}

// Overhear keeps a line of a room's talk, and drops all but the newest few.
func Overhear(room, messageID, line string, now time.Time, keep int) Op {
	return together(
		change("INSERT OR IGNORE INTO overheard (room, message_id, line, heard_at) VALUES (?, ?, ?, ?)", room, messageID, line, millis(now)),
		change("DELETE FROM overheard WHERE room = ?1 AND seq <= (SELECT seq FROM overheard WHERE room = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)", room, keep),
	)
}

// Overheard returns a room's newest lines, newest first, and the op that drops them and any before.
func (s *Store) Overheard(ctx context.Context, room string, limit int) (lines []string, forget Op, err error) {
	var newest int64
	lines, err = all(ctx, s.reader, func(row scanner) (line string, err error) {
		var seq int64
		err = row.Scan(&seq, &line)
		newest = max(newest, seq)
		return line, err
	}, "SELECT seq, line FROM overheard WHERE room = ? ORDER BY seq DESC LIMIT ?", room, limit)
	return lines, change("DELETE FROM overheard WHERE room = ? AND seq <= ?", room, newest), err
}

// ForgetOverheard drops the lines from before a time.
func ForgetOverheard(before time.Time) Op {
	return change("DELETE FROM overheard WHERE heard_at < ?", millis(before))
}
