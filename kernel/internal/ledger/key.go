package ledger

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/durable"
)

// KeyFile returns the path of the signing key.
func KeyFile(paths config.Paths) string { return filepath.Join(paths.State, "ledger.key") }

// PublicKey returns the public half of the signing key in hex. It creates nothing: its error
// wraps fs.ErrNotExist if there is no key yet.
func PublicKey(paths config.Paths) (string, error) {
	seed, err := readSeed(KeyFile(paths))
	if err != nil {
		return "", err
	}
	return publicHex(ed25519.NewKeyFromSeed(seed)), nil
}

func publicHex(key ed25519.PrivateKey) string { return hex.EncodeToString(key[ed25519.SeedSize:]) }

func readSeed(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the ledger's signing key: %w", err)
	}
	seed, err := hex.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("the ledger's signing key %s is damaged; restore it from a backup, or move it away to get a new key", path)
	}
	return seed, nil
}

func ensureSeed(path string) ([]byte, error) {
	if seed, err := readSeed(path); !errors.Is(err, fs.ErrNotExist) {
		return seed, err
	}
	if err := createSeed(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot create the ledger's signing key: %w", err)
	}
	return readSeed(path)
}

// createSeed links a finished file into place, so that of two processes that race both use the winner's.
func createSeed(path string) error {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // It never fails.
	staged, err := durable.Stage(path, fmt.Appendf(nil, "%x\n", seed), durable.Private)
	if err != nil {
		return err
	}
	defer os.Remove(staged)
	return os.Link(staged, path)
}
