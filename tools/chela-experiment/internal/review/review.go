// Package review reads what a run left behind, and says what happened and whether that meets the
// experiment's criteria.
//
// The facts come from the logs alone. A verdict comes from a model, and passes only with a quotation
// that is found in an agent's own words or calls. What agents wrote stays text in the judge's prompt,
// in a terminal and in the page.
package review

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/internal/atomicfile"
)

// The files that a review leaves in a run's folder.
const (
	pageFile   = "review.html"
	reportFile = "review.json"
)

// Options say how to judge.
type Options struct {
	// Criteria replace those with which the runs began, unless nil.
	Criteria []string
	// Chela is the program whose `infer` calls the judge, with this process's environment and so with
	// the operator's own config. If it is empty, no model is called.
	Chela string
	// Model is the judge, as provider/id. The default is that of the operator's default agent.
	Model string
}

// Review covers one run, or the repeats of one.
type Review struct {
	Runs []*Report `json:"runs"`
	// Rates is set for more than one run.
	Rates *Rates `json:"rates,omitempty"`
}

// Report is the review of one run.
type Report struct {
	Experiment  string            `json:"experiment"`
	Description string            `json:"description"`
	Run         string            `json:"run"`
	State       experiment.State  `json:"state"`
	Reason      experiment.Reason `json:"reason,omitempty"`
	Error       string            `json:"error,omitempty"`
	// StartedAt is when the seed was posted, or when a run without one began.
	StartedAt time.Time `json:"startedAt"`
	EndedAt   time.Time `json:"endedAt,omitzero"`

	Agents     []Agent      `json:"agents"`
	Addressed  []Address    `json:"addressed"`
	Unanswered []Unanswered `json:"unanswered"`
	// NeverAnswered names the agents that were addressed and answered nothing.
	NeverAnswered []string `json:"neverAnswered"`
	// NeverAddressed names those that nobody mentioned.
	NeverAddressed []string  `json:"neverAddressed"`
	Problems       []Problem `json:"problems"`
	// Cost is the agents' spend in US dollars.
	Cost float64 `json:"cost"`
	// Damaged describes the lines of the logs that could not be read.
	Damaged []string `json:"damaged,omitempty"`

	Criteria []Criterion `json:"criteria"`
	Judging  Judging     `json:"judging"`
	// Page is the path of the HTML file.
	Page string `json:"page"`

	messages []message
	turns    []turn
}

// Runs reviews runs, and saves a page and a report in the folder of each. A judge that is missing or
// fails is no error: the report then has the facts, and its Judging says why it has no more.
func Runs(ctx context.Context, runs []experiment.Run, o Options) (*Review, error) {
	var ask model
	if o.Chela != "" {
		ask = infer(o.Chela, o.Model)
	}
	return reviewWith(ctx, runs, o, ask)
}

func reviewWith(ctx context.Context, runs []experiment.Run, o Options, ask model) (*Review, error) {
	review := &Review{Runs: []*Report{}}
	for _, run := range runs {
		report, err := read(run, o.Criteria)
		if err != nil {
			return nil, err
		}
		report.judge(ctx, ask, o.Model, earlierReport(run))
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		// Saved at once, so that verdicts which were paid for outlast an interrupt.
		if err := experiment.WriteJSON(filepath.Join(run.Dir, reportFile), report); err != nil {
			return nil, fmt.Errorf("cannot save the review: %w", err)
		}
		review.Runs = append(review.Runs, report)
	}
	if len(runs) > 1 {
		review.Rates = tally(review.Runs)
	}
	for _, report := range review.Runs {
		if err := report.savePage(review.Rates); err != nil {
			return nil, fmt.Errorf("cannot save the review: %w", err)
		}
	}
	return review, nil
}

func read(run experiment.Run, criteria []string) (*Report, error) {
	record, err := run.Record()
	if err != nil {
		return nil, err
	}
	room, err := run.Messages()
	if err != nil {
		return nil, err
	}
	r := &Report{
		Experiment: record.Experiment, Description: record.Definition.Description, Run: run.ID, State: record.State, Reason: record.Reason,
		Error: record.Error, StartedAt: record.StartedAt, EndedAt: record.EndedAt, Page: filepath.Join(run.Dir, pageFile), Criteria: []Criterion{},
	}
	logs := map[string][]conversation.Log{}
	for _, agent := range record.Agents {
		if logs[agent.Name], err = conversation.ReadAgent(run.LogsDir(agent.Name)); err != nil {
			return nil, err
		}
	}
	r.gatherFacts(record, room, logs)
	if criteria == nil {
		criteria = record.Definition.AcceptanceCriteria
	}
	for _, text := range criteria {
		r.Criteria = append(r.Criteria, Criterion{Criterion: text, Verdict: Unjudged, Quotes: []Quote{}})
	}
	return r, nil
}

// earlierReport is empty if there is none that can be read, which only means judging again.
func earlierReport(run experiment.Run) (earlier Report) {
	if text, err := os.ReadFile(filepath.Join(run.Dir, reportFile)); err != nil || json.Unmarshal(text, &earlier) != nil {
		return Report{}
	}
	return earlier
}

func (r *Report) savePage(rates *Rates) error {
	var page bytes.Buffer
	if err := pageTemplate().Execute(&page, r.layOut(rates)); err != nil {
		return err
	}
	return atomicfile.Replace(r.Page, func(w io.Writer) error {
		_, err := page.WriteTo(w)
		return err
	})
}
