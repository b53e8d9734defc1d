package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/api"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/store"
)

func init() { register(newSessionsCommand) }

func newSessionsCommand(a *app) *cobra.Command {
	cmd := newSessionsListCommand(a)
	cmd.Use, cmd.Short = "sessions", "List, read, reset and delete sessions"
	cmd.AddCommand(newSessionsListCommand(a), newSessionsTailCommand(a), newSessionsCleanupCommand(a),
		newSessionsEndCommand(a, "reset", "Start sessions afresh, and keep their old transcripts"),
		newSessionsEndCommand(a, "delete", "Remove sessions and their transcripts for good"))
	return cmd
}

func newSessionsListCommand(a *app) *cobra.Command {
	var filter store.SessionFilter
	var minutes uint32
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List sessions, the most recently used first",
		Example: "  chela sessions --active 60\n  chela sessions list --agent main --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if minutes > 0 {
				filter.ActiveSince = time.Unix(time.Now().Unix()-60*int64(minutes), 0)
			}
			sessions, err := a.sessions(cmd.Context(), filter)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(api.SessionList(sessions))
			case len(sessions) == 0:
				fmt.Fprintln(a.stdout, "No sessions.")
				return nil
			}
			rows := make([][]string, len(sessions))
			for i, s := range sessions {
				rows[i] = []string{s.Key, s.UpdatedAt.Local().Format("2006-01-02 15:04"), strconv.Itoa(s.Messages),
					strconv.FormatInt(s.InputTokens, 10), strconv.FormatInt(s.OutputTokens, 10), s.Model}
			}
			return a.printTable([]string{"KEY", "UPDATED", "MESSAGES", "TOKENS IN", "TOKENS OUT", "MODEL"}, rows)
		},
	}
	cmd.Flags().StringVar(&filter.AgentID, "agent", "", "only this agent's sessions")
	cmd.Flags().Bool("all-agents", false, "every agent's sessions (the default)")
	cmd.Flags().Uint32Var(&minutes, "active", 0, "only those used in the last `MINUTES`")
	cmd.Flags().IntVar(&filter.Limit, "limit", 0, "at most this many (default: all)")
	cmd.MarkFlagsMutuallyExclusive("agent", "all-agents")
	return cmd
}

func (a *app) sessions(ctx context.Context, filter store.SessionFilter) (sessions []store.Session, err error) {
	err = a.withStore(ctx, func(db *store.Store) error {
		sessions, err = db.Sessions(ctx, filter)
		return err
	})
	return sessions, err
}

func (a *app) completeSessionKeys(cmd *cobra.Command, _ []string, _ string) (keys []string, _ cobra.ShellCompDirective) {
	sessions, _ := a.sessions(cmd.Context(), store.SessionFilter{Limit: 200})
	for _, s := range sessions {
		keys = append(keys, redact.Visible(s.Key))
	}
	return keys, cobra.ShellCompDirectiveNoFileComp
}

// newSessionsEndCommand goes through a gateway, which stops the session's turn and tells the hooks.
func newSessionsEndCommand(a *app, verb, short string) *cobra.Command {
	var agentID string
	var yes bool
	cmd := &cobra.Command{
		Use:               verb + " KEY...",
		Short:             short,
		Example:           "  chela sessions " + verb + " main\n  chela sessions " + verb + " agent:work:telegram:direct:123456789",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeSessionKeys,
		RunE: func(cmd *cobra.Command, keys []string) error {
			ctx := cmd.Context()
			if verb == "delete" && !yes && !a.confirmDeletion(ctx, keys) {
				return errors.New("nothing was deleted")
			}
			c, done, err := a.dialOrStart(ctx)
			if err != nil {
				return err
			}
			defer done()
			var failures []error
			ended := []string{}
			for _, key := range keys {
				result := struct {
					Key     string
					Deleted bool
				}{Deleted: true}
				err := c.Call(ctx, "sessions."+verb, map[string]string{"key": key, "agentId": agentID}, &result)
				if err == nil && !result.Deleted {
					err = noSuchSession(result.Key)
				}
				if failures = append(failures, err); err == nil {
					ended = append(ended, result.Key)
				}
			}
			past := map[string]string{"reset": "Reset", "delete": "Deleted"}[verb]
			if a.json {
				return errors.Join(append(failures, a.printJSON(map[string]any{strings.ToLower(past): ended}))...)
			}
			for _, key := range ended {
				fmt.Fprintf(a.stdout, "%s %s.\n", past, redact.Visible(key))
			}
			return errors.Join(failures...)
		},
	}
	cmd.Flags().StringVar(&agentID, "agent", "", "the agent, where KEY is only a name such as main")
	if verb == "delete" {
		cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask first, even on a terminal")
	}
	a.addClientFlags(cmd)
	return cmd
}

// confirmDeletion asks only where a person can answer.
func (a *app) confirmDeletion(ctx context.Context, keys []string) bool {
	if _, ok := asTerminal(a.stdin); !ok {
		return true
	}
	fmt.Fprintf(a.stderr, "Delete %s for good? [y/N] ", redact.Visible(strings.Join(keys, ", ")))
	answer, _ := newPipeConsole(a.stdin, a.stderr).readLine(ctx, "")
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func noSuchSession(key string) error {
	return fmt.Errorf("there is no session %q; see `chela sessions`", key)
}
