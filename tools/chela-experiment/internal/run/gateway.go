package run

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/chela/chela/sdk/client"
	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lock"
	"github.com/chela/chela/tools/chela-experiment/internal/matrix"
	"github.com/chela/chela/tools/chela-experiment/internal/setup"
)

const (
	// grace is for how long a gateway may take to stop before it is killed.
	grace      = 10 * time.Second
	abortLimit = 2 * time.Second
)

var gatewayArgs = []string{"gateway", "--port", "0", "--bind", "loopback", "--auth", "token"}

// gateway is one agent's process, or the client that runs its container.
type gateway struct {
	setup.Agent
	session matrix.Session
	token   string

	// start sets the rest. cmd.ProcessState can be read once exited is closed.
	cmd      *exec.Cmd
	console  string
	exited   chan struct{}
	recorder *conversation.Recorder
	recorded chan error
}

// environment is what the gateway gets besides the user's variables.
func (g *gateway) environment() map[string]string {
	env := g.Paths()
	env["MATRIX_HOMESERVER"], env["MATRIX_USER_ID"] = g.session.URL, g.session.UserID
	env["MATRIX_ACCESS_TOKEN"], env["CHELA_GATEWAY_TOKEN"] = g.session.Token, g.token
	return env
}

func (t *trial) command(g *gateway) *exec.Cmd {
	if t.compose != nil {
		return composeCommand(context.Background(), t.compose, t.run, "--file", composeFile, "--ansi", "never", "--progress", "quiet", "up", "--no-log-prefix", "--exit-code-from", g.Name, g.Name)
	}
	cmd := exec.Command(t.Chela, gatewayArgs...)
	cmd.Dir, cmd.Env = g.Dir, setup.Environ()
	for name, value := range g.environment() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// start runs the gateway in a process group, and records its turns until it has exited.
func (g *gateway) start(cmd *exec.Cmd, group int, run experiment.Run) error {
	g.console = filepath.Join(run.Dir, "console", g.Name+".log")
	if err := os.MkdirAll(filepath.Dir(g.console), 0o700); err != nil {
		return err
	}
	console, err := os.OpenFile(g.console, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer console.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = console, console, &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot start the gateway of %s: %w", g.Name, err)
	}
	g.cmd, g.exited, g.recorded = cmd, make(chan struct{}), make(chan error, 1)
	g.recorder = conversation.NewRecorder(conversation.Source{Agent: g.Name, StateDir: g.Dir, Workspace: g.Workspace(), LogDir: run.LogsDir(g.Name), Dial: g.dial})
	alive, exit := context.WithCancel(context.Background())
	go func() { g.recorded <- g.recorder.Run(alive) }()
	go func() {
		_ = cmd.Wait() // lastWords has the status
		close(g.exited)
		exit()
	}()
	return nil
}

func (g *gateway) gone() bool {
	select {
	case <-g.exited:
		return true
	default:
		return false
	}
}

func (g *gateway) busy() bool { return !g.gone() && g.recorder.Busy() }

// address trusts the gateway's file for a port alone, since a container can write it.
func (g *gateway) address() (netip.AddrPort, error) {
	var announced struct{ URL string }
	text, err := os.ReadFile(filepath.Join(g.Dir, "gateway.json"))
	if err != nil || json.Unmarshal(text, &announced) != nil {
		return netip.AddrPort{}, errors.New("its gateway is not listening")
	}
	address, err := netip.ParseAddrPort(strings.TrimPrefix(announced.URL, "http://"))
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), address.Port()), err
}

func (g *gateway) dial(ctx context.Context) (*client.Client, error) {
	address, err := g.address()
	if err != nil {
		return nil, err
	}
	return client.Dial(ctx, "http://"+address.String(), client.Options{Secret: g.token, Scopes: []string{"operator.write"}})
}

// await returns the gateway's port once it would hear a message in the room.
func (g *gateway) await(ctx context.Context) (port int, err error) {
	var c *client.Client
	var obstacle error
	ready := lock.Await(ctx, launchLimit, func() bool {
		if c == nil {
			c, obstacle = g.dial(ctx)
		}
		if c != nil {
			if err := connected(ctx, c); ctx.Err() == nil || err == nil {
				obstacle = err
			}
		}
		return obstacle == nil || g.gone()
	})
	if c != nil {
		c.Close()
	}
	switch {
	case g.gone():
		return 0, experiment.Broken.Errorf("the agent %s died as it started: %s; see %s", g.Name, g.lastWords(), g.console)
	case !ready:
		return 0, experiment.Unavailable.Errorf("the agent %s is not in the room after %s: %w; see %s", g.Name, launchLimit, obstacle, g.console)
	}
	address, err := g.address()
	return int(address.Port()), err
}

func connected(ctx context.Context, c *client.Client) error {
	var status struct {
		Accounts []struct {
			Channel, Detail string
			Connected       bool
		}
	}
	if err := c.Call(ctx, "channels.status", nil, &status); err != nil {
		return err
	}
	detail := ""
	for _, account := range status.Accounts {
		if account.Channel == "matrix" && account.Connected {
			return nil
		}
		detail = account.Detail
	}
	return errors.New(cmp.Or(detail, "it has no Matrix account"))
}

// lastWords says how a gateway that has gone ended, with its last line if it chose to exit.
func (g *gateway) lastWords() string {
	state := g.cmd.ProcessState
	text, err := os.ReadFile(g.console)
	if err != nil || state.ExitCode() <= 0 {
		return state.String()
	}
	lines := strings.TrimSpace(string(text))
	return state.String() + ": " + conversation.OneLine(lines[strings.LastIndexByte(lines, '\n')+1:], 300)
}

// abortTurns keeps turns from spending on through the seconds that a gateway gives them when it stops.
// If it fails, they end with the gateway.
func (g *gateway) abortTurns() {
	ctx, cancel := context.WithTimeout(context.Background(), abortLimit)
	defer cancel()
	c, err := g.dial(ctx)
	if err != nil {
		return
	}
	defer c.Close()
	var list struct {
		Sessions []struct {
			Key          string
			HasActiveRun bool
		}
	}
	_ = c.Call(ctx, "sessions.list", nil, &list)
	for _, session := range list.Sessions {
		if session.HasActiveRun {
			_, _ = c.Stop(ctx, client.Run{SessionKey: session.Key})
		}
	}
}

// stop returns once the gateway has exited and its logs are complete.
func (g *gateway) stop() error {
	if g.cmd == nil {
		return nil
	}
	if !g.gone() {
		g.abortTurns()
		ctx, cancel := context.WithTimeout(context.Background(), abortLimit)
		g.recorder.Refresh(ctx)
		cancel()
	}
	_ = g.cmd.Process.Signal(syscall.SIGTERM) // it may have died
	kill := time.AfterFunc(grace, func() { _ = g.cmd.Process.Kill() })
	defer kill.Stop()
	return <-g.recorded
}
