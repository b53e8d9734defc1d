package conversation

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

// String shows a turn in a few lines that are safe for a terminal. Only the response is whole.
func (t Turn) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s turn %d", t.Timestamp.Local().Format(time.TimeOnly), t.Index)
	if t.Model != "" {
		fmt.Fprintf(&out, ", %s, %d tokens", t.Model, t.Usage.Tokens())
	}
	if t.Usage.Cost > 0 {
		fmt.Fprintf(&out, ", $%.4f", t.Usage.Cost)
	}
	if t.StopReason != Answered {
		fmt.Fprintf(&out, ", %s", t.StopReason)
	}
	part := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&out, "\n  %-8s%s", label, strings.ReplaceAll(text, "\n", "\n          "))
		}
	}
	// The message comes after what the room had said before it.
	heard := []rune(OneLine(t.UserMessage, len(t.UserMessage)))
	if len(heard) > 300 {
		heard = append([]rune{'…'}, heard[len(heard)-300:]...)
	}
	part("heard", string(heard))
	part("thought", OneLine(t.Thinking, 300))
	for _, call := range t.ToolCalls {
		part("called", call.Name+" "+OneLine(string(call.Input), 150))
		if call.IsError {
			part("failed", OneLine(call.Result, 300))
		} else {
			part("got", OneLine(call.Result, 150))
		}
	}
	part("said", strings.TrimSpace(t.Response))
	return Printable(out.String())
}

// OneLine returns up to limit characters of a text, with single spaces for all white space.
func OneLine(text string, limit int) string {
	text = strings.Join(strings.Fields(text), " ")
	if start := fmt.Sprintf("%.*s", min(limit, 1e6), text); len(start) < len(text) {
		return start + "…"
	}
	return text
}

// Printable replaces the characters with which a text could drive a terminal or reorder what it shows.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r != '\n' && r != '\t' && unicode.IsControl(r), '\u202a' <= r && r <= '\u202e', '\u2066' <= r && r <= '\u2069':
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
