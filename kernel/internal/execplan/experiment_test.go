package execplan

import "testing"

// An experiment starts gateways on configs that the agent may have written.
func TestNoEntryCoversStartingAnExperiment(t *testing.T) {
	f := newFixture(t)
	f.link(t, "tools/chela-experiment", "git")
	for text, want := range map[string]bool{"chela-experiment help": true, "chela-experiment run mine --unsafe-host": false} {
		if misses := f.parse(text).Judge(allow("*")).Misses(); (len(misses) == 0) != want {
			t.Errorf("%q has the misses %q", text, misses)
		}
	}
}
