package openai

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/chela/chela/plugins/internal/modelapi"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/model"
)

// answer gathers the chunks of one response, and passes text on as it comes.
type answer struct {
	out   model.Stream
	text  modelapi.TagFilter
	calls callAssembler
	kept  keeper
	usage sdk.Usage

	size         int
	sawChoice    bool
	finishReason string
	// ended means that the server marked the end of the stream, or did not stream.
	ended bool
}

func newAnswer(out model.Stream) *answer {
	return &answer{out: out, text: modelapi.TagFilter{Out: out}}
}

// read consumes a body, whose kind it tells from the first byte since servers mislabel it.
// It calls finishing when only the token counts are left to come.
func (a *answer) read(body io.Reader, finishing func()) error {
	buffered := bufio.NewReaderSize(body, 512)
	first, err := skipBlanks(buffered)
	switch {
	case errors.Is(err, io.EOF):
		return modelapi.ErrCutOff
	case err != nil:
		return err
	case first == '{' || first == '[':
		err = a.readJSON(buffered)
	case first == '<':
		return modelapi.ErrWrongFormat
	default:
		err = a.readEvents(buffered, finishing)
	}
	if err != nil {
		return err
	}
	a.text.Flush()

	hasCalls := len(a.calls.list) > 0
	switch {
	case !a.sawChoice:
		return modelapi.ErrWrongFormat
	case a.finishReason == "error":
		return modelapi.ErrCutOff
	case a.finishReason == "content_filter" && !a.text.WroteText() && !hasCalls:
		return modelapi.ErrFiltered
	case a.finishReason != "" || a.ended || hasCalls && a.calls.complete():
		return nil
	}
	return modelapi.ErrCutOff
}

func skipBlanks(r *bufio.Reader) (rune, error) {
	for {
		c, _, err := r.ReadRune()
		if err != nil {
			return 0, err
		}
		if !strings.ContainsRune(" \t\r\n\ufeff", c) {
			return c, r.UnreadRune()
		}
	}
}

func (a *answer) readJSON(body io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(body, modelapi.MaxAnswerBytes+1))
	if err != nil {
		return err
	}
	if len(data) > modelapi.MaxAnswerBytes {
		return modelapi.ErrTooLarge
	}
	a.ended = true
	return a.addData(data)
}

func (a *answer) readEvents(body io.Reader, finishing func()) error {
	for data, err := range modelapi.Events(body) {
		_, refused := errors.AsType[*modelapi.Refusal](err)
		if err != nil && !refused && !errors.Is(err, modelapi.ErrTooLarge) && a.finishReason != "" {
			return nil
		} else if err != nil {
			return err
		}
		if err := a.addData(data); err != nil || a.ended {
			return err
		}
		if a.finishReason != "" {
			finishing()
		}
	}
	return nil
}

// addData takes one chunk, or one on each line from a server that puts no blank line between them.
func (a *answer) addData(data []byte) error {
	if !bytes.ContainsRune(data, '\n') || json.Valid(data) {
		return a.addChunk(bytes.TrimSpace(data))
	}
	for line := range bytes.Lines(data) {
		if err := a.addChunk(bytes.TrimSpace(line)); err != nil {
			return err
		}
	}
	return nil
}

func (a *answer) addChunk(data []byte) error {
	switch {
	case len(data) == 0:
		return nil
	case string(data) == "[DONE]":
		a.ended = true
		return nil
	case data[0] == '[' && bytes.Contains(data, []byte(`"error"`)):
		return modelapi.ReadRefusal(data)
	}
	var c chunk
	if err := json.Unmarshal(data, &c); err != nil {
		if a.sawChoice {
			return fmt.Errorf("part of it could not be read: %w", err)
		}
		return modelapi.ErrWrongFormat
	}
	if modelapi.Present(c.Error) || c.Object == "error" {
		return modelapi.ReadRefusal(data)
	}
	if c.Usage != nil {
		a.usage = c.Usage.counts()
	}
	if len(c.Choices) == 0 {
		return nil
	}
	choice := c.Choices[0]
	// A stream may end by repeating the whole message, which counts only when it is all there is.
	d := choice.Delta
	if !a.sawChoice {
		d = cmp.Or(choice.Message, d)
	}
	a.sawChoice = true
	a.finishReason = cmp.Or(choice.FinishReason, a.finishReason)
	if d == nil {
		return nil
	}
	return a.addDelta(d)
}

func (a *answer) addDelta(d *delta) error {
	text := d.Content.text + d.Refusal
	// Servers that send both fields send the same words in each.
	reasoning := cmp.Or(d.ReasoningContent, string(d.Reasoning), d.Content.reasoning)
	a.size += len(text) + len(reasoning) + a.kept.add(d)
	for _, fragment := range d.ToolCalls {
		a.size += a.calls.add(fragment)
	}
	if a.size > modelapi.MaxAnswerBytes {
		return modelapi.ErrTooLarge
	}
	if reasoning != "" {
		a.out.Reasoning(reasoning)
	}
	a.text.Write(text)
	return nil
}

func (a *answer) response() model.Response {
	return model.Response{
		ToolCalls: a.calls.toolCalls(),
		Usage:     a.usage,
		Truncated: a.finishReason == "length" || a.finishReason == "max_tokens",
		Replay:    a.kept.encode(),
	}
}
