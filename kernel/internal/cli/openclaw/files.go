package openclaw

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/pathname"
)

// maxSearched is the size of the largest file that is searched for the old folder's path.
const maxSearched = 256 << 10

// tree is a file or folder that is copied as it is.
type tree struct{ kind, name string }

// isReserved reports whether a name means something to Chela, or is carried in another way.
func (m *mover) isReserved(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	return slices.Contains(m.draft.files, name) || strings.HasPrefix(top, "gateway.") || slices.Contains([]string{
		".", "state", "plugins", "hooks", "cron", "logs", "extensions", "sandboxes", "authority.key", "ledger.key", approvalsName, backupsName,
	}, top)
}

func (m *mover) trees() (trees []tree) {
	d := m.draft
	keep := func(kind, name string) {
		covered := slices.ContainsFunc(trees, func(t tree) bool { return pathname.Contains(t.name, name) })
		if !covered && !m.isReserved(name) {
			trees = append(trees, tree{kind, name})
		}
	}
	for _, agent := range d.snap.Agents {
		if name, inside := pathname.Below(d.paths.State, agent.Workspace); inside && !m.isReserved(name) && m.source.has(name) {
			keep("workspace", name)
		}
	}
	keep("skills", "skills")
	for _, name := range d.mentioned(m.source) {
		// Of an agent's own folder, only a file such as a secret is of use as it is.
		info, err := m.source.root.Stat(name)
		if top, _, _ := strings.Cut(name, "/"); top != "agents" || err == nil && !info.IsDir() && !strings.Contains(name, "/sessions/") {
			keep("file", name)
		}
	}
	return trees
}

func (m *mover) carryTrees(ctx context.Context) {
	for _, agent := range m.draft.snap.Agents {
		switch name, inside := pathname.Below(m.draft.paths.State, agent.Workspace); {
		case !inside:
			m.add(Note, "workspace", agent.Workspace, "it is outside OpenClaw's folder, so agent %s goes on using it where it is", agent.ID)
		case m.isReserved(name):
			m.add(Skipped, "workspace", name, "Chela keeps its own state there; copy it elsewhere, and set the workspace of agent %s", agent.ID)
		case !m.source.has(name):
			m.add(Note, "workspace", name, "OpenClaw's folder does not have it, so agent %s starts with an empty one", agent.ID)
		}
	}
	for _, t := range m.trees() {
		if top, err := m.source.resolve(t.name); !m.failed(t.kind, t.name, err) {
			m.carryTree(ctx, t, top)
		}
	}
}

// carryTree copies what is at top, which is where the tree's name leads.
func (m *mover) carryTree(ctx context.Context, t tree, top string) {
	counts := map[Outcome]int{}
	var stale []string
	// Each error is reported where it arises, and the caller sees ctx for itself.
	_ = fs.WalkDir(m.source.root.FS(), top, func(from string, entry fs.DirEntry, err error) error {
		rest, _ := pathname.Below(top, from)
		name, outcome := filepath.Join(t.name, rest), Skipped
		switch {
		case err != nil, slices.Contains(m.draft.files, name):
		case entry.IsDir() && !m.DryRun && m.target.journal["folder "+name] == "":
			if err = m.target.root.MkdirAll(name, 0o700); err != nil {
				m.failed(t.kind, name, err)
				return fs.SkipDir
			}
			m.target.journal["folder "+name] = "made"
		case entry.IsDir():
		case entry.Type().IsRegular():
			outcome, err = m.copyFile(from, name)
			if outcome.writes() && m.mentionsSource(from) {
				stale = append(stale, name)
			}
		case entry.Type() == fs.ModeSymlink:
			outcome, err = m.copyLink(top, from, name)
		default:
			m.add(Skipped, t.kind, name, "it is a socket, a pipe or a device")
		}
		if counts[outcome]++; !m.failed(t.kind, name, err) && (outcome == Conflict || outcome == Replaced) {
			m.settle(outcome, nil, t.kind, name, "")
		}
		return ctx.Err()
	})
	for _, outcome := range []Outcome{Imported, Unchanged} {
		if counts[outcome] > 0 {
			m.add(outcome, t.kind, t.name, "files: %d", counts[outcome])
		}
	}
	if len(stale) > 0 {
		m.add(Note, t.kind, t.name, "files that still name OpenClaw's folder: %d, such as %s", len(stale), strings.Join(stale[:min(5, len(stale))], ", "))
	}
}

func (m *mover) copyFile(from, name string) (Outcome, error) {
	file, info, err := m.source.open(from)
	if err != nil {
		return Failed, err
	}
	defer file.Close()
	sum, err := digestOf(io.NewSectionReader(file, 0, info.Size()))
	if err != nil {
		return Failed, err
	}
	return m.target.carryFile(name, sum, func() error {
		return m.target.write(name, io.NewSectionReader(file, 0, info.Size()), info.Mode(), info.ModTime())
	})
}

// copyLink makes a link again if it stays within its tree.
func (m *mover) copyLink(top, from, name string) (Outcome, error) {
	to, err := m.source.resolve(from)
	if errors.Is(err, fs.ErrNotExist) {
		m.add(Skipped, "file", name, "it is a link to nothing")
	}
	if err != nil {
		return Failed, err
	}
	if !pathname.Contains(top, to) {
		return Failed, linkError(filepath.Join(m.source.dir, to))
	}
	link, err := filepath.Rel(filepath.Dir(from), to)
	if err != nil {
		return Failed, err
	}
	return m.target.carryFile(name, "link "+link, func() error { return m.target.root.Symlink(link, name) })
}

func (m *mover) mentionsSource(name string) bool {
	text, _ := m.source.read(name, maxSearched)
	content := string(text)
	likely := strings.Contains(content, ".openclaw") || strings.Contains(content, m.source.dir)
	return likely && m.draft.pattern.MatchString(content)
}
