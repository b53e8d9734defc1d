package codex

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// execServer is the environment of one turn's native tools. It touches no file and starts no
// process: each request becomes a call through the gate, which also decides where that runs.
type execServer struct {
	run     *run
	id, url string
	// close ends the server and waits for its requests.
	close func()

	codex     *peer
	questions questions
	processes processes
	files     files
}

// serveExec listens on loopback for one connection, at a path that only Codex is told.
func serveExec(ctx context.Context, r *run) (*execServer, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	secret := "/" + rand.Text()
	// An attached app-server cannot forget an environment, so each has a name of its own.
	s := &execServer{run: r, id: "chela-" + strings.ToLower(rand.Text()[:8]), url: "ws://" + listener.Addr().String() + secret}
	s.files.changed = make(chan struct{})
	var taken atomic.Bool
	connected := make(chan socket)
	closing, stop := context.WithCancel(context.WithoutCancel(ctx))
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if subtle.ConstantTimeCompare([]byte(req.URL.Path), []byte(secret)) != 1 || req.Header.Get("Origin") != "" || taken.Swap(true) {
			http.NotFound(w, req)
		} else if conn, err := websocket.Accept(w, req, nil); err == nil {
			connection := newSocket(conn)
			context.AfterFunc(closing, connection.Close)
			select {
			case connected <- connection:
			case <-closing.Done():
			}
		}
	})}
	var tasks sync.WaitGroup
	tasks.Go(func() { _ = server.Serve(listener) }) // If it fails, Codex cannot confirm the environment.
	tasks.Go(func() {
		select {
		case connection := <-connected:
			s.codex = newPeer(connection)
			s.codex.serve(ctx, s)
		case <-closing.Done():
		}
	})
	s.close = func() {
		stop()
		server.Close()
		tasks.Wait()
	}
	return s, nil
}

func (s *execServer) notified(string, json.RawMessage) {}

// execParams has the fields of every request that is served. The variables that Codex would give a
// command are not among them, so a command gets what any other of the gateway's does.
type execParams struct {
	ProcessID, Cwd, Path string
	Argv                 []string
	TTY                  bool
	Chunk                []byte
	Metadata             struct{ ToolCallID string }
}

func (s *execServer) requested(ctx context.Context, method string, params json.RawMessage) (any, error) {
	var p execParams
	if err := json.Unmarshal(params, &p); err != nil && len(params) > 0 {
		return nil, err
	}
	switch method {
	case "initialize":
		return object{"sessionId": s.id}, nil
	case "environment/info":
		return object{"shell": object{"name": "sh", "path": shell}, "cwd": (&url.URL{Scheme: "file", Path: s.run.turn.Workdir}).String()}, nil
	case "environment/status":
		return object{"status": "ready"}, nil
	}
	switch {
	case !s.run.live.Load():
		return nil, errNotFound
	case method == "process/terminate" && ctx.Err() != nil:
		return object{"running": false}, nil // Codex is closing, and the job stays the session's.
	}
	result, err := s.serveTurn(ctx, method, p)
	if ctx.Err() != nil {
		// An answer would have Codex call the model again before the interrupt reaches it.
		<-s.codex.lost
	}
	return result, err
}

func (s *execServer) serveTurn(ctx context.Context, method string, p execParams) (any, error) {
	switch method {
	case "process/start":
		return s.startProcess(ctx, p)
	case "process/write":
		return s.writeProcess(ctx, p)
	case "process/signal", "process/terminate":
		return s.killProcess(ctx, p.ProcessID)
	case "fs/getMetadata", "fs/readFile", "fs/writeFile", "fs/remove":
		path, err := pathOf(p.Path)
		if err != nil {
			return nil, err
		}
		return s.serveFile(ctx, method, path)
	case "fs/createDirectory":
		return object{}, nil // A patch makes the folders that it needs.
	}
	return nil, noMethod(method)
}

func pathOf(uri string) (string, error) {
	u, err := url.Parse(uri)
	if err != nil || u.Scheme != "file" || !filepath.IsAbs(u.Path) {
		return "", fmt.Errorf("%.200q is not the URI of a file", uri)
	}
	return filepath.Clean(u.Path), nil
}

// relative spells a path as the gateway's own tools are usually given it.
func (s *execServer) relative(path string) string {
	if rel, err := filepath.Rel(s.run.turn.Workdir, path); err == nil && filepath.IsLocal(rel) && !strings.ContainsAny(rel[:1], "~@ ") {
		return rel
	}
	return path
}

// questions holds Codex's requests for approval, by item, until their calls reach the gate.
type questions struct {
	mu   sync.Mutex
	open map[string]string
}

func (q *questions) add(item, reason string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open == nil {
		q.open = map[string]string{}
	}
	q.open[item] = strings.TrimSpace(reason)
}

func (q *questions) drop(item string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.open, item)
}

// take returns why a call needs approval, if it does. A call that has no question of its own while
// another is open gets that one, since Codex does not always say which item a call is for.
func (q *questions) take(item string) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	if reason, ok := q.open[item]; ok {
		delete(q.open, item)
		return reason
	}
	for _, reason := range q.open {
		return reason
	}
	return ""
}
