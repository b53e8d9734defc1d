package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/store"
)

// ledgerActor is who the ledger names for a change made with these commands.
const ledgerActor = "cli"

func newLedgerExportCommand(app *app) *cobra.Command {
	var after int64
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the ledger as signed JSON lines that can be verified anywhere",
		Example: "  chela ledger export > ledger.jsonl\n" +
			"  chela ledger export --after \"$(tail -1 ledger.jsonl | jq .seq)\" >> ledger.jsonl",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return app.withLedger(cmd.Context(), func(l *ledger.Ledger) error { return l.Export(cmd.Context(), app.stdout, after) })
		},
	}
	cmd.Flags().Int64Var(&after, "after", 0, "continue an export that ended at entry `SEQ`")
	return cmd
}

func newLedgerKeyCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:     "key",
		Short:   "Print the public key that verifies this ledger",
		Example: "  chela ledger key",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return app.withLedger(cmd.Context(), func(l *ledger.Ledger) error {
				if app.json {
					return app.printJSON(map[string]string{"key": l.PublicKey()})
				}
				_, err := fmt.Fprintln(app.stdout, l.PublicKey())
				return err
			})
		},
	}
}

// ledgerMark is a flag that takes SEQ:HASH.
type ledgerMark struct{ *ledger.Mark }

func (ledgerMark) Type() string            { return "SEQ:HASH" }
func (ledgerMark) String() string          { return "" }
func (m ledgerMark) Set(text string) error { return m.UnmarshalText([]byte(text)) }

func addLedgerKeyFlag(cmd *cobra.Command, expect *ledger.Expect) {
	cmd.Flags().StringSliceVar(&expect.Keys, "key", nil, "trust these public `keys` in place of this host's own")
}

func newLedgerVerifyCommand(app *app) *cobra.Command {
	var expect ledger.Expect
	cmd := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check that no entry was edited, dropped or reordered",
		Long: "Verify checks the ledger in the database, or an export (- is stdin), and exits with 1 at the first sign of tampering.\n\n" +
			"Entries removed from the end can be seen only from off the host: keep the head that this prints, and pass it as --head later.",
		Example: "  chela ledger verify\n  chela ledger verify ledger.jsonl --key \"$PINNED_KEY\" --head \"$LAST_HEAD\"",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return app.withLedger(cmd.Context(), func(l *ledger.Ledger) error {
					report, err := l.Verify(cmd.Context(), expect)
					return app.printLedgerVerdict(report, err, true)
				})
			}
			return app.verifyLedgerFile(args[0], expect)
		},
	}
	addLedgerKeyFlag(cmd, &expect)
	cmd.Flags().Var(ledgerMark{&expect.Head}, "head", "a head seen earlier, which the ledger must hold or follow")
	cmd.Flags().BoolVar(&expect.Unfinished, "unfinished", false, "accept a file that does not end with a signature, as from tail --follow")
	return cmd
}

func (a *app) verifyLedgerFile(path string, expect ledger.Expect) error {
	if len(expect.Keys) == 0 {
		switch key, err := ledger.PublicKey(a.paths); {
		case err == nil:
			expect.Keys = []string{key}
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	input := a.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	}
	report, err := ledger.VerifyFile(input, expect)
	return a.printLedgerVerdict(report, err, len(expect.Keys) > 0)
}

func (a *app) printLedgerVerdict(report *ledger.Report, err error, pinned bool) error {
	if fault, ok := errors.AsType[*ledger.Fault](err); ok {
		if !a.json {
			fmt.Fprintln(a.stdout, "FAILED:", redact.Visible(fault.Message))
		} else if err := a.printJSON(map[string]any{"ok": false, "fault": fault}); err != nil {
			return err
		}
		return exitCode(1)
	}
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(struct {
			OK        bool `json:"ok"`
			KeyPinned bool `json:"keyPinned"`
			*ledger.Report
		}{true, pinned, report})
	case report.Entries == 0:
		fmt.Fprintln(a.stdout, "OK: the ledger is empty.")
	default:
		fmt.Fprintf(a.stdout, "OK: entries %d to %d are intact.\nHead: %s\n", report.First, report.Head.Seq, report.Head)
	}
	if len(report.Keys) > 0 {
		fmt.Fprintln(a.stdout, "Key: ", strings.Join(report.Keys, ", "))
	}
	if !pinned {
		fmt.Fprintln(a.stdout, "Warning: the key is the file's own, and a forger would supply one too. Pin the real one with --key.")
	}
	if report.Unsigned > 0 {
		fmt.Fprintf(a.stdout, "Note: no checkpoint has signed the last %d yet.\n", report.Unsigned)
	}
	for _, note := range report.Notes {
		fmt.Fprintf(a.stdout, "Note: %s.\n", redact.Visible(note))
	}
	_, err = fmt.Fprintln(a.stdout, "A removed tail can be seen only from off the host: keep the head elsewhere, and pass it as --head next time.")
	return err
}

