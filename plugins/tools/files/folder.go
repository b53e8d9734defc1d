package files

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// folder is where a place is: on the host, or on a cloud worker. Names have no slash.
type folder interface {
	// open opens the file that info describes.
	open(name string, info fs.FileInfo) (file, error)
	// create writes a new file through to the disk, with the mode and owner of like unless that is nil.
	create(name string, data []byte, like fs.FileInfo) error
	// enter returns a folder in this one, whose real path must be want.
	enter(name, want string) (folder, error)

	Mkdir(name string, mode fs.FileMode) error
	Link(old, name string) error
	Rename(old, name string) error
	Remove(name string) error
}

type file interface {
	io.ReadCloser
	ReadDir(n int) ([]fs.DirEntry, error)
}

// hostFolder is held open, so it stays the folder that was judged.
type hostFolder struct {
	*os.Root
	view *view
}

func (d hostFolder) open(name string, judged fs.FileInfo) (file, error) {
	f, err := d.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	switch {
	case err != nil || !os.SameFile(info, judged) || info.Mode().Type() != judged.Mode().Type():
		err = errChanged
	case info.IsDir() && onProcFS(f):
		err = errProc
	default:
		return f, nil
	}
	f.Close()
	return nil, err
}

func (d hostFolder) create(name string, data []byte, like fs.FileInfo) error {
	mode := fs.FileMode(0o666)
	if like != nil {
		mode = 0o600
	}
	f, err := d.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if like != nil {
		// Only root can give a file away. Anyone else keeps the group at most.
		owner := like.Sys().(*syscall.Stat_t)
		_ = f.Chown(-1, int(owner.Gid))
		_ = f.Chown(int(owner.Uid), -1)
		err = errors.Join(err, f.Chmod(like.Mode().Perm()))
	}
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = d.Remove(name)
	}
	return err
}

func (d hostFolder) enter(name, want string) (folder, error) {
	root, err := d.view.keep(want, d.OpenRoot, name)
	return hostFolder{root, d.view}, err
}
