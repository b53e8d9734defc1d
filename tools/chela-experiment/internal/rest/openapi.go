package rest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/chela/chela/tools/chela-experiment/internal/lab"
)

type object = map[string]any

// describe returns the OpenAPI document of the routes.
func describe(routes []route, needsToken bool) (object, error) {
	var err error
	schema := func(t reflect.Type, mayGrow bool) *jsonschema.Schema {
		s, bad := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[json.RawMessage](): {}}})
		if bad != nil {
			err = fmt.Errorf("cannot describe the API: %w", bad)
		} else if mayGrow {
			allowMore(s)
		}
		return s
	}
	parameters := map[string]object{
		"run":    {"description": "A run's id. The default is the latest.", "schema": object{"type": "string"}},
		"agent":  {"description": "One agent's name. The default is all.", "schema": object{"type": "string"}},
		"follow": {"description": "Answer with a stream that ends with the run", "schema": object{"type": "boolean", "default": false}},
		"limit":  {"description": "How many, from the end", "schema": object{"type": "integer", "minimum": 1, "default": lab.DefaultLimit}},
	}
	paths := map[string]object{}
	for _, r := range routes {
		content, taken := object{}, []object{}
		responses := object{strconv.Itoa(r.status): object{"description": http.StatusText(r.status), "content": content}, "default": object{"$ref": "#/components/responses/Error"}}
		if strings.Contains(r.path, "{name}") {
			taken = append(taken, object{"name": "name", "in": "path", "required": true, "schema": object{"type": "string"}})
		}
		for _, name := range r.query {
			parameters[name]["name"], parameters[name]["in"] = name, "query"
			taken = append(taken, parameters[name])
		}
		if r.reply != nil {
			content["application/json"] = object{"schema": schema(r.reply, true)}
		}
		if r.page {
			content["text/html"] = object{"schema": object{"type": "string"}}
		}
		if r.event != nil {
			content["text/event-stream"] = object{"schema": object{
				"type": "string", "description": "Each event's data is JSON of contentSchema", "contentMediaType": "application/json", "contentSchema": schema(r.event, true),
			}}
			responses["204"] = object{"description": "The run has ended, and nothing follows Last-Event-ID"}
			taken = append(taken, object{"name": "Last-Event-ID", "in": "header", "description": "Continue after this event", "schema": object{"type": "string"}})
		}
		operation := object{"operationId": r.id, "summary": r.summary, "parameters": taken, "responses": responses}
		if r.body != nil && r.body.NumField() > 0 {
			body := schema(r.body, false)
			operation["requestBody"] = object{"required": body != nil && len(body.Required) > 0, "content": object{"application/json": object{"schema": body}}}
		}
		if needsToken && r.id != "health" {
			operation["security"] = []object{{"token": []string{}}}
		}
		if paths[r.path] == nil {
			paths[r.path] = object{}
		}
		paths[r.path][strings.ToLower(r.method)] = operation
	}
	refusal := object{
		"description": "400 bad input, 401 no token, 403 refused, 404 no such experiment, run or agent, 409 it exists or runs already, " +
			"413 too large, 422 the experiment's files are broken, 503 no homeserver or container engine",
		"content": object{"application/json": object{"schema": schema(reflect.TypeFor[failure](), true)}},
	}
	return object{
		"openapi": "3.1.0", "info": object{"title": "Chela experiments", "version": "1"}, "paths": paths,
		"components": object{"responses": object{"Error": refusal}, "securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}}},
	}, err
}

// allowMore lets an answer gain fields without breaking a client that validates it.
func allowMore(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.Properties != nil {
		s.AdditionalProperties = nil
	}
	allowMore(s.Items)
	for _, property := range s.Properties {
		allowMore(property)
	}
}
