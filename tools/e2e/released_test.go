//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

const (
	// releasesFolder has a folder for each release, which holds what every later version must open and run.
	releasesFolder = "testdata/released"
	// recordedHome stands in a recording's text files for the home folder in which it was made.
	recordedHome = "/home/operator"
)

// release is the folder of one release.
type release string

func (r release) path(parts ...string) string {
	return filepath.Join(append([]string{string(r)}, parts...)...)
}

// versionOf returns the three numbers of a name such as v1.2.0, or nil.
func versionOf(name string) []int {
	n := make([]int, 3)
	if _, err := fmt.Sscanf(name, "v%d.%d.%d\n", &n[0], &n[1], &n[2]); err != nil {
		return nil
	}
	return n
}

// releases returns them oldest first.
func releases(t *testing.T) (all []release) {
	entries, err := os.ReadDir(releasesFolder)
	if err != nil || len(entries) == 0 {
		t.Fatalf("no release is recorded: %v", err)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return slices.Compare(versionOf(a.Name()), versionOf(b.Name())) })
	for _, entry := range entries {
		all = append(all, release(filepath.Join(checkout, "tools/e2e", releasesFolder, entry.Name())))
	}
	return all
}

func forEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, r := range releases(t) {
		t.Run(filepath.Base(string(r)), func(t *testing.T) { test(t, r) })
	}
}

// TestRecordRelease is `make baseline`. It replaces the release's folder only once all of it is recorded.
func TestRecordRelease(t *testing.T) {
	version := os.Getenv("RECORD_RELEASE")
	if version == "" {
		t.Skip("`make baseline` runs it")
	} else if versionOf(version) == nil {
		t.Fatalf("%q is not a version such as v1.2.0", version)
	} else if exec.Command("git", "rev-parse", "--quiet", "--verify", "refs/tags/"+version).Run() == nil {
		t.Fatalf("%s has been released, so its record stays; run `make baseline RELEASE=<the next version>`", version)
	}
	earlier := releases(t)
	newest, draft := earlier[len(earlier)-1], release(t.TempDir())
	if slices.Compare(versionOf(version), versionOf(filepath.Base(string(newest)))) < 0 {
		t.Fatalf("%s is older than %s, so its record stays", version, filepath.Base(string(newest)))
	}
	mustDo(t, os.CopyFS(draft.path("plugin"), os.DirFS(newest.path("plugin"))))
	program := newest.buildPlugin(t)
	runTool(t, draft.path("plugin"), program, "manifest", "chela-plugin.json")
	for name, record := range map[string]func(*testing.T){
		"surface": func(t *testing.T) {
			mustDo(t, os.WriteFile(draft.path("surface.txt"), []byte(strings.Join(publicSurface(t), "\n")+"\n"), 0o600))
		},
		"gateway":    func(t *testing.T) { draft.recordGateway(t, program) },
		"fleet":      draft.recordFleet,
		"experiment": draft.recordExperiment,
	} {
		t.Run(name, record)
	}
	if !t.Failed() {
		mustDo(t, os.RemoveAll(filepath.Join(releasesFolder, version)))
		mustDo(t, os.CopyFS(filepath.Join(releasesFolder, version), os.DirFS(string(draft))))
	}
}

// copyTree copies the regular files that keep accepts, through edit, as private files.
func copyTree(t testing.TB, from, to string, keep func(name string) bool, edit func(name string, data []byte) []byte) {
	t.Helper()
	mustDo(t, fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !keep(name) {
			return err
		}
		mustDo(t, os.MkdirAll(filepath.Dir(filepath.Join(to, name)), 0o700))
		return os.WriteFile(filepath.Join(to, name), edit(name, []byte(fileAt(t, from, name))), 0o600)
	}))
}

func replaceInText(data []byte, pairs ...string) []byte {
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return data
	}
	return []byte(strings.NewReplacer(pairs...).Replace(string(data)))
}

// save records a home folder in which nothing runs, without its logs and programs. Pairs are texts to replace.
func (r release) save(h *home, name string, pairs ...string) {
	h.t.Helper()
	mustDo(h.t, filepath.WalkDir(h.Dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".db") {
			onDatabase(h.t, path, "VACUUM") // This also folds the write-ahead log in.
		} else if strings.HasSuffix(path, "-wal") || strings.HasSuffix(path, "-shm") {
			return nil
		}
		return err
	}))
	keep := func(file string) bool {
		// A .gitignore would keep the files beside it out of the repository.
		return filepath.Base(file) != "plugin" && filepath.Base(file) != "gateway.json" && !slices.Contains([]string{".log", ".lock", ".gitignore"}, filepath.Ext(file))
	}
	copyTree(h.t, h.Dir, r.path(name), keep, func(file string, data []byte) []byte {
		data = replaceInText(data, append(pairs, h.Dir, recordedHome)...)
		plain := data
		if archive, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
			plain, _ = io.ReadAll(archive)
		}
		for _, local := range []string{filepath.Dir(h.Dir), checkout} {
			if bytes.Contains(plain, []byte(local)) {
				h.t.Errorf("%s/%s holds a path of this machine, %s", name, file, local)
			}
		}
		return data
	})
}

