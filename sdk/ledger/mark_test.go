package ledger

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAMarkSurvivesJSON(t *testing.T) {
	for _, want := range []Mark{{}, {7, strings.Repeat("ab", 32)}} {
		got := Mark{1, origin}
		data, _ := json.Marshal(want)
		if err := json.Unmarshal(data, &got); err != nil || got != want {
			t.Errorf("%s gave %v, %v", data, got, err)
		}
	}
	for _, text := range []string{"", "0", "0:" + origin, "1:"} {
		if new(Mark).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q is taken for a mark", text)
		}
	}
}
