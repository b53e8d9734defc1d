package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/cli/authoring"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/config/json5"
	"github.com/chela/chela/kernel/internal/install"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/supervisor"
)

func init() {
	registerPlugins(newPluginsInstallCommand, newPluginsUpdateCommand, newPluginsUninstallCommand)
}

// installFlags are shared by install and update.
type installFlags struct {
	operator           operator
	sha256, config     string
	conversationAccess bool
}

func addInstallFlags(app *app, cmd *cobra.Command) *installFlags {
	f := &installFlags{operator: operator{app: app}}
	cmd.Flags().BoolVarP(&f.operator.yes, "yes", "y", false, "agree to what the plugin asks for")
	cmd.Flags().BoolVar(&f.operator.acknowledged, "acknowledge-install-policy-warning", false, "go on when security.installPolicy warns")
	cmd.Flags().StringVar(&f.sha256, "sha256", "", "the archive's `CHECKSUM`, which a download must have")
	cmd.Flags().StringVar(&f.config, "config", "", "`JSON5` to merge into plugins.entries.ID.config, or - to read it from standard input")
	cmd.Flags().BoolVar(&f.conversationAccess, "allow-conversation-access", false, "let the plugin's hooks read conversations")
	app.addSecretFlags(cmd)
	return f
}

// settings returns what the flags add to the plugin's entry in the config.
func (f *installFlags) settings(a *app) (string, error) {
	var members []string
	if f.config != "" {
		text := []byte(f.config)
		if f.config == "-" {
			var err error
			if text, err = readConfigInput(a.stdin); err != nil {
				return "", err
			}
		}
		value, err := json5.Parse(text)
		if err != nil || value.Kind != json5.Object {
			return "", errors.Join(errors.New(`--config takes an object, such as '{city: "Oslo"}'`), err)
		}
		members = append(members, "config: "+string(text[value.Start:value.End]))
	}
	if f.conversationAccess {
		members = append(members, "hooks: {allowConversationAccess: true}")
	}
	if len(members) == 0 {
		return "", nil
	}
	_, err := config.EnsureDefault(a.paths)
	return "{" + strings.Join(members, ", ") + "}", err
}

func newPluginsInstallCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install SOURCE",
		Short: "Install a plugin from a folder, an archive, an https URL or a git repository",
		Long: "Shows what the plugin asks for, and waits for your consent. Until then, and until plugins.allow,\n" +
			"plugins.deny, security.installPolicy and any signature have passed it, none of its code is built\n" +
			"or run. A running gateway starts to use it at once.",
		Example: "  chela plugins install ./weather --config '{city: \"Oslo\", apiKey: \"${WEATHER_KEY}\"}'\n" +
			"  chela plugins install weather.tar.gz --yes\n" +
			"  chela plugins install https://example.com/weather.tar.gz --sha256 CHECKSUM\n" +
			"  chela plugins install https://example.com/weather.git#v1.2.0\n" +
			"  chela plugins install git:../weather",
		Args: cobra.ExactArgs(1),
	}
	flags := addInstallFlags(app, cmd)
	force := cmd.Flags().Bool("force", false, "replace an installed plugin without asking again, unless it asks for more")
	link := cmd.Flags().BoolP("link", "l", false, "run a folder where it is, by adding it to plugins.load.paths")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := app.installPlugin(cmd.Context(), flags, install.Request{Source: args[0], Force: *force, Link: *link})
		if err == nil && app.json {
			return app.printJSON(result)
		}
		return err
	}
	return cmd
}

func newPluginsUpdateCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update (ID [SOURCE] | --all)",
		Short: "Replace a plugin with the version that its source has now",
		Long: "Passes the same checks as an install, and asks again only if the new version asks for more.\n" +
			"Calls in flight finish on the old version, which also stays if the new one does not start.",
		Example: "  chela plugins update weather\n" +
			"  chela plugins update weather https://example.com/weather-2.tar.gz --sha256 CHECKSUM\n" +
			"  chela plugins update --all",
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: app.completeInstalledID,
	}
	flags, all := addInstallFlags(app, cmd), cmd.Flags().Bool("all", false, "update every installed plugin, going on past any that fails")
	for _, single := range []string{"sha256", "config", "allow-conversation-access"} {
		cmd.MarkFlagsMutuallyExclusive("all", single)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var requests []install.Request
		switch {
		case *all && len(args) == 0:
			for _, e := range registry.Installed(app.paths) {
				requests = append(requests, install.Request{Update: e.ID()})
			}
		case !*all && len(args) > 0 && args[0] != "":
			requests = append(requests, install.Request{Update: args[0], Source: strings.Join(args[1:], "")})
		default:
			return errors.New("name one plugin to update, or pass --all")
		}
		results := []install.Result{}
		var failures error
		for _, request := range requests {
			if result, err := app.installPlugin(cmd.Context(), flags, request); err == nil {
				results = append(results, result)
			} else if failures = errors.Join(failures, err); cmd.Context().Err() != nil {
				break
			}
		}
		if app.json {
			return errors.Join(failures, app.printJSON(map[string]any{"plugins": results}))
		}
		if len(requests) == 0 {
			fmt.Fprintln(app.stdout, "No plugin is installed.")
		}
		return failures
	}
	return cmd
}

