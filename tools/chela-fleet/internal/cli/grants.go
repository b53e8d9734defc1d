package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

func init() { register(newGrantsCommand) }

func newGrantsCommand(a *app) *cobra.Command {
	var end time.Time
	revoke := newEndGrantsCommand(a, new(time.Time), &cobra.Command{
		Use:     "revoke [ID...]",
		Short:   "Have gateways remove grants",
		Example: "  chela fleet grants revoke g-5tq2w7ne\n  chela fleet grants revoke --all --unused-for 90d",
	})
	expire := newEndGrantsCommand(a, &end, &cobra.Command{
		Use:     "expire [ID...] --at TIME",
		Short:   "Have gateways end grants at a time; none lasts longer than it would have",
		Example: "  chela fleet grants expire g-5tq2w7ne --at 7d\n  chela fleet grants expire --all --label env=prod --at 2027-06-30",
	})
	expire.Flags().Var(future(&end), "at", "when they end: "+timeForms)
	_ = expire.MarkFlagRequired("at") // The flag is there.
	return withList("grants", "Review, revoke and expire every allow-always in the fleet", func() *cobra.Command {
		var filter api.GrantFilter
		cmd := &cobra.Command{
			Use:   "list",
			Short: "Show the grants, those unused for longest first",
			Args:  cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				return show(a, cmd, api.ListGrants, filter, func(list api.List[api.Grant]) error {
					return printList(a, list, "No standing grants.", "GATEWAY,ID,AGENT,TOOL,GRANTED,BY,LAST USED,USES,ENDS,FOR", grantRow)
				})
			},
		}
		addGrantFlags(cmd, &filter)
		cmd.Flags().IntVarP(&filter.Limit, "limit", "n", 1000, "show up to `N`")
		return cmd
	}, revoke, expire)
}

func addGrantFlags(cmd *cobra.Command, filter *api.GrantFilter) {
	addSelectorFlags(cmd, &filter.Selector)
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "only those of the agent with this `id`")
	cmd.Flags().StringVar(&filter.Tool, "tool", "", "only those for the tool with this `name`")
	cmd.Flags().Var(past(&filter.UnusedSince), "unused-for", "only those not used in this span, or since this time")
}

func grantRow(g api.Grant) []string {
	ends, request := when(g.ExpiresAt, "never"), shortened(g.Request, shownArguments)
	if g.Order != nil {
		ends = when(g.Order.ExpiresAt, "now") + " (ordered by " + g.Order.By + ")"
	}
	if g.Broad {
		request += " (and more like it)"
	}
	return []string{g.Gateway, g.ID, g.Agent, g.Tool, when(g.GrantedAt, "-"), g.GrantedBy, when(g.LastUsedAt, "never"), number(g.Uses), ends, request}
}

// newEndGrantsCommand completes a command that ends grants at a time, or at once if that stays zero.
func newEndGrantsCommand(a *app, end *time.Time, cmd *cobra.Command) *cobra.Command {
	filter := api.GrantFilter{Limit: store.MaxLimit}
	var all bool
	addGrantFlags(cmd, &filter)
	cmd.Flags().BoolVar(&all, "all", false, "every grant that the filters pick")
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		if all == (len(ids) > 0) {
			return errors.New("name the grants by their ids, or give --all; `chela fleet grants list` shows them")
		}
		grants, err := pickGrants(cmd.Context(), filter, ids)
		if err != nil {
			return err
		}
		order := api.GrantOrder{Grants: make([]api.GrantRef, len(grants)), ExpiresAt: *end}
		for i, g := range grants {
			order.Grants[i] = api.GrantRef{Gateway: g.Gateway, ID: g.ID}
		}
		if len(grants) > 0 {
			if _, err := ask(cmd.Context(), api.EndGrants, order); err != nil {
				return err
			}
		}
		switch {
		case a.json:
			return a.printJSON(order)
		case len(grants) == 0:
			return a.say("No grant matches.")
		case end.After(time.Now()):
			return a.say("Ordered %s to end by %s. A gateway that is offline obeys when it is back.", counted(len(grants), "grant"), when(*end, ""))
		}
		return a.say("Ordered %s revoked. A gateway that is offline obeys when it is back.", counted(len(grants), "grant"))
	}
	return cmd
}

// pickGrants returns the one grant that each id names, or with no ids all that match.
func pickGrants(ctx context.Context, filter api.GrantFilter, ids []string) (grants []api.Grant, _ error) {
	if len(ids) == 0 {
		list, err := ask(ctx, api.ListGrants, filter)
		if list.More {
			err = fmt.Errorf("more than %d grants match, which is the limit of one order; narrow the filters", filter.Limit)
		}
		return list.Items, err
	}
	for _, filter.ID = range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if filter.ID == "" {
			return nil, errors.New("a grant's id is empty")
		}
		list, err := ask(ctx, api.ListGrants, filter)
		switch {
		case err != nil:
			return nil, err
		case len(list.Items) == 0:
			return nil, fmt.Errorf("no grant %.80q matches; `chela fleet grants list` shows them", filter.ID)
		case len(list.Items) > 1:
			return nil, fmt.Errorf("%d gateways have a grant %s; choose one with --gateway", len(list.Items), filter.ID)
		}
		grants = append(grants, list.Items[0])
	}
	return grants, nil
}
