package delivery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/scripthook"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/turn"
	"github.com/chela/chela/sdk/manifest"
)

// maxResumes keeps a message that brings the gateway down from doing so for ever.
const maxResumes = 5

var errTooLong = fmt.Errorf("it is longer than the limit of %d MiB", maxMessageBytes>>20)

// message is a request in the inbox. Its JSON form is stored, so fields are only ever added.
type message struct {
	turn.Request
	MessageID string `json:"messageId,omitempty"`
	// Command is one that waits its turn in the session's queue. Text is then its argument.
	Command string `json:"command,omitempty"`
	// Draft is the id of the chat message that shows the reply so far.
	Draft string `json:"draft,omitempty"`

	seq        int64
	mayCommand bool
	slot       *session.Slot
	// plain marks a message that is no command. Claimed is set by whichever turn takes it: its own, or an earlier one.
	plain   bool
	claimed atomic.Bool
	// joined holds the rows of the messages that its turn has taken.
	joined []int64
}

func (m *message) run() identity.Run {
	return identity.Run{ID: m.RunID, AgentID: m.AgentID, SessionKey: m.SessionKey, Sender: m.Sender, Conversation: m.Conversation}
}

// accept commits a message with its receipt, and queues it or answers it at once.
func (s *Service) accept(m *message, cmd command, receipt []store.Op) error {
	if len(m.Text) > maxMessageBytes {
		return errTooLong
	}
	if cmd.name != "" {
		if answer := s.immediate(m, cmd); answer != nil {
			return s.answerNow(m, receipt, answer)
		}
		m.Command, m.Text = cmd.name, cmd.argument
	}
	slot, err := s.Sessions.Reserve(s.ctx, m.SessionKey)
	if err != nil {
		return err
	}
	m.slot, m.seq, m.Text = slot, s.seq.Add(1), s.Redactor.Current().String(m.Text)
	if err := s.Store.Commit(append(receipt, m.op())...); err != nil {
		slot.Release()
		return err
	}
	if m.Command == "" {
		s.Hooks.Observe(manifest.MessageReceived, m.run(), hook.Event{Text: m.Text})
		s.Scripts.Emit(scripthook.Event{Type: "message", Action: "received", SessionKey: m.SessionKey, Context: map[string]any{
			"channelId": m.Sender.Channel, "from": m.Sender.ID, "content": m.Text,
		}})
	}
	s.queue(m)
	return nil
}

func (m *message) op() store.Op { return store.PutInbound(m.seq, m.body()) }

func (m *message) body() []byte {
	body, _ := json.Marshal(m) // It holds nothing that can fail to encode.
	return body
}

// quoted returns the id of the message that a reply refers to. In a direct chat that goes without saying.
func (m *message) quoted() string {
	if m.Conversation.IsRoom() {
		return m.MessageID
	}
	return ""
}

// answerNow answers outside the session's queue, so that a run that is waiting cannot hold it up.
func (s *Service) answerNow(m *message, receipt []store.Op, answer func() string) error {
	if err := s.Store.Commit(receipt...); err != nil {
		return err
	}
	s.conclude(m, answer(), s.Store.Commit)
	return nil
}

// conclude ends a message that no model answers. Commit gets the ops that record that.
func (s *Service) conclude(m *message, text string, commit func(...store.Op) error) {
	replies, ops := s.settle(m, text, nil)
	if err := commit(ops...); err != nil {
		s.unsettled(m, err)
		s.Publish(turn.Event{Kind: turn.Ended, RunID: m.RunID, AgentID: m.AgentID, SessionKey: m.SessionKey, Err: err})
		return
	}
	s.enqueue(replies...)
	s.Publish(turn.Event{Kind: turn.Ended, RunID: m.RunID, AgentID: m.AgentID, SessionKey: m.SessionKey, Result: turn.Result{Text: text}})
}

