package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/decision"
	"github.com/chela/chela/kernel/internal/execgate"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/install"
	"github.com/chela/chela/kernel/internal/pathname"
	"github.com/chela/chela/kernel/internal/policy"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/sdk/manifest"
)

func init() { register(newPolicyCommand) }

// policyQuestion is the run that `policy explain` imagines.
type policyQuestion struct {
	agent, sender, room, model, session, elevated string
	// from holds the flags that describe the sender further.
	from  identity.Sender
	depth int
}

// policyAnswer is what `policy explain --json` prints.
type policyAnswer struct {
	// Outcome is "allow", "ask" or "deny".
	Outcome   execgate.Outcome      `json:"outcome"`
	Tool      string                `json:"tool"`
	Agent     string                `json:"agent"`
	Sender    string                `json:"sender"`
	Owner     bool                  `json:"owner"`
	Session   string                `json:"session"`
	Sandboxed bool                  `json:"sandboxed"`
	Worker    string                `json:"worker,omitempty"`
	Layers    []policy.Verdict      `json:"layers"`
	Exec      *execgate.Explanation `json:"exec,omitempty"`
	Notes     []string              `json:"notes,omitempty"`
}

func newPolicyCommand(app *app) *cobra.Command {
	var q policyQuestion
	explain := &cobra.Command{
		Use:   "explain TOOL [COMMAND]",
		Short: "Show each layer's verdict on a tool, and the config line behind it",
		Long: "Explain judges a call from the config alone, and runs nothing. Plugin hooks and standing grants have their say later.\n" +
			"With the tool exec and a COMMAND, it also shows what the exec gate makes of that command.",
		Example: "  chela policy explain --sender telegram:42 write\n" +
			"  chela policy explain --agent family --sender telegram:42 --room -100123 exec 'git status | head'",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: app.completeTools,
		RunE: func(cmd *cobra.Command, args []string) error {
			answer, err := app.explainPolicy(cmd.Context(), q, args[0], args[1:])
			if err != nil {
				return err
			}
			if app.json {
				return app.printJSON(answer)
			}
			return app.printPolicyAnswer(answer)
		},
	}
	flags := explain.Flags()
	flags.StringVar(&q.agent, "agent", "", "the agent's `id` (default: the default agent)")
	flags.StringVar(&q.sender, "sender", "", "who asks, as `channel:id` (default: an API client, which is an owner)")
	flags.StringVar(&q.from.Account, "account", "", "the `id` of the channel's account (default: its first)")
	flags.StringVar(&q.from.Username, "username", "", "the sender's username")
	flags.StringVar(&q.from.Name, "name", "", "the sender's display name")
	flags.StringVar(&q.from.E164, "e164", "", "the sender's phone `number`")
	flags.StringVar(&q.room, "room", "", "the room's `id` (default: a direct message)")
	flags.StringVar(&q.model, "model", "", "the model, as `provider/id` (default: the agent's)")
	flags.StringVar(&q.session, "session", "", "the session's `key` (default: the one that the message would get)")
	flags.StringVar(&q.elevated, "elevated", "", "the session's /elevated `level`: on, ask or full")
	flags.IntVar(&q.depth, "depth", 0, "how many subagents deep the run is")
	cmd := &cobra.Command{Use: "policy", Short: "Find out why a tool is allowed or denied"}
	cmd.AddCommand(explain)
	return cmd
}

func (q policyQuestion) run(snap *config.Snapshot) (*config.Agent, identity.Run, error) {
	run := identity.Run{Sender: identity.Operator(), Depth: q.depth, Elevated: q.elevated}
	agent, key, err := session.Resolve(snap, q.agent, q.session)
	switch {
	case err != nil:
		return nil, run, err
	case !slices.Contains([]string{"", "on", "ask", "full"}, q.elevated):
		return nil, run, fmt.Errorf("--elevated is %q; choose on, ask or full", q.elevated)
	case q.sender != "" && q.sender != run.Sender.String():
		if run.Sender, run.Conversation, err = q.origin(snap); err != nil {
			return nil, run, err
		}
		if q.session == "" {
			key = session.KeyFor(snap.Session, agent.ID, run.Sender, run.Conversation)
		}
	case q.room != "" || q.from != identity.Sender{}:
		return nil, run, errors.New("--room, --account, --username, --name and --e164 need a --sender on a channel")
	}
	run.AgentID, run.SessionKey = agent.ID, key
	run.Provider, run.Model, _ = strings.Cut(cmp.Or(q.model, agent.Model.Primary, "/default"), "/")
	return agent, run, nil
}

