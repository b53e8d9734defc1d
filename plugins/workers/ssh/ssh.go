// Package ssh provides cloud workers on machines that exist already. It only chooses a host from
// the profile, so it creates and removes nothing, and needs no permission.
package ssh

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/chela/chela/plugins/internal/remote"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/worker"
)

// Plugin returns the provider "ssh", which OpenClaw's profiles call "static-ssh".
func Plugin() sdk.Plugin {
	return sdk.Plugin{
		ID: "worker-ssh", Version: "0.1.0", Description: "Provides cloud workers on hosts that a profile lists",
		Provides: []sdk.Capability{worker.New("ssh", provider{}), worker.New("static-ssh", provider{})},
	}
}

// settings name one host, or the defaults for several.
type settings struct {
	worker.Machine
	Hosts []worker.Machine `json:"hosts"`
}

type provider struct{}

// Create picks the first of the hosts that have the fewest workers.
func (provider) Create(_ context.Context, req *worker.CreateRequest) (worker.Machine, error) {
	var s settings
	if err := remote.DecodeSettings(req.Profile.ID, req.Profile.Settings, &s); err != nil {
		return worker.Machine{}, err
	}
	if len(s.Hosts) == 0 {
		s.Hosts = []worker.Machine{s.Machine}
	}
	for i, h := range s.Hosts {
		h = worker.Machine{Host: h.Host, Port: cmp.Or(h.Port, s.Port), User: cmp.Or(h.User, s.User), HostKey: cmp.Or(h.HostKey, s.HostKey), Running: true}
		if h.Host == "" || h.User == "" || h.HostKey == "" {
			return worker.Machine{}, errors.New("each host in the profile's settings needs host, user and hostKey, which is the line in its /etc/ssh/ssh_host_ed25519_key.pub")
		}
		s.Hosts[i] = h
	}
	load := func(h worker.Machine) (n int) {
		for _, other := range req.InUse {
			if other.Host == h.Host && other.Port == h.Port {
				n++
			}
		}
		return n
	}
	return slices.MinFunc(s.Hosts, func(a, b worker.Machine) int { return load(a) - load(b) }), nil
}

func (provider) Destroy(context.Context, *worker.DestroyRequest) error { return nil }
