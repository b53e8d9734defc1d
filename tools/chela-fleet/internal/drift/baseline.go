// Package drift owns the baseline, which declares how gateways should be set up, and compares their
// reports with it. What a baseline leaves out is not compared.
package drift

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/plainjson"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

// MaxBytes caps a document.
const MaxBytes = 1 << 20

// Document is the baselines of a fleet. A gateway is held to the first whose labels it has.
type Document struct {
	Baselines []Baseline `yaml:"baselines"`
}

// Baseline is how some gateways should be set up.
type Baseline struct {
	Name    string            `yaml:"name"`
	Labels  map[string]string `yaml:"labels,omitempty"`
	Version string            `yaml:"version,omitempty"`
	// Plugins are all that may be enabled, and each must be.
	Plugins map[string]Plugin `yaml:"plugins"`
	// Findings are the ids of the audit's warnings and critical findings that are accepted.
	Findings []string `yaml:"findings"`
	// Settings are values by their keys in the config. Null is a key that must not be set.
	Settings map[string]any `yaml:"settings,omitempty"`
	// OnlyTheseSettings makes a difference of any other that a gateway reports.
	OnlyTheseSettings bool `yaml:"onlyTheseSettings,omitempty"`

	// settings has the values in their canonical form.
	settings map[string]string
}

// Plugin is what must be true of a plugin besides that it is enabled.
type Plugin struct {
	Version string `yaml:"version,omitempty"`
	Digest  string `yaml:"digest,omitempty"`
	Bundled bool   `yaml:"bundled,omitempty"`
}

var unknownField = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`field (\S+) not found in type drift\.(\w+)`) })

// Parse reads a document in YAML or JSON.
func Parse(source string) (*Document, error) {
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("the baseline is larger than the limit of %d MiB", MaxBytes>>20)
	}
	var d Document
	decoder := yaml.NewDecoder(strings.NewReader(source))
	decoder.KnownFields(true)
	if err := decoder.Decode(&d); err != nil && !errors.Is(err, io.EOF) {
		text := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  ")
		return nil, errors.New(unknownField().ReplaceAllString(text, "a $2 has no key $1; `chela fleet baseline apply --help` shows the form"))
	}
	if err := decoder.Decode(&yaml.Node{}); !errors.Is(err, io.EOF) {
		return nil, errors.New(`the baseline has a second document after "---"; put all of them in one list`)
	}
	if d.Baselines == nil {
		return nil, errors.New("the document needs a list of baselines; `chela fleet baseline capture GATEWAY` drafts one, and \"baselines: []\" declares none")
	}
	for i := range d.Baselines {
		if err := d.Baselines[i].prepare(d.Baselines[:i]); err != nil {
			return nil, fmt.Errorf("baseline %d: %w", i+1, err)
		}
	}
	return &d, nil
}

func (b *Baseline) prepare(earlier []Baseline) error {
	if err := cmp.Or(api.CheckName("its name", b.Name), api.CheckLabels(b.Labels)); err != nil {
		return err
	}
	for _, other := range earlier {
		if other.Name == b.Name {
			return fmt.Errorf("an earlier one is named %s too", b.Name)
		} else if api.HasLabels(b.Labels, other.Labels) {
			return fmt.Errorf("%s would never apply, since %s comes first and takes all of its gateways; put it before that", b.Name, other.Name)
		}
	}
	b.settings = map[string]string{}
	for key, value := range b.Settings {
		text, err := json.Marshal(value)
		if err != nil {
			return fmt.Errorf("the setting %s is not a JSON value; put its keys in quotes", key)
		}
		b.settings[key] = canonical(string(text))
	}
	return nil
}

// canonical spells equal JSON values alike, and null as nothing.
func canonical(text string) string {
	var value any
	if json.Unmarshal([]byte(text), &value) != nil {
		return text
	} else if value == nil {
		return ""
	}
	var out strings.Builder
	_ = plainjson.NewEncoder(&out).Encode(value) // It came from JSON.
	return strings.TrimSpace(out.String())
}

// Capture drafts a document that holds every gateway to what one has reported.
func Capture(report *wire.Report) (string, error) {
	b := Baseline{
		Name: "default", Version: report.Version,
		Plugins: map[string]Plugin{}, Findings: []string{}, Settings: map[string]any{}, OnlyTheseSettings: true,
	}
	for _, p := range report.Plugins {
		// A bundled plugin changes only with Chela, so its version would only repeat that difference.
		if b.Plugins[p.ID] = (Plugin{Version: p.Version, Digest: p.Digest}); p.Origin == bundled {
			b.Plugins[p.ID] = Plugin{Bundled: true}
		}
	}
	for _, f := range report.Findings {
		if serious(f) && !slices.Contains(b.Findings, f.CheckID) {
			b.Findings = append(b.Findings, f.CheckID)
		}
	}
	for key, text := range report.Settings {
		var value any
		if json.Unmarshal([]byte(text), &value) != nil {
			return "", fmt.Errorf("its report of the setting %.80q is not JSON", key)
		}
		b.Settings[key] = value
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(Document{[]Baseline{b}}), encoder.Close())
	return out.String(), err
}
