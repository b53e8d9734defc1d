package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/plugins/fleet/rules"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

func init() { register(newPolicyCommand) }

func newPolicyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Test, publish and roll back the rules that every gateway obeys",
		Example: "  # policy.yaml\n  rules:\n    - id: no-shell-in-prod\n      when: labels.env == \"prod\" && tool == \"exec\"\n      action: block   # or requireApproval\n\n" +
			"  chela fleet policy test policy.yaml\n  chela fleet policy apply policy.yaml",
	}
	cmd.AddCommand(newPolicyTestCommand(a), newPolicyApplyCommand(a), newPolicyRollbackCommand(a), newShowDocumentCommand(a, "policy", api.GetPolicy), &cobra.Command{
		Use:   "versions",
		Short: "List the published versions, newest first",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(a, cmd, api.ListPolicies, api.None{}, func(list api.List[api.Document]) error {
				return printList(a, list, "No policy has been published.", "VERSION,PUBLISHED,BY,NOTE", func(d api.Document) []string {
					if d.Restores > 0 {
						d.Note = strings.TrimSpace(fmt.Sprintf("(rollback to %d) %s", d.Restores, d.Note))
					}
					return []string{number(d.Version), when(d.At, ""), d.By, d.Note}
				})
			})
		},
	})
	return cmd
}

func newShowDocumentCommand(a *app, kind string, route api.Route[api.Version, api.Document]) *cobra.Command {
	return &cobra.Command{
		Use:   "show [VERSION]",
		Short: "Print the newest " + kind + ", or an earlier version",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			version, err := optionalVersion(args)
			if err != nil {
				return err
			}
			return show(a, cmd, route, api.Version{Version: version}, func(d api.Document) error {
				if d.Version == 0 {
					return fmt.Errorf("no %s has been published; see `chela fleet %[1]s apply --help`", kind)
				}
				_, err := io.WriteString(a.stdout, d.Source)
				return err
			})
		},
	}
}

func optionalVersion(args []string) (int64, error) {
	if len(args) == 0 {
		return 0, nil
	}
	version, err := strconv.ParseInt(args[0], 10, 64)
	if err != nil || version < 1 {
		return 0, fmt.Errorf("%.40q is not a version; they are numbered from 1", args[0])
	}
	return version, nil
}

// readPolicy finds a policy's mistakes here, where they can be given with the file's name and need no server.
func (a *app) readPolicy(path string) (string, error) {
	source, err := readText(a.stdin, path, rules.MaxBytes)
	if err != nil {
		return "", err
	}
	if _, err := rules.Compile(source); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return source, nil
}

func newPolicyTestCommand(a *app) *cobra.Command {
	var trial api.Trial
	cmd := &cobra.Command{
		Use:   "test FILE",
		Short: "Show what a draft would have changed among the recorded decisions",
		Long: "Replays the recorded decisions against a draft, and publishes nothing.\n" +
			"Rules see each gateway's present labels, and the arguments as the ledger has them, with secrets masked.",
		Example: "  chela fleet policy test policy.yaml --since 30d --label env=prod",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if trial.Source, err = a.readPolicy(args[0]); err != nil {
				return err
			}
			return show(a, cmd, api.TestPolicy, trial, a.printReplay)
		},
	}
	addFilterFlags(cmd, &trial.Filter)
	cmd.Flags().IntVar(&trial.Limit, "limit", 100_000, "replay the newest `N` decisions")
	cmd.Flags().IntVar(&trial.Examples, "examples", 20, "show up to `N` of the calls that would change")
	return cmd
}

func (a *app) printReplay(r api.Replay) error {
	summary := fmt.Sprintf("Replayed %s. The draft would have:\n  blocked %d that ran\n  asked about %d that ran unasked\n  unblocked %d that the policy blocked\n  not asked about %d that the policy asked about",
		counted(r.Decisions, "decision"), r.Changes[api.NowBlocked], r.Changes[api.NowAsked], r.Changes[api.Unblocked], r.Changes[api.Unasked])
	if r.Unjudged > 0 {
		summary += fmt.Sprintf("\n%d could not be judged, since a rule needs their arguments and the ledger does not hold those whole.", r.Unjudged)
	}
	if r.Masked > 0 {
		summary += fmt.Sprintf("\n%d might go otherwise on a gateway, since a rule read their arguments and the ledger masks a secret in those.", r.Masked)
	}
	if r.More {
		summary += "\nThere are older decisions; raise --limit to replay them too."
	}
	for _, rule := range r.Rules {
		if rule.Failed > 0 {
			summary += fmt.Sprintf("\nThe rule %s could not be evaluated on %s, and so would have blocked.", rule.ID, counted(rule.Failed, "call"))
		}
	}
	err := errors.Join(a.say("%s\n", summary), printList(a, api.List[api.RuleEffect]{Items: r.Rules}, "The draft has no rules.", "RULE,ACTION,DECIDED,CHANGED", func(e api.RuleEffect) []string {
		return []string{e.ID, string(e.Action), strconv.Itoa(e.Decided), strconv.Itoa(e.Changed)}
	}))
	if err != nil || len(r.Examples) == 0 {
		return err
	}
	return errors.Join(a.say(""), printList(a, api.List[api.Example]{Items: r.Examples}, "", "CHANGE,RULE,TIME,GATEWAY,SENDER,TOOL,ARGUMENTS", func(e api.Example) []string {
		record := e.Entry.Record()
		return []string{string(e.Change), orDash(e.Verdict.Rule), when(record.Time, "-"), e.Entry.Gateway, orDash(record.Sender), record.Tool, shortened(string(record.Args), shownArguments)}
	}))
}

