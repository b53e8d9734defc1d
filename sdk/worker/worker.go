// Package worker adds a provider of cloud workers, which a profile in cloudWorkers.profiles can name.
//
// A provider only makes and removes machines. The gateway records each worker, reaches it by ssh,
// runs commands on it, tears it down when it is idle, and finds the ones that a crash left behind.
package worker

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/internal/core"
	"github.com/chela/chela/sdk/internal/wire"
	"github.com/chela/chela/sdk/manifest"
)

// Provider makes and removes machines. The operator is shown an error's text.
type Provider interface {
	// Create returns once the machine's address is known. Its ssh server may still be starting.
	// Name or tag the machine with the request's ID as it is made: after a failure or a crash,
	// Destroy is called with nothing else.
	Create(context.Context, *CreateRequest) (Machine, error)
	// Destroy returns once the machine is gone, and succeeds if there never was one.
	Destroy(context.Context, *DestroyRequest) error
}

// Lister is a [Provider] that can tell which of a profile's machines exist, so that those of
// which the gateway has no record are found too.
type Lister interface {
	// List returns their workers' ids.
	List(context.Context, *ListRequest) ([]string, error)
}

// Profile is an entry of cloudWorkers.profiles.
type Profile struct {
	ID string
	// Settings is a JSON object with its secrets resolved. It also holds keys that are for the
	// gateway, such as desktop, so ignore those that you do not know.
	Settings json.RawMessage
}

// Machine says how to reach a worker by ssh.
type Machine struct {
	Host string `json:"host"`
	// Port is 22 if it is zero.
	Port int    `json:"port,omitempty"`
	User string `json:"user"`
	// HostKey is "algorithm base64". A server with any other key is refused.
	HostKey string `json:"hostKey"`
	// Handle is the provider's own name for the machine, which it gets back unchanged.
	Handle string `json:"handle,omitempty"`
	// Running says that it is up already, so that a failure to connect is final.
	Running bool `json:"running,omitempty"`
}

// CreateRequest asks for a machine.
type CreateRequest struct {
	Profile Profile
	// ID is the worker's: lower-case letters, digits and hyphens, fit for a host name.
	ID string
	// PublicKey is a line for authorized_keys. The gateway signs in with this key, which was made
	// for this worker, or with one that the profile names.
	PublicKey string
	// InUse lists the machines of the profile's other workers.
	InUse []Machine
}

// DestroyRequest names a machine to remove.
type DestroyRequest struct {
	Profile Profile
	ID      string
	// Machine is zero if Create's answer was never recorded.
	Machine Machine
}

// ListRequest asks which machines exist.
type ListRequest struct {
	Profile Profile
}

// New provides the workers of the profiles whose provider is id.
func New(id string, provider Provider) sdk.Capability {
	return core.Provide(func(b *core.Builder) error {
		s := core.Service[service](b, &pluginv1.WorkerProviderService_ServiceDesc)
		if s.providers == nil {
			s.providers = map[string]Provider{}
		}
		s.providers[id] = provider
		b.Manifest.WorkerProviders = append(b.Manifest.WorkerProviders, manifest.WorkerProvider{ID: id})
		return nil
	})
}

type service struct {
	pluginv1.UnimplementedWorkerProviderServiceServer
	providers map[string]Provider
}

func (s *service) find(p *pluginv1.WorkerProfile) (Provider, Profile, error) {
	provider := s.providers[p.GetProvider()]
	if provider == nil {
		return nil, Profile{}, status.Errorf(codes.NotFound, "no worker provider named %q", p.GetProvider())
	}
	return provider, Profile{ID: p.GetId(), Settings: p.GetSettingsJson()}, nil
}

func (s *service) CreateWorker(ctx context.Context, req *pluginv1.CreateWorkerRequest) (*pluginv1.CreateWorkerResponse, error) {
	provider, profile, err := s.find(req.GetProfile())
	if err != nil {
		return nil, err
	}
	m, err := provider.Create(ctx, &CreateRequest{Profile: profile, ID: req.GetId(), PublicKey: req.GetPublicKey(), InUse: wire.Map(req.GetInUse(), decodeMachine)})
	return &pluginv1.CreateWorkerResponse{Machine: &pluginv1.Machine{
		Host: wire.Text(m.Host), Port: int32(m.Port), User: wire.Text(m.User), HostKey: wire.Text(m.HostKey), Handle: wire.Text(m.Handle), Running: m.Running,
	}}, err
}

func (s *service) DestroyWorker(ctx context.Context, req *pluginv1.DestroyWorkerRequest) (*pluginv1.DestroyWorkerResponse, error) {
	provider, profile, err := s.find(req.GetProfile())
	if err != nil {
		return nil, err
	}
	return &pluginv1.DestroyWorkerResponse{}, provider.Destroy(ctx, &DestroyRequest{Profile: profile, ID: req.GetId(), Machine: decodeMachine(req.GetMachine())})
}

func (s *service) ListWorkers(ctx context.Context, req *pluginv1.ListWorkersRequest) (*pluginv1.ListWorkersResponse, error) {
	provider, profile, err := s.find(req.GetProfile())
	var ids []string
	if lister, ok := provider.(Lister); ok {
		ids, err = lister.List(ctx, &ListRequest{Profile: profile})
	}
	return &pluginv1.ListWorkersResponse{Ids: wire.Map(ids, wire.Text)}, err
}

func decodeMachine(m *pluginv1.Machine) Machine {
	return Machine{Host: m.GetHost(), Port: int(m.GetPort()), User: m.GetUser(), HostKey: m.GetHostKey(), Handle: m.GetHandle(), Running: m.GetRunning()}
}
