package executor

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/manifest"
)

// Workers is the gateway's way to its cloud workers. To add a kind of machine, use package worker instead.
type Workers interface {
	// Run is a [RunFunc] whose plans always have a Worker.
	Run(context.Context, *Plan, Console) (exitCode int, err error)
	// ReadFile returns an ordinary file for the gate to bind an approval to.
	ReadFile(context.Context, *ReadFileRequest) ([]byte, error)
	// Open connects to a service, for a plugin that the gateway has found entitled.
	Open(context.Context, *OpenRequest) (Door, error)
}

// ReadFileRequest names a file on a worker.
type ReadFileRequest struct {
	Worker, Path string
	// Limit is in bytes. A longer file is an error.
	Limit int64
}

// OpenRequest names a stream from a worker.
type OpenRequest struct {
	Worker string `json:"worker"`
	// Service is "sftp" or "desktop". Refuse one that you do not know.
	Service string `json:"service"`
}

// Door leads to one stream. Connect to the Unix socket and send the ticket, and what follows in
// both directions is the service's.
type Door struct {
	Socket string `json:"socket"`
	Ticket string `json:"ticket"`
	// Password is for a service that asks for one.
	Password string `json:"password,omitempty"`
}

// NewWorkers provides the executor on which attached sessions run. One plugin at a time can.
func NewWorkers(workers Workers) sdk.Capability {
	return provide(manifest.Executor{Name: manifest.WorkerExecutor}, backend{run: workers.Run, workers: workers})
}

func (s *service) workers() (Workers, error) {
	if workers := s.executors[manifest.WorkerExecutor].workers; workers != nil {
		return workers, nil
	}
	return nil, status.Error(codes.NotFound, "this plugin keeps no workers")
}

func (s *service) ReadWorkerFile(ctx context.Context, req *pluginv1.ReadWorkerFileRequest) (*pluginv1.ReadWorkerFileResponse, error) {
	workers, err := s.workers()
	if err != nil {
		return nil, err
	}
	content, err := workers.ReadFile(ctx, &ReadFileRequest{Worker: req.GetWorker(), Path: req.GetPath(), Limit: req.GetLimit()})
	return &pluginv1.ReadWorkerFileResponse{Content: content}, err
}

func (s *service) OpenWorker(ctx context.Context, req *pluginv1.OpenWorkerRequest) (*pluginv1.OpenWorkerResponse, error) {
	workers, err := s.workers()
	if err != nil {
		return nil, err
	}
	door, err := workers.Open(ctx, &OpenRequest{Worker: req.GetWorker(), Service: req.GetService()})
	return &pluginv1.OpenWorkerResponse{Socket: door.Socket, Ticket: door.Ticket, Password: door.Password}, err
}
