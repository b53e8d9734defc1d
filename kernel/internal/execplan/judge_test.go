package execplan

import (
	"strings"
	"testing"

	"github.com/chela/chela/kernel/internal/config"
)

func TestPatterns(t *testing.T) {
	f := newFixture(t)
	f.write(t, "tools/My App/tool", "#!/bin/sh\n")
	f.link(t, "alias", f.tools)
	f.link(t, "tools/vcs", "git")
	f.link(t, "workspace/git", f.tools+"/git")
	f.link(t, "tools/detour", f.workspace+"/git")
	f.link(t, "workspace/bin/out", f.tools+"/git")
	f.link(t, "tools/renamed", "gateway")
	for _, tc := range []struct {
		pattern, text string
		want          bool
	}{
		{"git", "git status", true},
		{"g?t", "git", true},
		{"gi", "git", false},
		{"git", f.tools + "/git", false},
		{"git", "./git", false},
		{"git *", "git", true},
		{"git *", "git log -p a/b", true},
		{"git status", "git status", true},
		{"git status", "git status -s", false},
		{"git status *", "git status", true},
		{"git status *", "git statuses", false},
		{"git log *", "git -c x=y log", false},
		{"~/tools/git", "git", true},
		{"~/tools/git", "~/tools/git", true},
		{"~/tools/git", "vcs", true},
		{"~/tools/vcs", "vcs", true},
		{"~/alias/git", "git", true},
		{"~/*", "git", false},
		{"~/**", "git", true},
		{"~/tools/**/git log *", "git log", true},
		{"~/tools/My App/tool", "'../tools/My App/tool' x", true},
		{"~/tools/My App/tool a", "'../tools/My App/tool' b", false},
		{"*", "planted", true},

		{"planted", "planted", false},
		{"p*", "planted", false},
		{"~/**/bin/planted", "planted", false},
		{"**/planted", "planted", false},
		{"~/workspace/bin/planted", "planted", true},
		{"~/workspace/bin/*", "bin/planted", true},
		{"~/workspace/bin/*", "out", false},
		{"~/tools/git", "./git", false},
		{"detour", "detour", false},

		{"sudo", "sudo git", false},
		{"sudo *", "sudo git", false},
		{"*", "sudo git", false},
		{"sudo git status", "sudo git status", true},
		{"timeout", "timeout 5 git", false},
		{"git", "timeout -s KILL 5 nice -n 5 env LANG=C git", true},
		{"git", "timeout --unheard-of 5 git", false},
		{"git", "flock lock git", true},
		{"git", "flock ../lock git", false},
		{"git", "flock lock -c git", false},
		{"git", "busybox sh -c git", true},
		{"busybox", "busybox rm x", false},
		{"sh", "sh -c git", false},
		{"sh", "sh --rcfile x -c git", false},
		{"*", `sh -c "sh -c 'sh -c \"sh -c git\"'"`, false},

		{"*", "chela status", true},
		{"*", "chela status --url ws://elsewhere", false},
		{"*", "chela --help x approvals allow x --help=false", false},
		{"*", "chela approvals allow x", false},
		{"chela *", "chela fleet leave", false},
		{"*", "chela-fleet leave", false},
		{"chela *", "chela --json config set a b", false},
		{"*", "gateway pairing approve x", false},
		{"*", "renamed plugins install x", false},
		{"*", "sh -c 'nice chela call x'", false},
		{"sudo -u me *", "sudo -u me renamed config", false},
	} {
		j := f.parse(tc.text).Judge(allow(tc.pattern))
		if got := len(j.Misses()) == 0; got != tc.want {
			t.Errorf("pattern %q, command %q: match = %v, want %v %q", tc.pattern, tc.text, got, tc.want, j.Misses())
		}
	}
}

func TestArgPattern(t *testing.T) {
	f := newFixture(t)
	rules := &config.Exec{Allowlist: []config.AllowlistEntry{{Pattern: "git", ArgPattern: `^(?!push)`}, {Pattern: "git", ArgPattern: `^log( -\d+)?$`}}}
	for text, want := range map[string]int{"git log": 1, "git log -5": 1, "git push": -1, "git status": -1, "git 'log\n'": -1} {
		if got := f.parse(text).Judge(rules).Findings[0].Entry; got != want {
			t.Errorf("%q matched entry %d, want %d", text, got, want)
		}
	}
	if CheckEntry(rules.Allowlist[0]) == nil || CheckEntry(rules.Allowlist[1]) != nil {
		t.Error("CheckEntry should reject the lookahead alone")
	}
}

