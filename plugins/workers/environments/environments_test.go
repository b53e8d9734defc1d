package environments

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/executor"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/plugintest"
	"github.com/chela/chela/sdk/worker"
	"github.com/chela/chela/tools/sshdtest"
)

// rig is the plugin with one profile, "test", whose provider gives a real sshd.
type rig struct {
	*plugintest.Host
	t    *testing.T
	sshd *sshdtest.Server
	// machine and settings may be changed before a worker is created.
	machine  worker.Machine
	settings map[string]any
	// stuck makes the provider fail to remove a machine, and hang makes it never finish making one.
	stuck, hang atomic.Bool
	removed     atomic.Int32
}

func newRig(t *testing.T) *rig { return newRigRetrying(t, time.Hour) }

func newRigRetrying(t *testing.T, firstRetry time.Duration) *rig {
	r := &rig{t: t, sshd: sshdtest.Start(t)}
	r.machine = worker.Machine{Host: "127.0.0.1", Port: r.sshd.Port, User: r.sshd.User, HostKey: r.sshd.HostKey, Running: true}
	r.settings = map[string]any{"identityFile": r.sshd.IdentityFile}
	r.Host = plugintest.Start(t, (&keeper{firstRetry: firstRetry}).plugin(),
		plugintest.StubMethod(hostcall.RedactOutput, func(_ context.Context, _ sdk.Authority, o hostcall.Output) (hostcall.Output, error) { return o, nil }),
		plugintest.StubMethod(hostcall.ReadWorkers, func(context.Context, sdk.Authority, hostcall.None) (hostcall.Workers, error) {
			settings, err := json.Marshal(r.settings)
			return hostcall.Workers{Profiles: map[string]hostcall.WorkerProfile{"test": {Provider: "stub", Available: true, MaxWorkers: 2, Settings: settings}}}, err
		}),
		plugintest.StubMethod(hostcall.CreateMachine, func(ctx context.Context, _ sdk.Authority, _ hostcall.MachineRequest) (worker.Machine, error) {
			if r.hang.Load() {
				<-ctx.Done()
			}
			return r.machine, ctx.Err()
		}),
		plugintest.StubMethod(hostcall.DestroyMachine, func(context.Context, sdk.Authority, hostcall.MachineRequest) (hostcall.None, error) {
			if r.stuck.Load() {
				return hostcall.None{}, errors.New("the cloud is down")
			}
			r.removed.Add(1)
			return hostcall.None{}, nil
		}))
	return r
}

func (r *rig) call(name string, params any) (s summary) {
	r.t.Helper()
	if err := r.CallMethod(r.t.Context(), "environments."+name, params, &s); err != nil {
		r.t.Fatal(err)
	}
	return s
}

// settle calls a method, and returns the worker once it is neither starting nor stopping.
func (r *rig) settle(name string, params any) summary {
	r.t.Helper()
	return r.await(r.call(name, params), func(s summary) bool { return s.Status != "starting" && s.Status != "stopping" })
}

func (r *rig) await(s summary, done func(summary) bool) summary {
	r.t.Helper()
	for tick, limit := time.Tick(10*time.Millisecond), time.After(2*time.Minute); !done(s); {
		select {
		case <-tick:
			s = r.call("status", statusParams{ID: s.ID})
		case <-limit:
			r.t.Fatalf("gave up waiting for %+v", s)
		}
	}
	return s
}

func (r *rig) want(s summary, want state, reason string) {
	r.t.Helper()
	if s.Worker.State != want || !strings.Contains(s.Worker.Reason, reason) {
		r.t.Fatalf("got %+v, want %s because %q", s.Worker, want, reason)
	}
}

func shellOn(s summary, text string) plugintest.Command {
	return plugintest.Command{Plan: executor.Plan{Worker: s.ID, Dir: s.Worker.Workdir, Steps: []executor.Step{{Path: "sh", Argv: []string{"sh", "-c", text}}}}}
}

