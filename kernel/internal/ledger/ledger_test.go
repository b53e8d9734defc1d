package ledger

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/store/storetest"
	chain "github.com/chela/chela/sdk/ledger"
)

var epoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

type fixture struct {
	*Ledger
	t     testing.TB
	paths config.Paths
	added int
}

func open(t testing.TB, state string) *fixture {
	t.Helper()
	f := &fixture{t: t, paths: config.Paths{State: state}}
	var err error
	f.Ledger, err = Open(t.Context(), storetest.Open(t, state), f.paths)
	f.must(err)
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func call(i int) Entry {
	return Entry{
		Time: epoch.Add(time.Duration(i) * time.Minute), Kind: []Kind{Allowed, Denied}[i%2], Sender: fmt.Sprint("irc:", i%3),
		Agent: "main", Session: "agent:main:main", Run: fmt.Sprint("run", i), Tool: "exec", Args: fmt.Appendf(nil, `{"command": "echo <%d>"}`, i),
	}
}

// add appends entries a minute apart.
func (f *fixture) add(n int) *fixture {
	f.t.Helper()
	var ops []store.Op
	for range n {
		f.added++
		ops = append(ops, f.Op(call(f.added)))
	}
	f.must(f.db.Write(ops...))
	return f
}

func (f *fixture) query(filter Filter) (records []Record) {
	f.t.Helper()
	for record, err := range f.Query(f.t.Context(), filter) {
		f.must(err)
		records = append(records, record)
	}
	return records
}

func (f *fixture) export(after int64) string {
	f.t.Helper()
	var out strings.Builder
	f.must(f.Export(f.t.Context(), &out, after))
	return out.String()
}

func (f *fixture) verified() *Report {
	f.t.Helper()
	report, err := f.Verify(f.t.Context(), Expect{})
	f.must(err)
	return report
}

func (f *fixture) tamper(seq int64, change func(*store.LedgerRow)) {
	f.t.Helper()
	f.must(f.db.Write(store.LedgerOp(func(tx store.LedgerTx) error {
		row, err := tx.Row(seq)
		change(&row)
		return errors.Join(err, tx.Put(row))
	})))
}

// twin is an empty ledger with the same key, as on a host whose database was lost.
func (f *fixture) twin() *fixture {
	key, err := os.ReadFile(KeyFile(f.paths))
	f.must(err)
	paths := config.Paths{State: f.t.TempDir()}
	f.must(os.WriteFile(KeyFile(paths), key, 0o600))
	return open(f.t, paths.State)
}

func wantFault(t *testing.T, err error, problem string, seq int64) {
	t.Helper()
	if f, ok := errors.AsType[*Fault](err); !ok || f.Problem != problem || f.Seq != seq {
		t.Errorf("got %#v, want entry %d %s", err, seq, problem)
	}
}

// rehash does what a forger without the key can: it mends the chain and leaves signatures as they were.
func rehash(lines []string) []string {
	prev := strings.Repeat("0", 64)
	for i, line := range lines {
		r, _ := chain.Parse(line)
		_, rest, _ := strings.Cut(line, r.Prev+`",`)
		fields, end, _ := strings.Cut(rest, `,"hash":"`+r.Hash)
		body := fmt.Sprintf(`{"seq":%d,"prev":%q,%s`, i+1, prev, fields)
		prev = fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
		lines[i] = body + `,"hash":"` + prev + end
	}
	return lines
}

func TestVerifyNamesWhatWasDone(t *testing.T) {
	f := open(t, t.TempDir()).add(300)
	export := f.export(0)
	edit := func(lines []string) []string {
		lines[9] = strings.Replace(lines[9], "echo", "rm", 1)
		return lines
	}
	for name, c := range map[string]struct {
		change  func([]string) []string
		problem string
		seq     int64
	}{
		"edit":              {edit, "edited", 10},
		"not JSON":          {func(l []string) []string { l[9] = l[9][:50]; return l }, "edited", 10},
		"field after hash":  {func(l []string) []string { l[9] = l[9][:len(l[9])-1] + `,"tool":"read"}`; return l }, "edited", 10},
		"edit, one hash":    {func(l []string) []string { rehash(edit(l)[:10]); return l }, "edited", 10},
		"edit, all hashes":  {func(l []string) []string { return rehash(edit(l)) }, "edited", 1},
		"checkpoint gone":   {func(l []string) []string { return rehash(slices.Delete(edit(l), 255, 256)) }, "edited", 256},
		"signatures cut":    {func(l []string) []string { return rehash(edit(l)[:200]) }, "unsigned", 1},
		"drop":              {func(l []string) []string { return slices.Delete(l, 9, 12) }, "dropped", 10},
		"drop the first":    {func(l []string) []string { return l[1:] }, "dropped", 1},
		"drop the last":     {func(l []string) []string { return l[:len(l)-1] }, "unsigned", 257},
		"drop all":          {func([]string) []string { return nil }, "dropped", 1},
		"swap":              {func(l []string) []string { l[9], l[10] = l[10], l[9]; return l }, "reordered", 10},
		"swap at the start": {func(l []string) []string { l[0], l[1] = l[1], l[0]; return l }, "reordered", 1},
		"move to the end":   {func(l []string) []string { return slices.Concat(l[:9], l[10:], l[9:10]) }, "reordered", 10},
		"repeat":            {func(l []string) []string { return slices.Insert(l, 20, l[9]) }, "reordered", 10},
	} {
		t.Run(name, func(t *testing.T) {
			lines := c.change(strings.Split(strings.TrimSpace(export), "\n"))
			_, err := VerifyFile(strings.NewReader(strings.Join(lines, "\n")), Expect{})
			wantFault(t, err, c.problem, c.seq)
		})
	}
	report, err := VerifyFile(strings.NewReader("\ufeff"+strings.ReplaceAll(export, "\n", "\r\n")), Expect{Keys: []string{f.PublicKey()}})
	if err != nil || report.Entries != 302 || report.Unsigned != 0 {
		t.Errorf("with a BOM and CRLF: %+v, %v", report, err)
	}
}

func TestEveryChangedByteIsFound(t *testing.T) {
	export := []byte(open(t, t.TempDir()).add(1).export(0))
	for i := range export {
		for _, bit := range []byte{1, 0x20} {
			changed := bytes.Clone(export)
			changed[i] ^= bit
			if _, err := VerifyFile(bytes.NewReader(changed), Expect{}); err == nil {
				t.Fatalf("a change of byte %d went unnoticed:\n%s", i, changed)
			}
		}
	}
}

func TestVerifyAgainstWhatWasNotedElsewhere(t *testing.T) {
	f := open(t, t.TempDir()).add(3)
	first, early := f.export(0), f.verified().Head
	second, late := f.add(2).export(early.Seq), f.verified().Head
	check := func(text string, expect Expect) error {
		_, err := VerifyFile(strings.NewReader(text), expect)
		return err
	}
	f.must(check(first+second, Expect{Head: early}))
	f.must(check(second, Expect{Head: early}))
	wantFault(t, check(second, Expect{}), "dropped", 4)
	wantFault(t, check(first, Expect{Head: late}), "dropped", 5)
	wantFault(t, check(f.twin().add(9).export(0), Expect{Head: late}), "edited", 7)
	wantFault(t, check(open(t, t.TempDir()).add(3).export(0), Expect{Keys: []string{f.PublicKey()}}), "untrusted", 4)
}

func TestEditedColumnIsFound(t *testing.T) {
	f := open(t, t.TempDir()).add(3)
	f.tamper(2, func(row *store.LedgerRow) { row.Tool = "read" })
	_, err := f.Verify(t.Context(), Expect{})
	wantFault(t, err, "edited", 2)
}

func TestWritersInTwoStoresShareOneChain(t *testing.T) {
	state := t.TempDir()
	writers := []*fixture{open(t, state), open(t, state)}
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			f := writers[i%2]
			for n := range 40 {
				// A transaction that fails must leave no gap in the chain.
				refused := n%10 == 0
				ops := []store.Op{f.Op(call(n))}
				if refused {
					ops = append(ops, f.Op(Entry{Kind: Checkpoint}))
				}
				if err := f.db.Write(ops...); (err != nil) != refused {
					t.Errorf("write %d: %v", n, err)
				}
			}
		})
	}
	group.Wait()
	if got := writers[0].verified().Entries; got != 8*36+1 {
		t.Errorf("%d entries", got)
	}
}

