// Package slack connects Slack apps to the gateway through Socket Mode. An event is acknowledged only
// after the gateway has stored it, and what was written while the app was away is read from each
// conversation's history. No reply can notify a whole channel. The tokens go only to Slack or the
// configured root, and are in no error and no log line.
package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/plugins/internal/web"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/channel"
)

const (
	defaultAPIRoot = "https://slack.com/api"
	// wantedScopes are those of the manifest in the docs, less those that no method needs.
	wantedScopes = "chat:write im:history im:read im:write mpim:history mpim:read channels:history channels:read " +
		"groups:history groups:read files:read files:write reactions:write users:read"
)

// Plugin provides the channel slack.
func Plugin() sdk.Plugin {
	return timing{quiet: 15 * time.Second, lookup: 2 * time.Second, retry: 10 * time.Second, typing: 10 * time.Second}.plugin()
}

type timing struct {
	// quiet is how long the socket may be silent before a ping, and a ping go unanswered.
	quiet time.Duration
	// lookup bounds a call that holds up an acknowledgement, which Slack wants within three seconds.
	lookup time.Duration
	// retry is the pause after history could not be read.
	retry time.Duration
	// typing is how long a sign of typing outlasts the gateway's last request for it.
	typing time.Duration
}

func (t timing) plugin() sdk.Plugin {
	return sdk.Plugin{
		ID:          "slack",
		Version:     "0.1.0",
		Description: "Slack apps in Socket Mode, in direct messages, channels and threads",
		Permissions: sdk.Permissions{Connect: []int{443}, ConnectConfigured: true},
		Provides:    []sdk.Capability{channel.New("slack", t.open)},
	}
}

// settings is the part of an account's config that the gateway leaves to the plugin.
type settings struct {
	Mode           string  `json:"mode"`
	BotToken       string  `json:"botToken"`
	AppToken       string  `json:"appToken"`
	APIRoot        string  `json:"apiRoot"`
	UnfurlLinks    bool    `json:"unfurlLinks"`
	UnfurlMedia    bool    `json:"unfurlMedia"`
	TypingReaction *string `json:"typingReaction"`
	SlashCommand   struct {
		Name string `json:"name"`
	} `json:"slashCommand"`
	ImplicitMentions struct {
		ReplyToBot          *bool `json:"replyToBot"`
		ThreadParticipation *bool `json:"threadParticipation"`
	} `json:"implicitMentions"`
	ReplyToModeByChatType map[sdk.ConversationKind]string `json:"replyToModeByChatType"`
	// Channels is channels.slack.channels, under the name that the gateway gives every map of rooms.
	Channels map[string]struct {
		ReplyToMode string `json:"replyToMode"`
	} `json:"groups"`
	chat.Options
}

// identity is who the bot token belongs to.
type identity struct {
	User   string `json:"user"`
	UserID string `json:"user_id"`
	BotID  string `json:"bot_id"`
	Team   string `json:"team"`
	TeamID string `json:"team_id"`
}

// bot is one open account.
type bot struct {
	api      *api
	log      hclog.Logger
	timing   timing
	settings settings
	self     identity
	// skew is how far Slack's clock, which stamps the messages, is ahead of ours.
	skew time.Duration
	// status is what the gateway shows while all is well.
	status    string
	directory directory
	state     *state
	typing    typing

	// Once the account is open, only Listen uses the rest.
	socket   *chat.Socket
	position position
	// introduced holds who has had a thread's first message quoted along with their own.
	introduced chat.Cache[introduction, struct{}]
}

func (t timing) open(ctx context.Context, account channel.Account, s settings) (channel.Conn, error) {
	api, err := s.connect()
	if err != nil {
		return nil, sdk.ConfigErrorf("channels.slack: %w", err)
	}
	b := &bot{api: api, log: sdk.HostFrom(ctx).Log().With("account", account.ID), timing: t, settings: s}
	b.directory.api, b.directory.limit = api, t.lookup
	if err := b.signIn(ctx, account); err != nil {
		api.HTTP.CloseIdleConnections()
		// The gateway's back-off knows nothing of Slack's.
		chat.Pause(ctx, refused(err).retryAfter)
		return nil, signInError(err)
	}
	return b, nil
}

