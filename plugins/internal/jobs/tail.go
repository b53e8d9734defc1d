package jobs

import (
	"bytes"
	"strings"
	"sync"
)

const tailBytes = 8 << 10

// Tail keeps the last whole lines that are written to it. It is safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	if over := len(t.text) - tailBytes; over > 0 {
		// Half of a line could hold half of a secret, which redaction would not know.
		_, t.text, _ = bytes.Cut(t.text[over:], []byte("\n"))
	}
	return len(data), nil
}

// String returns the last ten lines.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(string(t.text)), "\n")
	return strings.ToValidUTF8(strings.Join(lines[max(0, len(lines)-10):], "\n"), "\ufffd")
}
