package delivery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/scripthook"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

const (
	// replyLifetime is the age at which a reply would puzzle more than it helps. The transcript keeps it.
	replyLifetime = 12 * time.Hour
	sendTimeout   = 2 * time.Minute
	// maxAttempts counts only the sends that failed while the account was connected.
	maxAttempts = 20
	// maxQueuedReplies limits one conversation's replies in memory. More wait on disk for a restart.
	maxQueuedReplies = 1024
)

// reply is a message on its way to a channel. Its JSON form is stored, so fields are only ever added.
type reply struct {
	Key        string                `json:"key"`
	To         identity.Conversation `json:"to"`
	Text       string                `json:"text"`
	Literal    bool                  `json:"literal,omitempty"`
	ReplyTo    string                `json:"replyTo,omitempty"`
	Buttons    []button              `json:"buttons,omitempty"`
	ExpiresAt  time.Time             `json:"expiresAt"`
	RunID      string                `json:"runId,omitempty"`
	AgentID    string                `json:"agentId,omitempty"`
	SessionKey string                `json:"sessionKey,omitempty"`
	// Replaces names a draft, which a reply without text deletes.
	Replaces string `json:"replaces,omitempty"`
	// File is sent in place of Text.
	File *outboundFile `json:"file,omitempty"`

	// seq is zero for a reply that is not stored, and so ends with this gateway.
	seq       int64
	partsSent uint32
}

type button struct {
	Label   string `json:"label"`
	Command string `json:"command"`
}

// destination is a place whose replies keep their order.
type destination struct {
	accountKey
	conversation, thread string
}

func destinationOf(c identity.Conversation) destination {
	return destination{accountKey{c.Channel, c.Account}, c.ID, c.Thread}
}

func (r *reply) blank() bool { return strings.TrimSpace(r.Text) == "" }

func (s *Service) newReply(to identity.Conversation, text string) *reply {
	text = strings.ToValidUTF8(s.Redactor.Current().String(text), "\ufffd")
	return &reply{Key: session.NewID(), To: to, Text: text, ExpiresAt: time.Now().Add(replyLifetime)}
}

// keep returns the op that stores a reply. Enqueue the reply once the op is committed.
func (s *Service) keep(r *reply) store.Op {
	r.seq = s.seq.Add(1)
	body, _ := json.Marshal(r) // It holds nothing that can fail to encode.
	return store.PutOutbound(r.seq, body)
}

// keepAll is keep for a run's text and the files that follow it. It returns those that have something to do.
func (s *Service) keepAll(run identity.Run, text *reply, files []*reply) (replies []*reply, ops []store.Op) {
	for _, r := range append([]*reply{text}, files...) {
		if !r.blank() || r.Replaces != "" {
			r.RunID, r.AgentID, r.SessionKey = run.ID, run.AgentID, run.SessionKey
			replies, ops = append(replies, r), append(ops, s.keep(r))
		}
	}
	return replies, ops
}

// Send posts a message through the outbox, and returns once it is stored.
func (s *Service) Send(to identity.Conversation, text string) error {
	if account, ok := s.Config().Account(to.Channel, to.Account); ok && account.Enabled {
		to.Account = account.ID
	} else {
		return fmt.Errorf("the config enables no such account under channels.%s", to.Channel)
	}
	r := s.newReply(to, text)
	if err := s.Store.Commit(s.keep(r)); err != nil {
		return err
	}
	s.enqueue(r)
	return nil
}

func (s *Service) enqueue(replies ...*reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range replies {
		to := destinationOf(r.To)
		switch queue := s.queues[to]; {
		case s.ctx.Err() != nil:
		case len(queue) >= maxQueuedReplies:
			s.Log.Warn("too many replies wait for one conversation", "channel", to.channel, "conversation", to.conversation, "limit", maxQueuedReplies)
		default:
			if s.queues[to] = append(queue, r); len(queue) == 0 {
				s.workers.Go(func() { s.drain(to, r) })
			}
		}
	}
}

