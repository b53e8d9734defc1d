// Package cli is the chela command. It only parses arguments and prints results: the work is done
// by the other packages, or by a running gateway.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/sdk/plainjson"
)

// app is what every command shares.
type app struct {
	paths   config.Paths
	bundled []registry.Bundled
	// json is the --json flag.
	json   bool
	stdin  io.Reader
	stdout io.Writer
	stderr io.Writer
	client clientFlags
}

// commands holds the constructor of each top-level command.
var commands []func(*app) *cobra.Command

func register(newCommand func(*app) *cobra.Command) { commands = append(commands, newCommand) }

// exitCode ends the program with a status, after the command has printed what there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// Main runs a command line and returns its exit status.
func Main(args []string, bundled []registry.Bundled) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	a := &app{bundled: bundled, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	return a.run(ctx, args)
}

// run resolves the paths from the environment, unless they are already set.
func (a *app) run(ctx context.Context, args []string) int {
	var err error
	if a.paths == (config.Paths{}) {
		a.paths, err = config.ResolvePaths()
	}
	if err == nil {
		root := a.newRootCommand()
		root.SetArgs(args)
		err = root.ExecuteContext(ctx)
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if err != nil {
		fmt.Fprintln(a.stderr, "chela:", err)
		return 1
	}
	return 0
}

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "chela",
		Short: "A personal-assistant gateway that does only what you allowed",
		Long: "Chela connects chat channels to models, and runs their tools through one gate.\n\n" +
			"Its config and state are in CHELA_STATE_DIR (default ~/.chela). Start with `chela chat`.",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON")
	for _, newCommand := range commands {
		root.AddCommand(newCommand(a))
	}
	explainMisuse(root)
	a.completeFlags(root)
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// config loads the config for a command that needs no secrets, and takes a missing file as empty.
func (a *app) config(ctx context.Context) (*config.Snapshot, error) {
	return config.Load(ctx, a.paths, config.Options{NoExec: true, MissingOK: true})
}

// withStore opens the database for the length of use. A gateway may be running on it too.
func (a *app) withStore(ctx context.Context, use func(*store.Store) error) error {
	db, err := store.Open(ctx, a.paths.State)
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

func (a *app) printJSON(value any) error {
	encoder := plainjson.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printTable aligns rows under a header. A cell may hold a stranger's text.
func (a *app) printTable(header []string, rows [][]string) error {
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(header, "\t"))
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = redact.Visible(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}
