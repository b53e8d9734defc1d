package run

import (
	"testing"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

func TestASeedThatNamesNobodyIsForAll(t *testing.T) {
	agents := []experiment.Agent{{Name: "ann", UserID: "@ann:local"}, {Name: "ben-2", UserID: "@ben-2:local"}}
	for seed, want := range map[string]int{
		"@ann go": 0, "Over to @Ben-2.": 0, "(@ann:local)": 0, "**@ann**, go": 0,
		"ann, go": 2, "@anna go": 2, "write to joe@ann.example": 2, "@ben go": 2,
	} {
		if got := unaddressed(seed, agents); len(got) != want {
			t.Errorf("%q: got %v", seed, got)
		}
	}
}
