package review

import (
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"sync"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
)

const (
	// laneHeight is in pixels, and page.css agrees with it.
	laneHeight = 44
	axisHeight = 24
	// colours is how many of them page.css has for agents.
	colours = 8
	// maxShownBytes bounds one text in the page. The logs have it whole.
	maxShownBytes = 16 << 10
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
)

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"dollars": dollars, "arguments": arguments, "percent": Rate.percent, "interval": Rate.interval, "rows": (*Rates).rows, "facts": (*Rates).facts,
		"shown": func(text string) string { return conversation.Printable(clip(text, maxShownBytes)) },
	}).Parse(pageHTML))
})

// page is what page.html draws.
type page struct {
	*Report
	Rates          *Rates
	CSS            template.CSS
	Outcome, Score string
	Overall        Verdict
	Passed         int

	// Lanes has everyone who took part, in the order in which the work reached them.
	Lanes  []string
	Height int
	Ticks  []mark
	Bars   []mark
	Dots   []mark
	Arrows []mark
	Events []event

	length time.Duration
}

// mark is a shape on the timeline. X and Width are percentages, so that it fills any window without a script.
type mark struct {
	X, Width             string
	Y, ToY               int
	Class, Label, Anchor string
}

// event is a message or a turn.
type event struct {
	Message *message
	Turn    *turn
	Summary string
	at      time.Time
}

func (r *Report) layOut(rates *Rates) *page {
	p := &page{Report: r, Rates: rates, CSS: template.CSS(pageCSS), Outcome: r.outcome(), Score: r.score(), Overall: r.overall(), Passed: r.count(Pass), length: 100 * time.Millisecond}
	// The axis ends with the last thing that happened, since most runs then sit idle until their timeout.
	for _, m := range r.messages {
		p.addLanes(m.From)
		p.addLanes(m.To...)
		p.length = max(p.length, m.At.Sub(r.StartedAt))
	}
	for _, t := range r.turns {
		p.length = max(p.length, t.Ended.Sub(r.StartedAt))
	}
	for _, agent := range r.Agents {
		p.addLanes(agent.Name)
	}
	p.Height = axisHeight + laneHeight*len(p.Lanes)
	p.drawAxis()
	p.drawMessages()
	p.drawTurns()
	slices.SortStableFunc(p.Events, func(a, b event) int { return a.at.Compare(b.at) })
	return p
}

func (p *page) addLanes(names ...string) {
	for _, name := range names {
		if !slices.Contains(p.Lanes, name) {
			p.Lanes = append(p.Lanes, name)
		}
	}
}

func (p *page) drawAxis() {
	step := 20 * time.Millisecond
	for _, next := range []time.Duration{50, 100, 200, 500, 1e3, 2e3, 5e3, 10e3, 15e3, 30e3, 60e3, 120e3, 300e3, 600e3, 1800e3} {
		if p.length/step > 8 {
			step = next * time.Millisecond
		}
	}
	for p.length/step > 8 {
		step *= 2
	}
	for at := time.Duration(0); at <= p.length; at += step {
		p.Ticks = append(p.Ticks, mark{X: p.x(p.StartedAt.Add(at)), Label: at.String()})
	}
}

func (p *page) drawMessages() {
	for _, m := range p.messages {
		dot := mark{X: p.x(m.At), Y: p.y(m.From), Class: p.Colour(m.From), Anchor: m.Anchor}
		dot.Label = fmt.Sprintf("%s %s: %s", p.offset(m.At), m.From, conversation.OneLine(m.Body, excerptLength))
		p.Dots, p.Events = append(p.Dots, dot), append(p.Events, event{Message: &m, at: m.At})
		for _, to := range m.To {
			arrow := mark{X: dot.X, Y: dot.Y, ToY: p.y(to), Class: "answered"}
			if slices.ContainsFunc(p.Unanswered, func(u Unanswered) bool { return u.Anchor == m.Anchor && u.To == to }) {
				arrow.Class = "unanswered"
			}
			// The head stops at the edge of the turn that the message starts.
			if arrow.ToY > arrow.Y {
				arrow.ToY -= 10
			} else {
				arrow.ToY += 10
			}
			p.Arrows = append(p.Arrows, arrow)
		}
	}
}

func (p *page) drawTurns() {
	for _, t := range p.turns {
		took := t.Ended.Sub(t.Timestamp)
		summary := fmt.Sprintf("%s, %s, %d tokens", span(took), plural(len(t.ToolCalls), "tool call"), t.Usage.Tokens())
		p.Bars = append(p.Bars, mark{
			X: p.x(t.Timestamp), Width: fmt.Sprintf("%.2f%%", max(p.share(took), 0.5)), Y: p.y(t.Agent) - 9, Class: p.Colour(t.Agent) + " " + t.StopReason,
			Label: fmt.Sprintf("%s %s's turn: %s", p.offset(t.Timestamp), t.Agent, summary), Anchor: t.Anchor,
		})
		p.Events = append(p.Events, event{Turn: &t, Summary: summary, at: t.Timestamp})
	}
}

// share leaves a margin at each end of the axis.
func (p *page) share(d time.Duration) float64 { return 94 * max(d, 0).Seconds() / p.length.Seconds() }

func (p *page) x(at time.Time) string { return fmt.Sprintf("%.2f%%", 3+p.share(at.Sub(p.StartedAt))) }

func (p *page) y(name string) int {
	return axisHeight + laneHeight*slices.Index(p.Lanes, name) + laneHeight/2
}

// Colour returns the class that gives someone their colour.
func (p *page) Colour(name string) string {
	if i := slices.IndexFunc(p.Agents, func(a Agent) bool { return a.Name == name }); i >= 0 {
		return fmt.Sprintf("agent-%d", i%colours)
	}
	return "person"
}

// Troubled reports whether anything went wrong.
func (p *page) Troubled() bool {
	return len(p.Unanswered)+len(p.NeverAddressed)+len(p.Problems)+len(p.Damaged) > 0 || p.anyDied()
}

// Offset gives a time as the timeline does.
func (p *page) Offset(at time.Time) string { return p.offset(at) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
