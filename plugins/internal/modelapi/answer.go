package modelapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/chela/chela/sdk/model"
)

// Kind says what a [Part] is.
type Kind string

// The kinds of part. Hidden is reasoning that the provider shows none of.
const (
	Text      Kind = "text"
	Reasoning Kind = "reasoning"
	Hidden    Kind = "hidden"
	ToolCall  Kind = "call"
)

// Part is one block of an answer. Providers that sign their reasoning want the blocks back as they
// were, so their order and sizes are stored. Their words are not: those stay in the transcript,
// where they are redacted.
type Part struct {
	Kind Kind `json:"kind"`
	Size int  `json:"size,omitempty"`
	// Seal is what the provider gave to be sent back with the part, such as a signature.
	Seal string `json:"seal,omitempty"`

	// Words and Call are filled in by [History].
	Words string         `json:"-"`
	Call  model.ToolCall `json:"-"`
}

// layout is the replay data of an answer.
type layout struct {
	// API keeps one API's seals from another, when a provider's api setting changes.
	API   string `json:"api"`
	Parts []Part `json:"parts,omitempty"`
	// Fresh means that the provider refused the earlier reasoning, and gave this answer without it.
	Fresh bool `json:"fresh,omitempty"`
}

// Answer gathers an answer that arrives as a series of parts, and passes its words on as they come.
type Answer struct {
	model.Response
	// Done is set when the stream has marked its end, Whole when it has said that only that mark is
	// left to come, and Filtered if it withheld the answer.
	Done, Whole, Filtered bool
	// Awaited counts the calls that have been announced, and are opened only when they are whole.
	Awaited int

	out       model.Stream
	layout    layout
	arguments []*strings.Builder
	size      int
	text      TagFilter
}

// NewAnswer starts the answer to a request that was sent with those quirks.
func (c *Call) NewAnswer(out model.Stream, sent Quirks) *Answer {
	a := &Answer{out: out, layout: layout{API: c.Provider.API, Fresh: sent&ForgetReasoning != 0}}
	a.text.Out = measured{a}
	return a
}

// measured passes words on, and counts them in the open part.
type measured struct{ *Answer }

func (m measured) Text(words string) {
	m.out.Text(words)
	m.part(Text).Size += len(words)
}

func (m measured) Reasoning(words string) {
	m.out.Reasoning(words)
	m.part(Reasoning).Size += len(words)
}

// Open starts a part.
func (a *Answer) Open(kind Kind) {
	a.layout.Parts = append(a.layout.Parts, Part{Kind: kind})
	a.size += PartOverhead
}

// OpenCall starts a tool call, and returns its number.
func (a *Answer) OpenCall(id, name string) int {
	a.text.Flush()
	a.Open(ToolCall)
	a.ToolCalls = append(a.ToolCalls, model.ToolCall{ID: id, Name: name})
	a.arguments = append(a.arguments, new(strings.Builder))
	a.size += len(id) + len(name)
	return len(a.arguments) - 1
}

// WriteCall adds to the arguments of a call.
func (a *Answer) WriteCall(number int, arguments string) {
	if a.size += len(arguments); a.size <= MaxAnswerBytes {
		a.arguments[number].WriteString(arguments)
	}
}

// CloseCall ends a call. If no arguments have been written, it has these, or else none.
func (a *Answer) CloseCall(number int, arguments string) {
	if a.arguments[number].Len() == 0 {
		a.WriteCall(number, cmp.Or(arguments, "{}"))
	}
}

// Write adds to the open part, or to a new one if that is of another kind.
func (a *Answer) Write(kind Kind, words string) {
	if a.size += len(words); words == "" || a.size > MaxAnswerBytes {
		return
	}
	if kind == Text {
		a.text.Write(words)
	} else {
		measured{a}.Reasoning(words)
	}
}

// Seal adds to the seal of the open part.
func (a *Answer) Seal(kind Kind, seal string) {
	if seal != "" {
		a.part(kind).Seal += seal
		a.size += len(seal)
	}
}

func (a *Answer) part(kind Kind) *Part {
	if n := len(a.layout.Parts); n == 0 || a.layout.Parts[n-1].Kind != kind {
		a.Open(kind)
	}
	return &a.layout.Parts[len(a.layout.Parts)-1]
}