func newPluginsUninstallCommand(app *app) *cobra.Command {
	o := &operator{app: app}
	var purge bool
	cmd := &cobra.Command{
		Use:               "uninstall ID",
		Aliases:           []string{"remove"},
		Short:             "Remove a plugin and its settings",
		Long:              "Removes the plugin's files and plugins.entries.ID. A linked folder stays, and so does the data,\nunless you pass --purge. To keep its settings, use `chela plugins disable` instead.",
		Example:           "  chela plugins uninstall weather\n  chela plugins uninstall weather --purge --yes",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: app.completeInstalledID,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, id := cmd.Context(), args[0]
			installer, err := app.installer(ctx, o)
			if _, attended := asTerminal(app.stdin); err == nil && attended {
				err = o.confirm(ctx, fmt.Sprintf("Remove %s and its settings?", redact.Visible(id)))
			}
			if err == nil {
				err = installer.Uninstall(ctx, id, purge)
			}
			switch {
			case err != nil:
				return printableError(err)
			case app.json:
				return app.printJSON(map[string]any{"id": id, "purged": purge})
			case purge:
				fmt.Fprintf(app.stdout, "Uninstalled %s and deleted its data.\n", id)
			default:
				fmt.Fprintf(app.stdout, "Uninstalled %s. Any data is still in %s.\n", id, registry.DataDir(app.paths, id))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&purge, "purge", false, "delete the plugin's data folder too")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask first")
	app.addSecretFlags(cmd)
	return cmd
}

func (a *app) completeInstalledID(_ *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	for _, e := range registry.Installed(a.paths) {
		ids = append(ids, e.ID())
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) installer(ctx context.Context, o *operator) (*install.Installer, error) {
	// A plugin's settings are checked with their secrets in place.
	snap, err := config.Load(ctx, a.paths, config.Options{SecretsOptional: true, MissingOK: true, IsBasePlugin: registry.IsBase(a.bundled)})
	build := func(ctx context.Context, dir, out string) error {
		if authoring.IsGoSource(dir) && out != dir {
			o.Note("Compiling it with go build...")
		}
		return authoring.Build(ctx, dir, out)
	}
	return &install.Installer{
		Config: snap, Bundled: a.bundled, Version: version(), Copy: authoring.Copy, Build: build, Operator: o, Gateway: localGateway{a, snap},
	}, err
}

// installPlugin prints the outcome, unless it is wanted as JSON.
func (a *app) installPlugin(ctx context.Context, flags *installFlags, request install.Request) (r install.Result, err error) {
	request.SHA256 = flags.sha256
	if request.Settings, err = flags.settings(a); err != nil {
		return r, err
	}
	installer, err := a.installer(ctx, &flags.operator)
	if err == nil {
		r, err = installer.Install(ctx, request)
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "does not fit the plugin's schema"):
		return r, printableError(fmt.Errorf("%w; give its settings with --config '{KEY: VALUE}'", err))
	case err != nil && strings.Contains(err.Error(), "allowConversationAccess to true"):
		return r, printableError(fmt.Errorf("%w, as --allow-conversation-access does", err))
	case err != nil:
		return r, printableError(err)
	case a.json:
	case r.Unchanged:
		fmt.Fprintf(a.stdout, "%s %s is up to date.\n", r.ID, r.Version)
	case r.Linked:
		fmt.Fprintf(a.stdout, "Linked %s %s. After a change, build it and run `chela plugins reload %[1]s`.\n", r.ID, r.Version)
	case r.Replaced == r.Version:
		fmt.Fprintf(a.stdout, "Reinstalled %s %s.\n", r.ID, r.Version)
	case r.Replaced != "":
		fmt.Fprintf(a.stdout, "Updated %s from %s to %s.\n", r.ID, r.Replaced, r.Version)
	default:
		fmt.Fprintf(a.stdout, "Installed %s %s.\n", r.ID, r.Version)
	}
	if r.Disabled && !r.Unchanged {
		flags.operator.Note(fmt.Sprintf("It is disabled, so it was not started; see `chela plugins enable %s`.", r.ID))
	}
	return r, nil
}

// printableError makes safe an error that quotes a package, a compiler or a server.
func printableError(err error) error { return errors.New(printable(err.Error())) }

// localGateway is the gateway on the state folder, whether or not it is running.
type localGateway struct {
	*app
	snap *config.Snapshot
}

// Try prefers the running gateway, whose environment is the one that the plugin will have.
func (g localGateway) Try(ctx context.Context, trial install.Trial) error {
	if err := g.call(ctx, "plugins.try", trial, nil); !errors.Is(err, errNoGateway) {
		return err
	}
	redactor, err := redact.New(g.snap.Secrets(), g.snap.Logging.RedactPatterns)
	if err != nil {
		return err
	}
	sup, err := supervisor.New(supervisor.Options{Paths: g.paths, Redact: redactor.String})
	if err != nil {
		return err
	}
	err = trial.Run(ctx, sup, g.snap, g.bundled)
	return cmp.Or(err, sup.Close(ctx))
}

func (g localGateway) Reload(ctx context.Context, id string) error {
	if err := g.reloadPlugins(ctx, id); !errors.Is(err, errNoGateway) {
		return err
	}
	return nil
}

func (a *app) reloadPlugins(ctx context.Context, id string) error {
	return a.call(ctx, "plugins.reload", map[string]string{"id": id}, nil)
}
