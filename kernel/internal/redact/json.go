package redact

import (
	"encoding/json"
	"strings"

	"github.com/chela/chela/sdk/plainjson"
)

// JSON masks the secrets in a document's strings, and the values of keys that name a secret. All
// other bytes stay as they are, and the result is valid JSON. Anything else is treated as text.
// The result is data itself when there is nothing to mask.
func (r *Redactor) JSON(data []byte) []byte {
	text := string(data)
	if !json.Valid(data) {
		if masked := r.String(text); masked != text {
			return []byte(masked)
		}
		return data
	}
	var (
		out    []byte
		copied int
		// secret says of each open object or array whether its current value is under a secret's name.
		secret = []bool{false}
	)
	for i := 0; i < len(text); i++ {
		start, top := i, len(secret)-1
		var value string
		isKey := false
		switch b := text[i]; {
		case b == '{' || b == '[':
			secret = append(secret, secret[top])
			continue
		case b == '}' || b == ']':
			secret = secret[:top]
			continue
		case b == '"':
			value, i = readString(text, i)
			isKey = strings.HasPrefix(strings.TrimLeft(text[i+1:], " \t\r\n"), ":")
		case b == '-' || digit.has(b):
			for i+1 < len(text) && (tokenChar.has(text[i+1]) || text[i+1] == '+') {
				i++
			}
			value = text[start : i+1]
		default:
			continue
		}
		var masked string
		if !isKey && secret[top] && value != "" && !isVariable(value) {
			masked = r.mask(value)
		} else {
			masked = r.String(value)
		}
		if isKey {
			secret[top] = classify(masked) != ordinary || classify(value) != ordinary
		}
		if masked != value {
			out = append(append(out, text[copied:start]...), quote(masked)...)
			copied = i + 1
		}
	}
	if out == nil {
		return data
	}
	return append(out, text[copied:]...)
}

// isVariable reports whether a value is just ${NAME}.
func isVariable(value string) bool {
	return strings.HasPrefix(value, "${") && strings.HasSuffix(value, "}") && all(value[2:len(value)-1], wordChar)
}

// readString decodes the valid string that opens at text[start], and finds its closing quote.
func readString(text string, start int) (value string, end int) {
	escaped := false
	for end = start + 1; text[end] != '"'; end++ {
		if text[end] == '\\' {
			escaped = true
			end++
		}
	}
	if !escaped {
		return text[start+1 : end], end
	}
	var decoded string
	_ = json.Unmarshal([]byte(text[start:end+1]), &decoded) // The document is valid.
	return decoded, end
}

func quote(s string) string {
	text, _ := plainjson.Marshal(s) // Every string can be encoded.
	return string(text)
}
