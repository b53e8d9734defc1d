package fleet

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chela/chela/plugins/fleet/local"
	"github.com/chela/chela/plugins/fleet/rules"
	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk/hook"
	"github.com/chela/chela/sdk/plugintest"
)

const policy = `maxOffline: 1h
rules:
  - {id: no-shell, when: 'tool == "exec" && labels.env == "prod" && gateway == "edge"', action: block, reason: not here}
  - {id: writes, when: 'tool == "write"', action: requireApproval}
`

// rig is the plugin, with a clock and a server that the test sets. The server can say what a real one never would.
type rig struct {
	*plugintest.Host
	t    testing.TB
	key  ed25519.PrivateKey
	jump atomic.Int64

	mu      sync.Mutex
	state   wire.State
	err     error
	holding wire.Holding
	changed chan struct{}
}

func newRig(t testing.TB, source string) *rig {
	public, key, _ := ed25519.GenerateKey(nil)
	r := &rig{t: t, key: key, changed: make(chan struct{})}
	r.offer(rules.Sign(key, 5, source))
	mux := http.NewServeMux()
	wire.Watch.Handle(mux, key, r.watch)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	clock := systemClock()
	r.Host = plugintest.Start(t, newPlugin(func() instant {
		now := clock()
		now.wall = now.wall.Add(time.Duration(r.jump.Load()))
		return now
	}), plugintest.Config(local.Settings{Servers: []string{server.URL}, Trust: wire.Trust{Key: public}.String(), Secret: wire.NewSecret()}))
	r.await("the policy is in force", func(s local.Status) bool { return s.PolicyVersion == 5 })
	return r
}

func (r *rig) watch(ctx context.Context, _ string, holding wire.Holding) (wire.State, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.holding = holding; holding.Tag == r.state.Tag && r.err == nil {
		changed := r.changed
		r.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(holding.Wait()):
		case <-ctx.Done():
		}
		r.mu.Lock()
	}
	state := r.state
	if holding.Tag == state.Tag && holding.PolicyVersion == state.PolicyVersion {
		state.Policy = nil
	}
	return state, r.err
}

func (r *rig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *rig) offer(signed *rules.Signed) {
	r.set(func() {
		r.state, r.err = wire.State{Tag: wire.NewSecret(), Name: "edge", Labels: map[string]string{"env": "prod"}, PolicyVersion: signed.Version, Policy: signed}, nil
	})
}

func (r *rig) await(what string, holds func(local.Status) bool) {
	r.t.Helper()
	poll, timeout := time.NewTicker(5*time.Millisecond), time.After(time.Minute)
	defer poll.Stop()
	for {
		var s local.Status
		if err := r.CallMethod(r.t.Context(), local.StatusMethod, nil, &s); err == nil && holds(s) {
			return
		}
		select {
		case <-poll.C:
		case <-timeout:
			r.t.Fatalf("gave up waiting until %s: %+v", what, s)
		}
	}
}

// want checks a call. An empty reason means that it is not blocked.
func (r *rig) want(tool string, args any, reason string) hook.Verdict {
	r.t.Helper()
	v, err := r.BeforeToolCall(r.t.Context(), tool, args)
	if err != nil || v.Block != (reason != "") || !strings.Contains(v.Reason, reason) {
		r.t.Errorf("%s %v: got %+v, %v; want %q", tool, args, v, err, reason)
	}
	return v
}

func TestRulesBlockAndAskOnlyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, policy)
	r.want("exec", nil, `fleet rule "no-shell" of policy 5: not here`)
	if v := r.want("read", nil, ""); v.Approval != nil {
		t.Errorf("got %+v", v.Approval)
	}
	if v := r.want("write", nil, ""); v.Approval == nil || slices.Contains(v.Approval.Decisions, hook.AllowAlways) || len(v.Approval.Decisions) == 0 {
		t.Errorf("got %+v", v.Approval)
	}
}

func TestAForgedOrOlderPolicyIsRefusedAndRenewsNothing(t *testing.T) {
	_, stranger, _ := ed25519.GenerateKey(nil)
	for name, c := range map[string]struct {
		forged  bool
		version int64
		source  string
		why     string
	}{
		"older":                {false, 4, "rules: []", "older than version 5"},
		"forged":               {true, 6, "rules: []", "not signed"},
		"forged, same version": {true, 5, "rules: []", "not signed"},
		"not understood":       {false, 6, "rules: []\nlater: 1", "has no key"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, policy)
			key := r.key
			if c.forged {
				key = stranger
			}
			r.offer(rules.Sign(key, c.version, c.source))
			r.await("both ends know", func(s local.Status) bool {
				r.mu.Lock()
				defer r.mu.Unlock()
				return strings.Contains(s.Problems["policy"], c.why) && strings.Contains(r.holding.Refused, c.why)
			})
			r.want("exec", nil, "no-shell")

			r.jump.Store(int64(2 * time.Hour))
			for range 2 {
				r.set(func() { r.holding = wire.Holding{} })
				r.await("the gateway has asked again", func(local.Status) bool {
					r.mu.Lock()
					defer r.mu.Unlock()
					return r.holding.Tag != ""
				})
			}
			r.want("read", nil, "has not confirmed its policy")

			r.offer(rules.Sign(r.key, 7, "rules: []"))
			r.await("a good one is taken", func(s local.Status) bool { return s.PolicyVersion == 7 })
			r.want("exec", nil, "")
		})
	}
}

