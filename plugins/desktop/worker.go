package desktop

import (
	"context"
	"net"
	"slices"

	"github.com/chela/chela/plugins/internal/remote"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/method"
)

const (
	listLabs    = "labs.list"
	listWorkers = "environments.list"
)

var errWorkerGone = method.Closed{Code: codeEnded, Reason: "the worker or its desktop has ended, its connection was lost, or workers' desktops were turned off"}

// worker is a cloud worker, by its id. Its desktop travels inside its ssh connection. The gateway
// refuses it while cloudWorkers.desktop is off, and the plugin that keeps the workers then ends it.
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
	workers, err := workerChoices(ctx, call.Authority)
	// The host's desktop does not depend on the workers' plugin.
	if err != nil && len(choices) == 0 {
		return nil, err
	}
	return map[string][]choice{"sources": append(choices, workers...)}, nil
}

// workerChoices asks for the flag first, so that the workers' plugin is not started while it is off.
func workerChoices(ctx context.Context, as sdk.Authority) (choices []choice, _ error) {
	type lab struct {
		Key     string
		Enabled bool
	}
	var flags struct{ Labs []lab }
	gateway := sdk.HostFrom(ctx)
	if err := gateway.Call(ctx, as, listLabs, struct{}{}, &flags); err != nil || !slices.Contains(flags.Labs, lab{"cloudWorkers.desktop", true}) {
		return nil, err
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
	err := gateway.Call(ctx, as, listWorkers, struct{}{}, &listed)
	for _, e := range listed.Environments {
		if e.Status == "available" && e.Worker.Desktop {
			choices = append(choices, choice{sourceName{"environment", e.ID}, e.ID + " (" + e.Worker.ProfileID + ")"})
		}
	}
	return choices, err
}
