package catalog

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

const (
	maxSignature      = 400
	maxSignatureDepth = 3
)

// schema is as much of a JSON Schema as signatures and the index use.
type schema struct {
	Type        any                `json:"type"`
	Description string             `json:"description"`
	Enum        []json.RawMessage  `json:"enum"`
	Properties  map[string]*schema `json:"properties"`
	Required    []string           `json:"required"`
	Items       *schema            `json:"items"`
	AnyOf       []*schema          `json:"anyOf"`
	OneOf       []*schema          `json:"oneOf"`
}

func parseSchema(data []byte) *schema {
	s := new(schema)
	_ = json.Unmarshal(data, s) // A part of another form, such as true, stays unknown.
	return s
}

// Signature returns the tool's arguments in the manner of TypeScript, with less depth if they are long.
func (e *Entry) Signature() string { return e.signature() }

func (s *schema) brief() (text string) {
	for depth := maxSignatureDepth; depth > 0; depth-- {
		if text = s.signature(depth); len(text) <= maxSignature {
			break
		}
	}
	return oneLine(text, maxSignature)
}

func (s *schema) signature(depth int) string {
	if s == nil {
		return "unknown"
	}
	var choices []string
	for _, value := range s.Enum {
		choices = append(choices, string(value))
	}
	for _, choice := range slices.Concat(s.AnyOf, s.OneOf) {
		if s.Properties == nil {
			choices = append(choices, choice.signature(depth))
		}
	}
	if choices == nil {
		kinds, several := s.Type.([]any)
		if !several {
			kinds = []any{s.Type}
		}
		for _, kind := range kinds {
			choices = append(choices, s.as(kind, depth))
		}
	}
	return strings.Join(choices, " | ")
}

func (s *schema) as(kind any, depth int) string {
	switch kind {
	case "string", "number", "boolean", "null":
		return kind.(string)
	case "integer":
		return "number"
	case "array":
		return "Array<" + s.Items.signature(depth) + ">"
	case "object":
		if depth == 0 || len(s.Properties) == 0 {
			return "object"
		}
		var required, optional []string
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			if value := s.Properties[name].signature(depth - 1); slices.Contains(s.Required, name) {
				required = append(required, name+": "+value)
			} else {
				optional = append(optional, name+"?: "+value)
			}
		}
		return "{ " + strings.Join(append(required, optional...), "; ") + " }"
	}
	return "unknown"
}
