package review

import (
	"math"
	"slices"
)

// Rates says how often repeated runs met their criteria.
type Rates struct {
	Runs     int    `json:"runs"`
	Criteria []Rate `json:"criteria"`
	// All counts a run as a pass if it met every criterion, and as a fail if it failed any.
	All Rate `json:"all"`
	// WithErrors counts the runs in which a turn or a call failed, an agent died, or the run itself failed.
	WithErrors     int `json:"withErrors"`
	WithUnanswered int `json:"withUnanswered"`
	// MeanCost is in US dollars.
	MeanCost float64 `json:"meanCost"`
}

// Rate counts the verdicts on one criterion.
type Rate struct {
	Criterion string `json:"criterion,omitempty"`
	Pass      int    `json:"pass"`
	Fail      int    `json:"fail"`
	Unclear   int    `json:"unclear"`
	Unjudged  int    `json:"unjudged"`
	// Rate is the share of the judged runs that passed, or nil if none was judged.
	Rate *float64 `json:"rate"`
	// Low and High bound it with 95% confidence, by Wilson's score interval.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// Judged counts the runs that have a verdict.
func (r Rate) Judged() int { return r.Pass + r.Fail + r.Unclear }

func (r *Rate) add(verdict Verdict) {
	switch verdict {
	case Pass:
		r.Pass++
	case Fail:
		r.Fail++
	case Unclear:
		r.Unclear++
	default:
		r.Unjudged++
	}
	if r.Low, r.High = 0, 1; r.Judged() > 0 {
		const z = 1.96
		n := float64(r.Judged())
		p := float64(r.Pass) / n
		centre, margin := p+z*z/(2*n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
		r.Rate, r.Low, r.High = &p, max((centre-margin)/(1+z*z/n), 0), min((centre+margin)/(1+z*z/n), 1)
	}
}

func tally(reports []*Report) *Rates {
	rates := &Rates{Runs: len(reports), Criteria: []Rate{}}
	for _, r := range reports {
		for i, c := range r.Criteria {
			same := func(other Criterion) bool { return other.Criterion == c.Criterion }
			if slices.ContainsFunc(r.Criteria[:i], same) {
				continue
			}
			at := slices.IndexFunc(rates.Criteria, func(rate Rate) bool { return rate.Criterion == c.Criterion })
			if at < 0 {
				at, rates.Criteria = len(rates.Criteria), append(rates.Criteria, Rate{Criterion: c.Criterion})
			}
			rates.Criteria[at].add(c.Verdict)
		}
		rates.All.add(r.overall())
		if len(r.Problems) > 0 || r.Error != "" || r.anyDied() {
			rates.WithErrors++
		}
		if len(r.Unanswered) > 0 {
			rates.WithUnanswered++
		}
		rates.MeanCost += r.Cost / float64(len(reports))
	}
	return rates
}

func (r *Report) count(verdict Verdict) (n int) {
	for _, c := range r.Criteria {
		if c.Verdict == verdict {
			n++
		}
	}
	return n
}

func (r *Report) overall() Verdict {
	for _, verdict := range []Verdict{Fail, Unjudged, Unclear, Pass} {
		if r.count(verdict) > 0 {
			return verdict
		}
	}
	return Unjudged
}
