// Package command provides cloud workers through the operator's own scripts, which can use any
// cloud's command-line client. A script gets its input in variables, never in its words, and ends
// with this process, so that no machine appears after the gateway has looked for it.
package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/plugins/internal/jobs"
	"github.com/chela/chela/plugins/internal/remote"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/executor"
	"github.com/chela/chela/sdk/worker"
)

const (
	defaultTimeoutSeconds = 600
	maxOutputBytes        = 1 << 20
)

// Plugin returns the provider "command".
func Plugin() sdk.Plugin {
	p := new(provider)
	return sdk.Plugin{
		ID: "worker-command", Version: "0.1.0", Description: "Provides cloud workers by running a profile's scripts",
		Permissions: sdk.Permissions{Exec: true, Write: []string{"/"}, Env: jobs.InheritedEnv()},
		Provides:    []sdk.Capability{worker.New("command", p)},
		Close:       p.runner.Close,
	}
}

type settings struct {
	Create         words             `json:"create"`
	Destroy        words             `json:"destroy"`
	List           words             `json:"list"`
	Env            map[string]string `json:"env"`
	TimeoutSeconds uint32            `json:"timeoutSeconds"`
	// Machine is beneath what create prints.
	worker.Machine
}

// words are a program and its arguments. A lone string is a program.
type words []string

func (w *words) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(w))
}

func settingsOf(profile worker.Profile) (s settings, _ error) {
	if err := remote.DecodeSettings(profile.ID, profile.Settings, &s); err != nil {
		return s, err
	}
	if len(s.Create) == 0 || len(s.Destroy) == 0 {
		return s, errors.New(`the profile needs settings.create and settings.destroy, each a program and its arguments, such as ["~/bin/create-worker", "small"]`)
	}
	s.Env = maps.Collect(maps.All(s.Env))
	s.Env["CHELA_WORKER_PROFILE"] = profile.ID
	return s, nil
}

type provider struct {
	runner jobs.Runner
	// creating maps a worker's id to a channel that is closed when its create script is gone.
	creating sync.Map
}

func (p *provider) Create(ctx context.Context, req *worker.CreateRequest) (worker.Machine, error) {
	s, err := settingsOf(req.Profile)
	if err != nil {
		return worker.Machine{}, err
	}
	gone := make(chan struct{})
	p.creating.Store(req.ID, gone)
	defer p.creating.Delete(req.ID)
	defer close(gone)
	out, err := p.run(ctx, s, "create", s.Create, "CHELA_WORKER_ID="+req.ID, "CHELA_WORKER_PUBLIC_KEY="+req.PublicKey)
	if err != nil {
		return worker.Machine{}, err
	}
	// A cloud's client may have printed before it.
	last := strings.LastIndex("\n"+out, "\n{")
	if last < 0 || json.Unmarshal([]byte(out[last:]), &s.Machine) != nil {
		return worker.Machine{}, fmt.Errorf(`create must end its output with a JSON object, such as {"host": "192.0.2.7", "user": "dev", "hostKey": "ssh-ed25519 AAAA…"}, and printed %q`, out[max(0, len(out)-200):])
	}
	return s.Machine, nil
}

func (p *provider) Destroy(ctx context.Context, req *worker.DestroyRequest) error {
	s, err := settingsOf(req.Profile)
	if err != nil {
		return err
	}
	// A create that was cancelled takes a moment to end, and could still make the machine.
	if gone, creating := p.creating.Load(req.ID); creating {
		select {
		case <-gone.(chan struct{}):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	_, err = p.run(ctx, s, "destroy", s.Destroy, "CHELA_WORKER_ID="+req.ID, "CHELA_WORKER_HOST="+req.Machine.Host, "CHELA_WORKER_HANDLE="+req.Machine.Handle)
	return err
}

func (p *provider) List(ctx context.Context, req *worker.ListRequest) ([]string, error) {
	s, err := settingsOf(req.Profile)
	if err != nil || len(s.List) == 0 {
		return nil, err
	}
	out, err := p.run(ctx, s, "list", s.List)
	return strings.Fields(out), err
}

// run returns what a script printed on its standard output.
func (p *provider) run(ctx context.Context, s settings, name string, script words, env ...string) (string, error) {
	dir, err := filepath.EvalSymlinks(sdk.HostFrom(ctx).DataDir())
	if err != nil {
		return "", err
	}
	out, err := os.CreateTemp(dir, "output")
	if err != nil {
		return "", err
	}
	defer os.Remove(out.Name())
	defer out.Close()
	argv := []string{"/bin/sh", "-c", `out=$1; shift; exec "$@" >"$out"`, name, out.Name()}
	for _, word := range script {
		if rest, ok := strings.CutPrefix(word, "~/"); ok {
			word = filepath.Join(os.Getenv("HOME"), rest)
		}
		argv = append(argv, word)
	}
	plan := &executor.Plan{Dir: dir, Env: jobs.Getenv([]string{"PATH"}), Steps: []executor.Step{{Path: argv[0], Argv: argv, Env: env}}}
	for name, value := range s.Env {
		plan.Env = append(plan.Env, name+"="+value)
	}
	limit := time.Duration(cmp.Or(s.TimeoutSeconds, defaultTimeoutSeconds)) * time.Second
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var complaint jobs.Tail
	switch status, err := p.runner.Host(ctx, plan, executor.Console{Output: &complaint}); {
	case errors.Is(err, context.DeadlineExceeded):
		return "", fmt.Errorf("%s did not end within %s (settings.timeoutSeconds)", name, limit)
	case err != nil:
		return "", err
	case status != 0:
		return "", fmt.Errorf("%s ended with status %d: %s", name, status, cmp.Or(complaint.String(), "it did not say why"))
	}
	text, err := io.ReadAll(io.LimitReader(out, maxOutputBytes+1))
	if len(text) > maxOutputBytes {
		return "", fmt.Errorf("%s printed more than the limit of %d MiB; send its progress to standard error", name, maxOutputBytes>>20)
	}
	return strings.TrimPrefix(string(text), "\ufeff"), err
}
