package authoring

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

const (
	modulePath = "github.com/chela/chela"
	goVersion  = "1.26.0"
	sdkHint    = "pass --sdk PATH, where PATH is a checkout of https://" + modulePath
)

// installedFrom is the checkout in which `make install` ran. The linker sets it.
var installedFrom string

// sdkSource is where a new module gets the SDK: a checkout, or else a published version.
type sdkSource struct{ checkout, version string }

// findSDK prefers the source that this program was built from, so that the two agree.
func findSDK(given string) (sdkSource, error) {
	if given != "" {
		if _, err := os.Stat(given); err != nil {
			return sdkSource{}, fmt.Errorf("%w; %s", err, sdkHint)
		}
		if checkout := checkoutAround(given); checkout != "" {
			return sdkSource{checkout: checkout}, nil
		}
		return sdkSource{}, fmt.Errorf("%s is not in a checkout of Chela; %s", given, sdkHint)
	}
	places := []string{"."}
	if _, source, _, _ := runtime.Caller(0); filepath.IsAbs(source) {
		places = slices.Insert(places, 0, source)
	}
	if installedFrom != "" {
		places = slices.Insert(places, 0, installedFrom)
	}
	if self, err := os.Executable(); err == nil {
		places = slices.Insert(places, 0, self)
	}
	info, _ := debug.ReadBuildInfo()
	return chooseSDK(places, info)
}

func chooseSDK(places []string, info *debug.BuildInfo) (sdkSource, error) {
	// A sum means that `go install` fetched the module, whose copy in the module cache is no checkout.
	if info == nil || info.Main.Sum == "" {
		for _, place := range places {
			if checkout := checkoutAround(place); checkout != "" {
				return sdkSource{checkout: checkout}, nil
			}
		}
	}
	if info != nil && info.Main.Path == modulePath && strings.HasPrefix(info.Main.Version, "v") && !strings.HasSuffix(info.Main.Version, "+dirty") {
		return sdkSource{version: info.Main.Version}, nil
	}
	return sdkSource{}, errors.New("this chela is not a published version, and the source that it was built from was not found; " + sdkHint)
}

// checkoutAround returns the root of the checkout that holds path, or "".
func checkoutAround(path string) string {
	dir, err := filepath.Abs(path)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		goMod, _ := os.ReadFile(filepath.Join(dir, "go.mod"))
		if words := strings.Fields(string(goMod)); len(words) > 1 && words[0] == "module" && words[1] == modulePath {
			return dir
		}
	}
	return ""
}

// makeModule writes a go.mod and a go.sum with which the code in dir builds.
func (s sdkSource) makeModule(ctx context.Context, dir, name string) error {
	goMod := fmt.Sprintf("module %s\n\ngo %s\n\nrequire %s ", name, goVersion, modulePath)
	if s.checkout == "" {
		goMod += s.version + "\n"
	} else {
		goMod += fmt.Sprintf("v0.0.0\n\nreplace %s => %q\n", modulePath, s.checkout)
		sums, err := os.ReadFile(filepath.Join(s.checkout, "go.sum"))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o644)
		}
		if err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod), 0o644); err != nil {
		return err
	}
	// Unlike `go mod tidy`, this does not fetch what the tests of every dependency need, so it works
	// offline wherever Chela was built.
	err := runGo(ctx, dir, []string{"GOWORK=off"}, "list", "-buildvcs=false", "-mod=mod", "-deps", "-test", ".")
	if err != nil && s.checkout == "" {
		return fmt.Errorf("%w\nIf version %s is not published, %s", err, s.version, sdkHint)
	}
	return err
}
