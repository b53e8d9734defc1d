package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/durable"
	"github.com/chela/chela/kernel/internal/pathname"
	"github.com/chela/chela/kernel/internal/store"
)

// copyAttempts is how often a file that changes while it is read is read again.
const copyAttempts = 3

// Create writes an archive, and gives it its name once it has verified. Output is a file that does
// not exist, or a folder. If it is empty, that is the current folder, or else the home folder.
func Create(ctx context.Context, paths config.Paths, output, version string) (*Report, error) {
	w := &writer{ctx: ctx, digest: sha256.New(), copied: map[string]bool{}}
	var err error
	if w.sources, err = findSources(ctx, paths, &w.Report); err != nil {
		return nil, fmt.Errorf("there is no state to back up: %w", err)
	}
	if info, err := os.Stat(filepath.Join(paths.State, markerFile)); err == nil && info.Size() > 0 {
		return nil, errors.New("a restore has not finished, so the state is not whole; run `chela restore` again")
	}
	database := filepath.Join(paths.State, store.FileName)
	if err := store.CheckNotEmptied(database); err != nil {
		return nil, fmt.Errorf("no backup was made: %s: %w", database, err)
	}
	w.Manifest = Manifest{Format: format, Version: version, CreatedAt: time.Now().UTC(), State: portable(paths, paths.State), Config: portable(paths, paths.Config)}
	for _, path := range w.sources.outside {
		w.Outside = append(w.Outside, portable(paths, path))
	}
	if output, err = w.destination(paths, output); err != nil {
		return nil, err
	}
	// While it is locked, no plugin is installed, updated or removed.
	if plugins, err := os.Open(filepath.Join(paths.State, "plugins")); err == nil {
		defer plugins.Close()
		if err := lock(ctx, plugins, syscall.LOCK_SH); err != nil {
			return nil, err
		}
	}
	if w.scratch, err = os.MkdirTemp(filepath.Dir(output), ".chela-backup-"); err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", filepath.Dir(output), errors.Unwrap(err))
	}
	defer os.RemoveAll(w.scratch)
	draft := filepath.Join(w.scratch, "archive")
	if err := w.write(draft); err != nil {
		return nil, fmt.Errorf("no backup was made: %w", err)
	}
	report, err := Verify(ctx, draft, w.scratch)
	if err != nil {
		return nil, fmt.Errorf("no backup was made: %w", err)
	}
	// The name is taken first, since a rename would replace a file that has appeared meanwhile.
	placeholder, err := os.OpenFile(output, os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	report.Archive, report.Notes = output, append(report.Notes, w.Notes...)
	return report, errors.Join(placeholder.Close(), os.Rename(draft, output), durable.SyncDir(filepath.Dir(output)))
}

type writer struct {
	Report
	ctx     context.Context
	sources *sources
	scratch string
	entries *tar.Writer
	digest  hash.Hash
	// copied holds the names of the databases whose side files are already accounted for.
	copied map[string]bool
}

func (w *writer) destination(paths config.Paths, output string) (string, error) {
	path, err := filepath.Abs(output)
	if err != nil {
		return "", err
	}
	if output == "" && w.sources.holds(pathname.Real(path)) {
		path = paths.Home
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() || strings.HasSuffix(output, "/") {
		path = filepath.Join(path, "chela-backup-"+w.CreatedAt.Format("20060102-150405.000Z")+".tar.gz")
	} else if err == nil {
		return "", fmt.Errorf("%s exists, and a backup replaces nothing; choose another name", path)
	}
	if w.sources.holds(pathname.Real(path)) {
		return "", fmt.Errorf("%s is in the state folder or a workspace, which the archive copies; choose another place with --output", filepath.Dir(path))
	}
	return path, nil
}

func (w *writer) write(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer := bufio.NewWriter(file)
	zip, _ := gzip.NewWriterLevel(buffer, gzip.BestSpeed) // The gateway needs the processor more.
	w.entries = tar.NewWriter(zip)
	manifest, _ := json.MarshalIndent(w.Manifest, "", "  ") // It holds nothing that can fail to encode.
	if err := w.addText(manifestName, manifest); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(w.sources.inside)) {
		if err := w.addTree("state/"+name, w.sources.inside[name]); err != nil {
			return err
		}
	}
	for i, path := range w.sources.outside {
		if err := w.addTree(outsideName(i, path), path); err != nil {
			return err
		}
	}
	return cmp.Or(w.addText(digestName, fmt.Appendf(nil, "%x", w.digest.Sum(nil))), w.entries.Close(), zip.Close(), buffer.Flush(), file.Sync())
}

