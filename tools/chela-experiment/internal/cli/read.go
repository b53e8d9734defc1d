package cli

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lab"
)

func (a *app) messagesCommand() *cobra.Command {
	var id string
	cmd := &cobra.Command{
		Use:     "messages NAME [LIMIT]",
		Short:   "Print the room's last messages",
		Long:    fmt.Sprintf("Print the room's last messages, %d unless a limit is given. This needs no homeserver.", lab.DefaultLimit),
		Example: "  chela experiment messages haggle 50",
		Args:    takes(1, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			limit := lab.DefaultLimit
			if len(args) == 2 {
				limit, _ = strconv.Atoi(args[1]) // what is no number is refused as 0
			}
			return show(a, func(t lab.Transcript) {
				for _, m := range t.Messages {
					a.printMessage(m)
				}
			})(a.lab.Messages(args[0], id, limit))
		},
	}
	addRunFlag(cmd, &id)
	return cmd
}

// printMessage indents the later lines, so that none can pass for another sender's.
func (a *app) printMessage(m experiment.Message) {
	body := strings.ReplaceAll(strings.TrimSpace(conversation.Printable(m.Body)), "\n", "\n    ")
	a.printf("%s %s  %s\n", time.UnixMilli(m.Timestamp).Format(time.TimeOnly), m.Sender, body)
}

func (a *app) watchCommand() *cobra.Command {
	var id string
	cmd := &cobra.Command{
		Use:     "watch NAME",
		Short:   "Print the room's messages as they come, from the seed until the run ends",
		Example: "  chela experiment watch haggle\n  chela experiment watch haggle --json | jq -r .body",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			feed, err := a.lab.Watch(args[0], id, "")
			if err != nil {
				return err
			}
			return feed.Follow(cmd.Context(), func(lines []lab.Line, ended bool) error {
				if err := printLines(a, lines, a.printMessage); err != nil || !ended {
					return err
				}
				record, err := feed.Run.Record()
				if err == nil {
					fmt.Fprintf(a.stderr, "The run %s.\n", conversation.Printable(outcome(record)))
				}
				return err
			})
		},
	}
	addRunFlag(cmd, &id)
	return cmd
}

func (a *app) logsCommand() *cobra.Command {
	var id string
	var follow bool
	cmd := &cobra.Command{
		Use:     "logs NAME [AGENT]",
		Short:   "Print the agents' finished turns, with their tool calls",
		Long:    "Print the agents' finished turns, oldest first. With --json, each line is an openclaw-conversation-v1 record.",
		Example: "  chela experiment logs haggle buyer --follow",
		Args:    takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			feed, err := a.lab.Logs(args[0], id, append(args, "")[1], "")
			if err != nil {
				return err
			}
			if follow {
				return feed.Follow(cmd.Context(), func(lines []lab.Line, _ bool) error { return printLines(a, lines, a.printRecord) })
			}
			lines, _, err := feed.Next(cmd.Context())
			if err != nil {
				return err
			}
			if len(lines) == 0 {
				fmt.Fprintln(a.stderr, "No turn has finished.")
			}
			return printLines(a, lines, a.printRecord)
		},
	}
	addRunFlag(cmd, &id)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the run ends")
	return cmd
}

func (a *app) printRecord(r conversation.Record) {
	for _, turn := range r.Turns {
		a.printf("%s  %s\n\n", r.Session.AgentID, strings.TrimSpace(turn.String()))
	}
}

// printLines prints a line of JSON each if that was asked for, and otherwise text.
func printLines[T any](a *app, lines []lab.Line, text func(T)) error {
	for _, line := range lines {
		var value T
		if a.json {
			fmt.Fprintf(a.stdout, "%s\n", line.JSON)
		} else if err := json.Unmarshal(line.JSON, &value); err != nil {
			return fmt.Errorf("a line of the run is damaged: %w", err)
		} else {
			text(value)
		}
	}
	return nil
}
