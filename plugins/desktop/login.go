package desktop

import (
	"context"
	"crypto/cipher"
	"crypto/des"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/sdk"
)

// This file is the handshake of RFC 6143, and Apple's security type.

const (
	// connectTimeout is long enough for a managed desktop to start.
	connectTimeout = 30 * time.Second
	// loginTimeout is long enough for a person to type a password.
	loginTimeout = 2 * time.Minute
	version38    = "RFB 003.008\n"

	securityNone = 1
	securityVNC  = 2
	securityARD  = 30
)

// wire reads and writes until something fails, and then keeps that error and reads zeros.
type wire struct {
	io.ReadWriter
	err error
}

func (w *wire) read(n int) []byte {
	data := make([]byte, n)
	if w.err == nil {
		_, w.err = io.ReadFull(w, data)
	}
	return data
}

func (w *wire) readUint32() uint32 { return binary.BigEndian.Uint32(w.read(4)) }

func (w *wire) write(data ...byte) {
	if w.err == nil {
		_, w.err = w.Write(data)
	}
}

// pass moves n bytes to another wire, unless they cannot be read.
func (w *wire) pass(to *wire, n int) []byte {
	data := w.read(n)
	if w.err == nil {
		to.write(data...)
	}
	return data
}

func (w *wire) readReason() string {
	return strings.TrimRight(string(w.read(int(min(w.readUint32(), 200)))), "\x00")
}

// server is a connection to an RFB server that has got as far as it can without a client.
type server struct {
	net.Conn
	// minor is 3, 7 or 8, of the protocol's version 3.
	minor int
	// security is what the client has yet to pass. It is securityNone once nothing is left.
	security byte
}

func (s *server) asks() string {
	return map[byte]string{securityVNC: "vnc-password", securityARD: "ard-account"}[s.security]
}

func connect(ctx context.Context, from source, as sdk.Authority) (*server, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, password, err := from.dial(ctx, as)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	s, w := &server{Conn: conn}, &wire{ReadWriter: conn}
	err = s.negotiate(w, password)
	if !keep() {
		err = errors.New("the VNC server did not answer in time; check desktop.host.port, or a worker's desktopPort")
	} else if err == nil && w.err != nil {
		err = fmt.Errorf("the VNC server broke off: %w", w.err)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return s, nil
}

// negotiate leaves a failure to read or write in w.
func (s *server) negotiate(w *wire, password string) error {
	var major, minor int
	if _, err := fmt.Sscanf(string(w.read(len(version38))), "RFB %d.%d\n", &major, &minor); err != nil || major < 3 {
		return errors.New("what listens there is not a VNC server; check desktop.host.port, or a worker's desktopPort")
	}
	// Apple's server says 3.889, and RealVNC's 4 or 5.
	if s.minor = 3; major > 3 || minor >= 8 {
		s.minor = 8
	} else if minor == 7 {
		s.minor = 7
	}
	w.write(fmt.Appendf(nil, "RFB 003.%03d\n", s.minor)...)
	var offered []byte
	if s.minor > 3 {
		offered = w.read(int(w.read(1)[0]))
	} else if only := w.read(4)[3]; only != 0 {
		offered = []byte{only}
	}
	if w.err != nil {
		return nil
	}
	if len(offered) == 0 {
		return fmt.Errorf("the VNC server refused the connection: %s", w.readReason())
	}
	// A Mac offers both. Its VNC password opens only the login screen, so an account is better where someone will be asked.
	wanted := []byte{securityNone, securityARD, securityVNC}
	if password != "" {
		wanted = []byte{securityNone, securityVNC, securityARD}
	}
	i := slices.IndexFunc(wanted, func(kind byte) bool { return slices.Contains(offered, kind) })
	if i < 0 {
		return fmt.Errorf("the VNC server offers only the security types %v, and Chela has no VeNCrypt; let it take a VNC password, as with -SecurityTypes VncAuth", offered)
	}
	if s.security = wanted[i]; s.minor > 3 {
		w.write(s.security)
	}
	switch {
	case s.security == securityVNC && password != "":
		response, key := w.read(2*des.BlockSize), passwordCipher(password)
		key.Encrypt(response, response)
		key.Encrypt(response[des.BlockSize:], response[des.BlockSize:])
		w.write(response...)
		if s.security = securityNone; s.refusal(w) != "" {
			return errors.New("the VNC server refused the password; check desktop.host.passwordFile")
		}
	case s.security == securityNone && s.minor == 8:
		if reason := s.refusal(w); reason != "" {
			return fmt.Errorf("the VNC server refused the connection: %s", reason)
		}
	}
	return nil
}

// refusal reads the SecurityResult, and returns "" unless it is a failure.
func (s *server) refusal(w *wire) (reason string) {
	if w.readUint32() == 0 {
		return ""
	}
	if s.minor == 8 {
		reason = w.readReason()
	}
	if reason == "" {
		return "the password is wrong"
	}
	return reason
}

// passwordCipher makes VNC's key: the password's first eight bytes, each with its bits reversed.
func passwordCipher(password string) cipher.Block {
	key := make([]byte, des.BlockSize)
	for i := range copy(key, password) {
		key[i] = bits.Reverse8(key[i])
	}
	block, _ := des.NewCipher(key) // It fails only for a key of another size.
	return block
}

// admit takes a client through the handshake. What is left of the login is passed between the two
// by its exact lengths, so a typed password stays in the browser and nothing else gets through with it.
func (s *server) admit(conn io.ReadWriter) error {
	client, server := &wire{ReadWriter: conn}, &wire{ReadWriter: s}
	client.write([]byte(version38)...)
	if string(client.read(len(version38))) != version38 {
		return closing(codeProtocol, errors.New("the client must speak RFB 3.8"))
	}
	if client.write(1, s.security); client.read(1)[0] != s.security {
		return closing(codeProtocol, errors.New("the client chose a security type that was not offered"))
	}
	answer := 0
	switch s.security {
	case securityVNC:
		answer = len(server.pass(client, 2*des.BlockSize))
	case securityARD:
		// A generator and a key length, then a prime and a public key. The answer is 128 bytes of credentials and a public key.
		keyLength := int(binary.BigEndian.Uint16(server.pass(client, 4)[2:]))
		server.pass(client, 2*keyLength)
		answer = 128 + keyLength
	}
	if answer > 0 && server.err == nil {
		if client.pass(server, answer); client.err != nil {
			return client.err
		}
		if reason := s.refusal(server); reason != "" {
			client.write(append(binary.BigEndian.AppendUint32([]byte{0, 0, 0, 1}, uint32(len(reason))), reason...)...)
			return errors.New(reason)
		}
	}
	if server.err != nil {
		return errServerGone
	}
	client.write(0, 0, 0, 0)
	if client.read(1); client.err != nil {
		return client.err
	}
	// The client's own wish is dropped, since not sharing would disconnect everyone else.
	if server.write(1); server.err != nil {
		return errServerGone
	}
	return nil
}
