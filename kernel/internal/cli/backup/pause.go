package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/gateway"
)

// PauseSignal asks the process of a gateway to stop it, and to start it again after [AwaitRestore].
// The process stays, so it makes no difference what started it, and a container lives on.
const PauseSignal = syscall.SIGUSR1

const (
	// markerFile is locked for the length of a restore, and has a text while the state is not whole.
	markerFile = "restore.lock"
	// pauseWait covers a stop that uses all of its grace.
	pauseWait = 30 * time.Second
	poll      = 20 * time.Millisecond
)

// until returns when done does, or with the cause of the context's end.
func until(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(poll):
		}
	}
	return nil
}

func lock(ctx context.Context, file *os.File, how int) error {
	return until(ctx, func() bool {
		return !errors.Is(syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB), syscall.EWOULDBLOCK)
	})
}

// AwaitRestore returns when no restore is under way. It fails if one was cut short, since a gateway
// would take half of the state for the whole.
func AwaitRestore(ctx context.Context, paths config.Paths) error {
	marker, err := os.Open(filepath.Join(paths.State, markerFile))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	} else if err != nil {
		return err
	}
	defer marker.Close()
	if err := lock(ctx, marker, syscall.LOCK_SH); err != nil {
		return err
	}
	if aside, _ := io.ReadAll(marker); len(aside) > 0 {
		return fmt.Errorf("a restore was cut short; run `chela restore` again, or move back the files in %s and delete %s", aside, marker.Name())
	}
	return nil
}

// pause keeps every gateway off the state folder until resume.
type pause struct {
	marker  *os.File
	release func()
	// pid is the process whose gateway was stopped, or zero.
	pid int
}

func pauseGateway(ctx context.Context, paths config.Paths) (_ *pause, err error) {
	p := &pause{}
	if p.marker, err = os.OpenFile(filepath.Join(paths.State, markerFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, pauseWait, errors.New("the state folder is still in use; end any `chela chat`, `chela agent` or other restore"))
	defer cancel()
	if err = lock(ctx, p.marker, syscall.LOCK_EX); err == nil {
		err = until(ctx, func() bool {
			if address, running := gateway.Find(paths); running && p.pid == 0 && address.PID > 0 && syscall.Kill(address.PID, PauseSignal) == nil {
				p.pid = address.PID
			}
			p.release, _ = gateway.Hold(paths)
			return p.release != nil
		})
	}
	if err != nil {
		p.marker.Close()
		return nil, err
	}
	return p, nil
}

// mark records where the old state is going. With "" it records that the state is whole.
func (p *pause) mark(aside string) error {
	_, err := p.marker.WriteAt([]byte(aside), 0)
	return errors.Join(err, p.marker.Truncate(int64(len(aside))), p.marker.Sync())
}

// resume lets the gateway that was stopped start again, and says whether it has.
func (p *pause) resume(ctx context.Context, paths config.Paths, report *Report) {
	p.release()
	p.marker.Close()
	if p.pid == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pauseWait)
	defer cancel()
	var running bool
	_ = until(ctx, func() bool {
		_, running = gateway.Find(paths)
		return running || syscall.Kill(p.pid, 0) != nil
	})
	if running {
		report.note("The gateway is running again.")
	} else {
		report.note("The gateway has not started again; see `chela logs` and `chela doctor`.")
	}
}
