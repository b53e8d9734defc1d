package rules

import (
	"crypto/ed25519"
	"errors"
	"fmt"
)

// Signed is one published version of a policy.
type Signed struct {
	// Version only rises, from 1. A rollback is a new version with an old source.
	Version int64  `json:"version"`
	Source  string `json:"source"`
	// Signature covers the version and the source.
	Signature []byte `json:"signature"`
}

// Sign publishes a source, which must be UTF-8, as a version.
func Sign(key ed25519.PrivateKey, version int64, source string) *Signed {
	s := &Signed{Version: version, Source: source}
	s.Signature = ed25519.Sign(key, s.message())
	return s
}

// Open checks the signature and compiles the source.
func (s *Signed) Open(key ed25519.PublicKey) (*Policy, error) {
	if len(key) != ed25519.PublicKeySize || !ed25519.Verify(key, s.message(), s.Signature) {
		return nil, errors.New("it is not signed with the fleet's key")
	}
	return Compile(s.Source)
}

func (s *Signed) message() []byte {
	return fmt.Appendf(nil, "chela-fleet-policy-v1\n%d\n%s", s.Version, s.Source)
}
