// Package when reads the durations and time zones of schedules, and waits by the wall clock.
package when

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Small hosts and containers have no zone files.
)

// maxDuration keeps sums of times far from overflowing.
const maxDuration = 3650 * 24 * time.Hour

// Duration reads a positive duration such as "90s", "1h30m" or "2d". A bare number is minutes.
func Duration(text string) (time.Duration, error) {
	rest, days := strings.ToLower(strings.ReplaceAll(text, " ", "")), uint64(0)
	var err error
	if count, after, ok := strings.Cut(rest, "d"); ok {
		days, err = strconv.ParseUint(count, 10, 12)
		rest = "0s" + after
	} else if strings.Trim(rest, "0123456789") == "" {
		rest += "m"
	}
	d, bad := time.ParseDuration(rest)
	if total := d + time.Duration(days)*24*time.Hour; err == nil && bad == nil && d >= 0 && total > 0 && total <= maxDuration {
		return total, nil
	}
	return 0, fmt.Errorf("%.40q is not a duration; write one such as 45s, 20m, 1h30m or 2d, of at most ten years", text)
}

// Zone returns an IANA time zone, or the host's for "", "local" and "user".
func Zone(name string) (*time.Location, error) {
	if name == "" || name == "local" || name == "user" {
		return time.Local, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("%.60q is not a time zone; use an IANA name such as Europe/Paris", name)
	}
	return zone, nil
}

// Sleep returns at a time, or earlier on a signal from wake, which may be nil. It reports false if
// ctx ended. It looks at the clock every half minute, since timers stand still while a host is
// suspended, and do not follow a clock that is set. One that is set back prolongs it by a minute at most.
func Sleep(ctx context.Context, until time.Time, wake <-chan struct{}) bool {
	until = until.Round(0)
	for limit := time.Now().Add(time.Until(until)).Add(time.Minute); time.Now().Before(until) && time.Now().Before(limit); {
		select {
		case <-time.After(min(time.Until(until), 30*time.Second)):
		case <-wake:
			return true
		case <-ctx.Done():
			return false
		}
	}
	return ctx.Err() == nil
}
