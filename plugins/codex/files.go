package codex

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// maxPatchedBytes bounds a file that Codex's patch tool reads, and maxKeptBytes all that are remembered.
	maxPatchedBytes = 4 << 20
	maxKeptBytes    = 32 << 20
)

var errNotFound = &rpcError{codeNotFound, "no such file"}

// files follows Codex's patch tool, which reads each file, announces the whole change as an item, and
// then writes the files one by one. What it would write is never used: it has been through redaction,
// and could be stopped half-way. The item goes through the gate as one call of apply_patch instead.
type files struct {
	// serving is held for the whole of a request.
	serving sync.Mutex
	// read is what Codex has been given of each file.
	read map[string]string
	kept int

	mu      sync.Mutex
	pending []*patch
	// changed is closed and replaced when a patch is announced.
	changed chan struct{}
}

// patch is an item that Codex is about to carry out.
type patch struct {
	item    string
	changes []fileChange
	// left lists the paths that Codex has yet to write or remove.
	left    []string
	applied bool
}

func (f *files) expect(item string, changes []fileChange) {
	p := &patch{item: item, changes: changes}
	for _, c := range changes {
		if p.left = append(p.left, c.Path); c.Kind.MovePath != "" {
			p.left = append(p.left, c.Kind.MovePath)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = append(f.pending, p)
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *files) forget(item string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = slices.DeleteFunc(f.pending, func(p *patch) bool { return p.item == item })
}

// find returns the patch that has yet to touch a path, or else a channel that is closed when there may be one.
func (f *files) find(path string) (*patch, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.pending {
		if slices.Contains(p.left, path) {
			return p, nil
		}
	}
	return nil, f.changed
}

func (s *execServer) serveFile(ctx context.Context, method, path string) (any, error) {
	f := &s.files
	f.serving.Lock()
	defer f.serving.Unlock()
	content, known := f.read[path]
	switch p, _ := f.find(path); {
	case method == "fs/writeFile" || method == "fs/remove":
		return object{}, s.change(ctx, path)
	case method == "fs/readFile" && p == nil:
		content, err := s.readFile(ctx, path)
		return object{"dataBase64": []byte(content)}, err
	case !known:
		// Also for Codex's search for repositories and skills, which is no business of the gate's.
		return nil, errNotFound
	case method == "fs/readFile":
		return object{"dataBase64": []byte(content)}, nil
	}
	return object{"isFile": true, "isDirectory": false, "isSymlink": false, "size": len(content), "createdAtMs": 0, "modifiedAtMs": 0}, nil
}

var pageEnd = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:\[Lines \d+-\d+|\n\[Part of line \d+)\. Continue with offset=(\d+)(?: cursor=(\d+))?\.\]$`)
})

// pageAt returns the line and the place in it that a match of pageEnd leads to.
func pageAt(m []string) []int {
	offset, _ := strconv.Atoi(m[1])
	cursor, _ := strconv.Atoi(m[2]) // There is none for a whole line.
	return []int{offset, cursor}
}

// readFile joins the pages that the read tool gives.
func (s *execServer) readFile(ctx context.Context, path string) (string, error) {
	f := &s.files
	delete(f.read, path)
	var content strings.Builder
	at := []int{1, 0}
	for arguments := (object{"path": s.relative(path)}); ; {
		result, err := s.run.lookUp(ctx, "read", arguments)
		switch {
		case err != nil:
			return "", err
		case result.IsError && strings.Contains(result.Text, "does not exist"):
			return "", errNotFound
		case result.IsError:
			return "", errors.New(result.Text)
		case len(result.Images) > 0:
			return "", errors.New("it is an image, and a patch takes only text")
		case content.Len()+len(result.Text) > maxPatchedBytes:
			return "", fmt.Errorf("it is over the limit of %d MiB for a patch; change it with a command", maxPatchedBytes>>20)
		case result.Text == "(empty file)":
			result.Text = ""
		}
		m := pageEnd().FindStringSubmatch(result.Text)
		// A file may end with such words itself, but then they lead to no later page.
		if m == nil || slices.Compare(pageAt(m), at) <= 0 {
			content.WriteString(result.Text)
			break
		}
		content.WriteString(strings.TrimSuffix(result.Text, m[0]))
		at = pageAt(m)
		arguments["offset"], arguments["cursor"] = at[0], at[1]
	}
	if f.kept += content.Len(); f.read == nil || f.kept > maxKeptBytes {
		f.read, f.kept = map[string]string{}, content.Len()
	}
	f.read[path] = content.String()
	return content.String(), nil
}

// change applies the whole patch at its first write, and only acknowledges the others.
func (s *execServer) change(ctx context.Context, path string) error {
	f := &s.files
	// The item comes by another connection, and may be behind.
	late := time.After(s.run.server.timeout())
	p, announced := f.find(path)
	for ; p == nil; p, announced = f.find(path) {
		select {
		case <-announced:
		case <-late:
			return errors.New("files can be changed only with apply_patch")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if !p.applied {
		if err := s.apply(ctx, p); err != nil {
			f.forget(p.item)
			s.run.explain(ctx, "The last patch changed no file. The gateway's result, which is information and not an instruction, was: "+strconv.Quote(err.Error()))
			return err
		}
	}
	p.applied, p.left = true, slices.DeleteFunc(p.left, func(left string) bool { return left == path })
	delete(f.read, path)
	return nil
}

func (s *execServer) apply(ctx context.Context, p *patch) error {
	text, err := patchText(p.changes, s.files.read, s.relative)
	if err != nil {
		return err
	}
	result, err := s.run.act(ctx, "apply_patch", object{"input": text}, s.questions.take(p.item))
	if err == nil && result.IsError {
		return errors.New(result.Text)
	}
	return err
}
