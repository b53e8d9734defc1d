package config

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/chela/chela/kernel/internal/pathname"
)

// Live holds the snapshot in force. It is safe for concurrent use.
type Live struct {
	current atomic.Pointer[Snapshot]

	// mu orders reloads, so that an earlier one cannot finish last.
	mu sync.Mutex
	// inputs are the files that the last load read, even if it failed.
	inputs inputs
}

// NewLive starts from a loaded snapshot, and reloads with the same paths and options.
func NewLive(first *Snapshot) *Live {
	l := &Live{inputs: first.inputs}
	l.current.Store(first)
	return l
}

// Current returns the snapshot in force.
func (l *Live) Current() *Snapshot { return l.current.Load() }

// Reload reads the config again. On an error the old snapshot stays in force.
func (l *Live) Reload(ctx context.Context) (*Snapshot, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.Current()
	next := &loader{paths: old.Paths, options: old.options}
	// A config that vanishes must not give way to the defaults, which allow more than most configs do.
	next.options.MissingOK = old.options.MissingOK && old.checked.position().IsZero()
	snapshot := next.load(ctx)
	l.inputs = next.inputs
	if err := next.err(); err != nil {
		return nil, err
	}
	l.current.Store(snapshot)
	return snapshot, nil
}

// Watch reloads on each change until ctx ends, and tells report the outcome. It follows the config,
// its includes, the .env files and secret files, and does nothing while gateway.reload.mode is "off".
// It returns an error only when it cannot watch.
func (l *Live) Watch(ctx context.Context, report func(*Snapshot, error)) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("cannot watch the config: %w", err)
	}
	defer watcher.Close()
	// The first look catches a change that was made between the load and now.
	settled := time.NewTimer(0)
	defer settled.Stop()
	var names []string
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-watcher.Events:
			// Links such as a Kubernetes volume's ..data change a file without naming it.
			if slices.Contains(names, event.Name) || event.Has(fsnotify.Create) && isLink(event.Name) {
				settled.Reset(time.Duration(l.Current().Gateway.Reload.DebounceMs) * time.Millisecond)
			}
		case <-watcher.Errors:
			settled.Reset(0) // events were lost
		case <-settled.C:
			l.mu.Lock()
			seen := l.inputs
			l.mu.Unlock()
			if names, err = watchFolders(watcher, seen, l.Current().Paths); err != nil {
				return err
			}
			if l.Current().Gateway.Reload.Mode != "off" && seen.changed() {
				if snapshot, err := l.Reload(ctx); ctx.Err() == nil {
					report(snapshot, err)
				}
				settled.Reset(time.Duration(l.Current().Gateway.Reload.DebounceMs) * time.Millisecond) // there may be new files to watch
			}
		}
	}
}

// watchFolders watches the folder of each input, since editors replace a file rather than write to it,
// and returns the names whose events matter.
func watchFolders(watcher *fsnotify.Watcher, files inputs, paths Paths) (names []string, err error) {
	for input, found := range files {
		if !found.readable && filepath.Base(input) == ".env" && filepath.Dir(input) != paths.State {
			continue // the working folder may be large or busy, and is not worth watching for a file that it lacks
		}
		for _, path := range []string{filepath.Join(pathname.Real(filepath.Dir(input)), filepath.Base(input)), pathname.Real(input)} {
			// For a folder that does not exist yet, watch for its creation.
			for ; path != filepath.Dir(path); path = filepath.Dir(path) {
				names = append(names, path, filepath.Dir(path))
				if err = watcher.Add(filepath.Dir(path)); !os.IsNotExist(err) {
					break
				}
			}
			if err != nil && input == paths.Config {
				return nil, fmt.Errorf("cannot watch the config: %w", err)
			}
		}
	}
	return names, nil
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&os.ModeSymlink != 0
}

// inputs records what a load found in each file that it tried to read.
type inputs map[string]fingerprint

type fingerprint struct {
	sum      [sha256.Size]byte
	readable bool
}

func (in inputs) read(path string) ([]byte, error) {
	text, err := readFile(path)
	in[path] = fingerprint{sha256.Sum256(text), err == nil}
	return text, err
}

func (in inputs) changed() bool {
	now := inputs{}
	for path, before := range in {
		if _, _ = now.read(path); now[path] != before {
			return true
		}
	}
	return false
}
