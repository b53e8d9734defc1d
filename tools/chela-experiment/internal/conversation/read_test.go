package conversation

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestReadingCountsEachTurnOnce(t *testing.T) {
	line := func(turns ...string) string {
		return `{"schema":"openclaw-conversation-v1","turns":[` + strings.Join(turns, ",") + "]}"
	}
	a, b := `{"index":0,"response":"a"}`, `{"index":1,"response":"b"}`
	for name, c := range map[string]struct{ text, responses, damage string }{
		"a turn a line":       {line(a) + "\n" + line(b) + "\n", "ab", ""},
		"the session so far":  {line(a) + "\n" + line(a, b) + "\n", "ab", ""},
		"saved by an editor":  {"\ufeff" + line(a) + " \r\n\r\n" + line(b), "ab", ""},
		"a torn last line":    {line(a) + "\n" + line(b)[:50], "a", ""},
		"a damaged line":      {line(a)[:50] + "\n" + line(b) + "\n", "b", "s.jsonl:1: "},
		"a line of another's": {line(a) + "\n{}\n", "a", `s.jsonl:2: its schema is ""`},
	} {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "s.jsonl"), c.text)
		logs, err := ReadAgent(dir)
		if err != nil || len(logs) != 1 {
			t.Fatalf("%s: %+v, %v", name, logs, err)
		}
		responses, damage := "", strings.Join(logs[0].Damaged, "\n")
		for _, turn := range logs[0].Turns {
			responses += turn.Response
		}
		if responses != c.responses || !strings.HasPrefix(damage, c.damage) || (damage == "") != (c.damage == "") {
			t.Errorf("%s: read %q, with the damage %q", name, responses, damage)
		}
	}
}

func TestAPrintedTurnCannotDriveATerminal(t *testing.T) {
	text := Turn{
		StopReason: Failed, UserMessage: strings.Repeat("earlier ", 100) + "the question", Response: "one\r\n\x1b[2J\u202etwo",
		ToolCalls: []ToolCall{{Name: "read", Input: []byte(`{"path":"a"}`), Result: "no\nsuch file", IsError: true}},
	}.String()
	for _, want := range []string{"turn 0, error\n  heard   …", "the question\n", `called  read {"path":"a"}`, "failed  no such file", "said    one\n          \ufffd[2J\ufffdtwo"} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
