//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// effort is how much work a gateway is given. OpenClaw gets less, or it would take an hour; and once
// it has been killed three times, it starts no channel.
type effort struct {
	starts, chatTurns, httpTurns int
	settle                       time.Duration
}

type speed struct {
	start, rest, restAnonymous, turnsPerSecond, loaded, loadedAnonymous, syncs float64
	chat                                                                       cost
}

func compareSpeed(ctx context.Context, p programs) error {
	ours, err := measureSpeed(ctx, p.chela, effort{starts: 9, chatTurns: 200, httpTurns: 2048, settle: 3 * time.Second})
	var theirs speed
	if err == nil && p.openClaw != "" {
		theirs, err = measureSpeed(ctx, p.openClaw, effort{starts: 2, chatTurns: 30, httpTurns: 256, settle: 20 * time.Second})
	}
	if err != nil {
		return err
	}
	header("", "Chela", "OpenClaw", "Times better", "Target")
	for _, line := range []struct {
		name                 string
		ours, theirs, target float64
		moreIsBetter         bool
	}{
		{"Start to first reply, ms", ours.start, theirs.start, 300, false},
		{"Memory at rest, MiB", ours.rest, theirs.rest, 25, false},
		{"of which anonymous", ours.restAnonymous, theirs.restAnonymous, 0, false},
		{"Chat turn, median ms", ours.chat.median, theirs.chat.median, 280, false},
		{"Chat turn, CPU ms", ours.chat.cpu, theirs.chat.cpu, 280, false},
		{"HTTP turns a second, 32 at once", ours.turnsPerSecond, theirs.turnsPerSecond, 200, true},
		{"Memory after that load, MiB", ours.loaded, theirs.loaded, 20, false},
		{"of which anonymous", ours.loadedAnonymous, theirs.loadedAnonymous, 0, false},
		{"Syncs in a chat turn", ours.syncs, theirs.syncs, 0, false},
	} {
		ratio, verdict := line.theirs/line.ours, ""
		if line.moreIsBetter {
			ratio = 1 / ratio
		}
		if line.target > 0 {
			verdict = fmt.Sprint(line.target, map[bool]string{true: ", met", false: ", missed"}[ratio >= line.target])
		}
		if line.theirs == 0 {
			row(line.name, line.ours, "", "", "")
		} else {
			row(line.name, line.ours, line.theirs, fmt.Sprintf("%.0f", ratio), verdict)
		}
	}
	return nil
}

func measureSpeed(ctx context.Context, program string, e effort) (s speed, _ error) {
	err := withGateway(program, nil, func(g *gateway) (err error) {
		if s.start, err = g.timeStarts(ctx, e.starts); err != nil {
			return err
		}
		time.Sleep(e.settle)
		s.rest, s.restAnonymous = g.memory()
		// The gap keeps under Telegram's rate limits, so that neither gateway's throttle is measured.
		if s.chat, err = g.costOf(e.chatTurns, 100*time.Millisecond, func() (time.Duration, error) { return g.chatTurn(ctx) }); err != nil {
			return err
		}
		s.turnsPerSecond, err = atOnce(ctx, e.httpTurns, func(ctx context.Context, i int) error {
			_, err := g.httpTurn(ctx, fmt.Sprint("user", i%256), 1)
			return err
		})
		if err != nil {
			return err
		}
		s.loaded, s.loadedAnonymous = g.memory()
		s.syncs, err = g.countSyncs(ctx, 10)
		return err
	})
	return s, err
}

// timeStarts leaves out a first start, which creates the state.
func (g *gateway) timeStarts(ctx context.Context, count int) (float64, error) {
	if _, err := g.restart(ctx); err != nil {
		return 0, err
	}
	time.Sleep(time.Second)
	return medianOf(count, time.Second, func() (time.Duration, error) { return g.restart(ctx) })
}

// countSyncs returns the mean over some turns, with any checkpoint that falls among them.
func (g *gateway) countSyncs(ctx context.Context, turns int) (float64, error) {
	trace, pids := filepath.Join(g.home, "trace"), g.pids()
	strace := exec.CommandContext(ctx, "strace", "-f", "-o", trace, "-e", "trace=fsync,fdatasync,syncfs,sync_file_range", "-e", "signal=none")
	for _, pid := range pids {
		strace.Args = append(strace.Args, "-p", fmt.Sprint(pid))
	}
	progress, _ := strace.StderrPipe()
	if err := strace.Start(); err != nil {
		return 0, fmt.Errorf("counting syncs needs strace: %w", err)
	}
	var err error
	for lines, attached := bufio.NewScanner(progress), 0; attached < len(pids) && err == nil; attached++ {
		if !lines.Scan() || !strings.Contains(lines.Text(), "attached") {
			err = fmt.Errorf("strace could not attach: %s", lines.Text())
		}
	}
	if err == nil {
		_, err = medianOf(turns, 100*time.Millisecond, func() (time.Duration, error) { return g.chatTurn(ctx) })
	}
	_ = strace.Process.Signal(os.Interrupt)
	_ = strace.Wait() // It was interrupted.
	calls, _ := os.ReadFile(trace)
	return float64(strings.Count(string(calls), "(")) / float64(turns), err
}

func timeCommand(_ context.Context, p programs) error {
	return withGateway(p.chela, nil, func(g *gateway) error {
		median, err := medianOf(101, 0, func() (time.Duration, error) {
			began := time.Now()
			out, err := g.command("config", "get", "gateway.port").Output()
			if err == nil && !strings.Contains(string(out), fmt.Sprint(gatewayPort)) {
				err = fmt.Errorf("config get printed %q", out)
			}
			return time.Since(began), err
		})
		header("Command", "Median ms", "Target")
		row("`chela config get gateway.port`", median, 25)
		return err
	})
}
