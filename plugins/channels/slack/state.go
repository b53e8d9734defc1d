package slack

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/plugins/internal/statefile"
)

const (
	maxThreads = 1000
	// activeThread is how long after the bot last wrote in a thread it is searched for missed replies.
	activeThread = 7 * 24 * time.Hour
)

// state is what an account keeps on disk, because it does not change in step with a message.
type state struct {
	path string

	mu sync.Mutex
	// Began stands in for the cursor until the first message. It is cleared then, so that the loss of
	// the gateway's database does not have old messages answered again.
	Began stamp `json:"began,omitempty"`
	// Threads holds, by "channel/thread", when the bot last wrote in each, to within a day.
	Threads map[string]time.Time `json:"threads,omitempty"`
}

func loadState(path string) (*state, error) {
	s := &state{path: path}
	err := statefile.Load(path, s)
	if s.Threads == nil {
		s.Threads = map[string]time.Time{}
	}
	return s, err
}

func (s *state) begin(now stamp) (stamp, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Began != 0 {
		return s.Began, nil
	}
	s.Began = now
	return now, statefile.Save(s.path, s)
}

func (s *state) noteDelivery() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Began == 0 {
		return nil
	}
	s.Began = 0
	return statefile.Save(s.path, s)
}

func (s *state) join(p place) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := p.channel + "/" + p.thread
	if p.thread == "" || time.Since(s.Threads[key]) < 24*time.Hour {
		return nil
	}
	if s.Threads[key] = time.Now(); len(s.Threads) > maxThreads {
		delete(s.Threads, slices.MinFunc(slices.Collect(maps.Keys(s.Threads)), func(a, b string) int {
			return cmp.Or(s.Threads[a].Compare(s.Threads[b]), cmp.Compare(a, b))
		}))
	}
	return statefile.Save(s.path, s)
}

func (s *state) joined(p place) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.Threads[p.channel+"/"+p.thread].IsZero()
}

func (s *state) activeThreads(channel string) (threads []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, last := range s.Threads {
		if thread, ok := strings.CutPrefix(key, channel+"/"); ok && time.Since(last) < activeThread {
			threads = append(threads, thread)
		}
	}
	return threads
}