func (q policyQuestion) origin(snap *config.Snapshot) (from identity.Sender, in identity.Conversation, err error) {
	from = q.from
	channel, id, _ := strings.Cut(q.sender, ":")
	if from.Channel, from.ID = strings.ToLower(channel), id; channel == "" || id == "" {
		return from, in, fmt.Errorf("--sender is %q; write it as channel:id, such as telegram:42", q.sender)
	}
	from.ID = identity.Canonical(from.Channel, id)
	if c, ok := snap.Channels[from.Channel]; ok {
		from.Account = cmp.Or(from.Account, c.Accounts[0].ID)
		if _, ok := snap.Account(from.Channel, from.Account); !ok {
			return from, in, fmt.Errorf("channels.%s has no account %q", from.Channel, from.Account)
		}
	}
	from.Owner = policy.IsOwner(snap, from)
	in = identity.Conversation{Channel: from.Channel, Account: from.Account, Kind: identity.Direct, ID: id}
	if q.room != "" {
		in.Kind, in.ID = identity.Group, identity.Canonical(from.Channel, q.room)
	}
	return from, in, nil
}

func (a *app) explainPolicy(ctx context.Context, q policyQuestion, toolName string, command []string) (*policyAnswer, error) {
	snap, err := a.config(ctx)
	if err != nil {
		return nil, err
	}
	if snap.Attached, err = sandbox.ReadAttached(a.paths); err != nil {
		return nil, err
	}
	agent, run, err := q.run(snap)
	if err != nil {
		return nil, err
	}
	tool, plugin := a.findPolicyTool(ctx, snap, toolName)
	if len(command) > 0 && tool.Name != "exec" {
		return nil, fmt.Errorf("only exec takes a COMMAND, and the tool is %q", toolName)
	}
	answer := &policyAnswer{
		Outcome: execgate.Allow, Tool: tool.Name, Agent: agent.ID, Sender: run.Sender.String(), Owner: run.Sender.Owner,
		Session: run.SessionKey, Sandboxed: sandbox.Active(snap, run), Worker: sandbox.WorkerOf(snap, run).ID,
	}
	answer.Layers = policy.For(snap, run, answer.Sandboxed).Explain(tool)
	var note string
	switch {
	case plugin != nil:
		answer.Layers = append(answer.Layers, obstacles(snap, run, plugin)...)
	case tool.Name == decision.ToolName && agent.DecisionModel == "":
		answer.Layers = append(answer.Layers, policy.Verdict{Layer: "decisionModel", Reason: "the agent has no Decision model"})
	case tool.Name != decision.ToolName:
		note = "no plugin offers " + toolName + ", so it was judged by its name alone"
	}
	if len(command) > 0 {
		explanation := execgate.Explain(snap, agent, run, command[0])
		answer.Exec = &explanation
	} else if tool.Name == "exec" {
		answer.Exec = execgate.ExplainTool(snap, agent)
	}
	if answer.Exec != nil {
		answer.Outcome = answer.Exec.Outcome
	}
	switch {
	case slices.ContainsFunc(answer.Layers, func(v policy.Verdict) bool { return !v.Allowed }):
		answer.Outcome = execgate.Deny
	case answer.Exec == nil && tool.Name == "exec":
		note = "each command is judged too; give one to see how"
	case answer.Outcome == execgate.Ask && answer.Exec.Grantable:
		note = "a standing grant may answer for the approver; see `chela approvals grants list`"
	}
	if note != "" {
		answer.Notes = append(answer.Notes, note)
	}
	if _, ok := snap.Channels[run.Sender.Channel]; !ok && !run.Sender.Operator {
		answer.Notes = append(answer.Notes, "the config has no channel "+run.Sender.Channel)
	}
	return answer, nil
}

