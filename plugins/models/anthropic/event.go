package anthropic

import (
	"cmp"
	"encoding/json"

	"github.com/chela/chela/plugins/internal/modelapi"
)

// event is one event of a stream.
type event struct {
	Type    string `json:"type"`
	Index   int    `json:"index"`
	Message struct {
		Usage usage `json:"usage"`
	} `json:"message"`
	Block piece           `json:"content_block"`
	Delta piece           `json:"delta"`
	Usage usage           `json:"usage"`
	Error json.RawMessage `json:"error"`
}

// piece is the start of a block, or a delta.
type piece struct {
	Type        string         `json:"type"`
	ID          string         `json:"id"`
	Name        string         `json:"name"`
	Input       modelapi.Loose `json:"input"`
	Text        string         `json:"text"`
	Thinking    string         `json:"thinking"`
	Signature   string         `json:"signature"`
	Data        string         `json:"data"`
	PartialJSON string         `json:"partial_json"`
	StopReason  string         `json:"stop_reason"`
}

type usage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
}

// openCall is a call whose block has not ended. Servers that imitate the API may interleave such
// blocks, or send all of the input at the start.
type openCall struct {
	number int
	input  string
}

// addTo keeps calls by the index of their blocks.
func (e *event) addTo(a *modelapi.Answer, calls map[int]openCall) error {
	switch e.Type {
	case "message_start":
		e.Message.Usage.addTo(a)
	case "content_block_start":
		switch e.Block.Type {
		case "text":
			a.Open(modelapi.Text)
		case "thinking":
			a.Open(modelapi.Reasoning)
		case "redacted_thinking":
			a.Open(modelapi.Hidden)
		case "tool_use":
			calls[e.Index] = openCall{a.OpenCall(e.Block.ID, e.Block.Name), string(e.Block.Input)}
		}
		e.Block.addTo(a)
	case "content_block_delta":
		e.Delta.addTo(a)
		if call, ok := calls[e.Index]; ok {
			a.WriteCall(call.number, e.Delta.PartialJSON)
		}
	case "content_block_stop":
		if call, ok := calls[e.Index]; ok {
			a.CloseCall(call.number, call.input)
			delete(calls, e.Index)
		}
	case "message_delta":
		e.Usage.addTo(a)
		reason := e.Delta.StopReason
		a.Whole = reason != ""
		a.Truncated, a.Filtered = reason == "max_tokens" || reason == "model_context_window_exceeded", reason == "refusal"
	case "message_stop":
		a.Done = true
	case "error":
		return modelapi.ReadRefusal(e.Error)
	}
	return nil
}

func (p *piece) addTo(a *modelapi.Answer) {
	a.Write(modelapi.Text, p.Text)
	a.Write(modelapi.Reasoning, p.Thinking)
	a.Seal(modelapi.Reasoning, p.Signature)
	a.Seal(modelapi.Hidden, p.Data)
}

// addTo replaces the counts that were sent, since each is a running total.
func (u usage) addTo(a *modelapi.Answer) {
	a.Usage.Input, a.Usage.Output = cmp.Or(u.Input, a.Usage.Input), cmp.Or(u.Output, a.Usage.Output)
	a.Usage.CacheRead, a.Usage.CacheWrite = cmp.Or(u.CacheRead, a.Usage.CacheRead), cmp.Or(u.CacheWrite, a.Usage.CacheWrite)
}
