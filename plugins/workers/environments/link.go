package environments

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/chela/chela/plugins/internal/jobs"
)

const (
	// answerPatience is how long a worker has for a login, or to answer a keepalive.
	answerPatience = 15 * time.Second
	// maxUsers bounds the commands and streams on one worker, and maxSpare its unused connections.
	maxUsers = 64
	maxSpare = 4
)

// permanent is a failure to connect that waiting will not cure.
type permanent struct{ error }

// link is an ssh connection. It serves one command or stream at a time, since sshd allows a
// connection only ten sessions.
type link struct {
	*ssh.Client
	lost  chan struct{}
	files *sftp.Client
}

func (r record) address() string {
	return net.JoinHostPort(r.Machine.Host, strconv.Itoa(cmp.Or(r.Machine.Port, 22)))
}

func (r record) ownKey() ssh.Signer {
	signer, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(r.Seed)) // It takes every Ed25519 key.
	return signer
}

func (s settings) keys() ([]ssh.Signer, error) {
	text, name := []byte(s.KeyRef), "settings.keyRef"
	if path := s.IdentityFile; path != "" {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(os.Getenv("HOME"), rest)
		}
		if info, err := os.Stat(path); err != nil || !filepath.IsAbs(path) || !info.Mode().IsRegular() {
			return nil, fmt.Errorf("settings.identityFile must be the full path of a private key, and %s is not", path)
		}
		var err error
		if text, err = os.ReadFile(path); err != nil {
			return nil, err
		}
		name = path
	} else if s.KeyRef == "" {
		return nil, nil
	}
	signer, err := ssh.ParsePrivateKey([]byte(strings.TrimPrefix(string(text), "\ufeff")))
	if err != nil {
		return nil, fmt.Errorf("%s must be a private key without a passphrase: %w", name, err)
	}
	return []ssh.Signer{signer}, nil
}

func (r record) clientConfig(s settings) (*ssh.ClientConfig, error) {
	if m := r.Machine; m.Host == "" || m.User == "" || m.HostKey == "" {
		return nil, errors.New("the provider must give the machine's host, user and hostKey")
	}
	if r.Seed == nil {
		return nil, errors.New("it has ended")
	}
	want, _, _, _, err := ssh.ParseAuthorizedKey([]byte(r.Machine.HostKey))
	if err != nil {
		return nil, errors.New(`its hostKey must be a public key, as "ssh-ed25519 AAAA…"`)
	}
	keys, err := s.keys()
	config := &ssh.ClientConfig{
		User: r.Machine.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(append(keys, r.ownKey())...)}, HostKeyAlgorithms: []string{want.Type()},
		HostKeyCallback: func(host string, remote net.Addr, got ssh.PublicKey) error {
			if ssh.FixedHostKey(want)(host, remote, got) != nil {
				return r.wrongHostKey("its host key is " + ssh.FingerprintSHA256(got) + ", and hostKey is " + ssh.FingerprintSHA256(want))
			}
			return nil
		},
	}
	if want.Type() == ssh.KeyAlgoRSA {
		config.HostKeyAlgorithms = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	return config, err
}

// wrongHostKey is final, since a worker keeps the hostKey that it was made with.
func (r record) wrongHostKey(how string) error {
	return permanent{fmt.Errorf("%s may be another machine: %s; read the machine's real key from its console, correct hostKey, and create a new worker", r.address(), how)}
}

// dial signs in with the key that the profile has now, so that a key can be replaced.
func (k *keeper) dial(ctx context.Context, w *instance) (*link, error) {
	r := k.read(w)
	s, err := currentSettings(ctx, r.Profile)
	if err != nil {
		return nil, err
	}
	config, err := r.clientConfig(s)
	if err != nil {
		return nil, permanent{err}
	}
	select {
	case w.dialing <- struct{}{}:
		defer func() { <-w.dialing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerPatience, fmt.Errorf("%s did not answer within %s", r.address(), answerPatience))
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.address())
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	inTime := context.AfterFunc(ctx, func() { conn.Close() })
	secured, channels, requests, err := ssh.NewClientConn(conn, r.address(), config)
	var refusal permanent
	var mismatch *ssh.AlgorithmNegotiationError
	switch {
	case !inTime():
		return nil, context.Cause(ctx)
	case errors.As(err, &refusal):
		return nil, refusal
	case errors.As(err, &mismatch) && mismatch.What == "host key":
		return nil, r.wrongHostKey(fmt.Sprintf("its host keys are of the kinds %q, and hostKey is not", mismatch.RequestedAlgorithms))
	case err != nil && strings.Contains(err.Error(), "unable to authenticate"):
		return nil, fmt.Errorf("%s did not let %q in; check the user, and the profile's identityFile or keyRef", r.address(), config.User)
	case err != nil:
		return nil, err
	}
	l := &link{Client: ssh.NewClient(secured, channels, requests), lost: make(chan struct{})}
	// Both end with the connection.
	go func() {
		_ = l.Wait()
		close(l.lost)
	}()
	go l.keepAlive()
	return l, nil
}

