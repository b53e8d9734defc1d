package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/cli/backup"
)

func init() {
	register(newBackupCommand)
	register(func(a *app) *cobra.Command { return newRestoreCommand(a, "chela restore") })
}

func newBackupCommand(a *app) *cobra.Command {
	cmd := newBackupCreateCommand(a, "backup")
	cmd.AddCommand(newBackupCreateCommand(a, "create"), newRestoreCommand(a, "chela backup restore"), &cobra.Command{
		Use:     "verify ARCHIVE",
		Short:   "Check that an archive is whole, and its database and ledger sound",
		Example: "  chela backup verify chela-backup.tar.gz",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := backup.Verify(cmd.Context(), args[0], "")
			return a.printBackup("Verified", report, err)
		},
	})
	return cmd
}

func newBackupCreateCommand(a *app, name string) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   name,
		Short: "Copy the whole state into one archive, while the gateway runs",
		Long: "Copies the database, keys, config, plugins, their data and the workspaces, and verifies the archive.\n" +
			"It holds your secrets and is not encrypted, so only you can read it.",
		Example: "  chela backup\n  chela backup create --output /mnt/backups/",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := backup.Create(cmd.Context(), a.paths, output, version())
			return a.printBackup("Wrote and verified", report, err)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "a new `file`, or a folder to put one in (default: the current folder)")
	ignoreFlags(cmd, "verify")
	return cmd
}

func newRestoreCommand(a *app, path string) *cobra.Command {
	asked := &operator{app: a}
	cmd := &cobra.Command{
		Use:   "restore ARCHIVE",
		Short: "Put back the state from an archive, and set aside what it replaces",
		Long: "A running gateway stops for a moment, and starts again on the restored state. No old reply is sent\n" +
			"again, and no turn, job or subagent from before the restore is taken up.",
		Example: "  " + path + " chela-backup.tar.gz",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := backup.Restore(cmd.Context(), a.paths, args[0], func(m backup.Manifest, places []string) error {
				fmt.Fprintf(a.stderr, "This puts back the backup of %s, and sets aside what is now in:\n  %s\n",
					m.CreatedAt.Local().Format(time.DateTime), printable(strings.Join(places, "\n  ")))
				return asked.confirm(cmd.Context(), "Restore it?")
			})
			return a.printBackup("Restored", report, err)
		},
	}
	cmd.Flags().BoolVarP(&asked.yes, "yes", "y", false, "do not ask first")
	return cmd
}

func (a *app) printBackup(verb string, report *backup.Report, err error) error {
	if err != nil {
		return printableError(err)
	} else if a.json {
		return a.printJSON(report)
	}
	fmt.Fprintf(a.stdout, "%s %s: %d files, %s, as of %s.\n",
		verb, report.Archive, report.Files, mebibytes(report.Bytes), report.CreatedAt.Local().Format(time.DateTime))
	if report.SetAside != "" {
		fmt.Fprintf(a.stdout, "What it replaced is in %s. Delete that when you no longer need it.\n", report.SetAside)
	}
	for _, note := range report.Notes {
		fmt.Fprintln(a.stdout, printable(note))
	}
	return nil
}
