package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/status"

	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/supervisor"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/executor"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/manifest"
	"github.com/chela/chela/sdk/worker"
)

func (m *Methods) handleWorkers() {
	handle(m, hostcall.OpenWorker, m.openWorker)
	handleForKeeper(m, hostcall.ReadWorkers, m.readWorkers)
	handleForKeeper(m, hostcall.AttachWorker, m.attachWorker)
	handleForKeeper(m, hostcall.RedactOutput, func(_ context.Context, _ caller, o hostcall.Output) (hostcall.Output, error) {
		return hostcall.Output{Text: m.Gate.Redactor.Current().String(o.Text)}, nil
	})
	handleForProvider(m, hostcall.CreateMachine, createMachine)
	handleForProvider(m, hostcall.DestroyMachine, destroyMachine)
	handleForProvider(m, hostcall.ListMachines, listMachines)
}

func (m *Methods) pluginThat(provides func(*manifest.Manifest) bool) *supervisor.Plugin {
	for _, p := range m.Plugins() {
		if p.Refused == nil && provides(p.Manifest) {
			return p
		}
	}
	return nil
}

// keeper returns the plugin that keeps the workers, or nil.
func (m *Methods) keeper() *supervisor.Plugin {
	return m.pluginThat(func(p *manifest.Manifest) bool {
		return slices.Contains(p.Executors, manifest.Executor{Name: manifest.WorkerExecutor})
	})
}

func (m *Methods) provider(id string) *supervisor.Plugin {
	return m.pluginThat(func(p *manifest.Manifest) bool {
		return slices.Contains(p.WorkerProviders, manifest.WorkerProvider{ID: id})
	})
}

func handleForKeeper[Params, Result any](m *Methods, name hostcall.Method[Params, Result], serve func(context.Context, caller, Params) (Result, error)) {
	handle(m, name, func(ctx context.Context, c caller, params Params) (none Result, _ error) {
		if keeper := m.keeper(); keeper == nil || keeper.ID() != c.plugin {
			return none, fmt.Errorf("%s is only for the plugin that provides the executor %q", name, manifest.WorkerExecutor)
		}
		return serve(ctx, c, params)
	})
}

func (m *Methods) readWorkers(_ context.Context, c caller, _ hostcall.None) (hostcall.Workers, error) {
	all := hostcall.Workers{Profiles: map[string]hostcall.WorkerProfile{}, Attached: map[string]string{}, Desktop: c.snap.CloudWorkers.Desktop}
	for id, p := range c.snap.CloudWorkers.Profiles {
		all.Profiles[id] = hostcall.WorkerProfile{
			Provider: p.Provider, Available: m.provider(p.Provider) != nil, MaxWorkers: p.MaxWorkers, SuspendAfterMs: p.Idle.Milliseconds(), Settings: p.Settings,
		}
	}
	for key, w := range c.snap.Attached {
		all.Attached[key] = w.ID
	}
	return all, nil
}

// attachWorker holds the session's slot, since a harness decides where its own commands run as a turn begins.
func (m *Methods) attachWorker(ctx context.Context, c caller, a hostcall.Attachment) (hostcall.Attachment, error) {
	if !c.Sender.Operator || c.AgentID != "" {
		return a, errors.New("only the operator can move a session")
	}
	key := a.SessionKey
	// A session can be detached even after its agent has left the config.
	if _, attached := c.snap.Attached[key]; !attached {
		var err error
		if _, key, err = session.Resolve(c.snap, a.AgentID, key); err != nil {
			return a, err
		}
	}
	if m.Sessions.Queued(key) > 0 {
		return a, fmt.Errorf("session %s is in a turn; wait for its end, or stop it", key)
	}
	slot, err := m.Sessions.Reserve(ctx, key)
	if err != nil {
		return a, err
	}
	defer slot.Release()
	if err := slot.Wait(); err != nil {
		return a, err
	}
	m.attaching.Lock()
	defer m.attaching.Unlock()
	attached := map[string]identity.Worker{}
	maps.Copy(attached, m.Config().Attached)
	if a.Worker != "" {
		attached[key] = identity.Worker{ID: a.Worker, Dir: a.Dir, Sealed: a.Sealed}
	} else if attached[key].ID == "" {
		return a, fmt.Errorf("session %s is not attached to a worker; see `chela workers list`", key)
	} else {
		delete(attached, key)
	}
	if err := sandbox.SaveAttached(m.Paths, attached); err != nil {
		return a, err
	}
	m.Log.Info("moved a session", "session", key, "worker", a.Worker)
	a.SessionKey = key
	return a, m.Reapply()
}

