package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

func init() {
	register(newOverviewCommand)
	register(newGatewaysCommand)
}

// withList returns a group that lists when it is given no verb, and also has the verb list.
func withList(name, short string, newList func() *cobra.Command, others ...*cobra.Command) *cobra.Command {
	group := newList()
	group.Use, group.Short = name, short
	group.AddCommand(append(others, newList())...)
	return group
}

func newOverviewCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "overview",
		Short: "Show the fleet at a glance",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(a, cmd, api.GetOverview, api.None{}, func(o api.Overview) error {
				return a.say("Gateways:  %d (%d silent, %d without the newest policy, %d drifted)\nPolicy:    %s\nAlerts:    %d open\nGrants:    %d\nEntries:   %d\nYou:       %s (%s)",
					o.Gateways, o.Silent, o.Behind, o.Drifted, versionOrNone(o.PolicyVersion), o.OpenAlerts, o.Grants, o.Entries, o.You.Name, o.You.Role)
			})
		},
	}
}

func versionOrNone(version int64) string {
	if version == 0 {
		return "none"
	}
	return "version " + number(version)
}

func newGatewaysCommand(a *app) *cobra.Command {
	return withList("gateways", "List, label and revoke gateways", func() *cobra.Command {
		var selector api.Selector
		cmd := &cobra.Command{
			Use:   "list",
			Short: "Show the gateways",
			Args:  cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				return show(a, cmd, api.ListGateways, selector, func(list api.List[api.Gateway]) error {
					return printList(a, list, "No gateways; `chela fleet invite` adds one.", "NAME,STATE,LABELS,VERSION,POLICY,ENTRIES,SEEN", func(g api.Gateway) []string {
						return []string{g.Name, string(g.State), orDash(api.FormatLabels(g.Labels)), orDash(g.Version), number(g.PolicyVersion), number(g.Ledger.Entries), when(g.SeenAt, "")}
					})
				})
			},
		}
		addSelectorFlags(cmd, &selector)
		return cmd
	}, newLabelCommand(a), &cobra.Command{
		Use:   "show NAME",
		Short: "Show a gateway, its ledger and its last report",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return show(a, cmd, api.GetGateway, api.Named{Name: args[0]}, a.printGateway)
		},
	}, &cobra.Command{
		Use:   "revoke NAME",
		Short: "Put a gateway out of the fleet, after which it refuses every tool call",
		Long:  "Puts a gateway out of the fleet, after which it refuses every tool call. Its entries stay. To come back it needs a new invite.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return show(a, cmd, api.RevokeGateway, api.Named{Name: args[0]}, func(g api.Gateway) error {
				if g.State == api.Left {
					return a.say("%s had left the fleet already, so it obeys nothing from here.", g.Name)
				}
				return a.say("Revoked %s.", g.Name)
			})
		},
	})
}

func newLabelCommand(a *app) *cobra.Command {
	var request api.Labelling
	cmd := &cobra.Command{
		Use:     "label NAME [KEY=VALUE...]",
		Short:   "Set or remove a gateway's labels",
		Example: "  chela fleet gateways label support-1 env=prod --remove canary",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Set, err = api.ParseLabels(args[1:]); err != nil {
				return err
			} else if len(request.Set)+len(request.Remove) == 0 {
				return errors.New("give a label to set, as KEY=VALUE, or one to --remove")
			}
			request.Name = args[0]
			return show(a, cmd, api.LabelGateway, request, func(g api.Gateway) error { return a.say("%s has the labels [%s].", g.Name, api.FormatLabels(g.Labels)) })
		},
	}
	cmd.Flags().StringSliceVar(&request.Remove, "remove", nil, "remove the label with this `key`")
	return cmd
}

func (a *app) printGateway(g api.GatewayDetail) error {
	rows := [][]string{
		{"Labels", orDash(api.FormatLabels(g.Labels))},
		{"Joined", when(g.JoinedAt, "") + ", invited by " + g.InvitedBy},
		{"Seen", strings.TrimSuffix(when(g.SeenAt, "")+" from "+g.Address, " from ")},
		{"Policy", strings.TrimSuffix(versionOrNone(g.PolicyVersion)+"; refused a later one: "+g.Refused, "; refused a later one: ")},
		{"Ledger", fmt.Sprintf("%d stored, %d to come, signed through entry %d, branch %d", g.Ledger.Entries, g.Ledger.Pending, g.Ledger.SignedThrough, g.Ledger.Branch)},
		{"Head", orDash(g.Ledger.Cursor)},
		{"Ledger key", g.Ledger.Key},
		{"Reported", when(g.ReportedAt, "never")},
	}
	if r := g.Report; r != nil {
		rows = append(rows, []string{"Version", r.Version})
		for _, p := range r.Plugins {
			rows = append(rows, []string{"Plugin", strings.Join(strings.Fields(p.ID+" "+p.Version+" ("+p.Origin+") "+p.Digest), " ")})
		}
		for _, f := range r.Findings {
			rows = append(rows, []string{"Finding", fmt.Sprintf("%s: %s [%s]", f.Severity, f.Title, f.CheckID)})
		}
		for _, key := range slices.Sorted(maps.Keys(r.Settings)) {
			rows = append(rows, []string{"Setting", key + " = " + r.Settings[key]})
		}
	}
	return a.printTable([]string{visible(g.Name), visible(string(g.State))}, rows)
}
