// Package pathname says where a path leads, and whether it lies in a folder. Its comparisons are
// exact: they heed case and follow no link, so pass them what Real returns.
package pathname

import "path/filepath"

// Real follows the links in as much of a path as exists.
func Real(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Real(parent), filepath.Base(path))
	}
	return path
}

// Below returns a path as seen from a folder, if it is that folder or in it.
func Below(dir, path string) (string, bool) {
	rest, err := filepath.Rel(dir, path)
	return rest, err == nil && filepath.IsLocal(rest)
}

// Contains reports whether a path is a folder or lies in it.
func Contains(dir, path string) bool {
	_, ok := Below(dir, path)
	return ok
}
