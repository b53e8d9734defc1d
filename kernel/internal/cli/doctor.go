package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/chela/chela/kernel/internal/audit"
	"github.com/chela/chela/kernel/internal/cli/service"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/kernel/internal/scripthook"
	"github.com/chela/chela/kernel/internal/store"
)

func init() { register(newDoctorCommand) }

const lowDiskBytes = 200 << 20

// checkup is one run of `chela doctor`.
type checkup struct {
	*app
	deep bool
	snap *config.Snapshot
	live *liveStatus

	findings []finding
}

type finding struct {
	// Level is "ok", "fixed", "warning" or "problem".
	Level   string `json:"level"`
	Area    string `json:"area"`
	Message string `json:"message"`
}

func newDoctorCommand(a *app) *cobra.Command {
	c := &checkup{app: a}
	var fix bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what keeps the gateway from working, and say how to mend it",
		Long: "Checks the config and its secrets, the state folder, the gateway and its service, models, channels,\n" +
			"plugins, MCP servers, workers, sandboxes and hooks, and runs the security audit. The exit status is 1 if there is a problem.",
		Example: "  chela doctor\n  chela doctor --deep\n  chela doctor --fix",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if fix {
				c.mend(cmd.Context())
			}
			c.examine(cmd.Context())
			return c.print()
		},
	}
	cmd.Flags().BoolVar(&c.deep, "deep", false, "also make a real call to each model, and verify the ledger")
	cmd.Flags().BoolVar(&fix, "fix", false, "first create a missing config, set a missing gateway.mode, and tighten file modes")
	ignoreFlags(cmd, "non-interactive", "yes", "lint", "generate-gateway-token")
	a.addSecretFlags(cmd)
	return cmd
}

func (c *checkup) report(level, area, format string, args ...any) {
	c.findings = append(c.findings, finding{level, area, fmt.Sprintf(format, args...)})
}

func (c *checkup) print() error {
	count := map[string]int{}
	for _, f := range c.findings {
		if count[f.Level]++; !c.json {
			fmt.Fprintf(c.stdout, "%-8s %-9s %s\n", f.Level, f.Area, redact.Visible(f.Message))
		}
	}
	if !c.json {
		fmt.Fprintf(c.stdout, "\nProblems: %d. Warnings: %d.\n", count["problem"], count["warning"])
	} else if err := c.printJSON(map[string]any{"ok": count["problem"] == 0, "findings": c.findings}); err != nil {
		return err
	}
	if count["problem"] > 0 {
		return exitCode(1)
	}
	return nil
}

// mend does only what needs no decision.
func (c *checkup) mend(ctx context.Context) {
	if created, err := config.EnsureDefault(c.paths); err != nil {
		c.report("problem", "config", "%v", err)
	} else if created {
		c.report("fixed", "config", "created %s", c.paths.Config)
	}
	snap, report, err := c.runAudit(ctx, false)
	if err != nil {
		return // examine says why.
	}
	if snap.Gateway.Mode == "" {
		if _, err := config.Set(ctx, c.paths, []string{"gateway", "mode"}, []byte(`"local"`), config.EditOptions{}); err != nil {
			c.report("problem", "config", "%v", err)
		} else {
			c.report("fixed", "config", "set gateway.mode to local")
		}
	}
	// Given no channels, the audit's fix leaves their policies to the operator.
	for _, action := range audit.Fix(ctx, &config.Snapshot{}, report).Actions {
		if action.Error != "" {
			c.report("warning", "state", "cannot tighten %s: %s", action.Path, action.Error)
		} else {
			c.report("fixed", "state", "set the mode of %s to %s", action.Path, action.To)
		}
	}
}

func (c *checkup) examine(ctx context.Context) {
	c.checkConfig(ctx)
	c.checkState(ctx)
	c.checkGateway(ctx)
	if c.snap == nil {
		return
	}
	plugins := slices.DeleteFunc(registry.Resolve(c.snap, c.bundled), func(e *registry.Entry) bool { return e.Disabled != "" })
	c.checkModels(ctx, plugins)
	c.checkChannels(plugins)
	c.checkPlugins(ctx)
	c.checkMCP(ctx)
	c.checkWorkers(ctx, plugins)
	c.checkAgents()
	c.checkSecurity(ctx)
}

func (c *checkup) checkConfig(ctx context.Context) {
	snap, err := config.Load(ctx, c.paths, config.Options{IsBasePlugin: registry.IsBase(c.bundled)})
	var warnings []config.Diagnostic
	switch invalid, _ := errors.AsType[*config.Error](err); {
	case err == nil:
		c.report("ok", "config", "%s is valid, and its secrets resolve", c.paths.Config)
		warnings = snap.Warnings
	case errors.Is(err, fs.ErrNotExist) || invalid == nil:
		c.report("problem", "config", "there is no %s; run `chela onboard`, or `chela import openclaw` to move in", c.paths.Config)
		return
	default:
		for _, d := range invalid.Errors {
			c.report("problem", "config", "%s", d)
		}
		warnings = invalid.Warnings
		snap, _ = c.config(ctx) // If only secrets are missing, the other checks can go on.
	}
	for _, d := range warnings {
		c.report("warning", "config", "%s", d)
	}
	if c.snap = snap; snap != nil && snap.Gateway.Mode != "local" {
		c.report("problem", "config", "it does not say that a gateway may run here; run `chela config set gateway.mode local`")
	}
}

