// Package cli is the `chela fleet` command. It only parses arguments and prints results: the work
// is done by the other packages, or by a running server.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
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

// exitCode ends the program with a status, after the command has printed what there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// Main runs a command line and returns its exit status.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	return (&app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}).run(ctx, args)
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.newRootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if err != nil {
		fmt.Fprintln(a.stderr, "chela fleet:", visibleLines(err.Error()))
		return 1
	}
	return 0
}

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:         "chela-fleet",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "chela fleet"},
		Short:       "Policy, an independent ledger and grant review for many gateways",
		Long: "Policy, an independent ledger and grant review for many gateways.\n\n" +
			"Start with `chela fleet serve`. Then `chela fleet invite` prints the command that a gateway runs to join.",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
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

func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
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
