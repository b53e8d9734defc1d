package architecture

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestThePageOfLimitsNamesTestsThatExist(t *testing.T) {
	repository := os.DirFS("../..")
	var tests strings.Builder
	for _, top := range []string{"kernel", "plugins", "sdk", "tools"} {
		err := fs.WalkDir(repository, top, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(name, "_test.go") {
				return err
			}
			source, err := fs.ReadFile(repository, name)
			tests.Write(source)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	page, err := fs.ReadFile(repository, "docs/limits.md")
	named := regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(string(page), -1)
	if len(named) == 0 {
		t.Fatalf("the page names no test: %v", err)
	}
	for _, name := range named {
		if !strings.Contains(tests.String(), "\nfunc "+name[1]+"(") {
			t.Errorf("docs/limits.md names %s, which is not a test", name[1])
		}
	}
}
