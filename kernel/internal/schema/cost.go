package schema

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
)

// Each part of a value may meet freeSteps schemas. What all the parts meet beyond that is limited to spareSteps.
const (
	freeSteps  = 64
	spareSteps = 100_000
)

var errTooCostly = errors.New("checking this against the schema would take too long, since its references branch at each level; nest it less deeply")

// Compiled is a schema that is ready to validate with. It is safe for concurrent use.
type Compiled struct {
	*jsonschema.Resolved
	// graph is empty for a schema without references, whose work its own size bounds.
	graph graph
}

// Validate checks a decoded JSON value. The validator cannot be interrupted, and where a recursive
// schema branches it takes time exponential in the value's depth, so its work is counted first.
func (c *Compiled) Validate(value any) error {
	if spare := spareSteps; c.graph.root != nil && !c.graph.affords([]any{c.graph.root}, value, &spare) {
		return errTooCostly
	}
	return c.Resolved.Validate(value)
}

// affords follows every branch, as the validator may have to.
func (g graph) affords(pending []any, value any, spare *int) bool {
	object, _ := value.(map[string]any)
	list, _ := value.([]any)
	var met []map[string]any
	for i := 0; i < len(pending); i++ {
		schema, ok := pending[i].(map[string]any)
		if !ok {
			continue
		}
		if met = append(met, schema); len(met) > freeSteps {
			if *spare -= 1 + len(object) + len(list); *spare < 0 {
				return false
			}
		}
		pending = append(pending, g.applies[reflect.ValueOf(schema).Pointer()]...)
	}
	if len(met) == 0 {
		return true
	}
	for key, child := range object {
		if !g.affords(forProperty(met, key), child, spare) {
			return false
		}
	}
	for i, child := range list {
		if !g.affords(forItem(met, i), child, spare) {
			return false
		}
	}
	return true
}

func forProperty(schemas []map[string]any, key string) (below []any) {
	for _, schema := range schemas {
		named, _ := schema["properties"].(map[string]any)
		patterns, _ := schema["patternProperties"].(map[string]any)
		own, ok := named[key]
		if !ok {
			own = schema["additionalProperties"]
		}
		below = slices.AppendSeq(append(below, own, schema["unevaluatedProperties"], schema["propertyNames"]), maps.Values(patterns))
	}
	return below
}

func forItem(schemas []map[string]any, i int) (below []any) {
	for _, schema := range schemas {
		below = append(below, schema["items"], schema["additionalItems"], schema["contains"], schema["unevaluatedItems"])
		for _, key := range []string{"items", "prefixItems"} {
			if tuple, _ := schema[key].([]any); i < len(tuple) {
				below = append(below, tuple[i])
			}
		}
	}
	return below
}
