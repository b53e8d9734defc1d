//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	token = "bench-token-0123456789abcdef0123456789"
	// Nothing else listens in the namespace, and one gateway runs at a time.
	gatewayPort = 28789
	patience    = 3 * time.Minute
)

// gateway is either program in a scratch home, with a model and a Telegram of its own.
type gateway struct {
	program, home string
	model         *model
	telegram      *telegram
	client        *http.Client
	process       *exec.Cmd
	tasks         atomic.Int64
}

// withGateway prepares a gateway that is not yet started, and removes all of it after use.
func withGateway(program string, adjust func(config object), use func(*gateway) error) error {
	home, err := os.MkdirTemp("", "chela-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	g := &gateway{
		program: program, home: home, model: &model{release: make(chan struct{})}, telegram: newTelegram(),
		client: &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
	}
	modelServer, telegramServer := httptest.NewServer(g.model), httptest.NewServer(g.telegram)
	defer modelServer.Close()
	defer telegramServer.Close()
	defer g.kill()

	config := sharedConfig(filepath.Join(home, "workspace"), modelServer.URL, telegramServer.URL)
	if adjust != nil {
		adjust(config)
	}
	text, _ := json.Marshal(config)
	err = errors.Join(os.Mkdir(filepath.Join(home, "state"), 0o700), os.Mkdir(filepath.Join(home, "workspace"), 0o700),
		os.WriteFile(filepath.Join(home, "state", "openclaw.json"), text, 0o600),
		os.WriteFile(filepath.Join(home, "workspace", "note.txt"), []byte(noteText+"\n"), 0o600))
	if err == nil {
		err = use(g)
	}
	if log, _ := os.ReadFile(filepath.Join(home, "log")); err != nil {
		return fmt.Errorf("%w\nthe end of the gateway's log:\n%s", err, log[max(0, len(log)-2000):])
	}
	return nil
}

func sharedConfig(workspace, modelURL, telegramURL string) object {
	return object{
		"update": object{"checkOnStart": false},
		"gateway": object{
			"mode": "local", "bind": "loopback", "port": gatewayPort, "auth": object{"mode": "token", "token": token},
			"http": object{"endpoints": object{"chatCompletions": object{"enabled": true}}},
		},
		"models": object{"catalogRefresh": object{"enabled": false}, "providers": object{"bench": object{
			"api": "openai-completions", "baseUrl": modelURL + "/v1", "apiKey": "bench-key",
			"models": []object{{"id": "m", "name": "m", "contextWindow": 1_000_000, "maxTokens": 4096}},
		}}},
		"agents": object{"defaults": object{
			"model": object{"primary": "bench/m"}, "workspace": workspace, "skipBootstrap": true, "maxConcurrent": 2000, "heartbeat": object{"every": "0m"},
		}},
		"session": object{"dmScope": "per-channel-peer"},
		"channels": object{"telegram": object{
			"enabled": true, "botToken": botToken, "apiRoot": telegramURL, "dmPolicy": "open", "allowFrom": []string{"*"}, "streaming": object{"mode": "off"},
		}},
	}
}

func (g *gateway) command(args ...string) *exec.Cmd {
	cmd, state := exec.Command(g.program, args...), filepath.Join(g.home, "state")
	cmd.Dir, cmd.Env = g.home, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + g.home, "CHELA_STATE_DIR=" + state, "OPENCLAW_STATE_DIR=" + state,
		// These favour OpenClaw: no discovery, no update check, no second Node process, and compiled code kept between starts.
		"OPENCLAW_DISABLE_BONJOUR=1", "OPENCLAW_NO_AUTO_UPDATE=1", "OPENCLAW_NO_RESPAWN=1", "NODE_COMPILE_CACHE=" + filepath.Join(g.home, "compiled"),
	}
	return cmd
}

// restart starts the gateway afresh, and returns the time to its first reply.
func (g *gateway) restart(ctx context.Context) (time.Duration, error) {
	g.kill()
	log, err := os.OpenFile(filepath.Join(g.home, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd, began := g.command("gateway"), time.Now()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	g.process = cmd
	_, err = g.chatTurn(ctx)
	return time.Since(began), err
}

func (g *gateway) kill() {
	if g.process == nil {
		return
	}
	for _, pid := range g.pids() {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	_ = g.process.Wait() // It was killed.
	g.process = nil
}

// newTask returns a prompt, and the reply that shows that its work was done.
func (g *gateway) newTask(reads int) (prompt, reply string) {
	n := g.tasks.Add(1)
	return "please do " + fmt.Sprintf(taskFormat, n, reads), fmt.Sprintf("done %d.", n)
}

// chatTurn times a message from a new sender, a read of the note, and the reply.
func (g *gateway) chatTurn(ctx context.Context) (time.Duration, error) {
	prompt, want := g.newTask(1)
	began := time.Now()
	g.telegram.say(100_000+int(g.tasks.Load()), prompt)
	for last, timeout := "", time.After(patience); ; {
		select {
		case last = <-g.telegram.replies:
			if strings.Contains(last, want) {
				return time.Since(began), nil
			}
		case <-timeout:
			return 0, fmt.Errorf("no answer to %q; the last reply was %q", prompt, last)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// httpTurn times a turn over HTTP in a user's session.
func (g *gateway) httpTurn(ctx context.Context, user string, reads int) (time.Duration, error) {
	prompt, want := g.newTask(reads)
	began := time.Now()
	reply, err := g.complete(ctx, user, prompt, false)
	if err == nil && !strings.Contains(reply, want) {
		err = fmt.Errorf("%q was answered with %s", prompt, reply)
	}
	return time.Since(began), err
}

func (g *gateway) complete(ctx context.Context, user, prompt string, stream bool) (string, error) {
	body, _ := json.Marshal(object{"model": "openclaw/default", "user": user, "stream": stream, "messages": []object{{"role": "user", "content": prompt}}})
	return g.fetch(ctx, http.MethodPost, "/v1/chat/completions", body)
}

func (g *gateway) url() string { return fmt.Sprint("http://127.0.0.1:", gatewayPort) }

func (g *gateway) fetch(ctx context.Context, method, path string, body []byte) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, g.url()+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	response, err := g.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, reply)
	}
	return string(reply), err
}
