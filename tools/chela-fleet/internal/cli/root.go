// Package cli is the `chela fleet` command. It only parses arguments and prints results: the work
// is done by the other packages, or by a running server.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/internal/subcommand"
)

// app is what every command shares.
type app struct {
	// json is the --json flag.
	json   bool
	stdin  io.Reader
	stdout io.Writer
	stderr io.Writer
}

// commands holds the constructor of each top-level command.
var commands []func(*app) *cobra.Command

func register(newCommand func(*app) *cobra.Command) { commands = append(commands, newCommand) }

// Main runs a command line and returns its exit status.
func Main(args []string) int {
	ctx, stop := subcommand.SignalContext()
	defer stop()
	return (&app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}).run(ctx, args)
}

func (a *app) run(ctx context.Context, args []string) int {
	return subcommand.Run(ctx, a.newRootCommand(), args, visibleLines)
}

func (a *app) newRootCommand() *cobra.Command {
	root := subcommand.NewRoot("fleet", "Policy, an independent ledger and grant review for many gateways", &a.json)
	root.Long = root.Short + ".\n\n" +
		"Start with `chela fleet serve`. Then `chela fleet invite` prints the command that a gateway runs to join."
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	for _, newCommand := range commands {
		root.AddCommand(newCommand(a))
	}
	explainMisuse(root)
	return root
}

// explainMisuse adds the right form to an error about arguments. It also makes a mistyped verb an
// error: below the root, cobra answers one with help, and succeeds.
func explainMisuse(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		explainMisuse(cmd)
		if cmd.HasSubCommands() && !cmd.Runnable() {
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
		if accepts := cmd.Args; accepts != nil {
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if err := accepts(cmd, args); err != nil {
					return fmt.Errorf("%w\nUsage: %s; see `%s --help`", err, cmd.UseLine(), cmd.CommandPath())
				}
				return nil
			}
		}
	}
}

func (a *app) printJSON(value any) error { return subcommand.PrintJSON(a.stdout, value) }

// printTable aligns rows under a header. A cell may hold a stranger's text.
func (a *app) printTable(header []string, rows [][]string) error {
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(header, "\t"))
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = visible(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

// visible spells out the characters that a terminal would obey or hide.
func visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, `\u{%X}`, r)
		}
	}
	return out.String()
}

// visibleLines is visible for a text that keeps its line breaks.
func visibleLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = visible(line)
	}
	return strings.Join(lines, "\n")
}