// Gather decodes each piece of a stream as an Event and hands it to add, until the answer is Done.
// A stream that closes without that mark is good if the answer is Whole, or has calls and all are complete.
func Gather[Event any](a *Answer, stream iter.Seq2[[]byte, error], add func(*Event) error) (none model.Response, _ error) {
	began := false
	for data, err := range stream {
		if err != nil {
			return none, err
		}
		if began && string(data) == "[DONE]" {
			return a.finish()
		}
		var event Event
		if err := json.Unmarshal(data, &event); err != nil && began {
			return none, fmt.Errorf("part of it could not be read: %w", err)
		} else if err != nil {
			return none, ErrWrongFormat
		}
		began = true
		if err := add(&event); err != nil {
			return none, err
		}
		if a.size > MaxAnswerBytes {
			return none, ErrTooLarge
		}
		if a.Done {
			return a.finish()
		}
	}
	if !began {
		return none, ErrWrongFormat
	}
	unfinished := func(arguments *strings.Builder) bool { return !json.Valid([]byte(arguments.String())) }
	if a.Whole || len(a.arguments) > 0 && a.Awaited == 0 && !slices.ContainsFunc(a.arguments, unfinished) {
		return a.finish()
	}
	return none, ErrCutOff
}

func (a *Answer) finish() (model.Response, error) {
	a.text.Flush()
	if a.Filtered {
		// The calls of an answer that the provider stopped may be unfinished or unwanted.
		if a.ToolCalls = nil; !a.text.WroteText() {
			return model.Response{}, ErrFiltered
		}
	}
	for i := range a.ToolCalls {
		a.ToolCalls[i].Arguments = cmp.Or(a.arguments[i].String(), "{}")
	}
	if a.layout.Fresh || slices.ContainsFunc(a.layout.Parts, func(p Part) bool { return p.Seal != "" }) {
		a.Replay, _ = json.Marshal(a.layout) // It holds only strings and numbers.
	}
	return a.Response, nil
}

// History yields the request's messages, each of the assistant's with its parts. Reasoning is left
// out unless it is sealed, unchanged, and newer than the last that the provider refused. A refusal
// thus changes the conversation's prefix once, and is not met again.
func (c *Call) History(q Quirks) iter.Seq2[model.Message, []Part] {
	layouts, fresh := make([]layout, len(c.Messages)), 0
	for i, m := range c.Messages {
		if len(m.Replay) == 0 || json.Unmarshal(m.Replay, &layouts[i]) != nil || layouts[i].API != c.Provider.API {
			layouts[i] = layout{}
		} else if layouts[i].Fresh {
			fresh = i
		}
	}
	return func(yield func(model.Message, []Part) bool) {
		for i, m := range c.Messages {
			var parts []Part
			if m.Role == model.RoleAssistant {
				parts = slices.DeleteFunc(partsOf(m, layouts[i].Parts), func(p Part) bool {
					if p.Kind == Reasoning || p.Kind == Hidden {
						return p.Seal == "" || i < fresh || q&ForgetReasoning != 0
					}
					return p.Kind == Text && strings.TrimSpace(p.Words) == ""
				})
			}
			if !yield(m, parts) {
				return
			}
		}
	}
}

// partsOf cuts a message up as it was stored, or plainly if it no longer fits, as after redaction.
func partsOf(m model.Message, stored []Part) []Part {
	if fill(m, stored) {
		return stored
	}
	parts := []Part{{Kind: Text, Words: m.Text}}
	for _, call := range m.ToolCalls {
		parts = append(parts, Part{Kind: ToolCall, Call: call})
	}
	return parts
}

func fill(m model.Message, parts []Part) (fits bool) {
	for i := range parts {
		p, source := &parts[i], &m.Reasoning
		if p.Kind == Text {
			source = &m.Text
		}
		if p.Size < 0 || p.Size > len(*source) || p.Kind == ToolCall && len(m.ToolCalls) == 0 {
			return false
		}
		if p.Words, *source = (*source)[:p.Size], (*source)[p.Size:]; p.Kind == ToolCall {
			p.Call, m.ToolCalls = m.ToolCalls[0], m.ToolCalls[1:]
		}
	}
	return m.Text == "" && m.Reasoning == "" && len(m.ToolCalls) == 0
}

// Arguments returns a past call's arguments as a JSON object. Servers parse them, so broken ones
// would fail every later request.
func Arguments(call model.ToolCall) string {
	if strings.HasPrefix(strings.TrimSpace(call.Arguments), "{") && json.Valid([]byte(call.Arguments)) {
		return call.Arguments
	}
	return "{}"
}
