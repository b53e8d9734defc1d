package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"
)

// Message is something to say to an agent. Its zero fields choose the default agent's main session.
type Message struct {
	Text string
	// Images are PNG, JPEG, GIF or WebP files.
	Images [][]byte
	// ID becomes the run's id, and makes it safe to send the message again. The default is a random one.
	ID      string
	AgentID string
	// SessionKey is a full key, "agent:main:notes", or the part after the agent, "notes".
	SessionKey string
	// SessionID chooses a session by its id instead.
	SessionID string
	// Model replaces the agent's model, as "provider/id".
	Model string
	// Thinking replaces the agent's thinkingDefault, with a level such as "off" or "high".
	Thinking string
	// Timeout replaces the agent's limit on the turn.
	Timeout time.Duration
	// To chooses the session of a person on Channel. Deliver sends them the reply too.
	To, Channel, AccountID string
	Deliver                bool
}

type attachment struct {
	Content []byte `json:"content"`
}

type messageParams struct {
	Message        string       `json:"message"`
	Attachments    []attachment `json:"attachments,omitempty"`
	IdempotencyKey string       `json:"idempotencyKey"`
	AgentID        string       `json:"agentId,omitempty"`
	SessionKey     string       `json:"sessionKey,omitempty"`
	SessionID      string       `json:"sessionId,omitempty"`
	Model          string       `json:"model,omitempty"`
	Thinking       string       `json:"thinking,omitempty"`
	TimeoutMs      int64        `json:"timeoutMs,omitempty"`
	To             string       `json:"to,omitempty"`
	Channel        string       `json:"channel,omitempty"`
	AccountID      string       `json:"accountId,omitempty"`
	Deliver        bool         `json:"deliver,omitempty"`
	ModelRun       bool         `json:"modelRun,omitempty"`
}

func (m Message) params() messageParams {
	p := messageParams{Message: m.Text, IdempotencyKey: cmp.Or(m.ID, rand.Text()), AgentID: m.AgentID, SessionKey: m.SessionKey, SessionID: m.SessionID,
		Model: m.Model, Thinking: m.Thinking, TimeoutMs: m.Timeout.Milliseconds(), To: m.To, Channel: m.Channel, AccountID: m.AccountID, Deliver: m.Deliver}
	for _, image := range m.Images {
		p.Attachments = append(p.Attachments, attachment{image})
	}
	return p
}

// Run is a message that the gateway has stored.
type Run struct {
	ID         string `json:"runId"`
	SessionKey string `json:"sessionKey"`
	// Status is "started", or for a message that was sent before, "in_flight" or "ok" (it has ended).
	Status string `json:"status"`
}

// Send returns once the message is stored. Its progress comes as events, whose RunID is the Run's ID.
// The text may be a chat command, such as /new.
func (c *Client) Send(ctx context.Context, m Message) (run Run, err error) {
	err = c.Call(ctx, "chat.send", m.params(), &run)
	return run, err
}

// Reply is how a turn ended.
type Reply struct {
	Text      string `json:"text"`
	SessionID string `json:"sessionId,omitempty"`
	// Model is the one that answered, as "provider/id".
	Model string `json:"model,omitempty"`
	Usage Usage  `json:"usage"`
	// Truncated means that the text stopped at the model's output limit.
	Truncated bool `json:"truncated,omitempty"`
}

// Usage counts tokens. Input leaves out those read from or written to a cache.
type Usage struct {
	Input      int64 `json:"input"`
	Output     int64 `json:"output"`
	CacheRead  int64 `json:"cacheRead,omitempty"`
	CacheWrite int64 `json:"cacheWrite,omitempty"`
}

// Ask sends a message and waits for the reply. If ctx ends first, the turn goes on: see [Client.Stop].
func (c *Client) Ask(ctx context.Context, m Message) (Reply, error) { return c.agent(ctx, m.params()) }

// Infer makes one call to the agent's model, with no tools, no workspace files and no session.
func (c *Client) Infer(ctx context.Context, m Message) (Reply, error) {
	params := m.params()
	params.ModelRun = true
	return c.agent(ctx, params)
}

func (c *Client) agent(ctx context.Context, params messageParams) (Reply, error) {
	var answer struct {
		Result struct {
			Payloads []struct{ Text string }
			Meta     struct {
				StopReason string
				AgentMeta  struct {
					SessionID, Provider, Model string

					Usage Usage
				}
			}
		}
	}
	if err := c.Call(ctx, "agent", params, &answer); err != nil {
		return Reply{}, err
	}
	meta := answer.Result.Meta.AgentMeta
	reply := Reply{SessionID: meta.SessionID, Model: strings.Trim(meta.Provider+"/"+meta.Model, "/"), Usage: meta.Usage, Truncated: answer.Result.Meta.StopReason == "length"}
	for _, payload := range answer.Result.Payloads {
		reply.Text += payload.Text
	}
	return reply, nil
}

// Stop stops a session's turn and drops the messages that wait behind it, and reports whether there
// were any. Either the ID or the SessionKey is enough. Given the ID of a run that has ended, it does nothing.
func (c *Client) Stop(ctx context.Context, run Run) (bool, error) {
	var result struct{ Aborted bool }
	err := c.Call(ctx, "chat.abort", map[string]string{"sessionKey": run.SessionKey, "runId": run.ID}, &result)
	return result.Aborted, err
}
