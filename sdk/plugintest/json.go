package plugintest

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/chela/chela/sdk/plainjson"
)

// encodeObject spells settings or arguments as the gateway does: sorted keys, and no escapes for
// printable text.
func encodeObject(value any) (_ json.RawMessage, err error) {
	var data []byte
	switch value := value.(type) {
	case nil:
		return json.RawMessage("{}"), nil
	case string:
		data = []byte(value)
	default:
		if data, err = json.Marshal(value); err != nil {
			return nil, err
		}
	}
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if !json.Valid(data) || decoder.Decode(&object) != nil || object == nil {
		return nil, fmt.Errorf("%.200s is not a JSON object", data)
	}
	return plainjson.Marshal(object)
}

func compile(schema json.RawMessage) (*jsonschema.Resolved, error) {
	var parsed jsonschema.Schema
	if err := json.Unmarshal(schema, &parsed); err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	return resolved, nil
}

func validate(schema, data json.RawMessage) error {
	resolved, err := compile(schema)
	if err != nil {
		return err
	}
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	return resolved.Validate(value)
}
