// Package matrix connects accounts on Matrix homeservers to the gateway, encrypted rooms included.
// An account's place in the server's stream moves only after the gateway has stored what came before
// it, and gaps in a sync are filled. Nothing is sent in clear to an encrypted room. The password and
// the token are in no error and no log line.
package matrix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/plugins/internal/web"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/channel"
)

// Plugin provides the channel matrix.
func Plugin() sdk.Plugin {
	return sdk.Plugin{
		ID:          "matrix",
		Version:     "0.1.0",
		Description: "Matrix accounts, in direct chats, rooms and threads, with end-to-end encryption",
		Permissions: sdk.Permissions{Connect: []int{443}, ConnectConfigured: true},
		Provides:    []sdk.Capability{channel.New("matrix", open)},
	}
}

// settings is the part of an account's config that the plugin reads.
type settings struct {
	chat.Options
	Homeserver        string   `json:"homeserver"`
	UserID            string   `json:"userId"`
	Password          string   `json:"password"`
	AccessToken       string   `json:"accessToken"`
	DeviceID          string   `json:"deviceId"`
	DeviceName        string   `json:"deviceName"`
	Encryption        *bool    `json:"encryption"`
	AutoJoin          string   `json:"autoJoin"`
	AutoJoinAllowlist []string `json:"autoJoinAllowlist"`
	ThreadReplies     string   `json:"threadReplies"`
	// The gateway enforces these. Here they tell a room from a direct chat, and which to join.
	Groups map[string]struct {
		Enabled *bool `json:"enabled"`
	} `json:"groups"`
	AllowFrom      []any `json:"allowFrom"`
	GroupAllowFrom []any `json:"groupAllowFrom"`
}

// state is what an account keeps between runs.
type state struct {
	// Token and Device are those of the last login by password.
	Token, Device string
	// Since is the place in the server's stream, and Seen each joined room's last event before it.
	Since string
	Seen  map[string]string
	// Aliases maps those in the config to rooms, as last resolved.
	Aliases map[string]string
	// Invites maps a room to who invited the account, and Directs a person to the room shared with them.
	Invites, Directs map[string]string
	// Encrypted rooms stay so, whatever the server says later.
	Encrypted map[string]bool
	// Locked is the events whose keys have not arrived.
	Locked []lockedEvent
}

// account is one open login.
type account struct {
	api
	settings settings
	log      hclog.Logger
	dir      string
	self     string
	// device is nil when encryption is off.
	device *device
	holds  chat.Holds
	// typing holds the rooms in which the account has said that it is.
	typing sync.Map
	// tended and retried are when rooms and locked events were last seen to. Only open and Listen use these.
	tended, retried time.Time
	opened          bool

	// mu is never held across a request.
	mu    sync.Mutex
	state state
	rooms map[string]room
	// changes counts the batches that have changed a room's state.
	changes int
}

func open(ctx context.Context, id channel.Account, s settings) (channel.Conn, error) {
	api, err := s.connect()
	if err != nil {
		return nil, sdk.ConfigErrorf("channels.matrix: %w", err)
	}
	a := &account{
		api: api, settings: s, log: sdk.HostFrom(ctx).Log().With("account", id.ID), rooms: map[string]room{},
		state: state{Seen: map[string]string{}, Aliases: map[string]string{}, Invites: map[string]string{}, Directs: map[string]string{}, Encrypted: map[string]bool{}},
	}
	if err := a.start(ctx, id.ID); err != nil {
		a.HTTP.CloseIdleConnections()
		chat.Pause(ctx, refused(err).retryAfter)
		return nil, err
	}
	return a, nil
}

// Close lets go of the account's connections.
func (a *account) Close() error {
	a.HTTP.CloseIdleConnections()
	return nil
}

func (s settings) connect() (api, error) {
	root, ok := web.ParseURL(s.Homeserver)
	token := chat.Token(s.AccessToken)
	switch {
	case !ok || root.User != nil || root.RawQuery != "" || root.Fragment != "":
		return api{}, errors.New("set homeserver, or MATRIX_HOMESERVER, to the server's address, such as https://matrix.example.org")
	case token == "" && (s.UserID == "" || s.Password == ""):
		return api{}, errors.New("there is no login; set accessToken, or userId and password (MATRIX_ACCESS_TOKEN, MATRIX_USER_ID, MATRIX_PASSWORD)")
	case !slices.Contains([]string{"", "off", "allowlist", "always"}, s.AutoJoin):
		return api{}, fmt.Errorf(`autoJoin is %q; use "off", "allowlist" or "always"`, s.AutoJoin)
	case !slices.Contains([]string{"", "off", "inbound", "always"}, s.ThreadReplies):
		return api{}, fmt.Errorf(`threadReplies is %q; use "off", "inbound" or "always"`, s.ThreadReplies)
	}
	client, err := s.Client()
	return api{
		REST: chat.REST{HTTP: client, Service: "the homeserver", Secrets: []string{token, s.Password}},
		root: strings.TrimRight(root.String(), "/"), token: token,
	}, err
}

