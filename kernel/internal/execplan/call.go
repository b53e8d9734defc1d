package execplan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// call is one simple command: any wrappers, then a program or a `sh -c`.
type call struct {
	join  Join
	dir   string
	words []*syntax.Word
	argv  []string
	// assigns precede the words. wrapperEnv is set by an `env` among them.
	assigns, wrapperEnv []string
	heredoc, backquoted bool

	// programs is keyed by index in argv. It lacks at when that word names nothing on disk.
	programs map[int]program
	// at is the index of the program that the wrappers lead to.
	at int
	// operand is the index of the script file, or of the text that inner was read from.
	operand int
	inner   *list

	// inline marks code that is not in a file: it is in the arguments, or comes from nobody knows where.
	inline bool
	// launcher marks a program that starts others in a way that is not followed.
	launcher bool
	// control marks a call that could reach the gateway's own controls.
	control bool
}

// builtins exist only inside a shell. Those that are programs too, such as echo, are not listed.
const builtins = ". : alias bg break builtin cd command continue eval exec exit fc fg getopts hash jobs popd pushd read return " +
	"set shift shopt source times trap type ulimit umask unalias unset wait export readonly local declare typeset let"

// launchers run a command given in their arguments, with options or privileges that are not modelled.
const launchers = "env flock nice nohup stdbuf timeout busybox toybox sudo doas su pkexec runuser setpriv sg xargs parallel watch " +
	"time script setsid chroot unshare nsenter bwrap firejail ionice chrt taskset prlimit setarch linux32 linux64 strace ltrace " +
	"systemd-run start-stop-daemon run-parts caffeinate arch xcrun sandbox-exec"

// resolve follows a call through its wrappers.
func (r *reader) resolve(c *call) {
	c.programs = map[int]program{}
	for {
		name := c.argv[c.at]
		if name == unknown {
			r.unreadable = true
			return
		}
		if len(c.programs) == 0 && (listed(builtins, name) || slices.Contains(r.functions, name)) {
			if !r.builtin(c) {
				return
			}
			continue
		}
		p, err := r.locate(name, c.dir)
		if err != nil {
			r.giveUp("a program that was not found")
			r.refuse(err)
			c.inline = usageOf(baseName(name), c.argv[c.at+1:]).inline
			return
		}
		if c.at > 0 && strings.Contains(p.found, "=") {
			r.giveUp("a wrapped program with = in its path") // env would take it for an assignment.
		}
		c.programs[c.at] = p
		if !r.isSystem(p) || !r.unwrap(c, baseName(name)) {
			r.classify(c, p)
			return
		}
	}
}

func (r *reader) locate(name, dir string) (program, error) {
	if dir == "" && strings.Contains(name, "/") && !path.IsAbs(name) {
		return program{}, errMoved(name)
	}
	return r.place.program(name, dir)
}

func errMoved(name string) error {
	return fmt.Errorf("%s cannot be located after a cd; use workdir or an absolute path", show(name))
}

// isSystem reports whether a program can be taken for what its name says.
func (r *reader) isSystem(p program) bool {
	return !p.writable && (p.byName || inFolders(p, r.place, nil))
}

// builtin notes what a builtin does to the rest of the text, and reports whether it passes on to a program.
func (r *reader) builtin(c *call) bool {
	name, args := c.argv[c.at], c.argv[c.at+1:]
	r.giveUp("the shell builtin " + show(name))
	switch name {
	case "exec", "command", "builtin":
		if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
			c.at++
			return true
		}
		if len(args) > 0 && !strings.EqualFold(args[0], "-v") {
			r.launch(c)
		}
	case "cd", "pushd", "popd":
		r.dir = ""
	case ".", "source":
		r.interpret(c, operandUsage(args, 0))
	case "eval", "trap", "alias":
		r.positional = true
		r.interpret(c, usage{inline: true, unbound: slices.Contains(args, unknown)})
	case "shift", "getopts":
		r.positional = true
	case "set":
		for i, arg := range args {
			isOption := len(arg) > 1 && arg != "--" && strings.ContainsAny(arg[:1], "-+") || i > 0 && strings.HasSuffix(args[i-1], "o")
			r.positional = r.positional || !isOption
		}
	}
	return false
}

// classify works out what the program at the end of the wrappers is asked to do.
func (r *reader) classify(c *call, p program) {
	name, args := baseName(c.argv[c.at]), c.argv[c.at+1:]
	target := baseName(p.real)
	// Where every tool is a link to busybox, the target says nothing unless an agent made the link.
	if _, known := interpreterFor(name); !known && (p.writable || !listed(launchers, target)) && isSpecial(target) {
		name = target
	}
	if listed("busybox toybox", name) && len(args) > 0 && listed(shells, args[0]) && r.shell(c, p, c.at+2) {
		return
	}
	if listed(shells, name) && r.shell(c, p, c.at+1) {
		return
	}
	c.control = (p.self || isChela(name) || isChela(target)) && !isHarmless(args)
	if listed(launchers, name) && len(args) > 0 || name == "find" && slices.ContainsFunc(args, isFindAction) {
		c.inline = listed("xargs find parallel watch", name)
		r.launch(c)
		return
	}
	r.interpret(c, usageOf(name, args))
	if c.inline && listed(shells+" fish csh tcsh pwsh", name) {
		r.giveUp("a shell whose commands cannot be read")
	}
}

