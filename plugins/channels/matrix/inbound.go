package matrix

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/channel"
)

const (
	maxLocked    = 100
	maxLockedAge = 24 * time.Hour
)

// lockedEvent waits for its key.
type lockedEvent struct {
	Room, ID string
	Since    time.Time
}

// awaitKey notes an event that cannot be read yet, in place of the oldest if there are too many.
func (s *state) awaitKey(roomID, eventID string) {
	s.Locked = append(s.Locked[max(0, len(s.Locked)-maxLocked+1):], lockedEvent{roomID, eventID, time.Now()})
}

// receive delivers an event if it holds a message. An error means that it should be tried again.
func (a *account) receive(ctx context.Context, inbox channel.Inbox, roomID string, e event) error {
	err := a.deliver(ctx, inbox, roomID, e)
	if errors.Is(err, errNoKey) {
		a.log.Warn("an encrypted message waits for its key", "room", roomID, "sender", e.Sender, "reason", err)
		a.locked(func(s *state) { s.awaitKey(roomID, e.ID) })
		return nil
	}
	return err
}

// retryLocked tries the waiting events again when keys have come, and otherwise now and then.
func (a *account) retryLocked(ctx context.Context, inbox channel.Inbox, keysCame bool) error {
	if !keysCame && time.Since(a.retried) < tendEvery {
		return nil
	}
	a.retried = time.Now()
	var still []lockedEvent
	for _, locked := range a.state.Locked { // only this goroutine writes it
		e, err := a.fetch(ctx, locked.Room, locked.ID)
		if err == nil {
			err = a.deliver(ctx, inbox, locked.Room, e)
		}
		switch {
		case !errors.Is(err, errNoKey) && err != nil:
			return err
		case err != nil && time.Since(locked.Since) < maxLockedAge:
			still = append(still, locked)
		}
	}
	a.locked(func(s *state) { s.Locked = still })
	return nil
}

// fetch returns an empty event for one that is out of reach.
func (a *account) fetch(ctx context.Context, roomID, id string) (e event, err error) {
	if !strings.HasPrefix(id, "$") {
		return event{}, nil
	}
	if err = a.call(ctx, http.MethodGet, path("rooms", roomID, "event", id), nil, &e); refused(err).final() {
		return event{}, nil
	}
	return e, err
}

// earlier returns the message that another refers to, which is empty if it cannot be read.
func (a *account) earlier(ctx context.Context, roomID, id string) (sender string, _ message, _ error) {
	e, err := a.fetch(ctx, roomID, id)
	if err != nil {
		return "", message{}, err
	}
	opened, err := a.decrypt(ctx, roomID, e)
	if errors.Is(err, errNoKey) || errors.Is(err, errUnreadable) {
		return e.Sender, message{}, nil
	}
	return e.Sender, contentOf[message](opened), err
}

func (a *account) decrypt(ctx context.Context, roomID string, e event) (event, error) {
	switch {
	case e.Type != typeEncrypted:
		return e, nil
	case a.device == nil:
		return event{}, errEncryptionOff
	}
	return a.device.decrypt(ctx, roomID, e)
}

func (a *account) deliver(ctx context.Context, inbox channel.Inbox, roomID string, sealed event) error {
	if sealed.Sender == a.self || sealed.StateKey != nil || !slices.Contains([]string{typeMessage, typeEncrypted, typeReaction}, sealed.Type) {
		return nil
	}
	r, err := a.room(ctx, roomID)
	if err == nil && r.encrypted && sealed.Type == typeMessage {
		// The server could have written it in anyone's name.
		a.log.Warn("skipped a message that came in clear in an encrypted room", "room", roomID, "sender", sealed.Sender)
		return nil
	}
	var e event
	if err == nil {
		e, err = a.decrypt(ctx, roomID, sealed)
	}
	var m channel.Message
	if err == nil {
		m, err = a.read(ctx, r, e)
	}
	if refused(err).final() || errors.Is(err, errUnreadable) {
		a.log.Warn("skipped a message", "room", roomID, "sender", sealed.Sender, "reason", err)
		return nil
	} else if err != nil || m.Text == "" && len(m.Attachments) == 0 {
		return err
	}
	if m.Conversation.Kind == sdk.Direct {
		a.locked(func(s *state) { s.Directs[e.Sender] = roomID })
	}
	return inbox.Deliver(ctx, m)
}

