package execgate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/execplan"
	"github.com/chela/chela/kernel/internal/identity"
)

// Outcome is what a rule makes of a command.
type Outcome string

// The outcomes. A miss settles nothing: tools.exec.ask turns it into Ask or Deny.
const (
	Allow Outcome = "allow"
	Miss  Outcome = "miss"
	Ask   Outcome = "ask"
	Deny  Outcome = "deny"
)

// Verdict is one rule's answer.
type Verdict struct {
	Rule    string  `json:"rule"`
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason"`
	// Where is the entry behind the verdict. It is zero for a default or a fixed rule.
	Where config.Position `json:"where,omitzero"`
}

// Explanation is how the exec gate would treat a command. Its texts are safe for a terminal.
type Explanation struct {
	// Outcome is Allow, Ask or Deny. A standing grant may answer an Ask if Grantable is set.
	Outcome   Outcome   `json:"outcome"`
	Grantable bool      `json:"grantable"`
	Verdicts  []Verdict `json:"verdicts"`
	// Plan is what would run. It is empty for Deny.
	Plan []approval.Detail `json:"plan,omitempty"`
}

// Explain judges a command as a call of exec would, and runs nothing.
func Explain(snap *config.Snapshot, agent *config.Agent, run identity.Run, command string) Explanation {
	d := decide(snap, agent, run, arguments{Command: command}, withoutGateway)
	e := Explanation{Outcome: d.outcome(), Grantable: d.grantKey != "", Verdicts: d.verdicts}
	if e.Outcome != Deny {
		e.Plan = d.details()
	}
	return e
}

// ExplainTool returns the refusal that every command of an agent would meet, or nil.
func ExplainTool(snap *config.Snapshot, agent *config.Agent) *Explanation {
	if d := (&decision{snap: snap, agent: agent}); d.settings() == nil {
		return &Explanation{Outcome: Deny, Verdicts: d.verdicts}
	}
	return nil
}

// decision is the judging of one call.
type decision struct {
	snap  *config.Snapshot
	agent *config.Agent
	run   identity.Run
	args  arguments
	fetch fetcher

	target    target
	judgement execplan.Judgement
	// verdicts ends with the one that decides.
	verdicts []Verdict

	plan execplan.Plan
	// dropped names the overrides that the plan leaves out.
	dropped  []string
	grantKey string
	// unattended says that the command may run if there is nobody to ask.
	unattended bool
	// ending says, once the command has been started, how its call ended.
	ending string
}

func (d *decision) deciding() Verdict { return d.verdicts[len(d.verdicts)-1] }
func (d *decision) outcome() Outcome  { return d.deciding().Outcome }

func (d *decision) note(rule string, outcome Outcome, where config.Position, reason string) {
	d.verdicts = append(d.verdicts, Verdict{Rule: rule, Outcome: outcome, Reason: reason, Where: where})
}

// questions gives every reason for asking, the deciding one first.
func (d *decision) questions() string {
	var reasons []string
	for _, v := range slices.Backward(d.verdicts) {
		if v.Outcome == Ask {
			reasons = append(reasons, v.Reason)
		}
	}
	return strings.Join(reasons, "; ")
}

// refused records an error as the verdict of a fixed rule, and reports whether there was one.
func (d *decision) refused(rule string, err error) bool {
	if err != nil {
		d.note(rule, Deny, config.Position{}, err.Error())
	}
	return err != nil
}

// settings returns nil, and notes why, if they let nothing run.
func (d *decision) settings() *settings {
	s, err := settingsFor(d.snap, d.agent)
	if d.refused(documentName, err) {
		return nil
	}
	if s.Security == "deny" {
		d.note("tools.exec.security", Deny, s.where("security"), "exec is turned off: security is deny")
		return nil
	}
	return s
}

func decide(snap *config.Snapshot, agent *config.Agent, run identity.Run, args arguments, fetch fetcher) *decision {
	d := &decision{snap: snap, agent: agent, run: run, args: args, fetch: fetch}
	s := d.settings()
	if s == nil || !d.chooseTarget() {
		return d
	}
	request, err := d.request()
	if d.refused("command", err) {
		return d
	}
	open := s.Security == "full" && s.Ask == "off"
	strict := s.StrictInlineEval && (!open || !d.target.elevated || run.Elevated != "full")
	always := s.Ask == "always" || args.Ask == "always"
	var command *execplan.Command
	if s.Security != "full" || strict || always {
		command = execplan.Parse(request, d.target.place)
		d.judgement = command.Judge(&s.Exec)
	}
	d.applyRules(s, strict, always)

	switch {
	case d.outcome() == Allow && s.Security == "full":
		d.plan = execplan.Shell(request)
	case d.outcome() == Allow:
		d.plan, d.dropped = command.Plan(), command.Dropped
	case d.outcome() == Ask:
		var key string
		if d.plan, key, err = command.Bind(); d.refused("binding", err) {
			return d
		}
		d.dropped = command.Dropped
		// A grant is for one machine. On a worker no digest pins the system's programs, so none may be replaceable.
		if w := d.target.worker; d.judgement.Grantable && !always && (w.ID == "" || w.Sealed) {
			d.grantKey = fmt.Sprintf("%s input=%t pty=%t %s", d.target.executor+w.ID, args.takesInput(), args.Pty, key)
		}
	}
	return d
}