// drain sends a destination's replies, starting with r, until none is left.
func (s *Service) drain(to destination, r *reply) {
	for r != nil {
		err := s.send(r, s.attempt)
		if err != nil && s.ctx.Err() != nil {
			return
		}
		s.finish(r, err)
		s.update(func() {
			if a := s.accounts[to.accountKey]; a != nil && err == nil {
				a.lastOut = time.Now()
			}
			s.queues[to][0] = nil
			if rest := s.queues[to][1:]; len(rest) > 0 {
				s.queues[to], r = rest, rest[0]
			} else {
				delete(s.queues, to)
				r = nil
			}
		})
	}
}

func (s *Service) finish(r *reply, failure error) {
	if failure != nil {
		s.Log.Error("gave up on a reply", "channel", r.To.Channel, "conversation", r.To.ID, "session", r.SessionKey, "error", failure)
	}
	if r.seq != 0 {
		if err := s.Store.Commit(store.DeleteOutbound(r.seq)); err != nil {
			s.Log.Error("cannot note yet that a reply has left, so a restart now would send it again", "error", err)
			s.Store.Stage(store.DeleteOutbound(r.seq))
		}
	}
	if s.unspool(r); r.File != nil && failure != nil && time.Now().Before(r.ExpiresAt) {
		s.enqueue(s.newReply(r.To, fmt.Sprintf("(I could not send %q: %v.)", r.File.Name, failure)))
	}
	if r.blank() {
		return
	}
	run := identity.Run{ID: r.RunID, AgentID: r.AgentID, SessionKey: r.SessionKey, Conversation: r.To}
	s.Hooks.Observe(manifest.MessageSent, run, hook.Event{Text: r.Text, Err: failure})
	s.Scripts.Emit(scripthook.Event{Type: "message", Action: "sent", SessionKey: r.SessionKey, Context: map[string]any{
		"channelId": r.To.Channel, "to": r.To.ID, "content": r.Text, "success": failure == nil,
	}})
}

// send tries until the reply is delivered, cannot be, or has expired.
func (s *Service) send(r *reply, attempt func(context.Context, *account, *reply) *pluginv1.SendFailure) error {
	ctx, cancel := context.WithDeadline(s.ctx, r.ExpiresAt)
	defer cancel()
	for failures := 0; ctx.Err() == nil; {
		var a *account
		if !s.await(ctx, func() bool { a = s.connectedAccount(r.To); return a != nil }) {
			break
		}
		failure := attempt(ctx, a, r)
		if failure == nil {
			return nil
		}
		if failure.GetPartsSent() > r.partsSent {
			r.partsSent, failures = failure.GetPartsSent(), 0
			_ = s.Store.Write(store.PutPartsSent(r.seq, r.partsSent)) // At worst a restart repeats those parts.
		}
		err := errors.New(s.Redactor.Current().String(failure.GetMessage()))
		wait := backoff(failures)
		if ms := failure.GetRetryAfterMs(); ms > 0 {
			wait = time.Duration(min(ms, replyLifetime.Milliseconds())) * time.Millisecond
		} else {
			failures++
		}
		if failure.GetPermanent() || failures >= maxAttempts {
			return err
		}
		s.Log.Warn("a reply was not delivered, and will be tried again", "channel", r.To.Channel, "conversation", r.To.ID, "in", wait, "error", err)
		pause(ctx, wait)
	}
	return errors.New("it expired before its channel could take it")
}

func (s *Service) attempt(ctx context.Context, a *account, r *reply) *pluginv1.SendFailure {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	if r.File != nil {
		return s.upload(ctx, a, r)
	} else if r.blank() && r.Replaces != "" {
		return s.discard(ctx, a, r)
	}
	request := &pluginv1.SendRequest{
		Account: a.account, Conversation: r.To.Message(), Text: r.Text, Literal: r.Literal, ReplyTo: r.ReplyTo, IdempotencyKey: r.Key, PartsSent: r.partsSent,
		Replaces: r.Replaces,
	}
	for _, b := range r.Buttons {
		request.Buttons = append(request.Buttons, &pluginv1.Button{Label: b.Label, Command: b.Command})
	}
	resp, err := pluginv1.NewChannelServiceClient(a.plugin).Send(ctx, request)
	if err != nil {
		return &pluginv1.SendFailure{Message: a.plugin.Sentence(err)}
	}
	return resp.GetFailure()
}
