package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/cli/service"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/delivery"
	"github.com/chela/chela/kernel/internal/pairing"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/supervisor"
)

func init() { register(newStatusCommand) }

func newStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the gateway, its agents and channels, and what waits for you",
		Long:    "Works whether or not the gateway runs, and exits 0 either way. For a health check, use `chela gateway health`.",
		Example: "  chela status\n  chela status --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o := a.overview(cmd.Context())
			if a.json {
				return a.printJSON(o)
			}
			_, err := fmt.Fprint(a.stdout, "Chela ", o.Version, "\n", o.fields())
			return err
		},
	}
	ignoreFlags(cmd, "all")
	a.addSecretFlags(cmd)
	return cmd
}

// liveStatus is the answer to the status method.
type liveStatus struct {
	Version          string                      `json:"version"`
	PID              int                         `json:"pid"`
	URL              string                      `json:"url"`
	UptimeMs         int64                       `json:"uptimeMs"`
	ConfigHash       string                      `json:"configHash"`
	Models           map[string]string           `json:"models"`
	Plugins          map[string]supervisor.State `json:"plugins"`
	Channels         []delivery.AccountStatus    `json:"channels"`
	PendingApprovals int                         `json:"pendingApprovals"`
	DatabaseError    string                      `json:"databaseError,omitempty"`
}

// liveStatus is nil without an error if no gateway runs.
func (a *app) liveStatus(ctx context.Context) (live *liveStatus, err error) {
	if err = a.callWithin(ctx, 10*time.Second, "status", nil, &live); errors.Is(err, errNoGateway) {
		return nil, nil
	}
	return live, err
}

type overview struct {
	Version string `json:"version"`
	// Gateway is null unless one runs and answers.
	Gateway        *liveStatus       `json:"gateway"`
	Service        service.Status    `json:"service"`
	Config         string            `json:"config"`
	ConfigWarnings int               `json:"configWarnings"`
	Models         map[string]string `json:"models"`
	// FixedTokens is, by agent, the part of its last request that was instructions and tools.
	FixedTokens     map[string]int           `json:"fixedTokens"`
	MCP             []mcpServer              `json:"mcp,omitempty"`
	Channels        []delivery.AccountStatus `json:"channels"`
	Sessions        int                      `json:"sessions"`
	LastActive      time.Time                `json:"lastActive,omitzero"`
	PairingRequests int                      `json:"pairingRequests"`
	// Errors says why a part could not be read: "gateway", "config" or "database".
	Errors map[string]string `json:"errors,omitempty"`
}

func (a *app) overview(ctx context.Context) overview {
	o := overview{
		Version: version(), Service: a.serviceStatus(ctx), Config: a.paths.Config,
		Models: map[string]string{}, FixedTokens: map[string]int{}, Channels: []delivery.AccountStatus{}, Errors: map[string]string{},
	}
	note := func(part string, err error) {
		if err != nil {
			o.Errors[part], _, _ = strings.Cut(err.Error(), "\n")
		}
	}
	snap, err := config.Load(ctx, a.paths, config.Options{NoExec: true})
	if errors.Is(err, os.ErrNotExist) {
		err = errors.New("there is none yet; run `chela onboard`")
	}
	if note("config", err); err == nil {
		o.ConfigWarnings = len(snap.Warnings)
		for _, agent := range snap.Agents {
			o.Models[agent.ID] = agent.Model.Primary
		}
		for _, id := range slices.Sorted(maps.Keys(snap.Channels)) {
			for _, account := range snap.Channels[id].Accounts {
				if account.Enabled {
					o.Channels = append(o.Channels, delivery.AccountStatus{Channel: id, Account: account.ID})
				}
			}
		}
	}
	o.Gateway, err = a.liveStatus(ctx)
	if note("gateway", err); o.Gateway != nil {
		o.Models, o.Channels = o.Gateway.Models, o.Gateway.Channels
		o.MCP, _ = a.mcpServers(ctx, snap) // If the plugin is broken, it is listed as that.
	}
	note("database", a.withExistingStore(ctx, func(db *store.Store) error {
		sessions, err := db.Sessions(ctx, store.SessionFilter{})
		if o.Sessions = len(sessions); o.Sessions > 0 {
			o.LastActive = sessions[0].UpdatedAt
		}
		for id := range o.Models {
			if i := slices.IndexFunc(sessions, func(s store.Session) bool { return s.AgentID == id && session.Depth(s.Key) == 0 }); i >= 0 {
				o.FixedTokens[id] = lastFixedTokens(ctx, db, sessions[i].ID)
			}
		}
		pairings, pairingErr := pairing.Book{Store: db}.List(ctx, "", "")
		o.PairingRequests = len(slices.DeleteFunc(pairings, func(p store.Pairing) bool { return !p.ApprovedAt.IsZero() }))
		return errors.Join(err, pairingErr)
	}))
	return o
}

