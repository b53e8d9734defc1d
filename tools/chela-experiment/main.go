// Chela-experiment puts several agents in a Matrix room, posts a seed message, and records and judges
// what follows. It is run as `chela experiment`.
package main

import (
	"os"

	"github.com/chela/chela/tools/chela-experiment/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
