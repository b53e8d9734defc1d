// Package conversation owns an experiment's logs: their openclaw-conversation-v1 format, the recorder
// that writes them from a gateway's transcripts, and the reader.
//
// The recorder writes each turn once, as a line of its own whose stats count that line alone. So a
// file grows by the size of a turn, and a sum over its lines counts nothing twice.
package conversation

import (
	"encoding/json"
	"time"
)

// Schema names the format.
const Schema = "openclaw-conversation-v1"

// Record is one line of a log.
type Record struct {
	Schema string `json:"schema"`
	// ExtractedAt is when the last of the turns ended.
	ExtractedAt time.Time `json:"extractedAt"`
	Session     Session   `json:"session"`
	Stats       Stats     `json:"stats"`
	Turns       []Turn    `json:"turns"`
}

// Session says whose transcript a record comes from.
type Session struct {
	// AgentID is the agent's name in the experiment.
	AgentID   string `json:"agentId"`
	SessionID string `json:"sessionId"`
	// SessionKey is empty if the gateway was gone before it could be asked.
	SessionKey string `json:"sessionKey"`
	Channel    string `json:"channel"`
	Cwd        string `json:"cwd"`
}

// Stats sums a record's turns.
type Stats struct {
	// TotalEntries counts the lines of the transcript that the turns were made from.
	TotalEntries      int     `json:"totalEntries"`
	Turns             int     `json:"turns"`
	ToolCallCount     int     `json:"toolCallCount"`
	ThinkingTurnCount int     `json:"thinkingTurnCount"`
	TotalCost         float64 `json:"totalCost"`
}

// How a turn ended.
const (
	// Answered means that the model gave its reply.
	Answered = "stop"
	// Failed means that the response ends with the gateway's account of an error.
	Failed = "error"
	// Aborted means that the turn was stopped, or that its gateway was.
	Aborted = "aborted"
)

// Turn is all that an agent did from a message to its reply.
type Turn struct {
	// Index counts a session's turns from 0.
	Index int `json:"index"`
	// Timestamp is when the turn began.
	Timestamp  time.Time `json:"timestamp"`
	Model      string    `json:"model"`
	StopReason string    `json:"stopReason"`
	Usage      Usage     `json:"usage"`
	// UserMessage is what the model was given, with the sender and what the room had said meanwhile.
	UserMessage string     `json:"userMessage"`
	Thinking    string     `json:"thinking"`
	ToolCalls   []ToolCall `json:"toolCalls"`
	// Response is what the model wrote between its tool calls, and then its reply.
	Response string `json:"response"`

	// Ended is the ExtractedAt of the record that first held the turn. ReadAgent sets it.
	Ended time.Time `json:"-"`
}

// ToolCall is a call and its outcome. One that never finished has no result and is no error.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Input is the arguments, or a JSON string of them if the model did not write valid JSON.
	Input   json.RawMessage `json:"input"`
	Result  string          `json:"result"`
	IsError bool            `json:"isError"`
}

// Usage counts tokens. Input leaves out those read from or written to a cache.
type Usage struct {
	Input      int64 `json:"input"`
	Output     int64 `json:"output"`
	CacheRead  int64 `json:"cacheRead"`
	CacheWrite int64 `json:"cacheWrite"`
	// Cost is in US dollars, and is zero for a model that has no price in the agent's config.
	Cost float64 `json:"cost"`
}

// Plus returns the sum of two counts.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Input + v.Input, u.Output + v.Output, u.CacheRead + v.CacheRead, u.CacheWrite + v.CacheWrite, u.Cost + v.Cost}
}

// Tokens counts tokens of every kind.
func (u Usage) Tokens() int64 { return u.Input + u.Output + u.CacheRead + u.CacheWrite }
