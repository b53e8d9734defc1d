package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/config/configtest"
)

func TestSecrets(t *testing.T) {
	paths := setUp(t, files{"vault.json": `{"a/b": {"k": "from-json"}}`, "one": "from-single\n", mainFile: `{
		secrets: {providers: {vault: {source: 'file', path: 'vault.json'}, one: {source: 'file', path: 'one', mode: 'singleValue'}}, defaults: {file: 'one'}},
		gateway: {auth: {token: {source: 'env', provider: 'default', id: 'T'}}},
		models: {providers: {p: {apiKey: {source: 'file', provider: 'vault', id: '/a~1b/k'}, headers: {Authorization: 'Bearer ${H}', 'X-Title': 'not a secret'}}}},
		plugins: {entries: {
			on: {config: {deep: [{anything: {source: 'file', id: 'value'}}], clientSecret: '$S', price: '$S', maxTokens: 5}},
			off: {enabled: false, config: {apiKey: {source: 'exec', provider: 'absent', id: 'x'}}},
		}},
		skills: {entries: {x: {apiKey: 'unused-but-secret'}}},
	}`})
	s := load(t, paths, "T=from-env", "H=header", "S=short", "OTHER_API_KEY=in-environment", "EDITOR=not a secret")
	equal(t, "values", []string{s.Gateway.Auth.Token, s.Models.Providers["p"].APIKey}, []string{"from-env", "from-json"})
	equal(t, "plugin config", string(s.Plugins.Entry("on").Config), `{"clientSecret":"short","deep":[{"anything":"from-single"}],"maxTokens":5,"price":"$S"}`)
	equal(t, "secrets", s.Secrets(), []string{"Bearer header", "from-env", "from-json", "from-single", "header", "in-environment", "short", "unused-but-secret"})
	equal(t, "secret file is protected", slices.Contains(s.ProtectedFiles(), filepath.Join(paths.State, "vault.json")), true)
}

func TestUnresolvedSecrets(t *testing.T) {
	for value, want := range map[string]string{
		`'${UNSET}'`:                   "UNSET is not set",
		`'$UNSET'`:                     "UNSET is not set",
		`{source: 'env', id: 'UNSET'}`: "not set",
		`{source: 'env', provider: 'few', id: 'SET'}`:   "allowlist",
		`{source: 'file', provider: 'vault', id: '/b'}`: "has no text there",
		`{source: 'file', provider: 'vault', id: 'a'}`:  "JSON pointer",
		`{source: 'file', provider: 'gone', id: '/a'}`:  "no such file",
		`{source: 'store', id: 'x'}`:                    "no secret store",
	} {
		paths := setUp(t, files{"vault": `{a: 'x'}`, mainFile: `{channels: {telegram: {botToken: ` + value + `}},
			secrets: {providers: {few: {source: 'env', allowlist: []}, vault: {source: 'file', path: 'vault'}, gone: {source: 'file', path: 'gone'}}}}`})
		mentions(t, loadErrors(t, paths, "SET=x"), "1:24: channels.telegram.botToken", want)
		s, err := config.Load(t.Context(), paths, config.Options{SecretsOptional: true, Environ: []string{"SET=x"}})
		must(t, err)
		mentions(t, s.Warnings, want)
		equal(t, value, string(s.Channels["telegram"].Accounts[0].Raw), `{"botToken":""}`)
	}
	mentions(t, loadErrors(t, configtest.Write(t, `{gateway: {auth: {token: {source: 'file', provider: 'x', id: '/a'}}}}`)), `no file provider named "x"`)
}

func TestSandboxSecretsAreNeededOnlyWithASandbox(t *testing.T) {
	const text = `{agents: {defaults: {sandbox: {mode: 'off', docker: {env: {GH_TOKEN: '${UNSET}'}}}}, entries: {a: {sandbox: {mode: '%s'}}}}}`
	configtest.Load(t, fmt.Sprintf(text, "off"))
	mentions(t, loadErrors(t, configtest.Write(t, fmt.Sprintf(text, "all"))), "UNSET is not set")
}

