package peer_test

import (
	"net"
	"os"
	"testing"

	"github.com/chela/chela/proto/peer"
)

func TestPID(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := net.Listen("unix", "socket")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dialled, err := net.Dial("unix", "socket")
	if err != nil {
		t.Fatal(err)
	}
	defer dialled.Close()
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	for _, conn := range []net.Conn{dialled, accepted} {
		if pid, err := peer.PID(conn); err != nil || pid != os.Getpid() {
			t.Errorf("PID = %d, %v; want %d", pid, err, os.Getpid())
		}
	}
}

func TestPIDNeedsAUnixSocket(t *testing.T) {
	conn, _ := net.Pipe()
	if pid, err := peer.PID(conn); err == nil {
		t.Errorf("PID = %d", pid)
	}
}