func TestEntriesAreRedactedAndBounded(t *testing.T) {
	f := open(t, t.TempDir())
	live := redact.NewLive()
	redactor, err := redact.New([]string{"hunter2"}, nil)
	f.must(err)
	live.Set(redactor)
	f.RedactWith(live)
	long := `{"text":"` + strings.Repeat("é\\n", maxArgs) + `"}`
	f.must(f.db.Commit(
		f.Op(Entry{Kind: Denied, Args: []byte("{\n\"password\": \"x\", \"a\": \"hunter2 \xff\u202e\u009b\"}"), Reason: "saw hunter2"}),
		f.Op(Entry{Kind: Denied, Args: []byte(`{"cut": hunter2`), Tool: "\xff" + strings.Repeat("é", chain.MaxLine)}),
		f.Op(Entry{Kind: Allowed, Args: []byte(long)}),
	))
	got := f.query(Filter{})
	if string(got[0].Args) != `{"password":"***","a":"*** \ufffd\u202e\u009b"}` || got[0].Reason != "saw ***" {
		t.Errorf("not redacted: %s", got[0].Line)
	}
	if string(got[1].Args) != `"{\"cut\": ***"` || len(got[1].Line) > 2*maxText {
		t.Errorf("bad input was not contained: %.300s", got[1].Line)
	}
	var start string
	f.must(json.Unmarshal(got[2].Args, &start))
	if got[2].ArgsBytes != len(long) || got[2].ArgsDigest != fmt.Sprintf("%x", sha256.Sum256([]byte(long))) || start[:100] != long[:100] || len(start) > maxArgs+8 {
		t.Errorf("long arguments: %d bytes, digest %s, %d kept", got[2].ArgsBytes, got[2].ArgsDigest, len(start))
	}
	f.verified()
}

