package backup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/pathname"
	"github.com/chela/chela/kernel/internal/store"
)

// restoration is one restore. Everything is unpacked beside its place and checked before anything moves.
type restoration struct {
	*reader
	paths config.Paths
	// stamp makes the names of this restore's folders unique, and incoming holds the unpacked state.
	stamp, incoming string
	outside         []outsider
	revocationsKept bool
}

// outsider is a config file or a workspace that is not in the state folder.
type outsider struct {
	// place is where it was. If that is not ours to replace, it stays in unpacked.
	place    string
	replace  bool
	unpacked string
}

// Restore replaces the state with an archive's, and stops a running gateway for as long as that
// takes. Agree is asked first, with the places that would be replaced.
func Restore(ctx context.Context, paths config.Paths, archive string, agree func(m Manifest, places []string) error) (*Report, error) {
	source, err := open(ctx, archive)
	if err != nil {
		return nil, err
	}
	defer source.file.Close()
	r := &restoration{reader: source, paths: paths, stamp: time.Now().UTC().Format("20060102-150405.000Z")}
	r.SetAside, r.incoming = filepath.Join(paths.State, asideFolder, r.stamp), filepath.Join(paths.State, asideFolder, r.stamp+".incoming")
	if err := agree(r.Manifest, r.plan()); err != nil {
		return nil, fmt.Errorf("nothing was restored: %w", err)
	}
	restored := false
	defer func() {
		os.RemoveAll(r.incoming)
		for _, o := range r.outside {
			if !restored {
				os.RemoveAll(o.unpacked)
			}
			os.Remove(o.unpacked) // These two go only if they are empty.
		}
		os.Remove(r.SetAside)
	}()
	if err := r.unpack(ctx); err != nil {
		return nil, fmt.Errorf("nothing was restored: %w", err)
	}
	paused, err := pauseGateway(ctx, paths)
	if err != nil {
		return nil, fmt.Errorf("nothing was restored: %w", err)
	}
	defer paused.resume(ctx, paths, &r.Report)
	if err := r.reconcile(ctx); err != nil {
		return nil, fmt.Errorf("nothing was restored: %w", err)
	}
	if err := r.swap(paused); err != nil {
		return nil, err
	}
	restored = true
	os.Remove(filepath.Dir(filepath.Join(r.SetAside, store.FileName))) // If it is empty, it was made only to be locked.
	if entries, _ := os.ReadDir(r.SetAside); len(entries) == 0 {
		r.SetAside = ""
	}
	return &r.Report, nil
}

// plan returns the places that will be written.
func (r *restoration) plan() []string {
	places, state := []string{r.paths.State}, pathname.Real(r.paths.State)
	// A trial in another state folder must leave the workspaces of the real one alone.
	same := pathname.Real(r.paths.Abs(r.State)) == state
	for i, written := range r.Outside {
		o := outsider{place: pathname.Real(r.paths.Abs(written)), unpacked: filepath.Join(r.paths.State, asideFolder, r.stamp+".outside-"+strconv.Itoa(i))}
		_, err := os.Lstat(o.place)
		if o.replace = (same || errors.Is(err, fs.ErrNotExist)) && !pathname.Contains(o.place, state) && !pathname.Contains(state, o.place); o.replace {
			o.unpacked, places = filepath.Join(filepath.Dir(o.place), "."+filepath.Base(o.place)+".incoming-"+r.stamp), append(places, o.place)
		}
		r.outside = append(r.outside, o)
	}
	if config, inside := pathname.Below(r.paths.Abs(r.State), r.paths.Abs(r.Config)); inside && pathname.Real(filepath.Dir(r.paths.Config)) != pathname.Real(filepath.Dir(filepath.Join(state, config))) {
		r.note("The archive's config is %s, so unset CHELA_CONFIG_PATH.", filepath.Join(r.paths.State, config))
	} else if config := r.paths.Abs(r.Config); !inside && pathname.Real(config) != pathname.Real(r.paths.Config) && slices.Contains(r.Outside, r.Config) {
		r.note("The archive's config is %s, so set CHELA_CONFIG_PATH to that.", config)
	}
	return places
}

func (r *restoration) unpack(ctx context.Context) error {
	roots := map[string]*os.Root{}
	for i, folder := range slices.Concat([]outsider{{unpacked: r.incoming}}, r.outside) {
		if err := os.MkdirAll(folder.unpacked, 0o700); err != nil {
			return err
		}
		root, err := os.OpenRoot(folder.unpacked)
		if err != nil {
			return err
		}
		defer root.Close()
		roots[map[bool]string{true: "state/", false: "outside/" + strconv.Itoa(i-1) + "/"}[i == 0]] = root
	}
	err := r.each(func(h *tar.Header, content io.Reader) error {
		for prefix, root := range roots {
			if name, ok := strings.CutPrefix(h.Name, prefix); ok && name != "" {
				return extract(root, strings.TrimSuffix(name, "/"), h, content)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return examine(ctx, r.incoming, &r.Report)
}

// swap moves the old state aside and the new into place. If it fails, it moves everything back.
func (r *restoration) swap(paused *pause) error {
	var moves [][2]string
	for _, step := range [][2]string{{r.paths.State, r.SetAside}, {r.incoming, r.paths.State}} {
		entries, err := os.ReadDir(step[0])
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if !staysPut(entry.Name()) {
				moves = append(moves, [2]string{filepath.Join(step[0], entry.Name()), filepath.Join(step[1], entry.Name())})
			}
		}
	}
	syscall.Sync() // One call is far quicker than one for each file.
	if err := errors.Join(os.MkdirAll(r.SetAside, 0o700), paused.mark(r.SetAside)); err != nil {
		return errors.Join(fmt.Errorf("nothing was restored: %w", err), paused.mark(""))
	}
	for i, move := range moves {
		if err := os.Rename(move[0], move[1]); err != nil {
			for _, done := range slices.Backward(moves[:i]) {
				if undone := os.Rename(done[1], done[0]); undone != nil {
					return fmt.Errorf("the restore failed (%w), and some of the old state is still in %s: %w", err, r.SetAside, undone)
				}
			}
			return errors.Join(fmt.Errorf("nothing was restored: %w", err), paused.mark(""))
		}
	}
	for i, o := range r.outside {
		copied := filepath.Join(o.unpacked, filepath.Base(r.Outside[i]))
		if !o.replace {
			r.note("%s was left as it is, and the archive's copy is in %s.", o.place, o.unpacked)
		} else if err := r.putOutside(i, copied, o.place); err != nil {
			r.note("%s could not be replaced (%v), and the archive's copy is in %s.", o.place, err, o.unpacked)
		}
	}
	syscall.Sync()
	return paused.mark("")
}

func (r *restoration) putOutside(i int, copied, place string) error {
	if _, err := os.Lstat(copied); err != nil {
		return err
	}
	switch info, err := os.Lstat(place); {
	case errors.Is(err, fs.ErrNotExist):
	case err == nil && info.Mode().IsRegular():
		// An old config has secrets, which file tools would not know to refuse under a new name.
		text, err := os.ReadFile(place)
		if err == nil {
			err = os.WriteFile(filepath.Join(r.SetAside, fmt.Sprintf("outside-%d-%s", i, filepath.Base(place))), text, 0o600)
		}
		if err != nil {
			return err
		}
	default:
		aside := place + ".replaced-" + r.stamp
		if err := os.Rename(place, aside); err != nil {
			return err
		}
		r.note("What was in %s is now in %s.", place, aside)
	}
	return os.Rename(copied, place)
}
