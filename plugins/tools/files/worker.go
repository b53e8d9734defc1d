package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/pkg/sftp"

	"github.com/chela/chela/plugins/internal/remote"
	"github.com/chela/chela/sdk/tool"
)

// worker is the file system of a cloud worker, for one call. SFTP names files only by path, so a
// link that a running command swaps in after the check is followed. That command could as well
// have touched the file itself.
type worker struct {
	*sftp.Client
	id   string
	ctx  context.Context
	conn net.Conn
	stop func() bool
}

// newWorkerView reaches the worker's working folder and no more, whatever the config says of the
// host: the login's start-up files are code that runs before each command.
func newWorkerView(ctx context.Context, call *tool.Call) (*view, error) {
	w := &worker{id: call.Files.Worker, ctx: ctx}
	var err error
	if w.conn, _, err = remote.Open(ctx, call.Run.Authority(), w.id, "sftp"); err != nil {
		return nil, err
	}
	w.stop = context.AfterFunc(ctx, func() { w.conn.Close() })
	if w.Client, err = sftp.NewClientPipe(w.conn, w.conn, sftp.UseConcurrentWrites(true)); err != nil {
		w.close()
		return nil, fmt.Errorf("cannot reach the files of worker %s: %w", w.id, err)
	}
	dir := call.Files.Dir
	return &view{dir: dir, mounts: []tool.Mount{{HostPath: dir, Path: dir, Writable: true}}, confined: true, sandboxed: true, worker: w}, nil
}

func (w *worker) close() {
	w.stop()
	w.conn.Close()
}

// blame replaces a failure that came of losing the connection.
func (w *worker) blame(err error) error {
	if _, probe := w.Getwd(); probe != nil && w.ctx.Err() == nil {
		return fmt.Errorf("lost the connection to worker %s; a change may have been made in part, so read the files again", w.id)
	}
	return err
}

// hold is view.hold for a path without links.
func (w *worker) hold(name string) (*place, error) {
	p := &place{host: name, name: path.Base(name)}
	for dir := path.Dir(name); ; dir = path.Dir(dir) {
		info, err := w.Lstat(dir)
		switch {
		case errors.Is(err, fs.ErrNotExist) && dir != "/":
			p.missing = slices.Insert(p.missing, 0, path.Base(dir))
			continue
		case err != nil:
			return nil, err
		case !info.IsDir():
			return nil, syscall.ENOTDIR
		}
		p.dir = workerFolder{w, dir}
		if info, err = w.Lstat(name); err == nil {
			p.info = info
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		return p, nil
	}
}

type workerFolder struct {
	worker *worker
	path   string
}

func (d workerFolder) at(name string) string { return path.Join(d.path, name) }

func (d workerFolder) open(name string, info fs.FileInfo) (file, error) {
	if !info.IsDir() {
		f, err := d.worker.Open(d.at(name))
		return &workerFile{ReadCloser: f}, err
	}
	infos, err := d.worker.ReadDirContext(d.worker.ctx, d.at(name))
	listing := &workerFile{ReadCloser: io.NopCloser(nil)}
	for _, info := range infos {
		listing.entries = append(listing.entries, fs.FileInfoToDirEntry(info))
	}
	return listing, err
}

func (d workerFolder) create(name string, data []byte, like fs.FileInfo) error {
	f, err := d.worker.OpenFile(d.at(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	if like != nil {
		owner := like.Sys().(*sftp.FileStat)
		_ = f.Chown(int(owner.UID), int(owner.GID)) // Only root can give a file away.
		err = f.Chmod(like.Mode().Perm())
	}
	if err == nil {
		_, err = f.Write(data)
	}
	if _, can := d.worker.HasExtension("fsync@openssh.com"); can && err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = d.Remove(name)
	}
	return err
}

func (d workerFolder) enter(name, _ string) (folder, error) {
	if info, err := d.worker.Lstat(d.at(name)); err != nil || !info.IsDir() {
		return nil, errChanged
	}
	return workerFolder{d.worker, d.at(name)}, nil
}

// Mkdir looks again after a failure, since SFTP has no status for a name that is taken.
func (d workerFolder) Mkdir(name string, _ fs.FileMode) error {
	err := d.worker.Mkdir(d.at(name))
	if err != nil {
		if _, absent := d.worker.Lstat(d.at(name)); absent == nil {
			return fs.ErrExist
		}
	}
	return err
}

func (d workerFolder) Link(old, name string) error { return d.worker.Link(d.at(old), d.at(name)) }
func (d workerFolder) Remove(name string) error    { return d.worker.Remove(d.at(name)) }

func (d workerFolder) Rename(old, name string) error {
	return d.worker.PosixRename(d.at(old), d.at(name))
}

type workerFile struct {
	io.ReadCloser
	entries []fs.DirEntry
}

func (f *workerFile) ReadDir(n int) (batch []fs.DirEntry, _ error) {
	if n = min(n, len(f.entries)); n == 0 {
		return nil, io.EOF
	}
	batch, f.entries = f.entries[:n:n], f.entries[n:]
	return batch, nil
}
