package codemode

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/chela/chela/sdk/code"
	"github.com/chela/chela/sdk/plainjson"
)

const (
	// itemBytes is what the JSON around one output takes, and noticeBytes is for saying what was cut.
	itemBytes   = len(`{"type":"json","value":},`)
	noticeBytes = itemBytes + 100
)

// transcript is what a cell has printed and the model has not yet seen. It keeps the start.
type transcript struct {
	limit   int
	items   []code.Output
	size    int
	omitted int
}

// add reports whether the output was kept whole. Size is its length before any cut.
func (t *transcript) add(o code.Output, size int) bool {
	room := t.limit - noticeBytes - t.size - itemBytes
	if t.omitted == 0 && len(o.Text) <= room {
		o.IsJSON = o.IsJSON && json.Valid([]byte(o.Text))
		cost := len(o.Text)
		if !o.IsJSON {
			cost = len(encode(o.Text))
		}
		if cost <= room {
			t.items, t.size = append(t.items, o), t.size+itemBytes+cost
			return true
		}
	}
	if kept := prefix(o.Text, room); t.omitted == 0 && kept != "" {
		t.items, t.size, size = append(t.items, code.Output{Text: kept}), t.limit, size-len(kept)
	}
	t.omitted += max(size, 1)
	return false
}

// share is the room for the cell's value or error: at least half, and whatever the output leaves.
func (t *transcript) share() int { return max(t.limit/2, t.limit-noticeBytes-t.size) }

// take empties the transcript, and returns as much of it as fits beside so many other bytes.
func (t *transcript) take(beside int) []code.Output {
	fitted := transcript{limit: t.limit - beside}
	for _, o := range t.items {
		fitted.add(o, len(o.Text))
	}
	if omitted := fitted.omitted + t.omitted; omitted > 0 {
		fitted.items = append(fitted.items, code.Output{Text: fmt.Sprintf("[Truncated: %d more bytes of output are left out. Print less.]", omitted)})
	}
	*t = transcript{limit: t.limit}
	return fitted.items
}

// fitValue returns the code's value, or if that is too large its start, and where possible a
// reference by which a later cell can load the whole.
func (c *cell) fitValue(m message) string {
	room := c.output.share()
	if m.Size <= room {
		return m.Text
	}
	cut := map[string]any{"truncated": true, "prefix": "", "omittedBytes": m.Size, "guidance": "Return less: filter or count in the code."}
	if c.Dialect == code.CodeMode {
		if saved, err := c.save(m); err == nil {
			cut["reference"] = reference{ID: saved.ID, Bytes: saved.Bytes, Count: saved.Count}
			cut["guidance"] = "The whole value is saved. In another cell, filter await results.load(id)."
		}
	}
	kept := prefix(m.Text, room-len(encode(cut)))
	cut["prefix"], cut["omittedBytes"] = kept, m.Size-len(kept)
	return encode(cut)
}

// prefix returns the most of a text that takes no more than so many bytes as a JSON string.
func prefix(text string, bytes int) string {
	bytes -= len(`""`)
	for i, r := range text {
		switch {
		case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
			bytes -= 2
		case r < ' ' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError:
			bytes -= len(`\u0000`)
		default:
			bytes -= utf8.RuneLen(r)
		}
		if bytes < 0 {
			return text[:i]
		}
	}
	return text
}

func encode(value any) string {
	text, _ := plainjson.Marshal(value) // Only raw JSON could fail, and that has been checked.
	return string(text)
}
