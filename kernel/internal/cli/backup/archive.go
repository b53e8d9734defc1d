// Package backup copies the whole state into one archive while a gateway runs, and puts it back.
//
// A restore deletes nothing: what it replaces is set aside. It also repeats nothing: the work that
// was waiting when the backup was made may have been done since, so it is not taken up again.
//
// An archive is a gzipped tar file of these entries, in this order:
//
//	manifest.json  the Manifest
//	state/…        the state folder
//	outside/N/…    each of Manifest.Outside, under its own name
//	sha256         a digest of the entries before it
package backup

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/pathname"
)

const (
	format           = 1
	manifestName     = "manifest.json"
	digestName       = "sha256"
	maxManifestBytes = 1 << 20
	// asideFolder, in the state folder, holds what each restore replaced. There no agent can read it.
	asideFolder = "replaced"
)

// Manifest describes an archive. It is stored, so fields are only ever added.
type Manifest struct {
	Format    int       `json:"format"`
	Version   string    `json:"version"`
	CreatedAt time.Time `json:"createdAt"`
	// These paths are absolute, or start with "~/".
	State  string `json:"state"`
	Config string `json:"config"`
	// Outside lists the config files and workspaces that are not in the state folder.
	Outside []string `json:"outside"`
}

// Report says what was written, verified or restored.
type Report struct {
	Archive string `json:"archive"`
	Manifest
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// LedgerHead is the last entry in the archive's ledger.
	LedgerHead ledger.Mark `json:"ledgerHead,omitzero"`
	// SetAside is the folder that holds what a restore replaced.
	SetAside string   `json:"setAside,omitempty"`
	Notes    []string `json:"notes"`
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// staysPut reports whether a name in the state folder belongs to the installation as it runs now.
// Such a file is neither backed up nor replaced.
func staysPut(name string) bool {
	return slices.Contains([]string{"gateway.lock", "gateway.json", "gateway.secret", "logs", "run", "outbox", asideFolder, markerFile}, name)
}

// portable writes a path so that it still holds under another home folder.
func portable(paths config.Paths, path string) string {
	if relative, ok := pathname.Below(pathname.Real(paths.Home), pathname.Real(path)); ok && paths.Home != paths.State {
		return "~/" + relative
	}
	return pathname.Real(path)
}

func digestHeader(digest hash.Hash, h *tar.Header) {
	fmt.Fprintf(digest, "%q %c %o %q %d\n", h.Name, h.Typeflag, h.Mode, h.Linkname, h.Size)
}

// cancellable ends a long copy with its context.
type cancellable struct {
	io.Reader
	ctx context.Context
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}

// reader goes through an archive once.
type reader struct {
	Report
	file    *os.File
	unzip   *gzip.Reader
	entries *tar.Reader
	digest  hash.Hash
}

// open reads as far as the manifest.
func open(ctx context.Context, path string) (_ *reader, err error) {
	r := &reader{Report: Report{Archive: path, Notes: []string{}}, digest: sha256.New()}
	if r.file, err = os.Open(path); err != nil {
		return nil, err
	}
	var first *tar.Header
	if r.unzip, err = gzip.NewReader(bufio.NewReader(cancellable{r.file, ctx})); err == nil {
		r.entries = tar.NewReader(r.unzip)
		first, err = r.entries.Next()
	}
	var text []byte
	if err == nil && first.Name == manifestName && first.Size <= maxManifestBytes {
		digestHeader(r.digest, first)
		text, _ = io.ReadAll(io.TeeReader(r.entries, r.digest)) // What is cut short does not parse.
	}
	if json.Unmarshal(text, &r.Manifest) != nil || r.Format < 1 {
		err = fmt.Errorf("%s is not an archive that `chela backup` wrote; for OpenClaw's state, see `chela import openclaw`", path)
	} else if r.Format > format {
		err = fmt.Errorf("Chela %s wrote %s in a newer format; update Chela", r.Version, path) //nolint:staticcheck // It starts with a name.
	}
	if err != nil {
		r.file.Close()
		return nil, err
	}
	return r, nil
}

// each passes on the other entries, and fails if they are not all as they were written.
func (r *reader) each(visit func(*tar.Header, io.Reader) error) error {
	damaged := func(cause error) error {
		if errors.Is(cause, context.Canceled) {
			return cause
		}
		return fmt.Errorf("%s is damaged or incomplete (%w); use another backup", r.Archive, cause)
	}
	for {
		h, err := r.entries.Next()
		if err != nil {
			return damaged(err)
		}
		if h.Name == digestName {
			text, _ := io.ReadAll(io.LimitReader(r.entries, 2*sha256.Size))
			if string(text) != fmt.Sprintf("%x", r.digest.Sum(nil)) {
				return damaged(errors.New("its digest does not match"))
			}
			if _, err := io.Copy(io.Discard, r.unzip); err != nil {
				return damaged(err)
			}
			return nil
		}
		if name := strings.TrimSuffix(h.Name, "/"); !filepath.IsLocal(name) || filepath.Clean(name) != name {
			return damaged(fmt.Errorf("it has an entry named %.200q", h.Name))
		}
		digestHeader(r.digest, h)
		content := io.TeeReader(r.entries, r.digest)
		failure := visit(h, content)
		// A failure to read comes again here, and so is told from a failure to write.
		if _, err := io.Copy(io.Discard, content); err != nil {
			return damaged(err)
		} else if failure != nil {
			return failure
		}
		if h.Typeflag == tar.TypeReg {
			r.Files, r.Bytes = r.Files+1, r.Bytes+h.Size
		}
	}
}

// extract creates an entry in a folder, from which no name or link can lead it out.
func extract(into *os.Root, name string, h *tar.Header, content io.Reader) error {
	if err := into.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	mode := os.FileMode(h.Mode).Perm()
	switch h.Typeflag {
	case tar.TypeDir:
		return errors.Join(into.MkdirAll(name, 0o700), into.Chmod(name, mode|0o700))
	case tar.TypeSymlink:
		return into.Symlink(h.Linkname, name)
	case tar.TypeReg:
		file, err := into.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Chmod(mode), file.Close(), into.Chtimes(name, h.ModTime, h.ModTime))
	}
	return fmt.Errorf("%.200q is not a file, a folder or a link", h.Name)
}
