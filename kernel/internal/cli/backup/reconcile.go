package backup

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/sdk/manifest"
)

// reconcile prepares the unpacked state for a world that has moved on. Its waiting work is dropped.
// If the database that it replaces is a later one of the same gateway, what that knows of the outside
// world is kept: the messages it has seen or still owes an answer, its spending, its ledger and
// what it has revoked.
func (r *restoration) reconcile(ctx context.Context) error {
	now, later := time.Now(), filepath.Join(r.incoming, asideFolder)
	var lastHead ledger.Mark
	err := withConn(ctx, filepath.Join(r.incoming, store.FileName), "rw", func(conn *sql.Conn) error {
		var waiting int
		err := conn.QueryRowContext(ctx, "SELECT (SELECT count(*) FROM inbox) + (SELECT count(*) FROM outbox)").Scan(&waiting)
		if err == nil {
			_, err = conn.ExecContext(ctx, "DELETE FROM inbox; DELETE FROM outbox")
		}
		if err != nil {
			return err
		}
		carried, err := r.carryOver(ctx, conn)
		if err != nil {
			r.note("Nothing is carried over from the database that was replaced, which cannot be read: %v.", err)
		}
		var standing int
		_ = conn.QueryRowContext(ctx, "SELECT (SELECT count(*) FROM main.grants) + (SELECT count(*) FROM main.pairings WHERE approved_at > 0)").Scan(&standing)
		if standing > 0 && !r.revocationsKept {
			r.note("The backup's grants and paired senders (%d) are in force, even any that were revoked since; see `chela approvals grants list` and `chela pairing list`.", standing)
		}
		if carried {
			if lastHead, err = exportAfter(ctx, conn, r.LedgerHead.Seq, later); err != nil {
				r.note("The ledger that was replaced cannot be read to its end: %v.", err)
			}
		} else if waiting > 0 {
			r.note("Messages and replies that were waiting when the backup was made are dropped (%d).", waiting)
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	err = withLedger(ctx, r.incoming, func(db *store.Store, l *ledger.Ledger) error {
		r.recordInLedger(ctx, l, later, lastHead)
		return db.Commit(store.PutTime(store.LastRestored, now))
	})
	if err != nil {
		return err
	}
	if err := r.keepWorkers(); err != nil {
		return err
	}
	return tellPlugins(r.incoming, now)
}

func (r *restoration) carryOver(ctx context.Context, conn *sql.Conn) (bool, error) {
	ours, _ := ledger.PublicKey(config.Paths{State: r.incoming})
	live := filepath.Join(r.paths.State, store.FileName)
	// SQLite would delete the log of a database that has been emptied.
	if info, err := os.Stat(live); err != nil || info.Size() == 0 {
		return false, nil
	} else if theirs, _ := ledger.PublicKey(r.paths); theirs != ours {
		return false, nil
	}
	if _, err := conn.ExecContext(ctx, "ATTACH ? AS live", databaseURL(live, "ro")); err != nil {
		return false, err
	}
	var behind bool
	var unanswered int
	err := conn.QueryRowContext(ctx, `SELECT
		(SELECT coalesce(max(received_at), 0) FROM live.receipts) < (SELECT coalesce(max(received_at), 0) FROM main.receipts WHERE received_at > ?),
		(SELECT count(*) FROM live.inbox)`, time.Now().AddDate(0, 0, -6).UnixMilli()).Scan(&behind, &unanswered)
	if err == nil {
		err = r.keepRevocations(ctx, conn)
	}
	if err != nil || behind {
		return false, err
	}
	if _, err = conn.ExecContext(ctx, `BEGIN;
		INSERT OR IGNORE INTO main.receipts SELECT key, received_at FROM live.receipts;
		INSERT OR REPLACE INTO main.cursors SELECT channel, account, cursor FROM live.cursors;
		INSERT OR REPLACE INTO main.usage SELECT * FROM live.usage;
		INSERT INTO main.outbox (seq, body, parts_sent) SELECT seq, body, parts_sent FROM live.outbox;
		INSERT INTO main.inbox (seq, body, resumes) SELECT seq, body, -1 FROM live.inbox;
		COMMIT`); err != nil {
		_, _ = conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK") // SQLite may have done so.
		return false, err
	}
	if unanswered > 0 {
		r.note("The senders of the messages that had no answer yet (%d) are asked to send them again.", unanswered)
	}
	return true, nil
}

// keepRevocations takes from the backup the grants and paired senders that the later database no longer
// has. One whose ledger does not go on from the backup's was made afresh, and has revoked nothing.
func (r *restoration) keepRevocations(ctx context.Context, conn *sql.Conn) (err error) {
	var later bool
	err = conn.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM live.ledger WHERE seq = ?1 AND hash = ?2)
		OR coalesce((SELECT min(seq) FROM live.ledger), 0) > max(?1, 1)`, r.LedgerHead.Seq, r.LedgerHead.Hash).Scan(&later)
	if err != nil || !later {
		return err
	}
	var changed int64
	for _, statement := range []string{
		`DELETE FROM main.grants WHERE id NOT IN (SELECT id FROM live.grants)`,
		`UPDATE main.grants AS g SET expires_at = l.expires_at FROM live.grants AS l
			WHERE l.id = g.id AND l.expires_at > 0 AND (g.expires_at = 0 OR g.expires_at > l.expires_at)`,
		`DELETE FROM main.pairings WHERE approved_at > 0
			AND (channel, account, sender_id) NOT IN (SELECT channel, account, sender_id FROM live.pairings WHERE approved_at > 0)`,
	} {
		result, err := conn.ExecContext(ctx, statement)
		if err != nil {
			return err
		}
		n, _ := result.RowsAffected() // SQLite always knows.
		changed += n
	}
	if r.revocationsKept = true; changed > 0 {
		r.note("Grants and paired senders that were revoked or shortened after the backup stay so (%d).", changed)
	}
	return nil
}

// exportAfter saves the end of the ledger that is being replaced, and returns its head.
func exportAfter(ctx context.Context, conn *sql.Conn, seq int64, path string) (head ledger.Mark, _ error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return head, err
	}
	defer file.Close()
	rows, err := conn.QueryContext(ctx, "SELECT seq, hash, line FROM live.ledger WHERE seq >= ? ORDER BY seq", seq)
	if err != nil {
		return head, err
	}
	defer rows.Close()
	out := bufio.NewWriter(file)
	for rows.Next() {
		var line string
		if err := rows.Scan(&head.Seq, &head.Hash, &line); err != nil {
			return head, err
		}
		fmt.Fprintln(out, line)
	}
	return head, errors.Join(rows.Err(), out.Flush())
}

// recordInLedger brings back the later entries or, failing that, records that there were some.
func (r *restoration) recordInLedger(ctx context.Context, l *ledger.Ledger, later string, lastHead ledger.Mark) {
	record := ledger.Restoration{By: "cli", Reason: "the backup of " + r.CreatedAt.Format(time.RFC3339) + " was restored"}
	if file, err := os.Open(later); err == nil && lastHead.Seq > 0 && lastHead != r.LedgerHead {
		defer file.Close()
		whole := record
		whole.File, whole.Expect.Unfinished = file, true
		if _, err := l.Restore(ctx, whole); err == nil {
			return
		}
		record.Lost = lastHead
		r.note("The ledger's entries from after the backup do not join on, and are only in the database that was set aside.")
	}
	if _, err := l.Restore(ctx, record); err != nil {
		r.note("The restore is not recorded in the ledger; see `chela ledger verify`.")
	}
}

// tellPlugins leaves each plugin the time of the restore, which sdk.Host.RestoredAt reads.
func tellPlugins(state string, now time.Time) error {
	root, err := os.OpenRoot(state)
	if err != nil {
		return err
	}
	defer root.Close()
	folders, _ := fs.ReadDir(root.FS(), "plugins/data") // There is none until a plugin has run.
	for _, folder := range folders {
		if folder.IsDir() {
			path := filepath.Join("plugins/data", folder.Name(), manifest.RestoredFile)
			err = errors.Join(err, root.RemoveAll(path), root.WriteFile(path, []byte(now.UTC().Format(time.RFC3339Nano)), 0o600))
		}
	}
	return err
}
