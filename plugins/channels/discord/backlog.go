package discord

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/chela/chela/sdk/channel"
)

const (
	// maxBacklogAge is well within the time for which the gateway knows a repeat.
	maxBacklogAge = 24 * time.Hour
	// overlap allows for events of different channels arriving out of the order of their ids.
	overlap  = 5 * time.Second
	pageSize = 100
)

// backlog is what may have been written while no session was listening.
type backlog struct {
	// guilds have yet to say which of their channels have news.
	guilds   map[snowflake]bool
	channels map[snowflake]*gap
}

// gap is the unread end of a channel's history.
type gap struct {
	channel, guild, after snowflake
	retryAt               time.Time
}

func (l backlog) empty() bool { return len(l.guilds) == 0 && len(l.channels) == 0 }

func (l backlog) add(channel, guild, after snowflake) *gap {
	g := cmp.Or(l.channels[channel], &gap{channel: channel, guild: guild, after: after})
	g.after, l.channels[channel] = min(g.after, after), g
	return g
}

// next returns the gap to read first, or nil. Direct messages go before guilds.
func (l backlog) next() (first *gap) {
	for _, g := range l.channels {
		if first == nil || cmp.Or(g.retryAt.Compare(first.retryAt), cmp.Compare(g.guild, first.guild), cmp.Compare(g.channel, first.channel)) < 0 {
			first = g
		}
	}
	return first
}

type ready struct {
	SessionID string  `json:"session_id"`
	ResumeURL string  `json:"resume_gateway_url"`
	Guilds    []guild `json:"guilds"`
}

// begin takes up a new session, which knows nothing of what the last one missed.
func (b *bot) begin(r ready) error {
	b.session = session{ID: r.SessionID, URL: r.ResumeURL, Intents: b.settings.intents()}
	// What was said before the account's first start was not said to it.
	if b.state.position().Seen == 0 {
		if err := b.state.advance(position{Seen: b.newest}); err != nil {
			return err
		}
	}
	clear(b.backlog.guilds)
	for _, g := range r.Guilds {
		b.backlog.guilds[g.ID] = true
	}
	since := b.missedSince()
	for _, channel := range b.state.dmChannels() {
		b.backlog.add(channel, 0, since)
	}
	return nil
}

func (b *bot) missedSince() snowflake {
	return max(b.restored, moment(b.state.position().Seen.time().Add(-overlap)), moment(b.newest.time().Add(-maxBacklogAge)))
}

// enter takes in a guild's description, which comes with a new session, after an outage, and on joining.
func (b *bot) enter(g guild) {
	if g.Unavailable {
		b.backlog.guilds[g.ID] = true
		return
	}
	delete(b.backlog.guilds, g.ID)
	delete(b.guilds.ownRoles, g.ID)
	joined, _ := time.Parse(time.RFC3339, g.JoinedAt) // Without it, the other limits hold.
	since := max(b.missedSince(), moment(joined))
	for _, r := range slices.Concat(g.Channels, g.Threads) {
		if b.guilds.remember(r); r.LastMessage > since && r.hasHistory() {
			b.backlog.add(r.ID, g.ID, since)
		}
	}
}

// readPage delivers the oldest messages of a gap. An error means that one could not be stored.
func (b *bot) readPage(ctx context.Context, inbox channel.Inbox, g *gap) error {
	history := routeTo("channels/%s/messages", g.channel)
	history.query = url.Values{"after": {g.after.String()}, "limit": {strconv.Itoa(pageSize)}}
	var page []message
	if err := b.api.get(ctx, history, &page); err != nil {
		b.postpone(g, err)
		return nil
	}
	slices.SortFunc(page, func(a, b message) int { return cmp.Compare(a.ID, b.ID) })
	began, members := g.after, map[snowflake]*member{}
	for _, m := range page {
		if m.Guild = g.guild; b.wanted(m) {
			read, err := b.readOld(ctx, m, members)
			if err != nil {
				b.postpone(g, err)
				return nil
			}
			if err := inbox.Deliver(ctx, read); err != nil {
				return err
			}
		}
		g.after = max(g.after, m.ID)
	}
	if len(page) < pageSize || g.after == began {
		delete(b.backlog.channels, g.channel)
	}
	return nil
}

// readOld adds the author's roles, which history lacks and by which the gateway may admit them.
func (b *bot) readOld(ctx context.Context, m message, members map[snowflake]*member) (_ channel.Message, err error) {
	if m.Guild != 0 && m.Webhook == 0 && members[m.Author.ID] == nil {
		if members[m.Author.ID], err = b.guilds.member(ctx, m.Guild, m.Author.ID); err != nil {
			return channel.Message{}, err
		}
	}
	m.Member = members[m.Author.ID]
	return b.read(ctx, m)
}

// postpone leaves a gap for later, so that one channel's trouble holds up no other. A channel that
// is closed to the bot has nothing for it.
func (b *bot) postpone(g *gap, err error) {
	if refused(err).final() {
		b.log.Debug("a channel's history is closed to the bot", "channel", g.channel, "error", err)
		delete(b.backlog.channels, g.channel)
		return
	}
	wait := max(b.timing.retry, refused(err).retryAfter)
	b.log.Warn("a channel's messages could not be read, and will be tried again", "channel", g.channel, "in", wait, "error", err)
	g.retryAt = time.Now().Add(wait)
}
