package store

import (
	"context"
	"errors"
	"time"
)

// Names of the times that are kept.
const (
	// LastPruned is the clock's reading at the last round of retention.
	LastPruned = "pruned"
	// LastJump is the reading at which a round last found that the clock had jumped.
	LastJump = "jumped"
	// LastRestored is when the database was put back from a backup.
	LastRestored = "restored"
)

func putMark(name string, value any) Op {
	return change("INSERT OR REPLACE INTO marks VALUES (?, ?)", name, value)
}

// PutTime keeps a time under a name.
func PutTime(name string, at time.Time) Op { return putMark(name, millis(at)) }

// Time returns what PutTime kept, or zero.
func (s *Store) Time(name string) (time.Time, error) {
	at, err := one(s.reader, func(row scanner) (at time.Time, err error) {
		err = row.Scan(timeColumn{&at})
		return at, err
	}, "SELECT value FROM marks WHERE name = ?", name)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return at, err
}

// Transcript is what retention needs to know of a session.
type Transcript struct {
	ID, Key, AgentID string
	// UsedAt is when it was last written to, or ended.
	UsedAt time.Time
	Ended  bool
}

// Transcripts lists every session, ended or not, the longest unused first.
func (s *Store) Transcripts(ctx context.Context) ([]Transcript, error) {
	return all(ctx, s.reader, func(row scanner) (t Transcript, err error) {
		err = row.Scan(&t.ID, &t.Key, &t.AgentID, timeColumn{&t.UsedAt}, &t.Ended)
		return t, err
	}, "SELECT id, key, agent_id, max(updated_at, ended_at) AS used, ended_at != 0 FROM sessions ORDER BY used")
}

// TranscriptBytes returns the length of a transcript as JSON lines.
func (s *Store) TranscriptBytes(id string) (int64, error) {
	return one(s.reader, column[int64], "SELECT coalesce(sum(octet_length(body) + 1), 0) FROM entries WHERE session_id = ?", id)
}

// UsedBytes returns the size of the database without its free pages.
func (s *Store) UsedBytes() (int64, error) {
	return one(s.reader, column[int64], "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size")
}

// ForgetSpending drops the totals of the days before a time.
func ForgetSpending(before time.Time) Op {
	return change("DELETE FROM usage WHERE day < ?", Day(before))
}
