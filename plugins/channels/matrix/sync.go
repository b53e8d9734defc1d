package matrix

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/channel"
)

const (
	pollTime = 30 * time.Second
	// minEmptyPoll paces a server that answers a long poll at once.
	minEmptyPoll = 100 * time.Millisecond
	// firstSyncLimit allows for an account that is in many rooms.
	firstSyncLimit = 5 * time.Minute
	pageSize       = 100
	maxBackfill    = 2000
	// maxAge is for how long the gateway can tell a repeat.
	maxAge     = 7 * 24 * time.Hour
	maxInvites = 200

	nothing     = `{"not_types":["*"]}`
	filterStart = `{"presence":` + nothing + `,"account_data":` + nothing + `,"room":{"ephemeral":` + nothing + `,"account_data":` + nothing
	firstFilter = filterStart + `,"timeline":{"limit":1},"state":{"lazy_load_members":true}}}`
	syncFilter  = filterStart + `,"timeline":{"limit":50}}}`
)

type batch struct {
	Next  string `json:"next_batch"`
	Rooms struct {
		Join map[string]struct {
			State    events   `json:"state"`
			Timeline timeline `json:"timeline"`
		} `json:"join"`
		Invite map[string]struct {
			State events `json:"invite_state"`
		} `json:"invite"`
		Leave map[string]struct{} `json:"leave"`
	} `json:"rooms"`
	ToDevice events `json:"to_device"`
	Devices  struct {
		Changed []string `json:"changed"`
		Left    []string `json:"left"`
	} `json:"device_lists"`
	KeyCounts    map[string]int `json:"device_one_time_keys_count"`
	FallbackKeys []string       `json:"device_unused_fallback_key_types"`
}

type timeline struct {
	Events []event `json:"events"`
	// Limited means that events before these were left out, and Previous is where they end.
	Limited  bool   `json:"limited"`
	Previous string `json:"prev_batch"`
}

// skipHistory finds the present, for an account that runs for the first time.
func (a *account) skipHistory(ctx context.Context) error {
	var b batch
	if err := a.callWithin(ctx, firstSyncLimit, http.MethodGet, path("sync")+"?filter="+url.QueryEscape(firstFilter), nil, &b); err != nil {
		return err
	}
	if err := a.absorb(ctx, b); err != nil {
		return err
	}
	return a.update(func(s *state) { s.advance(b) })
}

// Listen syncs until ctx ends or a request fails, when the gateway opens the account again.
func (a *account) Listen(ctx context.Context, inbox channel.Inbox) error {
	inbox.Status(true, "signed in as "+a.self)
	for {
		if err := a.sync(ctx, inbox); err != nil {
			if wait := refused(err).retryAfter; wait > 0 {
				inbox.Status(false, err.Error())
				chat.Pause(ctx, wait)
			}
			return err
		}
	}
}

func (a *account) sync(ctx context.Context, inbox channel.Inbox) error {
	since, began := a.state.Since, time.Now() // only this goroutine writes it
	query := url.Values{"filter": {syncFilter}, "timeout": {strconv.FormatInt(pollTime.Milliseconds(), 10)}}
	if since != "" {
		query.Set("since", since)
	}
	var b batch
	if err := a.callWithin(ctx, pollTime+chat.CallLimit, http.MethodGet, path("sync")+"?"+query.Encode(), nil, &b); err != nil {
		return err
	}
	if err := a.absorb(ctx, b); err != nil {
		return err
	}
	if time.Since(a.tended) > tendEvery {
		if err := a.tend(ctx); err != nil {
			return err
		}
	}
	if err := a.retryLocked(ctx, inbox, len(b.ToDevice.Events) > 0); err != nil {
		return err
	}
	changed := len(b.ToDevice.Events)+len(b.Rooms.Invite)+len(b.Rooms.Leave) > 0
	for _, id := range slices.Sorted(maps.Keys(b.Rooms.Join)) {
		news, err := a.news(ctx, id, b.Rooms.Join[id].Timeline)
		if err != nil {
			return err
		}
		for _, e := range news {
			if err := a.receive(ctx, inbox, id, e); err != nil {
				return err
			}
		}
		changed = changed || len(b.Rooms.Join[id].Timeline.Events) > 0
	}
	if changed {
		return a.update(func(s *state) { s.advance(b) })
	}
	a.locked(func(s *state) { s.advance(b) })
	if b.Next == since {
		chat.Pause(ctx, minEmptyPoll-time.Since(began))
	}
	return nil
}

