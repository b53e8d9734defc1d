package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/plainjson"
)

const (
	maxQueryBytes = 2048
	// The limits on a batch of queries.
	maxBatchQueries    = 16
	maxBatchBytes      = 512
	maxBatchCandidates = 50
	maxBatchReply      = 4000
)

func searchControls() []*pluginv1.ToolDefinition {
	const query = `"query":{"type":"string"},"limit":{"type":"integer"}`
	return []*pluginv1.ToolDefinition{{
		Name: SearchTool, Description: "Find tools by English keywords, with one query or several.",
		SchemaJson: []byte(`{"type":"object","properties":{` + query + `,"queries":{"type":"array","items":{"type":"object","properties":{` + query + `}}}}}`),
	}, {
		Name: DescribeTool, Description: "Get a tool's full description and parameters.",
		SchemaJson: []byte(`{"type":"object","required":["id"],"properties":{"id":{"type":"string"}}}`),
	}, {
		Name: CallTool, Description: "Call a tool by id or name, with its arguments in args.",
		SchemaJson: []byte(`{"type":"object","required":["id"],"properties":{"id":{"type":"string"},"args":{"type":"object","additionalProperties":true}}}`),
	}}
}

// Search returns the best matches. A limit of zero means the default.
func (s *Surface) Search(query string, limit int) ([]Hit, error) {
	if len(query) > maxQueryBytes || limit < 0 {
		return nil, fmt.Errorf("a query is a few keywords, of at most %d bytes, and its limit is positive", maxQueryBytes)
	}
	hits := []Hit{}
	for _, e := range s.rank(query, min(cmp.Or(limit, s.defaultLimit), s.maxLimit)) {
		hits = append(hits, e.Hit())
	}
	return hits, nil
}

type query struct {
	Query string `json:"query"`
	// Limit is a json.Number since small models put numbers in quotes.
	Limit json.Number `json:"limit"`
}

func (s *Surface) search(q query) ([]Hit, error) {
	limit, _ := q.Limit.Float64()
	return s.Search(q.Query, int(max(-1, min(limit, maxBatchCandidates))))
}

// Answer serves tool_search and tool_describe, which read the surface and nothing else.
func (s *Surface) Answer(control, arguments string) (string, error) {
	var args struct {
		query
		Queries []query `json:"queries"`
		ID      string  `json:"id"`
		Name    string  `json:"name"`
	}
	if err := json.Unmarshal([]byte(cmp.Or(strings.TrimSpace(arguments), "{}")), &args); err != nil {
		return "", fmt.Errorf(`invalid arguments; write {"query": "keywords"} for %s and {"id": "…"} for %s`, SearchTool, DescribeTool)
	}
	switch {
	case control == DescribeTool:
		e, err := s.Find(cmp.Or(args.ID, args.Name))
		if err != nil {
			return "", err
		}
		return Encode(e.Describe()), nil
	case len(args.Queries) == 0:
		hits, err := s.search(args.query)
		return Encode(hits), err
	case strings.TrimSpace(args.Query) != "":
		args.Queries = slices.Insert(args.Queries, 0, args.query)
	}
	return s.searchBatch(args.Queries)
}

type batch struct {
	Results   []batchResult `json:"results"`
	Truncated bool          `json:"truncated,omitempty"`
}

type batchResult struct {
	Query      string `json:"query"`
	Candidates []Hit  `json:"candidates"`
	Truncated  bool   `json:"truncated,omitempty"`
}

func (s *Surface) searchBatch(queries []query) (string, error) {
	size, candidates := 0, 0
	for _, q := range queries {
		size += len(q.Query)
	}
	if len(queries) > maxBatchQueries || size > maxBatchBytes {
		return "", fmt.Errorf("a batch holds at most %d queries, of %d bytes in all; send fewer or shorter ones", maxBatchQueries, maxBatchBytes)
	}
	var reply batch
	for _, q := range queries {
		hits, err := s.search(q)
		if err != nil {
			return "", err
		}
		reply.Results, candidates = append(reply.Results, batchResult{Query: q.Query, Candidates: hits}), candidates+len(hits)
	}
	for ; ; candidates-- {
		if candidates <= maxBatchCandidates {
			if text := Encode(reply); candidates == 0 || utf8.RuneCountInString(text) <= maxBatchReply {
				return text, nil
			}
		}
		// The lowest rank is at the end of the longest list, and a later query gives way first.
		longest := &reply.Results[0]
		for i := range reply.Results {
			if len(reply.Results[i].Candidates) >= len(longest.Candidates) {
				longest = &reply.Results[i]
			}
		}
		longest.Candidates, longest.Truncated, reply.Truncated = longest.Candidates[:len(longest.Candidates)-1], true, true
	}
}

// Unwrap returns the tool and the arguments that a tool_call means. Small models often put the
// arguments beside the id, under another key, or in a string, and all of these are understood.
func (s *Surface) Unwrap(arguments string) (*Entry, []byte, error) {
	fields, ok := object(json.RawMessage(arguments))
	if !ok {
		return nil, nil, errors.New(`invalid arguments; write {"id": "the tool", "args": {…}}`)
	}
	target, err := s.takeTarget(fields)
	if err != nil {
		return nil, nil, err
	}
	has := func(key string) bool { _, ok := target.parameters().Properties[key]; return ok }
	for _, key := range []string{"args", "arguments", "input", "parameters", "params"} {
		value, written := fields[key]
		inner, nested := object(value)
		switch {
		case !written || has(key) && (key != "args" || !nested):
			continue
		case !nested && string(value) != "null" && string(value) != `""`:
			return nil, nil, fmt.Errorf("%s must be an object: %s", key, target.Signature())
		}
		delete(fields, key)
		for name, value := range inner {
			fields[name] = value
		}
		break
	}
	return target, []byte(Encode(fields)), nil
}

// takeTarget removes the fields that name the tool. The target may have an id or a name of its own.
func (s *Surface) takeTarget(fields map[string]json.RawMessage) (target *Entry, err error) {
	_, nested := fields["args"]
	for _, key := range []string{"id", "toolId", "tool", "name"} {
		var id string
		if json.Unmarshal(fields[key], &id) != nil {
			continue
		}
		switch e, failure := s.Find(id); {
		case failure != nil:
			err = cmp.Or(err, failure)
		case target == nil || target == e:
			target = e
			delete(fields, key)
		case !nested:
			return nil, fmt.Errorf("both %s and %s are named; put the tool in id, and its arguments in args", target.ID, e.ID)
		}
	}
	if target == nil {
		return nil, cmp.Or(err, errors.New("id is missing; it names the tool, and args holds its arguments"))
	}
	return target, nil
}

// object reads a JSON object, which may be inside a string.
func object(data json.RawMessage) (fields map[string]json.RawMessage, ok bool) {
	var quoted string
	if json.Unmarshal(data, &quoted) == nil {
		data = []byte(quoted)
	}
	err := json.Unmarshal(data, &fields)
	return fields, err == nil && fields != nil
}

// Envelope returns what tool_call answers, given the tool's own answer.
func (e *Entry) Envelope(text string, isJSON bool) string {
	var result any = text
	if isJSON && json.Valid([]byte(text)) {
		result = json.RawMessage(text)
	}
	tool := map[string]string{"id": e.ID, "name": e.Name, "source": e.Source}
	return `{"tool":` + Encode(tool) + `,"result":` + Encode(result) + "}"
}

// Encode returns JSON for a model to read, without the escapes that only HTML needs.
func Encode(value any) string {
	text, _ := plainjson.Marshal(value) // Callers pass only what can be encoded.
	return string(text)
}