// isHarmless lists the only uses of chela that an allowlist or a grant can cover. Any other
// command or flag, now or in a later version, might act with the owner's authority.
func isHarmless(args []string) bool {
	return (len(args) == 1 || len(args) == 2 && args[1] == "--json") && listed("status health version help --version --help", args[0])
}

func isChela(name string) bool { return listed("chela chela-experiment chela-fleet openclaw", name) }

func isFindAction(arg string) bool { return arg == unknown || listed("-exec -execdir -ok -okdir", arg) }

func isSpecial(name string) bool {
	_, known := interpreterFor(name)
	return known || listed(launchers, name) || listed("find make gmake sed gsed awk gawk mawk nawk", name)
}

// RunsCode reports whether a program can take code in its arguments. It leaves out the launchers,
// which an allowlist covers only together with their arguments.
func RunsCode(program string) bool {
	name := baseName(program)
	return isSpecial(name) && !listed(launchers, name)
}

// baseName folds case, as the file system of macOS does.
func baseName(name string) string { return strings.ToLower(path.Base(name)) }

// shell reads the text of a `sh -c` whose options start at argv[from], if that is the form.
func (r *reader) shell(c *call, p program, from int) bool {
	hasText, plain, i := false, r.isSystem(p), from
	for ; i < len(c.argv) && len(c.argv[i]) > 1 && strings.ContainsAny(c.argv[i][:1], "-+"); i++ {
		flag := c.argv[i]
		short := !strings.HasPrefix(flag, "--")
		hasText = hasText || short && strings.Contains(flag, "c")
		// Understood text runs without this shell, so a login shell's profile is never read.
		plain = plain && listed("-c -l -lc -cl --login --noprofile --norc", flag)
		if short && strings.ContainsAny(flag[len(flag)-1:], "oO") {
			i++
		}
	}
	if !hasText || i >= len(c.argv) || c.argv[i] == unknown {
		return false
	}
	if r.depth == maxDepth {
		r.tooBig(maxDepth, "shells inside one another")
		return true
	}
	c.operand, c.inner = i, read(c.argv[i], c.dir, r.place, r.depth+1)
	if i != len(c.argv)-1 {
		c.inner.positional, plain = true, false
	}
	if !plain {
		r.giveUp("a shell with options, arguments or a path of its own")
	}
	r.giveUp(c.inner.opaque)
	r.refuse(c.inner.refusal)
	r.heredoc = r.heredoc || c.inner.heredoc
	r.unreadable = r.unreadable || c.inner.unreadable
	return true
}

// interpret records where an interpreter gets its code.
func (r *reader) interpret(c *call, u usage) {
	c.inline = c.inline || u.inline || u.stdin
	switch {
	case u.unbound, u.stdin && !c.heredoc:
		r.refuse(fmt.Errorf("%s does not run exactly one local file, so an approval could not say what code runs; "+
			"name one script file, or write the code out in the command", show(c.argv[c.at])))
	case u.script > 0:
		c.operand = c.at + u.script
		name := c.argv[c.operand]
		if c.dir == "" && !path.IsAbs(name) {
			r.refuse(errMoved(name))
		}
		// A pipe or a device in the script's place is another way to pass inline code.
		if !r.isFile(name, c.dir) {
			c.inline = true
		}
	}
}

// launch looks for what a launcher may start. It can only guess which words are programs, so its
// guesses make the verdict stricter and never change the plan.
func (r *reader) launch(c *call) {
	c.launcher = true
	if len(c.argv) > maxCalls {
		r.tooBig(maxCalls, "words after a program that starts others")
		return
	}
	for i := c.at + 1; i < len(c.argv); i++ {
		arg := c.argv[i]
		if name, _, isAssign := strings.Cut(arg, "="); isAssign && syntax.ValidName(name) && listed("env sudo", baseName(c.argv[c.at])) {
			r.refuse(checkName(name, r.place))
		}
		p, err := r.place.program(arg, c.dir)
		c.control = c.control || err == nil && p.self || slices.ContainsFunc(strings.Fields(arg), func(w string) bool { return isChela(baseName(w)) })
		if _, onHost := r.place.(*Host); onHost && err == nil && p.writable {
			c.programs[i] = p
		}
		u := usageOf(baseName(arg), c.argv[i+1:])
		c.inline = c.inline || u.inline || u.stdin && c.join == Pipe
		if u.stdin && c.join == Pipe || u.script > 0 && r.isFile(c.argv[i+u.script], c.dir) {
			r.refuse(fmt.Errorf("the code that %s runs cannot be bound to an approval through %s; run it directly", show(arg), show(c.argv[c.at])))
		}
	}
}

func (r *reader) isFile(name, dir string) bool {
	file, _, err := r.place.open(name, dir)
	if err == nil {
		file.Close()
	}
	return err == nil
}
