// Package manifest defines chela-plugin.json: what a plugin offers and what it asks for. The
// kernel lists, checks and confines a plugin from this file alone, and refuses a process that
// describes itself differently. A plugin written in Go generates it from its code.
package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/chela/chela/sdk/plainjson"
)

const (
	// FileName is the manifest's name in a plugin's folder.
	FileName = "chela-plugin.json"
	// Executable is the program in a plugin's folder that runs when Command is empty.
	Executable = "plugin"
	// StayUpFile is how a plugin with OnDemand says that it has work waiting.
	StayUpFile = "stay-up"
	// RestoredFile, in a plugin's data folder, holds the RFC 3339 time at which that was put back from a backup.
	RestoredFile = "restored-at"
	// MaxBytes caps the size of a manifest.
	MaxBytes = 4 << 20
)

// Manifest describes one plugin.
type Manifest struct {
	// Protocol is the major version of the wire protocol.
	Protocol    int    `json:"protocol"`
	ID          string `json:"id"`
	Version     string `json:"version"`
	Description string `json:"description,omitempty"`
	// Command starts the plugin, in its own folder. Its first word is a path inside that folder,
	// an absolute path, or a program on PATH.
	Command []string `json:"command,omitempty"`
	// Background keeps the process running while nothing calls it.
	Background bool `json:"background,omitempty"`
	// OnDemand narrows Background to the times when the plugin has work waiting.
	OnDemand *OnDemand `json:"onDemand,omitempty"`
	// WhileExists is a setting that lists paths. While none of them exists, the plugin's tools are
	// not offered and its before_prompt_build hooks are not called, so that it costs no process.
	WhileExists Setting     `json:"whileExists,omitempty"`
	Permissions Permissions `json:"permissions,omitzero"`
	// ConfigSchema is the JSON Schema of plugins.entries.<id>.config.
	ConfigSchema json.RawMessage `json:"configSchema,omitempty"`

	Tools       []Tool             `json:"tools,omitempty"`
	Discovery   *Discovery         `json:"discovery,omitempty"`
	Hooks       []Hook             `json:"hooks,omitempty"`
	Channel     *Channel           `json:"channel,omitempty"`
	Models      []ModelAPI         `json:"models,omitempty"`
	Executors   []Executor         `json:"executors,omitempty"`
	Methods     []Method           `json:"methods,omitempty"`
	Decisions   []DecisionProvider `json:"decisions,omitempty"`
	CodeRuntime *CodeRuntime       `json:"codeRuntime,omitempty"`
	Harnesses   []Harness          `json:"harnesses,omitempty"`
	View        *View              `json:"view,omitempty"`

	WorkerProviders []WorkerProvider `json:"workerProviders,omitempty"`
}

// OnDemand keeps a process up only while its data folder holds StayUpFile, or a setting is set.
type OnDemand struct {
	Unless Setting `json:"unless,omitempty"`
}

// Permissions is everything that a plugin may reach beyond its own package and data folder.
type Permissions struct {
	// Workspace is "read" or "write" to reach the agents' workspaces.
	Workspace string `json:"workspace,omitempty"`
	// Read and Write list files and folders. Each is absolute or starts with "~/".
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	// Connect and Listen list TCP ports.
	Connect []int `json:"connect,omitempty"`
	Listen  []int `json:"listen,omitempty"`
	// ConnectConfigured adds the port of each URL, and each key named port, that the operator wrote in
	// the plugin's own settings: its config, its channel's section, or the providers that use its model API.
	ConnectConfigured bool `json:"connectConfigured,omitempty"`
	// ConnectAny allows every TCP port, for a plugin that goes wherever it is asked to.
	ConnectAny bool `json:"connectAny,omitempty"`
	// Exec allows running the system's programs, under the same confinement.
	Exec bool `json:"exec,omitempty"`
	// Env lists the variables to pass on from the gateway's environment.
	Env []string `json:"env,omitempty"`
	// Tools lists the tools that the plugin may call through the gate.
	Tools []string `json:"tools,omitempty"`
	// Methods lists the methods of the gateway that the plugin may call.
	Methods []string `json:"methods,omitempty"`
}

