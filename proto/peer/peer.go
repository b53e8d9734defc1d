// Package peer identifies the process at the other end of a Unix socket. A private folder keeps
// other users away from a plugin's socket, but not other plugins, so both ends check the peer.
package peer

import (
	"errors"
	"fmt"
	"net"
)

// PID returns the id of the process that connected to, or listens on, conn's other end.
func PID(conn net.Conn) (int, error) {
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return 0, fmt.Errorf("%s is not a Unix socket", conn.RemoteAddr())
	}
	raw, err := unixConn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var pid int
	var readErr error
	err = raw.Control(func(fd uintptr) { pid, readErr = socketPeer(int(fd)) })
	return pid, errors.Join(err, readErr)
}
