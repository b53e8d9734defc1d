package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/drift"
	"github.com/chela/chela/tools/internal/subcommand"
)

func init() {
	register(newDriftCommand)
	register(newBaselineCommand)
}

func newDriftCommand(a *app) *cobra.Command {
	var selector api.Selector
	var check bool
	cmd := &cobra.Command{
		Use:   "drift",
		Short: "Show how each gateway differs from the declared baseline",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := ask(cmd.Context(), api.GetDrift, selector)
			if err == nil {
				err = a.printDrift(report)
			}
			if err == nil && check && slices.ContainsFunc(report.Gateways, func(d api.Drift) bool { return d.Status != api.Matches }) {
				return subcommand.ExitCode(checkFailed)
			}
			return err
		},
	}
	addSelectorFlags(cmd, &selector)
	cmd.Flags().BoolVar(&check, "check", false, "exit with 2 unless every gateway matches")
	return cmd
}

func (a *app) printDrift(report api.DriftReport) error {
	if a.json {
		return a.printJSON(report)
	} else if report.BaselineVersion == 0 {
		return a.say("No baseline is declared. Draft one from a gateway that is as it should be:\n" +
			"  chela fleet baseline capture GATEWAY > baseline.yaml\n  chela fleet baseline apply baseline.yaml")
	}
	var rows [][]string
	matching := 0
	for _, g := range report.Gateways {
		switch g.Status {
		case api.Matches:
			matching++
		case api.Drifted:
			for _, d := range g.Differences {
				rows = append(rows, []string{g.Gateway, g.Baseline, d.Area + " " + d.Name, shortened(cmp.Or(d.Want, "(none)"), shownArguments), shortened(cmp.Or(d.Got, "(none)"), shownArguments)})
			}
		default:
			rows = append(rows, []string{g.Gateway, orDash(g.Baseline), string(g.Status), "-", "-"})
		}
	}
	if len(rows) > 0 {
		if err := a.printTable([]string{"GATEWAY", "BASELINE", "DIFFERS IN", "DECLARED", "REPORTED"}, rows); err != nil {
			return err
		}
	}
	return a.say("Matching version %d of the baseline: %d of %s.", report.BaselineVersion, matching, counted(len(report.Gateways), "gateway"))
}

func newBaselineCommand(a *app) *cobra.Command {
	var draft api.Draft
	apply := &cobra.Command{
		Use:   "apply FILE",
		Short: "Declare a baseline",
		Long:  "Declares how gateways should be set up. Each is held to the first baseline whose labels it has, and what that leaves out is not compared.",
		Example: `  baselines:
    - name: production
      labels: {env: prod}
      version: v1.4.0
      plugins:            # exactly these
        exec: {bundled: true}
        crm: {version: 2.1.0, digest: "DIGEST"}
      findings: []        # the audit's findings that are accepted
      settings:
        tools.exec.security: allowlist
      onlyTheseSettings: false`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if draft.Source, err = readText(a.stdin, args[0], drift.MaxBytes); err != nil {
				return err
			}
			if _, err := drift.Parse(draft.Source); err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			return show(a, cmd, api.ApplyBaseline, draft, func(p api.Published) error { return a.printPublished("baseline", p) })
		},
	}
	apply.Flags().StringVarP(&draft.Note, "note", "m", "", "why, for the history")
	cmd := &cobra.Command{Use: "baseline", Short: "Declare how gateways should be set up"}
	cmd.AddCommand(apply, newShowDocumentCommand(a, "baseline", api.GetBaseline), &cobra.Command{
		Use:     "capture GATEWAY",
		Short:   "Print a baseline that one gateway's last report matches",
		Example: "  chela fleet baseline capture support-1 > baseline.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return show(a, cmd, api.CaptureBaseline, api.Named{Name: args[0]}, func(d api.Draft) error {
				_, err := io.WriteString(a.stdout, d.Source)
				return err
			})
		},
	})
	return cmd
}