func (d *decision) request() (execplan.Request, error) {
	r := execplan.Request{Text: d.args.Command, Dir: d.target.dir}
	for _, name := range slices.Sorted(maps.Keys(d.args.Env)) {
		if strings.Contains(name, "=") {
			return r, fmt.Errorf("%q is not a variable name: use letters, digits and _", name)
		}
		r.Env = append(r.Env, name+"="+d.args.Env[name])
	}
	if d.args.Workdir != "" {
		var err error
		if r.Dir, err = d.target.place.Dir(d.args.Workdir, r.Dir); err != nil {
			return r, err
		}
	}
	return r, execplan.Check(r, d.target.place)
}

// applyRules goes from the judgement to an outcome.
func (d *decision) applyRules(s *settings, strict, always bool) {
	j := d.judgement
	misses := j.Misses()
	if d.args.Pty {
		misses = append(misses, "a terminal lets typed keys start other programs, which no allowlist covers")
	}
	missed := s.Security != "full" && len(misses) > 0
	if s.Security == "full" {
		d.note("tools.exec.security", Allow, s.where("security"), "security is full")
	} else {
		d.noteFindings(s)
	}
	// The call's own ask comes after this, so that it cannot turn a refusal into a question.
	if missed && s.Ask == "off" {
		d.note("tools.exec.ask", Deny, s.where("ask"), strings.Join(misses, "; ")+"; and approvals are off")
		return
	}
	if always && s.Ask == "always" {
		d.note("tools.exec.ask", Ask, s.where("ask"), "every command needs approval")
	} else if always {
		d.note("exec.ask", Ask, config.Position{}, "the call asks for approval")
	}
	// These are noted beside a miss too, since an allowlist entry would not lift them.
	heredoc, inline := j.Heredoc && s.Security != "full", j.Inline && strict
	if heredoc {
		d.note("heredoc", Ask, config.Position{}, "a heredoc always needs approval")
	}
	if inline {
		d.note("tools.exec.strictInlineEval", Ask, s.where("strictInlineEval"), "the command may run code that is not in a file")
	}
	if missed {
		d.note("tools.exec.ask", Ask, s.where("ask"), strings.Join(misses, "; "))
	}
	// The fallback waives the question, never the allowlist.
	d.unattended = !missed && !heredoc && !inline && (s.AskFallback == "full" || s.AskFallback == "allowlist" && len(misses) == 0)
}

func (d *decision) noteFindings(s *settings) {
	for i, entry := range s.Allowlist {
		if err := execplan.CheckEntry(entry); err != nil {
			d.note("tools.exec.allowlist", Miss, s.whereEntry(i), fmt.Sprintf("the entry %q never matches: %q", entry.Pattern, err))
		}
	}
	for _, f := range d.judgement.Findings {
		switch {
		case f.Miss != "":
			d.note("tools.exec.allowlist", Miss, s.where("allowlist"), f.Miss)
		case f.Entry >= 0:
			d.note("tools.exec.allowlist", Allow, s.whereEntry(f.Entry), fmt.Sprintf("%s matches %q", f.Program, s.Allowlist[f.Entry].Pattern))
		default:
			d.note("tools.exec.safeBins", Allow, s.where("safeBins"), f.Program+" only filters its input")
		}
	}
}

// timeout is zero for no limit.
func (d *decision) timeout() time.Duration {
	seconds := *cmp.Or(d.args.TimeoutSeconds, new(float64(d.agent.Exec.TimeoutSeconds)))
	if seconds == 0 {
		return 0
	}
	const year = 365 * 24 * 3600
	return max(time.Duration(min(seconds, year)*float64(time.Second)), time.Millisecond)
}

func (d *decision) details() []approval.Detail {
	var details []approval.Detail
	if id := d.target.worker.ID; id != "" {
		details = append(details, approval.Detail{Label: "Worker", Value: id})
	}
	for _, line := range d.plan.Describe() {
		details = append(details, approval.Detail(line))
	}
	if d.args.Pty {
		details = append(details, approval.Detail{Label: "Input", Value: "a terminal, at which the agent can type"})
	} else if d.args.takesInput() {
		details = append(details, approval.Detail{Label: "Input", Value: "whatever the agent sends while it runs"})
	}
	limit := "none"
	if d.timeout() > 0 {
		limit = d.timeout().String()
	}
	return append(details, approval.Detail{Label: "Time limit", Value: limit})
}
