package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/pathname"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

var (
	errOutside   = errors.New("only a file in the workspace can be attached; copy it there first")
	errProtected = errors.New("it belongs to the gateway's own config or state")
	errChanged   = errors.New("it is a link, or was replaced while being opened")
)

// OpenAttachment opens a file that a run wants to send, by the path that its tools know it by. The
// file must be in the run's own folders, even where its tools may go further.
func OpenAttachment(snap *config.Snapshot, run identity.Run, path string) (*os.File, error) {
	scope, err := hostScope(snap, run)
	if err != nil {
		return nil, err
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok && !Active(snap, run) {
		path = filepath.Join(snap.Paths.Home, rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(scope.Dir, strings.TrimPrefix(path, "~/"))
	}
	var top, host string
	// Mounts are sorted, so the last that holds the path is the innermost.
	for _, mount := range scope.Mounts {
		if !Active(snap, run) {
			top, host = pathname.Real(mount.HostPath), pathname.Real(path)
		} else if rest, ok := below(mount.Path, filepath.Clean(path)); ok {
			top, host = pathname.Real(mount.HostPath), pathname.Real(filepath.Join(mount.HostPath, rest))
		}
	}
	rest, ok := below(top, host)
	if !ok {
		return nil, errOutside
	}
	g := guard(scope.Protected)
	dir, err := g.descend(top, filepath.Dir(rest), false)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	judged, err := g.judge(dir, filepath.Base(rest))
	if err != nil {
		return nil, err
	}
	// The other name of a hard link could be in the state folder.
	if !judged.Mode().IsRegular() || judged.Sys().(*syscall.Stat_t).Nlink > 1 {
		return nil, errors.New("it is a folder, a device or a hard link, and only an ordinary file can be attached")
	}
	file, err := dir.OpenFile(filepath.Base(rest), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if opened, err := file.Stat(); err != nil || !os.SameFile(opened, judged) || !opened.Mode().IsRegular() {
		file.Close()
		return nil, errChanged
	}
	return file, nil
}

// OpenFolder creates and opens a folder, named relative to where a run's relative paths start.
func OpenFolder(snap *config.Snapshot, run identity.Run, name string) (*os.Root, error) {
	scope, err := hostScope(snap, run)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(scope.Mounts, func(m *pluginv1.Mount) bool { return m.Path == scope.Dir && m.Writable })
	if i < 0 {
		return nil, errors.New("the agent's working folder is read-only")
	}
	if err := os.MkdirAll(scope.Mounts[i].HostPath, 0o700); err != nil {
		return nil, err
	}
	return guard(scope.Protected).descend(pathname.Real(scope.Mounts[i].HostPath), name, true)
}

func hostScope(snap *config.Snapshot, run identity.Run) (*pluginv1.FileScope, error) {
	if w := WorkerOf(snap, run); w.ID != "" {
		return nil, errors.New("this session's files are on worker " + w.ID + ", and attachments are not carried to or from a worker")
	}
	return FileScope(snap, run)
}

// below returns a path relative to dir, if it lies under it. It is exact, since a match allows.
func below(dir, path string) (string, bool) {
	rest, ok := pathname.Below(dir, path)
	return rest, dir != "" && ok
}

// guard lists the protected paths. It looks each up afresh, since a config is saved by replacing it.
type guard []string

func (g guard) judge(dir *os.Root, name string) (fs.FileInfo, error) {
	info, err := dir.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("there is no such file")
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, errChanged
	}
	for _, path := range g {
		protected, err := os.Stat(path)
		if err == nil && os.SameFile(info, protected) || strings.EqualFold(pathname.Real(path), filepath.Join(dir.Name(), name)) {
			return nil, errProtected
		}
	}
	return info, nil
}

// descend opens a folder under top one name at a time, through no link and nothing protected.
func (g guard) descend(top, path string, create bool) (*os.Root, error) {
	dir, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq("./"+path, "/") {
		if create {
			_ = dir.Mkdir(name, 0o700) // It may exist, and judge reports one that does not.
		}
		next, err := g.enter(dir, name)
		dir.Close()
		if err != nil {
			return nil, err
		}
		dir = next
	}
	return dir, nil
}

func (g guard) enter(dir *os.Root, name string) (*os.Root, error) {
	judged, err := g.judge(dir, name)
	if err != nil {
		return nil, err
	}
	// The final dot makes the open fail on a FIFO, where it would otherwise wait for a writer.
	next, err := dir.OpenRoot(name + "/.")
	if err != nil {
		return nil, err
	}
	if opened, err := next.Stat("."); err != nil || !os.SameFile(opened, judged) {
		next.Close()
		return nil, errChanged
	}
	return next, nil
}
