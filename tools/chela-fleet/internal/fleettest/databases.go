package fleettest

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/chela/chela/tools/internal/postgres"
)

// shared is started by the first test that needs it.
var shared struct {
	sync.Once
	server *postgres.Server
	err    error
}

// Main is the TestMain of a package whose tests use Postgres or OnBoth.
func Main(m *testing.M) {
	status := m.Run()
	if shared.server != nil {
		shared.server.Close()
	}
	os.Exit(status)
}

// Postgres returns the address of an empty database on the package's PostgreSQL.
func Postgres(t testing.TB) string {
	t.Helper()
	shared.Do(func() { shared.server, shared.err = postgres.Start("fsync=off", "max_connections=200") })
	postgres.Require(t, shared.err)
	address, err := shared.server.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	return address
}

// SQLite returns the address of a database that does not exist yet.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "fleet.db") }

// OnBoth runs a test in parallel with others, on an empty database of each kind.
func OnBoth(t *testing.T, test func(t *testing.T, address string)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, Postgres(t)) })
}
