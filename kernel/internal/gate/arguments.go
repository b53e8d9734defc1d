package gate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/chela/chela/sdk/plainjson"
)

const (
	maxArgumentBytes = 4 << 20
	maxArgumentDepth = 64
)

// plainWords leaves of a validator's error the argument and the rule that it broke.
var plainWords = strings.NewReplacer("validating root: ", "", "validating /properties/", "", "required: missing properties:", "missing")

// accept checks arguments against the tool's schema, and returns them in one canonical spelling.
// Hooks, approvers and the tool then cannot read one text differently, as they could if it had a
// key twice or a word hidden in escapes.
func (t *Listed) accept(raw []byte) ([]byte, error) {
	if len(raw) > maxArgumentBytes {
		return nil, fmt.Errorf("they are larger than the limit of %d MiB", maxArgumentBytes>>20)
	}
	if raw = bytes.TrimSpace(raw); len(raw) == 0 || string(raw) == "null" {
		raw = []byte("{}")
	}
	var value any
	if err := json.Unmarshal(raw, &value); err != nil {
		return nil, fmt.Errorf("they are not valid JSON: %w", err)
	}
	if _, ok := value.(map[string]any); !ok {
		return nil, errors.New("they must be a JSON object")
	}
	if depth(value) > maxArgumentDepth {
		return nil, fmt.Errorf("they are nested deeper than the limit of %d", maxArgumentDepth)
	}
	schema, err := t.schema()
	if err != nil {
		return nil, fmt.Errorf("plugin %q gave the tool a schema that cannot be used: %w", t.Plugin, err)
	}
	if err := schema.Validate(value); err != nil {
		return nil, errors.New(plainWords.Replace(err.Error()))
	}
	// Decoded a second time, since the validator needs floats and large integers must stay exact.
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	var exact any
	if err := decoder.Decode(&exact); err != nil {
		return nil, err
	}
	return plainjson.Marshal(exact)
}

func depth(value any) (deepest int) {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			deepest = max(deepest, depth(child))
		}
	case []any:
		for _, child := range value {
			deepest = max(deepest, depth(child))
		}
	default:
		return 0
	}
	return deepest + 1
}
