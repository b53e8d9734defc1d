//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// proc returns a file under /proc, or nothing if its process has just ended.
func proc(pid int, name string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(data)
}

// numberAfter returns the number that follows a key in a text, or zero.
func numberAfter(text, key string) (n float64) {
	_, rest, _ := strings.Cut(text, key)
	_, _ = fmt.Sscan(rest, &n)
	return n
}

// pids lists the gateway's process and all its descendants.
func (g *gateway) pids() []int {
	found := []int{g.process.Process.Pid}
	for i := 0; i < len(found); i++ {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", found[i]))
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for child := range strings.FieldsSeq(string(children)) {
				pid, _ := strconv.Atoi(child)
				found = append(found, pid)
			}
		}
	}
	return found
}

// memory returns the proportional set size of all processes in MiB, and the part of it that no file backs.
func (g *gateway) memory() (all, anonymous float64) {
	for _, pid := range g.pids() {
		rollup := proc(pid, "smaps_rollup")
		all, anonymous = all+numberAfter(rollup, "\nPss:")/1024, anonymous+numberAfter(rollup, "\nPss_Anon:")/1024
	}
	return all, anonymous
}

func (g *gateway) descriptors() (n int) {
	for _, pid := range g.pids() {
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		n += len(open)
	}
	return n
}

// cpu returns the processor time of all processes, and of their children that have ended.
func (g *gateway) cpu() (total time.Duration) {
	const tick, userTimeField = 10 * time.Millisecond, 11
	for _, pid := range g.pids() {
		stat := proc(pid, "stat")
		if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > 0 {
			for _, field := range fields[userTimeField : userTimeField+4] {
				ticks, _ := strconv.Atoi(field)
				total += time.Duration(ticks) * tick
			}
		}
	}
	return total
}

// cost is what a turn takes, in milliseconds: the median of its times, and the mean of its processor time.
type cost struct{ median, cpu float64 }

// costOf runs turns one after another, each from rest.
func (g *gateway) costOf(count int, gap time.Duration, turn func() (time.Duration, error)) (cost, error) {
	before := g.cpu()
	median, err := medianOf(count, gap, turn)
	return cost{median, millis(g.cpu()-before) / float64(count)}, err
}

func medianOf(count int, gap time.Duration, step func() (time.Duration, error)) (float64, error) {
	times := make([]time.Duration, count)
	for i := range times {
		var err error
		if times[i], err = step(); err != nil {
			return 0, err
		}
		time.Sleep(gap)
	}
	slices.Sort(times)
	return millis(times[(count-1)/2]), nil
}

// atOnce does steps 0 to count, 32 at a time, and returns how many it did a second.
func atOnce(ctx context.Context, count int, step func(ctx context.Context, i int) error) (float64, error) {
	var next atomic.Int64
	workers, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for range 32 {
		workers.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < count && err == nil; i = int(next.Add(1)) - 1 {
				err = step(ctx, i)
			}
			return err
		})
	}
	err := workers.Wait()
	return float64(count) / time.Since(began).Seconds(), err
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// row prints one row of a Markdown table.
func row(cells ...any) {
	for _, cell := range cells {
		if number, ok := cell.(float64); ok {
			cell = strconv.FormatFloat(number, 'f', 1, 64)
		}
		fmt.Print("| ", cell, " ")
	}
	fmt.Println("|")
}

func header(names ...any) {
	row(names...)
	fmt.Println(strings.Repeat("|-", len(names)) + "|")
}