func newLedgerPruneCommand(app *app) *cobra.Command {
	var (
		before time.Time
		expect ledger.Expect
		reason string
		force  bool
	)
	prune := func(ctx context.Context, db *store.Store, l *ledger.Ledger) error {
		if _, err := l.Verify(ctx, expect); err != nil {
			fault, ok := errors.AsType[*ledger.Fault](err)
			if !ok {
				return err
			}
			if !force {
				return fmt.Errorf("the ledger does not verify (%s), and pruning could erase the evidence; export it, then use --force", redact.Visible(fault.Message))
			}
			reason = strings.TrimSuffix("forced past a fault ("+fault.Message+"); "+reason, "; ")
		}
		removed, err := l.Prune(ctx, before, ledgerActor, reason)
		if err != nil {
			return fmt.Errorf("stopped after removing %d entries: %w", removed, err)
		}
		holds, err := db.LedgerHolds(ctx, before)
		for _, hold := range holds {
			fmt.Fprintf(app.stderr, "note: plugin %s has not dealt with the entries after %d, so they stay; if it is gone for good, run `chela ledger release %[1]s`\n", hold.Plugin, hold.Seq)
		}
		return errors.Join(err, app.printLedgerCount("removed", removed))
	}
	cmd := &cobra.Command{
		Use:     "prune --before TIME",
		Short:   "Remove old entries, and sign a record of doing so",
		Example: "  chela ledger export > archive.jsonl && chela ledger prune --before 90d",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return app.withRecords(cmd.Context(), func(db *store.Store, l *ledger.Ledger) error { return prune(cmd.Context(), db, l) })
		},
	}
	cmd.Flags().Var((*ledgerTime)(&before), "before", "remove what is older than "+ledgerTimeForms)
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the record")
	cmd.Flags().BoolVar(&force, "force", false, "prune a ledger that does not verify, and record the fault")
	addLedgerKeyFlag(cmd, &expect)
	_ = cmd.MarkFlagRequired("before")
	return cmd
}

func newLedgerReleaseCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:     "release PLUGIN",
		Short:   "Let prune remove the entries that a plugin which is gone had not dealt with",
		Example: "  chela ledger release fleet",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return app.withStore(cmd.Context(), func(db *store.Store) error { return db.Commit(store.ReleaseLedger(args[0])) })
		},
	}
}

func newLedgerRestoreCommand(app *app) *cobra.Command {
	restoration := ledger.Restoration{By: ledgerActor}
	cmd := &cobra.Command{
		Use:   "restore [FILE]",
		Short: "Bring entries back from an export, and sign a record of doing so",
		Long: "With an export, restore puts back the entries that the database has lost, pruned or holds damaged.\n" +
			"Without one, it only records that the database came from a backup. It changes nothing unless the result verifies.",
		Example: "  chela ledger restore archive.jsonl\n  chela ledger restore --lost \"$LAST_HEAD\" --reason 'disk failure'",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				restoration.File = file
			}
			return app.withLedger(cmd.Context(), func(l *ledger.Ledger) error {
				restored, err := l.Restore(cmd.Context(), restoration)
				if err != nil {
					return err
				}
				return app.printLedgerCount("restored", restored)
			})
		},
	}
	cmd.Flags().Var(ledgerMark{&restoration.Lost}, "lost", "a head seen earlier that the ledger no longer has")
	cmd.Flags().StringVar(&restoration.Reason, "reason", "", "why, for the record")
	cmd.Flags().BoolVar(&restoration.Expect.Unfinished, "unfinished", false, "accept a file that does not end with a signature")
	addLedgerKeyFlag(cmd, &restoration.Expect)
	return cmd
}

func (a *app) printLedgerCount(verb string, count int64) error {
	if a.json {
		return a.printJSON(map[string]int64{verb: count})
	}
	_, err := fmt.Fprintf(a.stdout, "Entries %s: %d\n", verb, count)
	return err
}
