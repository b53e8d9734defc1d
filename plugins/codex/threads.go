package codex

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
)

// binding ties a session key to its thread.
type binding struct {
	Thread string `json:"thread"`
	// Setup is a digest of all that Codex fixes when a thread starts, and of the session's id.
	Setup string `json:"setup"`
	// Run is the last turn that the thread holds in full. It is empty while one is under way.
	Run string `json:"run"`
}

// threadStore keeps one file for each session key. Losing one costs a new thread, and nothing else.
type threadStore struct {
	dir string

	mu sync.Mutex
	// busy has a channel for each key in use, which is closed on release.
	busy map[string]chan struct{}
}

func newThreadStore(dataDir string) *threadStore {
	return &threadStore{dir: filepath.Join(dataDir, "threads"), busy: map[string]chan struct{}{}}
}

// hold waits until the Codex of a turn that was stopped has let go of the session's thread.
func (s *threadStore) hold(ctx context.Context, key string) (release func(), _ error) {
	for {
		s.mu.Lock()
		released, taken := s.busy[key]
		if !taken {
			released = make(chan struct{})
			s.busy[key] = released
		}
		s.mu.Unlock()
		if !taken {
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.busy, key)
				close(released)
			}, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *threadStore) path(key string) string { return filepath.Join(s.dir, digest(key)+".json") }

// load returns the zero binding for a file that is missing or torn.
func (s *threadStore) load(key string) (b binding) {
	if data, err := os.ReadFile(s.path(key)); err != nil || json.Unmarshal(data, &b) != nil {
		return binding{}
	}
	return b
}

func (s *threadStore) save(key string, b binding) error {
	data, err := json.Marshal(b)
	if err == nil {
		err = os.MkdirAll(s.dir, 0o700)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(s.path(key), data, 0o600)
}

func digest(values ...any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(values) // They are plain data.
	return hex.EncodeToString(sum.Sum(nil)[:16])
}