func (l *link) keepAlive() {
	for tick := time.Tick(answerPatience); ; {
		select {
		case <-tick:
			l.answers()
		case <-l.lost:
			return
		}
	}
}

// answers closes a connection that does not.
func (l *link) answers() bool {
	defer time.AfterFunc(answerPatience, func() { l.Close() }).Stop()
	_, _, err := l.SendRequest("keepalive@openssh.com", true, nil)
	if err != nil {
		l.Close()
	}
	return err == nil
}

// closeWith ends whatever waits on the connection when ctx ends, unless stop is called first.
func (l *link) closeWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { l.Close() })
}

func (l *link) sftp() (_ *sftp.Client, err error) {
	if l.files == nil {
		if l.files, err = sftp.NewClient(l.Client); err != nil {
			return nil, fmt.Errorf("its ssh server must offer sftp: %w", err)
		}
	}
	return l.files, nil
}

// script runs shell text, and returns the values of the lines "chela:NAME=value" that it ends with.
// The text travels as input, so the login's own shell never reads it.
func (l *link) script(ctx context.Context, text string) (map[string]string, error) {
	defer l.closeWith(ctx)()
	session, err := l.NewSession()
	if err != nil {
		return nil, err
	}
	defer session.Close()
	var output, complaint jobs.Tail
	session.Stdin, session.Stdout, session.Stderr = strings.NewReader("{\n"+text+"\n} </dev/null\n"), &output, &complaint
	if err := session.Run("exec /bin/sh -s"); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, errors.New(cmp.Or(complaint.String(), err.Error()))
	}
	values := map[string]string{}
	for line := range strings.SplitSeq(output.String(), "\n") {
		if rest, ok := strings.CutPrefix(line, "chela:"); ok {
			name, value, _ := strings.Cut(rest, "=")
			values[name] = value
		}
	}
	return values, nil
}

func (w *instance) hangUpLocked() {
	for _, l := range w.spare {
		l.Close()
	}
	w.spare = nil
}

// lease is the use of a worker, which keeps it from being idle.
type lease struct {
	*link
	record
	worker *instance
	// ctx ends with the caller's, or with the worker.
	ctx     context.Context
	release func()
}

// use returns a connection that has just answered, so that a failure here means that nothing ran.
func (k *keeper) use(ctx context.Context, id string) (*lease, error) {
	w, err := k.admit(id)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(w.serving, func() { cancel(context.Cause(w.serving)) })
	l := &lease{record: k.read(w), worker: w, ctx: ctx}
	l.release = func() {
		stop()
		cancel(nil)
		k.dismiss(w, l.link)
	}
	if l.link, err = k.connect(ctx, w); err != nil {
		l.release()
		return nil, fmt.Errorf("cannot reach worker %s, so nothing was done: %w", id, err)
	}
	return l, nil
}

func (k *keeper) admit(id string) (*instance, error) {
	const advice = "so nothing was done; the operator can attach this session to another worker, or detach it, with `chela workers`"
	k.mu.Lock()
	defer k.mu.Unlock()
	w, err := k.findLocked(id)
	switch {
	case err != nil:
		return nil, fmt.Errorf("worker %.80s no longer exists, %s", id, advice)
	case w.State != ready && w.Reason != "":
		return nil, fmt.Errorf("worker %s is %s (%s), %s", id, w.State, w.Reason, advice)
	case w.State != ready:
		return nil, fmt.Errorf("worker %s is %s, %s", id, w.State, advice)
	case w.users == maxUsers:
		return nil, fmt.Errorf("worker %s has reached its limit of %d commands and streams at once; wait for one to end", id, maxUsers)
	case k.life.Err() != nil:
		return nil, k.life.Err()
	}
	w.users++
	w.leases.Add(1)
	k.tasks.Add(1)
	return w, nil
}

func (k *keeper) dismiss(w *instance, l *link) {
	k.mu.Lock()
	defer k.mu.Unlock()
	w.users, w.usedAt = w.users-1, time.Now()
	if l != nil && len(w.spare) < maxSpare && k.life.Err() == nil {
		w.spare = append(w.spare, l)
	} else if l != nil {
		l.Close()
	}
	w.leases.Done()
	k.tasks.Done()
}

func (k *keeper) connect(ctx context.Context, w *instance) (*link, error) {
	k.mu.Lock()
	var l *link
	if n := len(w.spare); n > 0 {
		l, w.spare = w.spare[n-1], w.spare[:n-1]
	}
	k.mu.Unlock()
	if l != nil {
		stop := l.closeWith(ctx)
		if answers := l.answers(); stop() && answers {
			return l, nil
		}
	}
	return k.dial(ctx, w)
}
