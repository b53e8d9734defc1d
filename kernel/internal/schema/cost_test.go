package schema

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func TestValidationOfABranchingSchemaIsBounded(t *testing.T) {
	const self = `{"$ref": "#"}`
	twice := func(branch string) string { return `{"anyOf": [` + branch + `,` + branch + `]}` }
	objects := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	lists := func(depth int) string { return strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth) }
	validate := func(schema, text string) error {
		compiled, err := Compile([]byte(schema))
		var value any
		if err = errors.Join(err, json.Unmarshal([]byte(text), &value)); err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(value)
	}
	for schema, nest := range map[string]func(int) string{
		twice(`{"properties": {"a": ` + self + `}}`):                                   objects,
		twice(`{"additionalProperties": ` + self + `}`):                                objects,
		twice(`{"unevaluatedProperties": ` + self + `}`):                               objects,
		`{"properties": {"a": ` + self + `}, "patternProperties": {"": ` + self + `}}`: objects,
		twice(`{"prefixItems": [` + self + `]}`):                                       lists,
		`{"items": ` + self + `, "contains": ` + self + `}`:                            lists,
	} {
		if err := validate(schema, nest(8)); err != nil {
			t.Errorf("%s refuses a shallow value: %v", schema, err)
		}
		if err := validate(schema, nest(60)); !errors.Is(err, errTooCostly) {
			t.Errorf("%s takes a deep value: %v", schema, err)
		}
	}
	// A tree that does not branch in the schema may be as deep and as wide as it likes.
	tree := `{"anyOf": [{"type": "number"}, {"type": "array", "items": ` + self + `}]}`
	if err := validate(tree, "["+strings.Repeat(lists(60)+",", 1000)+"1]"); err != nil {
		t.Error(err)
	}
	if err := validate(tree, `[["text"]]`); err == nil || errors.Is(err, errTooCostly) {
		t.Errorf("a wrong value got %v", err)
	}
}
