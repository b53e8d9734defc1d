package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/chela/chela/kernel/internal/confine"
	"github.com/chela/chela/kernel/internal/footprint"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/manifest"
)

// The first argument of the gateway's own program when it is run as a child:
//
//	chela __plugin ID [confined]    serve a bundled plugin
//	chela __confine PROGRAM ARG...  enter the ruleset, then become the program
const (
	servePlugin   = "__plugin"
	confineAndRun = "__confine"
)

// debugEnv tells a plugin that it runs unconfined and without deadlines.
const debugEnv = "CHELA_PLUGIN_DEBUG"

// RunChild must be the first call in main, and in the TestMain of a test that launches plugins.
// When this process was started by a supervisor, it does that job and never returns.
func RunChild(bundled []registry.Bundled) {
	if len(os.Args) < 3 || os.Args[1] != servePlugin && os.Args[1] != confineAndRun {
		return
	}
	fmt.Fprintln(os.Stderr, runChild(bundled, os.Args[1], os.Args[2:]))
	os.Exit(1)
}

func runChild(bundled []registry.Bundled, job string, args []string) error {
	if job == confineAndRun {
		return confine.Exec(os.NewFile(rulesetFD, "ruleset"), args[0], args)
	}
	if len(args) > 1 {
		// Only the gateway's own initialisers have run so far, so there is no need to start over.
		ruleset := os.NewFile(rulesetFD, "ruleset")
		err := confine.Enter(ruleset)
		if errors.Is(err, errors.ErrUnsupported) {
			err = confine.Exec(ruleset, "/proc/self/exe", os.Args[:3])
		}
		if err != nil {
			return err
		}
	}
	_ = os.Unsetenv("GOMAXPROCS") // It has been read, and is not meant for programs that the plugin runs.
	for _, b := range bundled {
		if plugin := b.Plugin(); plugin.ID == args[0] {
			if b.Trusted {
				footprint.RestoreTimers()
			}
			go footprint.ReleaseAtRest(context.Background()) // It ends with the process.
			sdk.Serve(plugin)
		}
	}
	return fmt.Errorf("this program has no plugin named %q", args[0])
}

// command is one launch of a plan.
type command struct {
	self      string
	argv, env []string
	dir       string
	rules     confine.Rules
}

// through returns what to execute, so that the plugin is confined before it starts or not at all.
func (c command) through(confined bool) (program string, argv []string) {
	switch bundled := c.argv[0] == servePlugin; {
	case bundled && confined:
		return c.self, slices.Concat([]string{"chela"}, c.argv, []string{"confined"})
	case bundled:
		return c.self, slices.Concat([]string{"chela"}, c.argv)
	case confined:
		return c.self, slices.Concat([]string{"chela", confineAndRun}, c.argv)
	}
	return c.argv[0], c.argv
}

// command makes the plugin's folders and finds its program. runDir lasts as long as the process.
func (p plan) command(ctx context.Context, runDir string) (c command, err error) {
	if c.self, err = ownProgram(); err != nil {
		return c, err
	}
	home := p.DataDir
	for _, dir := range append([]string{home}, p.Workspaces...) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return c, err
		}
	}
	// Python's bytecode cache would count as unlisted files in the package.
	env := map[string]string{"HOME": home, "TMPDIR": runDir, "PYTHONDONTWRITEBYTECODE": "1"}
	if p.Trusted {
		clear(env)
	}
	maps.Copy(env, p.Env)
	if p.Debug {
		env[debugEnv] = "1"
	}
	c.rules = p.Rules
	c.rules.Write = slices.Concat(p.Rules.Write, []string{home, runDir})
	if p.Dir == "" {
		// Bundled plugins wait on the network and the kernel. One thread for Go code answers
		// sooner than several that wake each other, and takes less memory.
		env["GOMAXPROCS"] = "1"
		c.argv, c.dir, c.rules.Run = []string{servePlugin, p.Manifest.ID}, home, []string{c.self}
	} else if err := p.findProgram(ctx, &c); err != nil {
		return c, err
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		c.env = append(c.env, name+"="+env[name])
	}
	return c, nil
}

// findProgram resolves the manifest's command, and lets the plugin use the interpreter it names.
func (p plan) findProgram(ctx context.Context, c *command) (err error) {
	c.argv, c.dir, c.rules.Run = slices.Clone(p.Manifest.Command), p.Dir, []string{p.Dir}
	if len(c.argv) == 0 {
		c.argv = []string{"./" + manifest.Executable}
	}
	if c.argv[0], err = p.lookUp(ctx, c.argv[0]); err != nil {
		return err
	}
	programs := []string{c.argv[0]}
	if words := shebang(c.argv[0]); len(words) == 2 && filepath.Base(words[0]) == "env" {
		interpreter, err := p.lookUp(ctx, words[1])
		if err != nil {
			return err
		}
		c.argv, programs = append([]string{interpreter}, c.argv...), append(programs, interpreter)
	} else if len(words) > 0 {
		programs = append(programs, words[0])
	}
	for _, program := range programs {
		target, err := filepath.EvalSymlinks(program)
		if err != nil {
			return fmt.Errorf("its program is missing: %w; build or install it", err)
		}
		if info, err := os.Stat(target); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			return fmt.Errorf("%s is not an executable file", program)
		}
		c.rules.Run = append(c.rules.Run, target)
		// An interpreter keeps its library beside its bin folder. A virtual environment has one
		// there, and another beside the interpreter that it links to.
		for _, bin := range []string{filepath.Dir(program), filepath.Dir(target)} {
			if filepath.Base(bin) == "bin" && !strings.HasPrefix(bin, p.Dir+"/") {
				prefix := filepath.Dir(bin)
				c.rules.Read = slices.Concat(c.rules.Read, []string{prefix + "/lib", prefix + "/lib64", prefix + "/pyvenv.cfg"})
			}
		}
	}
	return nil
}

func (p plan) lookUp(ctx context.Context, name string) (string, error) {
	if filepath.IsAbs(name) {
		return name, nil
	}
	own := filepath.Join(p.Dir, name)
	if info, err := os.Stat(own); err == nil && !info.IsDir() || strings.Contains(name, "/") {
		return own, nil
	}
	for _, dir := range filepath.SplitList(p.Env["PATH"]) {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil || !filepath.IsAbs(dir) {
			continue
		}
		// A version manager's shim is a script that roams the home folder. It cannot run confined,
		// so it is asked, with nothing of the plugin's in reach, which Python it stands for.
		if filepath.Base(dir) == "shims" && strings.HasPrefix(name, "python") && strings.Trim(name[len("python"):], "0123456789.") == "" {
			ask := exec.CommandContext(ctx, path, "-I", "-S", "-c", "import sys; print(sys.executable)")
			ask.Dir = "/"
			out, err := ask.Output()
			if err != nil {
				return "", fmt.Errorf("ask %s for its interpreter: %w", path, err)
			}
			return strings.TrimSpace(string(out)), nil
		}
		return path, nil
	}
	return "", fmt.Errorf("its program %q is neither in its folder nor on the gateway's PATH; install it", name)
}

// shebang returns the words after "#!" when path is a script.
func shebang(path string) []string {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 256))
	line, _, _ := strings.Cut(string(head), "\n")
	if words, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(words)
	}
	return nil
}
