// Package local is what the fleet plugin shares with the commands on its own host: the settings
// that joining writes, and the status that the plugin gives.
package local

import (
	"fmt"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
)

// Settings is plugins.entries.fleet.config.
type Settings struct {
	Servers []string `json:"servers" jsonschema:"The URLs of the fleet's server, tried in turn"`
	Trust   string   `json:"trust" jsonschema:"The server's public keys, from the join token"`
	Secret  string   `json:"secret" jsonschema:"What the server knows this gateway by"`
}

// Client returns a client of the fleet's server, and the keys that it trusts.
func (s Settings) Client() (*wire.Client, wire.Trust, error) {
	trust, err := wire.ParseTrust(s.Trust)
	if err != nil {
		return nil, trust, fmt.Errorf("trust: %w", err)
	}
	client, err := wire.NewClient(s.Servers, trust, s.Secret)
	return client, trust, err
}

// StatusMethod is the method of the operator API that gives a [Status].
const StatusMethod = "fleet.status"

// Status is how a gateway stands with its fleet.
type Status struct {
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Server is the URL in use, and Connected whether the last call for policy was answered.
	Server    string `json:"server"`
	Connected bool   `json:"connected"`
	// Blocking says why every tool call is refused, if it is.
	Blocking string `json:"blocking,omitempty"`

	PolicyVersion int64 `json:"policyVersion"`
	Rules         int   `json:"rules"`
	// ConfirmedAt is when the server last vouched for that version, and ClosesAt when the gateway
	// will fail closed unless it does again.
	ConfirmedAt time.Time `json:"confirmedAt,omitzero"`
	ClosesAt    time.Time `json:"closesAt,omitzero"`

	// Sent is the last entry of the ledger that the server holds, and Head the last that was read here.
	Sent int64 `json:"sent"`
	Head int64 `json:"head"`
	// Problems has the last error of each task that is failing: "policy", "ledger", "grants", "report" or "cache".
	Problems map[string]string `json:"problems,omitempty"`
}
