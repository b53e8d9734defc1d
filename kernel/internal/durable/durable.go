// Package durable writes files so that a crash leaves either all of the new text or the old file.
package durable

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Access says who may use a file once it is written.
type Access int

const (
	// Private gives it mode 0600, whatever it had.
	Private Access = iota
	// AsBefore keeps the mode and owner of the file that it replaces. A new file is private.
	AsBefore
)

// Replace writes a file in one step, and returns once it is on disk.
func Replace(path string, text []byte, access Access) error {
	staged, err := Stage(path, text, access)
	if err != nil {
		return err
	}
	if err := os.Rename(staged, path); err != nil {
		return errors.Join(err, os.Remove(staged))
	}
	return SyncDir(filepath.Dir(path))
}

// Stage writes and syncs a new file beside path, for the caller to move into place or remove.
func Stage(path string, text []byte, access Access) (staged string, err error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return "", fmt.Errorf("cannot write %s: %w", path, err)
	}
	_, err = file.Write(text)
	if info, statErr := os.Stat(path); statErr == nil && access == AsBefore {
		if owner, ok := info.Sys().(*syscall.Stat_t); ok {
			err = errors.Join(err, file.Chown(int(owner.Uid), int(owner.Gid)))
		}
		err = errors.Join(err, file.Chmod(info.Mode().Perm()))
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		os.Remove(file.Name())
		return "", fmt.Errorf("cannot write %s: %w", path, err)
	}
	return file.Name(), nil
}

// SyncDir puts a folder's entries on disk.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
