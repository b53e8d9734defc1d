package backup

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/pathname"
)

// sources is what goes into an archive. Its paths have no links in them.
type sources struct {
	state string
	// inside holds, by name in the state folder, where each really is: an operator may have linked
	// the database or a workspace to another disk.
	inside  map[string]string
	outside []string
}

// holds reports whether a path would be copied.
func (s *sources) holds(path string) bool {
	for _, folder := range s.inside {
		if pathname.Contains(folder, path) {
			return true
		}
	}
	return pathname.Contains(s.state, path) || slices.ContainsFunc(s.outside, func(folder string) bool { return pathname.Contains(folder, path) })
}

func findSources(ctx context.Context, paths config.Paths, report *Report) (*sources, error) {
	s := &sources{state: pathname.Real(paths.State), inside: map[string]string{}}
	entries, err := os.ReadDir(s.state)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if path := filepath.Join(s.state, entry.Name()); !staysPut(entry.Name()) {
			if s.inside[entry.Name()] = pathname.Real(path); s.inside[entry.Name()] != path {
				report.note("%s is a link. The archive has what it leads to, and a restore puts that in the link's place.", path)
			}
		}
	}
	wanted := []string{paths.Config}
	var others []string
	if snap, err := config.Load(ctx, paths, config.Options{NoExec: true, MissingOK: true}); err != nil {
		report.note("The config has errors, so its includes and workspaces outside the state folder are left out; see `chela config validate`.")
	} else {
		wanted, others = snap.Files(), slices.Concat(snap.ProtectedFiles(), snap.Plugins.Load.Paths)
		for _, agent := range snap.Agents {
			wanted = append(wanted, agent.Workspace)
		}
	}
	for _, path := range existing(wanted) {
		// A path comes after any folder that holds it. One that holds the state folder is copied without it.
		if !s.holds(path) {
			s.outside = append(s.outside, path)
		}
	}
	if left := slices.DeleteFunc(existing(others), s.holds); len(left) > 0 {
		report.note("The config also depends on these, which are not in the archive: %s.", strings.Join(left, ", "))
	}
	return s, nil
}

// existing returns the real paths of those that exist, in order.
func existing(paths []string) (found []string) {
	for _, path := range paths {
		if path, err := filepath.EvalSymlinks(path); err == nil {
			found = append(found, path)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
