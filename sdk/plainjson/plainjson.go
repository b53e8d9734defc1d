// Package plainjson writes JSON for a model, a terminal or an API to read. Unlike encoding/json it
// leaves <, > and & as they are, so its output must not be put in an HTML page.
package plainjson

import (
	"bytes"
	"encoding/json"
	"io"
)

// Marshal is [json.Marshal] without the escapes that only HTML needs.
func Marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	err := NewEncoder(&out).Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// NewEncoder is [json.NewEncoder] without those escapes.
func NewEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}
