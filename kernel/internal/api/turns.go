package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/turn"
)

const maxIdempotencyKey = 256

// sendParams are the params of chat.send, and of agent, which has more of them.
type sendParams struct {
	Message        string       `json:"message"`
	Attachments    []attachment `json:"attachments"`
	IdempotencyKey string       `json:"idempotencyKey"`
	AgentID        string       `json:"agentId"`
	SessionKey     string       `json:"sessionKey"`
	SessionID      string       `json:"sessionId"`
	Provider       string       `json:"provider"`
	Model          string       `json:"model"`
	Thinking       string       `json:"thinking"`
	TimeoutSeconds int          `json:"timeout"`
	TimeoutMs      int          `json:"timeoutMs"`
	// ModelRun asks for one model call instead of a turn.
	ModelRun bool `json:"modelRun"`
	// To is a person on Channel, whose session is used, and who is sent the reply under Deliver.
	To        string `json:"to"`
	Channel   string `json:"channel"`
	AccountID string `json:"accountId"`
	Deliver   bool   `json:"deliver"`
}

func (p sendParams) check(ctx context.Context) error {
	message := strings.TrimSpace(p.Message)
	switch {
	case message == "" && len(p.Attachments) == 0:
		return Invalid("message is empty")
	case p.IdempotencyKey == "" || len(p.IdempotencyKey) > maxIdempotencyKey || strings.ContainsFunc(p.IdempotencyKey, unicode.IsControl):
		return Invalid("idempotencyKey must be a new string of 1 to %d bytes for each message, such as a UUID", maxIdempotencyKey)
	case p.TimeoutSeconds < 0 || p.TimeoutMs < 0:
		return Invalid("the timeout is negative")
	case strings.HasPrefix(strings.ToLower(message), "/approve"):
		return RequireScope(ctx, Approvals)
	}
	return nil
}

func (s *Server) requestFor(ctx context.Context, p sendParams) (request turn.Request, err error) {
	if err := p.check(ctx); err != nil {
		return request, err
	}
	if p.SessionKey == "" && p.SessionID != "" {
		found, err := s.backend.SessionByID(p.SessionID)
		if errors.Is(err, store.ErrNotFound) {
			return request, Invalid("no session has the id %.200q; see `chela sessions`", p.SessionID)
		} else if err != nil {
			return request, err
		}
		p.SessionKey = found.Key
	}
	agent, key, err := s.resolveForTurn(p.AgentID, p.SessionKey)
	if err != nil {
		return request, err
	}
	if p.Provider != "" && p.Model != "" {
		p.Model = p.Provider + "/" + p.Model
	}
	request = turn.Request{RunID: p.IdempotencyKey, AgentID: agent.ID, SessionKey: key, Sender: identity.Operator(), Text: p.Message,
		Model: qualifyModel(agent, p.Model), TimeoutSeconds: cmp.Or(p.TimeoutSeconds, (p.TimeoutMs+999)/1000)}
	if request.Thinking, err = thinkingLevel("thinking", p.Thinking); err != nil {
		return request, err
	}
	if p.To != "" || p.Deliver {
		snap := s.options.Config()
		account, ok := snap.Account(p.Channel, p.AccountID)
		if !ok || p.To == "" {
			return request, Invalid(`to reach a person, give "to" and a "channel" (and "accountId") that the config has`)
		}
		place := identity.Conversation{Channel: p.Channel, Account: account.ID, Kind: identity.Direct, ID: p.To}
		if p.SessionKey == "" {
			request.SessionKey = session.KeyFor(snap.Session, agent.ID, identity.Sender{Channel: p.Channel, ID: p.To}, place)
		}
		if p.Deliver {
			request.Conversation = place
		}
	}
	request.Text, request.Images, err = attach(p.Message, p.Attachments)
	return request, err
}

// thinkingLevel reads a level as OpenClaw's clients or OpenAI's spell it.
func thinkingLevel(key, written string) (string, error) {
	switch level := strings.ToLower(strings.TrimSpace(written)); {
	case level == "" || level == "default":
		return "", nil
	case level == "none":
		return "off", nil
	case slices.Contains(config.ThinkingLevels(), level):
		return level, nil
	}
	return "", Invalid("%s must be one of %s", key, strings.Join(config.ThinkingLevels(), ", "))
}

