package conversation

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/chela/chela/sdk/client"
	"github.com/chela/chela/tools/chela-experiment/internal/chelatest"
	"github.com/chela/chela/tools/fake/openai"
)

func TestMain(m *testing.M) { chelatest.Main(m) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for poll, timeout := time.Tick(10*time.Millisecond), time.After(2*time.Minute); !holds(); {
		select {
		case <-poll:
		case <-timeout:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// recorded is a real gateway and its recorder.
type recorded struct {
	*Recorder
	t      *testing.T
	client *client.Client
	// end signals the gateway, waits for it, and then stops the recorder.
	end func(syscall.Signal)
}

func record(t *testing.T, model *openai.Server) *recorded {
	chela, state := chelatest.Configure(t, model.URL)
	dial := func(ctx context.Context) (*client.Client, error) {
		var address struct{ URL string }
		text, _ := os.ReadFile(filepath.Join(state, "gateway.json"))
		if err := json.Unmarshal(text, &address); err != nil {
			return nil, err
		}
		return client.Dial(ctx, address.URL, client.Options{Secret: chelatest.Token})
	}
	gateway := exec.Command(chela, "gateway")
	gateway.Stderr = t.Output()
	if err := gateway.Start(); err != nil {
		t.Fatal(err)
	}
	r := &recorded{t: t, Recorder: NewRecorder(Source{Agent: "ada", StateDir: state, Workspace: "/desk", LogDir: filepath.Join(t.TempDir(), "ada"), Dial: dial})}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	var once sync.Once
	r.end = func(signal syscall.Signal) {
		once.Do(func() {
			_ = gateway.Process.Signal(signal)
			_ = gateway.Wait()
			cancel()
			if err := <-done; err != nil {
				t.Error(err)
			}
		})
	}
	t.Cleanup(func() { r.end(syscall.SIGTERM) })
	eventually(t, "the gateway listens", func() bool { r.client, _ = dial(t.Context()); return r.client != nil })
	t.Cleanup(func() { r.client.Close() })
	return r
}

func (r *recorded) send(text string) client.Run {
	r.t.Helper()
	run, err := r.client.Send(r.t.Context(), client.Message{Text: text})
	if err != nil {
		r.t.Fatal(err)
	}
	return run
}

// await returns the session's log once it has so many turns.
func (r *recorded) await(turns int) (log Log) {
	r.t.Helper()
	eventually(r.t, "the log has the turn", func() bool {
		logs, err := ReadAgent(r.source.LogDir)
		if err != nil {
			r.t.Fatal(err)
		} else if len(logs) > 0 {
			log = logs[0]
		}
		return len(log.Turns) == turns
	})
	return log
}

func TestTurnsAreLoggedAsTheyFinish(t *testing.T) {
	model := openai.New(t, openai.Sequence(
		openai.Answer{Text: "Let me see.", Reasoning: "A note is wanted.", Calls: []openai.Call{
			{ID: "a", Name: "write", Arguments: `{"path":"note.txt","content":"<b>"}`}, {ID: "b", Name: "read", Arguments: `{"path":`},
		}},
		openai.Say("Saved."),
		openai.Fail(401, "no such key"),
		openai.Answer{Hold: make(chan struct{})},
		openai.Say("Again."),
	))
	r := record(t, model)
	r.send("take a note")
	log := r.await(1)
	if s := log.Session; s.AgentID != "ada" || s.SessionKey != "agent:main:main" || s.SessionID == "" || s.Channel == "" || s.Cwd != "/desk" {
		t.Errorf("the session is %+v", s)
	}
	first := log.Turns[0]
	if first.UserMessage != "take a note" || first.Thinking != "A note is wanted." || first.Response != "Let me see.\n\nSaved." || first.Model != "test/model" ||
		first.StopReason != Answered || first.Usage.Cost == 0 || first.Usage.Cost != float64(first.Usage.Tokens()) || first.Ended.Before(first.Timestamp) {
		t.Errorf("the turn is %#v", first)
	}
	if c := first.ToolCalls; len(c) != 2 || c[0].IsError || c[0].Result == "" || string(c[0].Input) != `{"path":"note.txt","content":"<b>"}` || !c[1].IsError || string(c[1].Input) != `"{\"path\":"` {
		t.Errorf("the calls are %+v", c)
	}

	r.send("fail")
	if turn := r.await(2).Turns[1]; turn.StopReason != Failed || !strings.Contains(turn.Response, "no such key") {
		t.Errorf("the failed turn is %#v", turn)
	}
	eventually(t, "the gateway is idle", func() bool { return !r.Busy() })
	held := r.send("hang")
	eventually(t, "the turn waits for the model", func() bool { return len(model.Requests()) == 4 && r.Busy() })
	if _, err := r.client.Stop(t.Context(), held); err != nil {
		t.Fatal(err)
	}
	if turn := r.await(3).Turns[2]; turn.StopReason != Aborted || turn.Response != "" {
		t.Errorf("the stopped turn is %#v", turn)
	}

	// The gateway rebuilds a transcript's file that has gone, and no turn may be logged again for it.
	if err := os.Remove(filepath.Join(r.source.StateDir, "agents/main/sessions", log.Session.SessionID+".jsonl")); err != nil {
		t.Fatal(err)
	}
	r.send("once more")
	r.await(4)
	r.end(syscall.SIGTERM)

	text, err := os.ReadFile(filepath.Join(r.source.LogDir, log.Session.SessionID+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var sum Stats
	for line := range strings.Lines(string(text)) {
		record, err := Decode([]byte(line))
		if err != nil || len(record.Turns) != 1 || record.Turns[0].Index != sum.Turns {
			t.Fatalf("%v: %s", err, line)
		}
		s := record.Stats
		sum = Stats{sum.TotalEntries + s.TotalEntries, sum.Turns + s.Turns, sum.ToolCallCount + s.ToolCallCount, sum.ThinkingTurnCount + s.ThinkingTurnCount, sum.TotalCost + s.TotalCost}
	}
	if want := (Stats{11, 4, 2, 1, r.Cost()}); sum != want {
		t.Errorf("the lines sum to %+v, want %+v", sum, want)
	}
	wantShape(t, text)
}

// wantShape checks the names in a log's first line, which other programs read.
func wantShape(t *testing.T, text []byte) {
	t.Helper()
	var line map[string]any
	if err := json.NewDecoder(strings.NewReader(string(text))).Decode(&line); err != nil {
		t.Fatal(err)
	}
	turn := line["turns"].([]any)[0].(map[string]any)
	for want, object := range map[string]any{
		"extractedAt schema session stats turns":                                         line,
		"agentId channel cwd sessionId sessionKey":                                       line["session"],
		"thinkingTurnCount toolCallCount totalCost totalEntries turns":                   line["stats"],
		"index model response stopReason thinking timestamp toolCalls usage userMessage": turn,
		"id input isError name result":                                                   turn["toolCalls"].([]any)[0],
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(object.(map[string]any))), " "); got != want {
			t.Errorf("an object has %q, want %q", got, want)
		}
	}
}

func TestAnUnfinishedTurnIsLoggedAfterItsGatewayEnds(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			model := openai.New(t, openai.Sequence(openai.CallTool("ls", `{}`), openai.Answer{Hold: make(chan struct{})}))
			r := record(t, model)
			r.send("look around")
			eventually(t, "the first call is counted", func() bool { return len(model.Requests()) == 2 && r.Cost() > 0 })
			r.await(0)
			r.end(signal)
			turn := r.await(1).Turns[0]
			if turn.StopReason != Aborted || turn.UserMessage != "look around" || len(turn.ToolCalls) != 1 || turn.ToolCalls[0].Result == "" || turn.Usage.Cost != r.Cost() || r.Busy() {
				t.Errorf("the turn is %#v, at a cost of %v", turn, r.Cost())
			}
		})
	}
}

