package rules

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/sdk/hook"
	"github.com/chela/chela/sdk/ledger"
)

func oneRule(when string) string {
	quoted, _ := json.Marshal(when)
	return fmt.Sprintf(`{"rules": [{"id": "r", "action": "requireApproval", "when": %s}]}`, quoted)
}

func compile(t testing.TB, source string) *Policy {
	t.Helper()
	p, err := Compile(source)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

var sample = Call{
	Gateway: "edge-1", Labels: map[string]string{"env": "prod"}, Agent: "main", Session: "agent:main:main", Sender: "telegram:7", Tool: "exec",
	Args: []byte(`{"command":"rm -rf /srv/data","env":{"CI":"1"},"paths":["/etc/passwd","notes.md"],"timeout":30}`),
}

func TestConditions(t *testing.T) {
	for when, want := range map[string]Action{
		`labels.env == "prod" && tool == "exec" && gateway startsWith "edge-"`:                  RequireApproval,
		`channel == "telegram" && sender == "telegram:7" && !owner && !code`:                    RequireApproval,
		`agent in ["main", "ops"] && session endsWith ":main"`:                                  RequireApproval,
		`args.command matches "\\brm\\s+-rf\\b"`:                                                RequireApproval,
		`args.timeout == 30 && args.timeout in [10, 30] && args.env.CI == "1"`:                  RequireApproval,
		`any(args.paths, # startsWith "/etc/") && count(args.paths, true) > 1`:                  RequireApproval,
		`split(split(args.command, " ")[2], "/")[1] == "srv" && string(args) contains "passwd"`: RequireApproval,
		`all(args.paths, # startsWith "/etc/")`:                                                 "",
		`labels.team == "red"`:                                                                  "",
		`args.url contains "x" || args.url matches "x" || args.a?.b == 1`:                       "",
		`(args.size ?? 0) > 5 || any(args.urls ?? [], # == "x")`:                                "",
		// Each of these cannot be evaluated.
		`args.size > 5`:             Block,
		`args.a.b == 1`:             Block,
		`args.timeout contains "3"`: Block,
		`args.command`:              Block,
		`any(args.paths, #)`:        Block,
	} {
		if got := compile(t, oneRule(when)).Evaluate(t.Context(), sample); got.Action != want || got.Failed != (want == Block) {
			t.Errorf("%s: got %+v, want %q", when, got, want)
		}
	}
}

func TestABlockOutweighsAnApproval(t *testing.T) {
	const source = `maxOffline: 2d
rules:
  - {id: ask, when: true, action: requireApproval, reason: always}
  - id: no-shell
    when: >
      tool == "exec"
      && labels.env == "prod"
    action: block
    reason: not in production
`
	for _, text := range []string{source, "\ufeff" + strings.ReplaceAll(source, "\n", " \r\n")} {
		p := compile(t, text)
		if got := p.Evaluate(t.Context(), sample); got != (Verdict{Action: Block, Rule: "no-shell", Reason: "not in production"}) || p.MaxOffline != 48*time.Hour {
			t.Errorf("got %+v, and %s offline", got, p.MaxOffline)
		}
		if got := p.Evaluate(t.Context(), Call{Tool: "read"}); got != (Verdict{Action: RequireApproval, Rule: "ask", Reason: "always"}) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const rule = "rules:\n  - id: a\n    action: block\n    when: "
	for source, want := range map[string]string{
		"":                                       "is empty",
		"rule: []":                               `line 1: the policy has no key "rule"`,
		"rules: []\nrules: []":                   "line 2: rules is given twice",
		"rules: []\n---\nrules: []":              "second document",
		"maxOffline: 1s\nrules: []":              "from 1m to 365d",
		strings.Repeat("#", MaxBytes+1):          "limit of 256 KiB",
		"rules: [{id: a, action: allow}]":        "can only tighten",
		"rules: [{id: a, action: block}]":        "when is missing",
		"rules: [{id: a b}]":                     "needs an id",
		rule + "tol == 'exec'":                   "line 4: rule a: unknown name tol",
		rule + "tool":                            "expected bool",
		rule + "!owner":                          "put it in quotes",
		rule + "! owner":                         "put it in quotes",
		rule + "tool matches '('":                "missing closing )",
		rule + "tool matches args.p":             "written out",
		rule + "now().Hour() > 1":                "cannot call",
		rule + "len(repeat(tool, 9)) > 1":        "cannot call repeat",
		rule + "string(split(tool, '')) == tool": "what split gives",
		rule + "any(1..9, true)":                 "range",
		rule + "let a = tool; a == a":            "no let",
		rule + "$env['one step'] != nil":         "$env",
		rule + "true\n" + rule[7:] + "false":     `line 5: an earlier rule has the id "a"`,
		rule + "tol\n" + rule[7:] + "agnt ==":    "line 7",
	} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", source, err, want)
		}
	}
}

