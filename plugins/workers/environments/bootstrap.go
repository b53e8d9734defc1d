package environments

import (
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/chela/chela/plugins/internal/jobs"
)

//go:embed *.sh
var scripts embed.FS

const (
	defaultBootSeconds = 180
	setupPatience      = 30 * time.Minute
	desktopPatience    = 25 * time.Second
)

// scriptWith returns one of the scripts, after the variables that it takes as names and values.
func scriptWith(file string, variables ...string) string {
	var text strings.Builder
	for i := 0; i < len(variables); i += 2 {
		fmt.Fprintf(&text, "%s=%s\n", variables[i], jobs.Quote(variables[i+1]))
	}
	body, _ := scripts.ReadFile(file) // It is embedded.
	return text.String() + string(body)
}

// desktop is a worker's VNC server: the machine's own at Port, or else one that is started on it.
type desktop struct {
	Port    uint16 `json:"port,omitempty"`
	Session string `json:"session,omitempty"`
	// Dir holds the socket and the cookie of the one that was started, as Display.
	Dir     string `json:"dir,omitempty"`
	Display string `json:"display,omitempty"`
}

// env lets commands open windows there.
func (d *desktop) env() []string {
	if d == nil || d.Dir == "" {
		return nil
	}
	return []string{"DISPLAY=:" + d.Display, "XAUTHORITY=" + d.Dir + "/xauthority"}
}

func (k *keeper) bootstrap(ctx context.Context, w *instance, s settings) error {
	l, err := k.awaitBoot(ctx, w, time.Duration(cmp.Or(s.BootSeconds, defaultBootSeconds))*time.Second)
	if err != nil {
		return fmt.Errorf("cannot reach it: %w", err)
	}
	defer l.Close()
	settingUp, cancel := context.WithTimeoutCause(ctx, setupPatience, fmt.Errorf("its setup did not end within %s", setupPatience))
	defer cancel()
	defer l.closeWith(settingUp)()
	if _, err := l.sftp(); err != nil {
		return err
	}
	found, err := l.script(settingUp, scriptWith("prepare.sh", "id", w.ID, "dir", s.Workdir, "setup", s.Setup, "system", jobs.SystemPath))
	if err != nil {
		return err
	}
	if !path.IsAbs(found["dir"]) || !path.IsAbs(found["private"]) {
		return errors.New("its login did not run /bin/sh; it must be an ordinary shell account")
	}
	err = k.update(ctx, w, func(r *record) { r.Dir, r.Private, r.Sealed = found["dir"], found["private"], found["sealed"] == "yes" })
	if err != nil || !s.Desktop {
		return err
	}
	_, err = k.startDesktop(ctx, w, l)
	return err
}

func (k *keeper) awaitBoot(ctx context.Context, w *instance, patience time.Duration) (*link, error) {
	for deadline := time.Now().Add(patience); ; {
		l, err := k.dial(ctx, w)
		if err == nil || errors.As(err, new(permanent)) || k.read(w).Machine.Running || time.Now().After(deadline) {
			return l, err
		}
		k.mu.Lock()
		if ctx.Err() == nil {
			w.Reason = "waiting for ssh: " + err.Error()
		}
		k.mu.Unlock()
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// startDesktop returns the worker's desktop, which it starts if need be, as after a reboot.
func (k *keeper) startDesktop(ctx context.Context, w *instance, l *link) (desktop, error) {
	w.starting.Lock()
	defer w.starting.Unlock()
	r := k.read(w)
	d := *r.Desktop
	if d.Port != 0 {
		return d, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, desktopPatience, errors.New("it did not start in time"))
	defer cancel()
	// One entry, for any host and any display, in the notation of printf.
	authority := `\377\377\0\0\0\0\0\022MIT-MAGIC-COOKIE-1\0\020` + rand.Text()[:16]
	found, err := l.script(ctx, scriptWith("desktop.sh", "action", "start", "private", r.Private, "dir", r.Dir, "session", d.Session, "authority", authority))
	if err != nil {
		return d, fmt.Errorf("cannot start its desktop: %w", err)
	}
	if d.Dir, d.Display = found["dir"], found["display"]; d == *r.Desktop {
		return d, nil
	}
	return d, k.update(ctx, w, func(r *record) { r.Desktop = &d })
}

// tidy removes what was put on a machine that may outlive its worker, but for the working folder.
// A machine that cannot be reached is removed all the same.
func (k *keeper) tidy(ctx context.Context, w *instance) {
	r := k.read(w)
	if r.Private == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	l, err := k.connect(ctx, w)
	if err == nil {
		defer l.Close()
		_, err = l.script(ctx, scriptWith("desktop.sh", "action", "stop", "private", r.Private)+`rm -rf -- "$private"`)
	}
	if err != nil {
		k.host.Log().Warn("cannot tidy a worker before its end", "worker", r.ID, "error", err)
	}
}
