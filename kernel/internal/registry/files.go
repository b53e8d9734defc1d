package registry

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/chela/chela/kernel/internal/durable"
)

// Verify checks the plugin's files against its record, and names those that are modified,
// missing or unlisted.
func (e *Entry) Verify() error {
	if e.Record == nil {
		return nil
	}
	found, err := Digests(e.Dir)
	if err != nil {
		return fmt.Errorf("its files cannot be checked: %w; install it again", err)
	}
	if changes := Changes(e.Record.Files, found); changes != "" {
		return fmt.Errorf("its files are not those that were installed (%s); install it again", changes)
	}
	return nil
}

// Changes names the first few files in which two sets of digests differ.
func Changes(listed, found map[string]string) string {
	var changes []string
	all := maps.Clone(found)
	maps.Copy(all, listed)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch want, got := listed[name], found[name]; {
		case want == "":
			changes = append(changes, fmt.Sprintf("%q is unlisted", name))
		case got == "":
			changes = append(changes, fmt.Sprintf("%q is missing", name))
		case got != want:
			changes = append(changes, fmt.Sprintf("%q is modified", name))
		}
	}
	const shown = 5
	if len(changes) > shown {
		changes = append(changes[:shown], fmt.Sprintf("and %d more", len(changes)-shown))
	}
	return strings.Join(changes, ", ")
}

// Digests returns the SHA-256 of every file under dir. Anything but files and folders is an error.
func Digests(dir string) (map[string]string, error) {
	digests := map[string]string{}
	return digests, eachFile(dir, func(name string, file *os.File) error {
		hash := sha256.New()
		_, err := io.Copy(hash, file)
		digests[name] = hex.EncodeToString(hash.Sum(nil))
		return err
	})
}

// copyReadOnly leaves folders writable, so that the state folder can be deleted like any other.
func copyReadOnly(from, to string) error {
	folders := map[string]bool{filepath.Dir(to): true}
	err := eachFile(from, func(name string, source *os.File) error {
		info, err := source.Stat()
		if err != nil {
			return err
		}
		path := filepath.Join(to, name)
		folders[filepath.Dir(path)] = true
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		target, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400|info.Mode()&0o100)
		if err != nil {
			return err
		}
		_, err = io.Copy(target, source)
		return errors.Join(err, target.Sync(), target.Close())
	})
	for folder := range folders {
		if err == nil {
			err = durable.SyncDir(folder)
		}
	}
	return err
}

func eachFile(dir string, visit func(name string, file *os.File) error) error {
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, item fs.DirEntry, err error) error {
		if err != nil || item.IsDir() {
			return err
		}
		if !item.Type().IsRegular() {
			return fmt.Errorf("%q is a link or a special file, and a plugin may hold only files and folders", name)
		}
		file, err := openRegular(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer file.Close()
		return visit(name, file)
	})
}

func openRegular(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return file, nil
}
