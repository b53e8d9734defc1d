package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

const maxPatchBytes = 64 << 20

type patchArgs struct {
	Input string `json:"input" jsonschema:"*** Begin Patch, then sections: *** Add File: PATH (+lines), *** Update File: PATH (@@, then context, - and + lines), *** Delete File: PATH; then *** End Patch"`
}

func applyPatch(ctx context.Context, v *view, args patchArgs) (string, error) {
	sections, err := parsePatch(args.Input)
	if err != nil {
		return "", err
	}
	// Denying write does not deny this tool, so it never leaves the agent's own folders.
	v.confined = true
	b := &batch{view: v}
	var summary []string
	for _, s := range sections {
		line, err := b.apply(ctx, s)
		if err == nil {
			err = b.checkSize()
		}
		if err != nil {
			return "", fmt.Errorf("no file was changed: %w", err)
		}
		summary = append(summary, line)
	}
	if err := b.commit(); err != nil {
		return "", err
	}
	return strings.Join(summary, "\n"), nil
}

// batch works out a patch in memory, so that a later section sees the effect of an earlier one
// and a failing one leaves the disk alone.
type batch struct {
	view    *view
	changes []*change
}

// change is what is to become of one file.
type change struct {
	*place
	exists bool
	// data is nil until the content is changed.
	data []byte
	// like is the file whose mode the result takes.
	like fs.FileInfo

	// staged names the new content until it is in place, and aside the old file until the end.
	staged, aside string
	placed        bool
}

func (b *batch) file(name string, how access) (*change, error) {
	p, err := b.view.locate(name, how)
	if err != nil {
		return nil, err
	}
	same := func(c *change) bool {
		return c.host == p.host || c.info != nil && b.view.worker == nil && respelled(c.host, p.host)
	}
	if i := slices.IndexFunc(b.changes, same); i >= 0 {
		return b.changes[i], nil
	}
	c := &change{place: p, exists: p.info != nil, like: p.info}
	b.changes = append(b.changes, c)
	return c, nil
}

func (b *batch) apply(ctx context.Context, s section) (summary string, err error) {
	switch s.header {
	case addFile:
		doc := new(document)
		if err := doc.patch(ctx, s.hunks); err != nil {
			return "", err
		}
		return "Added " + s.path, b.add(s.path, doc.encode(), nil)
	case deleteFile:
		return "Deleted " + s.path, b.remove(s.path)
	}
	if len(s.hunks) == 0 && s.moveTo == "" {
		return "", fmt.Errorf("the section for %s has no lines", s.path)
	}
	c, err := b.file(s.path, writing)
	if err != nil {
		return "", err
	}
	data, err := c.patched(ctx, s.hunks)
	if err != nil {
		return "", err
	}
	if s.moveTo == "" {
		c.data = data
		return "Updated " + s.path, nil
	}
	if err := b.remove(s.path); err != nil {
		return "", err
	}
	return "Moved " + s.path + " to " + s.moveTo, b.add(s.moveTo, data, c.like)
}

func (c *change) patched(ctx context.Context, hunks []hunk) (data []byte, err error) {
	if !c.exists {
		return nil, explain(c.shown, fs.ErrNotExist)
	}
	if data = c.data; data == nil {
		if data, err = c.content(); err != nil {
			return nil, err
		}
	}
	if len(hunks) == 0 {
		return data, nil
	}
	doc, err := decode(c.shown, data)
	if err != nil {
		return nil, err
	}
	if err := doc.patch(ctx, hunks); err != nil {
		return nil, fmt.Errorf("%s, %w", c.shown, err)
	}
	return doc.encode(), nil
}

func (b *batch) add(name string, data []byte, like fs.FileInfo) error {
	c, err := b.file(name, unlinking)
	if err != nil {
		return err
	}
	if c.exists {
		return fmt.Errorf("%s exists already; update it, or delete it earlier in the patch", name)
	}
	c.exists, c.data, c.like = true, data, like
	return nil
}

func (b *batch) remove(name string) error {
	c, err := b.file(name, unlinking)
	if err != nil {
		return err
	}
	if !c.exists {
		return explain(name, fs.ErrNotExist)
	}
	if c.data == nil {
		// A link goes only if the file behind it could: one on the way to the config must stay.
		target, err := b.view.locate(name, writing)
		if err != nil {
			return err
		}
		if err := target.requireFile(); err != nil {
			return err
		}
	}
	c.exists, c.data = false, nil
	return nil
}

func (b *batch) checkSize() error {
	total := 0
	for _, c := range b.changes {
		total += len(c.data)
	}
	if total > maxPatchBytes {
		return fmt.Errorf("the patched files are over the limit of %d MiB together; split the patch up", maxPatchBytes>>20)
	}
	return nil
}

// commit writes every new file before it renames any, and undoes the renames if one fails.
func (b *batch) commit() error {
	for _, c := range b.changes {
		if c.data != nil {
			var err error
			if c.staged, err = c.stage(c.data, c.like); err != nil {
				return b.undo(err)
			}
		}
	}
	for _, c := range b.changes {
		if err := c.install(); err != nil {
			return b.undo(explain(c.shown, err))
		}
	}
	for _, c := range b.changes {
		if c.aside != "" {
			_ = c.dir.Remove(c.aside)
		}
	}
	return nil
}

func (c *change) install() error {
	if c.info != nil && (c.staged != "" || !c.exists) {
		// A second name keeps the old file without its first ever being absent, where links can be had.
		aside := temporaryName()
		if !c.exists || c.dir.Link(c.name, aside) != nil {
			if err := c.dir.Rename(c.name, aside); err != nil {
				return err
			}
		}
		c.aside = aside
	}
	if c.staged == "" {
		return nil
	}
	if err := c.dir.Rename(c.staged, c.name); err != nil {
		return err
	}
	c.staged, c.placed = "", true
	return nil
}

func (b *batch) undo(cause error) error {
	var failed []error
	for _, c := range slices.Backward(b.changes) {
		if c.staged != "" {
			_ = c.dir.Remove(c.staged)
		}
		var err error
		if c.aside != "" {
			// Renaming one name of a file onto another does nothing, and leaves both.
			if err = c.dir.Rename(c.aside, c.name); err == nil {
				_ = c.dir.Remove(c.aside)
			}
		} else if c.placed {
			err = c.dir.Remove(c.name)
		}
		if err != nil {
			failed = append(failed, explain(c.shown, err))
		}
		c.removeMade()
	}
	if len(failed) > 0 {
		return fmt.Errorf("%w; and some files could not be put back, so read them again: %w", cause, errors.Join(failed...))
	}
	return fmt.Errorf("no file was changed: %w", cause)
}