func (c *checkup) checkState(ctx context.Context) {
	var disk unix.Statfs_t
	err := cmp.Or(unix.Access(c.paths.State, unix.W_OK), unix.Statfs(c.paths.State, &disk))
	if errors.Is(err, fs.ErrNotExist) {
		return
	} else if err != nil {
		c.report("problem", "state", "cannot write to %s: %v; check who owns it", c.paths.State, err)
	} else if free := float64(disk.Bavail) * float64(disk.Bsize); free < lowDiskBytes {
		c.report("problem", "state", "the disk of %s has only %s free; a message that cannot be stored is not answered", c.paths.State, mebibytes(int64(free)))
	}
	if err := c.withExistingStore(ctx, func(db *store.Store) error { return db.Check(ctx) }); err != nil {
		c.report("problem", "state", "%s: %v", store.FileName, err)
	} else {
		c.report("ok", "state", "%s has no damaged database", c.paths.State)
	}
}

func (c *checkup) checkGateway(ctx context.Context) {
	status := c.serviceStatus(ctx)
	var err error
	switch c.live, err = c.liveStatus(ctx); {
	case err != nil:
		c.report("problem", "gateway", "it is running, but: %v", err)
	case c.live != nil:
		c.report("ok", "gateway", "running at %s (process %d)", c.live.URL, c.live.PID)
		if c.live.DatabaseError != "" {
			c.report("problem", "gateway", "%s", c.live.DatabaseError)
		}
		if c.live.Version != version() {
			c.report("warning", "gateway", "it is version %s, and this command is %s; restart it", c.live.Version, version())
		}
		if c.snap == nil || c.live.ConfigHash != c.snap.Hash() {
			c.report("warning", "gateway", "it runs on an earlier config than the one on disk; see `chela logs`")
		}
	default:
		c.report("warning", "gateway", "not running, so no channel is answered; run `chela gateway %s`", map[bool]string{true: "start", false: "install"}[status.Installed])
		c.checkPort()
	}
	switch {
	case !status.Installed:
		return
	case status.State == "failed" || status.Error != "":
		c.report("problem", "service", "%s; see `chela logs`", status)
	default:
		c.report("ok", "service", "%s", status)
	}
	if status.OtherProgram {
		c.report("warning", "service", "it runs another copy of chela; `chela gateway install --force` switches it to this one")
	}
	if s, err := service.New(c.paths); err == nil && s.Advice() != "" {
		c.report("warning", "service", "%s", s.Advice())
	}
}

func (c *checkup) checkPort() {
	if c.snap == nil {
		return
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(c.snap.Gateway.Port)))
	if err != nil {
		c.report("problem", "gateway", "%v; stop what holds the port, such as OpenClaw, or set gateway.port", err)
		return
	}
	listener.Close()
}

func (c *checkup) checkAgents() {
	for _, agent := range c.snap.Agents {
		if info, err := os.Stat(agent.Workspace); err == nil && (!info.IsDir() || unix.Access(agent.Workspace, unix.W_OK) != nil) {
			c.report("problem", "workspace", "%s is not a folder that agent %s can write to", agent.Workspace, agent.ID)
		}
		if agent.Sandbox.Mode == "off" {
			continue
		}
		if _, _, err := sandbox.Backend(c.snap, agent); err != nil {
			c.report("problem", "sandbox", "agent %s: %v", agent.ID, err)
		}
	}
	for _, hook := range scripthook.Discover(c.snap) {
		if hook.Status == scripthook.Refused || hook.Status == scripthook.Changed {
			c.report("warning", "hooks", "%s does not run: %s", hook.Name, hook.Reason)
		}
	}
}

func (c *checkup) checkSecurity(ctx context.Context) {
	_, report, err := c.runAudit(ctx, c.deep)
	if err != nil {
		c.report("problem", "security", "cannot audit: %v", err)
		return
	}
	for _, f := range report.Findings {
		if f.Severity == audit.Critical {
			c.report("problem", "security", "%s. %s", f.Title, f.Remediation)
		}
	}
	if report.Summary.Warn > 0 {
		c.report("warning", "security", "findings to review: %d; see `chela security audit%s`", report.Summary.Warn, map[bool]string{true: " --deep"}[c.deep])
	} else if report.Summary.Critical == 0 {
		c.report("ok", "security", "the audit finds nothing unsafe")
	}
}
