package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
)

func init() {
	register(sibling("experiment", "Put several agents in a Matrix room, and judge the outcome", "  chela experiment create debate pro con\n  chela experiment run debate"))
	register(sibling("fleet", "Join a fleet, or run its control plane", "  chela fleet serve\n  chela fleet join URL TOKEN"))
}

// sibling is a command that the program chela-NAME carries out, so that a gateway's processes do
// not carry its code.
func sibling(name, short, example string) func(*app) *cobra.Command {
	return func(*app) *cobra.Command {
		return &cobra.Command{
			Use:                name,
			Short:              short,
			Example:            example,
			DisableFlagParsing: true,
			RunE: func(_ *cobra.Command, args []string) error {
				self, err := os.Executable()
				if err != nil {
					return err
				}
				program, err := findSibling(self, "chela-"+name)
				if err != nil {
					return err
				}
				if err := os.Setenv("CHELA_BIN", self); err != nil {
					return err
				}
				return fmt.Errorf("cannot run %s: %w", program, syscall.Exec(program, append([]string{program}, args...), os.Environ()))
			},
		}
	}
}

// findSibling prefers the program that was installed with this one.
func findSibling(self, name string) (string, error) {
	// On macOS, os.Executable may name a link.
	if target, err := filepath.EvalSymlinks(self); err == nil {
		self = target
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if program, err := exec.LookPath(candidate); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("%s is neither in %s nor on PATH; copy it there from the release archive, or run `make install` in the source", name, filepath.Dir(self))
}
