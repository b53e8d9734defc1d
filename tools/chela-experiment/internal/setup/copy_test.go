package setup

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

func TestCopyRefusesWhatItCannotCarry(t *testing.T) {
	outside := t.TempDir()
	for want, plant := range map[string]func(path string) error{
		"leads out of":                func(path string) error { return os.Symlink(outside, path) },
		"a folder that holds it":      func(path string) error { return os.Symlink("..", path) },
		"cannot copy":                 func(path string) error { return os.Symlink("missing", path) },
		"neither a file nor a folder": func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"over the limit": func(path string) error {
			return errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, maxBytes+1))
		},
	} {
		root := experiment.Root(t.TempDir())
		created, err := root.Create("trial", []string{"ann"})
		if err := errors.Join(err, plant(filepath.Join(created.Dir, "agents/ann/workspace/odd"))); err != nil {
			t.Fatal(err)
		}
		agent := Agent{Experiment: experiment.Experiment{Dir: created.Dir}, Name: "ann", Dir: filepath.Join(t.TempDir(), "state")}
		if err := agent.Prepare(t.Context()); !errors.Is(err, experiment.Broken) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "workspace/odd") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