func TestCustomSafeBins(t *testing.T) {
	f := newFixture(t)
	profile := config.SafeBinProfile{MinPositional: 1, MaxPositional: 1, AllowedValueFlags: []string{"-n", "-f"}, DeniedFlags: []string{"-f"}}
	rules := &config.Exec{
		SafeBins:           []string{"filter", "git", "python3", "planted"},
		SafeBinTrustedDirs: []string{f.tools, f.workspace + "/bin"},
		SafeBinProfiles:    map[string]config.SafeBinProfile{"filter": profile, "python3": profile, "planted": profile},
	}
	for text, want := range map[string]bool{
		"filter -n 3 x": true, "filter": false, "filter x y": false, "filter -f y x": false, "filter -q x": false,
		"filter /etc/passwd": false, "git": false, "python3 a.py": false, "planted x": false,
	} {
		if got := len(f.parse(text).Judge(rules).Misses()) == 0; got != want {
			t.Errorf("%q: match = %v, want %v", text, got, want)
		}
	}
	rules.SafeBinTrustedDirs = nil
	if len(f.parse("filter x").Judge(rules).Misses()) == 0 {
		t.Error("a safe bin matched outside the trusted folders")
	}
}

func TestInterpreters(t *testing.T) {
	f := newFixture(t)
	f.link(t, "workspace/calc", f.tools+"/python3")
	const plain, script, inline, unbound, hidden = "plain", "script", "inline", "unbound", "inline and unbound"
	for text, want := range map[string]string{
		"python3 --version":              plain,
		"bun install":                    plain,
		"make test":                      plain,
		"python3 -u -W error a.py -c x":  script,
		"python3 -- a.py":                script,
		"./calc a.py":                    script,
		"deno run -A --allow-net=x a.py": script,
		"bun run a.py":                   script,
		"sh -eu run.sh":                  script,
		"awk -f a.py data":               script,
		"./run.sh":                       script,
		". ./run.sh":                     script,
		"python3 ~/workspace/a.py":       script,
		"python3 -c 1":                   inline,
		"python3 -Ic1":                   inline,
		"./calc -c 1":                    inline,
		"node --eval=1":                  inline,
		"node -pe 1":                     inline,
		"deno eval 1":                    inline,
		"perl -pi.bak -e 1 a.py":         inline,
		"perl -lane 1":                   inline,
		"awk '{print}'":                  inline,
		"sed -n p":                       inline,
		"make --eval=x":                  inline,
		"make 'X:=$(shell id)'":          inline,
		"make -f -":                      inline,
		"xargs git":                      inline,
		`find . -exec git {} \;`:         inline,
		"sudo python3 -c 1":              inline,
		"x=$(python3 -c 1)":              inline,
		"$PYTHON -c 1":                   inline,
		"python3 - <<'EOF'\n$x\nEOF":     inline,
		"python3 -m pytest":              unbound,
		"sudo python3 a.py":              unbound,
		"python3 -m timeit 1":            hidden,
		"python3":                        hidden,
		"git show | python3 -":           hidden,
		"git show | sudo sh":             hidden,
		"git show | sh 3<<EOF\nx\nEOF":   hidden,
		"python3 <a.py":                  hidden,
		"python3 <<EOF\n$(git)\nEOF":     hidden,
		"python3 /dev/stdin":             hidden,
		"python3 missing.py":             hidden,
		"python3 sub":                    hidden,
		"python3 *.py":                   hidden,
		`python3 -c "$(git show)"`:       hidden,
		`sh -c "$x"`:                     hidden,
		"node -r ./a.py a.py":            hidden,
		"perl -Mstrict a.py":             hidden,
		"deno run https://example.test":  hidden,
	} {
		c := f.parse(text)
		plan, _, err := c.Bind()
		got, isInline := plain, c.Judge(allow()).Inline
		switch {
		case err != nil && isInline:
			got = hidden
		case err != nil:
			got = unbound
		case isInline:
			got = inline
		case plan.Steps[0].Script != nil:
			got = script
		}
		if got != want {
			t.Errorf("%q is %s, want %s (%v)", text, got, want, err)
		}
	}
}

func TestCheck(t *testing.T) {
	f := newFixture(t)
	for want, r := range map[string]Request{
		"limit of 65536":  {Text: strings.Repeat("x", MaxText+1)},
		"empty":           {Text: " \n"},
		"NUL":             {Text: "a\x00"},
		"UTF-8":           {Text: "a\xff"},
		"PATH cannot":     {Text: "a", Env: []string{"PATH=."}},
		"DYLD_X cannot":   {Text: "a", Env: []string{"DYLD_X=."}},
		"a variable name": {Text: "a", Env: []string{"BASH_FUNC_a%%=x"}},
		"chat command":    {Text: "git; sh -c 'env /approve 1 allow-once'"},
	} {
		if err := Check(r, f.Host); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	must(t, Check(Request{Text: "echo /approve", Env: []string{"PATH=/workspace"}}, &Sandbox{}))
}
