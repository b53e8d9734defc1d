package workboard

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chela/chela/sdk/plugintest"
)

func TestLimitsOfCards(t *testing.T) {
	h := plugintest.Start(t, Plugin())
	call := func(verb string, params any) string {
		return fmt.Sprint(h.CallMethod(t.Context(), "workboard.cards."+verb, params, nil))
	}
	want := func(got, refusal string) {
		t.Helper()
		if !strings.Contains(got, refusal) {
			t.Errorf("got %s, want %q", got, refusal)
		}
	}
	want(call("create", object{"title": "a", "notes": strings.Repeat("é", 8001)}), "limit of 8000")
	want(call("create", object{"title": "a", "labels": strings.Split("abcdefghijklm", "")}), "at most 12 labels")
	want(call("create", object{"title": "a", "labels": []string{strings.Repeat("x", 65)}}), "limit of 64")
	id := add(t, h, "talked about")
	want(call("comment", commentParams{id, strings.Repeat("x", 2001)}), "limit of 2000")
	for range 100 {
		want(call("comment", commentParams{id, "noted"}), "<nil>")
	}
	want(call("comment", commentParams{id, "noted"}), "limit of 100 comments")
	// A "<" takes six bytes as JSON, which fills the board in few calls.
	last := "<nil>"
	for i := 0; i < 100 && last == "<nil>"; i++ {
		last = call("create", object{"title": "a", "notes": strings.Repeat("<", 8000)})
	}
	want(last, "limit of 3 MiB")
}
