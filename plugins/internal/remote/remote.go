// Package remote holds what plugins share of cloud workers: profiles' settings, and streams.
// The ssh connections and their keys stay with the plugin that keeps the workers, which ends a
// stream when its worker ends.
package remote

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/executor"
	"github.com/chela/chela/sdk/hostcall"
)

// Open connects to a service on a worker, and returns the password that it takes, if any.
func Open(ctx context.Context, as sdk.Authority, worker, service string) (_ net.Conn, password string, _ error) {
	door, err := hostcall.OpenWorker.Call(ctx, as, executor.OpenRequest{Worker: worker, Service: service})
	if err != nil {
		return nil, "", err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", door.Socket)
	if err == nil {
		if _, err = io.WriteString(conn, door.Ticket); err != nil {
			conn.Close()
		}
	}
	if err != nil {
		return nil, "", fmt.Errorf("cannot reach worker %s: %w", worker, err)
	}
	return conn, door.Password, nil
}
