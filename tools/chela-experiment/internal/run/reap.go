package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lock"
	"github.com/chela/chela/tools/chela-experiment/internal/matrix"
	"github.com/chela/chela/tools/chela-experiment/internal/setup"
)

// guardian leads the gateways' process group, and acts when the supervisor's end of a pipe closes.
// It is a shell, with its paths in variables, so that killing this program by name spares it.
type guardian struct {
	cmd      *exec.Cmd
	lifeline io.Closer
}

func startGuardian(self string, run experiment.Run, held *os.File) (*guardian, error) {
	cmd := exec.Command("/bin/sh", "-c", `read _; "$REAPER" `+ReapCommand+` "$RUN"; kill -KILL 0`)
	cmd.Env = append(os.Environ(), "REAPER="+self, "RUN="+run.Dir)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{held}, &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start the run's guardian: %w", err)
	}
	return &guardian{cmd, lifeline}, nil
}

func (g *guardian) group() int { return g.cmd.Process.Pid }

// dismiss kills what is left of the group. Its id cannot be another's, as its leader has not been collected.
func (g *guardian) dismiss() {
	_ = syscall.Kill(-g.group(), syscall.SIGKILL)
	_ = g.cmd.Wait()
}

// Reap ends a run whose supervisor has died, and leaves any other alone. The caller holds the experiment's lock.
func Reap(ctx context.Context, run experiment.Run) error {
	record, err := run.Record()
	if err != nil || !record.Active() {
		return err
	}
	var names []string
	for _, agent := range record.Agents {
		names = append(names, agent.Name)
	}
	if err := experiment.CheckAgents(names); err != nil {
		return fmt.Errorf("the record in %s is damaged: %s", run.Dir, err.Error())
	}
	ctx = context.WithoutCancel(ctx)
	if record.Runtime == Compose {
		var compose []string
		if compose, err = findCompose(ctx); err == nil {
			err = composeDown(compose, run)
		}
	} else {
		err = each(names, func(name string) error { return evict(ctx, run.StateDir(name)) })
	}
	env := readEnv(run)
	session := func(name string) (s matrix.Session) {
		s.URL, s.Token = record.Homeserver, env[experiment.Variable(name, matrixToken)]
		return s
	}
	var agents []matrix.Session
	for _, name := range names {
		agents = append(agents, session(name))
	}
	signOut(session(experiment.Observer), agents, record.RoomID)
	markStopped(&record)
	conclude(run, &record, experiment.SupervisorDied, errors.Join(errors.New("the supervisor was killed, so turns under way are not in the logs"), err))
	return run.Save(record)
}

// evict ends the gateway on a state folder. It goes by the gateway's lock, as an id on record may be another process's by now.
func evict(ctx context.Context, stateDir string) error {
	file, err := os.Open(filepath.Join(stateDir, "gateway.lock"))
	if err != nil {
		return nil // no gateway got as far
	}
	defer file.Close()
	holder := func() int {
		query := syscall.Flock_t{Type: syscall.F_WRLCK}
		if syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &query) != nil || query.Type == syscall.F_UNLCK {
			return 0
		}
		return int(query.Pid)
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if pid := holder(); pid > 0 {
			_ = syscall.Kill(pid, signal)
		}
		if lock.Await(ctx, grace, func() bool { return holder() <= 0 }) {
			return nil
		}
	}
	return fmt.Errorf("the gateway on %s, process %d, has not stopped", stateDir, holder())
}

// signOut is a courtesy to later runs, whose agents start faster in fewer rooms. The observer stays, to read on.
func signOut(observer matrix.Session, agents []matrix.Session, room string) {
	ctx, cancel := context.WithTimeout(context.Background(), courtesyLimit)
	defer cancel()
	for _, agent := range agents {
		if agent.Token != "" {
			_ = agent.SignOut(ctx, room)
		}
	}
	if observer.Token != "" {
		_ = observer.SignOut(ctx, "")
	}
}

func markStopped(record *experiment.Record) {
	for i, agent := range record.Agents {
		if agent.State != experiment.Died {
			record.Agents[i].State = experiment.Stopped
		}
	}
}

// conclude completes the record of a run whose gateways have gone, and removes their copies of the user's keys.
func conclude(run experiment.Run, record *experiment.Record, reason experiment.Reason, err error) {
	for _, agent := range record.Agents {
		err = errors.Join(err, setup.Forget(run.StateDir(agent.Name)))
	}
	record.State, record.Reason, record.EndedAt = experiment.Stopped, reason, time.Now()
	if err != nil {
		record.State, record.Error = experiment.Failed, err.Error()
	}
}