func (b *bot) signIn(ctx context.Context, account channel.Account) error {
	answer, err := b.api.exchange(ctx, b.api.botToken, "auth.test", nil, &b.self)
	if err != nil {
		return err
	}
	b.status = fmt.Sprintf("signed in as @%s (%s) in %s", b.self.User, b.self.UserID, b.self.Team)
	if missing := missingScopes(answer.Header.Get("X-OAuth-Scopes")); missing != "" {
		b.directory.hidesGroupDMs = strings.Contains(missing, "mpim:read")
		b.status += "; the app lacks the scopes " + missing
		b.log.Warn("the app lacks scopes; add them under OAuth & Permissions, and install it again", "scopes", missing)
	}
	b.skew = time.Until(answer.Date())
	if b.state, err = loadState(filepath.Join(chat.StateDir(ctx, account.ID, b.self.UserID), "state.json")); err != nil {
		return err
	}
	if b.position, err = b.resume(account.Cursor); err != nil {
		return err
	}
	// What was said before a restore may have been answered after the backup was made.
	if restored := sdk.HostFrom(ctx).RestoredAt(); !restored.IsZero() {
		// The Date header shows only whole seconds, so a smaller skew is none.
		b.position.From = max(b.position.From, stamp(restored.Add(b.skew.Truncate(2*time.Second)).UnixMicro()))
	}
	var connections int
	if b.socket, connections, err = b.dial(ctx); connections > 1 {
		b.log.Warn("the app has other connections, and Slack gives each event to only one; if this lasts, stop the other program or give each its own app", "connections", connections)
	}
	return err
}

func missingScopes(granted string) string {
	if granted == "" {
		return ""
	}
	have := strings.Fields(strings.ReplaceAll(granted, ",", " "))
	return strings.Join(slices.DeleteFunc(strings.Fields(wantedScopes), func(scope string) bool { return slices.Contains(have, scope) }), ", ")
}

// Close takes down the signs of typing, and lets go of the account's connections.
func (b *bot) Close() error {
	b.stopAllTyping()
	b.api.HTTP.CloseIdleConnections()
	return nil
}

// connect checks the settings. Its errors quote no token and no URL.
func (s settings) connect() (*api, error) {
	botToken, appToken := chat.Token(s.BotToken), chat.Token(s.AppToken)
	root, rootOK := web.ParseURL(cmp.Or(s.APIRoot, defaultAPIRoot))
	isToken := func(token, prefix string) bool {
		return strings.HasPrefix(token, prefix) && url.PathEscape(token) == token
	}
	switch {
	case s.Mode != "" && s.Mode != "socket":
		return nil, fmt.Errorf(`mode is %.20q, but only Socket Mode is supported; turn it on in the app's settings, and set mode: "socket" and appToken`, s.Mode)
	case botToken == "":
		return nil, errors.New("there is no bot token; copy it from the app's OAuth & Permissions page, and set botToken or SLACK_BOT_TOKEN")
	case appToken == "":
		return nil, errors.New("there is no app-level token; make one with the scope connections:write on the app's Basic Information page, and set appToken or SLACK_APP_TOKEN")
	case isToken(botToken, "xapp-") && isToken(appToken, "xoxb-"):
		return nil, errors.New("botToken and appToken are the wrong way round")
	case !isToken(botToken, "xoxb-"):
		return nil, errors.New("botToken is not a bot token, which starts with xoxb-; copy it from the app's OAuth & Permissions page")
	case !isToken(appToken, "xapp-"):
		return nil, errors.New("appToken is not an app-level token, which starts with xapp-; copy it from the app's Basic Information page")
	case !rootOK:
		return nil, fmt.Errorf("apiRoot must be the Web API's address, such as %s", defaultAPIRoot)
	}
	client, err := s.Client()
	if err = cmp.Or(err, s.checkReplyModes()); err != nil {
		return nil, err
	}
	return &api{
		REST: chat.REST{HTTP: client, Service: "Slack", Secrets: []string{botToken, appToken}},
		root: root, botToken: botToken, appToken: appToken,
	}, nil
}

func (s settings) checkReplyModes() error {
	modes := map[string]string{}
	for kind, mode := range s.ReplyToModeByChatType {
		modes["replyToModeByChatType."+string(kind)] = mode
	}
	for id, room := range s.Channels {
		modes["channels."+id+".replyToMode"] = room.ReplyToMode
	}
	for key, mode := range modes {
		if !slices.Contains([]string{"", "off", "first", "all", "batched"}, mode) {
			return fmt.Errorf(`%s is %q; use "off" or "all"`, key, mode)
		}
	}
	return nil
}

// threadsReplies reports whether a message outside any thread is answered in a thread of its own.
func (s settings) threadsReplies(c sdk.Conversation) bool {
	return cmp.Or(s.Channels[c.ID].ReplyToMode, s.Channels["channel:"+c.ID].ReplyToMode, s.Channels["*"].ReplyToMode, s.ReplyToModeByChatType[c.Kind], s.ReplyToMode, "off") != "off"
}
