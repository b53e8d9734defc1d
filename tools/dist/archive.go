package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/buildinfo"
	"errors"
	"io/fs"
	"path"
	"time"
)

// tarball puts files under one folder, with nothing in it of the machine that built them.
func tarball(folder string, files fs.FS, modified time.Time) ([]byte, error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path.Join(folder, name), Mode: 0o755, ModTime: modified}
		if entry.IsDir() {
			header.Name += "/"
			return archive.WriteHeader(header)
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if header.Size = info.Size(); info.Mode()&0o100 == 0 {
			header.Mode = 0o644
		}
		content, err := fs.ReadFile(files, name)
		if err = errors.Join(err, archive.WriteHeader(header)); err == nil {
			_, err = archive.Write(content)
		}
		return err
	})
	err = errors.Join(err, archive.Close(), zipped.Close())
	return packed.Bytes(), err
}

// committedAt is the time of the commit that was built, or the epoch outside a repository.
func committedAt(build *buildinfo.BuildInfo) time.Time {
	for _, setting := range build.Settings {
		if at, err := time.Parse(time.RFC3339, setting.Value); setting.Key == "vcs.time" && err == nil {
			return at
		}
	}
	return time.Unix(0, 0)
}
