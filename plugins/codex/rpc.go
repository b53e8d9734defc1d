package codex

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
)

const (
	maxMessageBytes = 64 << 20
	// maxOpenRequests bounds the other side's requests that are being served.
	maxOpenRequests = 256

	codeNotFound = -32004
	codeNoMethod = -32601
	codeFailed   = -32603
)

// frames carries whole messages. Write may be called concurrently, and Close ends a Read.
type frames interface {
	Read() ([]byte, error)
	Write([]byte) error
	Close()
}

// message is JSON-RPC as Codex speaks it: with no jsonrpc field, and with each side numbering its own requests.
type message struct {
	ID     json.RawMessage `json:"id,omitempty"`
	Method string          `json:"method,omitempty"`
	Params json.RawMessage `json:"params,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *rpcError       `json:"error,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *rpcError) Error() string { return e.Message }

func noMethod(method string) error {
	return &rpcError{codeNoMethod, fmt.Sprintf("Chela does not serve %.80s", method)}
}

type object = map[string]any

// handler takes what the other side sends. Notifications arrive in order, and requests concurrently.
type handler interface {
	notified(method string, params json.RawMessage)
	requested(ctx context.Context, method string, params json.RawMessage) (any, error)
}

// then is a result that has a sequel, which runs once the result has been sent.
type then struct {
	result any
	sequel func()
}

// peer is one end of a connection.
type peer struct {
	frames frames
	// lost is closed, with cause set, when nothing more will be read.
	lost  chan struct{}
	cause error

	mu      sync.Mutex
	lastID  int
	waiting map[string]chan message
}

func newPeer(f frames) *peer {
	return &peer{frames: f, lost: make(chan struct{}), waiting: map[string]chan message{}}
}

// serve reads until the connection ends, and then waits for the requests that it has cancelled.
func (p *peer) serve(ctx context.Context, h handler) {
	var requests sync.WaitGroup
	defer requests.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer close(p.lost)
	open := make(chan struct{}, maxOpenRequests)
	for {
		data, err := p.frames.Read()
		if p.cause = err; err != nil {
			return
		}
		var m message
		switch err := json.Unmarshal(data, &m); {
		case err != nil:
			// A wrapper script may print a line of its own.
		case m.Method == "":
			p.deliver(m)
		case m.ID == nil:
			h.notified(m.Method, m.Params)
		case len(open) == cap(open):
			p.respond(m.ID, nil, errors.New("too many requests at once"))
		default:
			open <- struct{}{}
			requests.Go(func() {
				defer func() { <-open }()
				result, err := h.requested(ctx, m.Method, m.Params)
				p.respond(m.ID, result, err)
			})
		}
	}
}

func (p *peer) respond(id json.RawMessage, result any, err error) {
	if t, ok := result.(then); ok {
		result = t.result
		defer t.sequel()
	}
	if err == nil {
		_ = p.write(object{"id": id, "result": result}) // The reader reports a connection that is lost.
		return
	}
	failure, ok := errors.AsType[*rpcError](err)
	if !ok {
		failure = &rpcError{codeFailed, err.Error()}
	}
	_ = p.write(object{"id": id, "error": failure})
}

func (p *peer) deliver(m message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answer, ok := p.waiting[string(m.ID)]; ok {
		delete(p.waiting, string(m.ID))
		answer <- m
	}
}

func (p *peer) write(m object) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return p.frames.Write(data)
}

func (p *peer) notify(method string, params object) {
	_ = p.write(object{"method": method, "params": params}) // The reader reports a connection that is lost.
}

// call returns an *rpcError if the other side refuses. Result may be nil.
func (p *peer) call(ctx context.Context, method string, params object, result any) error {
	answer := make(chan message, 1)
	p.mu.Lock()
	p.lastID++
	id := p.lastID
	p.waiting[strconv.Itoa(id)] = answer
	p.mu.Unlock()
	// The write may block on a peer that has hung, and Close ends it.
	go func() { _ = p.write(object{"id": id, "method": method, "params": params}) }()
	var m message
	select {
	case m = <-answer:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-p.lost:
		if len(answer) == 0 {
			return p.cause
		}
		m = <-answer
	}
	if m.Error != nil {
		return m.Error
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(m.Result, result)
}
