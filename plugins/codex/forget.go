package codex

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/chela/chela/sdk"
)

const (
	// keepUnused bounds the threads of sessions that never end, such as those of subagents and jobs.
	keepUnused = 7 * 24 * time.Hour
	// maxSwept is how many threads one turn waits to delete. It adds only one.
	maxSwept = 4
)

// forget deletes the thread of a session that has ended.
func (s *threadStore) forget(ctx context.Context, server *serverSettings, ended sdk.Run) error {
	key := s.path(ended)
	release, err := s.hold(ctx, key)
	if err != nil {
		return err
	}
	defer release()
	if loadBinding(key).Thread == "" {
		return nil
	}
	codex, err := dial(ctx, server, ended.AgentID, processLockdown(false))
	if err != nil {
		return err
	}
	defer codex.close()
	codex.listen(ctx, deaf{})
	if err := codex.greet(ctx); err != nil {
		return err
	}
	return codex.unbind(ctx, key)
}

// sweep deletes some of an agent's threads that have long been unused.
func (s *threadStore) sweep(ctx context.Context, codex *link, agentID string) {
	dir := filepath.Join(s.dir, agentID)
	entries, _ := os.ReadDir(dir) // There is none before the first thread.
	swept := 0
	for _, entry := range entries {
		key := filepath.Join(dir, entry.Name())
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < keepUnused {
			continue
		}
		release, _ := s.take(key)
		if release == nil {
			continue
		}
		err := codex.unbind(ctx, key)
		release()
		if err != nil {
			sdk.HostFrom(ctx).Log().Warn("cannot delete an unused thread", "error", err)
		}
		if swept++; err != nil || swept == maxSwept {
			return
		}
	}
}

func (l *link) unbind(ctx context.Context, key string) error {
	if err := l.deleteThread(ctx, loadBinding(key).Thread); err != nil {
		return err
	}
	return os.Remove(key)
}

// deleteThread takes a refusal to mean that the thread is already gone, or is another server's.
func (l *link) deleteThread(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	if err := l.request(ctx, "thread/delete", object{"threadId": id}, nil); !isRefusal(err) {
		return err
	}
	return nil
}

// deaf handles a connection that has no turn.
type deaf struct{}

func (deaf) notified(string, json.RawMessage) {}

func (deaf) requested(_ context.Context, method string, _ json.RawMessage) (any, error) {
	return nil, noMethod(method)
}
