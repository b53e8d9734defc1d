// Package tool turns Go functions into tools that a model may call. A call reaches the function
// only after it has passed the gate, with arguments that fit the tool's schema.
package tool

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/internal/core"
	"github.com/chela/chela/sdk/internal/wire"
	"github.com/chela/chela/sdk/manifest"
	"github.com/chela/chela/sdk/plainjson"
)

// Call says who is calling a tool.
type Call struct {
	ID  string
	Run sdk.Run
	// Files is nil unless the plugin has the Workspace permission.
	Files *FileScope
	// FromCode means that the result goes to a model's code, which can use JSON better than prose.
	FromCode bool
}

// FileScope is the part of the file system that one call may touch.
type FileScope struct {
	// Dir is the folder against which relative paths resolve, as the agent sees it.
	Dir string
	// Mounts are the agent's own folders.
	Mounts []Mount
	// Confined means that only the mounts may be reached, even through links.
	Confined bool
	// Protected lists host files and folders that are never reachable. A mount that lies strictly
	// inside a protected folder is exempt from that entry alone.
	Protected []string
	// Worker is the cloud worker that Dir is on. With one, the scope is Confined and has no Mounts,
	// so nothing on the host may be touched. hostcall.OpenWorker reaches its files.
	Worker string
}

// Mount is a host folder, and the path at which the agent sees it.
type Mount struct {
	HostPath string
	Path     string
	Writable bool
}

// Option adjusts a tool.
type Option func(*manifest.Tool)

// OwnerOnly hides the tool from senders who are not owners, whatever the config says.
func OwnerOnly() Option { return func(t *manifest.Tool) { t.OwnerOnly = true } }

// Timeout replaces the default limit of two minutes on a call.
func Timeout(d time.Duration) Option {
	return func(t *manifest.Tool) { t.TimeoutMs = d.Milliseconds() }
}

// Needs offers the tool only while a key of the plugin's config, such as "search.apiKey", is set.
func Needs(key manifest.Setting) Option { return func(t *manifest.Tool) { t.Needs = key } }

// DirectOnly keeps the tool in the prompt, and out of Tool Search and Code Mode.
func DirectOnly() Option { return func(t *manifest.Tool) { t.DirectOnly = true } }

// Sequential makes a call from a cell of code wait for the cell's other calls, and those for it.
func Sequential() Option { return func(t *manifest.Tool) { t.Sequential = true } }

// WhileExists keeps the plugin's tools and prompt hooks out of every turn until there is a file or
// folder at one of the paths that a key of its config lists.
func WhileExists(key manifest.Setting) sdk.Capability {
	return core.Provide(func(b *core.Builder) error {
		b.Manifest.WhileExists = key
		return nil
	})
}

// Schema replaces the derived JSON Schema, for rules that a Go type cannot state.
func Schema(schema string) Option { return func(t *manifest.Tool) { t.Schema = []byte(schema) } }

// New makes a tool from a function.
//
// The schema is derived from the struct Args. A field takes its name from its json tag and its
// description from its jsonschema tag, and is required unless it is omitempty or omitzero.
//
// A Result that is a string or an [sdk.ToolResult] reaches the model as it is, and any other as
// JSON. An error reaches the model as a failed call, so it should say what to do instead.
func New[Args, Result any](name, description string, run func(context.Context, *Call, Args) (Result, error), options ...Option) sdk.Capability {
	return core.Provide(func(b *core.Builder) (err error) {
		spec := manifest.Tool{Name: name, Description: description}
		for _, option := range options {
			option(&spec)
		}
		derived := spec.Schema == nil
		if derived {
			if spec.Schema, err = core.Schema(reflect.TypeFor[Args]()); err != nil {
				return fmt.Errorf("tool %q: %w", name, err)
			}
		}
		b.Manifest.Tools = append(b.Manifest.Tools, spec)

		s := core.Service[service](b, &pluginv1.ToolService_ServiceDesc)
		if s.tools == nil {
			s.tools = map[string]handler{}
		}
		s.tools[name] = func(ctx context.Context, call *Call, data []byte) (sdk.ToolResult, error) {
			var args Args
			err := json.Unmarshal(data, &args)
			if err == nil && !derived {
				err = checkSpelling(data, reflect.TypeFor[Args]())
			}
			if err != nil {
				return sdk.ToolResult{}, fmt.Errorf("invalid arguments: %w", err)
			}
			result, err := run(ctx, call, args)
			if err != nil {
				return sdk.ToolResult{}, err
			}
			return asResult(result)
		}
		return nil
	})
}

func asResult(value any) (sdk.ToolResult, error) {
	switch value := value.(type) {
	case string:
		return sdk.ToolResult{Text: value}, nil
	case sdk.ToolResult:
		return value, nil
	}
	text, err := plainjson.Marshal(value)
	return sdk.ToolResult{Text: string(text), IsJSON: true}, err
}

type handler func(context.Context, *Call, []byte) (sdk.ToolResult, error)

type service struct {
	pluginv1.UnimplementedToolServiceServer
	tools map[string]handler
	// set is nil unless the plugin discovers tools.
	set *Set
}

func (s *service) CallTool(ctx context.Context, req *pluginv1.CallToolRequest) (*pluginv1.CallToolResponse, error) {
	run, ok := s.tools[req.GetName()]
	if !ok && s.set != nil {
		run = s.set.handler(req.GetName())
	} else if !ok {
		return nil, status.Errorf(codes.NotFound, "no tool named %q", req.GetName())
	}
	call := &Call{ID: req.GetCallId(), Run: wire.Run(req.GetRun()), FromCode: req.GetFromCode()}
	if files := req.GetFiles(); files != nil {
		call.Files = &FileScope{
			Dir: files.GetDir(), Confined: files.GetConfined(), Protected: files.GetProtected(), Worker: files.GetWorker(),
			Mounts: wire.Map(files.GetMounts(), func(m *pluginv1.Mount) Mount {
				return Mount{HostPath: m.GetHostPath(), Path: m.GetPath(), Writable: m.GetWritable()}
			}),
		}
	}
	result, err := run(ctx, call, req.GetArgumentsJson())
	if err != nil {
		result = sdk.ToolResult{Text: err.Error(), IsError: true}
	}
	return &pluginv1.CallToolResponse{Result: wire.ToolResultMessage(result)}, nil
}
