package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

const (
	lowerAndDigits = "abcdefghijklmnopqrstuvwxyz0123456789"
	nameChars      = lowerAndDigits + "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-"
	maxNameLength  = 64
)

// CheckID reports why id cannot name a plugin, a channel, a model API or an executor.
func CheckID(id string) error {
	if !madeOf(id, lowerAndDigits+"-") || id[0] == '-' {
		return fmt.Errorf("%q is not a valid id: use 1 to %d lower-case letters, digits and hyphens, not starting with a hyphen", id, maxNameLength)
	}
	return nil
}

func madeOf(name, chars string) bool {
	return name != "" && len(name) <= maxNameLength && strings.Trim(name, chars) == ""
}

func checkProtocol(version int) error {
	if version != pluginv1.ProtocolVersion {
		return fmt.Errorf("the plugin is for protocol version %d and this Chela speaks version %d; get a build of the plugin that matches",
			version, pluginv1.ProtocolVersion)
	}
	return nil
}

type problems []error

func (p *problems) add(key string, err error) {
	if err != nil {
		*p = append(*p, fmt.Errorf("%s: %w", key, err))
	}
}

func (p *problems) require(ok bool, key, format string, args ...any) {
	if !ok {
		p.add(key, fmt.Errorf(format, args...))
	}
}

// Validate reports everything that is wrong with the manifest.
func (m *Manifest) Validate() error {
	var p problems
	p.add("protocol", checkProtocol(m.Protocol))
	p.add("id", CheckID(m.ID))
	p.require(madeOf(m.Version, nameChars+".+") && m.Version[0] != '.', "version", "%q is not a version; write one such as \"0.1.0\"", m.Version)
	p.require(len(m.Command) == 0 || m.Command[0] != "", "command", "its first word is empty")
	m.Permissions.validate(&p)
	p.require(m.ConfigSchema == nil || describesObject(m.ConfigSchema), "configSchema", `it must have "type": "object"`)
	seen := map[string]bool{}
	once := func(key string) {
		folded := strings.ToLower(key)
		p.require(!seen[folded], key, "it is listed twice")
		seen[folded] = true
	}
	for _, t := range m.Tools {
		p = append(p, t.Validate())
		once(fmt.Sprintf("tool %q", t.Name))
	}
	if d := m.Discovery; d != nil && d.Prefix != AnyPrefix {
		p.add("discovery.prefix", CheckID(d.Prefix))
	}
	for _, h := range m.Hooks {
		key := fmt.Sprintf("hook %q", h.Event)
		p.require(slices.Contains(Events(), h.Event), key, "there is no such event; the events are %v", Events())
		p.require(!h.Final || h.Event == BeforeToolCall, key, "only %s can be final", BeforeToolCall)
		p.require(!h.Recheck || h.Final, key, "only a final hook can recheck")
		p.require(len(h.Tools) == 0 || h.Event == BeforeToolCall || h.Event == AfterToolCall || h.Event == ApprovalResolved,
			key, "only a tool event can be limited to tools")
		p.require(h.TimeoutMs >= 0 && h.TimeoutMs <= 600_000, key, "a timeout is at most 10 minutes")
		for _, pattern := range h.Tools {
			p.require(madeOf(pattern, nameChars+"*"), key, "%q is not a tool's name", pattern)
		}
	}
	if m.Channel != nil {
		p.add("channel", CheckID(m.Channel.ID))
	}
	for _, api := range m.Models {
		p.add("models", CheckID(api.API))
		once(fmt.Sprintf("model API %q", api.API))
		for _, preset := range api.Presets {
			p.add("models.presets", CheckID(preset.ID))
			once(fmt.Sprintf("preset %q", preset.ID))
		}
	}
	for _, e := range m.Executors {
		p.add("executors", CheckID(e.Name))
		once(fmt.Sprintf("executor %q", e.Name))
	}
	for _, w := range m.WorkerProviders {
		p.add("workerProviders", CheckID(w.ID))
		once(fmt.Sprintf("worker provider %q", w.ID))
	}
	for _, d := range m.Decisions {
		p.add("decisions", CheckID(d.ID))
		once(fmt.Sprintf("Decision provider %q", d.ID))
	}
	for _, h := range m.Harnesses {
		p.add("harnesses", CheckID(h.ID))
		p.require(!IsReservedHarness(h.ID), "harnesses", "the id %q is reserved; choose another", h.ID)
		once(fmt.Sprintf("harness %q", h.ID))
	}
	if c := m.CodeRuntime; c != nil {
		p.require(c.Language == "javascript", "codeRuntime.language", `%q is not "javascript"`, c.Language)
	}
	m.validateMethods(&p, once)
	if m.View != nil {
		m.View.validate(&p)
	}
	return errors.Join(p...)
}

// Validate reports everything that is wrong with the tool.
func (t Tool) Validate() error {
	var p problems
	key := fmt.Sprintf("tool %.80q", t.Name)
	p.require(madeOf(t.Name, nameChars), key, "a name has 1 to %d letters, digits, underscores and hyphens", maxNameLength)
	p.require(t.Description != "", key, "it needs a description, which tells the model when to use it")
	p.require(describesObject(t.Schema), key, `its schema must have "type": "object"`)
	p.require(t.TimeoutMs >= 0, key, "its timeout is negative")
	return errors.Join(p...)
}

func (m Permissions) validate(p *problems) {
	p.require(m.Workspace == "" || m.Workspace == "read" || m.Workspace == "write",
		"permissions.workspace", `%q is neither "read" nor "write"`, m.Workspace)
	for _, name := range slices.Concat(m.Read, m.Write) {
		rooted := path.IsAbs(name) || strings.HasPrefix(name, "~/")
		p.require(rooted && !slices.Contains(strings.Split(name, "/"), ".."),
			"permissions", `the path %q must be absolute or start with "~/", and have no ".."`, name)
	}
	for _, port := range slices.Concat(m.Connect, m.Listen) {
		p.require(port >= 1 && port <= 65535, "permissions", "%d is not a TCP port", port)
	}
	for _, name := range m.Env {
		p.require(madeOf(name, nameChars), "permissions.env", "%q is not a variable's name", name)
	}
}

func describesObject(schema json.RawMessage) bool {
	var head struct {
		Type string `json:"type"`
	}
	return json.Unmarshal(schema, &head) == nil && head.Type == "object"
}
