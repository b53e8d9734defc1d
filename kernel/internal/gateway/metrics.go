package gateway

import (
	"context"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/chela/chela/kernel/internal/metrics"
	"github.com/chela/chela/kernel/internal/supervisor"
)

// metricsPage joins what has been counted since the start with the state of things now. What
// cannot be read is left out, so that the rest still shows while the database is failing.
func (g *Gateway) metricsPage(ctx context.Context) []byte {
	var now metrics.Set
	adder := func(kind string) func(name, help string) func(float64, ...string) {
		return func(name, help string) func(float64, ...string) {
			family := &metrics.Family{Name: name, Type: kind, Help: help}
			return func(value float64, labels ...string) { now.Add(family, value, labels...) }
		}
	}
	gauge, counter := adder("gauge"), adder("counter")
	oneIf := map[bool]float64{true: 1}

	gauge("chela_build_info", "The gateway's version.")(1, "version", g.options.Version)
	gauge("chela_ready", "Whether /readyz succeeds.")(oneIf[backend{g}.Ready()])
	gauge("chela_approvals_pending", "Calls that wait for a person.")(float64(len(g.approvals.List())))
	if head, err := g.store.LedgerHead(); err == nil {
		counter("chela_ledger_entries_total", "The number of the ledger's last entry.")(float64(head.Seq))
	}

	connected, waiting := gauge("chela_channel_connected", "Whether an account is connected."), gauge("chela_channel_outbox", "Replies that wait to be sent.")
	for _, a := range g.delivery.Accounts() {
		connected(oneIf[a.Connected], "channel", a.Channel, "account", a.Account)
		waiting(float64(a.Waiting), "channel", a.Channel, "account", a.Account)
	}

	healthy := gauge("chela_plugin_healthy", "Whether an enabled plugin runs or could be started.")
	restarts := counter("chela_plugin_restarts_total", "Starts after a crash.")
	memory := gauge("chela_plugin_memory_bytes", "A plugin's memory: on Linux its proportional set size.")
	for _, p := range g.supervisor.Status() {
		if p.State != supervisor.Disabled {
			healthy(oneIf[p.State == supervisor.Idle || p.State == supervisor.Starting || p.State == supervisor.Running], "plugin", p.ID)
			restarts(float64(p.Restarts), "plugin", p.ID)
			memory(float64(p.MemoryBytes), "plugin", p.ID)
		}
	}

	tokens, cost := gauge("chela_today_tokens", "Tokens used since local midnight."), gauge("chela_today_cost_dollars", "Spending since local midnight.")
	spent, _ := g.store.Spendings(ctx, "", 1)
	for _, s := range spent {
		cost(s.Cost, "agent", s.AgentID, "model", s.Model)
		for kind, count := range map[string]int64{"input": s.Input, "output": s.Output, "cache_read": s.CacheRead, "cache_write": s.CacheWrite} {
			tokens(float64(count), "agent", s.AgentID, "model", s.Model, "kind", kind)
		}
	}

	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	gauge("go_memstats_heap_alloc_bytes", "The kernel's heap, garbage included.")(float64(heap.HeapAlloc))
	gauge("go_goroutines", "The kernel's goroutines.")(float64(runtime.NumGoroutine()))
	gauge("process_start_time_seconds", "When the gateway started.")(float64(g.startedAt.Unix()))
	if usage := (syscall.Rusage{}); syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		counter("process_cpu_seconds_total", "The kernel's processor time.")(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds())
	}
	if open, err := os.ReadDir("/dev/fd"); err == nil {
		gauge("process_open_fds", "The kernel's file descriptors.")(float64(len(open)))
	}
	return now.Append(g.counts.Append(nil))
}
