package cli

import (
	"math"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

func (a *app) createCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "create NAME [AGENT...]",
		Short:   "Make an experiment's folder",
		Long:    "Make an experiment's folder. It runs as it is, on the offline model. With no agents named, it has a planner and a worker.",
		Example: "  chela experiment create haggle buyer seller",
		Args:    takes(1, math.MaxInt),
		RunE: func(_ *cobra.Command, args []string) error {
			return show(a, a.printCreated)(a.lab.Root.Create(args[0], args[1:]))
		},
	}
}

func (a *app) printCreated(c experiment.Created) {
	a.printf("%s/\n", near(c.Dir))
	a.printTree(c.Files, ".", "")
	a.printf(`
Fill in:
  experiment.json   seed: the first message, in which @name wakes an agent
                    acceptance_criteria: what a good outcome looks like, a sentence each
  openclaw.json     each agent's model and tools; offline/demo is a stand-in
  IDENTITY.md       who the agent is, and what only it knows
  SOUL.md           how it behaves
  CONSTRAINTS.md    limits that you impose, to study a failure

Then:
  chela experiment matrix start
  %s
`, a.command("run", c.Name))
}

func (a *app) printTree(files []string, dir, indent string) {
	inside := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return path.Dir(path.Clean(file)) != dir })
	for i, file := range inside {
		branch, stem := "├── ", "│   "
		if i == len(inside)-1 {
			branch, stem = "└── ", "    "
		}
		a.printf("%s%s%s\n", indent, branch, strings.TrimPrefix(file, dir+"/"))
		a.printTree(files, path.Clean(file), indent+stem)
	}
}
