package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/sdk/plainjson"
)

func newSessionsTailCommand(a *app) *cobra.Command {
	var agentID, key string
	var last int
	var follow bool
	cmd := &cobra.Command{
		Use:               "tail [KEY]",
		Short:             "Print the end of a transcript",
		Long:              "Print the end of a session's transcript, by default of the session used last.\nKEY may also be the id of a session that has been reset. With --json, each entry is one line.",
		Example:           "  chela sessions tail\n  chela sessions tail main -n 100 --follow",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeSessionKeys,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return a.withStore(ctx, func(db *store.Store) error {
				found, err := a.findSession(ctx, db, agentID, cmp.Or(append(args, key)...))
				if err != nil {
					return err
				}
				printed := 0
				if last > 0 {
					printed = max(found.Messages-last, 0)
				}
				if printed, err = a.printEntriesFrom(ctx, db, found.ID, printed); err == nil && follow {
					err = a.followSession(ctx, db, found, printed)
				}
				return err
			})
		},
	}
	cmd.Flags().StringVar(&agentID, "agent", "", "the agent, where KEY is only a name such as main")
	cmd.Flags().StringVar(&key, "session-key", "", "the same as KEY")
	cmd.Flags().IntVarP(&last, "tail", "n", 20, "print this many entries; 0 prints all")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing new entries, across resets")
	return cmd
}

func (a *app) findSession(ctx context.Context, db *store.Store, agentID, key string) (store.Session, error) {
	if key == "" {
		latest, err := db.Sessions(ctx, store.SessionFilter{AgentID: agentID, Limit: 1})
		if len(latest) == 0 {
			return store.Session{}, cmp.Or(err, errors.New("there are no sessions yet; start one with `chela chat`"))
		}
		return latest[0], nil
	}
	if found, err := db.SessionByID(key); err == nil {
		return found, nil
	}
	if !strings.HasPrefix(key, "agent:") {
		snap, err := a.config(ctx)
		if err != nil {
			return store.Session{}, err
		}
		if _, key, err = session.Resolve(snap, agentID, key); err != nil {
			return store.Session{}, err
		}
	}
	found, err := db.SessionByKey(key)
	if errors.Is(err, store.ErrNotFound) {
		err = noSuchSession(key)
	}
	return found, err
}

func (a *app) followSession(ctx context.Context, db *store.Store, current store.Session, printed int) (err error) {
	for tick := time.Tick(250 * time.Millisecond); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		// The successor is looked up first, so that none of the old session's entries are missed.
		next, nextErr := db.SessionByKey(current.Key)
		if printed, err = a.printEntriesFrom(ctx, db, current.ID, printed); errors.Is(err, store.ErrNotFound) || ctx.Err() != nil {
			err = nil
		}
		if nextErr == nil && next.ID != current.ID {
			current, printed = next, 0
		}
	}
	return err
}

// printEntriesFrom prints a transcript from an index on, and returns its length.
func (a *app) printEntriesFrom(ctx context.Context, db *store.Store, id string, from int) (int, error) {
	var lines [][]byte
	// Entries counts from the end, which a running gateway moves: read until it holds still.
	for length := from; ; {
		found, err := db.SessionByID(id)
		if err != nil {
			return from, err
		}
		if found.Messages <= length {
			break
		}
		length = found.Messages
		if lines, err = db.Entries(ctx, id, length-from); err != nil {
			return from, err
		}
	}
	entries, err := session.Decode(lines)
	if err != nil {
		return from, err
	}
	encoder := plainjson.NewEncoder(a.stdout)
	for _, entry := range entries {
		if a.json {
			err = encoder.Encode(entry)
		} else {
			_, err = fmt.Fprintln(a.stdout, describeEntry(entry))
		}
		if err != nil {
			return from, err
		}
	}
	return from + len(entries), nil
}

// describeEntry indents what follows the first line, so that no text can pass for another entry.
func describeEntry(entry session.Entry) string {
	who, text := entry.Role, printable(strings.TrimSpace(entry.Text))
	switch {
	case entry.Sender != nil:
		who = entry.Sender.String()
	case entry.Role == session.Tool && entry.IsError:
		who, text = entry.ToolName+" failed", excerpt(entry.Text, 300)
	case entry.Role == session.Tool:
		who, text = entry.ToolName+" returned", excerpt(entry.Text, 100)
	}
	for _, image := range entry.Images {
		text += "\n[" + redact.Visible(image.MediaType) + "]"
	}
	for _, call := range entry.ToolCalls {
		text += "\n→ " + redact.Visible(call.Name) + " " + excerpt(call.Arguments, 200)
	}
	return entry.Time.Local().Format(time.DateTime) + " " + redact.Visible(who) + ": " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ")
}
