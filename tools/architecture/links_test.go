package architecture

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
)

type page struct{ links, anchors []string }

func parsePage(source []byte) page {
	var p page
	var visit func(ast.Node) string
	visit = func(node ast.Node) string {
		var words strings.Builder
		for child := node.FirstChild(); child != nil; child = child.NextSibling() {
			words.WriteString(visit(child))
		}
		switch node := node.(type) {
		case *ast.Text:
			return node.Value.Value(source)
		case *ast.CodeSpan:
			return node.Value.Value(source)
		case *ast.Link:
			p.links = append(p.links, node.Destination.Value(source))
		case *ast.Image:
			p.links = append(p.links, node.Destination.Value(source))
		case *ast.Heading:
			p.anchors = append(p.anchors, anchor(words.String()))
		}
		return words.String()
	}
	visit(parser.New(parser.WithExtensions(extension.NewTableParser())).Parse(source))
	return p
}

// anchor is the fragment that GitHub gives a heading.
func anchor(heading string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ':
			return '-'
		case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

// manualFaults follows links from the README, and names those that lead nowhere and the files in
// docs that none leads to.
func manualFaults(repository fs.FS) []string {
	var faults []string
	reached := map[string]page{}
	var follow func(name string) error
	follow = func(name string) error {
		if _, ok := reached[name]; ok {
			return nil
		}
		if path.Ext(name) != ".md" {
			_, err := fs.Stat(repository, name)
			reached[name] = page{}
			return err
		}
		source, err := fs.ReadFile(repository, name)
		if err != nil {
			return err
		}
		reached[name] = parsePage(source)
		for _, link := range reached[name].links {
			address, err := url.Parse(link)
			if err != nil {
				faults = append(faults, fmt.Sprintf("%s: %v", name, err))
				continue
			}
			if address.IsAbs() {
				continue
			}
			target := name
			if address.Path != "" {
				target = path.Join(path.Dir(name), address.Path)
			}
			if follow(target) != nil {
				faults = append(faults, fmt.Sprintf("%s: %s leads to no file", name, link))
			} else if address.Fragment != "" && !slices.Contains(reached[target].anchors, address.Fragment) {
				faults = append(faults, fmt.Sprintf("%s: %s leads to no heading", name, link))
			}
		}
		return nil
	}
	err := follow("README.md")
	if err != nil {
		return []string{err.Error()}
	}
	files, _ := fs.Glob(repository, "docs/*")
	for _, name := range files {
		if _, ok := reached[name]; !ok {
			faults = append(faults, name+" cannot be reached from the README")
		}
	}
	return faults
}

func TestTheManualsLinksAreWhole(t *testing.T) {
	for _, fault := range manualFaults(os.DirFS("../..")) {
		t.Error(fault)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	got := manualFaults(fstest.MapFS{
		"README.md":      {Data: []byte("| A |\n|-|\n| [a](docs/a.md#the-run_it-tools-flag) [b](docs/a.md#comment) |\n\n`[code](no.md)` [out](https://example.org)")},
		"docs/a.md":      {Data: []byte("# The `run_it` tool's flag\n\n```sh\n# comment\n```\n\n[up](../README.md) ![](gone.png)")},
		"docs/orphan.md": {},
	})
	want := []string{
		"docs/a.md: gone.png leads to no file",
		"README.md: docs/a.md#comment leads to no heading",
		"docs/orphan.md cannot be reached from the README",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
