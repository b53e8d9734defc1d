package execplan

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Place is where a command will run: a *Host or a *Sandbox.
type Place interface {
	// Dir resolves a working folder from an absolute one.
	Dir(name, from string) (string, error)

	home() string
	program(name, dir string) (program, error)
	// open returns a regular file and the path by which the command will know it.
	open(name, dir string) (io.ReadCloser, string, error)
	// canonical spells an operator's folder as program does.
	canonical(dir string) string
	// inWritable reports whether a folder is one that agents write to, or lies in one.
	inWritable(dir string) bool
	// mayCreate reports whether a lock file can be opened without leaving anything new outside the agent's folders.
	mayCreate(name, dir string) bool
}

// program is a word in command position, resolved.
type program struct {
	// found is where the name led, with links in its folder resolved. real follows the last link too.
	found, real string
	byName      bool
	// writable marks a file, or a link on the way to it, that an agent could have put there.
	writable bool
	// replaceable marks a file that an approval must pin by digest.
	replaceable bool
	// self marks the gateway's own binary.
	self bool
}

// Host is the gateway's own machine.
type Host struct {
	// Path lists the folders searched for a bare name. Relative ones are skipped.
	Path []string
	Home string
	// Self is the running binary.
	Self string
	// Writable lists the folders that agents write to.
	Writable []string
}

// Dir implements Place.
func (h *Host) Dir(name, from string) (string, error) {
	dir, err := filepath.EvalSymlinks(under(from, name))
	if err != nil {
		return "", fmt.Errorf("cannot work in %s: %w", show(name), cause(err))
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("cannot work in %s: it is not a folder", show(name))
	}
	return dir, nil
}

func (h *Host) home() string { return h.Home }

func (h *Host) program(name, dir string) (program, error) {
	p := program{byName: !strings.Contains(name, "/")}
	candidates := []string{under(dir, name)}
	if p.byName {
		candidates = nil
		for _, folder := range h.Path {
			if filepath.IsAbs(folder) {
				candidates = append(candidates, folder+"/"+name)
			}
		}
	}
	for _, path := range candidates {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || unix.Access(path, unix.X_OK) != nil {
			continue
		}
		if p.real, err = filepath.EvalSymlinks(path); err != nil {
			continue
		}
		folder, base := filepath.Split(path)
		p.found = filepath.Join(h.canonical(folder), base)
		p.writable = h.reachedThroughWritable(path)
		p.replaceable = p.writable || unix.Access(p.real, unix.W_OK) == nil || unix.Access(filepath.Dir(p.real), unix.W_OK) == nil
		// Equal size catches a copy as well as a link. A chance match costs only an approval.
		self, err := os.Stat(h.Self)
		p.self = err == nil && self.Size() == info.Size()
		return p, nil
	}
	return p, fmt.Errorf("%s is not an executable file here; if an earlier step makes it, run that step first", show(name))
}

// reachedThroughWritable checks each link from path to the file, since whoever can replace any
// one of them chooses the program.
func (h *Host) reachedThroughWritable(path string) bool {
	const maxLinks = 40
	for range maxLinks {
		folder, _ := filepath.Split(path)
		resolved := h.canonical(folder)
		if h.inWritable(folder) || h.inWritable(resolved) || writableByAll(resolved) || writableByAll(path) {
			return true
		}
		target, err := os.Readlink(path)
		if err != nil {
			return false
		}
		path = under(resolved, target)
	}
	return true
}

// inWritable compares folders by identity, which holds across links and case-blind file systems.
func (h *Host) inWritable(dir string) bool {
	var roots []fs.FileInfo
	for _, root := range h.Writable {
		if info, err := os.Stat(root); err == nil {
			roots = append(roots, info)
		}
	}
	for end := len(dir); end >= 0; end = strings.LastIndexByte(dir[:end], '/') {
		info, err := os.Stat(dir[:end] + "/")
		if err == nil && slices.ContainsFunc(roots, func(root fs.FileInfo) bool { return os.SameFile(root, info) }) {
			return true
		}
	}
	return false
}

func writableByAll(path string) bool {
	info, err := os.Stat(path)
	return err != nil || info.Mode().Perm()&0o002 != 0
}

func (h *Host) open(name, dir string) (io.ReadCloser, string, error) {
	path, err := filepath.EvalSymlinks(under(dir, name))
	if err != nil {
		return nil, "", err
	}
	// These name a different file in each process.
	if strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "/dev/fd/") {
		return nil, "", errNotRegular
	}
	file, err := regular(os.OpenFile(path, openFlags, 0))
	return file, path, err
}

func (h *Host) canonical(dir string) string {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return filepath.Clean(dir)
}

func (h *Host) mayCreate(name, dir string) bool {
	path := under(dir, name)
	if _, err := os.Lstat(path); err == nil {
		_, err = os.Stat(path) // A dangling link would create its target.
		return err == nil
	}
	folder, _ := filepath.Split(path)
	return h.inWritable(h.canonical(folder))
}

// under joins without cleaning, because ".." after a link does not undo it.
func under(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return dir + "/" + name
}

// openFlags keeps a named pipe from blocking the gate.
const openFlags = os.O_RDONLY | unix.O_NONBLOCK

var errNotRegular = errors.New("not a regular file")

func regular(file *os.File, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, errNotRegular
	}
	return file, nil
}

// cause drops the path from an error, since messages show it themselves with hidden characters spelled out.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
