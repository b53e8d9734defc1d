package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
)

// maxFileBytes caps a file that is changed, since it is held in memory.
const maxFileBytes = 16 << 20

// place is a name in an open folder, which the call has been found entitled to.
type place struct {
	// shown is the path as the model gave it, and host the real one.
	shown, host string
	dir         folder
	// missing lists the folders between dir and name that do not exist yet.
	missing []string
	name    string
	// info is nil when there is no such file.
	info fs.FileInfo
	// made lists the folders that staging created.
	made []entry
}

type entry struct {
	dir  folder
	name string
}

// open opens the very file that was judged.
func (p *place) open() (file, error) {
	f, err := p.dir.open(p.name, p.info)
	if err != nil {
		return nil, explain(p.shown, err)
	}
	return f, nil
}

// requireFile refuses whatever is not an ordinary file: reading a FIFO or a device may never end.
func (p *place) requireFile() error {
	switch {
	case p.info == nil:
		return explain(p.shown, fs.ErrNotExist)
	case p.info.IsDir():
		return fmt.Errorf("%s is a folder; use ls to see the files in it", p.shown)
	case p.info.Mode()&fs.ModeSymlink != 0:
		return explain(p.shown, errChanged)
	case !p.info.Mode().IsRegular():
		return fmt.Errorf("%s is a device, pipe or socket; this tool takes only ordinary files", p.shown)
	}
	return nil
}

func (p *place) content() ([]byte, error) {
	if err := p.requireFile(); err != nil {
		return nil, err
	}
	if p.info.Size() > maxFileBytes {
		return nil, tooLarge(p.shown)
	}
	f, err := p.open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, explain(p.shown, err)
	}
	if len(data) > maxFileBytes {
		return nil, tooLarge(p.shown)
	}
	return data, nil
}

func tooLarge(name string) error {
	return fmt.Errorf("%s is over the limit of %d MiB for a change; use a command instead", name, maxFileBytes>>20)
}

// replace writes the file so that a reader, or a crash, finds either all of it or the old one.
func (p *place) replace(data []byte) error {
	if p.info != nil {
		if err := p.requireFile(); err != nil {
			return err
		}
	}
	staged, err := p.stage(data, p.info)
	if err == nil {
		if err = p.dir.Rename(staged, p.name); err != nil {
			_ = p.dir.Remove(staged)
			err = explain(p.shown, err)
		}
	}
	if err != nil {
		p.removeMade()
	}
	return err
}

// stage writes data beside the file under a temporary name, with the mode and owner of like.
func (p *place) stage(data []byte, like fs.FileInfo) (string, error) {
	if len(data) > maxFileBytes {
		return "", tooLarge(p.shown)
	}
	// Renaming needs no right to the old file, so honour its mode here.
	if p.info != nil && p.info.Mode()&0o200 == 0 {
		return "", fmt.Errorf("%s is read-only; ask before making it writable", p.shown)
	}
	if err := p.makeFolders(); err != nil {
		return "", explain(p.shown, err)
	}
	name := temporaryName()
	if err := p.dir.create(name, data, like); err != nil {
		return "", explain(p.shown, err)
	}
	return name, nil
}

func temporaryName() string { return ".chela-" + rand.Text()[:12] + ".tmp" }

func (p *place) makeFolders() error {
	for ; len(p.missing) > 0; p.missing = p.missing[1:] {
		name, host := p.missing[0], p.host
		for range p.missing {
			host = filepath.Dir(host)
		}
		if err := p.dir.Mkdir(name, 0o777); err == nil {
			p.made = append(p.made, entry{p.dir, name})
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
		dir, err := p.dir.enter(name, host)
		if err != nil {
			return err
		}
		p.dir = dir
	}
	return nil
}

func (p *place) removeMade() {
	for _, e := range slices.Backward(p.made) {
		_ = e.dir.Remove(e.name)
	}
}
