//go:build linux

// Bench measures a built Chela from outside: beside OpenClaw on the same config and turns, and alone
// at ten times the usual size. Everything runs in a network namespace that has only loopback,
// since OpenClaw contacts other hosts by default. docs/performance.md explains the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
)

// programs are the gateways to measure. openClaw is empty when it is left out.
type programs struct{ chela, openClaw string }

var parts = map[string]func(context.Context, programs) error{
	"speed": compareSpeed, "cli": timeCommand, "long": timeLongSession, "streams": holdStreams, "stored": soak,
}

var soakTurns = flag.Int("turns", 100_000, "how many turns `stored` runs")

func main() {
	var p programs
	flag.StringVar(&p.chela, "chela", "bin/chela", "the program to measure")
	flag.StringVar(&p.openClaw, "openclaw", "", "OpenClaw's program, or none (default: install the pinned release under .cache)")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, p, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, p programs, names []string) (err error) {
	if len(names) == 0 {
		names = []string{"speed", "cli", "long", "streams", "stored"}
	}
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("there is no part %q; the parts are %v", name, slices.Sorted(maps.Keys(parts)))
		}
	}
	if p.chela, err = filepath.Abs(p.chela); err != nil {
		return err
	}
	if !isolated() {
		if p.openClaw == "" && slices.Contains(names, "speed") {
			if p.openClaw, err = installOpenClaw(ctx); err != nil {
				return err
			}
		}
		return runIsolated(ctx, append([]string{"-chela", p.chela, "-openclaw", p.openClaw, "-turns", fmt.Sprint(*soakTurns)}, names...))
	}
	if p.openClaw == "none" {
		p.openClaw = ""
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("cannot raise loopback: %w", err)
	}
	for _, name := range names {
		fmt.Printf("\n## %s\n\n", name)
		if failure := parts[name](ctx, p); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
		}
	}
	return err
}
