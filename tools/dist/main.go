// Dist builds the release archives, and a file of their checksums. Run it from the repository's
// root. The same commit and Go version give the same bytes.
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	out := flag.String("out", "dist", "the folder for the archives")
	platforms := flag.String("platforms", "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64", "what to build for")
	flag.Parse()
	if err := release(*out, strings.Fields(*platforms), flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func release(out string, platforms, programs []string) error {
	if len(programs) == 0 {
		return errors.New("name the programs' packages, or run `make dist`")
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		name, archive, err := pack(platform, programs)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

// pack builds for one platform, and returns the archive and its file name.
func pack(platform string, programs []string) (name string, archive []byte, _ error) {
	system, arch, ok := strings.Cut(platform, "/")
	if !ok {
		return "", nil, errors.New("write a platform as linux/amd64")
	}
	stage, err := os.MkdirTemp("", "chela-dist")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stage)
	build := exec.Command("go", append([]string{"build", "-trimpath", "-ldflags=-s", "-o", stage + "/"}, programs...)...)
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch), os.Stderr
	if err := build.Run(); err != nil {
		return "", nil, err
	}
	var builds []*buildinfo.BuildInfo
	for _, program := range programs {
		info, err := buildinfo.ReadFile(filepath.Join(stage, filepath.Base(program)))
		if err != nil {
			return "", nil, err
		}
		builds = append(builds, info)
	}
	if err := addDocuments(stage, builds); err != nil {
		return "", nil, err
	}
	version := strings.Trim(builds[0].Main.Version, "()")
	folder := strings.Join([]string{"chela", version, system, arch}, "_")
	archive, err = tarball(folder, os.DirFS(stage), committedAt(builds[0]))
	return folder + ".tar.gz", archive, err
}

func addDocuments(stage string, builds []*buildinfo.BuildInfo) error {
	notices, err := thirdPartyLicences(builds)
	if err != nil {
		return err
	}
	errs := []error{os.WriteFile(filepath.Join(stage, "THIRD_PARTY_LICENSES"), notices, 0o644)}
	for _, name := range []string{"README.md", "LICENSE"} {
		text, err := fs.ReadFile(os.DirFS("."), name)
		errs = append(errs, err, os.WriteFile(filepath.Join(stage, name), text, 0o644))
	}
	return errors.Join(append(errs, os.CopyFS(filepath.Join(stage, "docs"), os.DirFS("docs")))...)
}
