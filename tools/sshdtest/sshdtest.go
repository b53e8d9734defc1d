// Package sshdtest runs the system's OpenSSH server for a test, on loopback, with keys, a config
// and a home folder of its own. It lets in the user who runs the test, who need not be root.
package sshdtest

import (
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
)

// Marker is a variable that only the server's sessions have, set to its port.
const Marker = "SSHDTEST_PORT"

// Server is a running sshd.
type Server struct {
	Port       int
	User, Home string
	// HostKey is the server's public key, and IdentityFile a private key that it accepts.
	HostKey, IdentityFile string
	// AuthorizedKeys is read at each login.
	AuthorizedKeys string

	mu    sync.Mutex
	down  bool
	conns map[*net.TCPConn]bool
}

// Start runs a server until the test ends. Without sshd the test is skipped, or under CI fails.
func Start(t testing.TB) *Server {
	t.Helper()
	found, _ := exec.LookPath("sshd")
	program := cmp.Or(found, "/usr/sbin/sshd")
	if _, err := os.Stat(program); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	if os.Geteuid() == 0 {
		// As root, Debian's sshd needs this empty folder, which only its service would otherwise make.
		_ = os.MkdirAll("/run/sshd", 0o755)
	}
	me, err := user.Current()
	must(err)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(err)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(err)
	at := func(name string) string { return filepath.Join(dir, name) }
	s := &Server{
		Port: listener.Addr().(*net.TCPAddr).Port, User: me.Username, Home: at("home"),
		HostKey: NewKey(t, at("host_key")), IdentityFile: at("identity"), AuthorizedKeys: at("authorized_keys"), conns: map[*net.TCPConn]bool{},
	}
	must(os.Mkdir(s.Home, 0o700))
	must(os.WriteFile(s.AuthorizedKeys, []byte(NewKey(t, s.IdentityFile)+"\n"), 0o600))
	must(os.WriteFile(at("config"), fmt.Appendf(nil, `HostKey %q
AuthorizedKeysFile %q
SetEnv "HOME=%s" %s=%d
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitRootLogin prohibit-password
PermitUserRC no
Subsystem sftp internal-sftp
`, at("host_key"), s.AuthorizedKeys, s.Home, Marker, s.Port), 0o600))

	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			serving.Go(func() { s.serve(conn, exec.Command(program, "-i", "-f", at("config"), "-E", at("log"))) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		s.SetDown(true)
		serving.Wait()
		if log, _ := os.ReadFile(at("log")); t.Failed() {
			t.Logf("sshd's log:\n%s", log)
		}
	})
	return s
}

// serve hands the socket to sshd as inetd would, so that no port is chosen twice.
func (s *Server) serve(conn *net.TCPConn, sshd *exec.Cmd) {
	defer conn.Close()
	socket, err := conn.File()
	if err != nil {
		return
	}
	defer socket.Close()
	s.mu.Lock()
	down := s.down
	s.conns[conn] = true
	s.mu.Unlock()
	if !down {
		sshd.Stdin, sshd.Stdout, sshd.SysProcAttr = socket, socket, &syscall.SysProcAttr{Setsid: true}
		_ = sshd.Run() // It ends with an error whenever the client just hangs up.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, conn)
}

// SetDown cuts every connection and hangs up on new ones, until it is called with false.
func (s *Server) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down = down; down {
		for conn := range s.conns {
			_, _ = conn.CloseWrite(), conn.CloseRead()
		}
	}
}

// NewKey saves a new private key, and returns its public key as a line for authorized_keys.
func NewKey(t testing.TB, path string) string {
	t.Helper()
	_, key, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(key)
	block, _ := ssh.MarshalPrivateKey(key, "")
	if err := os.WriteFile(path, pem.EncodeToMemory(block), 0o600); err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
}
