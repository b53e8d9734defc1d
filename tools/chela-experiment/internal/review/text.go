package review

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
)

// maxListed bounds each list in the summary. The page and the JSON have the rest.
const maxListed = 10

// WriteText prints the summary of a run, or for several a line each and their pass rates.
func (v *Review) WriteText(w io.Writer) error {
	var out strings.Builder
	if v.Rates != nil {
		v.writeSeries(&out)
	} else {
		for _, r := range v.Runs {
			r.writeFacts(&out)
			r.writeVerdicts(&out)
			fmt.Fprintf(&out, "\nTimeline: %s\n", r.Page)
		}
	}
	_, err := io.WriteString(w, conversation.Printable(out.String()))
	return err
}

func (r *Report) writeFacts(out io.Writer) {
	fmt.Fprintf(out, "%s, run %s: %s\n\n", r.Experiment, r.Run, r.outcome())
	rows := []string{"AGENT\tTURNS\tTOOL CALLS\tERRORS\tMESSAGES\tTOKENS\tCOST"}
	var died, addressed, unanswered, problems []string
	for _, a := range r.Agents {
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d\t%d\t%d\t%d\t%s", a.Name, a.Turns, a.ToolCalls, a.FailedTurns+a.ToolErrors, a.Messages, a.Tokens, dollars(a.Cost)))
		if a.Died != "" {
			died = append(died, a.Name+": "+a.Died)
		}
	}
	writeTable(out, rows)
	for _, a := range r.Addressed {
		addressed = append(addressed, fmt.Sprintf("%s → %s ×%d", a.From, a.To, a.Count))
	}
	fmt.Fprintf(out, "\nWho addressed whom: %s\nNever answered: %s\n", listOrNobody(addressed), listOrNobody(r.NeverAnswered))
	if len(r.NeverAddressed) > 0 {
		fmt.Fprintf(out, "Never addressed: %s\n", listOrNobody(r.NeverAddressed))
	}
	for _, u := range r.Unanswered {
		unanswered = append(unanswered, fmt.Sprintf("%s %s → %s (%s): %s", r.offset(u.At), u.From, u.To, u.Why, conversation.OneLine(u.Text, 80)))
	}
	for _, p := range r.Problems {
		problems = append(problems, fmt.Sprintf("%s %s, %s: %s", r.offset(p.At), p.Agent, cmp.Or(p.Tool, "turn"), p.Text))
	}
	writeList(out, "Died", died)
	writeList(out, "Left unanswered", unanswered)
	writeList(out, "Errors", problems)
	writeList(out, "Damaged lines, which are left out", r.Damaged)
}

func (r *Report) writeVerdicts(out io.Writer) {
	fmt.Fprintf(out, "\n%s\n", r.score())
	for _, c := range r.Criteria {
		fmt.Fprintf(out, "  %-9s%s\n", strings.ToUpper(string(c.Verdict)), conversation.OneLine(c.Criterion, maxWords))
		if c.Reason != "" {
			fmt.Fprintf(out, "%11s%s\n", "", c.Reason)
		}
		for _, q := range c.Quotes {
			fmt.Fprintf(out, "%11s> %s: “%s”\n", "", cmp.Or(q.By, "NOT IN THE LOGS"), q.Text)
		}
	}
	if r.Judging.Note != "" {
		fmt.Fprintf(out, "Not judged: %s\n", r.Judging.Note)
	}
}

func (v *Review) writeSeries(out io.Writer) {
	last := v.Runs[len(v.Runs)-1]
	fmt.Fprintf(out, "%s, %d runs\n\n", last.Experiment, len(v.Runs))
	rows, note := []string{"RUN\tENDED\tTURNS\tERRORS\tUNANSWERED\tCOST\tCRITERIA MET"}, ""
	for _, r := range v.Runs {
		met := fmt.Sprintf("%d of %d", r.count(Pass), len(r.Criteria))
		if r.count(Unjudged) == len(r.Criteria) {
			met = string(Unjudged)
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%d\t%d\t%s\t%s", r.Run, cmp.Or(string(r.Reason), string(r.State)), len(r.turns), len(r.Problems), len(r.Unanswered), dollars(r.Cost), met))
		note = cmp.Or(note, r.Judging.Note)
	}
	writeTable(out, rows)
	fmt.Fprintf(out, "\n%s\n\n", v.Rates.facts())
	rows = []string{"PASSED\tRATE\t95% INTERVAL\tCRITERION"}
	for _, rate := range v.Rates.rows() {
		rows = append(rows, fmt.Sprintf("%d of %d\t%s\t%s\t%s", rate.Pass, rate.Judged(), rate.percent(), rate.interval(), conversation.OneLine(rate.Criterion, excerptLength)))
	}
	writeTable(out, rows)
	if note != "" {
		fmt.Fprintf(out, "\nRuns that were not judged count in no rate: %s\n", note)
	}
	fmt.Fprintf(out, "\nEach run's folder has its timeline. The last: %s\n", last.Page)
}

func (r *Report) outcome() string {
	text := string(r.State)
	if r.Reason != "" {
		text += " (" + string(r.Reason) + ")"
	}
	if !r.EndedAt.IsZero() {
		text += " after " + span(r.EndedAt.Sub(r.StartedAt))
	}
	if r.Error != "" {
		text += ": " + r.Error
	}
	return text
}

func (r *Report) score() string {
	switch {
	case len(r.Criteria) == 0:
		return "There are no acceptance criteria to judge"
	case r.count(Unjudged) == len(r.Criteria):
		return "Acceptance criteria"
	}
	return fmt.Sprintf("%d of %d criteria met, as judged by the model %s", r.count(Pass), len(r.Criteria), r.Judging.Model)
}

func (r *Rates) facts() string {
	return fmt.Sprintf("Of %d runs, %d had errors and %d left a message unanswered. The mean cost was %s.", r.Runs, r.WithErrors, r.WithUnanswered, dollars(r.MeanCost))
}

func (r *Rates) rows() []Rate {
	all := r.All
	all.Criterion = "All of them"
	return append(r.Criteria[:len(r.Criteria):len(r.Criteria)], all)
}

func (r Rate) percent() string {
	if r.Rate == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", *r.Rate*100)
}

func (r Rate) interval() string {
	if r.Rate == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f–%.0f%%", r.Low*100, r.High*100)
}

func dollars(cost float64) string {
	if cost > 0 && cost < 1 {
		return fmt.Sprintf("$%.4f", cost)
	}
	return fmt.Sprintf("$%.2f", cost)
}

func listOrNobody(items []string) string { return cmp.Or(strings.Join(items, ", "), "nobody") }

func writeTable(out io.Writer, rows []string) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush()
}

func writeList(out io.Writer, title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(out, "\n%s\n", title)
	}
	for _, item := range items[:min(len(items), maxListed)] {
		fmt.Fprintf(out, "  %s\n", conversation.OneLine(item, maxWords))
	}
	if len(items) > maxListed {
		fmt.Fprintf(out, "  and %d more\n", len(items)-maxListed)
	}
}
