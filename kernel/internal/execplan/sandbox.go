package execplan

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path"
	"strings"
)

// Sandbox is a file system that the kernel sees only through the folders mounted into it.
// Paths are cleaned rather than resolved, and bare names are left for the sandbox to look up.
type Sandbox struct {
	Mounts []Mount
	// Sealed says that an agent cannot change the system folders, or which of them are searched.
	Sealed bool
	// Fetch, if set, reads its files, which are then on another machine.
	Fetch func(path string) ([]byte, error)
}

// Mount shows the host's folder Source at Target.
type Mount struct{ Source, Target string }

// Dir implements Place.
func (s *Sandbox) Dir(name, from string) (string, error) { return path.Clean(under(from, name)), nil }

func (s *Sandbox) home() string                { return "" }
func (s *Sandbox) canonical(dir string) string { return path.Clean(dir) }
func (s *Sandbox) mayCreate(_, _ string) bool  { return true }

func (s *Sandbox) program(name, dir string) (program, error) {
	if name == "" {
		return program{}, errors.New("the program's name is empty")
	}
	if !strings.Contains(name, "/") {
		return program{found: name, real: name, byName: true, writable: !s.Sealed}, nil
	}
	full := path.Clean(under(dir, name))
	foreign := s.inWritable(full)
	return program{found: full, real: full, writable: foreign || !s.Sealed, replaceable: foreign}, nil
}

func (s *Sandbox) inWritable(dir string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(dir, "/"), "/")
	_, _, mounted := s.mount(dir)
	return mounted || dir != "/" && !listed("usr bin sbin opt", top)
}

// mount finds the innermost mount that holds a path, and the rest of the path.
func (s *Sandbox) mount(full string) (best Mount, rest string, ok bool) {
	for _, m := range s.Mounts {
		if tail, inside := strings.CutPrefix(full+"/", m.Target+"/"); inside && len(m.Target) >= len(best.Target) {
			best, rest, ok = m, path.Clean(tail), true
		}
	}
	return best, rest, ok
}

// open stays inside the mount, or a link would carry a host file into the sandbox as a snapshot.
func (s *Sandbox) open(name, dir string) (io.ReadCloser, string, error) {
	full := path.Clean(under(dir, name))
	if s.Fetch != nil {
		content, err := s.Fetch(full)
		return io.NopCloser(bytes.NewReader(content)), full, err
	}
	m, rest, ok := s.mount(full)
	if !ok {
		return nil, "", errors.New("it is outside the folders that the sandbox shares with the gateway")
	}
	root, err := os.OpenRoot(m.Source)
	if err != nil {
		return nil, "", err
	}
	defer root.Close()
	file, err := regular(root.OpenFile(rest, openFlags, 0))
	return file, full, err
}
