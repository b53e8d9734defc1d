package cli

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/store"
)

func init() {
	register(newTokenCommand)
	register(newInviteCommand)
}

func newTokenCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "token", Aliases: []string{"tokens"}, Short: "Manage the tokens of admins and readers"}
	cmd.AddCommand(newTokenCreateCommand(a), &cobra.Command{
		Use:   "list",
		Short: "Show the tokens that work",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(a, cmd, api.ListTokens, api.None{}, func(list api.List[api.Token]) error {
				return printList(a, list, "There are no tokens.", "NAME,ROLE,CREATED,BY,EXPIRES", func(t api.Token) []string {
					return []string{t.Name, string(t.Role), when(t.CreatedAt, ""), t.CreatedBy, when(t.ExpiresAt, "never")}
				})
			})
		},
	}, &cobra.Command{
		Use:   "revoke NAME",
		Short: "End a token and its browser sessions, at once",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return show(a, cmd, api.RevokeToken, api.Named{Name: args[0]}, func(api.None) error { return a.say("Revoked the token %s.", args[0]) })
		},
	})
	return cmd
}

func newTokenCreateCommand(a *app) *cobra.Command {
	var request api.TokenRequest
	var direct bool
	var database string
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Print a new token, which is shown only this once",
		Long:  "Prints a new token, which is shown only this once. NAME stands for its holder in `chela fleet history`.",
		Example: "  chela fleet token create auditor --expires 90d\n" +
			"  chela fleet token create rescue --role admin --direct   # on the server, with every token lost",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var token api.NewToken
			if request.Name = args[0]; direct || database != "" {
				token, err = createTokenDirectly(cmd.Context(), database, request)
			} else {
				token, err = ask(cmd.Context(), api.CreateToken, request)
			}
			if err != nil {
				return err
			} else if a.json {
				return a.printJSON(token)
			}
			fmt.Fprintf(a.stderr, "The %s token of %s, for `chela fleet login URL`:\n", token.Role, token.Name)
			return a.say("%s", token.Secret)
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&request.Role), "role", string(api.Reader), "admin or read-only")
	flags.Var(future(&request.ExpiresAt), "expires", "when it ends: "+timeForms+" (default never)")
	flags.BoolVar(&direct, "direct", false, "write to the database itself, which needs no token and no running server")
	flags.StringVar(&database, "database", "", "with --direct, "+databaseHelp)
	return cmd
}

func createTokenDirectly(ctx context.Context, database string, request api.TokenRequest) (token api.NewToken, err error) {
	if database, err = databaseAddress(database); err != nil {
		return token, err
	}
	if _, err := os.Stat(database); err != nil && !strings.Contains(database, "://") {
		return token, fmt.Errorf("there is no fleet's database there: %w; name it with --database", err)
	}
	db, err := store.Open(ctx, database)
	if err != nil {
		return token, err
	}
	defer db.Close()
	keys, err := db.Keys(ctx)
	if err != nil {
		return token, err
	}
	secret := wire.NewSecret()
	token.Secret = api.FormatToken(wire.PinOf(keys.Certificate.Leaf), secret)
	token.Token, err = db.CreateToken(ctx, store.ByDatabase, request, secret)
	return token, err
}

func newInviteCommand(a *app) *cobra.Command {
	var request api.InviteRequest
	var labels []string
	cmd := &cobra.Command{
		Use:     "invite",
		Aliases: []string{"invites"},
		Short:   "Print a command with which one gateway can join",
		Example: "  chela fleet invite --name support-1 --label env=prod --label team=support",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if request.Labels, err = api.ParseLabels(labels); err != nil {
				return err
			}
			client, err := connect()
			if err != nil {
				return err
			}
			defer client.Close()
			invite, err := api.CreateInvite.Call(cmd.Context(), client, request)
			if err != nil {
				return err
			} else if a.json {
				return a.printJSON(invite)
			}
			fmt.Fprintf(a.stderr, "Run this on the gateway. It works once, until %s.\n", when(invite.ExpiresAt, ""))
			if u, err := url.Parse(client.URL); err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()) {
				fmt.Fprintf(a.stderr, "On another host, put this server's name in place of %s.\n", u.Hostname())
			}
			return a.say("chela fleet join %s %s", client.URL, invite.Token)
		},
	}
	cmd.Flags().StringVar(&request.Name, "name", "", "the gateway's `name` (default: one that it chooses)")
	cmd.Flags().StringSliceVar(&labels, "label", nil, "a label for it, as `key=value`")
	cmd.Flags().Var(future(&request.ExpiresAt), "expires", "when the token ends: "+timeForms+" (default 24h)")
	cmd.AddCommand(&cobra.Command{
		Use:   "list",
		Short: "Show the invites that have not been spent",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(a, cmd, api.ListInvites, api.None{}, func(list api.List[api.Invite]) error {
				return printList(a, list, "There are no unspent invites.", "ID,NAME,LABELS,BY,EXPIRES", func(i api.Invite) []string {
					return []string{number(i.ID), orDash(i.Name), orDash(api.FormatLabels(i.Labels)), i.CreatedBy, when(i.ExpiresAt, "")}
				})
			})
		},
	}, &cobra.Command{
		Use:   "revoke ID...",
		Short: "End invites before they are spent",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ids, err := parseIDs(args)
			if err != nil {
				return err
			}
			return show(a, cmd, api.RevokeInvite, ids, func(api.None) error { return a.say("Revoked %s.", counted(len(args), "invite")) })
		},
	})
	return cmd
}
