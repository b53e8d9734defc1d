package codex

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"

	"github.com/chela/chela/sdk"
)

// binding ties a session to its thread.
type binding struct {
	Thread string `json:"thread"`
	// Setup is a digest of all that Codex fixes when a thread starts.
	Setup string `json:"setup"`
	// Run is the last turn that the thread holds in full. It is empty while one is under way.
	Run string `json:"run"`
}

// threadStore keeps one file for each session, whose path is its key. Losing one costs a new thread, and nothing else.
type threadStore struct {
	dir string

	mu sync.Mutex
	// busy has a channel for each key in use, which is closed on release.
	busy map[string]chan struct{}
}

func newThreadStore(dataDir string) *threadStore {
	return &threadStore{dir: filepath.Join(dataDir, "threads"), busy: map[string]chan struct{}{}}
}

// take claims a key, or returns a channel that is closed when its holder lets go.
func (s *threadStore) take(key string) (release func(), _ <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if released, taken := s.busy[key]; taken {
		return nil, released
	}
	released := make(chan struct{})
	s.busy[key] = released
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.busy, key)
		close(released)
	}, nil
}

// hold waits until the Codex of a turn that was stopped has let go of the session's thread.
func (s *threadStore) hold(ctx context.Context, key string) (release func(), _ error) {
	for {
		release, released := s.take(key)
		if release != nil {
			return release, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *threadStore) path(run sdk.Run) string {
	return filepath.Join(s.dir, run.AgentID, digest(run.SessionKey, run.SessionID)+".json")
}

// loadBinding returns the zero binding for a file that is missing or torn.
func loadBinding(path string) (b binding) {
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &b) != nil {
		return binding{}
	}
	return b
}

func (b binding) save(path string) error {
	data, err := json.Marshal(b)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func digest(values ...any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(values) // They are plain data.
	return hex.EncodeToString(sum.Sum(nil)[:16])
}
