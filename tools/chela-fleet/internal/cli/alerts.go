package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/internal/subcommand"
)

func init() {
	register(newAlertsCommand)
	register(newHistoryCommand)
}

func newAlertsCommand(a *app) *cobra.Command {
	return withList("alerts", "List and acknowledge what the server has noticed", func() *cobra.Command { return newAlertsListCommand(a) }, &cobra.Command{
		Use:     "ack ID...",
		Aliases: []string{"acknowledge"},
		Short:   "Close alerts",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ids, err := parseIDs(args)
			if err != nil {
				return err
			}
			return show(a, cmd, api.AcknowledgeAlerts, ids, func(api.None) error { return a.say("Closed %s.", counted(len(args), "alert")) })
		},
	})
}

func newAlertsListCommand(a *app) *cobra.Command {
	var filter api.AlertFilter
	var check bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Show the open alerts, newest first",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := ask(cmd.Context(), api.ListAlerts, filter)
			if err == nil && a.json {
				err = a.printJSON(list)
			} else if err == nil {
				err = printList(a, list, "No alerts.", "ID,RAISED,GATEWAY,KIND,STATE,MESSAGE", alertRow)
			}
			if err == nil && check && len(list.Items) > 0 {
				return subcommand.ExitCode(checkFailed)
			}
			return err
		},
	}
	addSelectorFlags(cmd, &filter.Selector)
	cmd.Flags().BoolVar(&filter.All, "all", false, "show closed alerts too")
	cmd.Flags().IntVarP(&filter.Limit, "limit", "n", 100, "show up to `N`")
	cmd.Flags().BoolVar(&check, "check", false, "exit with 2 if there are any")
	cmd.MarkFlagsMutuallyExclusive("all", "check")
	return cmd
}

// checkFailed is the exit status of a --check that found something, as against one that could not look.
const checkFailed = 2

func alertRow(alert api.Alert) []string {
	state, message := "open", alert.Message
	if alert.ClosedBy != "" {
		state = "closed by " + alert.ClosedBy
	} else if !alert.ClosedAt.IsZero() {
		state = "cleared"
	}
	if alert.Count > 1 && alert.LastMessage == alert.Message {
		message += fmt.Sprintf(" (%d times, the last at %s)", alert.Count, when(alert.LastAt, ""))
	} else if alert.Count > 1 {
		message += fmt.Sprintf(" (%d times; at %s, %s)", alert.Count, when(alert.LastAt, ""), alert.LastMessage)
	}
	return []string{number(alert.ID), when(alert.RaisedAt, ""), alert.Gateway, string(alert.Kind), state, message}
}

func newHistoryCommand(a *app) *cobra.Command {
	var filter api.HistoryFilter
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Show who changed the fleet and how, newest first",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(a, cmd, api.ListHistory, filter, func(list api.List[api.Action]) error {
				return printList(a, list, "Nothing has been done.", "ID,TIME,BY,ACTION,TARGET,DETAIL", func(action api.Action) []string {
					return []string{number(action.ID), when(action.At, ""), action.By, action.Action, orDash(action.Target), action.Detail}
				})
			})
		},
	}
	cmd.Flags().IntVarP(&filter.Limit, "limit", "n", 50, "show up to `N`")
	cmd.Flags().Int64Var(&filter.Before, "before", 0, "only those before this `id`")
	return cmd
}
