package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/cli/onboard"
	"github.com/chela/chela/kernel/internal/cli/service"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/gateway"
	"github.com/chela/chela/kernel/internal/logfile"
	"github.com/chela/chela/kernel/internal/registry"
)

// serviceWait covers a stop that uses all of its grace, and then a start.
const serviceWait = 90 * time.Second

// serviceAction does something to the service, and returns a sentence that says what.
type serviceAction func(context.Context, *service.Service) (string, error)

func newServiceCommands(a *app) []*cobra.Command {
	command := func(verb, short string, act serviceAction) *cobra.Command {
		return &cobra.Command{
			Use: verb, Short: short, Example: "  chela gateway " + verb, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				message, status, err := a.withService(cmd.Context(), act)
				if err != nil {
					return a.reportCallError(err)
				} else if a.json {
					return a.printJSON(map[string]any{"ok": true, "message": message, "service": status})
				}
				_, err = fmt.Fprintln(a.stdout, printable(message))
				return err
			},
		}
	}
	var force, dryRun bool
	install := command("install", "Run the gateway as a service of yours, now and at each login", func(ctx context.Context, s *service.Service) (string, error) {
		if dryRun {
			definition, err := s.Definition()
			return strings.TrimSpace(string(definition)), err
		}
		return a.installService(ctx, s, force)
	})
	install.Long = "Writes a systemd user unit on Linux, or a launchd agent on macOS, and starts it.\n" +
		"The service does not see this shell's variables: keep its keys in .env in the state folder."
	install.Flags().BoolVar(&force, "force", false, "replace a definition that differs")
	install.Flags().BoolVar(&dryRun, "dry-run", false, "print the definition, and change nothing")
	return []*cobra.Command{
		install,
		command("uninstall", "Stop the service and remove it; the state folder stays", func(ctx context.Context, s *service.Service) (string, error) {
			if !s.Status(ctx).Installed {
				return "No service is installed.", nil
			}
			return "Stopped the service and removed " + s.File(), s.Uninstall(ctx)
		}),
		command("start", "Start the service", func(ctx context.Context, s *service.Service) (string, error) { return a.startService(ctx, s, false) }),
		command("restart", "Restart the service, unless its config has errors", func(ctx context.Context, s *service.Service) (string, error) { return a.startService(ctx, s, true) }),
		command("stop", "Stop the service until the next start or login", func(ctx context.Context, s *service.Service) (string, error) {
			if status := s.Status(ctx); !status.Installed {
				return "", errors.Join(errNoService, a.checkNoOtherGateway(status))
			}
			return "Stopped the service.", s.Stop(ctx)
		}),
	}
}

var errNoService = errors.New("no service is installed; `chela gateway install` adds one")

func (a *app) withService(ctx context.Context, act serviceAction) (message string, status service.Status, err error) {
	s, err := service.New(a.paths)
	if err != nil {
		return "", status, err
	}
	ctx, cancel := context.WithTimeout(ctx, serviceWait)
	defer cancel()
	message, err = act(ctx, s)
	return message, s.Status(ctx), err
}

func (a *app) serviceStatus(ctx context.Context) service.Status {
	_, status, err := a.withService(ctx, func(context.Context, *service.Service) (string, error) { return "", nil })
	if err != nil {
		status.Error = err.Error()
	}
	return status
}

func (a *app) installService(ctx context.Context, s *service.Service, force bool) (string, error) {
	if _, err := config.EnsureDefault(a.paths); err != nil {
		return "", err
	}
	if err := errors.Join(a.checkNoOtherGateway(s.Status(ctx)), a.checkServiceConfig(ctx, s, false)); err != nil {
		return "", err
	}
	changed, err := s.Install(ctx, force)
	if err != nil {
		return "", err
	}
	started, err := a.startService(ctx, s, changed)
	if err != nil {
		return "", fmt.Errorf("installed %s, but %w", s.File(), err)
	}
	return strings.TrimSpace(fmt.Sprintf("Installed %s\n%s\n%s", s.File(), started, s.Advice())), nil
}

