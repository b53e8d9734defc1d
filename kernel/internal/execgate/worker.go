package execgate

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/execplan"
	"github.com/chela/chela/kernel/internal/identity"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

// These bound the reading of one command's scripts and programs from a worker.
const (
	maxWorkerFile  = 24 << 20
	workerPatience = time.Minute
)

// fetcher reads a file on a worker.
type fetcher func(worker, path string) ([]byte, error)

func withoutGateway(_, _ string) ([]byte, error) {
	return nil, errors.New("it is on a cloud worker, which only a running gateway reads from")
}

// fetcher returns one for a single decision, in which a path always has the same content.
func (g *Gate) fetcher(ctx context.Context) fetcher {
	deadline, room := time.Now().Add(workerPatience), int64(maxWorkerFile)
	seen := map[string]func() ([]byte, error){}
	return func(worker, path string) ([]byte, error) {
		if seen[path] == nil {
			seen[path] = sync.OnceValues(func() ([]byte, error) {
				executor, err := g.executors(manifest.WorkerExecutor)
				if err != nil {
					return nil, err
				}
				ctx, cancel := context.WithDeadline(ctx, deadline)
				defer cancel()
				reply, err := executor.ReadWorkerFile(ctx, &pluginv1.ReadWorkerFileRequest{Worker: worker, Path: path, Limit: room})
				if err != nil {
					return nil, errors.New(status.Convert(err).Message())
				}
				room -= int64(len(reply.GetContent()))
				return reply.GetContent(), nil
			})
		}
		return seen[path]()
	}
}

// useWorker judges the worker as a sandbox whose one shared folder is its working folder. Neither
// tools.exec.host nor elevated leads off it.
func (d *decision) useWorker(w identity.Worker) bool {
	if d.args.Host == "gateway" || d.args.Host == "node" || d.args.Elevated != nil && *d.args.Elevated {
		return !d.refused("worker", errors.New("this session is on worker "+w.ID+", and no command can leave it; leave host and elevated out"))
	}
	place := &execplan.Sandbox{
		Sealed: w.Sealed, Mounts: []execplan.Mount{{Target: w.Dir}},
		Fetch: func(path string) ([]byte, error) { return d.fetch(w.ID, path) },
	}
	d.target = target{executor: manifest.WorkerExecutor, place: place, dir: w.Dir, worker: w}
	d.note("worker", Allow, config.Position{}, "it runs "+d.target.String())
	return true
}