// lastFixedTokens is zero if no recent answer in the session has the figure.
func lastFixedTokens(ctx context.Context, db *store.Store, sessionID string) (tokens int) {
	lines, _ := db.Entries(ctx, sessionID, 4)
	entries, _ := session.Decode(lines)
	for _, e := range entries {
		tokens = cmp.Or(e.FixedTokens, tokens)
	}
	return tokens
}

// mcpServer is one in the answer to the mcp.status method.
type mcpServer struct {
	Name      string `json:"name"`
	Connected bool   `json:"connected"`
	Tools     int    `json:"tools"`
	Error     string `json:"error,omitempty"`
}

func (s mcpServer) String() string {
	if s.Connected {
		return fmt.Sprintf("connected (tools: %d)", s.Tools)
	}
	return "not connected: " + cmp.Or(s.Error, "it is still starting")
}

// mcpServers asks only if the config has any, since the question would start the plugin.
func (a *app) mcpServers(ctx context.Context, snap *config.Snapshot) ([]mcpServer, error) {
	if snap == nil || len(snap.MCP.Servers) == 0 {
		return nil, nil
	}
	var answer struct{ Servers []mcpServer }
	err := a.callWithin(ctx, 10*time.Second, "mcp.status", struct{}{}, &answer)
	return answer.Servers, err
}

// withExistingStore is withStore for a command that must not create the database.
func (a *app) withExistingStore(ctx context.Context, use func(*store.Store) error) error {
	if _, err := os.Stat(filepath.Join(a.paths.State, store.FileName)); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return a.withStore(ctx, use)
}

func (o overview) fields() (f fieldList) {
	live := cmp.Or(o.Gateway, &liveStatus{})
	if o.Gateway != nil {
		f.add("gateway", "running at "+live.URL, fmt.Sprint("pid ", live.PID), "up "+(time.Duration(live.UptimeMs/1000)*time.Second).String())
	} else {
		f.add("gateway", cmp.Or(o.Errors["gateway"], "not running"))
	}
	if live.DatabaseError != "" {
		f.add("database", live.DatabaseError)
	}
	f.add("service", o.Service.String())
	if o.ConfigWarnings > 0 {
		f.add("config", fmt.Sprintf("%s (warnings: %d; see `chela doctor`)", o.Config, o.ConfigWarnings))
	} else {
		f.add("config", cmp.Or(o.Errors["config"], o.Config))
	}
	for _, id := range slices.Sorted(maps.Keys(o.Models)) {
		about := cmp.Or(o.Models[id], "no model is named")
		if tokens := o.FixedTokens[id]; tokens > 0 {
			about += fmt.Sprintf(", about %d tokens of instructions and tools in each request", tokens)
		}
		f.add("agent "+id, about)
	}
	for _, c := range o.Channels {
		state := map[bool]string{true: "connected", false: "not connected"}[c.Connected]
		f.add(accountName(c), strings.TrimSuffix(state+": "+c.Detail, ": "))
	}
	for _, s := range o.MCP {
		f.add("mcp "+s.Name, s.String())
	}
	byState := map[supervisor.State][]string{}
	for _, id := range slices.Sorted(maps.Keys(live.Plugins)) {
		byState[live.Plugins[id]] = append(byState[live.Plugins[id]], id)
	}
	f.add("plugins running", byState[supervisor.Running]...)
	f.add("plugins broken", slices.Concat(byState[supervisor.Refused], byState[supervisor.Failed], byState[supervisor.BackingOff])...)
	if o.Sessions > 0 {
		f.add("sessions", fmt.Sprint(o.Sessions), "last used "+o.LastActive.Local().Format(time.DateTime))
	} else {
		f.add("sessions", cmp.Or(o.Errors["database"], "none"))
	}
	if live.PendingApprovals > 0 {
		f.add("approvals", fmt.Sprintf("%d waiting; see `chela approvals pending`", live.PendingApprovals))
	}
	if o.PairingRequests > 0 {
		f.add("pairing", fmt.Sprintf("%d waiting; see `chela pairing list`", o.PairingRequests))
	}
	return f
}

func accountName(c delivery.AccountStatus) string {
	return strings.TrimSuffix(c.Channel+" "+c.Account, " "+config.DefaultAccount)
}
