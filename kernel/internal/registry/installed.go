package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/durable"
	"github.com/chela/chela/sdk/manifest"
)

// Installed plugins live under the state folder:
//
//	plugins/installed/ID.json       the Record; replacing it switches versions
//	plugins/packages/ID/VERSION-N/  a read-only copy of each version
//	plugins/data/ID/                the plugin's own data, kept across versions
//
// The record is kept apart from the files, so that losing them does not lose a gate.

const maxRecordBytes = 64 << 20

// Record is what was agreed when a plugin was installed.
type Record struct {
	// Manifest is the plugin's manifest as it was then.
	Manifest json.RawMessage `json:"manifest"`
	// Folder names the version's copy in plugins/packages/ID.
	Folder string `json:"folder"`
	// Source is where the package came from, in the form that `plugins install` takes.
	Source string `json:"source"`
	// Consented is what the operator allowed. The manifest must ask for exactly that.
	Consented manifest.Permissions `json:"consented"`
	// Files maps the slash-separated path of every file to its SHA-256, in hex.
	Files map[string]string `json:"files"`
	// Signer is the public key that signed the package, if one did.
	Signer string `json:"signer,omitempty"`
	// InstalledAt is when the first version was installed. Of two plugins that want one name,
	// the earlier keeps it.
	InstalledAt time.Time `json:"installedAt"`
}

// DataDir returns the folder that belongs to one plugin.
func DataDir(paths config.Paths, id string) string {
	return filepath.Join(paths.State, "plugins", "data", id)
}

func recordsDir(paths config.Paths) string { return filepath.Join(paths.State, "plugins", "installed") }

func packagesDir(paths config.Paths, id string) string {
	return filepath.Join(paths.State, "plugins", "packages", id)
}

// Installed reads every record, oldest first.
func Installed(paths config.Paths) []*Entry {
	files, err := os.ReadDir(recordsDir(paths))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return []*Entry{{Manifest: &manifest.Manifest{ID: "installed-plugins"}, Origin: OriginInstalled, Record: &Record{},
			Refused: fmt.Errorf("the installed plugins cannot be listed: %w", err)}}
	}
	var entries []*Entry
	for _, file := range files {
		if id, ok := strings.CutSuffix(file.Name(), ".json"); ok && manifest.CheckID(id) == nil {
			entries = append(entries, readInstalled(paths, id))
		}
	}
	slices.SortStableFunc(entries, func(a, b *Entry) int { return a.Record.InstalledAt.Compare(b.Record.InstalledAt) })
	return entries
}

func readInstalled(paths config.Paths, id string) *Entry {
	e := &Entry{Manifest: &manifest.Manifest{ID: id}, Origin: OriginInstalled, Record: &Record{}}
	path := filepath.Join(recordsDir(paths), id+".json")
	data, err := readFile(path, maxRecordBytes)
	if err == nil {
		err = json.Unmarshal(data, e.Record)
	}
	if err != nil || !filepath.IsLocal(e.Record.Folder) {
		e.Refused = fmt.Errorf("its record %s is damaged (%w); install it again", path, cmp.Or(err, errors.New("it names no folder")))
		return e
	}
	e.Dir = filepath.Join(packagesDir(paths, id), e.Record.Folder)
	m, err := manifest.Parse(e.Record.Manifest)
	switch {
	case err != nil:
		e.Refused = err
	case m.ID != id:
		e.Refused = fmt.Errorf("its record %s is for the plugin %q; install it again", path, m.ID)
	default:
		e.Manifest = m
		asked, _ := json.Marshal(m.Permissions)
		if consented, _ := json.Marshal(e.Record.Consented); string(asked) != string(consented) {
			e.Refused = errors.New("it asks for other permissions than those agreed to; install it again")
		}
	}
	return e
}

