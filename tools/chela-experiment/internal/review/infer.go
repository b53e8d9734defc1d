package review

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/chela/chela/sdk/client"
)

// model makes one call, with no tools.
type model func(ctx context.Context, prompt string) (client.Reply, error)

var (
	errNoModel  = errors.New("no model is configured; set a provider's key or agents.defaults.model in your own config, or pass --model")
	errOverflow = errors.New("the prompt does not fit in the model's context")
)

// overflowWords are those of every bundled model plugin for a prompt that is too long.
const overflowWords = "cannot fit the conversation in its context"

// inferring admits one call at a time. Without a running gateway each call starts its own, and a state folder takes only one.
var inferring = make(chan struct{}, 1)

// infer calls a model through `chela infer`, and so with Chela's providers, retries, budgets and redaction.
func infer(chela, ref string) model {
	return func(ctx context.Context, prompt string) (client.Reply, error) {
		select {
		case inferring <- struct{}{}:
			defer func() { <-inferring }()
		case <-ctx.Done():
			return client.Reply{}, ctx.Err()
		}
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, chela, "infer", "model", "run", "--json", "--prompt=-", "--model="+ref)
		cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(prompt), &stderr, 5*time.Second
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		out, failure := cmd.Output()
		var answer struct {
			client.Reply
			Error client.Error
		}
		err := json.Unmarshal(out, &answer)
		switch {
		case strings.Contains(answer.Error.Message, overflowWords):
			return client.Reply{}, errOverflow
		case failure != nil:
			return client.Reply{}, errors.New(cmp.Or(answer.Error.Message, strings.TrimSpace(stderr.String()), failure.Error()))
		case err != nil:
			return client.Reply{}, fmt.Errorf("chela infer did not answer in JSON: %w", err)
		case strings.HasPrefix(answer.Model, "offline/"):
			return client.Reply{}, errNoModel
		}
		return answer.Reply, nil
	}
}
