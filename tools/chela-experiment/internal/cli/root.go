// Package cli is the `chela experiment` command. It only parses arguments and prints results, and what
// an agent wrote cannot steer the terminal.
package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lab"
	"github.com/chela/chela/tools/chela-experiment/internal/matrix"
	"github.com/chela/chela/tools/chela-experiment/internal/run"
	"github.com/chela/chela/tools/internal/subcommand"
)

// app is what every command shares.
type app struct {
	lab            lab.Lab
	dir            string
	json           bool
	stdout, stderr io.Writer
}

// errSaid fails a command that has printed all there is to say.
var errSaid error = subcommand.ExitCode(1)

// Main runs a command line and returns its exit status.
func Main(args []string) int {
	ctx, stop := subcommand.SignalContext()
	defer stop()
	a := &app{stdout: os.Stdout, stderr: os.Stderr}
	return subcommand.Run(ctx, a.rootCommand(), args, conversation.Printable)
}

func (a *app) rootCommand() *cobra.Command {
	root := subcommand.NewRoot("experiment", "Put several agents in a Matrix room, and judge the outcome", &a.json)
	root.Example = "  chela experiment matrix start\n  chela experiment create trial planner worker\n  chela experiment run trial\n" +
		"  chela experiment watch trial\n  chela experiment review trial"
	root.PersistentPreRunE = func(*cobra.Command, []string) error { return a.locate() }
	root.PersistentFlags().StringVar(&a.dir, "dir", "experiments", "the folder of experiments")
	root.AddCommand(
		a.matrixCommand(), a.createCommand(), a.listCommand(), a.runCommand(false), a.runCommand(true), a.stopCommand(), a.statusCommand(),
		a.logsCommand(), a.messagesCommand(), a.watchCommand(), a.reviewCommand(), a.serverCommand(),
		&cobra.Command{Use: run.SuperviseCommand, Hidden: true, Args: takes(0, 0), RunE: func(cmd *cobra.Command, _ []string) error {
			return run.Supervise(cmd.Context(), cmd.InOrStdin())
		}},
		&cobra.Command{Use: run.ReapCommand + " FOLDER", Hidden: true, Args: takes(1, 1), RunE: func(cmd *cobra.Command, args []string) error {
			return run.Reap(cmd.Context(), experiment.Run{ID: filepath.Base(args[0]), Dir: args[0]})
		}},
	)
	return root
}

// takes answers a wrong number of arguments with the command's usage.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// locate finds the folders and programs, as paths that hold in any working folder.
func (a *app) locate() error {
	root, err := filepath.Abs(a.dir)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	chela, err := exec.LookPath(cmp.Or(os.Getenv("CHELA_BIN"), filepath.Join(filepath.Dir(self), "chela")))
	if err != nil {
		return fmt.Errorf("cannot find the chela program: %w; run this as `chela experiment`", err)
	}
	state := cmp.Or(os.Getenv("CHELA_STATE_DIR"), "~/.chela")
	if rest, ok := strings.CutPrefix(state+"/", "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return fmt.Errorf("cannot find the state folder: %w; set CHELA_STATE_DIR", err)
		}
		state = filepath.Join(home, rest)
	}
	state, err = filepath.Abs(state)
	chela, err2 := filepath.Abs(chela)
	a.lab.Root = experiment.Root(root)
	a.lab.Runner.Chela, a.lab.Runner.Self, a.lab.Runner.Managed = chela, self, matrix.Managed(filepath.Join(state, "homeserver"))
	return cmp.Or(err, err2)
}

func (a *app) addHomeserverFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.lab.Runner.Homeserver, "homeserver", "", "use the Matrix server at this `URL` in place of the managed one")
}

func addRunFlag(cmd *cobra.Command, id *string) {
	cmd.Flags().StringVar(id, "run", "", "an earlier run's `ID`, which is its folder's name")
}

// show prints a result as JSON if that was asked for, and otherwise as text. It passes an error on.
func show[T any](a *app, text func(T)) func(T, error) error {
	return func(result T, err error) error {
		if err != nil {
			return err
		}
		if !a.json {
			text(result)
			return nil
		}
		return subcommand.PrintJSON(a.stdout, result)
	}
}

func (a *app) printf(format string, args ...any) {
	fmt.Fprint(a.stdout, conversation.Printable(fmt.Sprintf(format, args...)))
}

func (a *app) printTable(rows [][]string) {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = conversation.OneLine(cell, 400)
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // to a Builder
	for line := range strings.Lines(table.String()) {
		fmt.Fprintln(a.stdout, strings.TrimRight(line, " \n"))
	}
}

// near returns a path from the working folder, if it is inside that.
func near(path string) string {
	if here, err := os.Getwd(); err == nil {
		return strings.TrimPrefix(path, here+"/")
	}
	return path
}

// command spells out a command on this folder of experiments, for the user to type next.
func (a *app) command(words ...string) string {
	if a.dir != "experiments" {
		words = append(words, "--dir", fmt.Sprintf("%q", a.dir))
	}
	return "chela experiment " + strings.Join(words, " ")
}
