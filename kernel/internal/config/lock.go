package config

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

const lockWait = 10 * time.Second

// lockDir keeps other edits out of a folder until unlock is called or the process ends. The lock is
// on the folder because an edit replaces the file.
func lockDir(ctx context.Context, path string) (unlock func(), err error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot lock the config: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lockWait, fmt.Errorf("another edit has held it for %s", lockWait))
	defer cancel()
	for {
		if err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return func() { dir.Close() }, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			select {
			case <-time.After(5 * time.Millisecond):
				continue
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		dir.Close()
		return nil, fmt.Errorf("cannot lock the config: %w", err)
	}
}