// read returns an empty message for an event that holds none.
func (a *account) read(ctx context.Context, r room, e event) (channel.Message, error) {
	content := contentOf[message](e)
	m := channel.Message{
		ID: e.ID, Conversation: a.conversation(r), MaybeBot: true,
		Sender: sdk.Sender{ID: e.Sender, Username: localpart(e.Sender), Name: r.members[e.Sender].Name},
	}
	switch related := content.Relation; {
	case e.Type == typeReaction:
		author, prompt, err := a.earlier(ctx, r.id, related.Event)
		if author == a.self {
			m.Text, m.Mentioned, m.MaybeBot, m.Conversation.Thread = prompt.Buttons[related.Key], true, false, a.thread(prompt.Relation)
		}
		return m, err
	case e.Type != typeMessage || content.Live != nil || content.NewContent != nil && content.NewContent.Live != nil:
		return m, nil
	case related.Type == "m.replace":
		// Of edits, only the one that finishes a draft is a message.
		author, draft, err := a.earlier(ctx, r.id, related.Event)
		if author != e.Sender || draft.Live == nil || content.NewContent == nil {
			return m, err
		}
		m.ID, content = related.Event, *content.NewContent
		content.Relation = draft.Relation
	}

	text := content.text()
	// Bots speak in notices, which the specification says must not be answered by another.
	m.Sender.Bot = content.Kind == "m.notice"
	m.Mentioned = a.mentioned(r, content, text)
	if m.Text = text; m.Mentioned {
		name := r.members[a.self].Name
		m.Text = chat.WithoutAddress(text, a.self, "@"+localpart(a.self), "@"+name, name)
	}
	if attachment, ok := content.attachment(); ok {
		m.Attachments = []channel.Attachment{attachment}
	}
	m.Conversation.Thread = a.thread(content.Relation)
	if a.settings.ThreadReplies == "always" && m.Conversation.Kind != sdk.Direct && content.Relation.Type == "" {
		m.Conversation.Thread = m.ID
	}
	if related := content.Relation; related.ReplyTo.Event != "" && !related.FallingBack {
		author, quoted, err := a.earlier(ctx, r.id, related.ReplyTo.Event)
		if err != nil {
			return m, err
		}
		m.Mentioned = m.Mentioned || author == a.self
		m.Text = chat.WithQuote(m.Text, cmp.Or(r.members[author].Name, author), author == a.self, quoted.text())
	}
	return m, nil
}

func (a *account) thread(related relation) string {
	if related.Type != "m.thread" || a.settings.ThreadReplies == "off" {
		return ""
	}
	return related.Event
}

// text is what the sender typed.
func (m message) text() string {
	text := m.Body
	if m.Relation.ReplyTo.Event != "" && (strings.HasPrefix(text, "> <@") || strings.HasPrefix(text, "> * <@")) {
		// Older clients begin a reply with a copy of what it answers.
		_, text, _ = strings.Cut(text, "\n\n")
	}
	switch {
	case m.Kind == "m.emote":
		return "* " + text
	case m.Kind == "m.location":
		return "[Location: " + strings.TrimPrefix(m.Place, "geo:") + "]"
	case (m.URL != "" || m.File != nil && m.File.URL != "") && (m.FileName == "" || m.FileName == text):
		return "" // the body is the file's name, and no caption
	}
	return text
}

// mentioned takes the sender's own list, and also "@name" typed by hand. It never counts @room.
func (a *account) mentioned(r room, m message, text string) bool {
	if m.Mentions != nil && slices.Contains(m.Mentions.Users, a.self) {
		return true
	}
	// Clients from before m.mentions link to the person.
	html := m.HTML
	if _, after, ok := strings.Cut(html, "</mx-reply>"); ok {
		html = after
	}
	for _, id := range []string{a.self, url.QueryEscape(a.self)} {
		if m.Mentions == nil && strings.Contains(html, "matrix.to/#/"+id+`"`) {
			return true
		}
	}
	name := r.members[a.self].Name
	return hasName(text, a.self) || hasName(text, "@"+localpart(a.self)) || name != "" && name != "room" && hasName(text, "@"+name)
}

// hasName finds a name that is not part of a longer one, of an email address, or of another server's id.
func hasName(text, name string) bool {
	text, name = strings.ToLower(text), strings.ToLower(name)
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for {
		before, after, ok := strings.Cut(text, name)
		if !ok {
			return false
		}
		last, _ := utf8.DecodeLastRuneInString(before)
		next, _ := utf8.DecodeRuneInString(strings.TrimLeft(after, ".:_-=/+"))
		if !inWord(last) && !inWord(next) {
			return true
		}
		text = after
	}
}

func localpart(user string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(user, "@"), ":")
	return name
}
