package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/sdk/ledger"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/internal/atomicfile"
)

func init() { register(newLedgerCommand) }

const shownArguments = 100

func newLedgerCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "ledger", Short: "Query and export the decisions of every gateway"}
	cmd.AddCommand(newLedgerQueryCommand(a), newLedgerExportCommand(a))
	return cmd
}

func addFilterFlags(cmd *cobra.Command, f *api.Filter) {
	addSelectorFlags(cmd, &f.Selector)
	flags := cmd.Flags()
	flags.StringVar(&f.Tool, "tool", "", "only the tool with this `name`")
	flags.StringVar(&f.Agent, "agent", "", "only the agent with this `id`")
	flags.StringVar(&f.Sender, "sender", "", "only this sender, as `channel:id`")
	flags.StringVar(&f.Session, "session", "", "only the session with this `key`")
	flags.StringVar(&f.Run, "run", "", "only the run with this `id`")
	flags.StringVar(&f.Rule, "rule", "", "only entries with this `rule` field")
	flags.StringVar(&f.Contains, "contains", "", "only entries with this `text` in some field; slow without another filter")
	flags.Var(past(&f.Since), "since", "only from this time on: "+timeForms)
	flags.Var(past(&f.Until), "until", "only before this time")
}

func addEntryFlags(cmd *cobra.Command, f *api.Filter) {
	addFilterFlags(cmd, f)
	cmd.Flags().StringSliceVar(&f.Kinds, "kind", nil, fmt.Sprintf("only these `kinds`, of %v", ledger.Kinds()))
	cmd.Flags().BoolVar(&f.Withdrawn, "withdrawn", false, "only entries that their gateway sent and no longer has")
}

func newLedgerQueryCommand(a *app) *cobra.Command {
	var query api.Query
	cmd := &cobra.Command{
		Use:   "query",
		Short: "Print the newest entries that match",
		Example: "  chela fleet ledger query --kind denied --since 7d --label env=prod\n" +
			"  chela fleet ledger query --gateway support-1 --withdrawn",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(a, cmd, api.QueryLedger, query, func(page api.Page) error {
				slices.Reverse(page.Items)
				err := printList(a, api.List[api.Entry]{Items: page.Items}, "No entries.", "TIME,GATEWAY,SEQ,KIND,SENDER,AGENT,TOOL,DETAIL", entryRow)
				if page.Next != "" {
					fmt.Fprintf(a.stderr, "There are older ones; add --page %s, or export them all.\n", visible(page.Next))
				}
				return err
			})
		},
	}
	addEntryFlags(cmd, &query.Filter)
	cmd.Flags().IntVarP(&query.Limit, "limit", "n", 50, "print up to `N` entries")
	cmd.Flags().StringVar(&query.Page, "page", "", "go on from where an earlier query stopped")
	return cmd
}

func entryRow(e api.Entry) []string {
	r := e.Record()
	kind := orDash(string(r.Kind))
	if e.Withdrawn {
		kind += " (withdrawn)"
	}
	if e.Damaged {
		kind += " (damaged)"
	}
	detail := slices.DeleteFunc([]string{shortened(string(r.Args), shownArguments), r.Outcome, shortened(cmp.Or(r.Reason, r.Rule), shownArguments)}, func(text string) bool { return text == "" })
	if r.By != "" {
		detail = append(detail, "by "+r.By)
	}
	return []string{when(r.Time, "-"), e.Gateway, number(e.Seq), kind, orDash(r.Sender), orDash(r.Agent), orDash(r.Tool), strings.Join(detail, "  ")}
}

func newLedgerExportCommand(a *app) *cobra.Command {
	var request api.Export
	var output string
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write all the entries that match, oldest first",
		Long: "Writes all the entries that match, oldest first, as jsonl or csv.\n" +
			"The format chain is one gateway's own lines, for `chela ledger verify --unfinished`.\n" +
			"The format signed ends those at the last signature, for `chela ledger restore`.",
		Example: "  chela fleet ledger export --since 2027-01-01 --format csv --output decisions.csv\n" +
			"  chela fleet ledger export --gateway support-1 --format chain > support-1.jsonl",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := connect()
			if err != nil {
				return err
			}
			defer client.Close()
			if !cmd.Flags().Changed("format") && strings.HasSuffix(strings.ToLower(output), ".csv") {
				request.Format = api.CSV
			}
			file, err := api.ExportLedger.Open(cmd.Context(), client, request)
			if err != nil {
				return err
			}
			defer file.Close()
			download := func(w io.Writer) error {
				if _, err := io.Copy(w, file); err != nil {
					return fmt.Errorf("the export was cut short: %w", err)
				}
				return nil
			}
			if output == "" || output == "-" {
				return download(a.stdout)
			}
			return atomicfile.Replace(output, download)
		},
	}
	addEntryFlags(cmd, &request.Filter)
	cmd.Flags().StringVar((*string)(&request.Format), "format", string(api.JSONLines), "jsonl, csv, chain or signed")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write this `file`, whole or not at all; a name that ends in .csv chooses that format")
	return cmd
}
