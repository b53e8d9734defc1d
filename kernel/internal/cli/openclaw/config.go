package openclaw

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/config/json5"
	"github.com/chela/chela/kernel/internal/pathname"
)

const envName = ".env"

// draft is a state folder in the scratch space, where the config is rewritten and loaded before
// Chela's own is touched. Its paths lead into itself until it is carried.
type draft struct {
	paths config.Paths
	*repointer
	// files make up the config, and go together or not at all. The main one is first.
	files []string
	snap  *config.Snapshot
	// mainKey is OpenClaw's session.mainKey.
	mainKey string
}

func (d *draft) path(name string) string { return filepath.Join(d.paths.State, name) }

func (d *draft) put(name string, text []byte) error {
	if !slices.Contains(d.files, name) {
		d.files = append(d.files, name)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(d.path(name)), 0o700), os.WriteFile(d.path(name), text, 0o600))
}

func (d *draft) load(ctx context.Context) (err error) {
	d.snap, err = config.Load(ctx, d.paths, config.Options{NoExec: true, Environ: os.Environ()})
	return err
}

// prepare makes the draft, and fails if Chela could not run on it as safely as OpenClaw did.
func (m *mover) prepare(ctx context.Context) error {
	dir := filepath.Join(m.source.scratch, "draft")
	m.draft = &draft{
		paths:     config.Paths{Home: m.To.Home, State: dir, Config: filepath.Join(dir, configName)},
		repointer: newRepointer(m.To.Home, m.From, m.source.dir),
	}
	err := m.draftConfig(configName)
	for _, step := range []func(context.Context) error{m.draftEnv, m.draftMentioned, m.draft.load, m.draftKeys, m.draftWorkspaces, m.draftApprovals} {
		if err == nil {
			err = step(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("nothing was imported: %s", strings.ReplaceAll(err.Error(), dir, m.source.dir))
	}
	if snap := m.draft.snap; len(snap.Channels) > 0 && len(snap.Commands.OwnerAllowFrom) == 0 {
		m.add(Note, "config", "commands.ownerAllowFrom", `it is empty, so nobody in a chat can approve calls or set jobs; add yourself, as "telegram:ID"`)
	}
	if other := m.draft.snap.Getenv("OPENCLAW_CONFIG_PATH"); other != "" && m.draft.apply(other, dir) != m.draft.paths.Config {
		m.add(Note, "config", "OPENCLAW_CONFIG_PATH", "it names another config than the state folder's, which is the one that is imported")
	}
	for _, warning := range m.draft.snap.Warnings {
		m.add(Note, "config", cmp.Or(warning.Key, filepath.Base(warning.File)), "%s", strings.ReplaceAll(warning.Message, dir, m.To.State))
	}
	return nil
}

// draftConfig copies a config file and those that it includes. Only the strings that are repointed change.
func (m *mover) draftConfig(name string) error {
	d := m.draft
	text, err := m.source.read(name, json5.MaxSize)
	var root *json5.Value
	if err == nil {
		root, err = json5.Parse(text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d.path(name), err)
	}
	var (
		out      []byte
		copied   int
		includes []string
		visit    func(key string, v *json5.Value)
	)
	visit = func(key string, v *json5.Value) {
		for _, member := range v.Members {
			visit(cmp.Or(member.Key, key), member.Value)
		}
		if v.Kind != json5.String {
			return
		}
		moved := d.apply(v.Text, d.paths.State)
		if moved != v.Text {
			out, copied = append(append(out, text[copied:v.Start]...), json5.Quote(moved)...), v.End
		}
		switch key {
		case "mainKey":
			d.mainKey = v.Text
		case "$include":
			from := config.Paths{Home: d.paths.Home, Config: d.path(name)}
			if include, inside := pathname.Below(d.paths.State, from.Abs(moved)); inside {
				includes = append(includes, include)
			}
		}
	}
	visit("", root)
	err = d.put(name, append(out, text[copied:]...))
	for _, include := range includes {
		if err == nil && !slices.Contains(d.files, include) {
			err = m.draftConfig(include)
		}
	}
	return err
}

func (m *mover) draftEnv(context.Context) error {
	text, err := m.source.read(envName, json5.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", m.draft.path(envName), err)
	}
	return m.draft.put(envName, []byte(m.draft.apply(string(text), m.draft.paths.State)))
}

// draftMentioned lets the draft read its secret files, so that transcripts are redacted by them.
func (m *mover) draftMentioned(context.Context) error {
	for _, name := range m.draft.mentioned(m.source) {
		if !m.isReserved(name) {
			_, _ = m.source.copyOut(name, m.draft.path(name)) // A problem is reported when it is carried.
		}
	}
	return nil
}

// draftWorkspaces writes an agent's workspace into the config where Chela would otherwise choose
// another folder than OpenClaw did, or one inside the source.
func (m *mover) draftWorkspaces(ctx context.Context) error {
	d := m.draft
	for _, agent := range d.snap.Agents {
		wanted := m.workspaceOf(agent)
		if name, inside := pathname.Below(m.source.dir, pathname.Real(wanted)); inside {
			wanted = d.path(name)
		}
		wanted = d.apply(wanted, d.paths.State)
		// A workspace that is a link out of the source is a workspace outside it.
		if name, inside := pathname.Below(d.paths.State, wanted); inside {
			_, err := m.source.resolve(name)
			if outside, ok := errors.AsType[linkError](err); ok {
				wanted = string(outside)
			}
		}
		if wanted == agent.Workspace {
			continue
		}
		for _, file := range d.snap.Files() {
			if !pathname.Contains(d.paths.State, file) {
				return fmt.Errorf("the workspace of agent %s must be rewritten, which could change %s; move that file beside %s", agent.ID, file, configName)
			}
		}
		key := []string{"agents", "entries", agent.ID, "workspace"}
		if len(d.snap.Agents) == 1 && d.snap.Where(key...).IsZero() {
			key = []string{"agents", "defaults", "workspace"}
		}
		if _, err := config.Set(ctx, d.paths, key, []byte(json5.Quote(wanted)), config.EditOptions{}); err != nil {
			return err
		}
	}
	return d.load(ctx)
}

// workspaceOf returns the folder that OpenClaw gives an agent, with the draft in the source's place.
func (m *mover) workspaceOf(agent *config.Agent) string {
	snap := m.draft.snap
	if len(snap.Agents) == 1 || !snap.Where("agents", "entries", agent.ID, "workspace").IsZero() {
		return agent.Workspace
	}
	shared, own := snap.Where("agents", "defaults", "workspace"), "workspace-"+agent.ID
	switch first := agent.ID == snap.DefaultAgent || snap.DefaultAgent == "" && agent.ID == "main" && !m.source.has(own); {
	case !first && (shared.IsZero() || m.source.has(own)):
		return m.draft.path(own)
	case first && (shared.IsZero() || !strings.HasPrefix(snap.Where("agents", "entries", agent.ID).Key, "agents.list")):
		return filepath.Dir(agent.Workspace)
	}
	return agent.Workspace
}

// carryConfig reports whether Chela now has OpenClaw's config, or the operator's edit of it.
func (m *mover) carryConfig() (settled bool, _ error) {
	d, t := m.draft, m.target
	texts, conflicts := map[string][]byte{}, []string{}
	main, _ := t.compare(configName, "")
	for _, name := range d.files {
		text, err := os.ReadFile(d.path(name))
		if err != nil {
			return false, err
		}
		state := m.To.State
		if quoted := json5.Quote(state); name != envName {
			state = quoted[1 : len(quoted)-1]
		}
		texts[name] = bytes.ReplaceAll(text, []byte(d.paths.State), []byte(state))
		if main == absent {
			delete(t.journal, "file "+name) // Whoever removes the config wants to start again.
		}
		here, err := t.compare(name, digest(texts[name]))
		if err != nil {
			return false, fmt.Errorf("%s: %w", name, err)
		}
		if t.decide("file "+name, digest(texts[name]), here) == Conflict {
			conflicts = append(conflicts, name)
		}
	}
	// The main file goes last, so that a gateway never finds it without the policy that tightens it.
	for _, name := range slices.Backward(d.files) {
		switch {
		case slices.Contains(conflicts, name):
			m.settle(Conflict, nil, "config", name, "")
		case len(conflicts) > 0:
			if here, _ := t.compare(name, digest(texts[name])); t.decide("file "+name, digest(texts[name]), here).writes() {
				m.add(Conflict, "config", name, "held back, because it goes together with %s", conflicts[0])
			}
		default:
			outcome, err := t.carryText(name, texts[name])
			if err != nil {
				return false, fmt.Errorf("%s: %w", name, err)
			}
			m.settle(outcome, nil, "config", name, "")
		}
	}
	return len(conflicts) == 0, nil
}
