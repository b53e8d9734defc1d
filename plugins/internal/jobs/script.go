package jobs

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

var (
	//go:embed boot.py
	pythonBoot string
	//go:embed boot.cjs
	nodeBoot string
)

// bindScript makes the interpreter read a private copy of the approved bytes. Scripts look for
// their neighbours through their own path, so the common interpreters are also told the real one.
func (l *launch) bindScript() error {
	at := l.script.ArgIndex
	// A step binds two scripts when its program is one too, and each has a folder of its own.
	folder := "program"
	if l.script == l.step.Script {
		folder = "script"
	}
	name, options := interpreterOf(l.argv[:at])
	text := l.shellText()
	if text != nil {
		name, options = interpreterIn(*text)
		*text = strings.Replace(*text, scriptParameter, `"$@"`, 1)
	}
	isShell := slices.Contains([]string{"sh", "ash", "bash", "dash", "ksh", "zsh"}, name) && !hasFlag(options, "cs")
	// A shell that sources the copy can be given any $0, but not all of them behave the same then.
	canSource := isShell && name != "zsh" && !hasFlag(options, "n") && !slices.Contains(options, "--") &&
		!bytes.Contains(l.script.Content, []byte("BASH_SOURCE"))
	if isShell && text == nil && (!canSource || !filepath.IsAbs(l.argv[at])) {
		return l.bindByRelativePath(folder)
	}
	snapshot, err := l.bind(filepath.Join(folder, "copy", filepath.Base(l.script.Path)), bytes.NewReader(l.script.Content))
	if err != nil {
		return err
	}
	words := []string{snapshot}
	switch {
	case canSource:
		words = []string{"-c", ". " + Quote(snapshot), l.argv[at]}
	case bytes.ContainsRune(l.script.Content, 0):
		// An archive or compiled code, which only the interpreter's own loader can run.
	case (name == "python" || name == "pypy") && !hasFlag(options, "cmx"):
		words = []string{"", snapshot, l.script.Path, l.argv[at]}
		words[0], err = l.bind(filepath.Join(folder, "boot.py"), strings.NewReader(pythonBoot))
	case (name == "node" || name == "nodejs") && !slices.Contains(options, "--"):
		paths, _ := json.Marshal([]string{snapshot, l.script.Path})
		words = []string{"--require", "", snapshot}
		words[1], err = l.bind(filepath.Join(folder, "boot.cjs"), strings.NewReader(fmt.Sprintf("const [copy, real] = %s;\n%s", paths, nodeBoot)))
	}
	l.argv = slices.Replace(l.argv, at, at+1, words...)
	return err
}

// scriptParameter is how shell text names its script: sh -c TEXT sh SCRIPT.
const scriptParameter = `"$1"`

// shellText returns the text of a step of that shape, if it names the script just once.
func (l *launch) shellText() *string {
	at := l.script.ArgIndex
	if at < 4 || at != len(l.argv)-1 || l.argv[at-3] != "-c" || strings.Count(l.argv[at-2], scriptParameter) != 1 {
		return nil
	}
	return &l.argv[at-2]
}

// interpreterIn is interpreterOf for the words that come before the script in shell text.
func interpreterIn(text string) (name string, options []string) {
	before, _, _ := strings.Cut(text, scriptParameter)
	words := strings.FieldsFunc(before, func(r rune) bool { return strings.ContainsRune(" \t\n;&|('\"", r) })
	for i, word := range slices.Backward(words) {
		if !strings.HasPrefix(word, "-") {
			return interpreterOf(words[i:])
		}
	}
	return "", nil
}

// bindByRelativePath is for a shell, which lets nothing set BASH_SOURCE. The shell starts in a
// folder from which the script's relative path leads to the copy, and the copy's first line begins
// by moving to the real folder, from which the same path leads to the real script.
func (l *launch) bindByRelativePath(folder string) error {
	operand := &l.argv[l.script.ArgIndex]
	if filepath.IsAbs(*operand) {
		rel, err := filepath.Rel(l.dir, *operand)
		if err != nil {
			return err
		}
		*operand = "./" + rel
	} else if clean := filepath.Clean(*operand); *operand != clean {
		*operand = "./" + clean
	}
	start := filepath.Join(folder, strings.Repeat("_/", strings.Count(*operand, "../")))
	_, seen, err := l.boundFolder(start)
	if err != nil {
		return err
	}
	prefix := "cd -P " + Quote(l.dir) + " || exit 126; unset OLDPWD; "
	_, err = l.bind(filepath.Join(start, *operand), io.MultiReader(strings.NewReader(prefix), bytes.NewReader(l.script.Content)))
	l.dir = seen
	return err
}

// interpreterOf reads the words before a script as wrappers, an interpreter and its options. It
// returns the interpreter's name without a version, or "" for any other shape.
func interpreterOf(words []string) (name string, options []string) {
	wrappers := []string{"env", "nice", "nohup", "stdbuf", "timeout", "busybox"}
	for i, word := range words {
		switch base := filepath.Base(word); {
		case i > 0 && strings.Contains(word, "/") && !filepath.IsAbs(word) && !strings.Contains(word, "="),
			hasFlag(words[i:i+1], "CS"), strings.HasPrefix(word, "--ch"):
			// These depend on the folder that the step starts in, or change it.
			return "", nil
		case slices.Contains(wrappers, base):
		case i > 0 && (strings.IndexAny(word, "-0123456789") == 0 || strings.Contains(word, "=")):
		default:
			options = words[i+1:]
			for n, option := range options {
				if !strings.HasPrefix(option, "-") && (n == 0 || !hasFlag(options[n-1:n], "oOWX")) {
					return "", nil
				}
			}
			return strings.TrimRight(base, "0123456789."), options
		}
	}
	return "", nil
}

// hasFlag reports whether any of the letters is among the short options.
func hasFlag(options []string, letters string) bool {
	return slices.ContainsFunc(options, func(option string) bool {
		return strings.HasPrefix(option, "-") && !strings.HasPrefix(option, "--") && strings.ContainsAny(option, letters)
	})
}

// Quote writes one word for any POSIX shell.
func Quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
