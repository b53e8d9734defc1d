package matrix

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/internal/homeserver"
)

const (
	// SecretVariable and TokenVariable hold what another server wants before it makes an account.
	SecretVariable = "MATRIX_REGISTRATION_SECRET"
	TokenVariable  = "MATRIX_REGISTRATION_TOKEN"

	api       = "/_matrix/client/v3"
	callLimit = time.Minute
	attempts  = 8
	// maxPause is the longest that a rate limit is waited for. Synapse's on logins can ask for minutes.
	maxPause = 15 * time.Second
)

type object = map[string]any

// Server is a homeserver that has answered.
type Server struct {
	URL string
	// secret lets it make accounts, and may be empty. Passwords follow from key.
	secret, key []byte
}

// Connect reaches the server at an address, or the managed one if that is empty.
func (m Managed) Connect(ctx context.Context, address string) (*Server, error) {
	managed := m.find()
	address = strings.TrimRight(strings.TrimSpace(address), "/")
	if managed.Running && (address == managed.URL || address == "http://localhost:"+strconv.Itoa(managed.Port)) {
		address = ""
	}
	if address != "" {
		return m.connectOther(ctx, address)
	}
	if !managed.Running {
		return nil, experiment.Unavailable.Errorf("the homeserver is not running; start it with `chela experiment matrix start`, or name another with --homeserver")
	}
	if err := probe(ctx, managed.URL); err != nil {
		return nil, experiment.Unavailable.Errorf("the homeserver does not answer: %w; run `chela experiment matrix stop`, and start it again", err)
	}
	secret, err := homeserver.Secret(string(m))
	return &Server{URL: managed.URL, secret: secret, key: secret}, err
}

// CheckAddress refuses what cannot be the address of a homeserver.
func CheckAddress(address string) error {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil || strings.ContainsAny(address, "?#$'") {
		return experiment.Invalid.Errorf("--homeserver takes an address such as https://matrix.example.org, with no login or query in it")
	}
	return nil
}

func (m Managed) connectOther(ctx context.Context, address string) (*Server, error) {
	if err := CheckAddress(address); err != nil {
		return nil, err
	}
	if err := probe(ctx, address); err != nil {
		return nil, experiment.Unavailable.Errorf("no homeserver answers at %s: %w; start it, or correct --homeserver", address, err)
	}
	secret := []byte(strings.TrimSpace(os.Getenv(SecretVariable)))
	if len(secret) > 0 {
		return &Server{URL: address, secret: secret, key: secret}, nil
	}
	key, err := m.ownKey()
	return &Server{URL: address, key: derive(key, address)}, err
}

// ownKey is made once, since the accounts whose passwords follow from it last.
func (m Managed) ownKey() ([]byte, error) {
	path := filepath.Join(string(m), "passwords.key")
	if key, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	// A link fails if another run has made the key meanwhile.
	if err := cmp.Or(os.MkdirAll(string(m), 0o700), os.WriteFile(draft, []byte(rand.Text()), 0o600), os.Link(draft, path)); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path)
}

func derive(key []byte, what string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(what))
	return mac.Sum(nil)
}

// Session is an account, signed in on a device of its own.
type Session struct {
	homeserver.Client
	Password string `json:"-"`
}

// SignIn makes the account if it does not exist.
func (s *Server) SignIn(ctx context.Context, name string) (Session, error) {
	variable := experiment.Variable(name, "MATRIX_PASSWORD")
	session := Session{homeserver.Client{URL: s.URL}, cmp.Or(os.Getenv(variable), hex.EncodeToString(derive(s.key, "password of "+name)[:16]))}
	login := func() error {
		return session.call(ctx, http.MethodPost, "/login", object{
			"type": "m.login.password", "identifier": object{"type": "m.id.user", "user": name}, "password": session.Password,
			"initial_device_display_name": "Chela experiment",
		}, &session.Client)
	}
	err := login()
	if refused(err).Status == http.StatusForbidden {
		err = retry(ctx, func(ctx context.Context) error { return s.register(ctx, name, &session) })
		// Another run may have made it meanwhile.
		if err != nil && login() == nil {
			err = nil
		}
	}
	switch status := refused(err).Status; {
	case refused(err).Code == "M_USER_IN_USE":
		return session, experiment.Conflict.Errorf("%s has an account named %s, with another password; put that in %s", s.URL, name, variable)
	case status == http.StatusTooManyRequests:
		return session, experiment.Unavailable.Errorf("%s limits sign-ins, and a run needs one for each agent; try again in %ds, or raise its limits (rc_login and rc_registration on Synapse)",
			s.URL, refused(err).RetryAfterMS/1000+1)
	case status >= 400 && status < 500:
		return session, experiment.Unavailable.Errorf("%s will not make the account %s: %w; set %s or %s, or make the account and put its password in %s",
			s.URL, name, err, SecretVariable, TokenVariable, variable)
	case err != nil:
		return session, experiment.Unavailable.Errorf("cannot sign in to %s as %s: %w", s.URL, name, err)
	}
	return session, nil
}

func (s *Server) register(ctx context.Context, name string, session *Session) (err error) {
	if len(s.secret) > 0 {
		session.Client, err = homeserver.RegisterWith(ctx, s.URL, s.secret, homeserver.Account{Name: name, Password: session.Password})
		return err
	}
	stages := []object{{"type": "m.login.dummy"}}
	if token := os.Getenv(TokenVariable); token != "" {
		stages = []object{{"type": "m.login.registration_token", "token": token}, stages[0]}
	}
	request := object{"username": name, "password": session.Password}
	for i := 0; ; i++ {
		err := session.Call(ctx, http.MethodPost, api+"/register", request, &session.Client)
		var challenge struct{ Session string }
		if refusal := refused(err); refusal.Status != http.StatusUnauthorized || i == len(stages) || json.Unmarshal(refusal.Body, &challenge) != nil {
			return err
		}
		stages[i]["session"], request["auth"] = challenge.Session, stages[i]
	}
}

// SignOut leaves a room, if one is named, and ends the session.
func (s Session) SignOut(ctx context.Context, room string) error {
	var left error
	if room != "" {
		left = s.call(ctx, http.MethodPost, roomPath(room, "leave"), object{}, nil)
	}
	return errors.Join(left, s.call(ctx, http.MethodPost, "/logout", object{}, nil))
}

func (s Session) call(ctx context.Context, method, path string, body, result any) error {
	return retry(ctx, func(ctx context.Context) error { return s.Call(ctx, method, api+path, body, result) })
}

// retry outwaits rate limits, and the 500 with which Dendrite now and then answers when another
// client cancels a request.
func retry(ctx context.Context, try func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		bounded, cancel := context.WithTimeout(ctx, callLimit)
		err := try(bounded)
		cancel()
		refusal := refused(err)
		pause := time.Duration(max(refusal.RetryAfterMS, 20<<attempt)) * time.Millisecond
		if attempt == attempts || pause > maxPause || refusal.Status != http.StatusTooManyRequests && refusal.Status < 500 {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

// refused is empty for any other error.
func refused(err error) homeserver.Refusal {
	if refusal, ok := errors.AsType[*homeserver.Refusal](err); ok {
		return *refusal
	}
	return homeserver.Refusal{}
}
