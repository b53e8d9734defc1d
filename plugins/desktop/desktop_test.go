package desktop

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/chela/chela/sdk/method"
	"github.com/chela/chela/sdk/plugintest"
)

const (
	key     = "\x04\x01\x00\x00\x00\x00\x00a"
	request = "\x03\x00\x00\x00\x00\x00\x00\x10\x00\x10"
	ok      = "\x00\x00\x00\x00"
	// challenge and response are VNC authentication with the password "secret", as OpenSSL computes it.
	challenge   = "0123456789abcdef"
	responseHex = "752440ee2bfcc2a0d9013fd20371e23b"
)

// converse plays one side of a script, whose lines are "<" and bytes to read, or ">" and bytes to write.
func converse(peer io.ReadWriter, script ...string) error {
	w := &wire{ReadWriter: peer}
	for _, line := range script {
		if line[0] == '>' {
			w.write([]byte(line[1:])...)
		} else if got := string(w.read(len(line) - 1)); w.err == nil && got != line[1:] {
			return fmt.Errorf("got %q, want %q", got, line[1:])
		}
	}
	return w.err
}

var (
	openServer = []string{">" + version38, "<" + version38, ">\x01\x01", "<\x01", ">" + ok, "<\x01", ">init"}
	// openClient asks not to share the desktop.
	openClient = []string{"<" + version38, ">" + version38, "<\x01\x01", ">\x01", "<" + ok, ">\x00", "<init"}
)

type rig struct {
	*plugintest.Host
	t *testing.T
	// received has what each connection sent after the script, once it has closed.
	received chan string
}