func outsideName(i int, path string) string {
	return "outside/" + strconv.Itoa(i) + "/" + filepath.Base(path)
}

func (w *writer) add(h *tar.Header, content io.Reader) error {
	digestHeader(w.digest, h)
	if err := w.entries.WriteHeader(h); err != nil || content == nil {
		return err
	}
	_, err := io.Copy(io.MultiWriter(w.entries, w.digest), cancellable{content, w.ctx})
	return err
}

func (w *writer) addText(name string, text []byte) error {
	return w.add(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o600, Size: int64(len(text)), ModTime: w.CreatedAt}, bytes.NewReader(text))
}

func (w *writer) addTree(name, path string) error {
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return w.addEntry(parent, filepath.Base(path), name)
}

// addEntry goes by open folders, so that an agent cannot lead it out of a workspace with a link.
func (w *writer) addEntry(parent *os.Root, base, name string) error {
	path := filepath.Join(parent.Name(), base)
	if path == w.sources.state || name == "state/plugins/staging" || name == "state/hooks/.running" || w.isSideFile(name) {
		return nil
	}
	info, err := parent.Lstat(base)
	if err == nil {
		h := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
		switch info.Mode().Type() {
		case fs.ModeDir:
			err = w.addFolder(parent, base, h)
		case fs.ModeSymlink:
			h.Typeflag = tar.TypeSymlink
			if h.Linkname, err = parent.Readlink(base); err == nil {
				err = w.add(h, nil)
			}
		case 0:
			err = w.addFile(parent, base, h)
		}
	}
	// A command in a container can leave files that the gateway's user cannot read.
	if errors.Is(err, fs.ErrPermission) && strings.Count(name, "/") > 1 && !strings.HasPrefix(name, "state/state/") {
		w.note("%s cannot be read, and is left out.", path)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return w.ctx.Err()
}

func (w *writer) isSideFile(name string) bool {
	i := strings.LastIndexByte(name, '-')
	return i > 0 && w.copied[name[:i]] && slices.Contains([]string{"-wal", "-shm", "-journal"}, name[i:])
}

func (w *writer) addFolder(parent *os.Root, base string, h *tar.Header) error {
	folder, err := parent.OpenRoot(base)
	if err != nil {
		return err
	}
	defer folder.Close()
	entries, err := fs.ReadDir(folder.FS(), ".")
	if err != nil {
		return err
	}
	h.Typeflag, h.Name = tar.TypeDir, h.Name+"/"
	if err := w.add(h, nil); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := w.addEntry(folder, entry.Name(), h.Name+entry.Name()); err != nil {
			return err
		}
	}
	return nil
}

// addFile copies the file aside first, since an entry starts with its size and cannot be taken back.
func (w *writer) addFile(parent *os.Root, base string, h *tar.Header) error {
	// Without O_NONBLOCK, a pipe that has taken the file's place would hang the backup.
	source, err := parent.OpenFile(base, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	path, spool := filepath.Join(parent.Name(), base), filepath.Join(w.scratch, "file")
	defer os.Remove(spool)
	ours := h.Name == "state/"+store.FileName
	// A plugin's package must stay as it is, byte for byte.
	if ours || isDatabase(source) && !strings.HasPrefix(h.Name, "state/plugins/packages/") {
		err := snapshot(w.ctx, source, path, spool)
		if w.copied[h.Name] = err == nil; err != nil && ours {
			return fmt.Errorf("cannot copy the database %s: %w; see `chela doctor`", path, err)
		} else if err != nil {
			w.note("The database %s is copied as a plain file, and so may be torn: %v.", path, err)
		}
	}
	steady := w.copied[h.Name]
	for attempt := 0; !steady && attempt < copyAttempts; attempt++ {
		if steady, err = w.copyFile(source, spool); err != nil {
			return err
		}
	}
	if !steady {
		w.note("%s kept changing while it was copied.", path)
	}
	content, err := os.Open(spool)
	if err != nil {
		return err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	h.Typeflag, h.Size = tar.TypeReg, info.Size()
	return w.add(h, content)
}

func (w *writer) copyFile(source *os.File, to string) (steady bool, _ error) {
	before, err := source.Stat()
	if err != nil {
		return false, err
	}
	spool, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return false, err
	}
	_, err = io.Copy(spool, cancellable{io.NewSectionReader(source, 0, before.Size()), w.ctx})
	if err := errors.Join(err, spool.Close()); err != nil {
		return false, err
	}
	after, err := source.Stat()
	return err == nil && after.Size() == before.Size() && after.ModTime().Equal(before.ModTime()), err
}