func TestBasePluginsKeepTheirSecretsWhilePluginsAreOff(t *testing.T) {
	paths := configtest.Write(t, `{plugins: {enabled: false, entries: {
		base: {config: {secret: {source: 'env', id: 'SET'}}},
		baseOff: {enabled: false, config: {secret: {source: 'env', id: 'UNSET'}}},
		other: {config: {secret: {source: 'env', id: 'SET'}, token: '${UNSET}'}},
	}}}`)
	options := config.Options{Environ: []string{"SET=value"}, IsBasePlugin: func(id string) bool { return strings.HasPrefix(id, "base") }}
	s, err := config.Load(t.Context(), paths, options)
	must(t, err)
	equal(t, "a base plugin", string(s.Plugins.Entry("base").Config), `{"secret":"value"}`)
	equal(t, "another", string(s.Plugins.Entry("other").Config), `{"secret":"","token":""}`)

	options.Environ = []string{}
	_, err = config.Load(t.Context(), paths, options)
	equal(t, "a missing secret is an error", strings.Contains(fmt.Sprint(err), "plugins.entries.base.config.secret"), true)
}

// execProvider sets up a config whose gateway token comes from a shell script.
func execProvider(t *testing.T, script, settings string) config.Paths {
	paths := setUp(t, files{"get.sh": script})
	write(t, paths, mainFile, fmt.Sprintf(`{
		secrets: {providers: {p: {source: 'exec', command: '/bin/sh', args: [%q], passEnv: ['PATH', 'DIR'], %s}}},
		gateway: {auth: {token: {source: 'exec', provider: 'p', id: 'a'}}},
	}`, filepath.Join(paths.State, "get.sh"), settings))
	return paths
}

func TestExecProvider(t *testing.T) {
	paths := execProvider(t, `cat > "$DIR/request"; echo "{\"protocolVersion\": 1, \"values\": {\"a\": \"$OWN-$HIDDEN\"}}"`, `env: {OWN: 'own'}`)
	environ := []string{"PATH=" + os.Getenv("PATH"), "DIR=" + paths.State, "HIDDEN=leaked"}

	s, err := config.Load(t.Context(), paths, config.Options{NoExec: true, Environ: environ})
	must(t, err)
	mentions(t, s.Warnings, "runs no programs")
	if _, err := os.Stat(filepath.Join(paths.State, "request")); err == nil {
		t.Fatal("the program ran under NoExec")
	}
	s = load(t, paths, environ...)
	equal(t, "token", s.Gateway.Auth.Token, "own-")
	equal(t, "request", read(t, paths, "request"), `{"ids":["a"],"protocolVersion":1,"provider":"p"}`)
	equal(t, "script is protected", slices.Contains(s.ProtectedFiles(), filepath.Join(paths.State, "get.sh")), true)
	equal(t, "bare output", load(t, execProvider(t, `echo bare`, `jsonOnly: false`)).Gateway.Auth.Token, "bare")
}

func TestExecProviderFailures(t *testing.T) {
	for _, c := range []struct{ script, settings, want string }{
		{`echo hunter2; echo hunter2 >&2; exit 3`, ``, "exit status 3"},
		{`echo hunter2`, ``, "did not print"},
		{`echo '{"protocolVersion": 1, "values": {}, "errors": {"a": "hunter2"}}'`, ``, "no value"},
		{`while :; do :; done`, `timeoutMs: 20`, "timeoutMs (20)"},
		{`while :; do echo hunter2; done`, `maxOutputBytes: 100`, "maxOutputBytes (100)"},
		{``, `command: 'sh'`, "absolute path"},
		{``, `trustedDirs: ['elsewhere']`, "trustedDirs"},
	} {
		errs := loadErrors(t, execProvider(t, c.script, c.settings))
		mentions(t, errs, "gateway.auth.token", c.want)
		equal(t, "the error quotes the output", strings.Contains(fmt.Sprint(errs), "hunter2"), false)
	}
	shared := write(t, setUp(t, nil), "shared", "")
	must(t, os.Chmod(shared, 0o777))
	mentions(t, loadErrors(t, execProvider(t, "", fmt.Sprintf("command: %q", shared))), "writable by nobody else")
}
