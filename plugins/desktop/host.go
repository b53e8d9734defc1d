package desktop

import (
	"bytes"
	"cmp"
	"context"
	"crypto/des"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/chela/chela/sdk"
)

// storageKey is the published key with which vncpasswd obscures its file.
const storageKey = "\x17\x52\x6b\x06\x23\x4e\x58\x07"

type hostSettings struct {
	Enabled      bool   `json:"enabled,omitempty"`
	Port         int    `json:"port,omitempty"`
	PasswordFile string `json:"passwordFile,omitempty"`
	Managed      bool   `json:"managed,omitempty"`
}

// host is the gateway's own machine.
type host struct {
	settings *hostSettings
	// usualPort is tried when the settings name none.
	usualPort int
	managed   managed
}

func (h *host) dial(ctx context.Context, _ sdk.Authority) (net.Conn, string, error) {
	mayManage := h.settings.Managed && h.settings.Port == 0
	if mayManage && h.managed.isRunning() {
		return h.managed.dial(ctx)
	}
	address := net.JoinHostPort("127.0.0.1", strconv.Itoa(cmp.Or(h.settings.Port, h.usualPort)))
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	switch {
	case err == nil:
	case runtime.GOOS == "darwin":
		return nil, "", fmt.Errorf("no VNC server listens on %s; turn on Screen Sharing in System Settings → General → Sharing", address)
	case mayManage:
		return h.managed.dial(ctx)
	default:
		return nil, "", fmt.Errorf("no VNC server listens on %s; start one and set desktop.host.port, or remove that key and set desktop.host.managed to true", address)
	}
	password, err := readPassword(h.settings.PasswordFile)
	if err != nil {
		conn.Close()
		return nil, "", fmt.Errorf("desktop.host.passwordFile: %w", err)
	}
	return conn, password, nil
}

// readPassword takes a line of text, or the file that vncpasswd writes.
func readPassword(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	// Without O_NONBLOCK, opening a pipe would wait for ever.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, 1024))
	if err != nil {
		return "", err
	}
	text := strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
	switch {
	case text != "" && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl):
		return text, nil
	case text != "" && (len(data) == des.BlockSize || len(data) == 2*des.BlockSize):
		passwordCipher(storageKey).Decrypt(data, data)
		return string(bytes.TrimRight(data[:des.BlockSize], "\x00")), nil
	}
	return "", fmt.Errorf("%s must hold the password as one line of UTF-8 text, or be a file that vncpasswd wrote", path)
}
