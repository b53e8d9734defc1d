package discord

import (
	"fmt"
	"slices"
	"sync"

	"github.com/chela/chela/plugins/internal/statefile"
)

// maxDMs bounds the direct conversations whose history a new session reads, at a call each.
const maxDMs = 200

// session is what it takes to resume. Seq is that of the last event that was handled.
type session struct {
	ID      string `json:"id"`
	URL     string `json:"url"`
	Intents int    `json:"intents"`
	Seq     int64  `json:"seq"`
}

// position is a point up to which the gateway has everything, both in a session and in time.
type position struct {
	Session session   `json:"session"`
	Seen    snowflake `json:"seen"`
}

func (p position) cursor() string {
	return fmt.Sprintf("%d %d %s", p.Seen, p.Session.Seq, p.Session.ID)
}

type dm struct {
	User    snowflake `json:"user"`
	Channel snowflake `json:"channel"`
}

// state is what an account keeps across restarts. Its file is written only for a new session or a
// new person. Progress within a session travels in the cursor, which is stored with each message.
type state struct {
	path string

	mu     sync.Mutex
	closed bool
	kept   struct {
		Position position `json:"position"`
		// DMs has the latest first. Discord does not tell a bot which it has.
		DMs []dm `json:"dms"`
	}
}

func loadState(path, cursor string) (*state, error) {
	s := &state{path: path}
	if err := statefile.Load(path, &s.kept); err != nil {
		return nil, err
	}
	var stored position
	_, _ = fmt.Sscanf(cursor, "%d %d %s", &stored.Seen, &stored.Session.Seq, &stored.Session.ID) // There is none at first.
	p := &s.kept.Position
	if p.Seen = max(p.Seen, stored.Seen); p.Session.ID == stored.Session.ID {
		p.Session.Seq = max(p.Session.Seq, stored.Session.Seq)
	}
	return s, nil
}

func (s *state) position() position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kept.Position
}

func (s *state) advance(to position) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	from := s.kept.Position
	s.kept.Position = position{to.Session, max(from.Seen, to.Seen)}
	if from.Seen != 0 && from.Session.ID == to.Session.ID {
		return nil
	}
	return s.save()
}

// dmWith is zero if the channel is not known.
func (s *state) dmWith(user snowflake) snowflake {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.kept.DMs, func(d dm) bool { return d.User == user }); i >= 0 {
		return s.kept.DMs[i].Channel
	}
	return 0
}

func (s *state) dmChannels() (channels []snowflake) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.kept.DMs {
		channels = append(channels, d.Channel)
	}
	return channels
}

func (s *state) rememberDM(user, channel snowflake) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := slices.Contains(s.kept.DMs, dm{user, channel})
	others := slices.DeleteFunc(s.kept.DMs, func(d dm) bool { return d.User == user })
	if s.kept.DMs = slices.Insert(others[:min(len(others), maxDMs-1)], 0, dm{user, channel}); known {
		return nil
	}
	return s.save()
}

// close leaves the file to the account's next opening, though a reply may still be on its way out.
func (s *state) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

func (s *state) save() error {
	if s.closed {
		return nil
	}
	return statefile.Save(s.path, s.kept)
}
