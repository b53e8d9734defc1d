// Package responses is a server of OpenAI's Responses API whose model does as the user's last message says:
//
//	call NAME JSON    calls a function, which may be NAMESPACE.NAME
//	custom NAME TEXT  calls a tool that takes free text
//	hang              streams a word, and then never finishes
//	refuse            fails with status 400
//
// Steps may be joined by " && then ", and $SESSION in one is the last process id that a result gave.
// After the last it answers "result: " and the results. It answers any other message with "echo: " and that message.
package responses

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Each answer reports this usage. The cached tokens are among those of the input.
const (
	InputTokens  = 100
	CachedTokens = 30
	OutputTokens = 7
)

// Server listens on loopback until the test ends.
type Server struct {
	// URL is a provider's baseUrl.
	URL string

	mu       sync.Mutex
	requests []Request
	hanging  int
}

// Request is one call to the model.
type Request struct {
	Authorization string
	Body          string
	// CacheKey is the same for every call in one of Codex's threads.
	CacheKey string `json:"prompt_cache_key"`
	Tools    []struct{ Type, Name string }
	Input    []item
}

type item struct {
	Type, Role      string
	Content, Output text
}

// text is a string, or the texts of a list of parts.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	var parts []struct{ Text string }
	if json.Unmarshal(data, &parts) != nil {
		return json.Unmarshal(data, (*string)(t))
	}
	for _, part := range parts {
		*t += text(part.Text)
	}
	return nil
}

// Offers reports whether the model was given a tool outright.
func (r Request) Offers(name string) bool {
	return slices.ContainsFunc(r.Tools, func(t struct{ Type, Name string }) bool { return t.Name == name || t.Type == name })
}

// New starts a server.
func New(t testing.TB) *Server {
	s := &Server{}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL + "/v1"
	return s
}

// Requests returns the calls so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Last returns the newest call.
func (s *Server) Last() Request {
	requests := s.Requests()
	return requests[len(requests)-1]
}

// Hanging counts the clients that are still waiting on a "hang".
func (s *Server) Hanging() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hanging
}

func (s *Server) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// next returns the step to take, or else what to say.
func (r Request) next() (step, answer string) {
	var said string
	var results []string
	for _, it := range r.Input {
		if it.Role == "user" {
			said, results = string(it.Content), nil
		} else if strings.HasSuffix(it.Type, "_output") {
			results = append(results, string(it.Output))
		}
	}
	steps, all := strings.Split(said, " && then "), strings.Join(results, "\n")
	if len(results) >= len(steps) {
		return "", "result: " + all
	}
	step = steps[len(results)]
	for _, m := range regexp.MustCompile(`session ID (\d+)`).FindAllStringSubmatch(all, -1) {
		step = strings.ReplaceAll(steps[len(results)], "$SESSION", m[1])
	}
	return step, "echo: " + said
}

type object = map[string]any

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var request Request
	if r.URL.Path != "/v1/responses" || json.Unmarshal(body, &request) != nil {
		http.NotFound(w, r)
		return
	}
	request.Authorization, request.Body = r.Header.Get("Authorization"), string(body)
	s.change(func() { s.requests = append(s.requests, request) })
	step, answer := request.next()
	verb, rest, _ := strings.Cut(step, " ")
	name, input, _ := strings.Cut(rest, " ")
	if verb == "refuse" {
		http.Error(w, `{"error":{"type":"invalid_request_error","message":"That request is not acceptable."}}`, http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(kind string, event object) {
		event["type"] = kind
		data, _ := json.Marshal(event)
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", kind, data)
		_ = http.NewResponseController(w).Flush()
	}
	id := rand.Text()
	send("response.created", object{"response": object{"id": "resp_" + id}})
	var out object
	switch verb {
	case "call":
		out = object{"type": "function_call", "call_id": id, "name": name, "arguments": input}
		if namespace, name, ok := strings.Cut(name, "."); ok {
			out["namespace"], out["name"] = namespace, name
		}
	case "custom":
		out = object{"type": "custom_tool_call", "call_id": id, "name": name, "input": input}
	default:
		out = object{"type": "message", "id": "msg_" + id, "role": "assistant", "content": []object{}}
		send("response.output_item.added", object{"item": out})
		for word := range strings.SplitAfterSeq(answer, " ") {
			send("response.output_text.delta", object{"item_id": out["id"], "delta": word})
		}
		out["content"] = []object{{"type": "output_text", "text": answer}}
	}
	if verb == "hang" {
		s.change(func() { s.hanging++ })
		<-r.Context().Done()
		s.change(func() { s.hanging-- })
		return
	}
	send("response.output_item.done", object{"item": out})
	send("response.completed", object{"response": object{"id": "resp_" + id, "usage": object{
		"input_tokens": InputTokens, "input_tokens_details": object{"cached_tokens": CachedTokens}, "output_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens,
	}}})
}
