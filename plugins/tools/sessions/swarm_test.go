package sessions

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/plugintest"
	"github.com/chela/chela/sdk/tool"
)

func TestAGroupIsForgottenOnlyWhenAllOfItIsOld(t *testing.T) {
	old := time.Now().Add(-retention - time.Minute)
	stored := []collector{
		{ID: "expired", Group: "a", Ended: old},
		{ID: "beside-recent", Group: "b", Ended: old},
		{ID: "recent", Group: "b", Ended: time.Now()},
		{ID: "beside-live", Group: "c", Ended: old},
		{ID: "live", Group: "c", Work: &errand{}},
	}
	s := newSwarm(&workload{})
	var files []string
	plugintest.Start(t, sdk.Plugin{
		ID: "sessions", Version: "1", Provides: []sdk.Capability{tool.New("agents_wait", "Waits.", s.wait, tool.Schema(waitSchema))},
		Init: func(ctx context.Context) error {
			for _, c := range stored {
				if err := statefile.Save(collectorPath(ctx, c.ID), c); err != nil {
					return err
				}
			}
			if err := os.WriteFile(collectorPath(ctx, "damaged"), []byte("{"), 0o600); err != nil {
				return err
			}
			if err := s.load(ctx); err != nil {
				return err
			}
			entries, err := os.ReadDir(swarmDir(ctx))
			for _, entry := range entries {
				files = append(files, entry.Name())
			}
			return err
		},
	})
	if want := []string{"beside-live.json", "beside-recent.json", "damaged.json", "live.json", "recent.json"}; !slices.Equal(files, want) {
		t.Errorf("the files are %v, want %v", files, want)
	}
	if len(s.collectors) != 4 || s.live != 1 {
		t.Errorf("%d collectors are held and %d live, want 4 and 1", len(s.collectors), s.live)
	}
}
