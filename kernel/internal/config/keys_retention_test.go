package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/config/configtest"
	"github.com/chela/chela/kernel/internal/confine"
)

func TestAgesAndSizes(t *testing.T) {
	for text, want := range map[config.Age]time.Duration{
		"30d": 720 * time.Hour, "7": 168 * time.Hour, " 1h 30M ": 90 * time.Minute, "0.5d": 12 * time.Hour, "false": 0, "0h": 0, "": 0,
		"99999999999999999999d": 100 * 365 * 24 * time.Hour,
	} {
		if got := text.Duration(); got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
	for text, want := range map[config.Size]int64{"10gb": 10 << 30, "1.5 MB": 3 << 19, "2048": 2048, "false": 0} {
		if got := text.Bytes(); got != want {
			t.Errorf("%q is %d, want %d", text, got, want)
		}
	}
}

func TestMisspeltValuesAreErrors(t *testing.T) {
	cases := map[string]string{
		`session: {maintenance: {pruneAfter: "a month"}}`:      "must be a duration",
		`session: {maintenance: {pruneAfter: "1h30"}}`:         "must be a duration",
		`session: {maintenance: {resetArchiveRetention: -1}}`:  "must be a duration",
		`session: {maintenance: {maxDiskBytes: true}}`:         "must be a size",
		`cron: {sessionRetention: "2w"}`:                       "must be a duration",
		`cron: {sessionRetention: false}`:                      "",
		`session: {maintenance: {pruneDays: 3}}`:               "",
		`plugins: {requireConfinement: ["files", "signls"]}`:   `did you mean "signals"?`,
		`plugins: {requireConfinement: {guarantees: ["nfs"]}}`: "must be one of files",
	}
	for _, guarantee := range confine.Guarantees() {
		cases[`plugins: {requireConfinement: ["`+guarantee.Name+`"]}`] = ""
	}
	for section, want := range cases {
		_, err := config.Load(t.Context(), configtest.Write(t, "{"+section+"}"), config.Options{})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
