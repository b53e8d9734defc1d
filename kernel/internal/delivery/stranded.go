package delivery

import (
	"errors"
	"slices"
	"time"

	"github.com/chela/chela/kernel/internal/store"
)

// unsettled tells the sender, without the database's help, that their message is still in the
// inbox, and has it taken up again when the database works.
func (s *Service) unsettled(m *message, err error) {
	s.Log.Error("cannot record the answer to a message", "session", m.SessionKey, "error", err)
	if m.Conversation.ID != "" {
		s.enqueue(s.newReply(m.Conversation, "I cannot write to my database, so my answer must wait until my operator has put that right."))
	}
	// A failure that the store does not blame on its disk would only come again.
	if m.seq == 0 || !errors.Is(err, store.ErrStorage) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.stranded) == 0 && s.ctx.Err() == nil {
		s.workers.Go(s.rescue)
	}
	s.stranded = append(append(s.stranded, m.seq), m.joined...)
}

// rescue resumes the stranded turns from their transcripts, as a restart would.
func (s *Service) rescue() {
	for pause(s.ctx, time.Second) {
		if s.Store.Health() != nil {
			continue
		}
		s.mu.Lock()
		stranded := s.stranded
		s.stranded = nil
		s.mu.Unlock()
		rows, err := s.Store.Inbox(s.ctx)
		if err != nil {
			s.Log.Error("cannot read the inbox, so its messages wait for a restart", "error", err)
		}
		s.resumeAll(slices.DeleteFunc(rows, func(row store.Inbound) bool { return !slices.Contains(stranded, row.Seq) }))
		return
	}
}

func (s *Service) resumeAll(rows []store.Inbound) {
	for _, row := range rows {
		if err := s.resume(row); err != nil {
			s.Log.Error("cannot resume a message, which stays in the inbox", "row", row.Seq, "error", err)
		}
	}
}