// Stage copies the plugin in dir into the state folder, beside any version that is in use. Of
// record, the caller fills in Source, Consented and Signer. Nothing changes until Commit, and
// Prune removes a copy that was never committed.
func Stage(paths config.Paths, dir string, record Record) (_ *Entry, err error) {
	m, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(packagesDir(paths, m.ID), 0o700); err != nil {
		return nil, err
	}
	copied, err := os.MkdirTemp(packagesDir(paths, m.ID), m.Version+"-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(copied)
			_ = os.Remove(packagesDir(paths, m.ID))
		}
	}()
	if err := copyReadOnly(dir, copied); err != nil {
		return nil, err
	}
	// From here on only the copy is read, since the source could still change.
	if record.Files, err = Digests(copied); err != nil {
		return nil, err
	}
	if record.Manifest, err = m.Encode(); err != nil {
		return nil, err
	}
	record.Folder = filepath.Base(copied)
	if record.InstalledAt = readInstalled(paths, m.ID).Record.InstalledAt; record.InstalledAt.IsZero() {
		record.InstalledAt = time.Now().UTC()
	}
	return &Entry{Manifest: m, Origin: OriginInstalled, Dir: copied, Record: &record}, nil
}

// Staged returns the copy that Stage made, for another process to try.
func Staged(paths config.Paths, id, folder string) *Entry {
	if manifest.CheckID(id) != nil || !filepath.IsLocal(folder) {
		return &Entry{Manifest: &manifest.Manifest{ID: id}, Refused: fmt.Errorf("%q is not a staged copy of %q", folder, id)}
	}
	e := FromDir(filepath.Join(packagesDir(paths, id), folder))
	e.Origin = OriginInstalled
	return e
}

// Commit makes a staged entry the installed version, in one step that survives a crash.
func Commit(paths config.Paths, e *Entry) error {
	data, err := json.MarshalIndent(e.Record, "", "  ")
	if err != nil {
		return err
	}
	dir := recordsDir(paths)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return durable.Replace(filepath.Join(dir, e.ID()+".json"), data, durable.Private)
}

// ErrInUse means that a copy of a plugin is held.
var ErrInUse = errors.New("a process still runs from it")

// Hold keeps Prune away from an installed plugin's files until release is called.
func (e *Entry) Hold() (release func()) {
	if e.Origin == OriginInstalled {
		if dir, err := lockDir(e.Dir, syscall.LOCK_SH); err == nil {
			return func() { dir.Close() }
		}
	}
	return func() {}
}

func lockDir(path string, how int) (*os.File, error) {
	dir, err := os.Open(path)
	if err == nil && errors.Is(syscall.Flock(int(dir.Fd()), how|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return nil, errors.Join(ErrInUse, dir.Close())
	}
	return dir, err
}

// Prune removes every copy of a plugin but the installed one and those that are held.
func Prune(paths config.Paths, id string) error {
	if err := manifest.CheckID(id); err != nil {
		return err
	}
	keep := readInstalled(paths, id).Record.Folder
	if _, err := os.Lstat(filepath.Join(recordsDir(paths), id+".json")); keep == "" && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the record of %s cannot be read, so any copy could be the installed one", id)
	}
	copies, _ := os.ReadDir(packagesDir(paths, id))
	var failures []error
	for _, item := range copies {
		if item.Name() == keep {
			continue
		}
		dir, err := lockDir(filepath.Join(packagesDir(paths, id), item.Name()), syscall.LOCK_EX)
		if err == nil {
			err = errors.Join(os.RemoveAll(dir.Name()), dir.Close())
		}
		failures = append(failures, err)
	}
	_ = os.Remove(packagesDir(paths, id)) // It goes only if it is empty.
	return errors.Join(failures...)
}

// Uninstall removes a plugin's record. Its files stay until Prune, and its data for good.
func Uninstall(paths config.Paths, id string) error {
	if err := manifest.CheckID(id); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(recordsDir(paths), id+".json")); err != nil {
		return err
	}
	return durable.SyncDir(recordsDir(paths))
}
