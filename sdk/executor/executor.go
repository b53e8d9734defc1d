// Package executor provides a place where commands run: the host, a sandbox, or cloud workers.
//
// An executor is one function that runs a frozen [Plan]. It decides nothing, since the plan has
// passed the gate. This package makes a job of each call, and sees to the rest: who owns it, its
// time limit, its output and input, moving it to the background, and the limits on all of these.
package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/internal/core"
	"github.com/chela/chela/sdk/manifest"
)

// RunFunc runs a plan, and returns its exit status as a shell would. The error is for a plan that
// could not be run, and is shown to the model.
//
// When the context ends, it must end every process that it started and return the context's
// error. It must also see to it that they end if the plugin's own process is killed.
type RunFunc func(context.Context, *Plan, Console) (exitCode int, err error)

// Console is a job's standard streams.
type Console struct {
	// Input is a pipe, or nil if the job's input is empty.
	Input *os.File
	// Output takes standard output and error. It is safe for concurrent use and never blocks.
	Output io.Writer
	// Terminal asks for the commands to run on a pseudo-terminal.
	Terminal bool
}

// ErrDrift belongs in a RunFunc's error when a file is no longer what the plan says it is.
var ErrDrift = errors.New("changed after the command was checked")

// New provides an executor that runs commands with no sandbox. Its plans have no Sandbox.
func New(name string, run RunFunc) sdk.Capability {
	return provide(manifest.Executor{Name: name}, backend{run: run})
}

// NewSandbox provides a sandbox backend. Its plans always have a Sandbox.
func NewSandbox(name string, run RunFunc) sdk.Capability {
	return provide(manifest.Executor{Name: name, Sandbox: true}, backend{run: run, sandbox: true})
}

func provide(spec manifest.Executor, runs backend) sdk.Capability {
	return core.Provide(func(b *core.Builder) error {
		s := core.Service[service](b, &pluginv1.ExecutorService_ServiceDesc)
		if _, taken := s.executors[spec.Name]; taken {
			return fmt.Errorf("executor %q is listed twice", spec.Name)
		}
		if s.executors == nil {
			s.executors = map[string]backend{}
		}
		s.executors[spec.Name] = runs
		b.Manifest.Executors = append(b.Manifest.Executors, spec)
		return nil
	})
}
