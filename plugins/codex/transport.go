package codex

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coder/websocket"

	"github.com/chela/chela/sdk"
)

// exitGrace is how long Codex has for each step of stopping.
const exitGrace = 3 * time.Second

const installHint = "`npm install -g @openai/codex`"

func connect(ctx context.Context, a *serverSettings, agentID string, overrides object) (frames, error) {
	if a.Transport == "stdio" {
		return launch(ctx, a, agentID, overrides)
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout())
	defer cancel()
	address, options := a.URL, &websocket.DialOptions{HTTPHeader: http.Header{}}
	for name, value := range a.Headers {
		options.HTTPHeader.Set(name, value)
	}
	if a.AuthToken != "" {
		options.HTTPHeader.Set("Authorization", "Bearer "+a.AuthToken)
	}
	// A redirect would take the headers elsewhere.
	options.HTTPClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if a.Transport == "unix" {
		path := cmp.Or(strings.TrimPrefix(a.URL, "unix://"), filepath.Join(userHome(), "app-server-control", "app-server-control.sock"))
		address, options.HTTPClient.Transport = "ws://localhost/", &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		}}
	}
	conn, _, err := websocket.Dial(ctx, address, options) //nolint:bodyclose // The library owns the body.
	if err != nil {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err // The address may hold a secret.
		}
		return nil, fmt.Errorf("the Codex app-server cannot be reached (%w); start it, or check url and authToken in %s", err, serverKey)
	}
	return newSocket(conn), nil
}

func userHome() string {
	return cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(os.Getenv("HOME"), ".codex"))
}

// socket is a WebSocket with one message in each frame.
type socket struct{ conn *websocket.Conn }

func newSocket(conn *websocket.Conn) socket {
	conn.SetReadLimit(maxMessageBytes)
	return socket{conn}
}

func (s socket) Read() ([]byte, error) {
	_, data, err := s.conn.Read(context.Background())
	if err != nil {
		return nil, fmt.Errorf("the connection to Codex was lost (%w); check that its app-server is running, and try again", err)
	}
	return data, nil
}

func (s socket) Write(data []byte) error {
	return s.conn.Write(context.Background(), websocket.MessageText, data)
}

func (s socket) Close() { _ = s.conn.CloseNow() }

// child is a Codex process with one message on each line of its standard streams.
type child struct {
	in    io.WriteCloser
	out   *os.File
	lines *bufio.Scanner
	stop  context.CancelFunc
	// exited is closed once ending is set, and stderr is no longer written.
	exited chan struct{}
	ending string
	stderr tail

	writing sync.Mutex
}

func launch(ctx context.Context, a *serverSettings, agentID string, overrides object) (*child, error) {
	dir, err := privateDir(ctx, "empty")
	if err != nil {
		return nil, err
	}
	env, err := environment(ctx, a, agentID)
	if err != nil {
		return nil, err
	}
	program := a.Command
	if rest, ok := strings.CutPrefix(program, "~/"); ok {
		program = filepath.Join(os.Getenv("HOME"), rest)
	}
	// The process outlives a turn that is stopped, by as long as it takes to save its thread.
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	cmd := exec.CommandContext(life, program, withOverrides(a.Args, overrides)...)
	c := &child{stop: stop, exited: make(chan struct{})}
	// npm's launcher passes SIGTERM on to the real program, and could not pass on SIGKILL.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = dir, env, &c.stderr, exitGrace
	if err := c.start(cmd); err != nil {
		stop()
		return nil, fmt.Errorf("the Codex program cannot be started (%w); install it with %s, or set %s.command", err, installHint, serverKey)
	}
	return c, nil
}

func (c *child) start(cmd *exec.Cmd) error {
	// Not StdoutPipe, which Wait closes before all of it has been read.
	out, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()
	cmd.Stdout = theirs
	if c.in, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		out.Close()
		return err
	}
	c.out, c.lines = out, bufio.NewScanner(out)
	c.lines.Buffer(nil, maxMessageBytes)
	go func() {
		defer close(c.exited)
		_ = cmd.Wait() // The state says it all.
		c.ending = cmd.ProcessState.String()
	}()
	return nil
}

// privateDir makes a folder in the plugin's data, where no agent can write.
func privateDir(ctx context.Context, names ...string) (string, error) {
	dir := filepath.Join(sdk.HostFrom(ctx).DataDir(), filepath.Join(names...))
	return dir, os.MkdirAll(dir, 0o700)
}

// environment holds no provider's key: that travels in the thread's settings, which Codex does not store.
func environment(ctx context.Context, a *serverSettings, agentID string) (env []string, err error) {
	home := userHome()
	if a.HomeScope == "agent" {
		home, err = privateDir(ctx, "homes", agentID)
	}
	env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "CHELA_") || strings.HasPrefix(name, "PLUGIN_") || name != "HOME" && slices.Contains(a.ClearEnv, name)
	})
	// Without "none", a resumed thread or a turn that names no environment would run commands on the host.
	return append(env, "CODEX_HOME="+home, "CODEX_EXEC_SERVER_URL=none", "NO_COLOR=1"), err
}

// withOverrides adds settings to Codex's arguments, for what it does before any thread starts.
// Codex drops the overrides before its subcommand if there are any after it, so ours join the later ones.
func withOverrides(args []string, overrides object) []string {
	var flags []string
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		value, _ := json.Marshal(overrides[key]) // For these values, JSON is also TOML.
		flags = append(flags, "-c", key+"="+string(value))
	}
	at := slices.Index(args, "app-server")
	if at < 0 || slices.ContainsFunc(args[at:], func(arg string) bool { return strings.HasPrefix(arg, "-c") || strings.HasPrefix(arg, "--config") }) {
		at = len(args)
	}
	return slices.Concat(args[:at], flags, args[at:])
}

func (c *child) Read() ([]byte, error) {
	if c.lines.Scan() {
		return c.lines.Bytes(), nil
	}
	c.stop()
	<-c.exited
	if errors.Is(c.lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("a message from Codex passed the limit of %d MiB", maxMessageBytes>>20)
	}
	return nil, fmt.Errorf("the Codex process ended (%s%s); try again, and if it recurs check Codex's version and config.toml", c.ending, c.stderr.lastWords())
}

func (c *child) Write(data []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.in.Write(append(data, '\n'))
	return err
}

// Close lets Codex save its thread, which it does when its input ends.
func (c *child) Close() {
	c.in.Close()
	defer time.AfterFunc(exitGrace, c.stop).Stop()
	<-c.exited
	c.stop()
	c.out.Close()
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-4096):]
	return len(p), nil
}

// lastWords returns the lines that may say why Codex ended, without the warnings that it always gives.
func (t *tail) lastWords() string {
	lines := slices.DeleteFunc(strings.Split(string(*t), "\n"), func(line string) bool {
		return strings.TrimSpace(line) == "" || strings.HasPrefix(line, "WARNING:") || strings.Contains(line, "bubblewrap")
	})
	if len(lines) == 0 {
		return ""
	}
	return fmt.Sprintf(": %.500s", strings.Join(strings.Fields(strings.Join(lines[max(0, len(lines)-5):], " ")), " "))
}
