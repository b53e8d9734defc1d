// Package gate is the only way to a tool. Every call, by whatever route, meets in this order:
//
//	policy → schema → hooks → schema → final hooks → the tool's own rules → approvals → ledger
//
// The decision is on disk before the tool starts, and a step that fails refuses the call.
package gate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/metrics"
	"github.com/chela/chela/kernel/internal/policy"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/kernel/internal/schema"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/supervisor"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

var toolCalls = &metrics.Family{Name: "chela_tool_calls_total", Type: "counter", Help: "Calls that have crossed the gate."}

// Gate judges, records and runs tool calls. Set its fields, then call Apply.
type Gate struct {
	Store     *store.Store
	Ledger    *ledger.Ledger
	Hooks     *hook.Runner
	Approvals *approval.Broker
	Redactor  *redact.Live
	Log       hclog.Logger
	Metrics   *metrics.Set

	current atomic.Pointer[catalog]
	// handles maps a run handle to its *loan.
	handles sync.Map

	// mu orders changes to the catalog, and guards what it is built from.
	mu       sync.Mutex
	declared []*Listed
	// finders is keyed by the prefix of the tools that each one finds.
	finders  map[string]*finder
	watching sync.WaitGroup
}

// catalog is the tools under one config.
type catalog struct {
	snap *config.Snapshot
	// tools is sorted by name, so that the prompt does not depend on the order of loading.
	tools   []*Listed
	finders []*finder
}

// Listed is a tool that is ready to be offered and called. It is shared, and must not be changed.
type Listed struct {
	Tool
	Definition *pluginv1.ToolDefinition
	schema     func() (*schema.Compiled, error)
}

// Apply puts a config and its tools in force, also for runs that are under way. Those among the
// plugins that discover tools are watched from then on.
func (g *Gate) Apply(snap *config.Snapshot, tools []Tool, plugins ...*supervisor.Plugin) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.declared = nil
	for _, t := range tools {
		g.declared = append(g.declared, List(t))
	}
	g.follow(plugins)
	g.publish(snap)
}

// List readies a tool.
func List(t Tool) *Listed {
	return &Listed{
		Tool:       t,
		Definition: &pluginv1.ToolDefinition{Name: t.Name, Description: t.Description, SchemaJson: t.Schema},
		schema:     sync.OnceValues(func() (*schema.Compiled, error) { return schema.Compile(t.Schema) }),
	}
}

// Offer is the tools that one run may call.
type Offer struct {
	// All is every tool, by name. It is the same slice until the config or a plugin's tools change.
	All []*Listed
	// Allowed has an element for each of All.
	Allowed []bool
}

// Offered returns the tools that a run may call.
func (g *Gate) Offered(run identity.Run) (Offer, error) {
	c := g.settled(context.Background(), turnPatience)
	rules := c.rules(c.demote(run))
	agent, _ := c.snap.Agent(run.AgentID) // Rules allow nothing to an agent that is gone.
	offer := Offer{c.tools, make([]bool, len(c.tools))}
	for i, t := range c.tools {
		offer.Allowed[i] = rules.Allows(t.subject()) && (t.Dormant == nil || !t.Dormant()) && (t.For == nil || t.For(agent))
	}
	if !slices.Contains(offer.Allowed, true) && rules.HasAllowlist() && !run.Conversational {
		return Offer{}, errors.New("the tool allowlist leaves this agent no tool; check it with `chela policy explain`, or write tools.deny: [\"*\"] if that is meant")
	}
	return offer, nil
}

// demote takes ownership from a run whose sender has lost it since the run began.
func (c *catalog) demote(run identity.Run) identity.Run {
	run.Sender.Owner = run.Sender.Owner && policy.IsOwner(c.snap, run.Sender)
	return run
}

func (c *catalog) rules(run identity.Run) *policy.Rules {
	return policy.For(c.snap, run, sandbox.Active(c.snap, run))
}

func (c *catalog) find(name string) *Listed {
	i, ok := slices.BinarySearchFunc(c.tools, name, func(t *Listed, name string) int { return strings.Compare(t.Name, name) })
	if !ok {
		return nil
	}
	return c.tools[i]
}

func (t *Listed) subject() policy.Tool {
	return policy.Tool{Name: t.Name, Plugin: t.Plugin, Builtin: t.Builtin, OwnerOnly: t.OwnerOnly}
}
