package ledger

import (
	"crypto/ed25519"
	"encoding/hex"
	"strings"
	"testing"
)

// chainOf seals an entry for each tool, and a checkpoint for each "".
func chainOf(t *testing.T, key ed25519.PrivateKey, tools ...string) (lines []string, marks []Mark) {
	t.Helper()
	var head Mark
	for _, tool := range tools {
		r := Record{Entry: Entry{Kind: Allowed, Tool: tool}}
		if tool == "" {
			r.Kind, r.Key = Checkpoint, hex.EncodeToString(key[ed25519.SeedSize:])
		}
		draft, err := NewDraft(r)
		if err != nil {
			t.Fatal(err)
		}
		r = draft.Seal(head, key)
		head = r.Mark()
		lines, marks = append(lines, r.Line), append(marks, head)
	}
	return lines, marks
}

func TestExtend(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	_, stranger, _ := ed25519.GenerateKey(nil)
	lines, marks := chainOf(t, key, "a", "b", "c", "")
	forked, _ := chainOf(t, key, "a", "x", "c", "")
	resigned, _ := chainOf(t, stranger, "a", "b", "c", "")
	for name, c := range map[string]struct {
		head    Mark
		lines   []string
		good    int
		problem string
	}{
		"from the start":    {Mark{}, lines, 4, ""},
		"from anywhere":     {Mark{}, lines[2:], 2, ""},
		"from a head":       {marks[1], lines[2:], 2, ""},
		"a gap":             {marks[0], []string{lines[1], lines[3]}, 1, "dropped"},
		"a repeat":          {marks[1], lines[1:], 0, "reordered"},
		"a fork":            {marks[1], forked[2:], 0, "edited"},
		"an edit":           {marks[0], []string{strings.Replace(lines[1], `"b"`, `"x"`, 1)}, 0, "edited"},
		"another signature": {marks[1], resigned[2:], 1, "untrusted"},
	} {
		records, fault := Extend(c.head, []string{hex.EncodeToString(public)}, c.lines)
		if len(records) != c.good || (fault == nil) != (c.problem == "") || fault != nil && fault.Problem != c.problem {
			t.Errorf("%s: got %d records and %#v", name, len(records), fault)
		}
	}
}
