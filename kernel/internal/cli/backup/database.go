package backup

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"

	"modernc.org/sqlite"
)

func isDatabase(file *os.File) bool {
	const magic = "SQLite format 3\x00"
	start := make([]byte, len(magic))
	_, err := file.ReadAt(start, 0)
	return err == nil && string(start) == magic
}

func databaseURL(path, mode string) string {
	return (&url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(10000)&mode=" + mode}).String()
}

// withConn uses one connection to a database that exists.
func withConn(ctx context.Context, path, mode string, use func(*sql.Conn) error) error {
	db, err := sql.Open("sqlite", databaseURL(path, mode))
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

// snapshot copies a SQLite database as of one moment, whoever is writing to it.
func snapshot(ctx context.Context, file *os.File, path, to string) error {
	// Opened only to read, an idle database would be left with side files. Opened to write, one with
	// a log would have that folded into it.
	mode := "rw"
	if _, err := os.Stat(path + "-wal"); err == nil {
		mode = "ro"
	}
	return withConn(ctx, path, mode, func(conn *sql.Conn) error {
		// SQLite goes by the path, which may lead elsewhere by now.
		opened, _ := file.Stat()
		if named, err := os.Stat(path); err != nil || !os.SameFile(opened, named) {
			return errors.New("it was replaced")
		}
		return conn.Raw(func(driver any) error {
			copying, err := driver.(interface {
				NewBackup(string) (*sqlite.Backup, error)
			}).NewBackup(databaseURL(to, "rwc"))
			if err != nil {
				return err
			}
			// In several steps it would start again after each write.
			_, err = copying.Step(-1)
			if finished := copying.Finish(); err == nil {
				return finished
			}
			return err
		})
	})
}
