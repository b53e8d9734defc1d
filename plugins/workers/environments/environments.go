// Package environments keeps the gateway's cloud workers. It records each one before its machine
// is asked for, takes it through its states, and holds the ssh connections that commands, file
// tools and desktops use. The kernel keeps which session is on which worker, and providers make
// the machines.
//
// It has no settings, and reads the profiles from the kernel when it needs them, so that an edit
// to the config never restarts it under a running command.
package environments

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/executor"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/method"
)

// keeper is the plugin's state.
type keeper struct {
	host sdk.Host
	lock *os.File
	// life bounds the work that outlasts its call.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	// mu guards workers and all of their fields.
	mu sync.Mutex
	// workers is oldest first.
	workers []*instance
	// firstRetry is the pause after a provider's first failure to remove a machine.
	firstRetry time.Duration
}

// Plugin returns the plugin.
func Plugin() sdk.Plugin { return (&keeper{firstRetry: time.Minute}).plugin() }

func (k *keeper) plugin() sdk.Plugin {
	return sdk.Plugin{
		ID: "environments", Version: "0.1.0", Description: "Keeps cloud workers, and runs attached sessions' commands on them",
		Permissions: sdk.Permissions{ConnectAny: true, Read: []string{"/"}, Methods: []string{
			string(hostcall.ReadWorkers), string(hostcall.AttachWorker), string(hostcall.RedactOutput),
			string(hostcall.CreateMachine), string(hostcall.DestroyMachine), string(hostcall.ListMachines),
		}},
		Provides: []sdk.Capability{
			executor.NewWorkers(k),
			method.New("environments.list", method.Read, k.list),
			method.New("environments.status", method.Read, k.status),
			method.New("environments.create", method.Admin, k.create),
			method.New("environments.destroy", method.Admin, k.destroy),
			method.New("environments.attach", method.Admin, k.attach),
			method.New("environments.detach", method.Admin, k.detach),
			method.New("environments.sweep", method.Admin, k.sweep),
			sdk.OnDemand(""),
		},
		Init:       k.open,
		Background: k.watch,
		Close:      k.close,
	}
}

func (k *keeper) open(ctx context.Context) (err error) {
	k.host = sdk.HostFrom(ctx)
	if k.lock, err = os.Open(k.host.DataDir()); err != nil {
		return err
	}
	// A process that is still draining may be in the middle of a worker, which is then no orphan.
	if err := syscall.Flock(int(k.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("its last process still holds %s: %w", filepath.Base(k.lock.Name()), err)
	}
	k.life, k.end = context.WithCancel(context.WithoutCancel(ctx))
	return k.load()
}

// close leaves the machines running, and ends the commands on them.
func (k *keeper) close(context.Context) error {
	k.mu.Lock()
	k.end()
	for _, w := range k.workers {
		w.hangUpLocked()
	}
	k.mu.Unlock()
	k.tasks.Wait()
	return k.lock.Close()
}

func readWorkers(ctx context.Context) (hostcall.Workers, error) {
	return hostcall.ReadWorkers.Call(ctx, "", hostcall.None{})
}