func TestQuery(t *testing.T) {
	f := open(t, t.TempDir()).add(9)
	f.must(f.db.Write(f.Op(Entry{Kind: Answered, Approval: "a1", Call: "c1"})))
	for want, filter := range map[string]Filter{
		"[3 9]":    {Sender: "irc:0", Kinds: []string{"denied", "asked"}},
		"[8 9]":    {Tool: "exec", Agent: "main", Session: "agent:main:main", Last: 2},
		"[4 5]":    {Since: epoch.Add(4 * time.Minute), Until: epoch.Add(6 * time.Minute)},
		"[7]":      {Run: "run7"},
		"[10]":     {Approval: "a1", Call: "c1"},
		"[8 9 10]": {After: 7},
		"[]":       {Tool: "' OR true --"},
	} {
		var got []int64
		for _, record := range f.query(filter) {
			got = append(got, record.Seq)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%+v: got %v, want %s", filter, got, want)
		}
	}
}

func TestRunSignsWhatIsNewAndFollowSeesIt(t *testing.T) {
	f := open(t, t.TempDir()).add(2)
	f.interval = time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	var kinds []Kind
	for record, err := range f.Follow(ctx, Filter{Last: 1}) {
		f.must(err)
		if kinds = append(kinds, record.Kind); len(kinds) == 1 {
			group.Go(func() { f.Run(ctx) })
		} else {
			cancel()
		}
	}
	cancel()
	group.Wait()
	f.must(f.Close())
	if fmt.Sprint(kinds) != "[allowed checkpoint]" || f.verified().Entries != 3 {
		t.Errorf("followed %v; %+v", kinds, f.verified())
	}
	f.db.Stage(f.Op(Entry{Kind: Outcome}))
	f.must(f.Close())
	if report := f.verified(); report.Entries != 5 || report.Unsigned != 0 {
		t.Errorf("after Close: %+v", report)
	}
}

