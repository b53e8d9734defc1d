// Package sdk is what a Chela plugin is written against. A plugin is a program whose main calls
// [Serve] with a [Plugin], which lists what it provides. Each kind of capability has a package:
//
//	sdk/tool      functions that a model may call
//	sdk/hook      rules that judge tool calls, and observers of the gateway's events
//	sdk/channel   chat services
//	sdk/model     model APIs
//	sdk/decision  Decision models, which answer typed questions
//	sdk/harness   agent runtimes, in place of the built-in loop
//	sdk/executor  places where commands run
//	sdk/worker    providers of cloud workers
//	sdk/method    methods of the operator API
//	sdk/view      pages and panels in the Control UI
//
// Package hostcall lists what a plugin can ask of the gateway, package plugintest runs a plugin in
// a test, and package client calls a gateway's operator API.
//
// The SDK handles the handshake, recovers from panics in calls, and ends the process when the
// gateway goes away. Calls arrive concurrently, and each must return when its context ends.
package sdk

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/chela/chela/sdk/internal/core"
	"github.com/chela/chela/sdk/manifest"
)

// Plugin defines a plugin. Only ID and Version are required.
type Plugin struct {
	// ID names the plugin in the config: lower-case letters, digits and hyphens.
	ID          string
	Version     string
	Description string
	// Config points to a struct that is filled from plugins.entries.<id>.config before Init.
	// Its schema is derived as for a tool's arguments, and the values that it already holds are
	// the defaults of its omitempty fields. When the settings change, the gateway starts a new process.
	Config any
	// Permissions is shown to the operator at install, and enforced from then on.
	Permissions Permissions
	Provides    []Capability
	// Init runs once, before any call. Its context ends when it returns.
	Init func(context.Context) error
	// Background runs after Init until its context ends, and keeps the process from being stopped
	// when idle. If it fails, the process exits and the gateway starts it again.
	Background func(context.Context) error
	// Close runs before the process is stopped, if Init succeeded, and has about two seconds.
	Close func(context.Context) error
}

// Capability is one thing that a plugin provides. The capability packages make them.
type Capability = core.Capability

// Permissions is everything that a plugin may reach beyond its own package and data folder.
type Permissions = manifest.Permissions

// Manifest derives the plugin's manifest, without running any of its functions.
func (p Plugin) Manifest() (*manifest.Manifest, error) {
	built, err := core.Build(core.Definition(p))
	if err != nil {
		return nil, err
	}
	return built.Manifest, nil
}

// Serve runs the plugin and never returns. Started by hand, the program takes one command:
//
//	manifest [FILE]   print the manifest, or write it to FILE
func Serve(p Plugin) {
	var err error
	switch args := os.Args[1:]; {
	case core.Launched():
		err = core.ServeProcess(core.Definition(p))
	case len(args) > 0 && len(args) <= 2 && args[0] == "manifest":
		err = p.writeManifest(args[1:])
	default:
		err = errors.New("this is a Chela plugin, which the gateway starts.\n" +
			"Try it with `chela plugins dev .`, or pass `manifest` to print what it provides")
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", p.ID, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (p Plugin) writeManifest(file []string) error {
	m, err := p.Manifest()
	if err != nil {
		return err
	}
	data, err := m.Encode()
	if err != nil {
		return err
	}
	if len(file) > 0 {
		return os.WriteFile(file[0], data, 0o644)
	}
	_, err = os.Stdout.Write(data)
	return err
}

// ConfigErrorf formats an error that only a change of settings can cure. When Init, or opening a
// channel's account, returns one, the gateway reports it and waits for the config to change.
func ConfigErrorf(format string, args ...any) error {
	return core.ConfigError{Err: fmt.Errorf(format, args...)}
}
