package environments

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/chela/chela/sdk/executor"
)

// doorPatience is how long a door waits for the plugin that it was opened for.
const doorPatience = 30 * time.Second

// Open connects to the service first, so that its caller learns what is wrong in words.
func (k *keeper) Open(ctx context.Context, req *executor.OpenRequest) (door executor.Door, err error) {
	// The stream outlives the call, unless the call is given up.
	life, end := context.WithCancel(k.life)
	defer context.AfterFunc(ctx, end)()
	l, err := k.use(life, req.Worker)
	if err != nil {
		end()
		return door, err
	}
	stop := l.closeWith(l.ctx)
	finish := func() {
		stop()
		l.release()
		end()
	}
	var stream io.ReadWriteCloser
	switch req.Service {
	case "sftp":
		stream, err = l.openSubsystem("sftp")
	case "desktop":
		stream, door.Password, err = k.openDesktop(l)
		k.tasks.Go(func() {
			defer end()
			awaitDesktopsOff(l.ctx)
		})
	default:
		err = fmt.Errorf("a worker has no service %.40q", req.Service)
	}
	if err != nil {
		finish()
		return door, err
	}
	listener, err := listen()
	if err != nil {
		stream.Close()
		finish()
		return door, err
	}
	door.Socket, door.Ticket = listener.Addr().String(), rand.Text()
	go func() { // The keeper waits for it, through the lease.
		defer finish()
		defer stream.Close()
		if client := accept(l.ctx, listener, door.Ticket); client != nil {
			join(l.ctx, client, stream)
		}
	}()
	return door, nil
}

// awaitDesktopsOff returns once ctx has ended, or cloudWorkers.desktop is not known to be on.
func awaitDesktopsOff(ctx context.Context) {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			if all, err := readWorkers(ctx); err != nil || !all.Desktop {
				return
			}
		}
	}
}

func (l *lease) openSubsystem(name string) (io.ReadWriteCloser, error) {
	session, err := l.NewSession()
	if err == nil {
		// These fail only on a session that has started.
		input, _ := session.StdinPipe()
		output, _ := session.StdoutPipe()
		if err = session.RequestSubsystem(name); err == nil {
			return struct {
				io.Reader
				io.Writer
				io.Closer
			}{output, input, session}, nil
		}
		session.Close()
	}
	return nil, fmt.Errorf("cannot open %s on worker %s: %w", name, l.ID, err)
}

// openDesktop reaches the VNC server from inside the worker, so it needs no open port.
func (k *keeper) openDesktop(l *lease) (_ io.ReadWriteCloser, password string, _ error) {
	if l.Desktop == nil {
		return nil, "", fmt.Errorf("worker %s was made without a desktop; set settings.desktop in its profile, and create another", l.ID)
	}
	s, err := currentSettings(l.ctx, l.Profile)
	if err != nil {
		return nil, "", err
	}
	d, err := k.startDesktop(l.ctx, l.worker, l.link)
	if err != nil {
		return nil, "", fmt.Errorf("worker %s: %w", l.ID, err)
	}
	network, address := "unix", d.Dir+"/rfb"
	if d.Port != 0 {
		network, address = "tcp", fmt.Sprint("127.0.0.1:", d.Port)
	}
	conn, err := l.Dial(network, address)
	if err != nil {
		return nil, "", fmt.Errorf("cannot reach the VNC server at %s on worker %s; it must be running, and sshd must allow forwarding: %w", address, l.ID, err)
	}
	return conn, s.DesktopPassword, nil
}

// listen uses a folder of its own, since the data folder's path can be too long for a socket.
func listen() (*net.UnixListener, error) {
	dir, err := os.MkdirTemp("", "chela-door")
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "s")})
	if err != nil {
		os.Remove(dir)
	}
	return listener, err
}

// accept returns the first client that has the ticket, or nil, and removes the socket.
func accept(ctx context.Context, listener *net.UnixListener, ticket string) net.Conn {
	defer os.RemoveAll(filepath.Dir(listener.Addr().String()))
	defer listener.Close()
	ctx, cancel := context.WithTimeout(ctx, doorPatience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		client, err := listener.Accept()
		if err != nil {
			return nil
		}
		inTime := context.AfterFunc(ctx, func() { client.Close() })
		shown := make([]byte, len(ticket))
		_, _ = io.ReadFull(client, shown) // What is missing does not match.
		if inTime() && subtle.ConstantTimeCompare(shown, []byte(ticket)) == 1 {
			return client
		}
		client.Close()
	}
}

// join copies both ways until either side or ctx ends.
func join(ctx context.Context, client net.Conn, stream io.ReadWriter) {
	defer client.Close()
	ended := make(chan struct{}, 2)
	// The other one ends when both sides have been closed.
	pass := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		ended <- struct{}{}
	}
	go pass(client, stream)
	go pass(stream, client)
	select {
	case <-ended:
	case <-ctx.Done():
	}
}
