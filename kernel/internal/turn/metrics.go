package turn

import (
	"errors"
	"time"

	"github.com/chela/chela/kernel/internal/metrics"
)

var turnSeconds = &metrics.Family{
	Name: "chela_turn_duration_seconds", Type: "histogram", Help: "Turns that have ended, with the wait for their session.",
	Buckets: []float64{0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 300},
}

func (r *Runner) count(job *Job, took time.Duration, err error) {
	outcome := "answered"
	switch {
	case errors.Is(err, ErrStopped):
		outcome = "stopped"
	case errors.As(err, new(Refused)):
		outcome = "refused"
	case err != nil:
		outcome = "failed"
	}
	r.Metrics.Add(turnSeconds, took.Seconds(), "agent", job.AgentID, "outcome", outcome)
}
