// Package skills lists an agent's skills in its prompt, and provides the tool that opens one. It also holds
// the skills that come with Chela, which are off until the operator names them.
//
// Skills may lie in the state folder, so the process is not confined. It reads nothing outside a
// skill's own folder, and follows no link to a folder in a workspace, where an agent could make one.
package skills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/chela/chela/plugins/internal/textfile"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hook"
	"github.com/chela/chela/sdk/tool"
)

// maxListBytes bounds what skills add to each request.
const maxListBytes = 18_000

// maxPageBytes keeps a result below the size at which the gateway cuts out its middle.
const maxPageBytes = 30_000

// library is the plugin's config, which the gateway makes from several keys.
type library struct {
	// Shared lists the operator's folders, the one that wins first.
	Shared []string         `json:"shared,omitempty"`
	Agents map[string]agent `json:"agents,omitempty"`
	// Enabled has the skills that the operator has turned on or off by name.
	Enabled map[string]bool `json:"enabled,omitempty"`
	Folders []string        `json:"folders,omitempty"`

	warned sync.Map
}

type agent struct {
	Workspace string `json:"workspace"`
	// Only is nil when the agent may have every skill.
	Only []string `json:"only,omitzero"`
}

// Plugin returns the skills.
func Plugin() sdk.Plugin {
	l := &library{}
	return sdk.Plugin{
		ID:          "skills",
		Version:     "0.1.0",
		Description: "Offers the skills in SKILL.md files",
		Config:      l,
		Permissions: sdk.Permissions{Read: []string{"/"}},
		Provides: []sdk.Capability{
			tool.WhileExists("folders"),
			hook.BeforePromptBuild(l.list),
			tool.New("skill", "Read a skill's instructions, or another file of it.", l.open, tool.DirectOnly()),
		},
	}
}

func (l *library) list(ctx context.Context, turn *hook.Turn) (hook.Prompt, error) {
	var list strings.Builder
	for _, s := range l.find(ctx, turn.Run.AgentID) {
		line := fmt.Sprintf("\n- %s: %.1024s", s.Name, strings.Join(strings.Fields(s.Description), " "))
		if list.Len()+len(line) > maxListBytes {
			l.warn(ctx, s.path(), errors.New("the list of skills is full; turn some off in skills.entries"))
		} else if !s.Unlisted {
			list.WriteString(line)
		}
	}
	if list.Len() == 0 {
		return hook.Prompt{}, nil
	}
	return hook.Prompt{AppendSystem: "# Skills\n\nWhen one of these fits the task, read it with the skill tool first, and follow it.\n" + list.String()}, nil
}

type openArgs struct {
	Name string `json:"name"`
	File string `json:"file,omitempty" jsonschema:"A path within the skill"`
	From uint   `json:"from,omitempty" jsonschema:"First line, from 1"`
}

func (l *library) open(ctx context.Context, call *tool.Call, args openArgs) (string, error) {
	skills := l.find(ctx, call.Run.AgentID)
	i := slices.IndexFunc(skills, func(s skill) bool { return strings.EqualFold(s.Name, args.Name) })
	if i < 0 {
		return "", fmt.Errorf("there is no skill named %.80q; use a name from the list of skills", args.Name)
	}
	s := skills[i]
	if s.body != "" {
		if cmp.Or(args.File, skillFile) != skillFile {
			return "", fmt.Errorf("skill %q has no file %.200q", s.Name, args.File)
		}
		return page(s.body, args.From), nil
	}
	root, err := s.open()
	if err != nil {
		return "", err
	}
	defer root.Close()
	name := strings.TrimPrefix(cmp.Or(args.File, skillFile), s.path()+"/")
	if slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return part != "." && strings.HasPrefix(part, ".") }) {
		return "", errors.New("file must lie within the skill, and not be hidden")
	}
	text, err := textfile.Read(root, name, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("skill %q has no file %.200q", s.Name, name)
	} else if err != nil {
		return "", err
	} else if name != skillFile {
		return page(text, args.From), nil
	}
	_, body := cutFrontMatter(text)
	return fmt.Sprintf("[This skill is in %s.]\n\n%s", s.path(), page(strings.ReplaceAll(body, "{baseDir}", s.path()), args.From)), nil
}

func page(text string, from uint) string {
	var shown strings.Builder
	number := uint(0)
	for line := range strings.Lines(text) {
		if number++; shown.Len() > 0 && shown.Len()+len(line) > maxPageBytes {
			return fmt.Sprintf("%s[There is more. Go on with from=%d.]", &shown, number)
		} else if number >= from {
			shown.WriteString(line)
		}
	}
	return shown.String()
}

// warn logs a skill's fault once, since every turn finds it again.
func (l *library) warn(ctx context.Context, path string, err error) {
	if old, _ := l.warned.Swap(path, err.Error()); old != err.Error() {
		sdk.HostFrom(ctx).Log().Warn("a skill is left out", "skill", path, "reason", err)
	}
}
