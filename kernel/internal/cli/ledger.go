package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/store"
)

func init() { register(newLedgerCommand) }

func newLedgerCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ledger",
		Short: "Read and verify the record of the gate's decisions",
		Long: "The ledger records each tool call that was allowed, denied or asked about, who answered, and how it ended.\n" +
			"These commands open the database themselves, so they work whether or not a gateway is running.",
	}
	cmd.AddCommand(
		newLedgerTailCommand(app), newLedgerQueryCommand(app), newLedgerExportCommand(app), newLedgerVerifyCommand(app),
		newLedgerKeyCommand(app), newLedgerPruneCommand(app), newLedgerReleaseCommand(app), newLedgerRestoreCommand(app),
	)
	return cmd
}

func (a *app) withLedger(ctx context.Context, use func(*ledger.Ledger) error) error {
	return a.withRecords(ctx, func(_ *store.Store, l *ledger.Ledger) error { return use(l) })
}

// withRecords opens the database and its ledger for the length of use.
func (a *app) withRecords(ctx context.Context, use func(*store.Store, *ledger.Ledger) error) error {
	return a.withStore(ctx, func(db *store.Store) error {
		l, err := ledger.Open(ctx, db, a.paths)
		if err != nil {
			return err
		}
		return use(db, l)
	})
}

func newLedgerTailCommand(app *app) *cobra.Command {
	var filter ledger.Filter
	var follow bool
	cmd := &cobra.Command{
		Use:   "tail",
		Short: "Print the newest entries",
		Example: "  chela ledger tail -n 50\n" +
			"  chela ledger tail --follow --kind denied\n" +
			"  chela ledger tail --follow --json -n 0 | ssh vault 'cat > ledger.jsonl'",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return app.printLedger(cmd.Context(), filter, follow) },
	}
	addLedgerFilterFlags(cmd, &filter, 20)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing entries as they are added")
	return cmd
}

func newLedgerQueryCommand(app *app) *cobra.Command {
	var filter ledger.Filter
	cmd := &cobra.Command{
		Use:   "query",
		Short: "Print the entries that match, oldest first",
		Example: "  chela ledger query --kind denied --since 7d\n" +
			"  chela ledger query --sender telegram:42 --tool exec --json | jq -r .args.command",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return app.printLedger(cmd.Context(), filter, false) },
	}
	addLedgerFilterFlags(cmd, &filter, 0)
	return cmd
}

func ledgerKindNames() (names []string) {
	for _, kind := range ledger.Kinds() {
		names = append(names, string(kind))
	}
	return names
}

func addLedgerFilterFlags(cmd *cobra.Command, filter *ledger.Filter, last int) {
	flags := cmd.Flags()
	flags.IntVarP(&filter.Last, "last", "n", last, "print only the newest `N` matches; 0 prints all")
	flags.StringSliceVar(&filter.Kinds, "kind", nil, "only these `kinds`: "+strings.Join(ledgerKindNames(), ", "))
	flags.StringVar(&filter.Sender, "sender", "", "only this sender, as `channel:id`")
	flags.StringVar(&filter.Agent, "agent", "", "only the agent with this `id`")
	flags.StringVar(&filter.Session, "session", "", "only the session with this `key`")
	flags.StringVar(&filter.Tool, "tool", "", "only the tool with this `name`")
	flags.StringVar(&filter.Run, "run", "", "only the run with this `id`")
	flags.StringVar(&filter.Call, "call", "", "only the tool call with this `id`")
	flags.StringVar(&filter.Approval, "approval", "", "only the approval with this `id`")
	flags.Int64Var(&filter.After, "after", 0, "only entries numbered above `SEQ`")
	flags.Var((*ledgerTime)(&filter.Since), "since", "only from this time on: "+ledgerTimeForms)
	flags.Var((*ledgerTime)(&filter.Until), "until", "only before this time")
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(ledgerKindNames(), cobra.ShellCompDirectiveNoFileComp))
}

const ledgerTimeForms = "an age (90m, 12h, 30d), a date (2026-01-31) or an RFC 3339 time"

// ledgerTime is a flag that takes a time or an age.
type ledgerTime time.Time

func (*ledgerTime) Type() string   { return "time" }
func (*ledgerTime) String() string { return "" }

func (t *ledgerTime) Set(text string) error {
	if count, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			*t = ledgerTime(time.Now().AddDate(0, 0, -int(days)))
			return nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		*t = ledgerTime(time.Now().Add(-age))
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*t = ledgerTime(at)
			return nil
		}
	}
	return fmt.Errorf("want %s", ledgerTimeForms)
}

func (a *app) printLedger(ctx context.Context, filter ledger.Filter, follow bool) error {
	for _, kind := range filter.Kinds {
		if !slices.Contains(ledgerKindNames(), kind) {
			return fmt.Errorf("there is no kind %q; choose from %s", kind, strings.Join(ledgerKindNames(), ", "))
		}
	}
	if filter.Last < 0 {
		return fmt.Errorf("--last is %d; give a count, or 0 for all", filter.Last)
	}
	return a.withLedger(ctx, func(l *ledger.Ledger) error {
		var records iter.Seq2[ledger.Record, error]
		if follow {
			records = l.Follow(ctx, filter)
		} else {
			records = l.Query(ctx, filter)
		}
		none := !follow && !a.json
		for record, err := range records {
			if err != nil {
				return err
			}
			// An intact line has its invisible characters escaped already, so it is printed as it is stored.
			line := record.Line
			if !a.json {
				line = describeLedgerRecord(record)
			}
			if _, err := fmt.Fprintln(a.stdout, redact.Visible(line)); err != nil {
				return err
			}
			none = false
		}
		if none {
			fmt.Fprintln(a.stderr, "No entries.")
		}
		return nil
	})
}

func describeLedgerRecord(r ledger.Record) string {
	const shownArgs = 200
	line := fmt.Sprintf("%6d  %s  %-10s", r.Seq, r.Time.Local().Format(time.DateTime), r.Kind)
	add := func(label, value string) {
		if strings.ContainsAny(value, ` "=`) {
			value = `"` + strings.ReplaceAll(value, `"`, `\"`) + `"`
		}
		if value != "" {
			line += "  " + label + value
		}
	}
	add("", r.Tool)
	add("", r.Outcome)
	add("sender=", r.Sender)
	add("agent=", r.Agent)
	add("by=", r.By)
	add("approval=", r.Approval)
	add("rule=", cmp.Or(r.Rule, r.Plugin))
	add("reason=", r.Reason)
	if args := []rune(string(r.Args)); len(args) > shownArgs {
		line += "  " + string(args[:shownArgs]) + "… (--json has the rest)"
	} else if len(args) > 0 {
		line += "  " + string(args)
	}
	return strings.TrimRight(line, " ")
}
