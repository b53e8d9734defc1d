package fleet

import "time"

// clockSlack is how far the clock may be put back while the plugin is not running, as by NTP at boot.
const clockSlack = time.Minute

// instant is a reading of two clocks. The wall clock can be set, and the steady one stops while the
// machine sleeps and restarts with the process, so neither can be trusted alone.
type instant struct {
	wall   time.Time
	steady time.Duration
}

func systemClock() func() instant {
	start := time.Now()
	return func() instant {
		now := time.Now()
		return instant{now.Round(0), now.Sub(start)}
	}
}

// lease measures the time since the server last vouched for the policy. It never reads the server's
// clock, and a jump in this host's can only make it older. Its zero value has no known age.
type lease struct {
	// Age is how old it was At that time.
	Age time.Duration `json:"ageNs,omitempty"`
	At  time.Time     `json:"at,omitzero"`

	steady time.Duration
}

func leaseFrom(start instant) lease { return lease{At: start.wall, steady: start.steady} }

func (l lease) age(now instant) (_ time.Duration, known bool) {
	if l.At.IsZero() {
		return 0, false
	}
	elapsed := max(now.wall.Sub(l.At), now.steady-l.steady)
	// A clock that is centuries out would overflow the sum.
	return max(l.Age+elapsed, elapsed), true
}

// asOf counts the time up to now into the lease, so that putting the clock back later cannot undo it.
func (l lease) asOf(now instant) lease {
	age, known := l.age(now)
	if !known {
		return l
	}
	return lease{age, now.wall, now.steady}
}

// resumed takes over a lease that another process saved. If the clock has gone back since, nothing
// says how long ago that was.
func (l lease) resumed(now instant) lease {
	if now.wall.Before(l.At.Add(-clockSlack)) {
		return lease{}
	}
	l.steady = now.steady
	return l.asOf(now)
}

// unlessRestored forgets a lease that was given before the gateway was restored from a backup.
func (l lease) unlessRestored(at time.Time) lease {
	if !at.IsZero() && l.At.Add(-l.Age).Before(at) {
		return lease{}
	}
	return l
}
