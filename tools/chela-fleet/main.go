// Chela-fleet is the control plane of a fleet of gateways, and the commands that manage it. It is
// run as `chela fleet`.
package main

import (
	"os"

	"github.com/chela/chela/tools/chela-fleet/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
