package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/config"
)

func init() { register(newLabsCommand) }

func newLabsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "labs",
		Short:   "List the experimental features, and turn them on or off",
		Long:    "Experimental features may change. Prefer a stable setting where there is one, and try them on one agent first.",
		Example: "  chela labs\n  chela labs on code-mode",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.listLabs(cmd.Context()) },
	}
	cmd.AddCommand(newLabSwitchCommand(a, "on"), newLabSwitchCommand(a, "off"))
	return cmd
}

func (a *app) listLabs(ctx context.Context) error {
	snap, err := a.config(ctx)
	if err != nil {
		return a.reportConfigError(err)
	}
	type flag struct {
		config.Lab
		Value string `json:"value"`
	}
	var flags []flag
	var rows [][]string
	for _, lab := range config.Labs() {
		flags = append(flags, flag{lab, lab.Value(snap)})
		if !lab.Absent {
			state := strings.NewReplacer("true", "on", "false", "off").Replace(lab.Value(snap))
			rows = append(rows, []string{lab.Name, state, lab.Summary})
		}
	}
	if a.json {
		return a.printJSON(flags)
	}
	return a.printTable([]string{"EXPERIMENT", "STATE", "WHAT IT DOES"}, rows)
}

func newLabSwitchCommand(a *app, state string) *cobra.Command {
	var options config.EditOptions
	var names []string
	for _, lab := range config.Labs() {
		names = append(names, lab.Name)
	}
	cmd := &cobra.Command{
		Use:       state + " NAME",
		Short:     "Turn an experimental feature " + state + ", without a restart",
		Example:   "  chela labs " + state + " tool-search",
		Args:      cobra.ExactArgs(1),
		ValidArgs: names,
		RunE: func(cmd *cobra.Command, args []string) error {
			i := slices.Index(names, args[0])
			if i < 0 {
				return fmt.Errorf("no experiment is named %q; the names are %s", args[0], strings.Join(names, ", "))
			}
			ctx, lab := cmd.Context(), config.Labs()[i]
			err := a.editConfig(ctx, options, func() (*config.EditResult, error) { return lab.Turn(ctx, a.paths, state == "on", options) })
			if err == nil && !options.DryRun && !a.json {
				a.adviseOnLab(ctx, lab, state == "on")
			}
			return err
		},
	}
	addDryRunFlag(cmd, &options)
	return cmd
}

// adviseOnLab says when a switch is not the whole story.
func (a *app) adviseOnLab(ctx context.Context, lab config.Lab, on bool) {
	snap, err := a.config(ctx)
	advice := fmt.Sprintf("It takes effect %s.", strings.Replace(lab.Effect, "next", "from the next", 1))
	switch {
	case err != nil:
		return
	case lab.Absent:
		advice = "This version of Chela does not have " + lab.Title + ", so the key does nothing."
	case on && lab.Name == "code-mode":
		advice += ` It engages only for models with compat.codeMode: "preferred". For every model, run: chela config set tools.codeMode.enabled true`
	case on && lab.Name == "decision-assistance" && !slices.ContainsFunc(snap.Agents, func(a *config.Agent) bool { return a.DecisionModel != "" }):
		advice = "No agent has a Decision model yet, so nothing changes until you set agents.defaults.decisionModel."
	case on && lab.Name == "decision-assistance":
		advice += " A hosted Decision provider sees each message and the last two exchanges, and may bill for them."
	}
	fmt.Fprintln(a.stdout, advice)
	for _, key := range lab.Overrides(snap) {
		fmt.Fprintf(a.stdout, "The switch leaves %s as it is, and that comes first.\n", key)
	}
}