func TestCostIncludesCallsThatNoTurnShows(t *testing.T) {
	r := record(t, openai.New(t, openai.Sequence(openai.Answer{Text: "Half an ans", Cut: true})))
	r.send("hello")
	if turn := r.await(1).Turns[0]; turn.StopReason != Failed || turn.Usage.Cost != 0 {
		t.Errorf("the turn is %#v", turn)
	}
	eventually(t, "the broken answer is counted", func() bool { return r.Cost() > 0 })
}

func TestATurnWaitsForItsLastLineAndForALogThatCanBeWritten(t *testing.T) {
	state, logs := t.TempDir(), filepath.Join(t.TempDir(), "ada")
	transcript := filepath.Join(state, "agents/main/sessions/s.jsonl")
	const whole = `{"role":"user","runId":"r","text":"hi"}` + "\n" + `{"role":"assistant","runId":"r","text":"hello"}` + "\n"
	r := NewRecorder(Source{Agent: "ada", StateDir: state, LogDir: logs})
	write(t, transcript, whole[:len(whole)-9])
	if _, err := r.read(); err != nil || len(r.transcripts["s"].finished) != 0 {
		t.Fatalf("half a line ended the turn: %v", err)
	}
	write(t, transcript, whole)
	write(t, logs, "a file in the folder's place")
	if err := r.flush(); err == nil || !strings.Contains(err.Error(), "the logs of ada are incomplete") {
		t.Fatalf("flush gave %v", err)
	}
	os.Remove(logs)
	if err := r.flush(); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadAgent(logs); err != nil || len(got) != 1 || len(got[0].Turns) != 1 || got[0].Turns[0].Response != "hello" {
		t.Errorf("the logs are %+v, %v", got, err)
	}
}
