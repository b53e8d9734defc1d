package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/registry"
)

func init() { register(newConfigCommand) }

func newConfigCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Read, change and check openclaw.json",
		Long: "Read, change and check openclaw.json.\n\n" +
			"A path joins keys with dots, as in agents.defaults.model. Brackets hold an index or a key\n" +
			"that has dots: tools.deny[0], agents.defaults.models[\"openai/gpt-5.5\"].alias.",
	}
	cmd.AddCommand(newConfigGetCommand(app), newConfigSetCommand(app), newConfigUnsetCommand(app), newConfigPatchCommand(app),
		newConfigValidateCommand(app), newConfigFileCommand(app), newConfigSchemaCommand(app))
	return cmd
}

func newConfigGetCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "get [PATH]",
		Short: "Print a key's value or default, with secrets hidden",
		Long: "Print a key's value, or its default, or with no path the whole config.\n\n" +
			"${VARIABLES} and SecretRefs appear as they are written. Other secrets are hidden.",
		Example:           "  chela config get gateway.port\n  chela config get tools.exec --json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: app.completeConfigPath,
		RunE: func(cmd *cobra.Command, args []string) error {
			view, err := config.Inspect(cmd.Context(), app.paths)
			if err != nil {
				return app.reportConfigError(err)
			}
			var path []string
			if len(args) > 0 {
				if path, err = view.ParsePath(args[0]); err != nil {
					return err
				}
			}
			value, err := view.Get(path...)
			if err != nil {
				return err
			}
			text, isText := value.(string)
			if !isText || app.json {
				return app.printJSON(value)
			}
			for line := range strings.SplitSeq(text, "\n") {
				fmt.Fprintln(app.stdout, redact.Visible(line))
			}
			return nil
		},
	}
}

func newConfigValidateCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check the config, or another file",
		Long: "Check the config, or another file, and exit with status 1 if it has errors.\n\n" +
			"This needs no secrets and no network, and runs no program: what it cannot resolve is a warning.",
		Example: "  chela config validate\n  chela config validate ~/.openclaw/openclaw.json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			paths := app.paths
			if len(args) > 0 {
				if paths.Config, err = filepath.Abs(args[0]); err != nil {
					return err
				}
			}
			snapshot, err := config.Load(cmd.Context(), paths, config.Options{NoExec: true, IsBasePlugin: registry.IsBase(app.bundled)})
			if err != nil {
				return app.reportConfigError(err)
			}
			if app.json {
				return app.printJSON(newConfigVerdict(nil, snapshot.Warnings))
			}
			printDiagnostics(app.stderr, "warning", snapshot.Warnings)
			_, err = fmt.Fprintln(app.stdout, redact.Visible(paths.Config), "is valid")
			return err
		},
	}
}

func newConfigFileCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:     "file",
		Short:   "Print the config file's path",
		Example: `  $EDITOR "$(chela config file)"`,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if app.json {
				return app.printJSON(map[string]string{"path": app.paths.Config})
			}
			_, err := fmt.Fprintln(app.stdout, app.paths.Config)
			return err
		},
	}
}

func newConfigSchemaCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of the keys that Chela reads",
		Example: "  chela config schema > ~/.chela/schema.json\n  chela config set '$schema' ./schema.json",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return app.printJSON(config.Schema()) },
	}
}

type configVerdict struct {
	Valid    bool                `json:"valid"`
	Errors   []config.Diagnostic `json:"errors"`
	Warnings []config.Diagnostic `json:"warnings"`
}

func newConfigVerdict(errs, warnings []config.Diagnostic) configVerdict {
	return configVerdict{len(errs) == 0, append([]config.Diagnostic{}, errs...), append([]config.Diagnostic{}, warnings...)}
}

// reportConfigError prints what is wrong with an invalid config, and passes any other error on.
func (a *app) reportConfigError(err error) error {
	invalid, ok := errors.AsType[*config.Error](err)
	if !ok {
		return err
	}
	if a.json {
		if err := a.printJSON(newConfigVerdict(invalid.Errors, invalid.Warnings)); err != nil {
			return err
		}
		return exitCode(1)
	}
	printDiagnostics(a.stderr, "warning", invalid.Warnings)
	printDiagnostics(a.stderr, "error", invalid.Errors)
	return exitCode(1)
}

func printDiagnostics(w io.Writer, level string, diagnostics []config.Diagnostic) {
	for _, d := range diagnostics {
		fmt.Fprintf(w, "%s: %s\n", level, redact.Visible(d.String()))
	}
}

// completeConfigPath offers the next key of a dotted path.
func (a *app) completeConfigPath(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	// Without a readable config or parent path, the known top-level keys remain.
	view, _ := config.Inspect(cmd.Context(), a.paths)
	parent, _ := config.ParsePath(typed[:max(0, strings.LastIndex(typed, "."))])
	var completions []cobra.Completion
	for _, key := range view.Keys(parent...) {
		if path := config.FormatPath(append(parent, key)); strings.HasPrefix(path, typed) {
			completions = append(completions, path)
		}
	}
	return completions, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
