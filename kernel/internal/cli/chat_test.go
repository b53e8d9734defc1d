package cli

import (
	"context"
	"errors"
	"io"
	"iter"
	"net"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/api"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/config/configtest"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/turn"
)

// scriptedTurns stands behind a real API server, and plays the turn that a message names.
type scriptedTurns struct {
	api.Backend
	server *api.Server
	// hanging gets the turn that never ends by itself, and hands it to Stop.
	hanging chan turn.Request
	// interrupts may hold what to do once that turn has begun.
	interrupts chan func()
}

func (s *scriptedTurns) publish(r turn.Request, events ...turn.Event) {
	for _, event := range events {
		event.RunID, event.SessionKey = r.RunID, r.SessionKey
		s.server.Publish(event)
	}
}

func (s *scriptedTurns) Submit(r turn.Request, key string) (string, bool, error) {
	reply := func(text string) turn.Event { return turn.Event{Kind: turn.Ended, Result: turn.Result{Text: text}} }
	text := func(text string) turn.Event { return turn.Event{Kind: turn.TextDelta, Text: text} }
	call := session.ToolCall{Name: "read", Arguments: `{"path": "a"}`}
	s.publish(turn.Request{RunID: "another"}, text("another session's text"))
	switch r.Text {
	case "tools":
		s.publish(r, text("Looking"), turn.Event{Kind: turn.ToolStarted, Call: call},
			turn.Event{Kind: turn.ToolEnded, Call: call, Text: "one\ntwo\n"},
			turn.Event{Kind: turn.ToolEnded, Call: call, Text: "blocked \x1b]0;title\a", IsError: true},
			text("Fo"), text("und"), reply("Found"))
	case "escape":
		s.publish(r, text("a\x1b"), text("[2J\u009b\u202e\r\n👩\u200d💻"), reply(""))
	case "fail":
		s.publish(r, turn.Event{Kind: turn.Ended, Err: errors.New("no credit")})
	case "hang":
		s.hanging <- r
		s.publish(r, text("working"))
		if len(s.interrupts) > 0 {
			(<-s.interrupts)()
		}
	default:
		s.publish(r, reply(r.SessionKey+" got "+r.Text))
	}
	return key, false, nil
}

func (s *scriptedTurns) Stop(string) bool {
	s.publish(<-s.hanging, turn.Event{Kind: turn.Ended, Err: turn.ErrStopped})
	return true
}

func (s *scriptedTurns) Infer(_ context.Context, request turn.Request) (turn.Result, error) {
	return turn.Result{Text: request.Model + " got " + request.Text}, nil
}

func (s *scriptedTurns) Ledger(context.Context, ledger.Filter) iter.Seq2[ledger.Record, error] {
	return func(func(ledger.Record, error) bool) {}
}

// serveScriptedTurns returns the server's address too.
func serveScriptedTurns(t *testing.T) (*scriptedTurns, string) {
	t.Setenv("CHELA_GATEWAY_TOKEN", "secret")
	snap := configtest.Load(t, "{}")
	backend := &scriptedTurns{hanging: make(chan turn.Request, 1), interrupts: make(chan func(), 1)}
	backend.server = api.New(api.Options{Config: func() *config.Snapshot { return snap }, Token: "secret", Log: hclog.NewNullLogger(), Backend: backend})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- backend.server.Serve(listener) }()
	t.Cleanup(func() {
		if err := errors.Join(backend.server.Close(t.Context()), <-served); err != nil {
			t.Error(err)
		}
	})
	return backend, listener.Addr().String()
}

func TestCommandsThatCallAGateway(t *testing.T) {
	paths := configtest.Write(t, "{}")
	backend, address := serveScriptedTurns(t)
	for _, c := range []struct {
		line, stdin, want string
		status            int
	}{
		{"chat", "\ufeffhi\r\n\r\ntools\n/exit\nunsent", "agent:main:main got hi\nLooking\n" +
			"  → read {\"path\":\"a\"}\n  ✓ read: one (2 lines)\n  ✗ read: blocked \\u{1B}]0;title\\u{7}\nFound\n", 0},
		{"chat", "escape", "a\\u{1B}[2J\\u{9B}\\u{202E}\n👩\u200d💻\n", 0},
		{"chat --session-key x", "fail\nhi", "Error: no credit\nagent:main:x got hi\n", 1},
		{"chat --json", "fail", `"text":"no credit"}` + "\n", 1},
		{"chat --sample", "unread", "> read AGENTS.md\nagent:main:sample got read AGENTS.md\n", 0},
		{"chat --agent nobody", "hi", "the agents are main", 1},
		{"chat", strings.Repeat("x", maxMessageBytes+1), "limit of 4 MiB", 1},
		{"chat", "hang\nunsent", "", 130},
		{"agent -m hang", "", "", 130},
		{"agent -m hi", "", "agent:main:main got hi\n", 0},
		{"agent --message-file - --json", "\ufefftwo\nlines", `"text": "agent:main:main got two\nlines"`, 0},
		{"agent --message-file -", "\xff", "not UTF-8", 1},
		{"agent", "", "give one with -m", 1},
		{"agent -m fail", "", "chela: no credit\n", 1},
		{"agent -m fail --json", "", `"message": "no credit"`, 1},
		{"agent -m hi --token wrong", "", "not the gateway's token; give it with --token", 1},
		{"infer model run --gateway --model a/b --prompt hi", "", "a/b got hi\n", 0},
		{"infer model run --prompt hi --file -", "text", "must be PNG", 1},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		if c.status == int(interrupted) {
			backend.interrupts <- cancel
		}
		var out strings.Builder
		a := &app{paths: paths, stdin: strings.NewReader(c.stdin), stdout: &out, stderr: &out}
		status := a.run(ctx, append(strings.Fields(c.line), "--url", address))
		cancel()
		if status != c.status || !strings.Contains(out.String(), c.want) || strings.Contains(out.String(), "unsent") || len(backend.hanging) > 0 {
			t.Errorf("%s <<< %.50q\ngot %d %q\nwant %d %q, and no turn left running", c.line, c.stdin, status, out.String(), c.status, c.want)
		}
	}
}

func TestWithoutAGateway(t *testing.T) {
	a := &app{paths: configtest.Write(t, "{}"), stdout: io.Discard}
	if err := a.call(t.Context(), "health", nil, nil); !errors.Is(err, errNoGateway) {
		t.Errorf("got %v, want errNoGateway", err)
	}
	expectOutput(t, a.paths, strings.Fields("infer model run --gateway --prompt hi"), 1, "start one with `chela gateway`")
}

func TestInputHistory(t *testing.T) {
	var h inputHistory
	for i := range 2 * maxInputHistory {
		h.Add(strings.Repeat("x", i))
	}
	h.Add("two\nlines")
	h.Add("two\nlines")
	if h.Len() != maxInputHistory || h.At(0) != "two␤lines" || len(h.At(1)) != 2*maxInputHistory-1 {
		t.Errorf("got %d lines, ending in %q and %q", h.Len(), h.At(1), h.At(0))
	}
}
