package experiment

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Message is one thing said in a run's room. The first is the seed.
type Message struct {
	// Sender is a Matrix id, and Timestamp is in milliseconds since 1970.
	Sender    string `json:"sender"`
	Body      string `json:"body"`
	Timestamp int64  `json:"timestamp"`
}

// MessagesFile has one Message a line, so that a run can be read when its homeserver is gone.
func (r Run) MessagesFile() string { return filepath.Join(r.Dir, "messages.jsonl") }

// Messages returns what has been said in the room, oldest first.
func (r Run) Messages() ([]Message, error) {
	text, err := os.ReadFile(r.MessagesFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	messages := []Message{}
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var m Message
		if err := json.Unmarshal(line, &m); err != nil {
			return nil, fmt.Errorf("%s:%d is damaged: %w", r.MessagesFile(), len(messages)+1, err)
		}
		messages = append(messages, m)
	}
	return messages, nil
}

// Append adds a message to the file.
func (r Run) Append(m Message) error {
	file, err := os.OpenFile(r.MessagesFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(m), file.Close())
}