// newRig starts the plugin in front of a server that plays a script on each connection.
func newRig(t *testing.T, passwordFile string, script ...string) *rig {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, received: make(chan string, 64)}
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() {
				defer conn.Close()
				if err := converse(conn, script...); err != nil {
					r.received <- err.Error()
					return
				}
				rest, _ := io.ReadAll(conn)
				r.received <- string(rest)
			})
		}
	})
	h := hostSettings{Enabled: true, Port: listener.Addr().(*net.TCPAddr).Port}
	if passwordFile != "" {
		h.PasswordFile = filepath.Join(t.TempDir(), "password")
		if err := os.WriteFile(h.PasswordFile, []byte(passwordFile), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r.Host = plugintest.Start(t, Plugin(), plugintest.Config(settings{Host: h}))
	return r
}

func (r *rig) observe(control bool) (o observation, err error) {
	err = r.CallMethod(r.t.Context(), "desktop.observe", observeParams{sourceName{Kind: "host"}, control}, &o)
	return o, err
}

func (r *rig) open(ctx context.Context, control bool, auth string, script ...string) io.ReadWriter {
	r.t.Helper()
	o, err := r.observe(control)
	if err != nil || o.Auth != auth {
		r.t.Fatalf("got %+v, %v", o, err)
	}
	socket, err := r.OpenSocket(ctx, "desktop.observe", o.WSPath)
	if err == nil {
		err = converse(socket, script...)
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return socket
}

// closedPort is held for the test, so that nothing else can listen on it.
func closedPort(t *testing.T) int {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { syscall.Close(socket) })
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	address, _ := syscall.Getsockname(socket)
	return address.(*syscall.SockaddrInet4).Port
}

func wantClosed(t *testing.T, socket io.Reader, code int, reason string) {
	t.Helper()
	_, err := io.Copy(io.Discard, socket)
	if closed, _ := errors.AsType[method.Closed](err); closed.Code != code || !strings.Contains(closed.Reason, reason) {
		t.Errorf("got %v, want %d with %q", err, code, reason)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestView(t *testing.T) {
	plugintest.TestView(t, plugintest.Start(t, Plugin()), "main.css")
}

func TestAViewerIsCutOffAtWhatIsNotUnderstood(t *testing.T) {
	r := newRig(t, "", openServer...)
	viewer := r.open(t.Context(), false, "", append(openClient, ">"+key[:3], ">"+key[3:]+request+"\x63"+key)...)
	wantClosed(t, viewer, codeProtocol, "message 99")
	if got := <-r.received; got != request {
		t.Errorf("the server got %q", got)
	}
}

func TestANewControllerUnseatsOnlyTheOld(t *testing.T) {
	r := newRig(t, "", append(openServer, "<"+key, ">typed")...)
	typing := append(openClient, ">"+key, "<typed")
	viewer := r.open(t.Context(), false, "", openClient...)
	first := r.open(t.Context(), true, "", typing...)
	r.open(t.Context(), true, "", typing...)
	wantClosed(t, first, codeControlTaken, "control-taken")
	_, _ = viewer.Write([]byte{99})
	wantClosed(t, viewer, codeProtocol, "not understood")
}

func TestSeatsAreLimitedAndCanBeReleased(t *testing.T) {
	r := newRig(t, "", openServer...)
	var last observation
	for range maxSeats {
		last, _ = r.observe(false)
	}
	_, err := r.observe(false)
	wantError(t, err, "limit of 8 viewers")
	for _, want := range []bool{true, false} {
		var result struct{ Released bool }
		if err := r.CallMethod(t.Context(), "desktop.release", releaseParams{last.WSPath}, &result); err != nil || result.Released != want {
			t.Errorf("got %v, %v", result, err)
		}
	}
	socket, _ := r.OpenSocket(t.Context(), "desktop.observe", last.WSPath)
	wantClosed(t, socket, codeEnded, "released")
	r.open(t.Context(), false, "", openClient...)
}

func TestAStoredPasswordNeverReachesTheClient(t *testing.T) {
	response, _ := hex.DecodeString(responseHex)
	stored, _ := hex.DecodeString("2e2dbf576eb06c9e")
	for _, file := range []string{"secret", "\ufeffsecret\r\n", string(stored)} {
		for _, greeting := range [][]string{
			{">RFB 003.889\n", "<" + version38, ">\x02\x1e\x02", "<\x02"},
			{">RFB 003.003\n", "<RFB 003.003\n", ">\x00\x00\x00\x02"},
		} {
			r := newRig(t, file, append(greeting, ">"+challenge, "<"+string(response), ">"+ok, "<\x01", ">init")...)
			r.open(t.Context(), false, "", openClient...)
		}
	}
}

func TestAnAppleLoginIsPassedOnByItsLengths(t *testing.T) {
	offer, answer := "\x00\x02\x00\x04primpubl", strings.Repeat("c", 128)+"mine"
	r := newRig(t, "", ">RFB 003.889\n", "<"+version38, ">\x03\x21\x02\x1e", "<\x1e", ">"+offer, "<"+answer, ">"+ok, "<\x01", ">init")
	viewer := r.open(t.Context(), false, "ard-account", "<"+version38, ">"+version38, "<\x01\x1e", ">\x1e", "<"+offer, ">"+answer+"\x01"+key+request+"\x63", "<"+ok)
	wantClosed(t, viewer, codeProtocol, "not understood")
	if got := <-r.received; got != request {
		t.Errorf("the server got %q", got)
	}
}

func TestProblemsAreToldInWords(t *testing.T) {
	hello := []string{">" + version38, "<" + version38}
	for _, c := range []struct {
		want, passwordFile string
		script             []string
	}{
		{"not a VNC server", "", []string{">HTTP/1.1 400 Bad Request"}},
		{"no VeNCrypt", "", append(hello, ">\x01\x13")},
		{"refused the connection: busy", "", append(hello, ">\x00\x00\x00\x00\x04busy")},
		{"refused the password", "wrong", append(hello, ">\x01\x02", "<\x02", ">"+challenge+"\x00\x00\x00\x01"+ok)},
		{"one line of UTF-8", "\r\n", hello},
	} {
		_, err := newRig(t, c.passwordFile, c.script...).observe(false)
		wantError(t, err, c.want)
	}
	off := plugintest.Start(t, Plugin(), plugintest.Config(settings{Host: hostSettings{Port: closedPort(t)}}))
	for params, want := range map[string]string{`{}`: "name a source", `{"source": {"kind": "host"}}`: "is off", `{"source": {"kind": "environment"}}`: "name a source"} {
		wantError(t, off.CallMethod(t.Context(), "desktop.observe", params, nil), want)
	}
}

type duplex struct {
	io.Reader
	io.Writer
}

func stripped(sent string) (string, error) {
	var passed bytes.Buffer
	err := stripInput(&passed, duplex{strings.NewReader(sent), io.Discard})
	return passed.String(), err
}

func TestEveryKindOfInputIsStripped(t *testing.T) {
	format := "\x00" + strings.Repeat("f", 19)
	for sent, want := range map[string]string{
		key: "", "\x05\x01\x00\x01\x00\x01": "", "\x06\x00\x00\x00\x00\x00\x00\x08" + key: "", "\x06\x00\x00\x00\xff\xff\xff\xf8" + key: "",
		"\x96" + strings.Repeat("c", 9): "", "\xf8\x00\x00\x00\x00\x00\x00\x00\x08" + key: "", "\xfa\x00\x01\x02": "",
		"\xfb\x00\x00\x10\x00\x10\x01\x00" + key + key: "", "\xff\x00\x00\x01\x00\x00\x00a\x00\x00\x00\x1e": "",
		format: format,
		"\x02\x00\x00\x03\xff\xff\xfe\xc4\x00\x00\x00\x07\xc0\xa1\xe5\xce": "\x02\x00\x00\x01\x00\x00\x00\x07",
	} {
		if got, err := stripped(sent + request); got != want+request || !errors.Is(err, io.EOF) {
			t.Errorf("%q: got %q, %v", sent, got, err)
		}
	}
	for sent, want := range map[string]string{"\xff\x01": "QEMU message 1", "\x06\x00\x00\x00\x80\x00\x00\x00": "limit of 1 MiB", "\x00": "EOF"} {
		got, err := stripped(sent + request)
		if wantError(t, err, want); got != "" {
			t.Errorf("%q: got %q", sent, got)
		}
	}
}

// FuzzStripInput reads what is passed on as a server would.
func FuzzStripInput(f *testing.F) {
	f.Add(key + request + "\x02\x00\x00\x01\x00\x00\x00\x07" + request[:5])
	f.Fuzz(func(t *testing.T, sent string) {
		for passed, _ := stripped(sent); passed != ""; {
			length := map[byte]int{setPixelFormat: 20, framebufferUpdateRequest: 10}[passed[0]]
			if passed[0] == setEncodings {
				length = 4 + 4*(int(passed[2])<<8|int(passed[3]))
			}
			if length == 0 || length > len(passed) {
				t.Fatalf("%q let through %q", sent, passed)
			}
			passed = passed[length:]
		}
	})
}
