package store

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

// Keys are the fleet's own. They are made with the database, so that every replica has the same.
type Keys struct {
	// Signing signs policies, and every answer to a gateway.
	Signing ed25519.PrivateKey
	// Certificate is self-signed. Clients know it by the pin in their tokens, under any host name.
	Certificate tls.Certificate
}

// Keys returns the fleet's keys.
func (s *Store) Keys(ctx context.Context) (keys Keys, _ error) {
	var signing, certificate string
	if err := s.writer.QueryRowContext(ctx, "SELECT signing_key, certificate FROM fleet").Scan(&signing, &certificate); err != nil {
		return keys, err
	}
	seed, err := hex.DecodeString(signing)
	if err != nil || len(seed) != ed25519.SeedSize {
		return keys, errors.New("the fleet's signing key is damaged; restore the database from a backup")
	}
	keys.Signing = ed25519.NewKeyFromSeed(seed)
	keys.Certificate, err = tls.X509KeyPair([]byte(certificate), []byte(certificate))
	return keys, err
}

func createFleet(t *tx) error {
	if n, err := one(t.ctx, t, nil, column[int], "SELECT count(*) FROM fleet"); err != nil || n > 0 {
		return err
	}
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	certificate, err := selfSigned(t.now)
	if err != nil {
		return err
	}
	return t.exec("INSERT INTO fleet VALUES (1, $1, $2)", hex.EncodeToString(seed), string(certificate))
}

// selfSigned returns a certificate and its key as PEM. It is ECDSA because browsers refuse Ed25519.
func selfSigned(now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Chela fleet"},
		NotBefore:   now.AddDate(0, 0, -1),
		NotAfter:    now.AddDate(30, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), err
}
