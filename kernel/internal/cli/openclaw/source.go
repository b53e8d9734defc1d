package openclaw

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/chela/chela/kernel/internal/config/json5"
	"github.com/chela/chela/kernel/internal/pathname"
)

// maxRead bounds whatever is held in memory whole, such as one transcript.
const maxRead = 512 << 20

// source is OpenClaw's state folder. Names are relative to it.
type source struct {
	// dir has no links in it.
	dir  string
	root *os.Root
	// scratch is a private folder that lasts as long as the import.
	scratch string
}

// linkError is the place outside the source to which a name leads.
type linkError string

func (e linkError) Error() string {
	return fmt.Sprintf("it is a link to %s, and no link is followed out of the folder; copy it by hand", string(e))
}

// IsStateDir reports whether a folder has, or may have, a config to import.
func IsStateDir(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, configName))
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}

func openSource(dir, scratch string) (_ *source, err error) {
	s := &source{dir: pathname.Real(dir), scratch: scratch}
	if !IsStateDir(dir) {
		return nil, fmt.Errorf("%s has no %s; name OpenClaw's state folder with --from", dir, configName)
	}
	s.root, err = os.OpenRoot(s.dir)
	return s, err
}

// resolve follows links as long as they stay inside. The root would refuse an absolute one.
func (s *source) resolve(name string) (string, error) {
	path, err := filepath.EvalSymlinks(filepath.Join(s.dir, name))
	if errors.Is(err, syscall.ENOTDIR) {
		return "", fs.ErrNotExist
	} else if err != nil {
		return "", err
	}
	if name, inside := pathname.Below(s.dir, path); inside {
		return name, nil
	}
	return "", linkError(path)
}

func (s *source) has(name string) bool {
	_, err := s.resolve(name)
	return !errors.Is(err, fs.ErrNotExist)
}

// open opens a regular file. It does not wait on a named pipe.
func (s *source) open(name string) (*os.File, fs.FileInfo, error) {
	name, err := s.resolve(name)
	if err != nil {
		return nil, nil, err
	}
	file, err := s.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, nil, errors.New("it is not a regular file")
	}
	return file, info, nil
}

func (s *source) read(name string, limit int64) ([]byte, error) {
	file, info, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.Size() > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MB", limit>>20)
	}
	return io.ReadAll(io.LimitReader(file, info.Size()))
}

// list returns the names in a folder.
func (s *source) list(dir string) ([]string, error) {
	dir, err := s.resolve(dir)
	if err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(s.root.FS(), dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// decode reads a file of JSON, or of the JSON5 that OpenClaw lets people edit it into.
func (s *source) decode(name string, into any) error {
	text, err := s.read(name, maxRead)
	if err != nil {
		return err
	}
	if text = bytes.TrimPrefix(text, []byte("\ufeff")); len(text) <= json5.MaxSize && !json.Valid(text) {
		value, err := json5.Parse(text)
		if err != nil {
			return err
		}
		plain := json5.Document{Text: []byte("{}"), Root: &json5.Value{Kind: json5.Object, End: 2}}
		text = plain.Replace(plain.Root, value)
	}
	return unmarshal(text, into)
}

// unmarshal names no Go type in its errors.
func unmarshal(text []byte, into any) error {
	err := json.Unmarshal(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		key := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		return fmt.Errorf("%s holds a value of the wrong type (%s)", strings.ToLower(key[:1])+key[1:], wrong.Value)
	} else if ok {
		return fmt.Errorf("it is not of the form that OpenClaw writes: it holds a JSON %s", wrong.Value)
	}
	return err
}

// whole is a count that JavaScript may have written with a fraction.
type whole int64

func (w *whole) UnmarshalJSON(data []byte) error {
	var number float64
	err := json.Unmarshal(data, &number)
	*w = whole(max(-1<<53, min(number, 1<<53)))
	return err
}

// id is text that may be written as a number.
type id string

func (i *id) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, (*string)(i)) == nil {
		return nil
	}
	err := json.Unmarshal(data, &number)
	*i = id(number)
	return err
}
