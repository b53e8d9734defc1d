package delivery

import (
	"errors"
	"slices"
	"sync"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/turn"
)

var errJoined = errors.New("the message has joined an earlier turn")

// lines holds, for each session, the messages that are not answered yet, in order. The first may be running.
type lines struct {
	mu sync.Mutex
	of map[string][]*message
}

func (l *lines) add(m *message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.of[m.SessionKey] = append(l.of[m.SessionKey], m)
}

func (l *lines) remove(m *message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.of[m.SessionKey] = slices.DeleteFunc(l.of[m.SessionKey], func(other *message) bool { return other == m }); len(l.of[m.SessionKey]) == 0 {
		delete(l.of, m.SessionKey)
	}
}

func (l *lines) list(key string) []*message {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.of[key])
}

// continues reports whether next is more of what the same person is saying in the same place. Only
// such a message may join or interrupt a turn, so that a turn never has another sender's words
// under its authority.
func (m *message) continues(next *message) bool {
	return m.plain && next.plain && m.Conversation.ID != "" && m.Conversation == next.Conversation && m.Sender.ID == next.Sender.ID
}

// queue has a stored message answered in its turn.
func (s *Service) queue(m *message) {
	m.plain = m.Command == ""
	if line := s.lines.list(m.SessionKey); len(line) > 0 && !m.Resumed && s.queueMode(m) == config.Interrupt && line[0].continues(m) && line[0].claimed.Load() {
		line[0].slot.Stop(turn.ErrStopped)
	}
	s.lines.add(m)
	go s.answer(m)
}

func (s *Service) queueMode(m *message) string {
	return s.Config().Messages.Queue.ModeFor(m.Conversation.Channel)
}

// joiner returns the turn.Request.Join of a message's turn.
func (s *Service) joiner(m *message) turn.Join {
	return func(underWay bool, admit func(turn.Request) bool) (joined []turn.Request, ops []store.Op) {
		if mode := s.queueMode(m); mode == config.Followup || underWay != (mode == config.Steer) {
			return nil, nil
		}
		for _, next := range s.lines.list(m.SessionKey) {
			if next.claimed.Load() {
				continue
			}
			if !m.continues(next) || !admit(next.Request) || !next.claimed.CompareAndSwap(false, true) {
				break
			}
			next.slot.Stop(errJoined)
			m.joined = append(m.joined, next.seq)
			joined, ops = append(joined, next.Request), append(ops, store.DeleteInbound(next.seq))
		}
		return joined, ops
	}
}
