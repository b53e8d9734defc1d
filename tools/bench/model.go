//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	noteText = "low water at noon"
	// A prompt names its work: "task17r1z" is task 17, which reads the note once. A slow task streams until released.
	taskFormat = "task%dr%dz"
	slowTask   = "take your time"
)

var taskPattern = regexp.MustCompile(`task(\d+)r(\d+)z`)

type object = map[string]any

// model answers Chat Completions at once. It keeps nothing of a request and does not parse it,
// so that it takes little of the processors that it shares with the gateway.
type model struct {
	// lastBytes is the size of the newest request.
	lastBytes, streaming atomic.Int64
	release              chan struct{}
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	m.lastBytes.Store(int64(len(body)))
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(delta object, finish any) {
		data, _ := json.Marshal(object{"id": "b", "object": "chat.completion.chunk", "model": "m", "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}})
		fmt.Fprintf(w, "data: %s\n\n", data)
	}
	if bytes.Contains(body, []byte(slowTask)) {
		m.dribble(w, r, send)
	}
	delta, finish := answer(body)
	send(delta, nil)
	send(object{}, finish)
	fmt.Fprintf(w, `data: {"id":"b","choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":4}}`+"\n\ndata: [DONE]\n\n", len(body)/4)
}

// dribble sends a word each second until the model is released.
func (m *model) dribble(w http.ResponseWriter, r *http.Request, send func(object, any)) {
	m.streaming.Add(1)
	defer m.streaming.Add(-1)
	for tick := time.Tick(time.Second); ; {
		send(object{"content": "thinking "}, nil)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-tick:
		case <-m.release:
			return
		case <-r.Context().Done():
			return
		}
	}
}

// answer calls for the note, and says "done N" only once it has seen the note's text after its own call.
func answer(body []byte) (delta object, finish string) {
	task := taskPattern.FindSubmatch(body[max(0, lastTaskAt(body)):])
	if task == nil {
		return object{"role": "assistant", "content": "nothing to do"}, "stop"
	}
	callID := fmt.Sprintf("call%sn", task[1])
	reads, _ := strconv.Atoi(string(task[2]))
	if _, results, called := bytes.Cut(body, []byte(callID)); called || reads == 0 {
		if bytes.Count(results, []byte(noteText)) < reads {
			return object{"role": "assistant", "content": "the note was not read"}, "stop"
		}
		return object{"role": "assistant", "content": fmt.Sprintf("done %s.", task[1])}, "stop"
	}
	var calls []object
	for i := range reads {
		arguments := fmt.Sprintf(`{"path":"note.txt","limit":%d}`, 100+i)
		calls = append(calls, object{"index": i, "id": fmt.Sprint(callID, i), "type": "function", "function": object{"name": "read", "arguments": arguments}})
	}
	return object{"role": "assistant", "tool_calls": calls}, "tool_calls"
}

// lastTaskAt searches from the end, since a long session is mostly old tasks.
func lastTaskAt(body []byte) int {
	for end := len(body); ; {
		at := bytes.LastIndex(body[:end], []byte("task"))
		if at < 0 || taskPattern.Match(body[at:min(at+24, len(body))]) {
			return at
		}
		end = at
	}
}