func TestWorkerIsAnExecutor(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.settings["workdir"] = r.Run.Workspace
	s := r.settle("create", createParams{Profile: "test"})
	r.want(s, ready, "")
	var except []string
	if os.Geteuid() != 0 {
		except = []string{"gives a terminal"} // Only as root can sshd hand a terminal to its user.
	}
	plugintest.TestExecutor(t, r.Host, plugintest.Command{Plan: executor.Plan{Worker: s.ID, Dir: r.Run.Workspace}}, except...)

	const script = `cat "$(dirname "${BASH_SOURCE[0]}")/beside"; echo "$1"`
	file := filepath.Join(r.Run.Workspace, "run.sh")
	if err := errors.Join(os.WriteFile(file, []byte(script), 0o600), os.WriteFile(filepath.Join(r.Run.Workspace, "beside"), []byte("found "), 0o600)); err != nil {
		t.Fatal(err)
	}
	approved := shellOn(s, "")
	approved.Plan.Steps[0] = executor.Step{Path: "bash", Argv: []string{"bash", "run.sh", "it's"}, Script: &executor.Script{ArgIndex: 1, Path: file, Content: []byte(script)}}
	if got, err := r.Exec(t.Context(), approved); err != nil || got.Output != "found it's\n" {
		t.Errorf("an approved script that looks beside itself gave %+v, %v", got, err)
	}

	got, err := r.Exec(t.Context(), shellOn(s, "sleep 60 & head -c 3000000 /dev/zero | tr '\\0' x; echo; echo end"))
	if err != nil || !strings.Contains(got.Output, "\nend\n[Stopped the processes") {
		t.Errorf("long output and a stray gave %.200q, %v", got.Output, err)
	}
	missing := shellOn(s, "")
	missing.Plan.Steps[0].Path = "no-such-program"
	if got, err := r.Exec(t.Context(), missing); err != nil || got.ExitCode != 127 || got.Output != "no-such-program: not found\n" {
		t.Errorf("got %+v, %v", got, err)
	}

	j, err := r.StartJob(t.Context(), shellOn(s, "echo started; sleep 60"))
	if err == nil {
		_, err = j.Until(t.Context(), func(output string) bool { return output != "" })
	}
	if err != nil {
		t.Fatal(err)
	}
	r.want(r.settle("destroy", destroyParams{ID: s.ID}), destroyed, "")
	if got, err := j.Until(t.Context(), nil); err != nil || !strings.Contains(got.Reason, "was destroyed") {
		t.Errorf("a job on a destroyed worker ended with %+v, %v", got, err)
	}
	if left, _ := os.ReadDir(filepath.Join(r.sshd.Home, ".chela-workers")); len(left) > 0 {
		t.Errorf("its private folder is left: %v", left)
	}
}

func TestWorkerThatCannotBeMadeIsRemoved(t *testing.T) {
	t.Parallel()
	for reason, spoil := range map[string]func(*rig){
		"its host key is SHA256:": func(r *rig) {
			r.machine.HostKey, r.machine.Running = sshdtest.NewKey(r.t, filepath.Join(r.t.TempDir(), "key")), false
		},
		`of the kinds ["ssh-ed25519"]`: func(r *rig) {
			private, _ := ecdsa.GenerateKey(elliptic.P256(), nil)
			key, _ := ssh.NewPublicKey(&private.PublicKey)
			r.machine.HostKey, r.machine.Running = string(ssh.MarshalAuthorizedKey(key)), false
		},
		"must give the machine's":      func(r *rig) { r.machine.HostKey = "" },
		"hostKey must be a public key": func(r *rig) { r.machine.HostKey = "SHA256:abc" },
		"did not let":                  func(r *rig) { delete(r.settings, "identityFile") },
		"setup failed: no such thing":  func(r *rig) { r.settings["setup"] = "echo no such thing; false; echo went on" },
		"holds the login's own files":  func(r *rig) { r.settings["workdir"] = "~" },
	} {
		t.Run(reason[:8], func(t *testing.T) {
			r := newRig(t)
			spoil(r)
			r.want(r.settle("create", createParams{Profile: "test"}), failed, reason)
			if r.removed.Load() != 1 {
				t.Error("its machine was not removed")
			}
		})
	}
}

func TestWorkerLifecycle(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.hang.Store(true)
	first := r.call("create", createParams{Profile: "test", IdempotencyKey: "once"})
	if again := r.call("create", createParams{Profile: "test", IdempotencyKey: "once"}); again.ID != first.ID {
		t.Errorf("one key made both %s and %s", first.ID, again.ID)
	}
	second := r.call("create", createParams{Profile: "test"})
	for profile, want := range map[string]string{"test": "maxWorkers of 2", "other": `no profile "other"`} {
		if err := r.CallMethod(t.Context(), "environments.create", createParams{Profile: profile}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	r.stuck.Store(true)
	r.want(r.settle("destroy", destroyParams{ID: first.ID}), orphaned, "the cloud is down")
	r.want(r.settle("destroy", destroyParams{ID: second.ID, Force: true}), destroyed, "could not be removed")
	r.stuck.Store(false)
	r.want(r.settle("destroy", destroyParams{ID: first.ID}), destroyed, "")
	r.want(r.settle("destroy", destroyParams{ID: first.ID}), destroyed, "")
	if r.removed.Load() != 1 {
		t.Errorf("%d machines were removed", r.removed.Load())
	}
}

func TestWorkerThatCouldNotBeRemovedIsTriedAgain(t *testing.T) {
	t.Parallel()
	r := newRigRetrying(t, time.Millisecond)
	r.settings["setup"] = "echo broken; false"
	r.stuck.Store(true)
	s := r.settle("create", createParams{Profile: "test"})
	r.want(s, orphaned, "the cloud is down; the gateway keeps trying")
	r.stuck.Store(false)
	s = r.await(s, func(s summary) bool { return s.Worker.State == destroyed })
	if s.Worker.Reason != "settings.setup failed: broken" || r.removed.Load() != 1 {
		t.Errorf("got %+v, with %d machines removed", s.Worker, r.removed.Load())
	}
}
