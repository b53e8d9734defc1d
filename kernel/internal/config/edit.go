package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/chela/chela/kernel/internal/config/json5"
	"github.com/chela/chela/kernel/internal/durable"
	"github.com/chela/chela/kernel/internal/pathname"
)

// Errors that an edit wraps. An edit that would make the config invalid returns an *Error.
var (
	ErrConflict = errors.New("the config has changed since it was read; read it again and repeat the edit")
	ErrNotSet   = errors.New("not set")
)

// EditOptions qualifies an edit.
type EditOptions struct {
	// BaseHash, when it is not empty, refuses the edit unless it equals the Hash of the config on disk.
	BaseHash string
	// DryRun checks the edit and writes nothing.
	DryRun bool
	// Merge makes Set apply an object as Patch does, keeping the keys that it does not mention.
	Merge bool
}

// EditResult describes an edit.
type EditResult struct {
	// Files lists the files that changed. It is empty when the config already said the same.
	Files []string `json:"files"`
	Hash  string   `json:"hash"`
	// Warnings are those that the edit caused, then any earlier errors that it left.
	Warnings []Diagnostic `json:"warnings"`

	changed []*source
	// original holds the text of each changed file as it was found, by real path.
	original map[string][]byte
}

// Undo puts the files back as they were, unless they have changed again.
func (r *EditResult) Undo() error {
	var restored []*source
	edited := map[string][]byte{}
	for _, file := range r.changed {
		restored, edited[file.real] = append(restored, &source{path: file.path, real: file.real, text: r.original[file.real]}), file.text
	}
	return save(restored, edited)
}

// Patched returns the config as it would load after Patch, and writes nothing. Without a patch it returns s.
func (s *Snapshot) Patched(ctx context.Context, patch []byte) (*Snapshot, error) {
	if len(patch) == 0 {
		return s, nil
	}
	result, err := Patch(ctx, s.Paths, patch, EditOptions{DryRun: true})
	if err != nil {
		return nil, err
	}
	l := &loader{paths: s.Paths, options: s.options, drafts: map[string][]byte{}}
	for _, file := range result.changed {
		l.drafts[file.real] = file.text
	}
	return l.load(ctx), l.err()
}

// Set writes one key, in the file and under the spelling that it already has. The value is JSON5 text.
func Set(ctx context.Context, paths Paths, path []string, value []byte, options EditOptions) (*EditResult, error) {
	parsed, err := parseEdit(path, value)
	if err != nil {
		return nil, err
	}
	return edit(ctx, paths, options, func(e *editor) error { return e.set(path, parsed, options.Merge) })
}

// Unset removes one key from every file that has it.
func Unset(ctx context.Context, paths Paths, path []string, options EditOptions) (*EditResult, error) {
	return edit(ctx, paths, options, func(e *editor) error {
		if err := e.unset(path); err != nil || e.changes > 0 {
			return err
		}
		return fmt.Errorf("%s is %w", FormatPath(path), ErrNotSet)
	})
}

// Patch applies a JSON5 merge patch, in which null removes a key.
func Patch(ctx context.Context, paths Paths, patch []byte, options EditOptions) (*EditResult, error) {
	options.Merge = true
	return Set(ctx, paths, nil, patch, options)
}

// Literal returns the JSON5 for a value as a person types it: bare text is quoted, and so is a
// number or boolean for a key that holds text. A list or object is left as it is, even if malformed.
func Literal(path []string, typed string) []byte {
	s := documentShape().at(path...)
	wantsText := s != nil && s.kind == json5.String || s == nil && len(path) > 0 && looksSecret(path[len(path)-1])
	value, err := json5.Parse([]byte(typed))
	switch {
	case err != nil && !wantsText && typed != "" && (typed[0] == '{' || typed[0] == '['):
	case err != nil || value.End-value.Start < len(typed) && value.Kind < json5.Array:
		typed = json5.Quote(typed) // "8080//x" is text, not a number and a comment
	case wantsText && value.Kind < json5.String:
		typed = json5.Quote(typed)
	}
	return []byte(typed)
}

