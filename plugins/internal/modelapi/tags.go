package modelapi

import (
	"strings"

	"github.com/chela/chela/sdk/model"
)

const blanks = " \t\r\n"

// TagFilter separates reasoning that a model writes in tags from the answer, wherever chunks cut
// the tags. A tag counts only before the answer has begun: later it is the answer's own text.
type TagFilter struct {
	Out model.Stream
	// held could still turn out to be a tag.
	held string
	// closing is the tag that ends the reasoning in progress.
	closing   string
	thought   bool
	wroteText bool
}

// WroteText reports whether any of the answer has been passed on.
func (f *TagFilter) WroteText() bool { return f.wroteText }

// Write takes the next piece of the text.
func (f *TagFilter) Write(text string) {
	f.held += text
	for more := true; more && f.held != ""; {
		more = f.step()
	}
}

// step passes on what it can of the held text, and reports whether there may be more.
func (f *TagFilter) step() bool {
	if f.closing != "" {
		reasoning, rest, closed := strings.Cut(f.held, f.closing)
		if closed {
			f.closing = ""
		} else if i := strings.LastIndexByte(f.held, '<'); i >= 0 && strings.HasPrefix(f.closing, f.held[i:]) {
			reasoning, rest = f.held[:i], f.held[i:]
		}
		if f.held = rest; reasoning != "" {
			f.Out.Reasoning(reasoning)
		}
		return closed
	}
	if !f.wroteText {
		start := strings.TrimLeft(f.held, blanks)
		for _, tag := range [...]string{"<think>", "<thinking>", "<thought>"} {
			if rest, opened := strings.CutPrefix(start, tag); opened {
				f.held, f.closing, f.thought = rest, "</"+tag[1:], true
				return true
			}
			if strings.HasPrefix(tag, start) {
				return false
			}
		}
		if f.thought {
			f.held = start
		}
	}
	f.Flush()
	return false
}

// Flush passes on what is held. Reasoning that was never closed stays reasoning.
func (f *TagFilter) Flush() {
	switch {
	case f.closing != "" && f.held != "":
		f.Out.Reasoning(f.held)
	case f.wroteText && f.held != "" || strings.Trim(f.held, blanks) != "":
		f.Out.Text(f.held)
		f.wroteText = true
	}
	f.held = ""
}