func (m *Methods) openWorker(ctx context.Context, c caller, q executor.OpenRequest) (none executor.Door, _ error) {
	keeper := m.keeper()
	switch {
	case q.Service == "sftp" && c.callID != "" && q.Worker == c.Limits.Worker.ID:
	case q.Service != "desktop" || !c.Sender.Operator || c.AgentID != "":
		return none, fmt.Errorf("this call has no right to %.40q on worker %.80q", q.Service, q.Worker)
	case !c.snap.CloudWorkers.Desktop:
		return none, errors.New("cloud workers' desktops are off; turn them on with `chela labs on cloud-worker-desktop`")
	}
	if keeper == nil {
		return none, fmt.Errorf("worker %s is out of reach: no enabled plugin keeps the workers; see `chela plugins list`", q.Worker)
	}
	door, err := pluginv1.NewExecutorServiceClient(keeper).OpenWorker(ctx, &pluginv1.OpenWorkerRequest{Worker: q.Worker, Service: q.Service})
	if err != nil {
		return none, errors.New(status.Convert(err).Message())
	}
	return executor.Door{Socket: door.GetSocket(), Ticket: door.GetTicket(), Password: door.GetPassword()}, nil
}

// provision is a request on its way to a provider. The settings come from the config, never from the caller.
type provision struct {
	hostcall.MachineRequest
	client  pluginv1.WorkerProviderServiceClient
	profile *pluginv1.WorkerProfile
}

func handleForProvider[Result any](m *Methods, name hostcall.Method[hostcall.MachineRequest, Result], call func(context.Context, provision) (Result, error)) {
	handleForKeeper(m, name, func(ctx context.Context, c caller, r hostcall.MachineRequest) (none Result, _ error) {
		profile := c.snap.CloudWorkers.Profiles[r.Profile]
		p := m.provider(profile.Provider)
		if p == nil {
			return none, fmt.Errorf("no enabled plugin is the worker provider %q; see `chela plugins list`", profile.Provider)
		}
		message := &pluginv1.WorkerProfile{Id: r.Profile, Provider: profile.Provider, SettingsJson: profile.Settings}
		result, err := call(ctx, provision{r, pluginv1.NewWorkerProviderServiceClient(p), message})
		return result, explain(p, err)
	})
}

func createMachine(ctx context.Context, p provision) (worker.Machine, error) {
	request := &pluginv1.CreateWorkerRequest{Profile: p.profile, Id: p.ID, PublicKey: p.PublicKey}
	for _, other := range p.InUse {
		request.InUse = append(request.InUse, machineMessage(&other))
	}
	reply, err := p.client.CreateWorker(ctx, request)
	m := reply.GetMachine()
	return worker.Machine{Host: m.GetHost(), Port: int(m.GetPort()), User: m.GetUser(), HostKey: m.GetHostKey(), Handle: m.GetHandle(), Running: m.GetRunning()}, err
}

func destroyMachine(ctx context.Context, p provision) (hostcall.None, error) {
	_, err := p.client.DestroyWorker(ctx, &pluginv1.DestroyWorkerRequest{Profile: p.profile, Id: p.ID, Machine: machineMessage(p.Machine)})
	return hostcall.None{}, err
}

func listMachines(ctx context.Context, p provision) (hostcall.Machines, error) {
	reply, err := p.client.ListWorkers(ctx, &pluginv1.ListWorkersRequest{Profile: p.profile})
	return hostcall.Machines{IDs: reply.GetIds()}, err
}

func machineMessage(m *worker.Machine) *pluginv1.Machine {
	if m == nil {
		return nil
	}
	return &pluginv1.Machine{Host: m.Host, Port: int32(m.Port), User: m.User, HostKey: m.HostKey, Handle: m.Handle, Running: m.Running}
}
