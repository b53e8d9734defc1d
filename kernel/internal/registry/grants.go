package registry

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/pathname"
	"github.com/chela/chela/sdk/manifest"
)

// Grants lists the places that a manifest's permissions stand for, with their links followed.
// These exact paths were checked, so a link that appears in one later must not be followed.
type Grants struct {
	Read, Write []string
	// Workspaces lists those among them that are agents' workspaces.
	Workspaces []string
}

func (r *resolver) workspaces() []string {
	if r.realWorkspaces == nil {
		for _, agent := range r.snap.Agents {
			r.realWorkspaces = append(r.realWorkspaces, realPath(agent.Workspace))
		}
	}
	return r.realWorkspaces
}

// grant refuses permissions that would reach the gateway's own files or credentials.
func (r *resolver) grant(asked manifest.Permissions) (g Grants, _ error) {
	for _, name := range asked.Env {
		if strings.HasPrefix(name, "CHELA_GATEWAY_") || strings.HasPrefix(name, "OPENCLAW_GATEWAY_") {
			return g, fmt.Errorf("it asks for %s, and no plugin gets the gateway's own credentials", name)
		}
	}
	for _, name := range asked.Read {
		g.Read = append(g.Read, realPath(r.snap.Paths.Abs(name)))
	}
	for _, name := range asked.Write {
		g.Write = append(g.Write, realPath(r.snap.Paths.Abs(name)))
	}
	for i, name := range slices.Concat(asked.Read, asked.Write) {
		path := r.snap.Paths.Abs(name)
		if link := linkUnder(path, slices.Concat(g.Write, r.workspaces())); link != "" {
			return g, fmt.Errorf("its permission for %s leads through the link %s, which it or an agent could point anywhere; remove the link", name, link)
		}
		if err := r.vetPath(realPath(path), i >= len(asked.Read)); err != nil {
			return g, fmt.Errorf("its permission for %s %w; it must ask for less", name, err)
		}
	}
	if asked.Workspace == "" {
		return g, nil
	}
	g.Workspaces = r.workspaces()
	for _, workspace := range g.Workspaces {
		if err := r.vetPath(workspace, asked.Workspace == "write"); err != nil {
			return g, fmt.Errorf("its permission for the workspace %s %w; move the workspace", workspace, err)
		}
	}
	if asked.Workspace == "write" {
		g.Write = append(g.Write, g.Workspaces...)
	} else {
		g.Read = append(g.Read, g.Workspaces...)
	}
	return g, nil
}

func (r *resolver) vetPath(path string, write bool) error {
	state := realPath(r.snap.Paths.State)
	inWorkspace := slices.ContainsFunc(r.workspaces(), func(w string) bool { return pathname.Contains(w, path) && !pathname.Contains(w, state) })
	if pathname.Contains(path, state) || pathname.Contains(state, path) && !inWorkspace {
		return errors.New("would reach the state folder")
	}
	guarded := r.snap.ProtectedFiles()
	if write {
		self, _ := os.Executable()
		guarded = append(guarded, self)
		for _, dir := range r.snap.Plugins.Load.Paths {
			if dir = realPath(dir); pathname.Contains(path, dir) || pathname.Contains(dir, path) {
				return fmt.Errorf("would let it rewrite the plugin in %s", dir)
			}
		}
	}
	for _, file := range guarded {
		if _, err := os.Lstat(file); (write || err == nil) && pathname.Contains(path, realPath(file)) {
			return fmt.Errorf("would reach %s", file)
		}
	}
	return nil
}

// linkUnder returns a link on the way to path that lies in one of dirs, if there is one.
func linkUnder(path string, dirs []string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Readlink(path); err == nil {
			if parent := realPath(filepath.Dir(path)); slices.ContainsFunc(dirs, func(dir string) bool { return pathname.Contains(dir, parent) }) {
				return path
			}
		}
	}
	return ""
}

// realPath is pathname.Real for a path that may be relative to the working folder.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return pathname.Real(path)
}
