package execgate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/config/configtest"
	"github.com/chela/chela/kernel/internal/identity"
)

// load gives the config a PATH with a bwrap on it. Nothing here runs a command.
func load(t *testing.T, text string) *config.Snapshot {
	t.Helper()
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "bwrap"), nil, 0o700); err != nil {
		t.Fatal(err)
	}
	return configtest.Load(t, strings.Replace(text, "SANDBOX", `sandbox: {mode: "all", backend: "bubblewrap"}`, 1), "PATH="+bin+":/usr/bin:/bin")
}

func runOf(senderID string) identity.Run {
	return identity.Run{AgentID: "main", SessionKey: "agent:main:main", Sender: identity.Sender{Channel: "telegram", ID: senderID}}
}

func TestExplainPointsAtTheConfig(t *testing.T) {
	snap := load(t, "{tools: {exec: {\nmode: 'ask',\nallowlist: [\n'cat',\n'ls',\n{pattern: 'rm', argPattern: '(?!x)'}]}}}")
	e := Explain(snap, snap.Agents[0], runOf("1"), "ls | wc -l && rm y")
	want := []struct {
		rule    string
		outcome Outcome
		line    int
	}{{"host", Allow, 0}, {"allowlist", Miss, 6}, {"allowlist", Allow, 5}, {"safeBins", Allow, 0}, {"allowlist", Miss, 3}, {"ask", Ask, 2}}
	if e.Outcome != Ask || !e.Grantable || len(e.Plan) == 0 || len(e.Verdicts) != len(want) {
		t.Fatalf("%+v", e)
	}
	for i, w := range want {
		if v := e.Verdicts[i]; v.Rule != "tools.exec."+w.rule || v.Outcome != w.outcome || v.Where.Line != w.line {
			t.Errorf("verdict %d = %+v, want %+v", i, v, w)
		}
	}
}

func TestApprovalsDocument(t *testing.T) {
	const open, asking = `{}`, `{tools: {exec: {mode: "ask"}}}`
	for name, tc := range map[string]struct {
		config, document string
		want             Outcome
	}{
		"tightens security":      {open, `{"version": 1, "defaults": {"security": "deny"}}`, Deny},
		"tightens ask":           {open, "\ufeff" + `{"version": 1, "agents": {"*": {"ask": "always"}}}`, Ask},
		"never loosens":          {asking, `{"version": 1, "defaults": {"security": "full", "ask": "off"}}`, Ask},
		"agent beats defaults":   {open, `{"version": 1, "defaults": {"security": "deny"}, "agents": {"main": {"security": "full"}}}`, Allow},
		"old name of main":       {open, `{"version": 1, "agents": {"default": {"security": "deny"}}}`, Deny},
		"adds to the allowlist":  {asking, `{"version": 1, "agents": {"main": {"allowlist": [{"pattern": "ls", "lastUsedAt": null}]}}}`, Allow},
		"another agent's list":   {asking, `{"version": 1, "agents": {"other": {"allowlist": [{"pattern": "ls"}]}}}`, Ask},
		"skips its stored grant": {asking, `{"version": 1, "agents": {"main": {"allowlist": [{"pattern": "ls", "source": "allow-always"}]}}}`, Ask},
		"torn":                   {open, `{"version": 1, "defa`, Deny},
		"empty":                  {open, ``, Deny},
		"later version":          {open, `{"version": 2}`, Deny},
		"misspelt value":         {open, `{"version": 1, "defaults": {"security": "denny"}}`, Deny},
	} {
		snap := load(t, tc.config)
		if err := os.WriteFile(filepath.Join(snap.Paths.State, documentName), []byte(tc.document), 0o600); err != nil {
			t.Fatal(err)
		}
		if e := Explain(snap, snap.Agents[0], runOf("1"), "ls"); e.Outcome != tc.want {
			t.Errorf("%s: got %s, want %s: %+v", name, e.Outcome, tc.want, e.Verdicts)
		}
	}
}

func TestFallbackWaivesOnlyTheQuestion(t *testing.T) {
	for _, tc := range []struct {
		security, fallback, command string
		want                        bool
	}{
		{"allowlist", "deny", "cat", false},
		{"allowlist", "allowlist", "cat", true},
		{"allowlist", "allowlist", "ls", false},
		{"allowlist", "full", "ls", false},
		{"allowlist", "full", "cat <<EOF\nx\nEOF", false},
		{"full", "allowlist", "ls", false},
		{"full", "full", "ls", true},
		{"full", "full", "sed p", false},
	} {
		snap := load(t, `{tools: {exec: {ask: "always", strictInlineEval: true, allowlist: ["cat"], security: "`+tc.security+`", askFallback: "`+tc.fallback+`"}}}`)
		if d := decide(snap, snap.Agents[0], runOf("1"), arguments{Command: tc.command}, withoutGateway); d.outcome() != Ask || d.unattended != tc.want {
			t.Errorf("%+v: outcome %s, unattended %v", tc, d.outcome(), d.unattended)
		}
	}
}