// submit returns the status "started", or for a message that was sent before, "in_flight" or "ok".
func (s *Server) submit(request turn.Request) (ack object, err error) {
	id, duplicate, err := s.backend.Submit(request, request.RunID)
	if err != nil {
		return nil, err
	}
	ack = object{"runId": id, "sessionKey": request.SessionKey, "status": "ok"}
	if !duplicate {
		s.runs.expect(id, request.SessionKey)
		ack["status"] = "started"
	} else if s.runs.sessionOf(id) != "" {
		ack["status"] = "in_flight"
	}
	return ack, nil
}

func (s *Server) sendChat(ctx context.Context, p sendParams) (any, error) {
	request, err := s.requestFor(ctx, p)
	if err != nil {
		return nil, err
	}
	return s.submit(request)
}

// runAgent answers twice: that the message is accepted, and how its turn ended.
func (s *Server) runAgent(ctx context.Context, p sendParams) (any, error) {
	request, err := s.requestFor(ctx, p)
	if err != nil {
		return nil, err
	}
	accepted := object{"runId": request.RunID, "sessionKey": request.SessionKey, "status": "accepted", "acceptedAt": time.Now().UnixMilli()}
	if p.ModelRun {
		return twoStage{accepted, func(ctx context.Context) (any, error) {
			result, err := s.backend.Infer(ctx, request)
			return agentReply(turn.Event{RunID: request.RunID, AgentID: request.AgentID, Result: result, Err: err})
		}}, nil
	}
	ack, err := s.submit(request)
	if err != nil {
		return nil, err
	}
	if ack["status"] == "ok" && !s.runs.remembers(request.RunID) {
		return nil, Invalid("this idempotencyKey was used before, and the result is no longer held; see chat.history")
	}
	return twoStage{accepted, func(ctx context.Context) (any, error) {
		end, err := s.runs.wait(ctx, request.RunID)
		if err != nil {
			return nil, err
		}
		return agentReply(end)
	}}, nil
}

func agentReply(end turn.Event) (any, error) {
	if end.Err != nil {
		return nil, end.Err
	}
	provider, model, _ := strings.Cut(end.Result.Model, "/")
	meta := object{"sessionId": end.Result.SessionID, "provider": provider, "model": model, "usage": end.Result.Usage}
	return object{"runId": end.RunID, "status": "ok", "summary": "completed", "result": object{
		"payloads": []object{{"text": end.Result.Text}},
		"meta":     object{"agentMeta": meta, "stopReason": finishReason(end.Result)},
	}}, nil
}

type waitParams struct {
	RunID     string `json:"runId"`
	TimeoutMs *int32 `json:"timeoutMs"`
}

func (s *Server) waitForRun(ctx context.Context, p waitParams) (any, error) {
	if p.RunID == "" {
		return nil, Invalid("runId is missing")
	}
	timeout := 30 * time.Second
	if p.TimeoutMs != nil {
		timeout = time.Duration(*p.TimeoutMs) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch end, err := s.runs.wait(ctx, p.RunID); {
	case err != nil:
		return object{"runId": p.RunID, "status": "timeout"}, nil
	case end.Err != nil:
		return object{"runId": p.RunID, "status": "error", "error": end.Err.Error()}, nil
	default:
		return object{"runId": p.RunID, "status": "ok"}, nil
	}
}

type abortParams struct {
	SessionKey string `json:"sessionKey"`
	AgentID    string `json:"agentId"`
	RunID      string `json:"runId"`
}

// abortChat stops a session. Given a run that has already ended, it leaves the next one alone.
func (s *Server) abortChat(_ context.Context, p abortParams) (any, error) {
	holder := s.runs.sessionOf(p.RunID)
	key := holder
	if p.SessionKey != "" || p.RunID == "" {
		var err error
		if key, err = s.existingKey(p.AgentID, p.SessionKey); err != nil {
			return nil, err
		}
	}
	return object{"ok": true, "aborted": key != "" && (p.RunID == "" || holder == key) && s.backend.Stop(key)}, nil
}
