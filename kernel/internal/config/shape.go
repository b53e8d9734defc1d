package config

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/chela/chela/kernel/internal/config/json5"
)

// document is the whole file, before agents and accounts inherit their settings.
type document struct {
	Sections
	Agents   agentsSection             `json:"agents"`
	Channels map[string]channelSection `json:"channels"`
	Env      envSection                `json:"env"`
	Secrets  secretsSection            `json:"secrets"`

	AccessGroups map[string]accessGroup `json:"accessGroups"`
}

type agentsSection struct {
	Defaults agentDefaults    `json:"defaults"`
	Entries  map[string]Agent `json:"entries"`
}

type agentDefaults struct {
	AgentSettings
	MaxConcurrent int `json:"maxConcurrent" min:"1"`
}

type channelSection struct {
	Account
	Accounts map[string]Account `json:"accounts"`
}

type envSection struct {
	Vars map[string]string `json:"vars" cfg:"loose"`
}

// shape is what the struct tags say about one key.
type shape struct {
	kind json5.Kind
	// name is the Go type of an object with fixed keys.
	name string
	// fields are an object's fixed keys. elem is the shape of a list's items or a map's values.
	fields []field
	elem   *shape
	// raw is the index of the field that receives a whole object for a plugin, if there is one.
	raw []int
	// opaque marks an object that is only handed to a plugin.
	opaque bool

	enum                []string
	min, max            string
	whole               bool
	secret, loose, path bool
}

type field struct {
	*shape
	key, old        string
	index           []int
	preset          *node
	required, short bool
}

var documentShape = sync.OnceValue(func() *shape { return shapeOf(reflect.TypeFor[document](), "", map[reflect.Type]*shape{}) })

// at returns the shape of a key below this one, or nil when the key is not known.
func (s *shape) at(path ...string) *shape {
	for _, key := range path {
		if s == nil {
			break
		}
		if f := s.field(key); f != nil {
			s = f.shape
		} else {
			s = s.elem
		}
	}
	return s
}

func (s *shape) field(key string) *field {
	for i := range s.fields {
		if s.fields[i].key == key {
			return &s.fields[i]
		}
	}
	return nil
}

// shorthand returns the field that a bare value of a kind stands for, if any.
func (s *shape) shorthand(kind json5.Kind) *field {
	for i, f := range s.fields {
		if f.short && (f.kind == kind || f.loose && kind == json5.Bool) {
			return &s.fields[i]
		}
	}
	return nil
}

func shapeOf(t reflect.Type, tag reflect.StructTag, structs map[reflect.Type]*shape) *shape {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[json.RawMessage]():
		return &shape{kind: json5.Object, opaque: true}
	case kind == reflect.Pointer:
		return shapeOf(t.Elem(), tag, structs)
	case kind == reflect.Slice:
		return &shape{kind: json5.Array, elem: shapeOf(t.Elem(), tag, structs)}
	case kind == reflect.Map:
		return &shape{kind: json5.Object, elem: shapeOf(t.Elem(), tag, structs)}
	case kind == reflect.Struct:
		if structs[t] == nil {
			structs[t] = &shape{kind: json5.Object, name: t.Name()}
			structs[t].addFields(t, nil, structs)
		}
		return structs[t]
	case kind == reflect.Bool:
		return &shape{kind: json5.Bool}
	case kind == reflect.String:
		return &shape{
			kind: json5.String, enum: strings.Fields(tag.Get("enum")),
			secret: hasFlag(tag, "secret"), loose: hasFlag(tag, "loose"), path: hasFlag(tag, "path"),
		}
	default:
		return &shape{kind: json5.Number, whole: kind != reflect.Float64, min: tag.Get("min"), max: tag.Get("max")}
	}
}

func hasFlag(tag reflect.StructTag, flag string) bool { return strings.Contains(tag.Get("cfg"), flag) }

func (s *shape) addFields(t reflect.Type, prefix []int, structs map[reflect.Type]*shape) {
	for i := range t.NumField() {
		sf := t.Field(i)
		switch key, index := sf.Tag.Get("json"), append(slices.Clip(prefix), i); {
		case sf.Anonymous:
			s.addFields(sf.Type, index, structs)
		case key == "-" && sf.Type == reflect.TypeFor[json.RawMessage]():
			s.raw = index
		case key != "-" && key != "":
			f := field{
				shape: shapeOf(sf.Type, sf.Tag, structs), key: key, old: sf.Tag.Get("old"), index: index,
				required: hasFlag(sf.Tag, "required"), short: hasFlag(sf.Tag, "short"),
			}
			if text := sf.Tag.Get("default"); text != "" {
				f.preset = presetOf(f.kind, text)
			}
			s.fields = append(s.fields, f)
		}
	}
}

func presetOf(kind json5.Kind, text string) *node {
	n := &node{kind: kind, text: text}
	if kind == json5.Array || kind == json5.Object {
		value, err := json5.Parse([]byte(text))
		if err != nil {
			panic("config: malformed default tag " + text)
		}
		for i, m := range value.Members {
			if kind == json5.Array {
				m.Key = strconv.Itoa(i)
			}
			n.set(m.Key, presetOf(m.Value.Kind, m.Value.Text))
		}
	}
	return n
}

// decode stores a checked node, or the defaults when it is nil, in the value that out points to.
func (l *loader) decode(n *node, s *shape, out any) { l.decodeValue(n, s, reflect.ValueOf(out).Elem()) }

func (l *loader) decodeValue(n *node, s *shape, v reflect.Value) {
	if n != nil && n.ignored {
		n = nil
	}
	if n == nil && v.Kind() != reflect.Struct {
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, f := range s.fields {
			child := n.get(f.key)
			if child == nil || child.ignored {
				child = f.preset
			}
			l.decodeValue(child, f.shape, v.FieldByIndex(f.index))
		}
		if s.raw != nil && n != nil {
			v.FieldByIndex(s.raw).SetBytes(n.json())
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		l.decodeValue(n, s, v.Elem())
	case reflect.Slice:
		if s.opaque {
			v.SetBytes(n.json())
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), n.size(), n.size()))
		for i, key := range n.keys {
			l.decodeValue(n.children[key], s.elem, v.Index(i))
		}
	case reflect.Map:
		v.Set(reflect.MakeMapWithSize(v.Type(), n.size()))
		for key, child := range n.all() {
			if item := reflect.New(v.Type().Elem()).Elem(); !child.ignored {
				l.decodeValue(child, s.elem, item)
				v.SetMapIndex(reflect.ValueOf(key), item)
			}
		}
	case reflect.Bool:
		v.SetBool(n.text == "true")
	case reflect.String:
		if v.SetString(n.text); s.path && n.text != "" {
			v.SetString(l.paths.Abs(n.text))
		}
	default:
		number, _ := strconv.ParseFloat(n.text, 64) // check has accepted it
		v.Set(reflect.ValueOf(number).Convert(v.Type()))
	}
}
