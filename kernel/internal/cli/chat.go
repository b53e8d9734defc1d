package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/chela/chela/sdk/client"
)

const (
	sampleMessage = "read AGENTS.md"
	chatHelp      = `/new       start the session afresh
/status    show the session, its model and its tokens
/approve   answer another session's request: /approve ID allow-once|allow-always|deny
/dashboard show a link that opens the Control UI
/exit      leave, as does Ctrl-D
Ctrl-C stops a turn, or clears the line. The arrow keys recall earlier messages.`
)

func init() { register(newChatCommand) }

// chatOptions are the choices of `chela chat`.
type chatOptions struct {
	// to holds the agent, session and model of every message.
	to client.Message
	// sample runs one turn of our own instead of reading any input.
	sample bool
	// onTerminal is given a writer that prints above the prompt.
	onTerminal func(io.Writer)
}

func newChatCommand(a *app) *cobra.Command {
	var options chatOptions
	cmd := &cobra.Command{
		Use:   "chat",
		Short: "Talk to an agent in the terminal",
		Long: "Talk to an agent, watch its tool calls, and answer its requests for approval. When no gateway\n" +
			"is running, one runs for the length of the chat.\n\n" + chatHelp + "\n\n" +
			"Without a terminal, each line of input is one message, an approval waits for\n" +
			"`chela approvals resolve`, and the exit status is 1 if a turn failed. With --json, each step\n" +
			"of a turn is printed as one line.",
		Example: "  chela chat\n  chela chat --agent work --session-key planning\n  printf 'ls\\nread notes.txt\\n' | chela chat",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.chat(cmd.Context(), options) },
	}
	a.addSessionFlags(cmd, &options.to)
	cmd.Flags().BoolVar(&options.sample, "sample", false, "run one sample turn in a session of its own, and exit")
	a.addClientFlags(cmd)
	return cmd
}

// chat is one conversation. Only the goroutine that runs it touches its fields.
type chat struct {
	*app
	to      client.Message
	console console
	view    chatView
	// terminal is the console, if a person is at it. Both it and interrupts are nil otherwise.
	terminal   *terminal
	interrupts <-chan struct{}

	// gateway and events are nil while there is no connection.
	gateway *client.Client
	events  <-chan client.Event
	// lost says why events was closed.
	lost *error
	// cleanups undo what connect did.
	cleanups []func()
}

