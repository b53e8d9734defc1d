//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// TestReleasedSurface fails if anything that a release made public is gone or has changed.
func TestReleasedSurface(t *testing.T) {
	t.Parallel()
	now := publicSurface(t)
	for _, r := range releases(t) {
		for line := range strings.Lines(fileAt(t, r.path("surface.txt"))) {
			if _, found := slices.BinarySearch(now, strings.TrimSpace(line)); !found {
				t.Errorf("gone or changed since %s: %s", filepath.Base(string(r)), line)
			}
		}
	}
}

// surface is a set of lines, each a fact that a program may rely on. Adding to the product adds
// lines and changes none, as in the files of Go's own api folder.
type surface map[string]bool

func (s surface) add(format string, args ...any) {
	s[strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")] = true
}

func publicSurface(t *testing.T) []string {
	s, h := surface{}, startGateway(t, `plugins: {entries: {workboard: {enabled: true}}}`)
	s.addGo(t)
	s.addCommand(h, nil)
	s.addConfig(h)
	s.addPlugins(h)
	s.addRoutes(h)
	s.addMethods(h)
	s.addExperimentRoutes(t)
	return slices.Sorted(maps.Keys(s))
}

var (
	helpCommand = regexp.MustCompile(`^  ([a-z][\w-]*)( |$)`)
	helpFlag    = regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)( \S)?`)
)

// addCommand reads a command's help, and that of each command below it.
func (s surface) addCommand(h *home, path []string) {
	name := strings.Join(append([]string{"chela"}, path...), " ")
	s.add("command %s", name)
	_, help, _ := strings.Cut(h.chela(append(path, "--help")...), "Usage:\n")
	for _, section := range strings.Split(help, "\n\n")[1:] {
		title, body, _ := strings.Cut(section, "\n")
		for line := range strings.Lines(body) {
			flag, command := helpFlag.FindStringSubmatch(line), helpCommand.FindStringSubmatch(line)
			switch {
			case title == "Aliases:":
				for _, alias := range strings.Split(line, ",")[1:] {
					s.add("command %s alias %s", name, alias)
				}
			case strings.HasSuffix(title, "Flags:") && flag != nil && flag[2] != "--help":
				if s.add("command %s %s %s", name, flag[2], map[bool]string{true: "VALUE"}[flag[3] != ""]); flag[1] != "" {
					s.add("command %s %s is %s", name, flag[1], flag[2])
				}
			case strings.HasSuffix(title, ":") && title != "Examples:" && command != nil && command[1] != "help" && command[1] != "chela":
				s.addCommand(h, append(slices.Clip(path), command[1]))
			}
		}
	}
}

type jsonObject = map[string]any

// addSchema lists each key that a JSON Schema describes, with its types, values and default.
func (s surface) addSchema(at string, node any, defs jsonObject) {
	schema, _ := node.(jsonObject)
	if ref, ok := schema["$ref"].(string); ok {
		name := strings.TrimPrefix(ref, "#/$defs/")
		if name == "SecretRef" {
			s.add("%s: SecretRef", at)
		} else if name != "Variable" && name != "Include" {
			rest := maps.Clone(defs) // A definition is not entered again from within itself.
			delete(rest, name)
			s.addSchema(at, defs[name], rest)
		}
	}
	for keyword, value := range schema {
		list, isList := value.([]any)
		if !isList {
			list = []any{value}
		}
		switch keyword {
		case "type", "enum":
			for _, item := range list {
				s.add("%s: %s %v", at, keyword, item)
			}
		case "default":
			text, _ := json.Marshal(value)
			s.add("%s: default %s", at, text)
		case "anyOf", "allOf", "oneOf":
			for _, form := range list {
				s.addSchema(at, form, defs)
			}
		case "items":
			s.addSchema(at+"[]", value, defs)
		case "additionalProperties":
			s.addSchema(at+".*", value, defs)
		case "properties":
			for key, property := range value.(jsonObject) {
				s.addSchema(at+"."+key, property, defs)
			}
		}
	}
}

func (s surface) addConfig(h *home) {
	var schema jsonObject
	mustDo(h.t, json.Unmarshal([]byte(h.chela("config", "schema")), &schema))
	s.addSchema("config ", schema, schema["$defs"].(jsonObject))

	// A channel's own keys are in no schema.
	files, _ := filepath.Glob(filepath.Join(checkout, "plugins/channels/*/*.go"))
	settings, key := regexp.MustCompile(`(?s)\ntype settings struct \{.*?\n\}`), regexp.MustCompile(`json:"(\w+)`)
	for _, file := range files {
		for _, match := range key.FindAllStringSubmatch(settings.FindString(fileAt(h.t, file)), -1) {
			s.add("config .channels.%s.%s", filepath.Base(filepath.Dir(file)), match[1])
		}
	}
}

