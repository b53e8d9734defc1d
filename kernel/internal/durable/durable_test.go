package durable

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestReplaceKeepsAModeOnlyWhenAsked(t *testing.T) {
	for access, want := range map[Access]os.FileMode{Private: 0o600, AsBefore: 0o644} {
		dir := t.TempDir()
		path := filepath.Join(dir, "file")
		if err := errors.Join(os.WriteFile(path, []byte("old"), 0o600), os.Chmod(path, 0o644), Replace(path, []byte("new"), access)); err != nil {
			t.Fatal(err)
		}
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(path)
		files, _ := os.ReadDir(dir)
		if string(text) != "new" || info.Mode() != want || len(files) != 1 {
			t.Errorf("got %q with mode %v among %v, want mode %v", text, info.Mode(), files, want)
		}
	}
}