func TestARuleThatCouldNeverMatchIsRefused(t *testing.T) {
	for when, want := range map[string]string{
		`tool == "bash"`:                    `write "exec"`,
		`"Write" == tool`:                   `write "write"`,
		`tool in ["read", "automations"]`:   `write "cron"`,
		`tool not in ["apply-patch"]`:       `write "apply_patch"`,
		`owner || tool != "group:fs"`:       "list the tools",
		`tool == "github__*"`:               "no wildcard",
		`sender in ["telegram:*"]`:          "no wildcard",
		`sender == "12345"`:                 "its channel too",
		`channel == "Telegram"`:             "lower case",
		`args.command matches "\brm\b"`:     "backspace",
		`args.command not matches "^git\b"`: "backspace",
	} {
		if _, err := Compile(oneRule(when)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", when, err, want)
		}
	}
	p := compile(t, oneRule("args.command matches `\\brm\\b` && tool != 'github__createIssue' && args.glob != '*' && !(tool matches '^bash$')"))
	if got := p.Evaluate(t.Context(), sample); got.Action != RequireApproval {
		t.Errorf("got %+v", got)
	}
}

func TestEvaluationIsBounded(t *testing.T) {
	p := compile(t, oneRule(`any(args.a, any(args.a, any(args.a, # == 1)))`))
	call := Call{Args: []byte(`{"a":[` + strings.Repeat("0,", 10_000) + `0]}`)}
	if got := p.Evaluate(t.Context(), call); !got.Failed || !strings.Contains(got.Reason, "too long") {
		t.Errorf("got %+v", got)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got := p.Evaluate(ctx, call); got.Action != Block {
		t.Errorf("a cancelled call got %+v", got)
	}
}

func TestOnlyWhatWasSignedOpens(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	other, _, _ := ed25519.GenerateKey(nil)
	signed := Sign(key, 3, oneRule("true"))
	if _, err := signed.Open(public); err != nil {
		t.Fatal(err)
	}
	if _, err := signed.Open(other); err == nil {
		t.Error("another key opens it")
	}
	for _, forged := range []Signed{{4, signed.Source, signed.Signature}, {3, "rules: []", signed.Signature}, {3, signed.Source, nil}} {
		if _, err := forged.Open(public); err == nil {
			t.Errorf("%+v opens", forged)
		}
	}
}

func TestReplay(t *testing.T) {
	p := compile(t, oneRule(`code && channel == "irc" && args.code == "1"`))
	record := ledger.Record{Entry: ledger.Entry{Sender: "irc:ada", Tool: "exec", Rule: hook.KindCode, Args: []byte(`{"code":"1"}`)}}
	if call, whole := Recorded(record, "edge", nil); !whole || p.Evaluate(t.Context(), call).Action != RequireApproval {
		t.Errorf("got %+v", call)
	}
	record.Args = []byte(`"{\"code\":…"`)
	if call, whole := Recorded(record, "edge", nil); whole || call.Args != nil {
		t.Errorf("arguments that were cut gave %+v", call)
	}
}

// No rule matches, so all of them run, and each reaches the arguments.
func BenchmarkHundredRules(b *testing.B) {
	conditions := []string{
		`tool == "exec" && args.command contains "secret-%d"`,
		`labels.env == "prod" && args.command matches "^curl .*host%d"`,
		`channel in ["telegram", "slack"] && !owner && args.timeout > 100%d`,
		`agent == "main" && any(args.paths ?? [], # startsWith "/vault/%d")`,
	}
	source := "rules:\n"
	for i := range 100 {
		source += fmt.Sprintf("- {id: r%d, action: block, when: '%s'}\n", i, fmt.Sprintf(conditions[i%len(conditions)], i))
	}
	p := compile(b, source)
	b.ReportAllocs()
	for b.Loop() {
		if v := p.Evaluate(b.Context(), sample); v.Action != "" {
			b.Fatal(v)
		}
	}
}