func TestOfflineAndRevoked(t *testing.T) {
	t.Parallel()
	r := newRig(t, policy)
	r.set(func() { r.err = errors.New("the database is down") })
	r.await("it is offline", func(s local.Status) bool { return !s.Connected })
	r.jump.Store(int64(30 * time.Minute))
	r.want("read", nil, "")
	r.want("exec", nil, "no-shell")
	r.jump.Store(int64(61 * time.Minute))
	r.want("read", nil, "the limit is 1h0m0s")

	r.set(func() { r.err = nil })
	r.await("it is open again", func(s local.Status) bool { return s.Blocking == "" })
	r.set(func() { r.err = &wire.Error{Code: wire.Revoked, Message: "revoked"} })
	r.await("it knows, and has saved that", func(s local.Status) bool { return s.Problems["policy"] == "revoked" })
	r.want("read", nil, "revoked from its fleet")
	if saved, _ := os.ReadFile(filepath.Join(r.DataDir, "cache.json")); !strings.Contains(string(saved), `"revoked":true`) {
		t.Errorf("saved %s", saved)
	}
}

func TestTheAgentCannotPatchItsWayOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, policy)
	for raw, leaves := range map[string]bool{
		`{plugins: {entries: {fleet: null}}}`:       true,
		`{"plugins": {"deny": ["fleet"]}}`:          true,
		`{"\u0070lugins": null}`:                    true,
		`{'\x70lugins': null}`:                      true,
		`{"secrets": {"providers": null}}`:          true,
		`{"$include": "other.json5"}`:               true,
		`{"${KEY}": null}`:                          true,
		`{logging: {level: "debug"}}`:               false,
		`{"agents": {"note": "${NAME}'s plugins"}}`: false,
	} {
		r.want("gateway", map[string]string{"action": "config.patch", "raw": raw}, map[bool]string{true: "only the operator"}[leaves])
	}
	r.want("gateway", `{"action": "config.get", "path": "plugins"}`, "")
}

func TestWhatIsHeldSurvivesARestart(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	path, start := filepath.Join(t.TempDir(), "cache.json"), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	now := instant{start, time.Hour}
	first := newCache(path, "me", func() instant { return now })
	first.change(func(h *held) { h.Signed, h.Lease = rules.Sign(key, 5, policy), leaseFrom(now) })
	// It runs for 40 minutes, in which someone holds the clock still.
	now.steady += 40 * time.Minute
	if err := first.save(); err != nil {
		t.Fatal(err)
	}
	reopen := func(member string, later time.Duration) (string, error) {
		now := instant{wall: start.Add(later)}
		c := newCache(path, member, func() instant { return now })
		err := c.load(public)
		return fmt.Sprintf("%d rules; %s", len(c.current().policy.Rules), c.current().closed(now)), err
	}
	const unknown = "this gateway has no copy of the fleet's policy that is known to be current"
	for later, want := range map[time.Duration]string{
		19 * time.Minute:  "2 rules; ",
		-10 * time.Second: "2 rules; ",
		21 * time.Minute:  "2 rules; the fleet's server has not confirmed its policy for 1h1m0s, and the limit is 1h0m0s",
		-time.Hour:        "2 rules; " + unknown,
	} {
		if got, err := reopen("me", later); got != want || err != nil {
			t.Errorf("%s later: got %q, %v", later, got, err)
		}
	}
	if got, _ := reopen("joined again", 0); got != "0 rules; "+unknown {
		t.Errorf("another enrolment got %q", got)
	}
	saved, _ := os.ReadFile(path)
	if err := os.WriteFile(path, []byte(strings.Replace(string(saved), "prod", "test", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := reopen("me", 0); got != "0 rules; "+unknown || err == nil {
		t.Errorf("an edited policy gave %q, %v", got, err)
	}
}

func TestTheSummaryHasOnlyWhatDecidesAccess(t *testing.T) {
	var config any
	if err := json.Unmarshal([]byte(`{
		"gateway": {"bind": "lan", "port": 1, "auth": {"mode": "token", "token": "s"}},
		"accessGroups": {"ops": {"members": {"irc": ["ada"]}}},
		"tools": {"deny": ["exec"], "web": {"search": {"enabled": true, "baseUrl": "s"}}},
		"agents": {"entries": {"a.b": {"workspace": "s", "sandbox": {"mode": "all", "docker": {"env": {"K": "s"}}}}}},
		"channels": {"irc": {"host": "s", "accounts": {"x": {"dmPolicy": "open", "groups": {"#r": {"requireMention": false, "systemPrompt": "s"}}}}}},
		"mcp": {"servers": {"git": {"command": "s", "env": {"K": "s"}}}},
		"models": {"providers": {"p": {"headers": {"tools": "s"}}}}
	}`), &config); err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	summarise(got, nil, config)
	if want := map[string]string{
		"accessGroups.ops.members.irc": `["ada"]`, "agents.entries.a.b": "{}", "mcp.servers.git": "{}", "channels.irc.accounts.x.groups.#r": "{}",
		"gateway.bind": `"lan"`, "gateway.auth.mode": `"token"`, "tools.deny": `["exec"]`, "tools.web.search.enabled": "true",
		"agents.entries.a.b.sandbox.mode": `"all"`, "channels.irc.accounts.x.dmPolicy": `"open"`, "channels.irc.accounts.x.groups.#r.requireMention": "false",
	}; !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

// The hook as the gate meets it, across gRPC. No rule matches, so all of them run.
func BenchmarkHook(b *testing.B) {
	for _, n := range []int{0, 100} {
		b.Run(fmt.Sprint(n, "rules"), func(b *testing.B) {
			var list []string
			for i := range n {
				list = append(list, fmt.Sprintf(`{id: r%d, action: block, when: 'labels.env == "prod" && tool == "exec" && args.command contains "secret-%[1]d"'}`, i))
			}
			r := newRig(b, "rules: ["+strings.Join(list, ",")+"]")
			for b.Loop() {
				r.want("exec", `{"command": "git status"}`, "")
			}
		})
	}
}