// open returns a copy of a recorded home folder. Pairs are texts to replace.
func (r release) open(t *testing.T, name string, pairs ...string) *home {
	h := newHome(t)
	copyTree(t, r.path(name), h.Dir, func(string) bool { return true }, func(_ string, data []byte) []byte {
		return replaceInText(data, append(pairs, recordedHome, h.Dir)...)
	})
	return h
}

// answers maps a command to the JSON values that it printed.
type answers map[string][]any

func (h *home) answersTo(commands ...string) answers {
	h.t.Helper()
	all := answers{}
	for _, command := range commands {
		out, err := h.command(strings.Fields(command)...).Output()
		if err != nil {
			text, _ := h.try(strings.Fields(command)...)
			h.t.Fatalf("chela %s: %v\n%s", command, err, text)
		}
		for decoder := json.NewDecoder(strings.NewReader(strings.ReplaceAll(string(out), h.Dir, recordedHome))); decoder.More(); {
			var value any
			if err := decoder.Decode(&value); err != nil {
				h.t.Fatalf("chela %s: %v\n%s", command, err, out)
			}
			all[command] = append(all[command], value)
		}
	}
	return all
}

// saveAnswers records what commands say about a recording.
func (r release) saveAnswers(h *home, name string, commands ...string) {
	h.t.Helper()
	data, err := json.MarshalIndent(h.answersTo(commands...), "", " ")
	mustDo(h.t, err)
	mustDo(h.t, os.WriteFile(r.path(name+".answers.json"), append(data, '\n'), 0o600))
}

// wantAnswers fails unless the commands still say all that they said in the release.
func (r release) wantAnswers(h *home, name string) {
	h.t.Helper()
	var recorded answers
	mustDo(h.t, json.Unmarshal([]byte(fileAt(h.t, r.path(name+".answers.json"))), &recorded))
	now := h.answersTo(slices.Sorted(maps.Keys(recorded))...)
	for command, values := range recorded {
		for _, loss := range losses("", values, now[command]) {
			h.t.Errorf("chela %s: %s", command, loss)
		}
	}
}

// fleeting names the fields whose values tell of the moment of asking, and not of what was stored.
var fleeting = []string{"ts", "ageMs", "state", "reviewedAt"}

// losses lists what was in a JSON value and is not there now. Objects may have gained fields, and lists items at their end.
func losses(at string, was, now any) (lost []string) {
	switch was := was.(type) {
	case map[string]any:
		object, _ := now.(map[string]any)
		for key, value := range was {
			if present, ok := object[key]; !ok {
				lost = append(lost, at+"."+key+" is gone")
			} else if _, nested := value.(map[string]any); nested || !slices.Contains(fleeting, key) {
				lost = append(lost, losses(at+"."+key, value, present)...)
			}
		}
	case []any:
		list, _ := now.([]any)
		if len(list) < len(was) {
			return []string{fmt.Sprintf("%s had %d items, and has %d", at, len(was), len(list))}
		}
		for i := range was {
			lost = append(lost, losses(fmt.Sprintf("%s[%d]", at, i), was[i], list[i])...)
		}
	default:
		if was != now {
			return []string{fmt.Sprintf("%s was %v, and is %v", at, was, now)}
		}
	}
	return lost
}

func TestReleasedAnswersMayOnlyGrow(t *testing.T) {
	const was = `{"a": [1, {"b": "x"}], "ts": 1}`
	for now, want := range map[string]int{
		`{"a": [1, {"b": "x", "c": 0}, 3], "ts": 2, "d": 0}`: 0, `{"a": [1], "ts": 1}`: 1, `{"a": ["1", {"b": "y"}]}`: 3, `[]`: 2,
	} {
		var before, after any
		mustDo(t, json.Unmarshal([]byte(was), &before))
		mustDo(t, json.Unmarshal([]byte(now), &after))
		if lost := losses("", before, after); len(lost) != want {
			t.Errorf("%s has lost %q", now, lost)
		}
	}
}
