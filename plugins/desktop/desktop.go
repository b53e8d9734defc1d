// Package desktop shows a VNC server's screen in the Control UI.
//
// It stands between the browser and the server and speaks RFB to both, so that a stored password
// never reaches a browser, and a viewer's input never reaches the desktop, whatever its client sends.
package desktop

import (
	"context"
	"embed"
	"errors"
	"io"
	"io/fs"
	"net"
	"time"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/manifest"
	"github.com/chela/chela/sdk/method"
	"github.com/chela/chela/sdk/view"
)

//go:embed dist
var built embed.FS

// settings is the config's "desktop" section.
type settings struct {
	Host hostSettings `json:"host,omitzero"`
	// Offered is set if either kind of desktop is on.
	Offered bool `json:"offered,omitempty"`
}

// source is a machine that has a desktop. All else in this package is the same for every source.
type source interface {
	// dial connects to its RFB server. Without a password, whoever watches is asked for one.
	dial(ctx context.Context, as sdk.Authority) (conn net.Conn, password string, err error)
}

type desktops struct {
	settings settings
	host     host
	seats    seats
}

// Plugin returns the plugin.
func Plugin() sdk.Plugin {
	d := &desktops{}
	d.host = host{settings: &d.settings.Host, usualPort: 5900, managed: managed{linger: time.Minute}}
	return d.plugin()
}

func (d *desktops) plugin() sdk.Plugin {
	files, _ := fs.Sub(built, "dist")
	return sdk.Plugin{
		ID: "desktop", Version: "1.0.0", Description: "Shows the screens of the host and of cloud workers in the Control UI",
		Permissions: sdk.Permissions{Methods: []string{string(hostcall.OpenWorker), listLabs, listWorkers}},
		Config:      &d.settings,
		Provides: []sdk.Capability{
			method.NewSocket("desktop.observe", method.Admin, d.observe, d.serve),
			method.New("desktop.release", method.Admin, d.release),
			method.New("desktop.sources", method.Admin, d.sources),
			view.Module("main.js", view.Files(files), view.Needs("offered")),
		},
		Close: func(context.Context) error {
			d.seats.releaseAll()
			d.host.managed.stop()
			return nil
		},
	}
}

// sourceName is how a client names a source.
type sourceName struct {
	Kind          string `json:"kind"`
	EnvironmentID string `json:"environmentId,omitempty"`
}

func (d *desktops) find(name sourceName) (source, error) {
	switch {
	case name.Kind == "environment" && name.EnvironmentID != "":
		return worker(name.EnvironmentID), nil
	case name.Kind != "host":
		return nil, errors.New(`name a source, as in {"source": {"kind": "host"}} or {"source": {"kind": "environment", "environmentId": "…"}}`)
	case !d.settings.Host.Enabled:
		return nil, errors.New("the host's desktop is off; turn it on with `chela labs on host-desktop`")
	}
	return &d.host, nil
}

type observeParams struct {
	Source  sourceName `json:"source"`
	Control bool       `json:"control"`
}

type observation struct {
	Transport   string `json:"transport"`
	WSPath      string `json:"wsPath"`
	ExpiresAtMs int64  `json:"expiresAtMs"`
	Control     bool   `json:"control"`
	// Auth says what the client will be asked for, if anything.
	Auth string `json:"auth,omitempty"`
}

// observe connects at once, so that its caller learns what is wrong in words and not from a closed socket.
func (d *desktops) observe(ctx context.Context, call *method.Call, p observeParams) (observation, error) {
	expires := time.Now().Add(manifest.TicketLifetime)
	from, err := d.find(p.Source)
	if err != nil {
		return observation{}, err
	}
	server, err := connect(ctx, from, call.Authority)
	if err != nil {
		return observation{}, err
	}
	if err := d.seats.reserve(call.Ticket, &seat{source: from, server: server, control: p.Control}, time.Until(expires)); err != nil {
		server.Close()
		return observation{}, err
	}
	return observation{Transport: "rfb", WSPath: call.Ticket, ExpiresAtMs: expires.UnixMilli(), Control: p.Control, Auth: server.asks()}, nil
}

type releaseParams struct {
	WSPath string `json:"wsPath"`
}

func (d *desktops) release(_ context.Context, _ *method.Call, p releaseParams) (map[string]bool, error) {
	return map[string]bool{"released": d.seats.release(p.WSPath)}, nil
}

func (d *desktops) serve(ctx context.Context, ticket string, client io.ReadWriter) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s, err := d.seats.claim(ticket, end)
	if err != nil {
		return err
	}
	defer d.seats.leave(ticket)
	gone := errServerGone
	if _, far := s.source.(worker); far {
		gone = errWorkerGone
	}
	// Both goroutines end with the server's connection, or with the client's once this has returned.
	go func() {
		login := time.AfterFunc(loginTimeout, func() { end(errSlowLogin) })
		err := s.server.admit(client)
		if login.Stop(); err != nil {
			end(closing(codeLogin, err))
			return
		}
		// Only now, so that someone who does not know the password cannot unseat the controller.
		d.seats.sitDown(s)
		go func() {
			_, _ = io.Copy(client, s.server)
			end(gone)
		}()
		if s.control {
			_, _ = io.Copy(s.server, client)
			end(gone)
		} else {
			end(closing(codeProtocol, stripInput(s.server, client)))
		}
	}()
	<-ctx.Done()
	return context.Cause(ctx)
}
