package catalog

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/chela/chela/kernel/internal/clip"
	"github.com/chela/chela/kernel/internal/gate"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// Where a tool comes from. The spellings are OpenClaw's, which prompts and skills already use in ids.
const (
	firstParty = "openclaw"
	fromMCP    = "mcp"
	fromClient = "client"
	coreSource = "core"
)

const maxHitDescription = 240

// Entry is one tool. It is shared, and must not be changed.
type Entry struct {
	// ID is "source:sourceName:name".
	ID, Source, SourceName string
	Name, Description      string
	Schema                 json.RawMessage
	Sequential             bool

	directOnly bool
	definition *pluginv1.ToolDefinition
	parameters func() *schema
	signature  func() string
}

func newEntry(source, sourceName string, d *pluginv1.ToolDefinition) *Entry {
	e := &Entry{
		ID: source + ":" + sourceName + ":" + d.GetName(), Source: source, SourceName: sourceName,
		Name: d.GetName(), Description: d.GetDescription(), Schema: d.GetSchemaJson(),
		definition: d, parameters: sync.OnceValue(func() *schema { return parseSchema(d.GetSchemaJson()) }),
	}
	e.signature = sync.OnceValue(func() string { return e.parameters().brief() })
	return e
}

func entryOf(t *gate.Listed) *Entry {
	source, name := firstParty, t.Plugin
	if t.Builtin && t.Plugin == fromMCP {
		source = fromMCP
		name, _, _ = strings.Cut(t.Name, "__")
	} else if t.Builtin {
		name = coreSource
	}
	e := newEntry(source, name, t.Definition)
	e.directOnly, e.Sequential = t.DirectOnly, t.Sequential
	return e
}

func clientEntry(t turn.ClientTool) *Entry {
	e := newEntry(fromClient, fromClient, &pluginv1.ToolDefinition{Name: t.Name, Description: t.Description, SchemaJson: t.Schema})
	e.directOnly = t.DirectOnly
	return e
}

// ShortName is an MCP tool's name without its server's, and otherwise Name.
func (e *Entry) ShortName() string {
	if e.Source != fromMCP {
		return e.Name
	}
	return strings.TrimPrefix(e.Name, e.SourceName+"__")
}

// Hit is a tool as a search shows it.
type Hit struct {
	ID          string `json:"id"`
	Source      string `json:"source"`
	SourceName  string `json:"sourceName"`
	Name        string `json:"name"`
	Description string `json:"description"`
	// Input is a signature in the manner of TypeScript.
	Input string   `json:"input"`
	MCP   *MCPName `json:"mcp,omitempty"`
	// Parameters is set by Describe.
	Parameters json.RawMessage `json:"parameters,omitempty"`
}

// MCPName places a tool on its server.
type MCPName struct {
	ServerName string `json:"serverName"`
	ToolName   string `json:"toolName"`
}

// Hit returns the tool in brief. Others' schemas are left to Describe, since they may say anything.
func (e *Entry) Hit() Hit {
	h := Hit{ID: e.ID, Source: e.Source, SourceName: e.SourceName, Name: e.Name, Description: oneLine(e.Description, maxHitDescription), Input: "unknown"}
	switch e.Source {
	case firstParty:
		h.Input = e.Signature()
	case fromMCP:
		h.MCP = &MCPName{e.SourceName, e.ShortName()}
	}
	return h
}

// Describe returns the tool in full.
func (e *Entry) Describe() Hit {
	h := e.Hit()
	h.Description, h.Parameters = e.Description, e.Schema
	return h
}

// Find returns the tool that has an id, or a name that no other has. Its error is for a model to read.
func (s *Surface) Find(id string) (*Entry, error) {
	switch found := s.named(id); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("several tools are named %q; use one of the ids %s", id, ids(found))
	}
	err := fmt.Errorf("no tool has the id %.80q; search for one", id)
	if near := s.rank(id[:min(len(id), maxQueryBytes)], 3); len(near) > 0 {
		err = fmt.Errorf("%w, or try %s", err, ids(near))
	}
	return nil, err
}

// named prefers the exact spelling, since two tools may differ only in case.
func (s *Surface) named(id string) []*Entry {
	id = strings.TrimSpace(id)
	var alike, short []*Entry
	for _, e := range s.findable {
		switch name := e.ShortName(); {
		case id == e.ID || id == e.Name:
			return []*Entry{e}
		case strings.EqualFold(id, e.ID) || strings.EqualFold(id, e.Name) || id == "automations" && e.Name == "cron":
			alike = append(alike, e)
		case strings.HasSuffix(id, name) && (id == name || id == e.Source+":"+e.SourceName+":"+name):
			short = append(short, e)
		}
	}
	if len(alike) > 0 {
		return alike
	}
	return short
}

func ids(entries []*Entry) string {
	var all []string
	for _, e := range entries[:min(len(entries), 8)] {
		all = append(all, e.ID)
	}
	return strings.Join(all, ", ")
}

// oneLine makes one line of at most limit characters.
func oneLine(text string, limit int) string {
	return clip.Chars(strings.Join(strings.Fields(text[:min(len(text), 16*limit)]), " "), limit)
}
