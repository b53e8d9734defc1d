// Package memory provides memory_search and memory_get over the Markdown files in an agent's
// workspace. The files are the only store: each search first catches up with what has changed.
package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chela/chela/plugins/internal/textfile"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/tool"
)

const (
	defaultResults, maxResults = 6, 20
	defaultLines               = 200
	maxPageBytes               = 30_000
)

// Plugin returns the memory tools.
func Plugin() sdk.Plugin {
	shelf := &shelf{notes: map[string]map[string]*note{}}
	return sdk.Plugin{
		ID:          "memory",
		Version:     "0.1.0",
		Description: "Searches the Markdown files in a workspace",
		Permissions: sdk.Permissions{Workspace: "read"},
		Provides: []sdk.Capability{
			tool.New("memory_search", "Search your Markdown notes by keywords, before you answer about earlier work, people or preferences.", shelf.search),
			tool.New("memory_get", "Read lines of a note.", get),
		},
	}
}

func openWorkspace(call *tool.Call) (*os.Root, error) {
	if call.Files != nil && call.Files.Worker != "" {
		return nil, errors.New("this session is on worker " + call.Files.Worker + ", and cannot see the host's memory files")
	}
	workspace, _ := os.Stat(call.Run.Workspace)
	if call.Files == nil || !slices.ContainsFunc(call.Files.Mounts, func(m tool.Mount) bool {
		mounted, err := os.Stat(m.HostPath)
		return err == nil && os.SameFile(mounted, workspace)
	}) {
		return nil, errors.New("this run cannot see the workspace; the operator can set sandbox.workspaceAccess")
	}
	return os.OpenRoot(call.Run.Workspace)
}

type searchArgs struct {
	Query      string `json:"query"`
	MaxResults uint   `json:"maxResults,omitempty"`
}

func (s *shelf) search(ctx context.Context, call *tool.Call, args searchArgs) (string, error) {
	query := slices.Compact(slices.Sorted(terms(fmt.Sprintf("%.1000s", args.Query))))
	if len(query) == 0 {
		return "", errors.New("the query has no words")
	}
	root, err := openWorkspace(call)
	if err != nil {
		return "", err
	}
	defer root.Close()
	passages, skipped, err := s.refresh(ctx, root)
	if err != nil {
		return "", err
	}
	var parts []string
	ranked := rank(passages, query)
	for _, p := range ranked[:min(uint(len(ranked)), cmp.Or(args.MaxResults, defaultResults), maxResults)] {
		parts = append(parts, fmt.Sprintf("%s, lines %d-%d:\n%s", p.path, p.first, p.last, p.text))
	}
	if parts == nil {
		parts = []string{"No note has any of those words."}
	}
	if skipped != nil {
		parts = append(parts, fmt.Sprintf("[Not everything was searched: %v.]", skipped))
	}
	return strings.Join(parts, "\n\n"), nil
}

type getArgs struct {
	Path  string `json:"path"`
	From  uint   `json:"from,omitempty" jsonschema:"First line, from 1"`
	Lines uint   `json:"lines,omitempty"`
}

func get(_ context.Context, call *tool.Call, args getArgs) (string, error) {
	root, err := openWorkspace(call)
	if err != nil {
		return "", err
	}
	defer root.Close()
	name := filepath.Clean(strings.TrimPrefix(args.Path, call.Files.Dir+"/"))
	if !filepath.IsLocal(name) || !isMarkdown(name) || slices.ContainsFunc(strings.Split(name, "/"), isSkipped) {
		return "", errors.New("path must name a Markdown file in the workspace, as memory_search gives it")
	}
	// A link could give a note's name to a file that is none.
	if info, err := root.Lstat(name); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("there is no note at %s", name)
	}
	text, err := textfile.Read(root, name, maxFileBytes)
	if err != nil {
		return "", err
	}
	lines, first := slices.Collect(strings.Lines(text)), max(args.From, 1)
	if first > uint(len(lines)) {
		return fmt.Sprintf("[%s has %d lines.]", name, len(lines)), nil
	}
	var page strings.Builder
	for i, line := range lines[first-1:] {
		if uint(i) == cmp.Or(args.Lines, defaultLines) || i > 0 && page.Len()+len(line) > maxPageBytes {
			return fmt.Sprintf("%s[%s has %d lines. Go on with from=%d.]", &page, name, len(lines), first+uint(i)), nil
		}
		page.WriteString(line)
	}
	return page.String(), nil
}
