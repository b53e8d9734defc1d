// Package subcommand is the frame of a program that runs as `chela NAME`: its signals, its root
// command, and how an error becomes a message and an exit status.
package subcommand

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/chela/chela/sdk/plainjson"
)

// ExitCode ends the program with a status, after the command has printed what there is to say.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// SignalContext ends at the first SIGINT or SIGTERM. A second one ends the process at once.
func SignalContext() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// NewRoot returns the root command of the program chela-NAME, whose --json flag sets asJSON.
func NewRoot(name, short string, asJSON *bool) *cobra.Command {
	root := &cobra.Command{
		Use:               "chela-" + name,
		Short:             short,
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: "chela " + name},
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		SilenceErrors:     true,
		SilenceUsage:      true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.PersistentFlags().BoolVar(asJSON, "json", false, "print JSON")
	return root
}

// Run runs a command line and returns its exit status. An error may quote a stranger, so printable
// makes it safe for a terminal.
func Run(ctx context.Context, root *cobra.Command, args []string, printable func(string) string) int {
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if code, ok := errors.AsType[ExitCode](err); ok {
		return int(code)
	}
	if err != nil {
		fmt.Fprintf(root.ErrOrStderr(), "%s: %s\n", root.DisplayName(), printable(err.Error()))
		return 1
	}
	return 0
}

// PrintJSON prints a result in the form that --json asks for.
func PrintJSON(w io.Writer, value any) error {
	encoder := plainjson.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
