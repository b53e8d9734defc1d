// Package lock tells whether a process lives, by a lock that ends with the last process that has its
// file open. Unlike a process id in a file, it is never stale.
package lock

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// ErrHeld means that another has the lock.
var ErrHeld = errors.New("the lock is held")

// Take locks a file, which it creates if need be. Closing it lets go, unless a child has inherited it.
func Take(path string) (*os.File, error) { return take(path, os.O_CREATE, syscall.LOCK_EX) }

// Held reports whether anyone has taken the lock. Asking can make a Take at that instant fail.
func Held(path string) bool {
	file, err := take(path, 0, syscall.LOCK_SH)
	if err == nil {
		file.Close()
	}
	return errors.Is(err, ErrHeld)
}

func take(path string, flag, how int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); err == nil {
		return file, nil
	}
	file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, ErrHeld
	}
	return nil, &os.PathError{Op: "lock", Path: path, Err: err}
}

// Await polls until done returns true, or until the context ends or the limit passes, when it returns false.
func Await(ctx context.Context, limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	poll := time.NewTicker(20 * time.Millisecond)
	defer poll.Stop()
	for !done() {
		select {
		case <-poll.C:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
