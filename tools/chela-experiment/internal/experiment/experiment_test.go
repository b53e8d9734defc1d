package experiment

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestBadNamesMakeNothing(t *testing.T) {
	parent := t.TempDir()
	root := Root(filepath.Join(parent, "experiments"))
	for _, name := range []string{"", ".", "..", "../out", "a/b", "/abs", ".hidden", "-flag", "two words", "é", "a\x00", "a\n", strings.Repeat("a", 65)} {
		_, created := root.Create(name, nil)
		_, opened := root.Open(name)
		_, asAgent := root.Create("fine", []string{name})
		if !errors.Is(created, Invalid) || !errors.Is(opened, Invalid) || !errors.Is(asAgent, Invalid) {
			t.Errorf("%q: got %v, %v and %v", name, created, opened, asAgent)
		}
	}
	for _, agents := range [][]string{{"observer"}, {"Ann"}, {"7"}, {"a.b"}, {"a", "a"}, {"a-b", "a_b"}, make([]string, MaxAgents+1)} {
		if _, err := root.Create("fine", agents); !errors.Is(err, Invalid) {
			t.Errorf("%q: got %v", agents, err)
		}
	}
	if made, _ := os.ReadDir(parent); len(made) > 0 {
		t.Errorf("made %v", made)
	}
}

func TestOneOfManyCreatesWins(t *testing.T) {
	root := Root(t.TempDir())
	errs := make([]error, 8)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { _, errs[i] = root.Create("same", nil) })
	}
	all.Wait()
	won := 0
	for _, err := range errs {
		if err == nil {
			won++
		} else if !errors.Is(err, Conflict) {
			t.Error(err)
		}
	}
	if left, _ := os.ReadDir(string(root)); won != 1 || len(left) != 1 {
		t.Errorf("%d won, and left %v", won, left)
	}
}

func TestDefinition(t *testing.T) {
	read := func(text string) (Definition, error) {
		e := Experiment{Dir: t.TempDir()}
		if err := os.WriteFile(filepath.Join(e.Dir, DefinitionFile), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return e.Definition()
	}
	const plain = `{"seed": "Go \"é\"\n\ud83d\ude00", "acceptance_criteria": ["Went"], "extra": 1}`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, text := range []string{
		plain, wide, "\uFEFF" + plain + " \r\n",
		"// mine\r\n{seed: 'Go \"é\"\\n😀', /* one */ acceptance_criteria: [\"Went\",],\r\n}\r\n",
	} {
		got, err := read(text)
		if want := (Definition{Seed: "Go \"é\"\n😀", AcceptanceCriteria: []string{"Went"}}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"":                                      ":1: not JSON",
		"{\n\"seed\": \"Go\"\n\"name\": \"a\"}": ":3: not JSON",
		"{\"seed\": \"caf\xe9\"}":               "not in UTF-8",
		"{\n\"acceptance_criteria\": \"Went\"}": ":2: found a JSON string",
		`{"seed": "` + strings.Repeat("a", maxSeed+1) + `"}`: "the limit is 16384",
		strings.Repeat(" ", maxDefinition+1):                 "1 MiB",
	} {
		if _, err := read(text); !errors.Is(err, Broken) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}