// addPlugins lists the bundled plugins' settings, and the tools that policies and API clients name.
func (s surface) addPlugins(h *home) {
	var list struct {
		Plugins []struct {
			ID       string
			Manifest struct {
				ConfigSchema any
				Tools        []struct {
					Name   string
					Schema any
				}
				Methods []struct{ Name, Scope string }
			}
		}
	}
	mustDo(h.t, h.dial().Call(h.t.Context(), "plugins.list", nil, &list))
	for _, p := range list.Plugins {
		s.add("plugin %s", p.ID)
		s.addSchema("config .plugins.entries."+p.ID+".config", p.Manifest.ConfigSchema, nil)
		for _, tool := range p.Manifest.Tools {
			s.addSchema("tool "+tool.Name, tool.Schema, nil)
		}
		for _, method := range p.Manifest.Methods {
			s.add("method %s needs %s", method.Name, method.Scope)
		}
	}
}

// addRoutes tries the routes that the API's page lists, and those that a release had.
func (s surface) addRoutes(h *home) {
	text := "`GET /health` `GET /ready` " + fileAt(h.t, checkout, "docs/api.md")
	recorded, _ := filepath.Glob(filepath.Join(releasesFolder, "*", "surface.txt"))
	for _, path := range recorded {
		data, _ := os.ReadFile(path)
		text += strings.ReplaceAll(string(data), "route gateway ", "`")
	}
	for _, route := range regexp.MustCompile("`(GET|POST) (/[\\w/]+)").FindAllStringSubmatch(text, -1) {
		request, err := http.NewRequestWithContext(h.t.Context(), route[1], h.URL+route[2], strings.NewReader("{}"))
		mustDo(h.t, err)
		request.Header.Set("Authorization", "Bearer "+gatewayToken)
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		mustDo(h.t, err)
		response.Body.Close()
		// The Control UI answers any other path with its page.
		kind, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
		s.add("route gateway %s %s answers %d %s", route[1], route[2], response.StatusCode, kind)
	}
}

// addMethods learns each method's scope from the refusal of a client that has only the narrowest one.
func (s surface) addMethods(h *home) {
	ctx := h.t.Context()
	conn, _, err := websocket.Dial(ctx, h.URL, nil) //nolint:bodyclose // The library owns the body.
	mustDo(h.t, err)
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	type frame struct {
		Type    string
		Payload json.RawMessage
		Error   struct{ Message string }
	}
	call := func(method string, params jsonObject) (answer frame) {
		mustDo(h.t, wsjson.Write(ctx, conn, jsonObject{"type": "req", "id": method, "method": method, "params": params}))
		for answer.Type != "res" {
			mustDo(h.t, wsjson.Read(ctx, conn, &answer))
		}
		return answer
	}
	var hello struct {
		Features struct{ Methods, Events []string }
	}
	params := jsonObject{"minProtocol": 4, "maxProtocol": 4, "scopes": []string{"operator.pairing"}, "auth": jsonObject{"token": gatewayToken}}
	mustDo(h.t, json.Unmarshal(call("connect", params).Payload, &hello))
	for _, method := range hello.Features.Methods {
		scope, refused := strings.CutPrefix(call(method, jsonObject{}).Error.Message, "missing scope: ")
		if !refused {
			scope = "at most operator.pairing"
		}
		s.add("method %s needs %s", method, scope)
	}
	for _, event := range hello.Features.Events {
		s.add("event %s", event)
	}
}

func (s surface) addExperimentRoutes(t *testing.T) {
	type content struct {
		Content map[string]struct{ Schema any }
	}
	var document struct {
		Paths map[string]map[string]struct {
			Parameters  []struct{ Name string }
			RequestBody content
			Responses   map[string]content
		}
	}
	laboratory{newHome(t)}.serve(t).call("GET /openapi.json", "", http.StatusOK, &document)
	for path, methods := range document.Paths {
		for method, operation := range methods {
			at := "route experiment " + strings.ToUpper(method) + " " + path
			s.add("%s", at)
			for _, parameter := range operation.Parameters {
				s.add("%s takes %s", at, parameter.Name)
			}
			s.addSchema(at+" body", operation.RequestBody.Content["application/json"].Schema, nil)
			for status, response := range operation.Responses {
				if strings.HasPrefix(status, "2") {
					s.addSchema(at+" "+status, response.Content["application/json"].Schema, nil)
				}
			}
		}
	}
}
