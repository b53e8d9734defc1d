package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/chela/chela/kernel/internal/config/json5"
	"github.com/chela/chela/kernel/internal/pathname"
)

const includeKey = "$include"

// The limits on a config with all its includes. Each file is also limited by json5.MaxSize.
const (
	maxIncludeDepth = 10
	maxIncludes     = 256
	maxTotalBytes   = 16 << 20
	maxValues       = 100_000
	maxKeys         = 5000
)

// readFile reads a regular file of bounded size. It does not wait on a named pipe.
func readFile(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	text, err := io.ReadAll(io.LimitReader(file, json5.MaxSize+1))
	if len(text) > json5.MaxSize {
		return nil, fmt.Errorf("larger than the limit of %d MB", json5.MaxSize>>20)
	}
	return text, err
}

var errNotRegular = errors.New("not a regular file")

// read returns the config as written, with its includes merged in, or nil after an error.
func (l *loader) read() *node {
	file, err := l.open(l.paths.Config)
	if errors.Is(err, fs.ErrNotExist) && l.options.MissingOK {
		return &node{kind: json5.Object}
	}
	if err != nil {
		l.cause = err
		l.errors.add(Position{File: l.paths.Config}, "cannot read the config: %v", err)
		return nil
	}
	root := l.parse(file, nil, nil)
	if len(l.errors) > 0 {
		return nil
	}
	if !root.is(json5.Object) {
		l.fail(root, "the config must be an object in braces, not %s", root.kind)
		return nil
	}
	return root
}

// open reads a file once, or takes the text that an edit is about to give it.
func (l *loader) open(path string) (*source, error) {
	file := &source{path: path, real: pathname.Real(path)}
	if i := slices.IndexFunc(l.files, func(f *source) bool { return f.path == path }); i >= 0 {
		return l.files[i], nil
	}
	var drafted bool
	if file.text, drafted = l.drafts[file.real]; !drafted {
		var err error
		if file.text, err = l.inputs.read(path); err != nil {
			return nil, err
		}
	}
	l.files = append(l.files, file)
	return file, nil
}

// parse builds the nodes of a file that the files in chain include at a key.
func (l *loader) parse(file *source, at *keyPath, chain []*source) *node {
	file.uses++
	var err error
	if file.root, err = json5.Parse(file.text); err != nil {
		if syntax, ok := errors.AsType[*json5.SyntaxError](err); ok {
			key := FormatPath(append(at.segments(), syntax.Path...))
			l.errors.add(Position{File: file.path, Line: syntax.Line, Column: syntax.Column, Key: key}, "%s", syntax.Message)
		}
		return nil
	}
	return l.build(&node{home: span{file, file.root}, at: at}, append(chain, file))
}

// build fills in a node from the value at its home.
func (l *loader) build(n *node, chain []*source) *node {
	value := n.home.value
	n.kind, n.text, n.written = value.Kind, value.Text, value.Text
	for i, member := range value.Members {
		if l.values++; l.values > maxValues {
			if len(l.errors) == 0 {
				l.fail(n, "the config has more values than the limit of %d", maxValues)
			}
			return n
		}
		key := member.Key
		if n.kind == json5.Array {
			key = strconv.Itoa(i)
		}
		child := l.build(&node{home: span{n.home.file, member.Value}, holder: n.home, index: i, at: n.at.child(key)}, chain)
		if earlier := n.get(key); earlier != nil && !isComment(key) {
			l.warn(earlier, "ignored, because the key is written again later in the same object; merge the two")
		}
		n.set(key, child)
	}
	if n.get(includeKey) != nil {
		n = l.include(n, chain)
	}
	if n.is(json5.Object) && n.size() > maxKeys {
		l.fail(n, "has more keys than the limit of %d for one object", maxKeys)
	}
	return n
}

// include replaces an object's $include with the files that it names.
func (l *loader) include(n *node, chain []*source) *node {
	names := n.get(includeKey)
	n.set(includeKey, nil)
	if !names.is(json5.Array) {
		names = new(node).with(names, "0")
	}
	var merged *node
	for _, name := range names.all() {
		if file := l.openInclude(name, chain); file != nil {
			merged = merge(merged, l.parse(file, n.at, chain), joinLists)
		}
	}
	switch {
	case merged == nil:
		return n
	case n.size() == 0:
		merged.holder, merged.index = n.holder, n.index
		return merged
	case !merged.is(json5.Object):
		l.fail(n, "the included file holds %s, so no other key can stand beside %s", merged.kind, includeKey)
	}
	return merge(merged, n, joinLists)
}

func (l *loader) openInclude(name *node, chain []*source) *source {
	if !name.is(json5.String) {
		l.fail(name, "must be a file name or a list of file names")
		return nil
	}
	path := absFrom(filepath.Dir(name.home.file.path), l.paths.expandHome(name.text))
	target := pathname.Real(path)
	switch l.includes++; {
	case l.includes > maxIncludes || l.bytes > maxTotalBytes:
		if len(l.errors) == 0 {
			l.fail(name, "the config exceeds the limit of %d includes or %d MB in all", maxIncludes, maxTotalBytes>>20)
		}
	case slices.ContainsFunc(chain, func(f *source) bool { return f.real == target }):
		l.fail(name, "%q includes itself, directly or through other files", name.text)
	case len(chain) > maxIncludeDepth:
		l.fail(name, "includes are nested deeper than the limit of %d", maxIncludeDepth)
	case !l.mayInclude(target, chain[0]):
		l.fail(name, "%q is outside the config's folder; move it there, or list its folder in CHELA_INCLUDE_ROOTS", target)
	default:
		file, err := l.open(path)
		if err == nil {
			l.bytes += len(file.text)
			return file
		}
		l.fail(name, "cannot include %q: %v; fix the file or remove the include", path, err)
	}
	return nil
}

func (l *loader) mayInclude(target string, main *source) bool {
	_, extra := l.setting("INCLUDE_ROOTS")
	roots := append(filepath.SplitList(extra), filepath.Dir(main.path), filepath.Dir(main.real))
	return slices.ContainsFunc(roots, func(root string) bool {
		root = l.paths.expandHome(root)
		return filepath.IsAbs(root) && isInside(target, root)
	})
}

// isInside reports whether a path that has no symbolic links is below a folder.
func isInside(target, dir string) bool {
	return strings.HasPrefix(target, strings.TrimSuffix(pathname.Real(dir), "/")+"/")
}

// spend counts what variables and inheritance add to the config, and reports whether it is within
// its limit. Both can multiply the size of a small file.
func (l *loader) spend(at *node, bytes int) bool {
	before := l.bytes
	if l.bytes += bytes; l.bytes > maxTotalBytes && (before <= maxTotalBytes || len(l.errors) == 0) {
		l.fail(at, "with variables and inherited keys filled in, the config exceeds the limit of %d MB", maxTotalBytes>>20)
	}
	return l.bytes <= maxTotalBytes
}

// hashFiles identifies the contents of the config and its includes.
func hashFiles(files []*source) string {
	hash := sha256.New()
	for _, file := range files {
		fmt.Fprintf(hash, "%d\n", len(file.text))
		hash.Write(file.text)
	}
	return hex.EncodeToString(hash.Sum(nil))
}
