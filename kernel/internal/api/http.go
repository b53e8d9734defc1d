package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/gate"
)

const (
	invokePath    = "/tools/invoke"
	modelsPath    = "/v1/models"
	maxInvokeBody = 2 << 20
)

type route struct {
	method string
	serve  func(http.ResponseWriter, *http.Request) error
	public bool
}

func (s *Server) httpRoutes() map[string]route {
	live, ready := route{http.MethodGet, serveLive, true}, route{http.MethodGet, s.serveReady, true}
	return map[string]route{
		"/health": live, "/healthz": live, "/ready": ready, "/readyz": ready,
		modelsPath:             {method: http.MethodGet, serve: s.serveModels},
		"/v1/chat/completions": {method: http.MethodPost, serve: s.serveCompletion},
		"/metrics":             {method: http.MethodGet, serve: s.serveMetrics},
		invokePath:             {method: http.MethodPost, serve: s.serveInvoke},
	}
}

func (s *Server) serveRoute(w http.ResponseWriter, r *http.Request) error {
	path := r.URL.Path
	if strings.HasPrefix(path, modelsPath+"/") {
		path = modelsPath
	}
	route, ok := s.routes[path]
	if !ok {
		return s.servePage(w, r)
	}
	if r.Method != route.method && (r.Method != http.MethodHead || route.method != http.MethodGet) {
		w.Header().Set("Allow", route.method)
		return refuse(http.StatusMethodNotAllowed, "%s takes %s", path, route.method)
	}
	if route.public {
		return route.serve(w, r)
	}
	settings := &s.options.Config().Gateway
	from := identify(r, settings.TrustedProxies)
	if err := from.checkSite(settings); err != nil {
		return err
	}
	if err := s.authenticate(&settings.Auth, from, bearer(r), false); err != nil {
		return err
	}
	if strings.HasPrefix(path, "/v1/") && !settings.HTTP.Endpoints.ChatCompletions.Enabled {
		return refuse(http.StatusNotFound, "%s is off; to turn it on, run `chela config set gateway.http.endpoints.chatCompletions.enabled true`", path)
	}
	return route.serve(w, r)
}

func serveLive(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, http.StatusOK, object{"ok": true, "status": "live"})
	return nil
}

func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) error {
	if s.backend.Ready() {
		writeJSON(w, http.StatusOK, object{"ready": true})
	} else {
		writeJSON(w, http.StatusServiceUnavailable, object{"ready": false})
	}
	return nil
}

func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(s.options.Metrics(r.Context())) // A scraper that has gone needs no answer.
	return nil
}

func (s *Server) serveModels(w http.ResponseWriter, r *http.Request) error {
	snap := s.options.Config()
	var ids []string
	if snap.DefaultAgent != "" {
		ids = []string{"openclaw", "openclaw/default"}
	}
	for _, agent := range snap.Agents {
		ids = append(ids, "openclaw/"+agent.ID)
	}
	wanted := strings.TrimPrefix(r.URL.Path[len(modelsPath):], "/")
	var models []object
	for _, id := range ids {
		model := object{"id": id, "object": "model", "created": s.started.Unix(), "owned_by": "chela"}
		if id == wanted {
			writeJSON(w, http.StatusOK, model)
			return nil
		}
		models = append(models, model)
	}
	if wanted != "" {
		return refuse(http.StatusNotFound, "there is no model %.200q; the models are %s", wanted, strings.Join(ids, ", "))
	}
	writeJSON(w, http.StatusOK, object{"object": "list", "data": models})
	return nil
}

func (s *Server) serveInvoke(w http.ResponseWriter, r *http.Request) error {
	body := struct {
		Tool       string                     `json:"tool"`
		Name       string                     `json:"name"`
		Action     string                     `json:"action"`
		Args       map[string]json.RawMessage `json:"args"`
		SessionKey string                     `json:"sessionKey"`
		AgentID    string                     `json:"agentId"`
		DryRun     bool                       `json:"dryRun"`
	}{}
	if err := readJSON(w, r, maxInvokeBody, &body); err != nil {
		return err
	}
	tool := cmp.Or(body.Name, body.Tool)
	if tool == "" {
		return Invalid(`name a tool, as in {"tool": "ls", "args": {}}`)
	}
	if body.DryRun {
		return Invalid("dryRun is not supported, and nothing was run")
	}
	agent, key, err := s.resolve(body.AgentID, body.SessionKey)
	if err != nil {
		return err
	}
	if body.Args == nil {
		body.Args = map[string]json.RawMessage{}
	}
	if _, set := body.Args["action"]; !set && body.Action != "" {
		body.Args["action"] = encode(body.Action)
	}
	outcome := s.backend.InvokeTool(r.Context(), agent.ID, key, tool, encode(body.Args))
	text := outcome.Result.GetText()
	switch {
	case outcome.Verdict == gate.Unknown:
		return &refusal{status: http.StatusNotFound, message: text}
	case outcome.Verdict == gate.Invalid:
		return &refusal{status: http.StatusBadRequest, message: text}
	case outcome.Verdict == gate.Blocked:
		return &refusal{status: http.StatusForbidden, message: text, kind: "tool_call_blocked"}
	case outcome.Verdict != gate.Ran:
		return &refusal{status: http.StatusInternalServerError, message: text}
	case outcome.Result.GetIsError():
		return &refusal{status: http.StatusInternalServerError, message: text, kind: "tool_error"}
	}
	content := textContent(text)
	for _, image := range outcome.Result.GetImages() {
		content = append(content, object{"type": "image", "mimeType": image.GetMediaType(), "data": image.GetData()})
	}
	writeJSON(w, http.StatusOK, object{"ok": true, "result": object{"content": content}})
	return nil
}

func readJSON(w http.ResponseWriter, r *http.Request, limit int64, into any) error {
	var data []byte
	var err error
	if r.ContentLength <= limit {
		data, err = io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	}
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge || r.ContentLength > limit:
		return refuse(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d MiB", limit>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "the body did not arrive within the limit of %v", transferTimeout)
	case err != nil:
		return Invalid("cannot read the body: %v", err)
	}
	return decode(data, into)
}

// encode is for values that this package built, or has parsed, and which therefore cannot fail.
func encode(value any) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// write sends data now. It fails if the client has gone or has stopped reading.
func write(w http.ResponseWriter, data []byte) error {
	control := http.NewResponseController(w)
	deadlineErr := control.SetWriteDeadline(time.Now().Add(transferTimeout))
	_, err := w.Write(data)
	return errors.Join(deadlineErr, err, control.Flush())
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	data := append(encode(value), '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	w.WriteHeader(status)
	_ = write(w, data) // there is nobody left to tell
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	refused := asRefusal(err)
	switch {
	case refused.retryAfter > 0:
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refused.retryAfter.Seconds()))))
	case refused.status == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case refused.status == http.StatusInternalServerError:
		// OpenAI's clients would otherwise repeat a turn whose tools have already run.
		w.Header().Set("X-Should-Retry", "false")
	}
	body := object{"error": refused.forHTTP()}
	if r.URL.Path == invokePath {
		body["ok"] = false
	}
	writeJSON(w, refused.status, body)
}
