package review

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
)

const (
	// mostRoom is how many bytes of the logs one prompt first carries, about 50,000 tokens. Each overflow
	// halves it, as far as leastRoom.
	mostRoom  = 192 << 10
	leastRoom = 3 << 10
	// maxParts bounds what judging one criterion can cost.
	maxParts  = 32
	maxQuotes = 5
	// maxWords bounds the characters of a reason or a quotation.
	maxWords = 600
)

// Verdict says whether a run met a criterion.
type Verdict string

// The verdicts.
const (
	Pass Verdict = "pass"
	Fail Verdict = "fail"
	// Unclear means that the judge could not tell, or that the logs do not bear out its quotations.
	Unclear Verdict = "unclear"
	// Unjudged means that no model gave an answer.
	Unjudged Verdict = "unjudged"
)

// Criterion is one of the acceptance criteria, and what the judge made of it.
type Criterion struct {
	Criterion string  `json:"criterion"`
	Verdict   Verdict `json:"verdict"`
	// Claimed is the judge's own verdict, where it was set aside for want of evidence.
	Claimed Verdict `json:"claimed,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Quotes  []Quote `json:"quotes"`
	Model   string  `json:"model,omitempty"`
}

// Quote is the judge's evidence. By, Kind and Anchor say where it was found.
type Quote struct {
	Text   string `json:"text"`
	Found  bool   `json:"found"`
	By     string `json:"by,omitempty"`
	Kind   string `json:"kind,omitempty"`
	Anchor string `json:"anchor,omitempty"`
}

// Judging says how the verdicts came about.
type Judging struct {
	Model string `json:"model,omitempty"`
	// Note says why any criteria are unjudged.
	Note string `json:"note,omitempty"`
	// Calls and Tokens count this review's use of the model, which is none for a verdict that it kept.
	Calls  int   `json:"calls"`
	Tokens int64 `json:"tokens"`
	// Evidence is a digest of what was judged. A verdict is kept for as long as it stays the same.
	Evidence string `json:"evidence"`
}

// judge gives each criterion a verdict: the earlier report's if that still holds, or else a new one.
// ask may be nil, and ref is the model that was asked for, if any.
func (r *Report) judge(ctx context.Context, ask model, ref string, earlier Report) {
	j := &judge{ask: ask, report: r, exhibits: r.exhibits(), room: mostRoom}
	r.Judging.Evidence = fmt.Sprintf("%x", sha256.Sum256([]byte(instructions+j.setting()+jsonLine(j.exhibits))))
	var obstacle error
	if len(r.messages) == 0 {
		obstacle = errors.New("the run has not come as far as its seed")
	} else if ask == nil {
		obstacle = errors.New("no model was asked")
	}
	for i := range r.Criteria {
		c := &r.Criteria[i]
		kept := slices.IndexFunc(earlier.Criteria, func(old Criterion) bool {
			return old.Criterion == c.Criterion && old.Model != "" && old.Model == cmp.Or(ref, old.Model)
		})
		if kept >= 0 && earlier.Judging.Evidence == r.Judging.Evidence {
			*c = earlier.Criteria[kept]
		} else if obstacle == nil {
			obstacle = j.decide(ctx, c)
		}
		r.Judging.Model = cmp.Or(r.Judging.Model, c.Model)
		if c.Verdict == Unjudged {
			r.Judging.Note = obstacle.Error()
		}
	}
}

type judge struct {
	ask      model
	report   *Report
	exhibits []exhibit
	room     int
}

// answer is what the judge is asked to write.
type answer struct {
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	Quotes  []struct {
		N    any    `json:"n"`
		Text string `json:"text"`
	} `json:"quotes"`
}

// decide leaves the criterion as it is if it returns an error.
func (j *judge) decide(ctx context.Context, c *Criterion) error {
	for {
		decided, err := j.read(ctx, c.Criterion)
		switch {
		case err == nil:
			*c = decided
			return nil
		case !errors.Is(err, errOverflow):
			return err
		}
		// Halving what was sent, which may be far less than the room, never repeats a prompt.
		if j.room = min(j.room, len(pack(j.exhibits, mostRoom)[0])) / 2; j.room < leastRoom {
			return fmt.Errorf("the judge's context holds less than %d KiB of logs; pass --model with a larger one", 2*leastRoom>>10)
		}
	}
}

// read shows the judge the logs at once if they fit. If not, it has notes taken on each part, and shows those.
func (j *judge) read(ctx context.Context, criterion string) (Criterion, error) {
	parts := pack(j.exhibits, j.room)
	if len(parts) == 1 {
		return j.conclude(ctx, criterion, j.prompt("log", parts[0], wholeTask, criterion))
	} else if len(parts) > maxParts {
		return Criterion{}, fmt.Errorf("the logs make %d parts of %d KiB for the judge, and the limit is %d; shorten the run, or pass --model with a larger context", len(parts), j.room>>10, maxParts)
	}
	var notes strings.Builder
	for i, part := range parts {
		found, _, err := j.consult(ctx, j.prompt("log", part, fmt.Sprintf(partTask, i+1, len(parts)), criterion))
		if err != nil {
			return Criterion{}, err
		}
		notes.WriteString(note(i+1, found, j.room/len(parts)))
	}
	return j.conclude(ctx, criterion, j.prompt("notes", notes.String(), notesTask, criterion))
}

// note passes on what was found in one part: the quotations that are real, as many as fit in about room bytes.
func note(part int, found Criterion, room int) string {
	type quote struct {
		Who  string `json:"who"`
		Kind string `json:"kind"`
		Text string `json:"text"`
	}
	finding, quotes := conversation.OneLine(found.Reason, max(room/2, 100)), []quote{}
	room -= len(finding)
	for _, q := range found.Quotes {
		if q.Found && (len(quotes) == 0 || len(q.Text) <= room) {
			quotes, room = append(quotes, quote{q.By, q.Kind, q.Text}), room-len(q.Text)
		}
	}
	return jsonLine(map[string]any{"part": part, "verdict": found.Verdict, "finding": finding, "quotes": quotes})
}

// conclude gives the judge a second try at an answer that cannot be used, and then sets its verdict aside.
func (j *judge) conclude(ctx context.Context, criterion, prompt string) (Criterion, error) {
	c, flaw, err := j.consult(ctx, prompt)
	if err == nil && flaw != "" {
		c, flaw, err = j.consult(ctx, fmt.Sprintf("%s\nAn earlier answer was refused, because %s. Answer again.\n", prompt, flaw))
	}
	if c.Criterion = criterion; flaw != "" && c.Verdict != Unclear {
		c.Verdict, c.Claimed = Unclear, c.Verdict
		c.Reason = fmt.Sprintf("The judge said %s, but %s. Its reason: %s", c.Claimed, flaw, c.Reason)
	}
	return c, err
}

// consult makes one call, checks the quotations, and says what is wrong with the answer, if anything.
func (j *judge) consult(ctx context.Context, prompt string) (c Criterion, flaw string, _ error) {
	reply, err := j.ask(ctx, prompt)
	if err != nil {
		return c, "", err
	}
	j.report.Judging.Calls++
	j.report.Judging.Tokens += reply.Usage.Input + reply.Usage.Output + reply.Usage.CacheRead + reply.Usage.CacheWrite
	c = Criterion{Model: reply.Model, Quotes: []Quote{}}
	a, ok := parseAnswer(reply.Text)
	if !ok {
		c.Verdict, c.Reason = Unclear, "The judge did not answer with a verdict: "+conversation.OneLine(reply.Text, excerptLength)
		return c, "it was not the JSON object that was asked for", nil
	}
	c.Verdict, c.Reason = a.Verdict, conversation.OneLine(a.Reason, maxWords)
	var found, invented, fromAgent bool
	for _, q := range a.Quotes[:min(len(a.Quotes), maxQuotes)] {
		n, _ := q.N.(float64)
		e, ok := locate(j.exhibits, int(n), q.Text)
		c.Quotes = append(c.Quotes, Quote{conversation.OneLine(q.Text, maxWords), ok, e.Who, e.Kind, e.anchor})
		found, invented, fromAgent = found || ok, invented || !ok, fromAgent || e.byAgent
	}
	switch {
	case c.Verdict != Unclear && len(c.Quotes) > 0 && !found:
		flaw = "none of its quotations is in the logs word for word"
	case c.Verdict == Pass && invented: // it may be the one on which the verdict rests
		flaw = "one of its quotations is not in the logs word for word"
	case c.Verdict == Pass && !fromAgent:
		flaw = "it quotes nothing that an agent said or did"
	}
	return c, flaw, nil
}

// parseAnswer takes the last verdict in a text, since models wrap theirs in prose or fences, and may
// repeat one that an agent planted before they give their own.
func parseAnswer(text string) (last answer, ok bool) {
	for i := 0; i < len(text); i++ {
		if text[i] != '{' {
			continue
		}
		var a answer
		decoder := json.NewDecoder(strings.NewReader(text[i:]))
		if decoder.Decode(&a) != nil {
			continue
		}
		if a.Verdict = Verdict(strings.ToLower(string(a.Verdict))); a.Verdict == Pass || a.Verdict == Fail || a.Verdict == Unclear {
			last, ok = a, true
		}
		i += int(decoder.InputOffset()) - 1
	}
	return last, ok
}
