package desktop

import (
	"context"
	"net"

	"github.com/chela/chela/plugins/internal/remote"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/method"
)

const listWorkers = "environments.list"

// worker is a cloud worker, by its id. Its desktop travels inside its ssh connection.
type worker string

func (w worker) dial(ctx context.Context, as sdk.Authority) (net.Conn, string, error) {
	return remote.Open(ctx, as, string(w), "desktop")
}

// choice is a desktop that the page offers.
type choice struct {
	Source sourceName `json:"source"`
	Label  string     `json:"label"`
}

// sources lists the desktops that may be observed now.
func (d *desktops) sources(ctx context.Context, call *method.Call, _ struct{}) (map[string][]choice, error) {
	choices := []choice{}
	if d.settings.Host.Enabled {
		choices = append(choices, choice{sourceName{Kind: "host"}, "This host"})
	}
	var listed struct {
		Environments []struct {
			ID, Status string
			Worker     struct {
				ProfileID string
				Desktop   bool
			}
		}
	}
	if d.settings.Workers {
		// The host's desktop does not depend on the workers' plugin.
		if err := sdk.HostFrom(ctx).Call(ctx, call.Authority, listWorkers, struct{}{}, &listed); err != nil && len(choices) == 0 {
			return nil, err
		}
	}
	for _, e := range listed.Environments {
		if e.Status == "available" && e.Worker.Desktop {
			choices = append(choices, choice{sourceName{"environment", e.ID}, e.ID + " (" + e.Worker.ProfileID + ")"})
		}
	}
	return map[string][]choice{"sources": choices}, nil
}
