// Package schema compiles the JSON Schemas that plugins, MCP servers and models supply. It refuses
// one whose references loop or multiply without reaching into the value, since the validator would
// overflow its stack, which no caller can recover from, or never finish.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// maxSteps is how many schemas may apply to one value.
const maxSteps = 10_000

// Compile returns a schema that is ready to validate with.
func Compile(data []byte) (*Compiled, error) {
	var parsed jsonschema.Schema
	if err := json.Unmarshal(data, &parsed); err != nil {
		return nil, err
	}
	resolved, err := parsed.Resolve(nil)
	if err != nil {
		return nil, err
	}
	// Written out again, as the decoder also takes keywords in other spellings.
	if data, err = json.Marshal(&parsed); err != nil || !strings.Contains(string(data), `ef":"`) {
		return &Compiled{Resolved: resolved}, err
	}
	g := graph{steps: map[uintptr]int{}, applies: map[uintptr][]any{}}
	if err := json.Unmarshal(data, &g.root); err != nil {
		return nil, err
	}
	delete(g.root, "$id")
	return &Compiled{resolved, g}, g.check(g.root)
}

type graph struct {
	root map[string]any
	// steps holds the count for each object that has been met, or zero while it is being counted.
	steps map[uintptr]int
	// applies holds the schemas that each object applies to its own value.
	applies map[uintptr][]any
}

// check takes every object in a document for a schema.
func (g graph) check(value any) error {
	children, _ := value.([]any)
	if object, ok := value.(map[string]any); ok {
		if _, err := g.count(object, 0); err != nil {
			return err
		}
		children = slices.Collect(maps.Values(object))
	}
	for _, child := range children {
		if err := g.check(child); err != nil {
			return err
		}
	}
	return nil
}

// count returns how many schemas a schema applies to the value that it is given.
func (g graph) count(value any, depth int) (int, error) {
	object, ok := value.(map[string]any)
	if !ok {
		return 0, nil
	}
	id := reflect.ValueOf(object).Pointer()
	if steps, met := g.steps[id]; steps > 0 {
		return steps, nil
	} else if met || depth > maxSteps {
		return 0, errors.New("its references go round in a circle")
	}
	g.steps[id] = 0
	applied, err := g.applied(object)
	g.applies[id] = applied
	total := 1
	for i := 0; err == nil && i < len(applied); i++ {
		var steps int
		steps, err = g.count(applied[i], depth+1)
		if total += steps; total > maxSteps {
			err = fmt.Errorf("its references apply more than %d schemas to one value", maxSteps)
		}
	}
	g.steps[id] = total
	return total, err
}

func (g graph) applied(object map[string]any) (schemas []any, _ error) {
	for key, value := range object {
		list, _ := value.([]any)
		named, _ := value.(map[string]any)
		text, isText := value.(string)
		switch {
		case key == "not" || key == "if" || key == "then" || key == "else":
			schemas = append(schemas, value)
		case key == "allOf" || key == "anyOf" || key == "oneOf":
			schemas = append(schemas, list...)
		case key == "dependentSchemas" || key == "dependencies":
			schemas = slices.AppendSeq(schemas, maps.Values(named))
		case isText && (key == "$ref" || key == "$dynamicRef" || key == "$id"):
			target := g.follow(text)
			if target == nil || key != "$ref" {
				return nil, fmt.Errorf(`it has %s %.80q; write references as {"$ref": "#/$defs/name"}`, key, text)
			}
			schemas = append(schemas, target)
		}
	}
	return schemas, nil
}

// follow returns what a JSON pointer names, or nil.
func (g graph) follow(reference string) (target any) {
	u, err := url.Parse(reference)
	if err != nil || reference != "#" && !strings.HasPrefix(reference, "#/") {
		return nil
	}
	target = g.root
	for _, key := range strings.Split(u.Fragment, "/")[1:] {
		if list, ok := target.([]any); ok {
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(list) {
				return nil
			}
			target = list[i]
		} else {
			object, _ := target.(map[string]any)
			target = object[strings.NewReplacer("~1", "/", "~0", "~").Replace(key)]
		}
	}
	return target
}
