package architecture

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/chela/chela/"

// kernelLibraries is everything outside the standard library that the kernel may import. A vendor's
// SDK does not belong here: whatever talks to an outside service is a plugin.
var kernelLibraries = []string{
	"aead.dev/minisign",
	"github.com/blevesearch/snowballstem",
	"github.com/coder/websocket",
	"github.com/fsnotify/fsnotify",
	"github.com/google/jsonschema-go",
	"github.com/google/uuid",
	"github.com/hashicorp/go-hclog",
	"github.com/hashicorp/go-plugin",
	"github.com/klauspost/compress",
	"github.com/knadh/koanf",
	"github.com/spf13/cobra",
	"github.com/spf13/pflag",
	"go.yaml.in/yaml",
	"golang.org/x",
	"google.golang.org/grpc",
	"google.golang.org/protobuf",
	"modernc.org/sqlite",
	"mvdan.cc/sh",
}

// sources parses every Go file but the tests, by its path from the repository's root.
func sources(t *testing.T) map[string]*ast.File {
	t.Helper()
	files := map[string]*ast.File{}
	err := filepath.WalkDir("../..", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && name != "../.." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			files[strings.TrimPrefix(name, "../../")], err = parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments|parser.SkipObjectResolution)
		}
		return err
	})
	if err != nil || files["kernel/kernel.go"] == nil {
		t.Fatalf("cannot read the repository: %v", err)
	}
	return files
}

func under(name string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") })
}

func isWire(imported string) bool {
	return under(imported, module+"proto", "google.golang.org/grpc", "google.golang.org/protobuf", "github.com/hashicorp/go-plugin")
}

// objection says why a file may not import a package, or returns "".
func objection(file, imported string) string {
	ours, internal := strings.CutPrefix(imported, module)
	first, _, _ := strings.Cut(imported, "/")
	switch {
	case under(file, "kernel") && internal && !under(ours, "kernel", "proto", "sdk"):
		return "the kernel knows no plugin"
	case under(file, "kernel") && !internal && strings.Contains(first, ".") && !under(imported, kernelLibraries...):
		return "it is not one of the kernel's libraries"
	case under(file, "kernel") && under(imported, "database/sql", "modernc.org/sqlite") && !under(file, "kernel/internal/store", "kernel/internal/cli"):
		return "the store holds all of the kernel's SQL"
	case under(file, "plugins", "examples") && isWire(imported):
		return "plugins reach the kernel through the SDK"
	case under(file, "plugins/fleet") && under(ours, "plugins/fleet"):
		return "" // Its packages, which the fleet's server shares, build on each other.
	case under(file, "plugins") && internal && !under(ours, "sdk", "plugins/internal", path.Dir(file)):
		return "a bundled plugin has no private door"
	case under(file, "examples") && internal && !under(ours, "sdk", path.Dir(file)):
		return "an example builds from the SDK alone"
	case under(file, "sdk", "proto") && internal && !under(ours, "sdk", "proto"):
		return "the SDK stays clear of the kernel"
	}
	return ""
}

func TestImportRules(t *testing.T) {
	for name, file := range sources(t) {
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if why := objection(name, imported); why != "" {
				t.Errorf("%s imports %s: %s", name, imported, why)
			}
		}
	}
}

func TestTheRulesObject(t *testing.T) {
	for file, imported := range map[string]string{
		"kernel/internal/gate/a.go":  module + "plugins/tools/files",
		"kernel/internal/agent/a.go": "github.com/openai/openai-go/v3",
		"kernel/internal/api/a.go":   "database/sql",
		"plugins/tools/files/a.go":   module + "kernel",
		"plugins/tools/exec/a.go":    "google.golang.org/grpc",
		"examples/a/main.go":         module + "plugins/internal/web",
		"sdk/a.go":                   module + "kernel",
	} {
		if objection(file, imported) == "" {
			t.Errorf("%s may import %s", file, imported)
		}
	}
}

func TestTheSDKShowsNoWireType(t *testing.T) {
	for name, file := range sources(t) {
		if !under(name, "sdk") || strings.Contains(name, "/internal/") {
			continue
		}
		wire := map[string]bool{}
		for _, spec := range file.Imports {
			if imported, _ := strconv.Unquote(spec.Path.Value); isWire(imported) && spec.Name != nil {
				wire[spec.Name.Name] = true
			} else if isWire(imported) {
				wire[path.Base(imported)] = true
			}
		}
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.BlockStmt:
				return false
			case *ast.FuncDecl:
				return node.Recv == nil || ast.IsExported(typeName(node.Recv.List[0].Type))
			case *ast.SelectorExpr:
				if wire[typeName(node.X)] {
					t.Errorf("%s shows %s.%s", name, typeName(node.X), node.Sel)
				}
			}
			return true
		})
	}
}

func typeName(expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.Ident:
		return expr.Name
	case *ast.StarExpr:
		return typeName(expr.X)
	case *ast.IndexExpr:
		return typeName(expr.X)
	}
	return ""
}

func TestEveryPackageSaysWhatItOwns(t *testing.T) {
	documented := map[string]bool{}
	for name, file := range sources(t) {
		documented[path.Dir(name)] = documented[path.Dir(name)] || file.Doc != nil
	}
	for folder, ok := range documented {
		if !ok {
			t.Errorf("%s has no package comment", folder)
		}
	}
}
