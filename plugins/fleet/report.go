package fleet

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/ledger"
)

const (
	gatewayStatus = "status"
	reportSeconds = 300
	// verifyEvery is long because verifying reads the whole ledger.
	verifyEvery = time.Hour
)

// reporter describes the gateway, after each reload and otherwise every reportSeconds.
type reporter struct {
	*member
	generation int64
	// unsent is kept while the server is out of reach, so that retries do not each run an audit.
	unsent      *wire.Report
	fault       *ledger.Fault
	verifyAfter time.Time
}

func (r *reporter) step(ctx context.Context) (err error) {
	if r.unsent == nil {
		if r.unsent, err = r.gather(ctx); err != nil {
			return err
		}
	}
	if _, err = wire.PushReport.Call(ctx, r.client, *r.unsent); err == nil {
		r.unsent = nil
	}
	return err
}

func (r *reporter) gather(ctx context.Context) (*wire.Report, error) {
	inventory, err := hostcall.ReadInventory.Call(ctx, "", hostcall.InventoryQuery{Generation: r.generation, WaitSeconds: reportSeconds})
	if err != nil {
		return nil, err
	}
	config, err := hostcall.ReadConfig.Call(ctx, "", hostcall.ConfigQuery{})
	if err != nil {
		return nil, err
	}
	var status struct{ Version string }
	if err := sdk.HostFrom(ctx).Call(ctx, "", gatewayStatus, nil, &status); err != nil {
		return nil, err
	}
	if time.Now().After(r.verifyAfter) {
		check, err := hostcall.CheckLedger.Call(ctx, "", hostcall.None{})
		if err != nil {
			return nil, err
		}
		r.fault, r.verifyAfter = check.Fault, time.Now().Add(verifyEvery)
	}
	report := &wire.Report{Version: status.Version, Settings: map[string]string{}, LedgerFault: r.fault}
	summarise(report.Settings, nil, config.Value)
	for _, p := range inventory.Plugins {
		report.Plugins = append(report.Plugins, wire.Plugin{ID: p.ID, Version: p.Version, Origin: p.Origin, Digest: p.Digest})
	}
	for _, f := range inventory.Findings {
		report.Findings = append(report.Findings, wire.Finding{CheckID: f.CheckID, Severity: f.Severity, Title: f.Title, Suppressed: f.Suppressed})
	}
	r.generation = inventory.Generation
	return report, nil
}

// reported lists the keys that leave the host, each with all that is below it. A list of what may go,
// and not of what may not, keeps a key that is added to the config later at home.
const reported = `
	gateway.bind gateway.auth.mode gateway.trustedProxies gateway.tools gateway.reload.mode gateway.controlUi.allowedOrigins
	gateway.http.endpoints.*.enabled
	accessGroups commands.ownerAllowFrom commands.allowFrom session.dmScope hooks.internal.enabled hooks.internal.entries.*.enabled
	plugins.enabled plugins.allow plugins.deny plugins.load.paths plugins.requireConfinement plugins.requireSignature plugins.trustedKeys
	security.installPolicy.enabled security.installPolicy.targets security.audit.suppressions desktop.host.enabled mcp.servers.*.enabled`

// These may be below the top, agents.defaults, and an agent.
const reportedOfAgents = `
	tools.profile tools.allow tools.alsoAllow tools.deny tools.byProvider tools.toolsBySender tools.sandbox tools.subagents tools.elevated
	tools.fs tools.exec tools.sessions tools.agentToAgent tools.web.*.enabled tools.web.fetch.ssrfPolicy
	sandbox.mode sandbox.scope sandbox.backend sandbox.workspaceAccess sandbox.docker.network sandbox.docker.binds`

// These may be below a channel, an account, and a room of either.
const reportedOfChats = `enabled dmPolicy allowFrom groupPolicy groupAllowFrom requireMention allowBots execApprovals.approvers tools toolsBySender`

// The objects in these are reported as "{}", since that one exists can matter more than what is in it.
const reportedByName = `agents.entries.* mcp.servers.* hooks.internal.entries.* channels.*.groups.* channels.*.accounts.*.groups.*`

func isReported(key []string) bool {
	return matches(key, "", reported) ||
		matches(key, "agents.defaults agents.entries.*", reportedOfAgents) || matches(key, "", reportedOfAgents) ||
		matches(key, "channels.* channels.*.accounts.* channels.*.groups.* channels.*.accounts.*.groups.*", reportedOfChats)
}

// matches reports whether a key starts with one of the parents and then one of the patterns.
func matches(key []string, parents, patterns string) bool {
	for parent := range strings.SplitSeq(parents, " ") {
		for pattern := range strings.FieldsSeq(patterns) {
			parts := strings.Split(strings.TrimPrefix(parent+"."+pattern, "."), ".")
			if len(key) >= len(parts) && slices.EqualFunc(parts, key[:len(parts)], func(part, name string) bool { return part == "*" || part == name }) {
				return true
			}
		}
	}
	return false
}

// summarise flattens the reported keys of a config whose secrets the gateway has already masked.
func summarise(into map[string]string, key []string, value any) {
	if object, ok := value.(map[string]any); ok {
		if matches(key, "", reportedByName) && !matches(key[:len(key)-1], "", reportedByName) {
			into[strings.Join(key, ".")] = "{}"
		}
		for name, child := range object {
			summarise(into, append(slices.Clip(key), name), child)
		}
	} else if isReported(key) {
		text, _ := json.Marshal(value) // It was decoded from JSON.
		into[strings.Join(key, ".")] = string(text)
	}
}