func (s *state) advance(b batch) {
	s.Since = b.Next
	for id, joined := range b.Rooms.Join {
		if events := joined.Timeline.Events; len(events) > 0 {
			s.Seen[id] = events[len(events)-1].ID
		}
	}
}

// absorb takes from a batch all but the messages.
func (a *account) absorb(ctx context.Context, b batch) error {
	a.locked(func(s *state) {
		for id := range b.Rooms.Leave {
			delete(a.rooms, id)
			delete(s.Seen, id)
			delete(s.Invites, id)
		}
		for id, invited := range b.Rooms.Invite {
			for _, e := range invited.State.Events {
				if a.isOwnMembership(e) && (len(s.Invites) < maxInvites || a.accepts(s, id, e.Sender)) {
					a.log.Info("invited to a room; channels.matrix.autoJoin decides whether to join", "room", id, "by", e.Sender)
					s.Invites[id], a.tended = e.Sender, time.Time{}
				}
			}
		}
		for id, joined := range b.Rooms.Join {
			renamed := slices.ContainsFunc(joined.Timeline.Events, func(e event) bool { return e.Type == "m.room.canonical_alias" })
			if _, known := s.Seen[id]; !known || renamed {
				a.tended = time.Time{} // an alias in the config may be this room's
			}
			delete(s.Invites, id)
			a.applyState(id, slices.Concat(joined.State.Events, joined.Timeline.Events))
		}
	})
	if a.device == nil {
		return nil
	}
	return a.device.absorb(ctx, b)
}

func (a *account) isOwnMembership(e event) bool {
	return e.Type == typeMember && e.StateKey != nil && *e.StateKey == a.self
}

// news returns a room's events since the last one seen, oldest first, and fetches those that the
// sync left out. In a room that is new to the account, they begin when it was invited or else joined.
func (a *account) news(ctx context.Context, id string, t timeline) ([]event, error) {
	var seen string
	a.locked(func(s *state) { seen = s.Seen[id] })
	isOld := func(e event) bool {
		arrival := a.isOwnMembership(e) && e.Unsigned.Previous.Membership != "join" && e.Unsigned.Previous.Membership != "invite"
		return e.ID == seen || arrival
	}
	news, taken := []event{}, map[string]bool{}
	page, from := slices.Clone(t.Events), t.Previous
	slices.Reverse(page)
	for more := t.Limited || seen == "" && len(page) > 0; ; more = len(page) > 0 {
		before := len(news)
		for _, e := range page {
			if isOld(e) {
				more = false
				break
			}
			if !taken[e.ID] { // pages can overlap
				news, taken[e.ID] = append(news, e), true
			}
		}
		if !more || from == "" || len(news) == before && before > 0 {
			break
		}
		if len(news) >= maxBackfill {
			a.log.Warn("a room has had too many events to catch up on; older ones are skipped", "room", id, "taken", len(news))
			break
		}
		var answer struct {
			Events []event `json:"chunk"`
			End    string  `json:"end"`
		}
		query := url.Values{"dir": {"b"}, "from": {from}, "limit": {strconv.Itoa(pageSize)}}
		if err := a.call(ctx, http.MethodGet, path("rooms", id, "messages")+"?"+query.Encode(), nil, &answer); refused(err).final() {
			a.log.Warn("a room's missed events cannot be read", "room", id, "error", err)
		} else if err != nil {
			return nil, err
		}
		page, from = answer.Events, answer.End
	}
	slices.Reverse(news)
	// What was said before a restore may have been answered after the backup was made.
	restored := sdk.HostFrom(ctx).RestoredAt()
	return slices.DeleteFunc(news, func(e event) bool {
		at := time.UnixMilli(e.Time)
		return time.Since(at) > maxAge || at.Before(restored)
	}), nil
}
