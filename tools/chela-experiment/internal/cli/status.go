package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lab"
	"github.com/chela/chela/tools/chela-experiment/internal/run"
	"github.com/chela/chela/tools/chela-experiment/internal/setup"
)

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the experiments",
		Example: "  chela experiment list",
		Args:    takes(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return show(a, a.printListing)(a.lab.List(cmd.Context())) },
	}
}

func (a *app) printListing(l lab.Listing) {
	if len(l.Experiments) == 0 {
		a.printf("%s has no experiments. Make one with `%s`.\n", near(string(a.lab.Root)), a.command("create", "NAME"))
		return
	}
	rows := [][]string{{"NAME", "STATE", "LEFT", "LATEST RUN", "AGENTS", "DESCRIPTION"}}
	for _, s := range l.Experiments {
		left, latest := "-", "-"
		if s.Run != nil {
			latest = runName(*s.Run)
		}
		if s.State == experiment.Running {
			left = seconds(s.RemainingSeconds)
		}
		rows = append(rows, []string{s.Name, string(s.State), left, latest, strings.Join(s.Agents, ","), cmp.Or(s.Error, fmt.Sprintf("%.60s", s.Description))})
	}
	a.printTable(rows)
}

func (a *app) statusCommand() *cobra.Command {
	var id string
	cmd := &cobra.Command{
		Use:     "status [NAME]",
		Short:   "Show a run's agents, its spend and the time left",
		Example: "  chela experiment status haggle",
		Args:    takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return show(a, a.printListing)(a.lab.List(cmd.Context()))
			}
			return show(a, a.printStatus)(a.lab.Status(cmd.Context(), args[0], id))
		},
	}
	addRunFlag(cmd, &id)
	return cmd
}

func (a *app) printStatus(s run.Status) {
	if s.Error != "" {
		defer a.printf("\nProblem: %s\n", s.Error)
	}
	r := s.Run
	switch {
	case r == nil:
		a.printf("%s has not run yet. Start it with `%s`.\n", s.Name, a.command("run", s.Name))
		return
	case r.State == experiment.Running:
		a.printf("%s is running, with %s left.\n", s.Name, seconds(s.RemainingSeconds))
	case r.State == experiment.Starting:
		a.printf("%s is starting.\n", s.Name)
	default:
		a.printf("%s %s.\n", s.Name, outcome(*r))
	}
	messages, spend := strconv.Itoa(r.Messages), dollars(r.Cost)
	if r.MaxMessages > 0 {
		messages += " of " + strconv.Itoa(r.MaxMessages)
	}
	if r.MaxCost > 0 {
		spend += " of " + dollars(r.MaxCost)
	}
	a.printf("\nRun:       %s\nRoom:      %s\nMessages:  %s\nSpend:     %s\n\n", runName(*r), r.Room, messages, spend)
	rows := [][]string{{"AGENT", "STATE", "PID", "PORT", "SPEND", "DETAIL"}}
	for _, agent := range r.Agents {
		pid, port := "-", "-"
		if agent.State == experiment.Running {
			pid, port = strconv.Itoa(agent.PID), strconv.Itoa(agent.Port)
		}
		rows = append(rows, []string{agent.Name, string(agent.State), pid, port, dollars(agent.Cost), agent.Error})
	}
	a.printTable(rows)
}

func seconds(n int) string { return (time.Duration(n) * time.Second).String() }

func dollars(amount float64) string { return fmt.Sprintf("$%.4f", amount) }

func runName(r experiment.Record) string {
	if r.Series == nil {
		return r.Run
	}
	return fmt.Sprintf("%s (%d of %d)", r.Run, r.Series.Index, r.Series.Of)
}

// outcome says how a run ended, to follow its name.
func outcome(r experiment.Record) string {
	if r.State == experiment.Failed {
		return "failed: " + r.Error
	}
	why := map[experiment.Reason]string{
		experiment.TimedOut: "at its timeout of " + r.Timeout, experiment.Requested: "on request", experiment.Idle: "after " + r.Idle + " of quiet",
		experiment.MessageCap: "at its cap on messages", experiment.CostCap: "at its cap on spend",
	}[r.Reason]
	return strings.TrimSuffix("stopped "+why+"; "+r.Error, "; ")
}

func confinement(r experiment.Record) string {
	return map[setup.Confinement]string{
		setup.Sandboxed: "The agents keep to their workspaces, and their commands run in a sandbox.",
		setup.NoExec:    "The agents keep to their workspaces. Bubblewrap is missing or does not work here, so only those with a sandbox of their own can run commands.",
		setup.Container: "Each agent runs in a container, on the host's network.",
		setup.Host:      "The agents are not confined, beyond what their own configs say.",
	}[setup.Confinement(r.Confinement)]
}
