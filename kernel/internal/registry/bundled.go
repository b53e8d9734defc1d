package registry

import (
	"slices"
	"sync"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/manifest"
)

// Bundled is a plugin that is compiled into the gateway's own program.
type Bundled struct {
	Plugin func() sdk.Plugin
	// Base plugins load whatever plugins.enabled and plugins.allow say.
	Base bool
	// Trusted plugins are not confined, since their job is to reach the host.
	Trusted bool
	// OptIn plugins are off until plugins.entries.<id>.enabled is true.
	OptIn bool

	// derived is set by Derive.
	derived func() (*manifest.Manifest, error)
}

// IsBundled reports whether one of the bundled plugins has an id.
func IsBundled(bundled []Bundled, id string) bool {
	return slices.ContainsFunc(bundled, func(b Bundled) bool { return b.Plugin().ID == id })
}

// IsBase returns the value of config.Options.IsBasePlugin for a program with these plugins.
func IsBase(bundled []Bundled) func(id string) bool {
	return func(id string) bool {
		return slices.ContainsFunc(bundled, func(b Bundled) bool { return b.Base && b.Plugin().ID == id })
	}
}

// Derive returns a copy of bundled whose manifests are derived only once, and begins on them in
// tasks. That is the longest step of a gateway's start, and needs neither config nor database.
func Derive(bundled []Bundled, tasks *sync.WaitGroup) []Bundled {
	bundled = slices.Clone(bundled)
	for i, b := range bundled {
		bundled[i].derived = sync.OnceValues(b.manifest)
	}
	tasks.Go(func() {
		// Resolve begins at the other end, so the two share what is left.
		for _, b := range slices.Backward(bundled) {
			_, _ = b.derived()
		}
	})
	return bundled
}

func (b Bundled) manifest() (*manifest.Manifest, error) {
	if b.derived != nil {
		return b.derived()
	}
	return b.Plugin().Manifest()
}

func fromBundled(b Bundled) *Entry {
	e := &Entry{Origin: OriginBundled, Base: b.Base, Trusted: b.Trusted, OptIn: b.OptIn}
	if e.Manifest, e.Refused = b.manifest(); e.Refused != nil {
		e.Manifest = &manifest.Manifest{ID: b.Plugin().ID}
	}
	return e
}
