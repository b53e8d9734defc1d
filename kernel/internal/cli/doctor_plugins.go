package cli

import (
	"cmp"
	"context"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/registry"
)

func (c *checkup) checkMCP(ctx context.Context) {
	if c.live == nil {
		for _, name := range slices.Sorted(maps.Keys(c.snap.MCP.Servers)) {
			// A relative path starts at the server's cwd.
			if command := c.snap.MCP.Servers[name].Command; command != "" && (filepath.IsAbs(command) || !strings.Contains(command, "/")) {
				if _, err := exec.LookPath(command); err != nil {
					c.report("problem", "mcp", "%s cannot start: %v; correct mcp.servers.%[1]s.command", name, err)
				}
			}
		}
		return
	}
	servers, err := c.mcpServers(ctx, c.snap)
	if err != nil {
		c.report("problem", "mcp", "cannot check the servers: %v", err)
	}
	for _, s := range servers {
		if s.Error != "" {
			c.report("problem", "mcp", "%s is %s; see `chela logs`", s.Name, s)
		} else {
			c.report(map[bool]string{true: "ok", false: "warning"}[s.Connected], "mcp", "%s is %s", s.Name, s)
		}
	}
}

func (c *checkup) checkChannels(plugins []*registry.Entry) {
	for _, id := range slices.Sorted(maps.Keys(c.snap.Channels)) {
		serves := func(e *registry.Entry) bool { return e.Manifest.Channel != nil && e.Manifest.Channel.ID == id }
		if c.snap.Channels[id].Enabled && !slices.ContainsFunc(plugins, serves) {
			c.report("problem", "channel", "no enabled plugin serves %s; see `chela plugins list`, or set channels.%[1]s.enabled to false", id)
		} else if c.live != nil {
			for _, account := range c.live.Channels {
				if account.Channel == id && account.Connected {
					c.report("ok", "channel", "%s is connected", accountName(account))
				} else if account.Channel == id {
					c.report("problem", "channel", "%s is not connected: %s", accountName(account), cmp.Or(account.Detail, "see `chela logs`"))
				}
			}
		}
	}
}

func (c *checkup) checkPlugins(ctx context.Context) {
	d, err := c.diagnosePlugins(ctx)
	if err != nil {
		c.report("problem", "plugins", "cannot check them: %v", err)
	} else if len(d.Problems) == 0 {
		c.report("ok", "plugins", "all %d that are enabled can run", d.Checked)
	}
	for i, p := range slices.Concat(d.Problems, d.Warnings) {
		c.report(map[bool]string{true: "problem", false: "warning"}[i < len(d.Problems)], "plugins", "%s", strings.TrimPrefix(p.Plugin+": "+p.Message, ": "))
	}
}

// checkWorkers looks for machines that may cost money while nothing uses or will remove them.
func (c *checkup) checkWorkers(ctx context.Context, plugins []*registry.Entry) {
	if len(c.snap.CloudWorkers.Profiles) == 0 {
		return
	}
	if !slices.ContainsFunc(plugins, func(e *registry.Entry) bool { return e.ID() == "environments" }) {
		c.report("problem", "workers", "the environments plugin is disabled, so no worker can be used and no idle one is destroyed; enable it, or remove cloudWorkers.profiles")
		return
	}
	if c.live == nil {
		return
	}
	var listed struct{ Environments []cloudWorker }
	if err := c.callWithin(ctx, 10*time.Second, "environments.list", struct{}{}, &listed); err != nil {
		c.report("problem", "workers", "cannot list them: %v", err)
	}
	for _, w := range listed.Environments {
		switch {
		case w.Worker.State == "orphaned":
			c.report("problem", "workers", "%s is an orphan, and its machine may still run (%s); run `chela workers destroy %[1]s`", w.ID, w.Worker.Reason)
		case w.Status == "available":
			c.report("ok", "workers", "%s is %s", w.ID, w.Worker.State)
		case w.Status != "starting" && len(w.Worker.Sessions) > 0:
			c.report("problem", "workers", "%s is %s, so the calls of %s fail; run `chela workers detach`, or attach another", w.ID, w.Worker.State, strings.Join(w.Worker.Sessions, " and "))
		}
	}
}
