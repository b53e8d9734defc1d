package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultEntries = 500
	maxEntries     = 5000
)

const listSchema = `{"type":"object","properties":{"path":{"type":"string"},"limit":{"type":"integer"},"after":{"type":"string"}}}`

type listArgs struct {
	Path  string `json:"path"`
	Limit int    `json:"limit"`
	// After is the last name of the page before, which that page gives.
	After string `json:"after"`
}

func list(ctx context.Context, v *view, args listArgs) (string, error) {
	p, err := v.locate(cmp.Or(args.Path, "."), reading)
	switch {
	case err != nil:
		return "", err
	case p.info == nil:
		return "", explain(p.shown, fs.ErrNotExist)
	case !p.info.IsDir():
		return "", fmt.Errorf("%s is not a folder; use read", p.shown)
	}
	dir, err := p.open()
	if err != nil {
		return "", err
	}
	defer dir.Close()
	limit := min(cmp.Or(max(args.Limit, 0), defaultEntries), maxEntries)
	entries, total, err := firstEntries(ctx, dir, args.After, limit)
	if err != nil {
		return "", explain(p.shown, err)
	}
	if total == 0 {
		return "(no entries)", nil
	}
	var lines []string
	for size := 0; len(lines) < len(entries) && size < maxPageBytes; {
		line := describe(entries[len(lines)])
		lines, size = append(lines, line), size+len(line)+1
	}
	if shown := len(lines); shown < total {
		lines = append(lines, fmt.Sprintf("[%d more. Continue with after=%q.]", total-shown, entries[shown-1].Name()))
	}
	return strings.Join(lines, "\n"), nil
}

// firstEntries returns the first entries in order of name, and counts them all, without holding
// the whole of a huge folder.
func firstEntries(ctx context.Context, dir file, after string, limit int) (first []fs.DirEntry, total int, err error) {
	for ctx.Err() == nil {
		batch, err := dir.ReadDir(maxEntries)
		if errors.Is(err, io.EOF) {
			return first, total, nil
		} else if err != nil {
			return nil, 0, err
		}
		batch = slices.DeleteFunc(batch, func(e fs.DirEntry) bool { return e.Name() <= after })
		total += len(batch)
		first = append(first, batch...)
		slices.SortFunc(first, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
		first = first[:min(len(first), limit)]
	}
	return nil, 0, ctx.Err()
}

// describe quotes a name that could pass for several entries, or hide characters.
func describe(e fs.DirEntry) string {
	name := e.Name()
	if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
		name = quoted
	}
	if e.IsDir() {
		return name + "/"
	}
	return name
}
