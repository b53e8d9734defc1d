//go:build e2e

package e2e

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	modulePath = "github.com/chela/chela/"
	fleetAPI   = "tools/chela-fleet/internal/api"
	fleetWire  = "plugins/fleet/wire"
)

// notAPI matches the packages that no other module may rely on. buf checks the protocol.
var notAPI = regexp.MustCompile(`(^|/)internal(/|$)|^(tools|proto|plugins/fleet)/`)

// addGo lists what the public packages export, from the compiler's own description of them.
func (s surface) addGo(t *testing.T) {
	exports := map[string]string{}
	listed := runTool(t, checkout, "go", "list", "-trimpath", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./kernel", "./sdk/...", "./plugins/...", "./"+fleetAPI)
	for line := range strings.Lines(listed) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for path := range exports {
		name, ours := strings.CutPrefix(path, modulePath)
		if !ours || notAPI.MatchString(name) && name != fleetAPI && name != fleetWire {
			continue
		}
		pkg, err := compiled.Import(path)
		mustDo(t, err)
		for _, declared := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(declared); notAPI.MatchString(name) {
				s.addFleetRoute(t, object)
			} else if object.Exported() {
				s.addObject("go "+name+" "+declared, object)
			}
		}
	}
}

func (s surface) addObject(at string, object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		s.add("%s const %s = %s", at, spell(object.Type()), object.Val().ExactString())
	case *types.Func:
		s.add("%s %s", at, spell(object.Type()))
	case *types.Var:
		s.add("%s var %s", at, spell(object.Type()))
	case *types.TypeName:
		s.addType(at, object.Type())
	}
}

func (s surface) addType(at string, t types.Type) {
	if named, ok := t.(*types.Named); ok && named.TypeParams().Len() > 0 {
		s.add("%s takes %s", at, spellParameters(named.TypeParams()))
	}
	switch under := t.Underlying().(type) {
	case *types.Struct:
		if s.add("%s struct", at); types.Comparable(t) {
			s.add("%s is comparable", at)
		}
		for i := range under.NumFields() {
			if field := under.Field(i); field.Exported() {
				name, _, _ := strings.Cut(reflect.StructTag(under.Tag(i)).Get("json"), ",")
				s.add("%s.%s field %s %s", at, field.Name(), spell(field.Type()), name)
			}
		}
	case *types.Interface:
		// One line has all of the names, since a new method breaks whoever implements the interface.
		var names []string
		for method := range under.Methods() {
			names = append(names, method.Name())
		}
		s.add("%s interface %v", at, names)
	default:
		s.add("%s type %s", at, spell(under))
	}
	for kind, receiver := range map[string]types.Type{"method": t, "pointer method": types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if onValue := types.NewMethodSet(t).Lookup(nil, method.Obj().Name()) != nil; method.Obj().Exported() && onValue == (kind == "method") {
				s.add("%s.%s %s %s", at, method.Obj().Name(), kind, spell(method.Type()))
			}
		}
	}
}

// spell writes a type without the names of its parameters, which no caller depends on.
func spell(t types.Type) string {
	signature, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, (*types.Package).Name)
	}
	list := func(tuple *types.Tuple) (items []string) {
		for v := range tuple.Variables() {
			items = append(items, spell(v.Type()))
		}
		return items
	}
	params := list(signature.Params())
	if last := len(params) - 1; signature.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	return "func" + spellParameters(signature.TypeParams()) + "(" + strings.Join(params, ", ") + ") (" + strings.Join(list(signature.Results()), ", ") + ")"
}

func spellParameters(params *types.TypeParamList) (text string) {
	for param := range params.TypeParams() {
		text += "[" + spell(param) + " " + spell(param.Constraint()) + "]"
	}
	return text
}

// addFleetRoute lists the JSON of a route of the fleet's server. The Go names behind it are no API.
func (s surface) addFleetRoute(t *testing.T, object types.Object) {
	route, ok := object.Type().(*types.Named)
	if !ok || route.Obj().Name() != "Route" || route.TypeArgs().Len() != 2 {
		return
	}
	at := "route fleet "
	if path, ok := object.(*types.Const); ok {
		at += "POST " + strings.Trim(path.Val().ExactString(), `"`)
	} else if match := regexp.MustCompile(`\b` + object.Name() + ` += Route\[.*\{"(\w+)", "(.+)", (\w+)\}`).FindStringSubmatch(fileAt(t, checkout, fleetAPI, "routes.go")); match != nil {
		at += match[1] + " " + match[2]
		s.add("%s is for %s", at, match[3])
	} else {
		t.Fatalf("cannot find the path of the fleet's route %s", object.Name())
	}
	s.add("%s", at)
	s.addJSON(at+" body", route.TypeArgs().At(0), nil)
	s.addJSON(at+" answer", route.TypeArgs().At(1), nil)
}

func (s surface) addJSON(at string, t types.Type, within []types.Type) {
	if slices.Contains(within, t) {
		return
	}
	if methods := types.NewMethodSet(t); methods.Lookup(nil, "MarshalText") != nil || methods.Lookup(nil, "MarshalJSON") != nil {
		s.add("%s", at)
		return
	}
	switch within = append(slices.Clip(within), t); under := t.Underlying().(type) {
	case *types.Struct:
		for i := range under.NumFields() {
			field := under.Field(i)
			if name, _, _ := strings.Cut(reflect.StructTag(under.Tag(i)).Get("json"), ","); name == "" && field.Embedded() {
				s.addJSON(at, field.Type(), within)
			} else if name != "" && name != "-" {
				s.addJSON(at+"."+name, field.Type(), within)
			}
		}
	case *types.Pointer:
		s.addJSON(at, under.Elem(), within)
	case *types.Slice:
		s.addJSON(at+"[]", under.Elem(), within)
	case *types.Map:
		s.addJSON(at+".*", under.Elem(), within)
	default:
		s.add("%s: %s", at, spell(under))
	}
}
