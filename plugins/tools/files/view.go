package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/chela/chela/plugins/internal/fdpath"
	"github.com/chela/chela/sdk/tool"
)

const (
	maxLinks     = 40
	maxPathBytes = 4096
)

var (
	errChanged = errors.New("it was moved or replaced while being opened; try again")
	errProc    = errors.New("the file tools do not reach /proc, which holds other programs' secrets")
)

// view is the file system as one call's agent sees it.
type view struct {
	dir      string
	mounts   []tool.Mount
	confined bool
	// sandboxed means that the agent's paths are not the host's.
	sandboxed bool
	guard     guard
	held      []*os.Root
	// worker is nil for the host's files. With one, no path here is the host's.
	worker *worker
}

func newView(scope *tool.FileScope) *view {
	v := &view{dir: scope.Dir, mounts: slices.Clone(scope.Mounts), confined: scope.Confined}
	v.sandboxed = slices.ContainsFunc(v.mounts, func(m tool.Mount) bool { return m.Path != m.HostPath })
	if !v.sandboxed {
		// The operator may have put a link on the way to the workspace.
		for i, m := range v.mounts {
			if resolved, err := v.resolve(m.Path); err == nil {
				v.mounts[i].Path, v.mounts[i].HostPath = resolved, resolved
			}
		}
	}
	v.guard = newGuard(scope.Protected, v.mounts)
	return v
}

func (v *view) close() {
	if v.worker != nil {
		v.worker.close()
	}
	for _, root := range v.held {
		root.Close()
	}
}

// absolute leaves ".." in place, since what it means depends on the links before it.
func (v *view) absolute(name string) (string, error) {
	switch {
	case name == "":
		return "", errors.New("the path is empty; name a file")
	case len(name) > maxPathBytes:
		return "", fmt.Errorf("the path is longer than the limit of %d bytes", maxPathBytes)
	case strings.ContainsRune(name, 0):
		return "", errors.New("a path cannot hold a NUL character")
	case filepath.IsAbs(name):
		return name, nil
	case name != "~" && !strings.HasPrefix(name, "~/"):
		return v.dir + "/" + name, nil
	case v.worker != nil:
		return "", fmt.Errorf("on a worker, write the path without ~; relative paths start at %s", v.dir)
	case v.sandboxed:
		return v.dir + name[1:], nil
	}
	home, err := os.UserHomeDir()
	return home + name[1:], err
}

// mountOf returns the innermost mount that holds a path, and the path's place on the host.
// Outside every mount, a sandbox has no such place.
func (v *view) mountOf(path string) (mount *tool.Mount, host string) {
	for i, m := range v.mounts {
		if within(path, m.Path) && (mount == nil || len(m.Path) > len(mount.Path)) {
			mount = &v.mounts[i]
		}
	}
	if mount != nil {
		return mount, filepath.Join(mount.HostPath, strings.TrimPrefix(path, mount.Path))
	}
	if v.sandboxed {
		return nil, ""
	}
	return nil, path
}

// resolve follows links as the agent's own commands would, whether or not their targets exist.
// Its answer is only a claim, which hold then proves.
func (v *view) resolve(path string) (string, error) {
	done, todo := "/", strings.Split(path, "/")
	for links := 0; len(todo) > 0; {
		next := filepath.Join(done, todo[0])
		todo = todo[1:]
		_, host := v.mountOf(next)
		target, err := v.readlink(host)
		if err != nil {
			done = next
			continue
		}
		if links++; links > maxLinks {
			return "", syscall.ELOOP
		}
		if filepath.IsAbs(target) {
			done = "/"
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
	return done, nil
}

func (v *view) readlink(host string) (string, error) {
	switch {
	case v.worker == nil:
		return os.Readlink(host)
	case host == "":
		return "", fs.ErrNotExist
	}
	return v.worker.ReadLink(host)
}

type access int

const (
	reading access = iota
	writing
	// unlinking is writing, with a final link taken as the file itself.
	unlinking
)

// locate returns the place that a name leads to, if the call may use it in that way.
func (v *view) locate(name string, how access) (*place, error) {
	path, err := v.absolute(name)
	if err != nil {
		return nil, err
	}
	p, err := v.find(path, how)
	if err != nil {
		return nil, explain(name, err)
	}
	p.shown = name
	return p, nil
}

func (v *view) find(path string, how access) (*place, error) {
	var last string
	if how == unlinking {
		path, last = filepath.Split(path)
	}
	path, err := v.resolve(path)
	if err != nil {
		return nil, err
	}
	mount, host := v.mountOf(filepath.Join(path, last))
	if mount == nil && (v.confined || v.sandboxed) {
		return nil, fmt.Errorf("it is outside the folders that this tool may use; use a path under %s", v.reachable())
	}
	if mount != nil && !mount.Writable && how != reading {
		return nil, fmt.Errorf("%s is read-only; write under %s instead", mount.Path, v.dir)
	}
	if v.worker != nil {
		return v.worker.hold(host)
	}
	p, err := v.hold(mount, host)
	if err != nil {
		return nil, err
	}
	return p, v.guard.check(host, p.info)
}

func (v *view) reachable() string {
	var paths []string
	for _, m := range v.mounts {
		paths = append(paths, m.Path)
	}
	return strings.Join(paths, " or ")
}

// hold opens the deepest folder that exists on the way to a host path, which must have no links.
func (v *view) hold(mount *tool.Mount, host string) (*place, error) {
	p := &place{host: host, name: filepath.Base(host)}
	dir := filepath.Dir(host)
	if host == "/" {
		p.name = "."
	}
	var root *os.Root
	for {
		var err error
		if root, err = v.openFolder(mount, dir); err == nil {
			p.dir = hostFolder{root, v}
			break
		}
		if !errors.Is(err, fs.ErrNotExist) || dir == "/" {
			return nil, err
		}
		p.missing = slices.Insert(p.missing, 0, filepath.Base(dir))
		dir = filepath.Dir(dir)
	}
	if len(p.missing) > 0 {
		return p, nil
	}
	info, err := root.Lstat(p.name)
	if err == nil {
		p.info = info
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return p, nil
}

func (v *view) openFolder(mount *tool.Mount, dir string) (*os.Root, error) {
	if mount == nil || !within(dir, mount.HostPath) {
		return v.keep(dir, os.OpenRoot, dir)
	}
	top, err := v.keep(mount.HostPath, os.OpenRoot, mount.HostPath)
	if err != nil || dir == mount.HostPath {
		return top, err
	}
	return v.keep(dir, top.OpenRoot, "./"+strings.TrimPrefix(dir, mount.HostPath))
}

// keep opens a folder until the call ends, and proves that it is the one at the host path want.
func (v *view) keep(want string, open func(string) (*os.Root, error), name string) (*os.Root, error) {
	// The final dot makes the open fail on a FIFO, where it would otherwise wait for a writer.
	root, err := open(name + "/.")
	if err != nil {
		return nil, err
	}
	v.held = append(v.held, root)
	f, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if onProcFS(f) {
		return nil, errProc
	}
	got, err := fdpath.Of(f)
	if err == nil && got != want && !respelled(got, want) {
		err = errChanged
	}
	return root, err
}

func within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// explain words a failure for the model: with its own name for the file, and what to do next.
func explain(name string, err error) error {
	switch errno, isErrno := errors.AsType[syscall.Errno](err); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist; use ls to see what does", name)
	case errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%s: a part of this path is a file, not a folder", name)
	case isErrno:
		return fmt.Errorf("%s: %w", name, errno)
	}
	return fmt.Errorf("%s: %w", name, err)
}
