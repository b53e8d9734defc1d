package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/sdk/client"
)

func init() { register(newWorkersCommand) }

// cloudWorker is a result of the environments methods.
type cloudWorker struct {
	ID     string `json:"id"`
	Type   string `json:"type"`
	Status string `json:"status"`
	Worker struct {
		Profile     string   `json:"profileId"`
		Provider    string   `json:"providerId"`
		State       string   `json:"state"`
		Reason      string   `json:"reason,omitempty"`
		AgeMs       int64    `json:"ageMs"`
		IdleMs      int64    `json:"idleMs,omitempty"`
		Sessions    []string `json:"attachedSessionKeys"`
		Desktop     bool     `json:"desktop"`
		Address     string   `json:"address,omitempty"`
		Workdir     string   `json:"workdir,omitempty"`
		Sealed      bool     `json:"sealed"`
		Unreachable string   `json:"unreachable,omitempty"`
	} `json:"worker"`
}

func newWorkersCommand(a *app) *cobra.Command {
	cmd := a.listWorkersCommand("workers", "Run sessions' commands and file tools on other machines")
	cmd.Example = "  chela workers create build\n  chela workers attach chela-k3v7q2mx --session main\n  chela workers destroy chela-k3v7q2mx"

	var key string
	create := a.changeWorkerCommand("create PROFILE", "Make a worker from a profile in cloudWorkers.profiles", "available", func(profile string) map[string]any {
		return map[string]any{"profileId": profile, "idempotencyKey": key}
	})
	create.Flags().StringVar(&key, "idempotency-key", "", "return the worker that was made with this key, if there is one")
	var force bool
	destroy := a.changeWorkerCommand("destroy WORKER", "End a worker's commands, and remove its machine", "unavailable", func(id string) map[string]any {
		return map[string]any{"environmentId": id, "force": force}
	})
	destroy.Flags().BoolVar(&force, "force", false, "forget the worker even if its machine cannot be removed")

	status := &cobra.Command{
		Use: "status WORKER", Short: "Show a worker, and check that it can be reached", Args: cobra.ExactArgs(1), Example: "  chela workers status chela-k3v7q2mx",
		RunE: func(cmd *cobra.Command, args []string) error {
			var w cloudWorker
			if err := a.call(cmd.Context(), "environments.status", map[string]any{"environmentId": args[0], "probe": true}, &w); err != nil {
				return err
			}
			return a.printWorker(w)
		},
	}
	a.addClientFlags(status)
	cmd.AddCommand(create, a.listWorkersCommand("list", "List the workers"), status, destroy,
		a.moveSessionCommand("attach WORKER", "Run a session's commands and file tools on a worker"),
		a.moveSessionCommand("detach", "Bring a session back to this host"))
	return cmd
}

