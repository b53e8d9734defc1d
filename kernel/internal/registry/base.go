package registry

import "slices"

// IsBase returns the value of config.Options.IsBasePlugin for a program with these plugins.
func IsBase(bundled []Bundled) func(id string) bool {
	return func(id string) bool {
		return slices.ContainsFunc(bundled, func(b Bundled) bool { return b.Base && b.Plugin().ID == id })
	}
}
