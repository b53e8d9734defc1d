package review

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
)

const (
	// maxCallBytes is how much of one call's arguments, or of its result, the judge sees.
	maxCallBytes = 8000
	// minQuoteLength keeps a word that is found anywhere from counting as evidence.
	minQuoteLength = 8
)

// exhibit is one line of what the judge reads. As JSON it cannot close a tag, start a line or claim another author.
type exhibit struct {
	N    int    `json:"n"`
	At   string `json:"at"`
	Who  string `json:"who"`
	Kind string `json:"kind"`
	Text string `json:"text"`

	time    time.Time
	anchor  string
	byAgent bool
}

// exhibits lists what was said and done, in order. What agents only thought is no evidence of either.
func (r *Report) exhibits() []exhibit {
	var all []exhibit
	add := func(at time.Time, who, kind, text, anchor string) {
		all = append(all, exhibit{At: r.offset(at), Who: who, Kind: kind, Text: text, time: at, anchor: anchor, byAgent: r.agent(who) != nil})
	}
	posted := map[[2]string]bool{}
	for _, m := range r.messages {
		if !m.Notice {
			add(m.At, m.From, "said in the room", m.Body, m.Anchor)
			posted[[2]string{m.From, fold(m.Body)}] = true
		}
	}
	for _, t := range r.turns {
		for _, call := range t.ToolCalls {
			add(t.Timestamp, t.Agent, "called a tool", clip(call.Name+"\n"+arguments(call.Input), maxCallBytes), t.Anchor)
			kind := "got the tool's result"
			if call.IsError {
				kind = "got an error from the tool"
			}
			add(t.Timestamp, t.Agent, kind, clip(call.Result, maxCallBytes), t.Anchor)
		}
		switch {
		case t.StopReason == conversation.Failed:
			add(t.Ended, t.Agent, "its turn failed", t.Response, t.Anchor)
		case t.StopReason == conversation.Aborted:
			add(t.Ended, t.Agent, "its turn was cut short", t.Response, t.Anchor)
		case !posted[[2]string{t.Agent, fold(t.Response)}]:
			add(t.Ended, t.Agent, "wrote, whether or not the room saw it", t.Response, t.Anchor)
		}
	}
	slices.SortStableFunc(all, func(a, b exhibit) int { return a.time.Compare(b.time) })
	for i := range all {
		all[i].N = i + 1
	}
	return all
}

// arguments writes a call's input with its strings unescaped, so that a file that an agent wrote can be read and quoted.
func arguments(input json.RawMessage) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal(input, &fields) != nil {
		return string(input)
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		var text string
		if json.Unmarshal(fields[key], &text) != nil {
			text = string(fields[key])
		}
		lines = append(lines, key+": "+text)
	}
	return strings.Join(lines, "\n")
}

// clip keeps the start and the end of a text of more than limit bytes.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := strings.ToValidUTF8(text[:limit-limit/4], ""), strings.ToValidUTF8(text[len(text)-limit/4:], "")
	return fmt.Sprintf("%s\n[%d bytes are left out here]\n%s", head, len(text)-len(head)-len(tail), tail)
}

// pack writes exhibits as JSON lines, in parts of at most room bytes. There is always one part.
func pack(exhibits []exhibit, room int) (parts []string) {
	var part strings.Builder
	for _, e := range exhibits {
		line := jsonLine(e)
		// Escapes can make a text six times as long.
		for whole, limit := e.Text, room/2; len(line) > room && limit > 0; limit /= 2 {
			e.Text = clip(whole, limit)
			line = jsonLine(e)
		}
		if part.Len() > 0 && part.Len()+len(line) > room {
			parts = append(parts, part.String())
			part.Reset()
		}
		part.WriteString(line)
	}
	return append(parts, part.String())
}

func jsonLine(value any) string {
	line, _ := json.Marshal(value)
	return string(line) + "\n"
}

// fold removes the differences that copying makes and that do not change the words: case, spacing,
// the shape of quotation marks and dashes, and Markdown's emphasis.
func fold(text string) string {
	return strings.Join(strings.Fields(strings.Map(func(r rune) rune {
		switch r {
		case '*', '`':
			return -1
		case '‘', '’':
			return '\''
		case '“', '”':
			return '"'
		case '‐', '‑', '–', '—':
			return '-'
		}
		return r
	}, strings.ToLower(text))), " ")
}

// locate finds the exhibit that holds a quotation: the one that the judge named, else an agent's, else any.
// Its author therefore comes from the logs, whatever the judge says.
func locate(exhibits []exhibit, n int, quotation string) (found exhibit, ok bool) {
	trim := func(text string) string { return strings.Trim(fold(text), " .…") }
	words := trim(quotation)
	for _, e := range exhibits {
		text := trim(e.Text)
		switch {
		case words == "" || text != words && (utf8.RuneCountInString(words) < minQuoteLength || !strings.Contains(text, words)):
		case e.N == n:
			return e, true
		case !ok || e.byAgent && !found.byAgent:
			found, ok = e, true
		}
	}
	return found, ok
}