// findPolicyTool looks for the plugin that offers a tool, and prefers one that will run.
func (a *app) findPolicyTool(ctx context.Context, snap *config.Snapshot, name string) (tool policy.Tool, owner *registry.Entry) {
	tool = policy.Named(name)
	wanted := tool.Name
	for _, entry := range registry.Resolve(snap, a.bundled, install.PathPolicy(ctx, snap, version())) {
		if owner != nil && owner.Disabled == "" && owner.Refused == nil {
			break
		}
		if entry.Base && entry.ID() == execgate.Plugin && (wanted == "exec" || wanted == "process") {
			tool, owner = policy.Tool{Name: wanted, Plugin: execgate.Plugin, Builtin: true}, entry
		}
		prefix, _, prefixed := strings.Cut(wanted, "__")
		if d := entry.Manifest.Discovery; prefixed && d != nil && (d.Prefix == prefix || d.Prefix == manifest.AnyPrefix && owner == nil) {
			tool.Plugin, tool.Builtin, owner = entry.ID(), entry.Base, entry
		}
		for _, offered := range entry.Manifest.Tools {
			if policy.Named(offered.Name).Name == wanted {
				tool, owner = policy.Tool{Name: offered.Name, Plugin: entry.ID(), Builtin: entry.Base, OwnerOnly: offered.OwnerOnly}, entry
			}
		}
	}
	return tool, owner
}

// obstacles lists what, outside tool policy, keeps a plugin's tools from running.
func obstacles(snap *config.Snapshot, run identity.Run, plugin *registry.Entry) []policy.Verdict {
	switch {
	case plugin.Disabled != "":
		return []policy.Verdict{{Layer: "plugin", Reason: plugin.ID() + " is disabled: " + plugin.Disabled}}
	case plugin.Refused != nil:
		return []policy.Verdict{{Layer: "plugin", Reason: plugin.ID() + " is refused: " + plugin.Refused.Error()}}
	case plugin.ID() != execgate.Plugin && plugin.Manifest.Permissions.Workspace != "":
		if _, err := sandbox.FileScope(snap, run); err != nil {
			return []policy.Verdict{{Layer: "file scope", Reason: err.Error()}}
		}
	}
	return nil
}

func (a *app) printPolicyAnswer(answer *policyAnswer) error {
	standing, place := "not an owner", "not sandboxed"
	if answer.Owner {
		standing = "owner"
	}
	if answer.Worker != "" {
		place = "on worker " + answer.Worker
	} else if answer.Sandboxed {
		place = "sandboxed"
	}
	heading := fmt.Sprintf("%s for %s (%s) in %s (%s)", answer.Tool, answer.Sender, standing, answer.Session, place)
	fmt.Fprintf(a.stdout, "%s\n\n", redact.Visible(heading))

	where := func(p config.Position) string {
		if p.IsZero() {
			return "-"
		}
		if rel, ok := pathname.Below(filepath.Dir(a.paths.Config), p.File); ok {
			p.File = rel
		}
		return strings.TrimSpace(p.String() + " " + p.Key)
	}
	var rows [][]string
	for _, v := range answer.Layers {
		outcome := execgate.Deny
		if v.Allowed {
			outcome = execgate.Allow
		}
		rows = append(rows, []string{v.Layer, string(outcome), v.Reason, where(v.Where)})
	}
	var after []string
	if answer.Exec != nil {
		for _, v := range answer.Exec.Verdicts {
			rows = append(rows, []string{v.Rule, string(v.Outcome), v.Reason, where(v.Where)})
		}
		for _, detail := range answer.Exec.Plan {
			after = append(after, detail.Label+": "+detail.Value)
		}
	}
	if err := a.printTable([]string{"LAYER", "VERDICT", "REASON", "CONFIG"}, rows); err != nil {
		return err
	}
	for _, note := range answer.Notes {
		after = append(after, "Note: "+note+".")
	}
	for _, line := range after {
		fmt.Fprintf(a.stdout, "\n%s", redact.Visible(line))
	}
	_, err := fmt.Fprintf(a.stdout, "\nResult: %s\n", answer.Outcome)
	return err
}
