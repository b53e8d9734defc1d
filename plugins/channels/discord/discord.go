// Package discord connects bots to the gateway through Discord's WebSocket and REST APIs. What is
// written while a bot is away reaches it by resuming its session or, once that has lapsed, from the
// channels' history. No reply notifies anyone, and the token is in no error and no log line.
package discord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/plugins/internal/web"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/channel"
)

const (
	version        = "0.1.0"
	defaultAPIRoot = "https://discord.com/api/v10"
	tokenAdvice    = "copy it from the Bot page of the application in Discord's Developer Portal"
)

// Plugin provides the channel discord.
func Plugin() sdk.Plugin {
	return timing{identify: 5 * time.Second, retry: 15 * time.Second}.plugin()
}

// timing says how far apart new sessions must be, and when history that could not be read is tried again.
type timing struct{ identify, retry time.Duration }

func (t timing) plugin() sdk.Plugin {
	return sdk.Plugin{
		ID:          "discord",
		Version:     version,
		Description: "Discord bots, in direct messages, servers and threads",
		Permissions: sdk.Permissions{Connect: []int{443}, ConnectConfigured: true},
		Provides:    []sdk.Capability{channel.New("discord", t.open)},
	}
}

// settings is the part of an account's config that the gateway leaves to the plugin.
type settings struct {
	Token          string `json:"token"`
	APIRoot        string `json:"apiRoot"`
	SuppressEmbeds *bool  `json:"suppressEmbeds"`
	Intents        struct {
		MessageContent *bool `json:"messageContent"`
	} `json:"intents"`
	chat.Options
}

// bot is one open account.
type bot struct {
	api      *api
	log      hclog.Logger
	timing   timing
	settings settings
	self     user
	state    *state
	// restored is the moment before which history is not read.
	restored snowflake

	// Only open and then Listen use the rest.
	link       *link
	session    session
	identified time.Time
	// newest is the latest moment that the session has told of.
	newest  snowflake
	backlog backlog
	guilds  guilds
}

// open returns once Discord has accepted the session, since a first direct message that is written
// before then cannot be found afterwards.
func (t timing) open(ctx context.Context, account channel.Account, s settings) (channel.Conn, error) {
	api, err := s.connect()
	if err != nil {
		return nil, sdk.ConfigErrorf("channels.discord: %w", err)
	}
	b := &bot{
		api: api, log: sdk.HostFrom(ctx).Log().With("account", account.ID), timing: t, settings: s,
		backlog: backlog{guilds: map[snowflake]bool{}, channels: map[snowflake]*gap{}},
		guilds:  guilds{api: api, ownRoles: map[snowflake]snowflake{}},
	}
	if err := b.signIn(ctx, account); err != nil {
		api.HTTP.CloseIdleConnections()
		return nil, cmp.Or(incurable(err), err)
	}
	return b, nil
}

func (b *bot) signIn(ctx context.Context, account channel.Account) error {
	err := b.api.get(ctx, routeTo("users/@me"), &b.self)
	if refused(err).status == http.StatusNotFound {
		return sdk.ConfigErrorf("%w: apiRoot or DISCORD_API_URL must end in the API's version, as in %s", err, defaultAPIRoot)
	} else if err != nil {
		return err
	}
	dir := chat.StateDir(ctx, account.ID, b.api.root.String(), b.self.ID.String())
	if b.state, err = loadState(filepath.Join(dir, "state.json"), account.Cursor); err != nil {
		return err
	}
	// What was said before a restore may have been answered after the backup was made.
	if b.restored = moment(sdk.HostFrom(ctx).RestoredAt()); b.state.position().Seen < b.restored {
		if err := b.state.advance(position{Seen: b.restored}); err != nil {
			return err
		}
	}
	// A session keeps the intents with which it began.
	if saved := b.state.position().Session; saved.Intents == b.settings.intents() {
		b.session = saved
	}
	b.link, err = b.connect(ctx)
	return err
}

// Close lets go of the account's connections. The session stays, for the next start to resume.
func (b *bot) Close() error {
	b.link.close()
	b.state.close()
	b.api.HTTP.CloseIdleConnections()
	return nil
}

func (s settings) connect() (*api, error) {
	token := strings.TrimPrefix(chat.Token(s.Token), "Bot ")
	root, rootOK := web.ParseURL(cmp.Or(s.APIRoot, defaultAPIRoot))
	switch {
	case token == "":
		return nil, errors.New("there is no bot token; " + tokenAdvice + ", and set token or DISCORD_BOT_TOKEN")
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("token is not a bot token; " + tokenAdvice)
	case !rootOK:
		return nil, fmt.Errorf("apiRoot or DISCORD_API_URL must be a URL such as %s", defaultAPIRoot)
	}
	client, err := s.Client()
	if err != nil {
		return nil, err
	}
	return &api{REST: chat.REST{HTTP: client, Service: "Discord", Secrets: []string{token}}, root: root, token: token}, nil
}

func (s settings) intents() int {
	const guilds, guildMessages, directMessages, messageContent = 1 << 0, 1 << 9, 1 << 12, 1 << 15
	if wanted := s.Intents.MessageContent; wanted != nil && !*wanted {
		return guilds | guildMessages | directMessages
	}
	return guilds | guildMessages | directMessages | messageContent
}

// incurable explains a failure that only the operator can cure, and is nil for one that may pass.
func incurable(err error) error {
	switch code := closeCode(err); {
	case code == closeBadToken, refused(err).status == http.StatusUnauthorized:
		return sdk.ConfigErrorf("%w: the bot token is wrong or was reset; %s", err, tokenAdvice)
	case code == closeDisallowedIntents:
		return sdk.ConfigErrorf("%w: turn on Message Content Intent on the Bot page in Discord's Developer Portal and restart the gateway, "+
			"or set channels.discord.intents.messageContent to false", err)
	case code == closeShardingRequired:
		return sdk.ConfigErrorf("%w: the bot is in more servers than one connection may serve; use a bot that is in fewer than 2,500", err)
	case code >= closeInvalidShard && code <= closeInvalidIntents:
		return sdk.ConfigErrorf("%w: Discord no longer accepts the way in which this version connects; update Chela", err)
	}
	return nil
}
