package onboard

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/durable"
)

// EnvFile returns the .env file that a gateway reads wherever it is started.
func EnvFile(paths config.Paths) string { return filepath.Join(paths.State, ".env") }

// SetEnv sets variables in EnvFile, and keeps its other lines.
func SetEnv(paths config.Paths, variables map[string]string) error {
	if len(variables) == 0 {
		return nil
	}
	path := EnvFile(paths)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var text strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(string(old), "\ufeff")) {
		name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		if _, replaced := variables[strings.TrimSpace(name)]; !replaced {
			text.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		line, err := envLine(name, variables[name])
		if err != nil {
			return err
		}
		text.WriteString(line)
	}
	return durable.Replace(path, []byte(text.String()), durable.Private)
}

func envLine(name, value string) (string, error) {
	for _, quote := range []string{"'", "`"} {
		if !strings.Contains(value, quote) && !strings.ContainsFunc(value, unicode.IsControl) {
			return name + "=" + quote + value + quote + "\n", nil
		}
	}
	return "", fmt.Errorf("the value for %s has a line break or quotes, so it cannot be a key; copy it again", name)
}
