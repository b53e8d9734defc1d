package clip

import "testing"

func TestChars(t *testing.T) {
	for text, want := range map[string]string{"": "", "ééé": "ééé", "éééé": "éé…", "abcd": "ab…"} {
		if got := Chars(text, 3); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}