func (a *app) listWorkersCommand(use, short string) *cobra.Command {
	var all, sweep bool
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs, Example: "  chela workers list --sweep",
		RunE: func(cmd *cobra.Command, _ []string) error {
			var listed struct {
				Environments []cloudWorker
				Profiles     []struct{ ID string }
				Problems     []string
			}
			if err := a.call(cmd.Context(), map[bool]string{false: "environments.list", true: "environments.sweep"}[sweep], nil, &listed); err != nil {
				return err
			}
			workers := slices.DeleteFunc(listed.Environments, func(w cloudWorker) bool {
				return !all && len(w.Worker.Sessions) == 0 && (w.Worker.State == "destroyed" || w.Worker.State == "failed")
			})
			err := a.printWorkers(workers, len(listed.Profiles) > 0)
			if err == nil && len(listed.Problems) > 0 {
				err = fmt.Errorf("there may be more orphans: %s", printable(strings.Join(listed.Problems, "; ")))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "include the workers that have ended")
	cmd.Flags().BoolVar(&sweep, "sweep", false, "first ask each provider for machines of which there is no record")
	a.addClientFlags(cmd)
	return cmd
}

func (a *app) printWorkers(workers []cloudWorker, anyProfile bool) (err error) {
	var rows [][]string
	for _, w := range workers {
		d := w.Worker
		rows = append(rows, []string{w.ID, d.Profile, d.State, wholeSeconds(d.AgeMs), d.Address, strings.Join(d.Sessions, " "), d.Reason})
	}
	switch {
	case a.json:
		return a.printJSON(workers)
	case len(rows) > 0:
		return a.printTable([]string{"WORKER", "PROFILE", "STATE", "AGE", "ADDRESS", "SESSIONS", "NOTE"}, rows)
	case anyProfile:
		_, err = fmt.Fprintln(a.stdout, "No workers. Make one with `chela workers create PROFILE`.")
	default:
		_, err = fmt.Fprintln(a.stdout, "No workers, and no profile in cloudWorkers.profiles to make one from.")
	}
	return err
}

func wholeSeconds(ms int64) string { return (time.Duration(ms/1000) * time.Second).String() }

func (a *app) printWorker(w cloudWorker) error {
	if a.json {
		return a.printJSON(w)
	}
	d := w.Worker
	rows := [][]string{
		{"Profile", d.Profile + " (" + d.Provider + ")"}, {"State", d.State}, {"Note", d.Reason}, {"Unreachable", d.Unreachable}, {"Address", d.Address},
		{"Folder", d.Workdir}, {"Age", wholeSeconds(d.AgeMs)}, {"Sessions", strings.Join(d.Sessions, " ")},
	}
	if w.Status == "available" {
		yesOrNo := map[bool]string{true: "yes", false: "no"}
		rows = append(rows, []string{"Idle", wholeSeconds(d.IdleMs)}, []string{"Desktop", yesOrNo[d.Desktop]}, []string{"Sealed", yesOrNo[d.Sealed]})
	}
	return a.printTable([]string{"Worker", w.ID}, slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
}

// changeWorkerCommand calls the method of the command's name, and waits for the worker to have the wanted status.
func (a *app) changeWorkerCommand(use, short, wanted string, params func(arg string) map[string]any) *cobra.Command {
	var noWait bool
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(1), Example: "  chela workers " + use,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.dial(cmd.Context())
			if err != nil {
				return err
			}
			defer c.Close()
			var w cloudWorker
			if err = c.Call(cmd.Context(), "environments."+cmd.Name(), params(args[0]), &w); err == nil && !noWait {
				w, err = a.awaitWorker(cmd.Context(), c, w)
			}
			if err != nil {
				return err
			}
			d := w.Worker
			if !noWait && w.Status != wanted && (cmd.Name() == "create" || d.State != "failed") {
				return fmt.Errorf("worker %s is in the state %s: %s", w.ID, d.State, printable(cmp.Or(d.Reason, "see `chela workers list --all`")))
			}
			if d.State == "destroyed" && len(d.Sessions) > 0 {
				defer fmt.Fprintln(a.stderr, "Its sessions can run nothing until you use `chela workers attach` or `chela workers detach`.")
			}
			return a.printWorker(w)
		},
	}
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the work has begun")
	a.addClientFlags(cmd)
	return cmd
}

func (a *app) awaitWorker(ctx context.Context, c *client.Client, w cloudWorker) (cloudWorker, error) {
	for id, shown := w.ID, ""; w.Status == "starting" || w.Status == "stopping"; {
		if progress := strings.TrimSuffix(id+": "+w.Worker.State+", "+w.Worker.Reason, ", "); progress != shown && !a.json {
			fmt.Fprintln(a.stderr, printable(progress))
			shown = progress
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return w, fmt.Errorf("stopped waiting, and the gateway goes on; see `chela workers status %s`", id)
		}
		w = cloudWorker{}
		if err := c.Call(ctx, "environments.status", map[string]any{"environmentId": id}, &w); err != nil {
			return w, fmt.Errorf("%w; see `chela workers status %s`", err, id)
		}
	}
	return w, nil
}

func (a *app) moveSessionCommand(use, short string) *cobra.Command {
	var agentID, sessionKey string
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " ")), Example: "  chela workers " + use + " --session main",
		RunE: func(cmd *cobra.Command, args []string) error {
			var moved map[string]string
			params := map[string]string{"environmentId": strings.Join(args, ""), "agentId": agentID, "sessionKey": sessionKey}
			if err := a.call(cmd.Context(), "environments."+cmd.Name(), params, &moved); err != nil {
				return err
			}
			if a.json {
				return a.printJSON(moved)
			}
			_, err := fmt.Fprintf(a.stdout, "Session %s now runs on %s.\n", printable(moved["sessionKey"]), cmp.Or(moved["environmentId"], "this host"))
			return err
		},
	}
	cmd.Flags().StringVar(&sessionKey, "session", "main", "the session's key")
	cmd.Flags().StringVar(&agentID, "agent", "", "the agent, if the key does not name one (default: the default agent)")
	a.addClientFlags(cmd)
	return cmd
}
