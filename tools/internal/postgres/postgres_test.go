package postgres

import (
	"strings"
	"testing"
)

func TestDataOutlivesAKill(t *testing.T) {
	s := ForTest(t)
	url, err := s.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	if err := s.run("psql", url, "-c", "CREATE TABLE kept AS SELECT 'still here' AS word"); err != nil {
		t.Fatal(err)
	}
	s.Kill()
	if s.run("psql", url, "-c", "SELECT 1") == nil {
		t.Fatal("a killed server answered")
	}
	if err := s.Restart(); err != nil {
		t.Fatal(err)
	}
	out, err := s.command("psql", url, "-c", "SELECT word FROM kept").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "still here") {
		t.Fatalf("after the restart: %v\n%s", err, out)
	}
}
