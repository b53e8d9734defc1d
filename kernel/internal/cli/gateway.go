package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/cli/backup"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/footprint"
	"github.com/chela/chela/kernel/internal/gateway"
	"github.com/chela/chela/kernel/internal/registry"
)

func init() { register(newGatewayCommand) }

func newGatewayCommand(a *app) *cobra.Command {
	cmd := newGatewayRunCommand(a, "gateway")
	cmd.AddCommand(newGatewayRunCommand(a, "run"), newGatewayCallCommand(a), newGatewayHealthCommand(a), newGatewayStatusCommand(a))
	cmd.AddCommand(newServiceCommands(a)...)
	return cmd
}

// gatewayFlags override the config's gateway section.
type gatewayFlags struct {
	port                        int
	bind, auth, token, password string
}

func newGatewayRunCommand(a *app, name string) *cobra.Command {
	var flags gatewayFlags
	var unconfigured, force bool
	cmd := &cobra.Command{
		Use:   name,
		Short: "Run the gateway in the foreground",
		Long: "Run the gateway in the foreground, and log to stderr and to logs/gateway.log. If there is no config, a safe one is created.\n" +
			"Edits to the config apply as they are saved, and on SIGHUP.",
		Example: "  chela gateway\n  chela gateway --port 0",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("port") && (flags.port < 0 || flags.port > 65535) {
				return fmt.Errorf("--port %d is not between 0 and 65535", flags.port)
			}
			if !slices.Contains([]string{"", "token", "password", "none"}, flags.auth) {
				return fmt.Errorf("--auth %q is not one of token, password and none", flags.auth)
			}
			if !cmd.Flags().Changed("port") {
				flags.port = -1
			}
			if force {
				if err := a.displaceGateway(cmd.Context()); err != nil {
					return err
				}
			}
			return a.runGateway(cmd.Context(), gateway.Options{LogOutput: a.stderr, Override: flags.apply, Unconfigured: unconfigured})
		},
	}
	cmd.Flags().IntVar(&flags.port, "port", 0, "listen on this port, or on any free one if 0 (default gateway.port)")
	cmd.Flags().StringVar(&flags.bind, "bind", "", "loopback, lan, tailnet, auto or custom")
	cmd.Flags().StringVar(&flags.auth, "auth", "", "token, password or none")
	cmd.Flags().StringVar(&flags.token, "token", "", "the token that clients must give; other users can see it, so prefer CHELA_GATEWAY_TOKEN")
	cmd.Flags().StringVar(&flags.password, "password", "", "the password that clients must give; prefer CHELA_GATEWAY_PASSWORD")
	cmd.Flags().BoolVar(&unconfigured, "allow-unconfigured", false, `start even if gateway.mode is not "local"`)
	cmd.Flags().BoolVar(&force, "force", false, "first stop the gateway that runs on this state folder")
	return cmd
}

func (f gatewayFlags) apply(settings *config.Gateway) {
	if f.port >= 0 {
		settings.Port = f.port
	}
	if f.bind != "" {
		settings.Bind = f.bind
	}
	if f.token != "" {
		settings.Auth.Mode, settings.Auth.Token = "token", f.token
	}
	if f.password != "" {
		settings.Auth.Mode, settings.Auth.Password = "password", f.password
	}
	if f.auth != "" {
		settings.Auth.Mode = f.auth
	}
}

// displaceGateway stops the gateway on the state folder, and no other owner of its port.
func (a *app) displaceGateway(ctx context.Context) error {
	old, running := gateway.Find(a.paths)
	if !running {
		return nil
	}
	if _, err := config.Load(ctx, a.paths, config.Options{MissingOK: true, IsBasePlugin: registry.IsBase(a.bundled)}); err != nil {
		return fmt.Errorf("the running gateway was left alone, since a new one could not start: %w", err)
	}
	fmt.Fprintf(a.stderr, "Stopping the gateway that runs as process %d\n", old.PID)
	if err := syscall.Kill(old.PID, syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop process %d: %w", old.PID, err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, fmt.Errorf("process %d has not stopped within a minute; kill it", old.PID))
	defer cancel()
	for now := old; running && now == old && ctx.Err() == nil; now, running = gateway.Find(a.paths) {
		time.Sleep(20 * time.Millisecond)
	}
	return context.Cause(ctx)
}

func (a *app) runGateway(ctx context.Context, options gateway.Options) error {
	hangups, pauses := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	signal.Notify(pauses, backup.PauseSignal)
	defer signal.Stop(pauses)
	footprint.CoarsenTimers()
	footprint.CollectLessAtStart()
	g, err := a.launchGateway(ctx, options)
	go footprint.ReleaseAtRest(ctx)
	for err == nil {
		select {
		case <-ctx.Done():
			g.Stop()
			return nil
		case <-pauses:
			g.Stop()
			g, err = a.launchGateway(ctx, options)
		case <-hangups:
			if err := g.ReloadPlugin(ctx, ""); err != nil {
				fmt.Fprintln(a.stderr, "chela: the old config stays in force:", err)
			}
		}
	}
	return err
}

func (a *app) launchGateway(ctx context.Context, options gateway.Options) (*gateway.Gateway, error) {
	if err := backup.AwaitRestore(ctx, a.paths); err != nil {
		return nil, err
	}
	created, err := config.EnsureDefault(a.paths)
	if err != nil {
		return nil, err
	}
	if created {
		fmt.Fprintln(a.stderr, "Created a config at", a.paths.Config)
	}
	options.Paths, options.Bundled, options.Version = a.paths, a.bundled, version()
	return gateway.Start(ctx, options)
}

// startGateway runs a gateway inside this process, which logs only to its file. A private one connects no
// channel, and takes any free port on loopback, as any does whose own port is in use.
func (a *app) startGateway(ctx context.Context, private bool) (stop func(), err error) {
	options := gateway.Options{LogOutput: io.Discard, Private: private, Unconfigured: private}
	anyPort := gatewayFlags{bind: "loopback"}.apply
	if private {
		options.Override = anyPort
	}
	g, err := a.launchGateway(ctx, options)
	if errors.Is(err, syscall.EADDRINUSE) {
		options.Override = anyPort
		g, err = a.launchGateway(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	return g.Stop, nil
}
