package experiment

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/chela/chela/sdk/plainjson"
	"github.com/chela/chela/tools/internal/atomicfile"
)

const recordFile = "run.json"

// Run is one folder in an experiment's runs/. Its id is a UTC timestamp, so ids sort by age.
type Run struct {
	ID, Dir string
}

// State is where a run, or one of its agents, stands.
type State string

// The states. Only an agent dies, and only a run fails.
const (
	Starting State = "starting"
	Running  State = "running"
	Stopped  State = "stopped"
	Failed   State = "failed"
	Died     State = "died"
)

// Record is run.json, which the run's supervisor keeps current.
type Record struct {
	Experiment string `json:"experiment"`
	Run        string `json:"run"`
	// Definition is experiment.json as it was when the run began.
	Definition Definition `json:"definition"`
	State      State      `json:"state"`
	// Reason is one word for why the run ended, and Error says more if it failed.
	Reason Reason `json:"reason,omitempty"`
	Error  string `json:"error,omitempty"`
	// Series is set on the runs of one --repeat.
	Series *Series `json:"series,omitempty"`

	// PID is the supervisor's.
	PID int `json:"pid"`
	Settings
	// Confinement says what the agents' commands could reach.
	Confinement string `json:"confinement"`
	// Warnings are what the agents' files say in vain.
	Warnings []string `json:"warnings,omitempty"`

	Homeserver string `json:"homeserver"`
	Room       string `json:"room"`
	RoomID     string `json:"roomId,omitempty"`
	// Observer is a Matrix id, as a message's sender is.
	Observer string  `json:"observer"`
	Agents   []Agent `json:"agents"`

	StartedAt time.Time `json:"startedAt"`
	SeededAt  time.Time `json:"seededAt,omitzero"`
	StopsAt   time.Time `json:"stopsAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`

	// Messages counts what the agents have said in the room, and Cost is their spend in US dollars.
	Messages int     `json:"messages"`
	Cost     float64 `json:"cost"`
}

// Active reports whether the run has yet to end.
func (r Record) Active() bool { return r.State == Starting || r.State == Running }

// Settings say where a run's gateways run, and when it stops.
type Settings struct {
	Runtime     string  `json:"runtime,omitempty" jsonschema:"process (the default) or compose"`
	Timeout     string  `json:"timeout,omitempty" jsonschema:"How long after the seed to stop, such as 10m; 5m by default"`
	Idle        string  `json:"idle,omitempty" jsonschema:"Stop when nobody has spoken or worked for this long"`
	MaxMessages int     `json:"maxMessages,omitempty" jsonschema:"Stop when the agents have sent this many messages"`
	MaxCost     float64 `json:"maxCost,omitempty" jsonschema:"Stop when the agents have spent this many US dollars"`
}

// Reason is why a run ended.
type Reason string

// The reasons.
const (
	TimedOut       Reason = "timeout"
	Requested      Reason = "requested"
	Idle           Reason = "idle"
	MessageCap     Reason = "max-messages"
	CostCap        Reason = "max-cost"
	AgentsDied     Reason = "agents-died"
	SupervisorDied Reason = "supervisor-died"
	Errored        Reason = "error"
)

// Series places a run among its repeats.
type Series struct {
	// ID is that of the first run, and Index counts from 1.
	ID    string `json:"id"`
	Index int    `json:"index"`
	Of    int    `json:"of"`
}

// Agent is one gateway of a run.
type Agent struct {
	Name string `json:"name"`
	// UserID is @name:server. Runs that have an agent of one name share the account, each in its own room.
	UserID string  `json:"userId"`
	State  State   `json:"state"`
	PID    int     `json:"pid,omitempty"`
	Port   int     `json:"port"`
	Cost   float64 `json:"cost"`
	Error  string  `json:"error,omitempty"`
}

// Runs returns the runs that have a record, oldest first.
func (e Experiment) Runs() ([]Run, error) {
	ids, err := folders(e.RunsDir())
	var runs []Run
	for _, id := range ids {
		run := Run{ID: id, Dir: filepath.Join(e.RunsDir(), id)}
		if _, err := os.Stat(filepath.Join(run.Dir, recordFile)); err == nil {
			runs = append(runs, run)
		}
	}
	return runs, err
}

// RunsDir holds the runs.
func (e Experiment) RunsDir() string { return filepath.Join(e.Dir, "runs") }

// Run finds a run by id, or the latest if the id is empty.
func (e Experiment) Run(id string) (Run, error) {
	runs, err := e.Runs()
	switch i := slices.IndexFunc(runs, func(r Run) bool { return r.ID == id }); {
	case err != nil:
		return Run{}, err
	case len(runs) == 0:
		return Run{}, NotFound.Errorf("%s has not run yet; start it with `chela experiment run %s`", e.Name, e.Name)
	case id == "":
		return runs[len(runs)-1], nil
	case i < 0:
		return Run{}, NotFound.Errorf("%s has no run %.80q; its latest is %s", e.Name, id, runs[len(runs)-1].ID)
	default:
		return runs[i], nil
	}
}

// SeriesOf returns the runs of the --repeat to which a run belongs, or that run alone.
func (e Experiment) SeriesOf(run Run) ([]Run, error) {
	record, err := run.Record()
	if err != nil || record.Series == nil {
		return []Run{run}, err
	}
	runs, err := e.Runs()
	return slices.DeleteFunc(runs, func(other Run) bool {
		r, err := other.Record()
		return err != nil || r.Series == nil || r.Series.ID != record.Series.ID
	}), err
}

// LogsDir holds an agent's conversations, one <session-id>.jsonl each.
func (r Run) LogsDir(agent string) string { return filepath.Join(r.Dir, "logs", agent) }

// StateDir is the CHELA_STATE_DIR of an agent's gateway.
func (r Run) StateDir(agent string) string { return filepath.Join(r.Dir, "agents", agent) }

// Record reads run.json.
func (r Run) Record() (Record, error) {
	var record Record
	path := filepath.Join(r.Dir, recordFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return record, err
	}
	if err := json.Unmarshal(text, &record); err != nil {
		return record, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return record, nil
}

// Save replaces run.json.
func (r Run) Save(record Record) error { return WriteJSON(filepath.Join(r.Dir, recordFile), record) }

// WriteJSON replaces a file in one step, with one that only its owner can read.
func WriteJSON(path string, value any) error {
	return atomicfile.Replace(path, func(w io.Writer) error {
		encoder := plainjson.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}
