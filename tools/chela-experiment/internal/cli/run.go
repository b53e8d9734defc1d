package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lab"
	"github.com/chela/chela/tools/chela-experiment/internal/review"
	"github.com/chela/chela/tools/chela-experiment/internal/run"
)

func (a *app) runCommand(restart bool) *cobra.Command {
	var o run.Options
	var wait bool
	var judging lab.ReviewOptions
	cmd := &cobra.Command{
		Use:   "run NAME",
		Short: "Start a gateway for each agent, and post the seed",
		Long: "Start a gateway for each agent in a new room, and post the seed. The run goes on after this command, and stops by itself.\n" +
			"File tools keep to the agent's workspace, and commands run in a sandbox, or not at all where there is none.",
		Example: "  chela experiment run haggle --timeout 10m --max-cost 2\n  chela experiment run haggle --repeat 5 --idle 20s",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, name := range []string{"repeat", "max-messages", "max-cost"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "0" {
					return fmt.Errorf("--%s must be more than 0", name)
				}
			}
			started, err := a.lab.Run(cmd.Context(), args[0], o, restart)
			if err != nil {
				return err
			}
			for _, warning := range started.Run.Warnings {
				fmt.Fprintln(a.stderr, "warning:", conversation.Printable(warning))
			}
			if !wait && o.Repeat == 0 {
				return show(a, a.printStarted)(started, nil)
			}
			return a.await(cmd.Context(), started, judging, o.Repeat > 0)
		},
	}
	if restart {
		cmd.Use, cmd.Short, cmd.Example = "restart NAME", "Stop the run, and start another", "  chela experiment restart haggle"
		cmd.Long = "Stop the run, if there is one, and start another. It keeps the last run's runtime, timeout, idle time and caps unless others are given."
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Timeout, "timeout", "", "stop this long after the seed, as a `duration` such as 10m (default "+run.DefaultTimeout+")")
	flags.StringVar(&o.Idle, "idle", "", "stop when nobody has spoken or worked for this `duration`")
	flags.IntVar(&o.MaxMessages, "max-messages", 0, "stop when the agents have sent `N` messages")
	flags.Float64Var(&o.MaxCost, "max-cost", 0, "stop when the agents have spent this many US `dollars`")
	flags.IntVar(&o.Repeat, "repeat", 0, "make `N` runs in turn, wait for them, and print pass rates")
	flags.StringVar(&judging.Model, "model", "", "with --repeat, the judge, as `provider/id`")
	flags.BoolVar(&wait, "wait", false, "return only when the run has ended")
	flags.StringVar(&o.Runtime, "runtime", "", "process (the default), or compose for containers")
	flags.BoolVar(&o.UnsafeHost, "unsafe-host", false, "add no confinement: unless its config says otherwise, an agent can do all that you can")
	a.addHomeserverFlag(cmd)
	return cmd
}

func (a *app) printStarted(s run.Started) {
	a.printf("%s is running with %s, and stops in %s.\n%s\nFolder: %s\nFollow it with `%s`.\n\n",
		s.Name, strings.Join(s.Agents, ", "), seconds(s.RemainingSeconds), confinement(*s.Run),
		near(filepath.Join(string(a.lab.Root), s.Name, "runs", s.Run.Run)), a.command("watch", s.Name))
	a.printf("Homeserver: %s\nUsername:   %s\nPassword:   %s\nRoom:       %s\n", s.Matrix.Homeserver, s.Matrix.Username, s.Matrix.Password, s.Matrix.Room)
}

// await tells of each run's end, and then reviews them if asked to. It fails if any run did.
func (a *app) await(ctx context.Context, started run.Started, judging lab.ReviewOptions, judge bool) error {
	e, err := a.lab.Root.Open(started.Name)
	if err != nil {
		return err
	}
	progress := io.Discard
	if !a.json {
		progress = a.stdout
		a.printStarted(started)
		a.printf("\n")
	}
	var last experiment.Record
	var verdict error
	err = run.Wait(ctx, e, started.Run.Run, func(r experiment.Record) {
		fmt.Fprintf(progress, "Run %s %s.\n", runName(r), conversation.Printable(outcome(r)))
		if last = r; r.Error != "" {
			verdict = errSaid
		}
	})
	if ctx.Err() != nil {
		return fmt.Errorf("the run goes on; end it with `%s`", a.command("stop", e.Name))
	} else if err != nil {
		return err
	}
	if judge {
		fmt.Fprintln(progress)
		err = show(a, a.printReview)(a.lab.Review(ctx, e.Name, judging))
	} else {
		err = show(a, func(run.Status) {})(run.Describe(e, &last), nil)
	}
	return cmp.Or(err, verdict)
}

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stop NAME",
		Short:   "End the run, and any repeats of it",
		Example: "  chela experiment stop haggle",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return show(a, a.printStatus)(a.lab.Stop(cmd.Context(), args[0]))
		},
	}
}

func (a *app) reviewCommand() *cobra.Command {
	var o lab.ReviewOptions
	cmd := &cobra.Command{
		Use:   "review NAME",
		Short: "Read a run against its acceptance criteria, and write a page",
		Long: "Print the facts of the latest run, and a model's verdict on each criterion, and write them to review.html in the run's folder.\n" +
			"For the runs of a --repeat, it gives pass rates. The judge is the model of your own gateway's config.",
		Example: "  chela experiment review haggle\n  chela experiment review haggle --model ollama/qwen3:8b",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return show(a, a.printReview)(a.lab.Review(cmd.Context(), args[0], o))
		},
	}
	addRunFlag(cmd, &o.Run)
	cmd.Flags().StringVar(&o.Model, "model", "", "the judge, as `provider/id`")
	cmd.Flags().BoolVar(&o.NoJudge, "no-judge", false, "call no model")
	return cmd
}

func (a *app) printReview(v *review.Review) { _ = v.WriteText(a.stdout) }
