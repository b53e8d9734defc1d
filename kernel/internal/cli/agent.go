package cli

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/chela/chela/sdk/client"
)

const (
	maxMessageBytes = 4 << 20
	maxImageBytes   = 10 << 20
	thinkingUsage   = "how hard the model thinks: off, minimal, low, medium, high, xhigh, max or adaptive (default: the agent's thinkingDefault)"
	// interrupted is the status that shells give a command which Ctrl-C ended.
	interrupted exitCode = 130
)

func init() { register(newAgentCommand) }

func newAgentCommand(a *app) *cobra.Command {
	var message client.Message
	var file string
	var seconds uint32
	var local bool
	cmd := &cobra.Command{
		Use:   "agent -m MESSAGE",
		Short: "Run one turn and print the reply",
		Long: "Send one message to an agent and print its reply. Ctrl-C stops the turn.\n\n" +
			"When no gateway is running, one runs inside this command, without channels. A call that\n" +
			"needs approval is shown on standard error, and waits for `chela approvals resolve`.",
		Example: "  chela agent -m \"What is in notes.txt?\"\n" +
			"  git diff | chela agent --session-key review --message-file -\n" +
			"  chela agent -m \"Sum up the day\" --channel telegram --to 123456789 --deliver",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if file != "" {
				if message.Text, err = a.readMessage(file); err != nil {
					return err
				}
			}
			if strings.TrimSpace(message.Text) == "" {
				return errors.New("there is no message; give one with -m or --message-file")
			}
			message.ID, message.Timeout = rand.Text(), time.Duration(seconds)*time.Second
			if err = a.runAgent(cmd.Context(), message, local); err != nil && !errors.Is(err, interrupted) {
				return a.reportCallError(err)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&message.Text, "message", "m", "", "what to say")
	flags.StringVar(&file, "message-file", "", "read the message from a file, or with - from standard input")
	a.addSessionFlags(cmd, &message)
	flags.StringVar(&message.SessionID, "session-id", "", "choose the session by its id")
	flags.StringVarP(&message.To, "to", "t", "", "use the session of this person on --channel")
	flags.StringVar(&message.Channel, "channel", "", "the channel of --to, such as telegram")
	flags.StringVar(&message.AccountID, "account", "", "the channel's account (default: its default one)")
	flags.BoolVar(&message.Deliver, "deliver", false, "also send the reply to --to; needs a running gateway")
	flags.Uint32Var(&seconds, "timeout", 0, "stop the turn after this many seconds (default: the agent's timeoutSeconds)")
	flags.BoolVar(&local, "local", false, "run inside this command, and fail if a gateway is running")
	a.addClientFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("message", "message-file")
	cmd.MarkFlagsMutuallyExclusive("session-key", "session-id")
	cmd.MarkFlagsMutuallyExclusive("local", "url")
	cmd.MarkFlagsMutuallyExclusive("local", "deliver")
	return cmd
}

func (a *app) runAgent(ctx context.Context, message client.Message, local bool) (err error) {
	var c *client.Client
	done := func() { c.Close() }
	switch {
	case local:
		c, done, err = a.dialOwn(ctx, true, client.Options{})
	case message.Deliver:
		c, err = a.dial(ctx)
	default:
		c, done, err = a.dialOrStart(ctx)
	}
	if err != nil {
		return err
	}
	defer done()
	stopShowing := a.showApprovals(ctx, c, message.ID)
	reply, err := c.Ask(ctx, message)
	stopShowing()
	if ctx.Err() != nil {
		return errors.Join(interrupted, stopRun(ctx, c, client.Run{ID: message.ID}))
	} else if err != nil {
		return err
	}
	return a.printReply(reply)
}

// showApprovals says what a run waits for, since it would otherwise seem to hang.
func (a *app) showApprovals(ctx context.Context, c *client.Client, runID string) (stop func()) {
	events := c.Subscribe()
	var showing sync.WaitGroup
	showing.Go(func() {
		for event, err := events.Next(ctx); err == nil; event, err = events.Next(ctx) {
			if request, ok := event.Approval(); ok && request.RunID == runID {
				(&chatView{out: a.stderr}).approvalElsewhere(request, approveInShell)
			}
		}
	})
	return func() { events.Close(); showing.Wait() }
}

// stopRun ends a turn whose command was interrupted, and waits briefly for that to be recorded.
func stopRun(ctx context.Context, c *client.Client, run client.Run) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if stopped, err := c.Stop(ctx, run); !stopped {
		return err
	}
	return c.Call(ctx, "agent.wait", map[string]string{"runId": run.ID}, nil)
}

// printReply leaves the text as it is, unless it goes to a terminal.
func (a *app) printReply(reply client.Reply) error {
	if a.json {
		return a.printJSON(reply)
	}
	if _, ok := asTerminal(a.stdout); ok {
		reply.Text = printable(reply.Text)
	}
	_, err := fmt.Fprintln(a.stdout, strings.TrimSuffix(reply.Text, "\n"))
	if reply.Truncated {
		fmt.Fprintln(a.stderr, "chela: the reply stopped at the model's output limit")
	}
	return err
}

func (a *app) addSessionFlags(cmd *cobra.Command, message *client.Message) {
	cmd.Flags().StringVar(&message.AgentID, "agent", "", "the agent's id (default: the default agent)")
	cmd.Flags().StringVar(&message.Model, "model", "", "use this model, as provider/id, instead of the agent's")
	cmd.Flags().StringVar(&message.Thinking, "thinking", "", thinkingUsage)
	cmd.Flags().StringVar(&message.SessionKey, "session-key", "", "the session, as a name or a full key (default: main)")
}

func (a *app) readMessage(path string) (string, error) {
	data, err := a.readUpTo(path, maxMessageBytes)
	if err == nil && !utf8.Valid(data) {
		err = fmt.Errorf("%s is not UTF-8 text", path)
	}
	return string(bytes.TrimPrefix(data, []byte("\ufeff"))), err
}

// readUpTo reads a file, or for "-" standard input.
func (a *app) readUpTo(path string, limit int) ([]byte, error) {
	source, name := a.stdin, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source, name = file, path
	}
	data, err := io.ReadAll(io.LimitReader(source, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return data, err
}
