package skills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/plugins/internal/textfile"
)

const (
	skillFile    = "SKILL.md"
	maxFileBytes = 256 << 10
	// maxFolders bounds the search of one place.
	maxFolders = 1000
	maxDepth   = 3
)

// folder is a path within a workspace or, if that is empty, one of the operator's.
type folder struct{ workspace, name string }

func (f folder) path() string { return filepath.Join(f.workspace, f.name) }

func (f folder) open() (*os.Root, error) {
	if f.workspace == "" {
		return os.OpenRoot(f.name)
	}
	root, err := os.OpenRoot(f.workspace)
	for part := range strings.SplitSeq(f.name, "/") {
		if err == nil {
			root, err = descend(root, part)
		}
	}
	return root, err
}

// descend closes a folder, and returns the one within it, which must not be a link.
func descend(parent *os.Root, name string) (*os.Root, error) {
	defer parent.Close()
	named, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	if child, err := parent.OpenRoot(name); err == nil {
		if opened, err := child.Stat("."); err == nil && os.SameFile(named, opened) {
			return child, nil
		}
		child.Close()
	}
	return nil, errors.New("it is a link, or cannot be opened; list its target in skills.load.extraDirs")
}

// find returns the skills that an agent may use, by name. Of two with one name, the first found wins.
func (l *library) find(ctx context.Context, agentID string) []skill {
	a, ok := l.Agents[agentID]
	if !ok {
		return nil
	}
	places := []folder{{a.Workspace, "skills"}, {a.Workspace, ".agents/skills"}}
	for _, path := range l.Shared {
		places = append(places, folder{name: path})
	}
	var found []skill
	for _, place := range places {
		found = append(found, l.search(ctx, place, 0, new(maxFolders))...)
	}
	own, err := l.findBundled()
	if err != nil {
		l.warn(ctx, "bundled", err)
	}
	found = append(found, own...)
	slices.SortStableFunc(found, func(a, b skill) int { return cmp.Compare(a.Name, b.Name) })
	found = slices.CompactFunc(found, func(a, b skill) bool { return a.Name == b.Name })
	return slices.DeleteFunc(found, func(s skill) bool {
		if a.Only != nil && !slices.Contains(a.Only, s.Name) {
			return true
		}
		on, chosen := l.Enabled[s.Name]
		if chosen && !on {
			return true
		}
		err := s.needs().unmet(on)
		if err != nil {
			l.warn(ctx, s.path(), err)
		}
		return err != nil
	})
}

// search returns the skill that a folder is, or else those below it.
func (l *library) search(ctx context.Context, f folder, depth int, budget *int) (found []skill) {
	if *budget--; *budget < 0 {
		return nil
	}
	s, children, err := read(f)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.warn(ctx, f.path(), err)
	} else if s != nil {
		return []skill{*s}
	}
	for _, child := range children {
		if name := child.Name(); depth < maxDepth && !child.Type().IsRegular() && name[0] != '.' && name != "node_modules" {
			found = append(found, l.search(ctx, folder{f.workspace, filepath.Join(f.name, name)}, depth+1, budget)...)
		}
	}
	if depth == 0 && *budget < 0 {
		l.warn(ctx, f.path(), fmt.Errorf("only its first %d folders are searched", maxFolders))
	}
	return found
}

func read(f folder) (*skill, []fs.DirEntry, error) {
	root, err := f.open()
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	text, err := textfile.Read(root, skillFile, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		children, err := fs.ReadDir(root.FS(), ".")
		return nil, children, err
	} else if err != nil {
		return nil, nil, err
	}
	s, err := parse(f, text)
	return s, nil, err
}
