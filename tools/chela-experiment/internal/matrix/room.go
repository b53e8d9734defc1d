package matrix

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

// ErrAliasTaken means that another room has the alias.
var ErrAliasTaken = errors.New("the room's alias is taken")

func roomPath(room string, rest ...string) string {
	return "/rooms/" + url.PathEscape(room) + "/" + strings.Join(rest, "/")
}

// Alias returns the full form of an alias on the session's server.
func (s Session) Alias(name string) string {
	_, server, _ := strings.Cut(s.UserID, ":")
	return "#" + name + ":" + server
}

// CreateRoom makes a room that only those invited can join, and returns its id.
func (s Session) CreateRoom(ctx context.Context, alias, topic string) (string, error) {
	var created struct {
		Room string `json:"room_id"`
	}
	err := s.call(ctx, http.MethodPost, "/createRoom", object{
		"preset": "private_chat", "room_alias_name": alias, "name": alias, "topic": fmt.Sprintf("%.500s", topic), "creation_content": object{"m.federate": false},
	}, &created)
	if refused(err).Code == "M_ROOM_IN_USE" {
		return "", ErrAliasTaken
	}
	return created.Room, err
}

// Admit invites another account to a room, and has it join.
func (s Session) Admit(ctx context.Context, room string, guest Session) error {
	if err := s.call(ctx, http.MethodPost, roomPath(room, "invite"), object{"user_id": guest.UserID}, nil); err != nil {
		return err
	}
	return guest.call(ctx, http.MethodPost, roomPath(room, "join"), object{}, nil)
}

// Say posts plain text that also mentions these accounts.
func (s Session) Say(ctx context.Context, room, text string, mentions []string) error {
	content := object{"msgtype": "m.text", "body": text}
	if len(mentions) > 0 {
		content["m.mentions"] = object{"user_ids": mentions}
	}
	return s.call(ctx, http.MethodPut, roomPath(room, "send", "m.room.message", rand.Text()), content, nil)
}

type event struct {
	ID      string `json:"event_id"`
	Type    string
	Sender  string
	Time    int64 `json:"origin_server_ts"`
	Content json.RawMessage
}

type content struct {
	Body string
	// Live marks a draft, which edits turn into the message.
	Live     *struct{} `json:"org.matrix.msc4357.live"`
	New      *content  `json:"m.new_content"`
	Relation struct {
		Type  string `json:"rel_type"`
		Event string `json:"event_id"`
	} `json:"m.relates_to"`
}

// Follower reads a room's messages, each once and in order.
type Follower struct {
	session     Session
	room, since string
	seen        map[string]bool
	drafts      map[string]bool
}

// Follow starts from the room's beginning. The session must have joined it.
func (s Session) Follow(room string) *Follower {
	return &Follower{session: s, room: room, seen: map[string]bool{}, drafts: map[string]bool{}}
}

// Next returns the messages that are new, waiting for some for up to a time. After an error it can be called again.
func (f *Follower) Next(ctx context.Context, wait time.Duration) ([]experiment.Message, error) {
	nothing := object{"not_types": []string{"*"}}
	filter, err := json.Marshal(object{"presence": nothing, "account_data": nothing, "room": object{
		"rooms": []string{f.room}, "ephemeral": nothing, "account_data": nothing, "state": object{"lazy_load_members": true}, "timeline": object{"limit": 100},
	}})
	if err != nil {
		return nil, err
	}
	query := url.Values{"filter": {string(filter)}, "timeout": {strconv.FormatInt(wait.Milliseconds(), 10)}}
	if f.since != "" {
		query.Set("since", f.since)
	}
	var batch struct {
		Next  string `json:"next_batch"`
		Rooms struct {
			Join map[string]struct {
				Timeline struct {
					Events   []event
					Limited  bool
					Previous string `json:"prev_batch"`
				}
			}
		}
	}
	if err := f.session.call(ctx, http.MethodGet, "/sync?"+query.Encode(), nil, &batch); err != nil {
		return nil, err
	}
	timeline := batch.Rooms.Join[f.room].Timeline
	if timeline.Limited {
		missed, err := f.before(ctx, timeline.Previous)
		if err != nil {
			return nil, err
		}
		timeline.Events = append(missed, timeline.Events...)
	}
	f.since = batch.Next
	var messages []experiment.Message
	for _, e := range timeline.Events {
		if body := f.read(e); body != "" {
			messages = append(messages, experiment.Message{Sender: e.Sender, Body: body, Timestamp: e.Time})
		}
	}
	return messages, nil
}

// before returns, oldest first, the events that a sync left out.
func (f *Follower) before(ctx context.Context, from string) (missed []event, _ error) {
	for from != "" {
		var page struct {
			Chunk []event
			End   string
		}
		query := url.Values{"dir": {"b"}, "from": {from}, "limit": {"100"}}
		if err := f.session.call(ctx, http.MethodGet, roomPath(f.room, "messages")+"?"+query.Encode(), nil, &page); err != nil {
			return nil, err
		}
		missed = append(missed, page.Chunk...)
		if len(page.Chunk) == 0 || page.End == from || slices.ContainsFunc(page.Chunk, func(e event) bool { return f.seen[e.ID] }) {
			break
		}
		from = page.End
	}
	slices.Reverse(missed)
	return missed, nil
}

// read returns nothing for a repeat, a draft, or an edit other than the one that finishes a draft.
func (f *Follower) read(e event) string {
	repeat := f.seen[e.ID]
	f.seen[e.ID] = true
	var c content
	switch {
	case repeat || e.Type != "m.room.message" || json.Unmarshal(e.Content, &c) != nil:
	case c.Relation.Type != "m.replace" && c.Live != nil:
		f.drafts[e.ID] = true
	case c.Relation.Type != "m.replace":
		return c.Body
	case c.New != nil && c.New.Live == nil && f.drafts[c.Relation.Event]:
		delete(f.drafts, c.Relation.Event)
		return c.New.Body
	}
	return ""
}