func TestWhereACommandRuns(t *testing.T) {
	const elevated = `elevated: {allowFrom: {telegram: [1]}}`
	for name, tc := range map[string]struct {
		tools, sender, level string
		args                 arguments
		want                 string
	}{
		"auto":                    {"", "1", "", arguments{}, "bubblewrap"},
		"the call names the host": {elevated, "1", "", arguments{Host: "gateway"}, ""},
		"the config names it":     {`exec: {host: "gateway"}`, "1", "", arguments{}, "host"},
		"the call goes back in":   {`exec: {host: "gateway"}`, "1", "", arguments{Host: "sandbox"}, "bubblewrap"},
		"elevated call":           {elevated, "1", "", arguments{Elevated: new(true)}, "host"},
		"elevated stranger":       {elevated, "2", "", arguments{Elevated: new(true)}, ""},
		"no allowFrom":            {"", "1", "", arguments{Elevated: new(true)}, ""},
		"elevated session":        {elevated, "1", "on", arguments{}, "host"},
		"stranger in it":          {elevated, "2", "full", arguments{}, "bubblewrap"},
		"the call declines":       {elevated, "1", "on", arguments{Elevated: new(false)}, "bubblewrap"},
		"policy still applies":    {elevated + `, exec: {mode: "allowlist"}`, "1", "full", arguments{}, ""},
	} {
		snap := load(t, `{agents: {defaults: {SANDBOX}}, tools: {`+tc.tools+`}}`)
		run := runOf(tc.sender)
		run.Elevated, tc.args.Command = tc.level, "ls"
		d := decide(snap, snap.Agents[0], run, tc.args, withoutGateway)
		got := ""
		if d.outcome() == Allow {
			got = d.target.executor
		}
		if got != tc.want || got != "" && (d.jobRequest().Plan.Sandbox == nil) != (got == "host") {
			t.Errorf("%s: runs on %q, want %q: %+v", name, got, tc.want, d.verdicts)
		}
	}
}

func TestElevatedFullWaivesInlineEvalOnlyUnderAnOpenPolicy(t *testing.T) {
	for _, tc := range []struct {
		level, ask string
		want       Outcome
	}{{"full", "off", Allow}, {"on", "off", Ask}, {"full", "always", Ask}} {
		snap := load(t, `{agents: {defaults: {SANDBOX}}, tools: {elevated: {allowFrom: {telegram: [1]}}, exec: {strictInlineEval: true, ask: "`+tc.ask+`"}}}`)
		run := runOf("1")
		run.Elevated = tc.level
		if got := Explain(snap, snap.Agents[0], run, "sed p").Outcome; got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestMayElevate(t *testing.T) {
	sender := identity.Sender{Channel: "telegram", ID: "1", Username: "ops", Name: "2", Owner: true}
	for _, tc := range []struct {
		global, agent string
		want          bool
	}{
		{``, ``, false},
		{`allowFrom: {telegram: [1]}`, ``, true},
		{`allowFrom: {telegram: ["*"]}`, ``, true},
		{`allowFrom: {telegram: ["username:@Ops"]}`, ``, true},
		{`allowFrom: {telegram: ["ops", "2", "", "e164:", "username:@"]}`, ``, false},
		{`allowFrom: {discord: [1]}`, ``, false},
		{`enabled: false, allowFrom: {telegram: [1]}`, `enabled: true`, false},
		{`allowFrom: {telegram: [1]}`, `enabled: false`, false},
		{`allowFrom: {telegram: [1]}`, `allowFrom: {}`, false},
		{`allowFrom: {telegram: [1, 2]}`, `allowFrom: {telegram: ["id:1"]}`, true},
		{`allowFrom: {telegram: [2]}`, `allowFrom: {telegram: [1]}`, false},
	} {
		snap := load(t, `{tools: {elevated: {`+tc.global+`}}, agents: {entries: {main: {tools: {elevated: {`+tc.agent+`}}}}}}`)
		if err := MayElevate(snap, snap.Agents[0], sender); (err == nil) != tc.want {
			t.Errorf("%+v: %v", tc, err)
		}
	}
}

func BenchmarkJudgeAPipeline(b *testing.B) {
	snap := configtest.Load(b, `{tools: {exec: {mode: "ask", strictInlineEval: true, allowlist: ["cat *", "ls"]}}}`, "PATH=/usr/local/bin:/usr/bin:/bin")
	for b.Loop() {
		if d := decide(snap, snap.Agents[0], runOf("1"), arguments{Command: "cat notes.txt | head -n 5 && ls -l"}, withoutGateway); d.outcome() != Allow {
			b.Fatal(d.verdicts)
		}
	}
}
