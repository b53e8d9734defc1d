package openclaw

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/pathname"
)

// repointer finds paths into the old state folder, however they are spelled.
type repointer struct {
	pattern *regexp.Regexp
	// tails holds what followed the folder in each text that was repointed.
	tails []string
}

// newRepointer takes the source's paths. It also knows the usual place in anyone's home, since the
// folder may be a copy from another machine.
func newRepointer(home string, dirs ...string) *repointer {
	homes := `(?:~|\$HOME|\$\{HOME\}|/root|/home/[\w.-]+|/Users/[\w.-]+|` + regexp.QuoteMeta(home) + `)/`
	forms := []string{homes + `\.openclaw`, `\$OPENCLAW_STATE_DIR`, `\$\{OPENCLAW_STATE_DIR\}`}
	for _, dir := range dirs {
		forms = append(forms, regexp.QuoteMeta(dir))
		if name, inside := pathname.Below(home, dir); inside {
			forms = append(forms, homes+regexp.QuoteMeta(name))
		} else if strings.HasPrefix(filepath.Base(dir), ".") {
			forms = append(forms, homes+regexp.QuoteMeta(filepath.Base(dir)))
		}
	}
	// A full stop may end a sentence, but ~/.openclaw.old and ~/.openclaw-work are other folders.
	return &repointer{pattern: regexp.MustCompile(`(?:^|[^\w./~-])(` + strings.Join(forms, "|") + `)(?:$|[^\w.-]|\.$|\.\s)`)}
}

// apply makes each path into the old folder lead into dir.
func (r *repointer) apply(text, dir string) string {
	var out strings.Builder
	for {
		match := r.pattern.FindStringSubmatchIndex(text)
		if match == nil {
			return out.String() + text
		}
		out.WriteString(text[:match[2]] + dir)
		if text = text[match[3]:]; strings.HasPrefix(text, "/") {
			r.tails = append(r.tails, text[1:])
		}
	}
}

// mentioned returns the files and folders that the repointed paths lead to. A path may be followed
// by more, as in a bind, a glob or a sentence, so the longest start that exists is taken.
func (r *repointer) mentioned(s *source) (names []string) {
	for _, tail := range r.tails {
		tail, _, _ = strings.Cut(tail[:min(len(tail), 1024)], "\n")
		for end := len(tail); end > 0; end = strings.LastIndexAny(tail[:end], ":;,.*?)\"'` \t\r") {
			if name := filepath.Clean(tail[:end]); filepath.IsLocal(name) && name != "." && s.has(name) {
				names = append(names, name)
				break
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
