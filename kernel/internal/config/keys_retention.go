package config

import (
	"strconv"
	"strings"
	"time"
)

// Maintenance says which transcripts are deleted, and when.
type Maintenance struct {
	Mode string `json:"mode" default:"enforce" enum:"enforce warn"`
	// PruneAfter and MaxEntries are about the sessions that no person talks in.
	PruneAfter Age `json:"pruneAfter" old:"pruneDays" default:"30d" cfg:"loose"`
	MaxEntries int `json:"maxEntries" default:"5000" min:"1"`
	// ResetArchiveRetention is about the conversations that have ended.
	ResetArchiveRetention Age  `json:"resetArchiveRetention" cfg:"loose"`
	MaxDiskBytes          Size `json:"maxDiskBytes" default:"10gb" cfg:"loose"`
	HighWaterBytes        Size `json:"highWaterBytes" cfg:"loose"`
	// MaxLedgerEntries has no default, since only the operator knows what the record is needed for.
	MaxLedgerEntries int `json:"maxLedgerEntries" min:"1000"`
}

// Age is a duration such as "12h" or "30d". A bare number is days, and false is none.
type Age string

// Size is an amount such as "500mb". A bare number is bytes, and false is none.
type Size string

// Duration is zero for no limit.
func (a Age) Duration() time.Duration {
	seconds, _ := quantity(string(a), ageUnits())
	return time.Duration(min(seconds, 100*365*24*3600) * float64(time.Second))
}

// Bytes is zero for no limit.
func (s Size) Bytes() int64 {
	bytes, _ := quantity(string(s), sizeUnits())
	return int64(min(bytes, 1<<60))
}

func ageUnits() map[string]float64 {
	return map[string]float64{"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400}
}

func sizeUnits() map[string]float64 {
	return map[string]float64{"": 1, "b": 1, "k": 1 << 10, "kb": 1 << 10, "m": 1 << 20, "mb": 1 << 20, "g": 1 << 30, "gb": 1 << 30, "t": 1 << 40, "tb": 1 << 40}
}

// quantity adds up numbers that each have a unit, as in "1h30m". Only a lone number may go without.
func quantity(text string, units map[string]float64) (total float64, ok bool) {
	const digits = "0123456789."
	if text = strings.ToLower(strings.ReplaceAll(text, " ", "")); text == "false" {
		return 0, true
	}
	for first := true; text != ""; first = false {
		rest := strings.TrimLeft(text, digits)
		next := strings.TrimLeft(rest, "bdghkmst")
		number, err := strconv.ParseFloat(text[:len(text)-len(rest)], 64)
		unit, known := units[rest[:len(rest)-len(next)]]
		if err != nil || !known || rest == "" && !first {
			return 0, false
		}
		total, text = total+number*unit, next
	}
	return total, true
}

func (l *loader) checkQuantities(n *node) {
	check := func(units map[string]float64, example string, keys ...string) {
		for _, key := range keys {
			if value := n.get(key); value != nil && !value.ignored {
				if _, ok := quantity(value.scalar(), units); !ok {
					l.fail(value, "must be %s, or false for no limit", example)
				}
			}
		}
	}
	check(ageUnits(), `a duration such as "12h" or "30d"`, "pruneAfter", "resetArchiveRetention", "sessionRetention")
	check(sizeUnits(), `a size such as "500mb" or "10gb"`, "maxDiskBytes", "highWaterBytes")
}
