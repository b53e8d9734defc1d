package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/sdk/client"
)

func init() { register(newInferCommand) }

func newInferCommand(a *app) *cobra.Command {
	model := &cobra.Command{Use: "model", Short: "Call a language model"}
	model.AddCommand(newInferRunCommand(a))
	cmd := &cobra.Command{Use: "infer", Short: "Call a model directly, with no agent around it"}
	cmd.AddCommand(model)
	return cmd
}

func newInferRunCommand(a *app) *cobra.Command {
	var message client.Message
	var files []string
	var viaGateway bool
	cmd := &cobra.Command{
		Use:   "run --prompt TEXT",
		Short: "Make one model call and print the answer",
		Long: "Make one model call, with no tools, no workspace files and no session: the quickest check\n" +
			"that a provider and its key work. It goes through the running gateway if there is one.",
		Example: "  chela infer model run --prompt \"Say hello\"\n" +
			"  chela infer model run --gateway --model ollama/llava --prompt \"What is this?\" --file photo.jpg",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if message.Text == "-" {
				if message.Text, err = a.readMessage("-"); err != nil {
					return err
				}
			}
			if strings.TrimSpace(message.Text) == "" {
				return errors.New("there is no prompt; give one with --prompt")
			}
			for _, path := range files {
				image, err := a.readUpTo(path, maxImageBytes)
				if err != nil {
					return err
				}
				message.Images = append(message.Images, image)
			}
			reply, err := a.infer(cmd.Context(), message, viaGateway)
			switch {
			case cmd.Context().Err() != nil:
				return interrupted
			case err != nil:
				return a.reportCallError(err)
			}
			return a.printReply(reply)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&message.Text, "prompt", "", "what to ask, or - to read it from standard input")
	flags.StringVar(&message.Model, "model", "", "the model, as provider/id (default: the agent's)")
	flags.StringVar(&message.Thinking, "thinking", "", thinkingUsage)
	flags.StringArrayVar(&files, "file", nil, "attach a PNG, JPEG, GIF or WebP image; may be repeated")
	flags.BoolVar(&viaGateway, "gateway", false, "fail if no gateway is running")
	flags.Bool("local", false, "work without a running gateway (the default)")
	cmd.Flags().StringVar(&message.AgentID, "agent", "", "the agent whose model to call (default: the default agent)")
	a.addClientFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("local", "gateway")
	cmd.MarkFlagsMutuallyExclusive("local", "url")
	return cmd
}

func (a *app) infer(ctx context.Context, message client.Message, viaGateway bool) (reply client.Reply, err error) {
	var c *client.Client
	done := func() { c.Close() }
	if viaGateway {
		c, err = a.dial(ctx)
	} else {
		c, done, err = a.dialOrStart(ctx)
	}
	if err != nil {
		return reply, err
	}
	defer done()
	return c.Infer(ctx, message)
}
