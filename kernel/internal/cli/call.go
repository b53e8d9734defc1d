package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/sdk/client"
)

func newGatewayCallCommand(a *app) *cobra.Command {
	var params string
	var timeoutMs int32
	cmd := &cobra.Command{
		Use:   "call METHOD",
		Short: "Call a method of the operator API and print its result",
		Example: "  chela gateway call sessions.list --params '{\"limit\": 5}'\n" +
			"  chela gateway call chat.history --params '{\"sessionKey\": \"main\"}'",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var value, result json.RawMessage
			if err := json.Unmarshal([]byte(params), &value); err != nil {
				return fmt.Errorf("--params is not JSON: %w", err)
			}
			if err := a.callWithin(cmd.Context(), time.Duration(timeoutMs)*time.Millisecond, args[0], value, &result); err != nil {
				return a.reportCallError(err)
			}
			return a.printJSON(result)
		},
	}
	cmd.Flags().StringVar(&params, "params", "{}", "the method's params as JSON")
	cmd.Flags().Int32Var(&timeoutMs, "timeout", 0, "give up after this many milliseconds (default: never)")
	a.addClientFlags(cmd)
	return cmd
}

func newGatewayHealthCommand(a *app) *cobra.Command {
	return newGatewayReportCommand(a, "health", "Check that the gateway is up and ready; exit 1 if it is not")
}

func newGatewayReportCommand(a *app, method, short string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     method,
		Short:   short,
		Example: "  chela gateway " + method + " --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var result json.RawMessage
			err := a.callWithin(cmd.Context(), 10*time.Second, method, nil, &result)
			if err != nil {
				return a.reportCallError(err)
			}
			var report map[string]any
			if err := decodeNumbers(result, &report); err != nil {
				return err
			}
			if a.json {
				err = a.printJSON(result)
			} else {
				delete(report, "ts")
				printOutline(a.stdout, "", report)
			}
			if err == nil && report["ok"] == false {
				if !a.json {
					fmt.Fprintln(a.stderr, "`chela status` says why.")
				}
				return exitCode(1)
			}
			return err
		},
	}
	a.addClientFlags(cmd)
	return cmd
}

// reportCallError keeps the promise of --json when a call fails.
func (a *app) reportCallError(err error) error {
	if !a.json {
		return errors.New(printable(err.Error()))
	}
	failure := client.Error{Code: "UNAVAILABLE"}
	if refused, ok := errors.AsType[*client.Error](err); ok {
		failure = *refused
	}
	failure.Message = err.Error()
	return errors.Join(a.printJSON(map[string]any{"ok": false, "error": failure}), exitCode(1))
}

// callWithin takes a timeout of zero as none.
func (a *app) callWithin(ctx context.Context, timeout time.Duration, method string, params, result any) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := a.call(ctx, method, params, result)
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("the gateway did not answer in time")
	}
	return err
}

// printOutline prints a JSON object with one member on each line.
func printOutline(w io.Writer, indent string, members map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(members)) {
		label := indent + redact.Visible(key) + ":"
		switch value := members[key].(type) {
		case map[string]any:
			fmt.Fprintln(w, label)
			printOutline(w, indent+"  ", value)
		case []any:
			fmt.Fprintln(w, label)
			for _, item := range value {
				fmt.Fprintln(w, indent+"  -", inline(item))
			}
		default:
			fmt.Fprintln(w, label, inline(value))
		}
	}
}

func inline(value any) string {
	members, ok := value.(map[string]any)
	if !ok {
		return redact.Visible(fmt.Sprint(value))
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(members)) {
		pairs = append(pairs, redact.Visible(key)+"="+inline(members[key]))
	}
	return strings.Join(pairs, " ")
}
