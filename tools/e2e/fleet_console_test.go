//go:build e2e

package e2e

import (
	"path/filepath"
	"strconv"
	"testing"

	"github.com/chela/chela/sdk/client"
	"github.com/chela/chela/tools/internal/postgres"
)

// The script starts from an empty fleet, and three real gateways join it by the commands that the console shows.
func TestFleetConsole(t *testing.T) {
	t.Parallel()
	f := &fleetRig{t: t, database: postgres.ForTest(t), admin: newHome(t)}
	server := &fleetReplica{rig: f, host: f.admin, URL: "https://127.0.0.1:0"}
	t.Cleanup(server.kill)
	server.start()
	f.admin.URL = server.URL

	members := map[string]fleetMember{}
	for _, name := range []string{"support-1", "support-2", "lab"} {
		m := fleetMember{newHome(t), name}
		m.Env = []string{"PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin"}
		m.configure(fleetMemberConfig)
		m.write("note.txt", "hello")
		m.start()
		members[name] = m
	}
	// on makes a step whose first argument names a gateway.
	on := func(do func(m fleetMember, args []string)) func(...string) string {
		return func(args ...string) string { do(members[args[0]], args[1:]); return "" }
	}
	f.admin.browse("fleet/all", steps{
		"apply":   func(args ...string) string { f.apply(args[0]); return "" },
		"kill":    func(...string) string { server.kill(); return "" },
		"restart": func(...string) string { server.start(); return "" },
		"run":     func(args ...string) string { return members[args[0]].chela(args[1:]...) },
		"say":     on(func(m fleetMember, args []string) { m.ask(args[0]) }),
		"grant":   on(func(m fleetMember, args []string) { m.answer(args[0], client.AllowAlways) }),
		"answers": on(func(m fleetMember, args []string) { m.awaitRead(args[0]) }),
		"copied":  on(func(m fleetMember, _ []string) { f.awaitCopy(m) }),
		"read": on(func(m fleetMember, args []string) {
			times, _ := strconv.Atoi(args[0])
			for range times {
				m.wantRead()
			}
		}),
		"rewind": on(func(m fleetMember, _ []string) {
			m.edit(`DELETE FROM ledger WHERE seq >= (SELECT min(seq) FROM ledger WHERE line LIKE '%payroll.csv%')`)
			m.start()
			f.awaitAlert(m, "rewind", "fork")
		}),
	})
}
