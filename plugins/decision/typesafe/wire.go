package typesafe

import (
	"encoding/json"
	"slices"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/decision"
	"github.com/chela/chela/sdk/plainjson"
)

const (
	maxChoices = 255
	maxLevels  = 10
)

type question struct {
	Type string `json:"type"`
	// Instructions is sent even when it is null, since Kev requires the key.
	Instructions decision.Value `json:"instructions"`
	Criteria     any            `json:"criteria,omitempty"`
}

func wireType(t decision.Type) string {
	if t == decision.Boolean {
		return "noul"
	}
	return string(t)
}

// encodeRequest refuses what the service would, before anything leaves the host.
func encodeRequest(req *decision.Request, local bool) ([]byte, error) {
	if len(req.State) == 0 {
		return nil, decision.Errorf(decision.UnsupportedInput, "TypeSafe needs a state that is not null")
	}
	questions := map[string]question{}
	for _, q := range req.Questions {
		described := slices.ContainsFunc(q.Criteria, func(c decision.Criterion) bool { return len(c.Description) > 0 })
		switch n := len(q.Criteria); {
		case q.Type == decision.Choice && n > maxChoices, q.Type == decision.Score && n > maxLevels:
			return nil, decision.Errorf(decision.UnsupportedInput, "TypeSafe takes at most %d labels for a choice and %d levels for a score", maxChoices, maxLevels)
		case q.Type == decision.Boolean && !described && len(q.Instructions) == 0:
			return nil, decision.Errorf(decision.UnsupportedInput, "TypeSafe needs instructions or criteria for a boolean")
		}
		questions[q.ID] = question{wireType(q.Type), q.Instructions, encodeCriteria(q, local)}
	}
	return plainjson.Marshal(map[string]any{"model": req.Model, "state": req.State, "questions": questions})
}

func encodeCriteria(q decision.Question, local bool) any {
	if len(q.Criteria) == 0 {
		return nil
	}
	var levels []decision.Value
	named := map[string]decision.Value{}
	for _, c := range q.Criteria {
		level := c.Description
		if local {
			level = decision.Text(level.String()) // Kev's levels are text.
		}
		levels, named[c.Label] = append(levels, level), c.Description
	}
	if q.Type == decision.Score {
		return levels
	}
	return named
}

// answer uses pointers so that a missing number is not taken for zero.
type answer struct {
	Type                    string
	Choice                  string
	Noul, Score, Confidence *float64
	Probabilities           map[string]*float64
	Legend                  map[string]json.RawMessage
}

// decodeReply checks that the reply has each part, and leaves their ranges to the gateway.
func decodeReply(data []byte, questions []decision.Question) (none decision.Response, _ error) {
	var reply struct {
		Model   string
		Answers map[string]answer
		Usage   struct {
			Input  int64 `json:"input_tokens"`
			Output int64 `json:"output_tokens"`
		}
	}
	if json.Unmarshal(data, &reply) != nil || len(reply.Answers) != len(questions) {
		return none, decision.Errorf(decision.InvalidResponse, "the reply is not JSON with one answer for each question")
	}
	resp := decision.Response{Model: reply.Model, Answers: map[string]decision.Answer{}, Usage: sdk.Usage{Input: reply.Usage.Input, Output: reply.Usage.Output}}
	for _, q := range questions {
		var ok bool
		if resp.Answers[q.ID], ok = reply.Answers[q.ID].to(q); !ok {
			return none, decision.Errorf(decision.InvalidResponse, "the answer to %.80q does not fit its question", q.ID)
		}
	}
	return resp, nil
}

func (a answer) to(q decision.Question) (out decision.Answer, ok bool) {
	switch {
	case a.Type != wireType(q.Type):
		return out, false
	case q.Type == decision.Boolean && a.Noul != nil:
		return decision.Answer{ProbabilityTrue: *a.Noul}, true
	case q.Type == decision.Score && a.Score != nil && len(a.Legend) == len(q.Criteria):
		out.Score = *a.Score
	case q.Type == decision.Choice:
		out.Choice = a.Choice
	default:
		return out, false
	}
	for _, c := range q.Criteria {
		p := a.Probabilities[c.Label]
		if p == nil {
			return out, false
		}
		out.Probabilities = append(out.Probabilities, *p)
	}
	out.Confidence = a.Confidence
	return out, a.Confidence != nil && len(a.Probabilities) == len(q.Criteria)
}