func TestPruneAndRestoreAreNotTampering(t *testing.T) {
	f := open(t, t.TempDir()).add(20)
	archive := f.export(0)
	for _, c := range []struct {
		before         time.Time
		removed, first int64
	}{{epoch, 0, 1}, {epoch.Add(6 * time.Minute), 5, 6}, {epoch.Add(11 * time.Minute), 5, 11}} {
		removed, err := f.Prune(t.Context(), c.before, "cli", "")
		f.must(err)
		if first := f.verified().First; removed != c.removed || first != c.first {
			t.Errorf("removed %d and starts at %d, want %+v", removed, first, c)
		}
	}
	_, err := VerifyFile(strings.NewReader(f.export(0)), Expect{})
	f.must(err)
	_, err = VerifyFile(strings.NewReader(f.export(11)), Expect{})
	wantFault(t, err, "dropped", 11)

	f.tamper(15, func(row *store.LedgerRow) { row.Line = "lost" })
	restored, err := f.Restore(t.Context(), Restoration{File: strings.NewReader(archive)})
	f.must(err)
	if report := f.verified(); restored != 11 || report.First != 1 || len(report.Notes) != 1 {
		t.Errorf("restored %d: %+v", restored, report)
	}
	_, err = f.Prune(t.Context(), time.Now().Add(time.Hour), "cli", "")
	f.must(err)
	if got := f.add(1).verified().Entries; got != 2 {
		t.Errorf("%d entries after pruning all and adding one", got)
	}
}

func TestRestoreAfterALoss(t *testing.T) {
	f := open(t, t.TempDir()).add(5)
	archive, head := f.export(0), f.verified().Head
	restore := func(into *fixture, text string) error {
		_, err := into.Restore(t.Context(), Restoration{File: strings.NewReader(text)})
		return err
	}
	empty := f.twin()
	for name, text := range map[string]string{
		"empty": "", "edited": strings.Replace(archive, "echo", "rm", 1), "a stranger's": open(t, t.TempDir()).add(5).export(0),
		"unsigned": strings.Join(strings.Split(archive, "\n")[:4], "\n"), "partial": f.export(2),
	} {
		if err := restore(empty, text); err == nil || empty.verified().Entries != 0 {
			t.Errorf("%s file: %v", name, err)
		}
	}
	f.must(restore(empty, archive))
	_, err := empty.Verify(t.Context(), Expect{Head: head})
	f.must(err)

	forked := f.twin()
	forked.added = 100
	if err := restore(forked.add(2), archive); err == nil || !strings.Contains(err.Error(), "another history") {
		t.Errorf("restoring over a fork: %v", err)
	}
	_, err = forked.Verify(t.Context(), Expect{Head: head})
	wantFault(t, err, "dropped", 3)
	_, err = forked.Restore(t.Context(), Restoration{Lost: head})
	f.must(err)
	_, err = forked.Verify(t.Context(), Expect{Head: head})
	f.must(err)
}

func TestKeyIsPrivateAndNeverReplaced(t *testing.T) {
	f := open(t, t.TempDir())
	info, err := os.Stat(KeyFile(f.paths))
	f.must(err)
	if again := open(t, f.paths.State); info.Mode().Perm() != 0o600 || again.PublicKey() != f.PublicKey() {
		t.Errorf("mode %v, or the key changed", info.Mode())
	}
	f.must(os.WriteFile(KeyFile(f.paths), []byte("torn"), 0o600))
	if _, err := Open(t.Context(), f.db, f.paths); err == nil {
		t.Error("a damaged key was accepted")
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{0, 100_000} {
		f := open(b, b.TempDir())
		for range size / 1000 {
			f.add(1000)
		}
		b.Run(fmt.Sprint("after ", size), func(b *testing.B) {
			for b.Loop() {
				f.add(1)
			}
		})
	}
}

func BenchmarkVerify(b *testing.B) {
	f := open(b, b.TempDir()).add(10_000)
	for b.Loop() {
		f.verified()
	}
}
