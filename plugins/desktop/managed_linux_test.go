package desktop

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/sdk/plugintest"
)

func managedRig(t *testing.T, port int) (*rig, *desktops) {
	d := &desktops{}
	d.host = host{settings: &d.settings.Host, usualPort: closedPort(t), managed: managed{linger: time.Millisecond}}
	return &rig{t: t, Host: plugintest.Start(t, d.plugin(), plugintest.Config(settings{Host: hostSettings{Enabled: true, Managed: true, Port: port}}))}, d
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for poll, timeout := time.Tick(5*time.Millisecond), time.After(time.Minute); !holds(); {
		select {
		case <-poll:
		case <-timeout:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// The X and VNC server is real. A script stands in for XFCE.
func TestAManagedDesktopLastsAsLongAsItIsWatched(t *testing.T) {
	for _, program := range []string{"Xtigervnc", "dbus-run-session", "xev", "xdpyinfo"} {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "" {
			t.Fatal(err)
		} else if err != nil {
			t.Skip(err)
		}
	}
	dir := t.TempDir()
	script := "#!/bin/sh\ncd " + dir + "\nXAUTHORITY=none xdpyinfo >/dev/null 2>&1 && exit\nxdpyinfo >new && mv new screen && exec xev\n"
	if err := os.WriteFile(filepath.Join(dir, "startxfce4"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	r, d := managedRig(t, 0)
	for range 2 {
		ctx, leave := context.WithCancel(t.Context())
		r.open(ctx, true, "", append(openClient[:6:6], "<\x05\xa0\x03\x84")...)
		await(t, "the session, and only it, has reached the display", func() bool {
			screen, _ := os.ReadFile(filepath.Join(dir, "screen"))
			return strings.Contains(string(screen), "1440x900")
		})
		os.Remove(filepath.Join(dir, "screen"))
		d.host.managed.mu.Lock()
		secrets := d.host.managed.current.dir
		d.host.managed.mu.Unlock()
		leave()
		await(t, "the desktop has stopped", func() bool {
			_, err := os.Stat(secrets)
			return err != nil
		})
	}
}

func TestManagedYieldsToAPortAndNamesWhatIsMissing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	r, _ := managedRig(t, closedPort(t))
	_, err := r.observe(false)
	wantError(t, err, "no VNC server listens")
	r, _ = managedRig(t, 0)
	_, err = r.observe(false)
	wantError(t, err, "install tigervnc-standalone-server")
}
