package sessions

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/plugintest"
	"github.com/chela/chela/sdk/tool"
)

func TestLimitsOverAllSessions(t *testing.T) {
	full := &errands{open: make([]errand, 256)}
	spawn := func(ctx context.Context, call *tool.Call, _ struct{}) (string, error) {
		call.Run.Conversation.ID = "a chat"
		return full.spawn(ctx, call, spawnArgs{Task: "one more"})
	}
	host := plugintest.Start(t, sdk.Plugin{
		ID: "sessions", Version: "1", Permissions: sdk.Permissions{Methods: []string{string(hostcall.Keep)}},
		Provides: []sdk.Capability{tool.New("spawn", "Spawns.", spawn)},
	})
	if result, err := host.CallTool(t.Context(), "spawn", `{}`); !strings.Contains(result.Text, "256 subagents are at work") {
		t.Errorf("got %+v, %v", result, err)
	}

	for _, c := range []struct {
		live, held int
		room       bool
	}{{1999, 19_999, true}, {2000, 2000, false}, {0, 20_000, false}} {
		s := newSwarm(&workload{})
		for i := range c.held {
			s.collectors[fmt.Sprint(i)] = collector{Group: "another"}
		}
		s.live = c.live
		if err := s.roomLocked("new", hostcall.Swarm{MaxChildrenPerGroup: 1, MaxTotalPerGroup: 1}); (err == nil) != c.room {
			t.Errorf("with %d at work and %d held: %v", c.live, c.held, err)
		}
	}
}