// Tool is a function that a model may call.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Schema is the JSON Schema of the arguments, which are always an object.
	Schema json.RawMessage `json:"schema"`
	// OwnerOnly hides the tool from senders who are not owners, whatever the config says.
	OwnerOnly bool `json:"ownerOnly,omitempty"`
	// TimeoutMs limits one call. Zero means two minutes.
	TimeoutMs int64 `json:"timeoutMs,omitempty"`
	// Needs is the setting without which the tool is not offered.
	Needs Setting `json:"needs,omitempty"`
	// DirectOnly keeps the tool in the prompt, and out of Tool Search and Code Mode.
	DirectOnly bool `json:"directOnly,omitempty"`
	// Sequential makes a call from a cell of code wait for the cell's other calls, and those for it.
	Sequential bool `json:"sequential,omitempty"`
}

// Channel is a chat service. Its accounts are configured under channels.<ID>.
type Channel struct {
	ID string `json:"id"`
}

// ModelAPI is a wire format that models.providers.<id>.api can name.
type ModelAPI struct {
	API     string   `json:"api"`
	Presets []Preset `json:"presets,omitempty"`
}

// Preset is a well-known provider, usable without an entry in models.providers.
type Preset struct {
	ID      string `json:"id"`
	BaseURL string `json:"baseUrl,omitempty"`
	// KeyEnv is the variable that holds its API key. An installed plugin must also list it in
	// Permissions.Env.
	KeyEnv string `json:"keyEnv,omitempty"`
	// DefaultModel is used when no model is configured and KeyEnv is set.
	DefaultModel string `json:"defaultModel,omitempty"`
}

// Executor is a place where commands run: the host, or a sandbox backend.
type Executor struct {
	Name    string `json:"name"`
	Sandbox bool   `json:"sandbox,omitempty"`
}

// DecisionProvider answers typed questions. An agent's decisionModel names it as "ID/model".
type DecisionProvider struct {
	ID string `json:"id"`
	// Models lists the models that it is known to have. It may take others.
	Models []string `json:"models,omitempty"`
}

// CodeRuntime runs the code that models write in Code Mode. One plugin at a time can serve a language.
type CodeRuntime struct {
	// Language is "javascript".
	Language string `json:"language"`
}

// Harness runs agents' turns in place of the built-in loop. A model's agentRuntime.id names it.
type Harness struct {
	ID string `json:"id"`
	// DefaultFor lists presets whose models it runs unasked, while the config names no agentRuntime
	// for them and leaves the preset's address, API and headers as they are.
	DefaultFor []string `json:"defaultFor,omitempty"`
}

// IsReservedHarness reports whether an agentRuntime.id is "auto", or a name of the built-in loop.
func IsReservedHarness(id string) bool {
	return slices.Contains([]string{"auto", "chela", "openclaw", "pi"}, id)
}

// Parse reads and validates a manifest. It refuses keys that it does not know, since one of them
// could be a restriction.
func Parse(data []byte) (*Manifest, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", FileName, MaxBytes>>20)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	// Another protocol may have other keys, and its version is the more useful complaint.
	var head struct {
		Protocol int `json:"protocol"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("%s is not a JSON manifest: %w", FileName, err)
	}
	if err := checkProtocol(head.Protocol); err != nil {
		return nil, err
	}
	var m Manifest
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&m); err != nil {
		return nil, fmt.Errorf("%s: %w; correct it, or update Chela if the plugin is newer", FileName, err)
	}
	return &m, m.Validate()
}

// Encode returns the manifest as it is written to its file.
func (m *Manifest) Encode() ([]byte, error) {
	var out bytes.Buffer
	encoder := plainjson.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(m)
	return out.Bytes(), err
}

// Diff returns the top-level keys in which two manifests differ, ignoring layout and key order.
func Diff(a, b *Manifest) ([]string, error) {
	left, err := a.generic()
	if err != nil {
		return nil, err
	}
	right, err := b.generic()
	if err != nil {
		return nil, err
	}
	all := maps.Clone(left)
	maps.Copy(all, right)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool {
		return reflect.DeepEqual(left[key], right[key])
	}), nil
}

func (m *Manifest) generic() (map[string]any, error) {
	data, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	var keys map[string]any
	err = json.Unmarshal(data, &keys)
	return keys, err
}
