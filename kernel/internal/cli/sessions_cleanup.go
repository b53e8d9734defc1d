package cli

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/gateway"
)

func newSessionsCleanupCommand(a *app) *cobra.Command {
	var dryRun, enforce bool
	cmd := &cobra.Command{
		Use:     "cleanup",
		Short:   "Delete now the transcripts that session.maintenance does not keep",
		Long:    "The gateway does this every hour. A conversation that goes on is never deleted.",
		Example: "  chela sessions cleanup --dry-run",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, done, err := a.dialOrStart(cmd.Context())
			if err != nil {
				return err
			}
			defer done()
			var result gateway.Cleanup
			if err := c.Call(cmd.Context(), "sessions.cleanup", map[string]bool{"dryRun": dryRun, "enforce": enforce}, &result); err != nil {
				return err
			} else if a.json {
				return a.printJSON(result)
			}
			a.printCleanup(result)
			return nil
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "count them, and delete nothing")
	cmd.Flags().BoolVar(&enforce, "enforce", false, `delete even in the mode "warn", or after a jump of the clock`)
	ignoreFlags(cmd, "all-agents")
	a.addClientFlags(cmd)
	return cmd
}

func (a *app) printCleanup(result gateway.Cleanup) {
	verb := map[bool]string{true: "Deleted", false: "Would delete"}[result.Applied]
	for _, rule := range slices.Sorted(maps.Keys(result.Transcripts)) {
		fmt.Fprintf(a.stdout, "%s %d under %s.\n", verb, result.Transcripts[rule], printable(rule))
	}
	if len(result.Transcripts) == 0 {
		fmt.Fprintln(a.stdout, "No transcript is due to go.")
	}
	if result.LedgerEntries > 0 {
		fmt.Fprintf(a.stdout, "Pruned %d entries of the ledger under maxLedgerEntries.\n", result.LedgerEntries)
	}
	if result.ClockJumped {
		fmt.Fprintln(a.stdout, "The clock has moved by over a week, so none was judged by its age. If it is right, pass --enforce.")
	}
	if result.ExcessBytes > 0 {
		fmt.Fprintf(a.stdout, "The sessions in use are %s over maxDiskBytes. Reset the largest, and run this again.\n", mebibytes(result.ExcessBytes))
	}
}
