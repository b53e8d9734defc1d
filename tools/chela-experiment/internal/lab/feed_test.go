package lab

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

func TestAFeedMergesFilesAndResumes(t *testing.T) {
	l := Lab{Root: experiment.Root(t.TempDir())}
	created, err := l.Root.Create("trial", nil)
	r := experiment.Run{Dir: filepath.Join(created.Dir, "runs/20270101-000000")}
	write := func(agent, text string) error {
		return errors.Join(os.MkdirAll(r.LogsDir(agent), 0o700), os.WriteFile(filepath.Join(r.LogsDir(agent), "s.jsonl"), []byte(text), 0o600))
	}
	at := func(second string) string { return `{"extractedAt":"2027-01-01T00:00:0` + second + `Z"}` + "\n" }
	if err := errors.Join(err, write("a", at("1")+"damaged\n"+at("3")+`{"half`), write("b", at("2")+at("4")), r.Save(experiment.Record{State: experiment.Stopped})); err != nil {
		t.Fatal(err)
	}
	cursor := ""
	for want := at("1") + at("2") + at("3") + at("4"); want != ""; _, want, _ = strings.Cut(want, "\n") {
		feed, err := l.Logs("trial", "", "", cursor)
		if err != nil {
			t.Fatal(err)
		}
		lines, ended, err := feed.Next(t.Context())
		got := ""
		for _, line := range lines {
			got += string(line.JSON) + "\n"
		}
		if again, _, _ := feed.Next(t.Context()); err != nil || !ended || got != want || len(again) > 0 {
			t.Fatalf("from %q: got %q and then %d more, %v, %v; want %q", cursor, got, len(again), ended, err, want)
		}
		cursor = lines[0].Cursor
	}
	for _, cursor := range []string{"7", "20270101-000000?a=-1"} {
		if _, err := l.Watch("trial", "", cursor); !errors.Is(err, experiment.Invalid) {
			t.Errorf("%q: got %v", cursor, err)
		}
	}
}