func parseEdit(path []string, text []byte) (*json5.Value, error) {
	value, err := json5.Parse(text)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the new value: %w", err)
	case len(path) > json5.MaxDepth:
		return nil, fmt.Errorf("the path is deeper than the limit of %d levels", json5.MaxDepth)
	case len(path) == 0 && value.Kind != json5.Object:
		return nil, fmt.Errorf("a patch must be an object in braces, not %s", value.Kind)
	}
	return value, refusePlaceholders(path, value)
}

func refusePlaceholders(path []string, value *json5.Value) error {
	if value.Kind == json5.String && isPlaceholder(path, value.Text) {
		return fmt.Errorf("%s: this is a placeholder for a hidden secret; give the real value, or leave the key out of a patch", FormatPath(path))
	}
	for i, m := range value.Members {
		if value.Kind == json5.Array {
			m.Key = fmt.Sprint(i)
		}
		if err := refusePlaceholders(append(slices.Clip(path), m.Key), m.Value); err != nil {
			return err
		}
	}
	return nil
}

// edit applies change to drafts of the files under a lock, and saves them unless that adds an error.
// Errors that were there already do not stop it, so that a config can be repaired one key at a time.
func edit(ctx context.Context, paths Paths, options EditOptions, change func(*editor) error) (*EditResult, error) {
	if !options.DryRun {
		unlock, err := lockDir(ctx, filepath.Dir(pathname.Real(paths.Config)))
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	before, err := inspect(ctx, paths, nil)
	if err != nil {
		return nil, err
	}
	if options.BaseHash != "" && options.BaseHash != hashFiles(before.files) {
		return nil, ErrConflict
	}
	e := &editor{ctx: ctx, loader: before, original: map[string][]byte{}, excused: slices.Clone(before.errors)}
	if err := change(e); err != nil {
		return nil, err
	}
	if added := e.errors.without(e.excused); len(added) > 0 {
		return nil, &Error{Errors: added}
	}
	result := &EditResult{Files: []string{}, Hash: hashFiles(e.files), original: e.original}
	result.Warnings = append(e.warnings.without(before.warnings), e.errors...)
	for _, file := range e.files {
		if original, edited := e.original[file.real]; edited && !bytes.Equal(original, file.text) {
			result.changed, result.Files = append(result.changed, file), append(result.Files, file.path)
		}
	}
	if !options.DryRun {
		err = save(result.changed, e.original)
	}
	if err != nil {
		return nil, err
	}
	return result, nil
}

// inspect loads as much of a config as can be loaded without running anything. It fails only when
// the files cannot be read or parsed.
func inspect(ctx context.Context, paths Paths, drafts map[string][]byte) (*loader, error) {
	l := &loader{paths: paths, options: Options{NoExec: true}, drafts: drafts}
	if l.load(ctx) == nil {
		return nil, l.err()
	}
	return l, ctx.Err()
}

// save replaces each file atomically. It stages them all first, so that a full disk changes none.
func save(files []*source, original map[string][]byte) error {
	staged := make([]string, len(files))
	for i, file := range files {
		if info, err := os.Stat(file.real); err == nil && info.Mode()&0o200 == 0 {
			return fmt.Errorf("%s is read-only; make it writable, or change it where it is managed", file.path)
		}
		var err error
		if staged[i], err = durable.Stage(file.real, file.text, durable.AsBefore); err != nil {
			return err
		}
		defer os.Remove(staged[i])
	}
	// A text editor does not take the lock.
	for _, file := range files {
		if now, err := readFile(file.real); err != nil || !bytes.Equal(now, original[file.real]) {
			return ErrConflict
		}
	}
	for i, file := range files {
		if err := errors.Join(os.Rename(staged[i], file.real), durable.SyncDir(filepath.Dir(file.real))); err != nil {
			return fmt.Errorf("cannot write %s: %w", file.path, err)
		}
	}
	return nil
}
