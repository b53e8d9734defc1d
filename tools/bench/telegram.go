//go:build linux

package main

import (
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const botToken = "4242:benchbenchbenchbenchbenchbenchbench"

// telegram is as much of the Bot API as either gateway needs for a direct chat. Unlike the tests'
// fake it accepts any call, and remembers nothing that is done with.
type telegram struct {
	mu      sync.Mutex
	updates []update
	lastID  int64
	// posted is closed and replaced at each new update.
	posted  chan struct{}
	replies chan string
}

type update struct {
	ID      int64  `json:"update_id"`
	Message object `json:"message"`
}

func newTelegram() *telegram {
	return &telegram{posted: make(chan struct{}), replies: make(chan string, 64)}
}

func (t *telegram) say(user int, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastID++
	t.updates = append(t.updates, update{t.lastID, object{
		"message_id": t.lastID, "date": time.Now().Unix(), "text": text,
		"from": object{"id": user, "is_bot": false, "first_name": "Sender"}, "chat": object{"id": user, "type": "private"},
	}})
	close(t.posted)
	t.posted = make(chan struct{})
}

func (t *telegram) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var params struct {
		Offset  int64           `json:"offset"`
		Timeout float64         `json:"timeout"`
		ChatID  json.RawMessage `json:"chat_id"`
		Text    string          `json:"text"`
	}
	_ = json.NewDecoder(r.Body).Decode(&params) // Some calls have no body.
	var result any = true
	switch path.Base(r.URL.Path) {
	case "getMe":
		result = object{"id": 4242, "is_bot": true, "first_name": "Bench", "username": "bench_bot"}
	case "getWebhookInfo":
		result = object{"url": "", "pending_update_count": 0}
	case "getMyCommands":
		result = []any{}
	case "getUpdates":
		result = t.poll(r, params.Offset, time.Duration(params.Timeout*float64(time.Second)))
	case "sendMessage":
		chat, _ := strconv.Atoi(strings.Trim(string(params.ChatID), `"`))
		result = object{"message_id": time.Now().UnixMicro() % (1 << 31), "date": time.Now().Unix(), "text": params.Text, "chat": object{"id": chat, "type": "private"}}
		select {
		case t.replies <- params.Text:
		case <-r.Context().Done():
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object{"ok": true, "result": result}) // Gateways are killed on purpose.
}

func (t *telegram) poll(r *http.Request, offset int64, wait time.Duration) []update {
	for timeout := time.After(wait); ; {
		t.mu.Lock()
		t.updates = slices.DeleteFunc(t.updates, func(u update) bool { return u.ID < offset })
		waiting, posted := slices.Clone(t.updates), t.posted
		t.mu.Unlock()
		if len(waiting) > 0 {
			return waiting
		}
		select {
		case <-posted:
			continue
		case <-timeout:
		case <-r.Context().Done():
		}
		return []update{}
	}
}
