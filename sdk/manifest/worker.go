package manifest

// WorkerExecutor names the executor on which attached sessions run. The plugin that provides it
// keeps the gateway's cloud workers.
const WorkerExecutor = "worker"

// WorkerProvider makes the machines of the profiles in cloudWorkers.profiles that name it.
type WorkerProvider struct {
	ID string `json:"id"`
}