func newPolicyApplyCommand(a *app) *cobra.Command {
	var draft api.Draft
	var wait time.Duration
	var replaces int64
	cmd := &cobra.Command{
		Use:     "apply FILE",
		Short:   "Sign and publish a policy",
		Example: "  chela fleet policy apply policy.yaml --note \"No shell in production\" --wait 10s",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if draft.Source, err = a.readPolicy(args[0]); err != nil {
				return err
			}
			if cmd.Flags().Changed("replaces") {
				draft.Replaces = &replaces
			}
			return publishPolicy(a, cmd, api.ApplyPolicy, draft, wait)
		},
	}
	addPublishFlags(cmd, &draft.Note, &wait)
	cmd.Flags().Int64Var(&replaces, "replaces", 0, "refuse unless the newest is this `version`")
	cmd.Flags().Int64Var(&draft.Above, "above", 0, "number it above this `version`, which gateways hold and a restored database has lost")
	return cmd
}

func newPolicyRollbackCommand(a *app) *cobra.Command {
	var request api.Rollback
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "rollback [VERSION]",
		Short: "Publish an earlier policy again",
		Long:  "Publishes an earlier policy again, as a new version, since gateways refuse an older one. Without VERSION, each use goes one further back.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.To, err = optionalVersion(args); err != nil {
				return err
			}
			return publishPolicy(a, cmd, api.RollbackPolicy, request, wait)
		},
	}
	addPublishFlags(cmd, &request.Note, &wait)
	return cmd
}

func addPublishFlags(cmd *cobra.Command, note *string, wait *time.Duration) {
	cmd.Flags().StringVarP(note, "note", "m", "", "why, for the history")
	cmd.Flags().DurationVar(wait, "wait", 0, "fail unless every gateway that is online holds it within this time")
}

func publishPolicy[Request any](a *app, cmd *cobra.Command, route api.Route[Request, api.Published], request Request, wait time.Duration) error {
	published, err := ask(cmd.Context(), route, request)
	if err == nil {
		err = a.printPublished("policy", published)
	}
	if err != nil || wait <= 0 {
		return err
	}
	return a.awaitPolicy(cmd.Context(), published.Version, time.Now().Add(wait))
}

func (a *app) printPublished(kind string, p api.Published) error {
	switch {
	case a.json:
		return a.printJSON(p)
	case p.Unchanged:
		return a.say("The %s is that already, as version %d.", kind, p.Version)
	case p.Restores > 0:
		return a.say("Published version %d of the %s, which is version %d again.", p.Version, kind, p.Restores)
	}
	return a.say("Published version %d of the %s.", p.Version, kind)
}

func (a *app) awaitPolicy(ctx context.Context, version int64, deadline time.Time) error {
	const interval = 250 * time.Millisecond
	for ; ; time.Sleep(interval) {
		gateways, err := ask(ctx, api.ListGateways, api.Selector{})
		if err != nil {
			return err
		}
		var behind []string
		holding, silent := 0, 0
		for _, g := range gateways.Items {
			switch {
			case !g.State.Member():
			case g.PolicyVersion >= version && g.Refused == "":
				holding++
			case g.State == api.Silent:
				silent++
			default:
				behind = append(behind, g.Name)
			}
		}
		if len(behind) == 0 {
			fmt.Fprintf(a.stderr, "It is in force on %s; %d silent.\n", counted(holding, "gateway"), silent)
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("version %d is published, but not yet in force on %s; `chela fleet gateways show NAME` may say why", version, shortened(strings.Join(behind, ", "), 400))
		}
	}
}
