package hostcall

import (
	"encoding/json"

	"github.com/chela/chela/sdk/executor"
	"github.com/chela/chela/sdk/worker"
)

// OpenWorker returns the way to one stream from a cloud worker. The service "sftp" takes the
// authority of a call that is under way on that worker. The service "desktop" takes an operator's,
// and cloudWorkers.desktop.
const OpenWorker Method[executor.OpenRequest, executor.Door] = "workers.open"

// These are only for the plugin that keeps the workers, by providing executor.NewWorkers.
const (
	// ReadWorkers returns the profiles and the attachments in force.
	ReadWorkers Method[None, Workers] = "workers.read"
	// AttachWorker moves a session that is between turns, and returns the attachment with its full
	// key. It takes an operator's authority, and lasts through restarts.
	AttachWorker Method[Attachment, Attachment] = "workers.attach"
	// CreateMachine, DestroyMachine and ListMachines call the provider that a profile names.
	CreateMachine  Method[MachineRequest, worker.Machine] = "workers.machine.create"
	DestroyMachine Method[MachineRequest, None]           = "workers.machine.destroy"
	ListMachines   Method[MachineRequest, Machines]       = "workers.machine.list"
	// RedactOutput masks the secrets in what a worker printed, before it is stored or shown.
	RedactOutput Method[Output, Output] = "workers.redact"
)

// Output is text that came from a worker.
type Output struct {
	Text string `json:"text"`
}

// Machines is what a provider lists.
type Machines struct {
	IDs []string `json:"ids"`
}

// Workers is what the gateway knows of cloud workers.
type Workers struct {
	Profiles map[string]WorkerProfile `json:"profiles"`
	// Attached gives the worker's id for each attached session's key.
	Attached map[string]string `json:"attached"`
	// Desktop is cloudWorkers.desktop. While it is off, no desktop's stream may stay open.
	Desktop bool `json:"desktop,omitempty"`
}

// WorkerProfile is an entry of cloudWorkers.profiles, with its secrets resolved.
type WorkerProfile struct {
	Provider string `json:"provider"`
	// Available means that an enabled plugin is that provider.
	Available  bool `json:"available"`
	MaxWorkers int  `json:"maxWorkers"`
	// SuspendAfterMs is zero if workers are kept however long they are idle.
	SuspendAfterMs int64           `json:"suspendAfterMs,omitempty"`
	Settings       json.RawMessage `json:"settings"`
}

// Attachment puts a session on a worker, or with an empty Worker takes it off.
type Attachment struct {
	AgentID    string `json:"agentId,omitempty"`
	SessionKey string `json:"sessionKey"`
	Worker     string `json:"worker,omitempty"`
	// Dir is the real path of the worker's working folder.
	Dir string `json:"dir,omitempty"`
	// Sealed says that the login cannot change the worker's system folders.
	Sealed bool `json:"sealed,omitempty"`
}

// MachineRequest has the fields of the requests in package worker.
type MachineRequest struct {
	Profile   string           `json:"profile"`
	ID        string           `json:"id,omitempty"`
	PublicKey string           `json:"publicKey,omitempty"`
	InUse     []worker.Machine `json:"inUse,omitempty"`
	Machine   *worker.Machine  `json:"machine,omitempty"`
}