// start returns once whatever is written from then on will be delivered.
func (a *account) start(ctx context.Context, id string) error {
	deviceID, err := a.signIn(ctx, id)
	if err != nil {
		return err
	}
	if wanted := a.settings.Encryption; wanted == nil || *wanted {
		a.device, err = a.openDevice(ctx, deviceID)
		switch unfit := errors.Is(err, errUnfitDevice); {
		case unfit && wanted == nil:
			a.log.Warn("encrypted rooms are out of reach", "reason", err)
		case unfit:
			return sdk.ConfigErrorf("channels.matrix: %w", err)
		case err != nil:
			return err
		}
	}
	if a.state.Since == "" && len(a.state.Seen) == 0 {
		if err := a.skipHistory(ctx); err != nil {
			return err
		}
	}
	return a.tend(ctx)
}

type login struct {
	User   string `json:"user_id"`
	Device string `json:"device_id"`
	Token  string `json:"access_token"`
}

func (a *account) whoAmI(ctx context.Context) (who login, err error) {
	err = a.call(ctx, http.MethodGet, path("account", "whoami"), nil, &who)
	a.self = who.User
	return who, err
}

// signIn prefers the token, unless it is not userId's, as one that an account inherits may not be.
func (a *account) signIn(ctx context.Context, id string) (device string, _ error) {
	if a.token == "" {
		return a.signInByPassword(ctx, id)
	}
	who, err := a.whoAmI(ctx)
	if refused(err).status == http.StatusUnauthorized {
		return "", sdk.ConfigErrorf("%w: accessToken is wrong or was signed out; get a new one, or use userId and password", err)
	} else if err != nil {
		return "", err
	}
	if want := strings.TrimSpace(a.settings.UserID); want != "" && !strings.EqualFold(want, who.User) && !strings.EqualFold(want, localpart(who.User)) {
		if a.settings.Password != "" {
			return a.signInByPassword(ctx, id)
		}
		return "", sdk.ConfigErrorf("channels.matrix: accessToken is that of %s, but userId is %s; correct one of them", who.User, want)
	}
	a.dir = chat.StateDir(ctx, id, who.User, who.Device)
	return who.Device, statefile.Load(a.stateFile(), &a.state)
}

// signInByPassword keeps its token and device, since each login costs a device and is rate-limited.
// The state belongs to one address, so that the token goes to no other.
func (a *account) signInByPassword(ctx context.Context, id string) (device string, _ error) {
	a.dir = chat.StateDir(ctx, id, a.root, a.settings.UserID, a.settings.DeviceID)
	if err := statefile.Load(a.stateFile(), &a.state); err != nil {
		return "", err
	}
	if a.useToken(a.state.Token); a.token != "" {
		if _, err := a.whoAmI(ctx); refused(err).status != http.StatusUnauthorized {
			return a.state.Device, err
		}
		// The server may have been set up afresh, so the old place means nothing. Seen prevents repeats.
		a.token, a.state.Since = "", ""
	}
	request := a.settings.passwordAuth(strings.TrimSpace(a.settings.UserID))
	request["initial_device_display_name"] = cmp.Or(a.settings.DeviceName, "Chela")
	if device := cmp.Or(a.settings.DeviceID, a.state.Device); device != "" {
		request["device_id"] = device
	}
	var who login
	err := a.call(ctx, http.MethodPost, path("login"), request, &who)
	if status := refused(err).status; status == http.StatusForbidden || status == http.StatusBadRequest {
		return "", sdk.ConfigErrorf("%w: check userId and password under channels.matrix", err)
	} else if err != nil {
		return "", err
	}
	a.useToken(who.Token)
	a.self = who.User
	return who.Device, a.update(func(s *state) { s.Token, s.Device = who.Token, who.Device })
}

// passwordAuth is nil without a password.
func (s settings) passwordAuth(user string) object {
	if s.Password == "" {
		return nil
	}
	return object{"type": "m.login.password", "identifier": object{"type": "m.id.user", "user": user}, "password": s.Password}
}

func (a *account) stateFile() string { return filepath.Join(a.dir, "account.json") }

// locked reads the state, or changes it in a way that can wait for the next update.
func (a *account) locked(use func(*state)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	use(&a.state)
}

// update changes the state and saves it.
func (a *account) update(change func(*state)) (err error) {
	a.locked(func(s *state) {
		change(s)
		err = statefile.Save(a.stateFile(), s)
	})
	return err
}
