package pathname

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRealFollowsALinkOnTheWayToAMissingFile(t *testing.T) {
	target, err := filepath.EvalSymlinks(t.TempDir())
	link := filepath.Join(t.TempDir(), "link")
	if err != nil || os.Symlink(target, link) != nil {
		t.Fatal("cannot make the link:", err)
	}
	if got, want := Real(link+"/not/yet"), target+"/not/yet"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestContains(t *testing.T) {
	for path, want := range map[string]bool{
		"/a/b": true, "/a/b/c": true, "/a/b/..c": true,
		"/a": false, "/a/bc": false, "/a/B": false, "/a/b/../c": false, "a/b": false,
	} {
		if Contains("/a/b", path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}
