package wire

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"strings"
)

const tokenPrefix = "chela-join-1."

// Trust is how a gateway knows its fleet's server.
type Trust struct {
	// Key signs every answer and every policy.
	Key ed25519.PublicKey
	// Pin is the [PinOf] a TLS certificate to accept besides those that the system trusts. It may be empty.
	Pin []byte
}

// PinOf returns the SHA-256 of a certificate's public key, which outlasts a renewal.
func PinOf(certificate *x509.Certificate) []byte {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return sum[:]
}

// String returns the form that [ParseTrust] reads.
func (t Trust) String() string {
	return base64.RawURLEncoding.EncodeToString(append(append([]byte{}, t.Key...), t.Pin...))
}

// ParseTrust reads what [Trust.String] wrote.
func ParseTrust(text string) (Trust, error) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	if size := ed25519.PublicKeySize; err == nil && (len(data) == size || len(data) == size+sha256.Size) {
		return Trust{Key: data[:size], Pin: data[size:]}, nil
	}
	return Trust{}, errors.New("it is not the key of a fleet's server")
}

// Token lets one gateway join. It names the server's keys, so nothing is trusted on first use.
type Token struct {
	// Secret is from [NewSecret].
	Secret string
	Trust  Trust
}

// NewSecret returns a secret for a token or a gateway.
func NewSecret() string { return rand.Text() }

// String returns the token as an operator copies it.
func (t Token) String() string { return tokenPrefix + t.Trust.String() + "." + t.Secret }

// ParseToken reads what [Token.String] wrote.
func ParseToken(text string) (Token, error) {
	rest, prefixed := strings.CutPrefix(strings.Trim(text, "\ufeff \t\r\n"), tokenPrefix)
	keys, secret, _ := strings.Cut(rest, ".")
	trust, err := ParseTrust(keys)
	if !prefixed || err != nil || secret == "" {
		return Token{}, errors.New("that is not a whole join token, which starts with " + tokenPrefix + " and comes from `chela fleet invite`")
	}
	return Token{secret, trust}, nil
}
