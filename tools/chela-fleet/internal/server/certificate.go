package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// watchCertificate returns a source of the certificate in two files, so that a renewal needs no restart.
func watchCertificate(certFile, keyFile string, log *slog.Logger) (func() *tls.Certificate, error) {
	modified := func() (times [2]time.Time) {
		for i, file := range []string{certFile, keyFile} {
			if info, err := os.Stat(file); err == nil {
				times[i] = info.ModTime()
			}
		}
		return times
	}
	read := modified()
	first, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot use the certificate %s with the key %s: %w", certFile, keyFile, err)
	}
	var mu sync.Mutex
	current := &first
	return func() *tls.Certificate {
		mu.Lock()
		defer mu.Unlock()
		if now := modified(); now != read {
			read = now
			if renewed, err := tls.LoadX509KeyPair(certFile, keyFile); err != nil {
				log.Warn("the certificate's files changed and cannot be used; still serving the old one", "error", err)
			} else {
				current = &renewed
			}
		}
		return current
	}, nil
}
