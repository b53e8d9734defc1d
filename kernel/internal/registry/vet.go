package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/pathname"
	"github.com/chela/chela/kernel/internal/schema"
	"github.com/chela/chela/sdk/manifest"
)

// vet says why an enabled plugin may not run under this config.
func (r *resolver) vet(e *Entry) (err error) {
	m, settings := e.Manifest, r.snap.Plugins.Entry(e.ID())
	if e.Origin != OriginBundled {
		if err := r.vetForeign(e, settings); err != nil {
			return err
		}
	}
	if !e.Trusted {
		if e.Grants, err = r.grant(m.Permissions); err != nil {
			return err
		}
	}
	if err := vetConfig(e, settings.Config); err != nil {
		return err
	}
	if e.Origin == OriginPath {
		e.Record, err = r.judgePath(e)
	}
	return err
}

// vetForeign applies the rules for code that did not come with the gateway.
func (r *resolver) vetForeign(e *Entry, settings config.PluginEntry) error {
	m := e.Manifest
	if plugins := r.snap.Plugins; plugins.RequireSignature && e.Record != nil {
		// A key may be written with the comment line of its file.
		if signer := e.Record.Signer; signer == "" || !slices.Contains(strings.Fields(strings.Join(plugins.TrustedKeys, " ")), signer) {
			return errors.New("no key in plugins.trustedKeys signed it, and plugins.requireSignature is set; install a signed package")
		}
	}
	code := []string{e.Dir}
	for _, word := range m.Command {
		if filepath.IsAbs(word) {
			code = append(code, word)
		} else if strings.Contains(word, "/") {
			code = append(code, filepath.Join(e.Dir, word))
		}
	}
	for _, path := range code {
		for _, workspace := range r.workspaces() {
			if path = realPath(path); pathname.Contains(workspace, path) || pathname.Contains(path, workspace) {
				return fmt.Errorf("%s overlaps the workspace %s, where an agent could rewrite it; move one of them", path, workspace)
			}
		}
	}
	for _, h := range m.Hooks {
		if h.Event.ReadsConversation() && !settings.Hooks.AllowConversationAccess {
			return fmt.Errorf("its %s hook reads conversations; to allow that, set plugins.entries.%s.hooks.allowConversationAccess to true", h.Event, m.ID)
		}
	}
	for _, api := range m.Models {
		for _, preset := range api.Presets {
			if preset.KeyEnv != "" && !slices.Contains(m.Permissions.Env, preset.KeyEnv) {
				return fmt.Errorf("its provider %q takes a key from %s, which permissions.env does not list", preset.ID, preset.KeyEnv)
			}
		}
	}
	return nil
}

func vetConfig(e *Entry, settings json.RawMessage) error {
	m := e.Manifest
	if len(m.ConfigSchema) == 0 {
		return nil
	}
	// A schema that was derived from a struct can object to no settings only by requiring one.
	var derived struct{ Required []string }
	if e.Origin == OriginBundled && len(settings) == 0 && json.Unmarshal(m.ConfigSchema, &derived) == nil && len(derived.Required) == 0 {
		return nil
	}
	resolved, err := schema.Compile(m.ConfigSchema)
	if err != nil {
		return fmt.Errorf("its configSchema is not a JSON Schema: %w", err)
	}
	var value any = map[string]any{}
	if len(settings) > 0 {
		err = json.Unmarshal(settings, &value)
	}
	if err == nil {
		err = resolved.Validate(value)
	}
	if err != nil {
		return fmt.Errorf("plugins.entries.%s.config does not fit the plugin's schema: %s", m.ID, schemaComplaint(err, value))
	}
	return nil
}

// schemaComplaint shortens a validation error to the key and the rule. The validator quotes the
// value that failed, which may be a secret that was resolved into it.
func schemaComplaint(err error, value any) string {
	text := strings.TrimPrefix(err.Error(), "validating root: ")
	text = strings.NewReplacer("validating /properties/", "", "/properties/", ".", "validating ", "").Replace(text)
	var hide func(any)
	hide = func(value any) {
		switch value := value.(type) {
		case string:
			if len(value) >= 12 {
				text = strings.ReplaceAll(text, value, "…")
			}
		case []any:
			for _, element := range value {
				hide(element)
			}
		case map[string]any:
			for _, element := range value {
				hide(element)
			}
		}
	}
	hide(value)
	return text
}

// claimNames gives each name to the first plugin that can run and wants it. A plugin that loses
// a name is refused, and the name is taken out of its manifest.
func claimNames(entries []*Entry) {
	const kernel = "the gateway itself"
	owners := map[string]string{`tool "exec"`: kernel, `tool "process"`: kernel, `tool "bash"`: kernel, `channel "webchat"`: kernel, `channel "plugin"`: kernel}
	for _, refused := range []bool{false, true} {
		for _, e := range entries {
			if e.Disabled != "" || (e.Refused != nil) != refused {
				continue
			}
			var claims []string
			m := *e.Manifest
			taken := func(kind, name string) bool {
				claim := fmt.Sprintf("%s %q", kind, strings.ToLower(name))
				owner, taken := owners[claim]
				if !taken {
					claims = append(claims, claim)
				} else if e.Refused == nil {
					e.Refused = fmt.Errorf("the name of its %s %q is taken by %s; one of them must be renamed or disabled", kind, name, owner)
				}
				return taken
			}
			m.Tools = slices.DeleteFunc(slices.Clone(m.Tools), func(t manifest.Tool) bool { return taken("tool", t.Name) })
			m.Executors = slices.DeleteFunc(slices.Clone(m.Executors), func(x manifest.Executor) bool { return taken("executor", x.Name) })
			m.WorkerProviders = slices.DeleteFunc(slices.Clone(m.WorkerProviders), func(w manifest.WorkerProvider) bool { return taken("worker provider", w.ID) })
			m.Models = slices.DeleteFunc(slices.Clone(m.Models), func(api manifest.ModelAPI) bool {
				return taken("model API", api.API) || slices.ContainsFunc(api.Presets, func(p manifest.Preset) bool { return taken("provider", p.ID) })
			})
			m.Decisions = slices.DeleteFunc(slices.Clone(m.Decisions), func(d manifest.DecisionProvider) bool { return taken("Decision provider", d.ID) })
			m.Harnesses = slices.DeleteFunc(slices.Clone(m.Harnesses), func(h manifest.Harness) bool { return taken("harness", h.ID) })
			if m.CodeRuntime != nil && taken("code runtime", m.CodeRuntime.Language) {
				m.CodeRuntime = nil
			}
			if m.Discovery != nil && taken("tool prefix", m.Discovery.Prefix) {
				m.Discovery = nil
			}
			if m.Channel != nil && taken("channel", m.Channel.ID) {
				m.Channel = nil
			}
			if e.Refused != nil && !refused {
				continue // It claims what is left in the second round.
			}
			if refused {
				e.Manifest = &m
			}
			for _, claim := range claims {
				owners[claim] = fmt.Sprintf("the plugin %q", m.ID)
			}
		}
	}
}
