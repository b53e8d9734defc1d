package main

import (
	"debug/buildinfo"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenceName = regexp.MustCompile(`(?i)^(.*-)?(licen[cs]e|copying|notice)([-_.].*)?$`)

// thirdPartyLicences gathers the terms of Go itself, of each module that is linked in, and of what
// the browser bundles hold. A module that states none stops the release.
func thirdPartyLicences(builds []*buildinfo.BuildInfo) ([]byte, error) {
	var modules []string
	for _, build := range builds {
		for _, dep := range build.Deps {
			modules = append(modules, dep.Path)
		}
	}
	listed, err := goSays(append([]string{"list", "-m", "-f", "{{.Path}} {{.Version}}\t{{.Dir}}"}, modules...)...)
	if err != nil {
		return nil, err
	}
	root, err := goSays("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	files := map[string][]string{"Go " + builds[0].GoVersion: {filepath.Join(root, "LICENSE")}}
	for line := range strings.SplitSeq(listed, "\n") {
		module, dir, _ := strings.Cut(line, "\t")
		if files[module] = licencesIn(dir); len(files[module]) == 0 {
			return nil, fmt.Errorf("%s has no licence file in %s; find its terms, or drop it", module, dir)
		}
	}
	for _, top := range []string{"plugins", "tools"} {
		err := filepath.WalkDir(top, func(name string, _ fs.DirEntry, err error) error {
			if bundle, ok := strings.CutSuffix(name, "/dist/licenses.txt"); ok {
				files["The browser bundle of "+bundle] = []string{name}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}

	page := []byte("Chela's programs include the following, each under its own terms.\nThe source of each is published under the name and version given.\n")
	for _, title := range slices.Sorted(maps.Keys(files)) {
		page = fmt.Appendf(page, "\n%s\n%s\n%[1]s\n", strings.Repeat("=", 78), title)
		for _, file := range files[title] {
			text, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			page = fmt.Appendf(page, "\n%s\n", text)
		}
	}
	return page, nil
}

func licencesIn(dir string) (files []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type().IsRegular() && licenceName.MatchString(entry.Name()) && filepath.Ext(entry.Name()) != ".go" {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files
}

func goSays(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}
