package offline

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plainjson"
)

// schema is the little that typing a call needs to know about a tool's arguments.
type schema struct {
	Properties map[string]json.RawMessage `json:"properties"`
	Required   []string                   `json:"required"`
}

// readSchema ignores what it cannot read: the gate checks the arguments, and explains.
func readSchema(data json.RawMessage) schema {
	var s schema
	_ = json.Unmarshal(data, &s)
	return s
}

func (s schema) keys() []string { return slices.Sorted(maps.Keys(s.Properties)) }

// value gives typed text the type that the argument asks for.
func (s schema) value(key, text string) any {
	var property struct {
		Type json.RawMessage `json:"type"`
	}
	_ = json.Unmarshal(s.Properties[key], &property)
	if s.Properties[key] != nil && !strings.Contains(string(property.Type), "string") && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return text
}

// basicKeys names the arguments that bare words fill for the tools in the introduction.
func basicKeys(tool string) []string {
	switch tool {
	case "read", "ls":
		return []string{"path"}
	case "write":
		return []string{"path", "content"}
	case "exec":
		return []string{"command"}
	}
	return nil
}

// parseLine reads a line as a tool call, if it looks like one. A basic tool, or any name followed
// by JSON, is called even when it is not on offer, so that the gate gives its own refusal.
func parseLine(line string, tools []model.Tool) (call model.ToolCall, isCall bool, err error) {
	name, rest := line, ""
	if i := strings.IndexFunc(line, unicode.IsSpace); i >= 0 {
		name, rest = line[:i], strings.TrimSpace(line[i:])
	}
	var arguments schema
	// Phones capitalise the first word of a message.
	offered := slices.IndexFunc(tools, func(t model.Tool) bool { return strings.EqualFold(t.Name, name) })
	if offered >= 0 {
		name, arguments = tools[offered].Name, readSchema(tools[offered].Schema)
	} else if lower := strings.ToLower(name); basicKeys(lower) != nil {
		name = lower
	} else if !isToolName(name) || !strings.HasPrefix(rest, "{") {
		return call, false, nil
	}

	call.Name = name
	// In "exec { a; b; }" the brace belongs to the shell.
	if strings.HasPrefix(rest, "{") && (name != "exec" || json.Valid([]byte(rest))) {
		call.Arguments = rest
		return call, true, nil
	}
	var values map[string]any
	if key, _, isPair := strings.Cut(rest, "="); isPair && arguments.Properties[key] != nil {
		values, err = parsePairs(rest, arguments)
	} else {
		values, err = parseWords(name, rest, arguments)
	}
	if err != nil {
		return call, true, err
	}
	encoded, err := plainjson.Marshal(values)
	call.Arguments = string(encoded)
	return call, true, err
}

func isToolName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
}

func parsePairs(text string, arguments schema) (map[string]any, error) {
	values := map[string]any{}
	for text != "" {
		key, rest, isPair := strings.Cut(text, "=")
		if !isPair || strings.ContainsFunc(key, unicode.IsSpace) {
			return nil, errors.New(`write every argument as key=value, with quotes around a value that has spaces`)
		}
		value, rest, err := cutWord(rest)
		if err != nil {
			return nil, err
		}
		values[key], text = arguments.value(key, value), rest
	}
	return values, nil
}

// parseWords fills the required arguments in order. The last takes the rest of the line.
func parseWords(tool, text string, arguments schema) (map[string]any, error) {
	keys := basicKeys(tool)
	if keys == nil {
		keys = arguments.Required
	}
	if len(keys) == 0 && len(arguments.Properties) == 1 {
		keys = arguments.keys()
	}
	if len(keys) == 0 && text != "" {
		return nil, errors.New("write its arguments as key=value or as JSON; `tools` lists them")
	}
	values := map[string]any{}
	for i, key := range keys {
		if text == "" {
			break
		}
		word, rest, err := cutWord(text)
		if i == len(keys)-1 && (err != nil || rest != "" || tool == "exec") {
			word, err = text, nil
		}
		if err != nil {
			return nil, err
		}
		values[key], text = arguments.value(key, word), rest
	}
	return values, nil
}

// cutWord takes the first word, which may be in single or double quotes.
func cutWord(text string) (word, rest string, err error) {
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		word, rest, closed := strings.Cut(text[1:], text[:1])
		if !closed {
			return "", "", fmt.Errorf("a %s quote is not closed", text[:1])
		}
		return word, strings.TrimSpace(rest), nil
	}
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:]), nil
	}
	return text, "", nil
}