// settle returns the replies to a message, and the ops that put them in the message's place.
func (s *Service) settle(m *message, text string, files []*reply) ([]*reply, []store.Op) {
	var ops []store.Op
	if m.seq != 0 {
		ops = append(ops, store.DeleteInbound(m.seq))
	}
	if m.Conversation.ID == "" {
		return nil, ops
	}
	r := s.newReply(m.Conversation, text)
	r.ReplyTo, r.Replaces = m.quoted(), m.Draft
	replies, kept := s.keepAll(m.run(), r, files)
	// A turn that ends in silence counts too: it may have spoken through a tool.
	s.loops.answered(m.pair())
	return replies, append(ops, kept...)
}

func (s *Service) resume(row store.Inbound) error {
	m := &message{seq: row.Seq}
	if err := json.Unmarshal(row.Body, m); err != nil {
		return err
	}
	m.Resumed = true
	if row.Resumes < 0 || row.Resumes >= maxResumes {
		s.Abandon(s.ctx, m.run())
	}
	if row.Resumes < 0 {
		s.conclude(m, "I was restored from a backup before I had answered your message. Check what was done, and send it again if need be.", s.Store.Commit)
		return nil
	} else if row.Resumes >= maxResumes {
		s.conclude(m, fmt.Sprintf("The gateway went down %d times while it worked on your message, so I have given it up.", row.Resumes+1), s.Store.Commit)
		return nil
	}
	slot, err := s.Sessions.Reserve(s.ctx, m.SessionKey)
	if err == nil {
		m.slot = slot
		s.queue(m)
	}
	return err
}

// answer runs in a goroutine that the session manager waits for, through the slot.
func (s *Service) answer(m *message) {
	slot := m.slot
	defer slot.Release()
	defer s.lines.remove(m)
	waited := slot.Wait()
	if !m.claimed.CompareAndSwap(false, true) {
		return
	}
	if waited == nil && m.Resumed {
		_ = s.Store.Write(store.CountResume(m.seq)) // The turn meets the same failure, and reports it.
	}
	compact := m.Command == compactCommand
	if waited == nil && m.Command != "" && !compact && !s.queued(slot, m) {
		return
	}
	stopTyping := func() {}
	if m.Conversation.ID != "" {
		stopTyping = s.showTyping(slot.Context(), m.Conversation)
		defer stopTyping()
	}
	request, join := m.Request, s.joiner(m)
	if waited == nil && !compact {
		request = s.withFiles(slot.Context(), request)
	}
	request.Compact = compact
	request.Join = func(underWay bool, admit func(turn.Request) bool) ([]turn.Request, []store.Op) {
		joined, ops := join(underWay, admit)
		for i := range joined {
			joined[i] = s.withFiles(slot.Context(), joined[i])
		}
		return joined, ops
	}
	report, stopDrafts := s.showDrafts(m)
	defer stopDrafts()
	var replies []*reply
	_, err := s.Turns.Run(slot, request, report, func(run identity.Run, result turn.Result, err error) (ops []store.Op) {
		stopTyping()
		stopDrafts()
		text, paths := cutMedia(s.wording(s.ctx, run, result, err))
		if strings.TrimSpace(text) == turn.NoReply {
			text = ""
		}
		run.Provider, run.Model, _ = strings.Cut(result.Model, "/")
		files, problems := s.spoolAll(run, m.Conversation, paths)
		replies, ops = s.settle(m, withProblems(text, problems), files)
		return ops
	})
	if errors.As(err, new(turn.Unsettled)) {
		s.unsettled(m, err)
	} else {
		s.enqueue(replies...)
	}
}

// wording returns what a channel is told of a turn's end.
func (s *Service) wording(ctx context.Context, run identity.Run, result turn.Result, err error) string {
	text := result.Text
	switch {
	case run.Conversation.ID == "", errors.Is(err, turn.ErrStopped), err == nil && strings.TrimSpace(text) == turn.NoReply:
		return ""
	case err != nil:
		text = "I could not answer: " + err.Error()
	case result.Truncated:
		text += "\n\n(The answer stopped at the model's output limit.)"
	}
	return s.Hooks.MessageSending(ctx, run, text)
}
