package cli

import (
	"fmt"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"

	"github.com/chela/chela/kernel/internal/clip"
	"github.com/chela/chela/kernel/internal/redact"
)

// printable keeps a model's or a tool's text from steering the terminal. Unlike redact.Visible,
// it leaves line breaks, tabs, and the joiners that emoji and many scripts need.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\r':
		case r != '\n' && r != '\t' && unicode.IsControl(r), '\u202a' <= r && r <= '\u202e', '\u2066' <= r && r <= '\u2069':
			out.WriteString(redact.Visible(string(r)))
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// excerpt gives the start of a text's first line, and says how many lines there are.
func excerpt(text string, limit int) string {
	text = strings.TrimSpace(text)
	line, _, more := strings.Cut(text, "\n")
	line = clip.Chars(strings.ReplaceAll(strings.TrimSpace(line), "\t", " "), limit)
	if more {
		line += fmt.Sprintf(" (%d lines)", strings.Count(text, "\n")+1)
	}
	return printable(line)
}

// asTerminal returns a stream's file if it is a terminal.
func asTerminal(stream any) (*os.File, bool) {
	file, ok := stream.(*os.File)
	return file, ok && term.IsTerminal(int(file.Fd()))
}
