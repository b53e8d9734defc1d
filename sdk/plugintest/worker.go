package plugintest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/worker"
)

// workerKey is the public key that providers are given. Nobody has its private key.
const workerKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGNoZWxhIHBsdWdpbnRlc3Qgd29ya2VyIGtleSAwMDAx plugintest"

// WorkerProfile is a profile named "test", whose methods call its provider as the gateway would.
type WorkerProfile struct {
	client  pluginv1.WorkerProviderServiceClient
	profile *pluginv1.WorkerProfile
}

// WorkerProfile returns a profile for one of the plugin's worker providers.
func (h *Host) WorkerProfile(provider string, settings any) (*WorkerProfile, error) {
	data, err := encodeObject(settings)
	return &WorkerProfile{pluginv1.NewWorkerProviderServiceClient(h.conn), &pluginv1.WorkerProfile{Id: "test", Provider: provider, SettingsJson: data}}, err
}

// Create asks for a worker's machine.
func (p *WorkerProfile) Create(ctx context.Context, id string) (worker.Machine, error) {
	resp, err := p.client.CreateWorker(ctx, &pluginv1.CreateWorkerRequest{Profile: p.profile, Id: id, PublicKey: workerKey})
	m := resp.GetMachine()
	return worker.Machine{
		Host: m.GetHost(), Port: int(m.GetPort()), User: m.GetUser(), HostKey: m.GetHostKey(), Handle: m.GetHandle(), Running: m.GetRunning(),
	}, callError(err)
}

// Destroy removes a worker's machine by its id alone, as after a crash.
func (p *WorkerProfile) Destroy(ctx context.Context, id string) error {
	_, err := p.client.DestroyWorker(ctx, &pluginv1.DestroyWorkerRequest{Profile: p.profile, Id: id})
	return callError(err)
}

// List returns the ids of the workers whose machines exist, if the provider can tell.
func (p *WorkerProfile) List(ctx context.Context) ([]string, error) {
	resp, err := p.client.ListWorkers(ctx, &pluginv1.ListWorkersRequest{Profile: p.profile})
	return resp.GetIds(), callError(err)
}

// TestWorkerProvider checks one of the plugin's worker providers. It creates and destroys one
// machine, and does not connect to it.
func TestWorkerProvider(t *testing.T, h *Host, provider string, settings any) {
	t.Helper()
	p, err := h.WorkerProfile(provider, settings)
	if err != nil {
		t.Fatal(err)
	}
	h.runSuite(t, []check{
		{"destroys what was never created", func(ctx context.Context, _ *testing.T) error { return p.Destroy(ctx, "chela-notmade2") }},
		{"destroys by id alone, twice", func(ctx context.Context, _ *testing.T) error {
			const id = "chela-testsuit"
			m, err := p.Create(ctx, id)
			if err == nil && (m.Host == "" || m.User == "" || m.HostKey == "") {
				err = fmt.Errorf("a machine needs a host, a user and a host key, and Create gave %+v", m)
			}
			err = errors.Join(err, p.Destroy(ctx, id), p.Destroy(ctx, id))
			ids, listErr := p.List(ctx)
			if slices.Contains(ids, id) {
				listErr = errors.New("it still lists the worker that it destroyed")
			}
			return errors.Join(err, listErr)
		}},
	})
}
