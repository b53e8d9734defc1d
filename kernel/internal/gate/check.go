package gate

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/chela/chela/kernel/internal/schema"
)

// Checker returns a function that judges arguments as the gate does, and gives their canonical
// spelling. A model may have written both the schema and the arguments, so the schema can have no
// references: with them, a few lines of each would make the validator run for years.
func Checker(written json.RawMessage) (func(arguments []byte) ([]byte, error), error) {
	resolved, err := schema.Compile(written)
	if err != nil {
		return nil, err
	}
	if resolved.Schema().Type != "object" {
		return nil, errors.New(`its type must be "object"`)
	}
	// Written out again, as the decoder also takes keywords in other spellings.
	plain, err := json.Marshal(resolved.Schema())
	if err != nil {
		return nil, err
	}
	if bytes.Contains(plain, []byte(`"$ref":"`)) || bytes.Contains(plain, []byte(`"$dynamicRef":"`)) {
		return nil, errors.New("it has a reference; write out what that stands for")
	}
	return (&Listed{schema: func() (*schema.Compiled, error) { return resolved, nil }}).accept, nil
}
