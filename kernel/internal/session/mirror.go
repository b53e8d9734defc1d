package session

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/chela/chela/kernel/internal/store"
)

// MirrorPath returns the JSONL file that mirrors a session.
func MirrorPath(stateDir string, s store.Session) string {
	return filepath.Join(stateDir, "agents", s.AgentID, "sessions", s.ID+".jsonl")
}

// mirror brings the JSONL file up to date. It is only a copy, so a failure is logged and the next
// write tries again.
func (s *Session) mirror() {
	if s.size == 0 {
		return
	}
	path := MirrorPath(s.manager.stateDir, s.info)
	if s.appendToMirror(path) != nil {
		if err := s.rebuildMirror(path); err != nil {
			s.manager.log.Warn("cannot write the transcript's mirror", "file", path, "error", err)
		}
	}
	s.unmirrored = nil
}

func (s *Session) appendToMirror(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() != s.size-int64(len(s.unmirrored)) {
		return errors.New("the mirror is torn or was edited")
	}
	_, err = file.Write(s.unmirrored)
	return err
}

func (s *Session) rebuildMirror(path string) error {
	file, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) // Half of one would take the last room on a full disk.
	err = s.manager.store.EachEntry(context.Background(), s.info.ID, func(line []byte) error {
		_, err := file.Write(append(line, '\n'))
		return err
	})
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	s.manager.log.Info("rebuilt a transcript's mirror from the database", "file", path)
	return os.Rename(path+".tmp", path)
}