// chat runs until its input or ctx ends.
func (a *app) chat(ctx context.Context, options chatOptions) error {
	c := &chat{app: a, to: options.to, console: newPipeConsole(a.stdin, a.stdout)}
	in, canType := asTerminal(a.stdin)
	out, canSee := asTerminal(a.stdout)
	interactive := canType && canSee && !options.sample && !a.json
	c.view = chatView{out: a.stdout, json: a.json, color: canSee && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
	defer c.disconnect()
	if err := c.connect(ctx, interactive); err != nil {
		return err
	}
	if options.sample {
		c.to.SessionKey = cmp.Or(c.to.SessionKey, "sample")
		c.view.line(bold, "> "+sampleMessage)
		succeeded := c.turn(ctx, sampleMessage)
		if !a.json {
			fmt.Fprintln(c.stderr, "While a gateway runs (`chela gateway`), `chela dashboard` opens the Control UI.")
		}
		return chatStatus(ctx, succeeded)
	}
	if interactive {
		t, restore, err := openTerminal(in, out)
		if err != nil {
			return err
		}
		defer restore()
		c.terminal, c.console, c.view.out, c.interrupts = t, t, t, t.interrupts
		if options.onTerminal != nil {
			options.onTerminal(t)
		}
		if err := c.greet(ctx); err != nil {
			return err
		}
	}
	return c.converse(ctx)
}

func chatStatus(ctx context.Context, succeeded bool) error {
	switch {
	case ctx.Err() != nil:
		return interrupted
	case !succeeded:
		return exitCode(1)
	}
	return nil
}

// connect starts a gateway if none runs. That one has channels only while a person chats.
func (c *chat) connect(ctx context.Context, interactive bool) error {
	options := client.Options{Approver: interactive}
	connection, err := c.dialAs(ctx, options)
	done := func() { connection.Close() }
	if errors.Is(err, errNoGateway) {
		const notice = "No gateway was running, so one runs until this chat ends."
		if connection, done, err = c.dialOwn(ctx, !interactive, options); err == nil && interactive {
			c.view.line(dim, notice)
		} else if err == nil {
			fmt.Fprintln(c.stderr, notice)
		}
	}
	if err != nil {
		return err
	}
	subscription, events, lost := connection.Subscribe(), make(chan client.Event), new(error)
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var relay sync.WaitGroup
	relay.Go(func() {
		defer close(events)
		for {
			var event client.Event
			if event, *lost = subscription.Next(ctx); *lost != nil {
				return
			}
			select {
			case events <- event:
			case <-ctx.Done():
			}
		}
	})
	c.gateway, c.events, c.lost, c.cleanups = connection, events, lost, []func(){cancel, relay.Wait, done}
	return nil
}

func (c *chat) disconnect() {
	for _, cleanup := range c.cleanups {
		cleanup()
	}
	c.gateway, c.events, c.cleanups = nil, nil, nil
}

func (c *chat) greet(ctx context.Context) error {
	var history struct {
		SessionKey string
		Messages   []client.Entry
	}
	if err := c.gateway.Call(ctx, "chat.history", map[string]string{"sessionKey": cmp.Or(c.to.SessionKey, "main"), "agentId": c.to.AgentID}, &history); err != nil {
		return err
	}
	for _, entry := range history.Messages {
		if entry.Role == "user" {
			c.terminal.history.Add(entry.Text())
		}
	}
	state := "New session " + history.SessionKey + "."
	if len(history.Messages) > 0 {
		state = "Continuing " + history.SessionKey + "; /new starts afresh."
	}
	c.view.line(dim, printable(state)+" /help lists commands, and Ctrl-D leaves.")
	if link, err := c.signInLink(ctx, c.gateway); err == nil {
		c.view.line(dim, link.String()+" /dashboard makes another.")
	}
	pending, err := c.gateway.Approvals(ctx)
	for _, request := range pending {
		c.view.approvalElsewhere(request, approveInChat)
	}
	return err
}

func (c *chat) converse(ctx context.Context) error {
	succeeded := true
	for {
		line, err := c.nextMessage(ctx)
		switch command := strings.TrimSpace(line); {
		case errors.Is(err, io.EOF), ctx.Err() != nil, command == "/exit", command == "/quit":
			return chatStatus(ctx, succeeded || c.terminal != nil)
		case err != nil:
			return err
		case command == "/help":
			c.view.line(dim, chatHelp)
		case command == "/dashboard":
			succeeded = c.showDashboard(ctx) && succeeded
		case command != "":
			succeeded = c.turn(ctx, line) && succeeded
		}
	}
}

func (c *chat) showDashboard(ctx context.Context) bool {
	var link signInLink
	var err error
	if c.gateway == nil {
		err = c.connect(ctx, c.terminal != nil)
	}
	if err == nil {
		link, err = c.signInLink(ctx, c.gateway)
	}
	if err != nil {
		c.view.failure(err.Error())
		return false
	}
	c.view.line(dim, link.String())
	return true
}

type typedLine struct {
	text string
	err  error
}

// startPrompt reads a line in the background. Stop must be called, and takes the prompt down.
func startPrompt(ctx context.Context, read func(context.Context, string) (string, error), prompt string) (lines <-chan typedLine, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan typedLine, 1)
	var reading sync.WaitGroup
	reading.Go(func() {
		text, err := read(ctx, prompt)
		result <- typedLine{text, err}
	})
	return result, func() { cancel(); reading.Wait() }
}

// nextMessage waits for a line, and meanwhile shows what other sessions ask for. Ctrl-C gives an empty line.
func (c *chat) nextMessage(ctx context.Context) (string, error) {
	lines, stop := startPrompt(ctx, c.console.readLine, c.view.paint(bold, "> "))
	defer stop()
	for {
		select {
		case line := <-lines:
			return line.text, line.err
		case <-c.interrupts:
			stop()
			c.view.line(dim, "To leave, press Ctrl-D or type /exit.")
			return "", nil
		case event, open := <-c.events:
			if !open {
				c.connectionLost("The next message reconnects.")
			} else if request, ok := event.Approval(); ok && c.terminal != nil {
				c.view.approvalElsewhere(request, approveInChat)
			}
		}
	}
}

func (c *chat) connectionLost(advice string) {
	c.view.failure((*c.lost).Error() + ". " + advice)
	c.disconnect()
}
