package catalog

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Directory returns the part of the system prompt that says which tools are hidden. It has no text
// from an MCP server or a client, and changes only when the tools do.
func (s *Surface) Directory() string {
	if len(s.hidden) == 0 {
		return ""
	}
	head := "# More tools\n\n" + map[Mode]string{
		Tools:      "Call these with tool_call. Get their parameters from tool_describe, and find others with tool_search.",
		Directory:  "Call these by name or with tool_call. Get their parameters from tool_describe, and find others with tool_search.",
		SearchCode: "Reach these through tool_search_code.",
		CodeMode:   "Call these from code in exec.",
	}[s.Mode]
	var own []*Entry
	var others []string
	for _, e := range s.hidden {
		switch source := "MCP server " + e.SourceName; {
		case e.Source == firstParty:
			own = append(own, e)
		case e.Source == fromClient:
			others = append(others, "the client")
		case len(others) == 0 || others[len(others)-1] != source:
			others = append(others, source) // The operator chose that name.
		}
	}
	budget := min(max(s.setting.ContextTokens/10, 768), 18_000)
	tail := ""
	if others = slices.Compact(others); len(others) > 0 {
		tail = "\nSearch for the tools of: " + oneLine(strings.ReplaceAll(strings.Join(others, ", "), ", MCP server ", ", "), budget/3) + "."
	}
	return head + s.listing(own, budget-utf8.RuneCountInString(head+tail)) + tail
}

// listing shortens the descriptions before it leaves out a name.
func (s *Surface) listing(entries []*Entry, budget int) string {
	var lines []string
	for _, width := range []int{120, 60, 30, 0} {
		lines = lines[:0]
		for _, e := range entries {
			line := "\n- " + e.Name
			if s.Mode == CodeMode && width > 60 {
				// Code is written before anything can be looked up.
				line += "(" + e.Signature() + ")"
			}
			if sentence, _, _ := strings.Cut(e.Description, ". "); width > 0 {
				line += ": " + oneLine(sentence, width)
			}
			lines = append(lines, line)
		}
		if text := strings.Join(lines, ""); utf8.RuneCountInString(text) <= budget {
			return text
		}
	}
	const omitted = "\n- and %d more"
	kept := 0
	for budget -= len(omitted) + 3; budget >= len(lines[kept]); kept++ {
		budget -= len(lines[kept])
	}
	return strings.Join(lines[:kept], "") + fmt.Sprintf(omitted, len(lines)-kept)
}