func (a *app) checkNoOtherGateway(status service.Status) error {
	if address, running := gateway.Find(a.paths); running && address.PID != status.PID && status.Error == "" {
		return fmt.Errorf("a gateway that is not the service (process %d) is using %s; stop it first, with Ctrl-C or `kill %[1]d`", address.PID, a.paths.State)
	}
	return nil
}

// checkServiceConfig loads the config as the service would, without this shell's variables. One
// that is installed may have been given more by its owner, so there only certain errors count.
func (a *app) checkServiceConfig(ctx context.Context, s *service.Service, installed bool) error {
	ours, err := a.config(ctx)
	switch {
	case err != nil:
		return err
	case ours.Gateway.Mode != "local":
		return errors.New("the config does not say that a gateway may run here; run `chela config set gateway.mode local`")
	case installed:
		return nil
	}
	advice := "the service will not see this shell's variables, so put them in " + onboard.EnvFile(a.paths)
	theirs, err := config.Load(ctx, a.paths, config.Options{Environ: append(s.Environ(), "HOME="+a.paths.Home), IsBasePlugin: registry.IsBase(a.bundled)})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, advice)
	}
	names := []string{"CHELA_GATEWAY_TOKEN", "CHELA_GATEWAY_PASSWORD", "OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD", "MATRIX_PASSWORD",
		"SLACK_APP_TOKEN", "IRC_HOST", "IRC_PASSWORD", "IRC_NICKSERV_PASSWORD", "BRAVE_API_KEY", "SEARXNG_BASE_URL"}
	for id := range ours.Channels {
		names = append(names, strings.ToUpper(id)+"_BOT_TOKEN")
	}
	for _, p := range onboard.Providers(ours, a.bundled) {
		names = append(names, p.KeyEnv)
	}
	for _, name := range names {
		if ours.Getenv(name) != "" && theirs.Getenv(name) == "" {
			fmt.Fprintf(a.stderr, "warning: %s is set in this shell, and the service will not have it; see %s\n", name, onboard.EnvFile(a.paths))
		}
	}
	return nil
}

// startService returns when the gateway listens, or with the reason that it gave for not starting.
func (a *app) startService(ctx context.Context, s *service.Service, restart bool) (string, error) {
	status := s.Status(ctx)
	if !status.Installed {
		return "", errNoService
	}
	if err := errors.Join(a.checkNoOtherGateway(status), a.checkServiceConfig(ctx, s, true)); err != nil {
		return "", err
	}
	if restart || status.State == "failed" {
		if err := s.Stop(ctx); err != nil {
			return "", err
		}
	}
	before, _ := logfile.Tail(a.paths.State, logfile.Query{Limit: 1}) // The log only explains a failure.
	if err := s.Start(ctx); err != nil {
		return "", err
	}
	for {
		if address, running := gateway.Find(a.paths); running {
			return fmt.Sprintf("The gateway is running at %s (process %d).", address.URL, address.PID), nil
		}
		if s.Status(ctx).State == "failed" || ctx.Err() != nil {
			since, _ := logfile.Tail(a.paths.State, logfile.Query{Cursor: &before.Cursor, Limit: 20})
			return "", errors.New(strings.Join(append([]string{"the gateway did not start; see `chela logs` and `chela doctor`"}, since.Lines...), "\n"))
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// newGatewayStatusCommand adds the service to what the gateway says of itself.
func newGatewayStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the service, and the running gateway's address, version and load; exit 1 if none runs",
		Example: "  chela gateway status --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var result json.RawMessage
			err := a.callWithin(cmd.Context(), 10*time.Second, "status", nil, &result)
			report := map[string]any{}
			if err == nil {
				err = decodeNumbers(result, &report)
			}
			if a.client.url == "" {
				status := a.serviceStatus(cmd.Context())
				if report["service"] = status; err != nil && status.Installed {
					if errors.Is(err, errNoGateway) {
						err = errors.New("no gateway is running; start it with `chela gateway start`")
					}
					err = fmt.Errorf("%w\nservice: %s", err, status)
				}
			}
			if err != nil {
				return a.reportCallError(err)
			} else if a.json {
				return a.printJSON(report)
			}
			printOutline(a.stdout, "", report)
			return nil
		},
	}
	a.addClientFlags(cmd)
	return cmd
}

func decodeNumbers(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
