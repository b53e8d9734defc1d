package cell

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/chela/chela/kernel/internal/catalog"
	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/gate"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// These tests play a runtime by hand, so that it can break the protocol, and run on a fake clock.
// Package gateway tests the real one.

type runtime struct {
	grpc.ClientConnInterface
	play func(*stream)
}

func (runtime) Sentence(err error) string { return err.Error() }

func (r runtime) NewStream(ctx context.Context, _ *grpc.StreamDesc, _ string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &stream{ctx: ctx, in: make(chan *pluginv1.RunCellRequest), out: make(chan *pluginv1.RunCellResponse, 100)}
	go func() {
		defer close(s.out)
		s.hear()
		r.play(s)
	}()
	return s, nil
}

type stream struct {
	grpc.ClientStream
	ctx context.Context
	in  chan *pluginv1.RunCellRequest
	out chan *pluginv1.RunCellResponse
}

func (s *stream) SendMsg(m any) error {
	select {
	case s.in <- m.(*pluginv1.RunCellRequest):
	case <-s.ctx.Done():
	}
	return nil
}

func (s *stream) RecvMsg(m any) error {
	select {
	case sent, open := <-s.out:
		if !open {
			return io.EOF
		}
		proto.Merge(m.(proto.Message), sent)
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (s *stream) hear() *pluginv1.RunCellRequest {
	select {
	case m := <-s.in:
		return m
	case <-s.ctx.Done():
		return nil
	}
}

func (s *stream) call(tool string) {
	s.out <- &pluginv1.RunCellResponse{Message: &pluginv1.RunCellResponse_Call{Call: &pluginv1.CellCall{Tool: tool}}}
}

func (s *stream) say(o *pluginv1.CellOutcome) {
	s.out <- &pluginv1.RunCellResponse{Message: &pluginv1.RunCellResponse_Outcome{Outcome: o}}
}

// echo ends the cell with the text of a reply, parking whenever it is due.
func (s *stream) echo() {
	for m := s.hear(); m != nil; m = s.hear() {
		if m.GetDue() != nil {
			s.say(&pluginv1.CellOutcome{Status: waiting})
		} else if m.GetReply() != nil {
			s.say(&pluginv1.CellOutcome{Status: completed, ValueJson: []byte(catalog.Encode(m.GetReply().GetResult().GetText()))})
			return
		}
	}
}

type rig struct {
	Cells
	t      *testing.T
	use    Use
	mu     sync.Mutex
	events []string
}

func inRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.Gate = r.pass
		r.use.Room, r.use.Agent = 32_000, &config.Agent{
			CodeMode: config.CodeMode{
				TimeoutMs: 10_000, MemoryLimitBytes: 1 << 20, MaxSnapshotBytes: 1000, MaxOutputBytes: 2000, MaxPendingToolCalls: 4, SnapshotTTLSeconds: 900,
			},
			ToolSearch: config.ToolSearch{Enabled: true, Mode: "code", CodeTimeoutMs: 3000},
		}
		r.show(true)
		test(r)
		r.Close()
		if synctest.Wait(); parkedCells.Load() != 0 {
			t.Errorf("%d cells are still parked", parkedCells.Load())
		}
	})
}

func (r *rig) show(codeMode bool) {
	offer := gate.Offer{Allowed: []bool{true, true, true, true, true, false}}
	for _, name := range []string{"quick", "slow", "asks", "alone", "direct", "denied"} {
		offer.All = append(offer.All, gate.List(gate.Tool{Name: name, Builtin: true, Sequential: name == "alone", DirectOnly: name == "direct"}))
	}
	r.use.Surface = new(catalog.Catalog).Surface(offer, catalog.Setting{Agent: r.use.Agent, CodeMode: codeMode, CanRunCode: true})
}

func (r *rig) pass(ctx context.Context, in gate.Invocation) gate.Outcome {
	if in.Control != nil {
		prepared, _ := in.Control.Preparer.Prepare(ctx, gate.Call{Tool: in.Tool, Args: in.Args})
		result, _ := prepared.Run(ctx)
		return gate.Outcome{Result: result}
	}
	note := func(event string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, event+in.Tool)
	}
	note("+")
	defer note("-")
	if in.Tool == "asks" {
		in.Waiting(true)
		defer in.Waiting(false)
	}
	select {
	case <-time.After(map[string]time.Duration{"quick": time.Second, "alone": time.Second, "slow": 15 * time.Second, "asks": time.Hour}[in.Tool]):
	case <-ctx.Done():
	}
	return gate.Outcome{Result: &pluginv1.ToolResult{Text: "did " + in.Tool}}
}

// perform checks what the model is told, and how long that took.
func (r *rig) perform(tool, args string, took time.Duration, parts ...string) {
	r.t.Helper()
	began := time.Now()
	got := r.Perform(r.t.Context(), r.use, tool, []byte(args)).GetText()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			r.t.Errorf("want %q in %s", part, got)
		}
	}
	if time.Since(began) != took {
		r.t.Errorf("%s took %s, want %s", got, time.Since(began), took)
	}
}

func (r *rig) exec(id string, play func(*stream), took time.Duration, parts ...string) {
	r.t.Helper()
	r.use.Runtime, r.use.CallID = runtime{play: play}, id
	r.perform("exec", `{"code":"x"}`, took, parts...)
}

func calling(tool string) func(*stream) { return func(s *stream) { s.call(tool); s.echo() } }

func (r *rig) wantEvents(want string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.events, " "); got != want {
		r.t.Errorf("the tools did %q, want %q", got, want)
	}
}

func TestASlowCallParksTheCellAndIsNotRepeated(t *testing.T) {
	inRig(t, func(r *rig) {
		r.exec("a", calling("slow"), 10*time.Second, `"status":"waiting","runId":"a","reason":"pending_tools","pendingToolCalls":["slow"]`)
		other := Cells{Gate: r.pass}
		if got := other.Perform(r.t.Context(), r.use, "wait", []byte(`{"runId":"a"}`)).GetText(); !strings.Contains(got, "invalid_input") {
			t.Errorf("another run's wait gave %s", got)
		}
		r.perform("wait", `{"runId":"a"}`, 5*time.Second, `"value":"did slow"`, `"callCount":1`)
		r.perform("wait", `{"runId":"a"}`, 0, "invalid_input")
		r.wantEvents("+slow -slow")
	})
}

func TestTheClockStopsForAnApprovalUnlessTheDeadlineIsHard(t *testing.T) {
	inRig(t, func(r *rig) {
		r.exec("a", func(s *stream) {
			time.Sleep(4 * time.Second)
			s.call("asks")
			s.hear()
			calling("slow")(s)
		}, time.Hour+10*time.Second, "waiting")
		r.show(false)
		r.use.Runtime = runtime{play: calling("asks")}
		r.perform("tool_search_code", `{"code":"x"}`, 3*time.Second, `"code":"timeout"`)
		r.wantEvents("+asks -asks +slow +asks -asks")
	})
}

func TestParkedCellsAreLimitedAndExpire(t *testing.T) {
	inRig(t, func(r *rig) {
		yield := func(s *stream) { s.say(&pluginv1.CellOutcome{Status: waiting, Yielded: true}); s.echo() }
		another := func() *rig {
			other := &rig{t: r.t, use: r.use}
			other.Gate = other.pass
			return other
		}
		for run, n := r, 0; n < maxParked; run, n = another(), n+maxParkedInRun {
			for i := range maxParkedInRun {
				run.exec(fmt.Sprint(i), yield, 0, `"reason":"yield"`)
			}
			run.exec("one more", yield, 0, "8 cells of this turn are waiting")
		}
		another().exec("first", yield, 0, "64 cells are waiting")
		time.Sleep(901 * time.Second)
		r.perform("wait", `{"runId":"0"}`, 0, "expired")
		r.exec("later", func(s *stream) { s.call("asks"); yield(s) }, 0, "waiting")
		r.Close()
		r.wantEvents("+asks -asks")
	})
}

func TestASequentialToolRunsAlone(t *testing.T) {
	inRig(t, func(r *rig) {
		r.exec("a", func(s *stream) {
			for _, tool := range []string{"quick", "quick", "alone", "quick"} {
				s.call(tool)
			}
			_, _, _ = s.hear(), s.hear(), s.hear()
			s.echo()
		}, 3*time.Second, "completed")
		r.wantEvents("+quick +quick -quick -quick +alone -alone +quick -quick")
	})
}

func TestTheRuntimeIsNotTrusted(t *testing.T) {
	inRig(t, func(r *rig) {
		for _, tool := range []string{"denied", "direct", "wait", "tool_call"} {
			r.exec(tool, calling(tool), 0, "no tool has the id")
		}
		r.wantEvents("")
		for want, outcome := range map[string]*pluginv1.CellOutcome{
			"output_limit_exceeded": {Status: completed, Output: make([]*pluginv1.CellOutput, 100)},
			"malformed":             {Status: completed, ValueJson: []byte(`1,"status":"x"`)},
			"malformed outcome":     {Status: failed, Output: []*pluginv1.CellOutput{{Text: "{", IsJson: true}}},
			"a malformed outcome":   {Status: "paused"},
		} {
			r.exec(want, func(s *stream) { s.say(outcome) }, 0, want)
		}
		r.exec("silent", func(*stream) {}, 0, "gave no outcome")
		r.exec("deaf", func(s *stream) { <-s.ctx.Done() }, 10*time.Second+grace, `"code":"timeout"`)
		r.exec("greedy", func(s *stream) {
			for range 5 {
				s.call("slow")
			}
			s.echo()
		}, 0, "maxPendingToolCalls")
	})
}

func TestSavedValuesAreLimited(t *testing.T) {
	var cs Cells
	for i := range maxSaved {
		if err := cs.save(fmt.Sprint(i), []byte("1"), 100); err != nil {
			t.Fatal(err)
		}
	}
	if cs.save("more", []byte("1"), 100) == nil || cs.save("0", nil, 100) != nil || cs.save("large", make([]byte, 38), 100) == nil || cs.save("fits", make([]byte, 37), 100) != nil {
		t.Errorf("it holds %d values", len(cs.saved))
	}
}

func TestCodeUnderItsAliasIsMovedBeforeHooksSeeIt(t *testing.T) {
	for args, want := range map[string]string{
		`{"command":"a"}`: `{"code":"a"}`, `{"code":" ","command":"a"}`: `{"code":"a"}`, `{"code":"a","command":""}`: `{"code":"a"}`, `[]`: `[]`,
	} {
		if got := withoutAlias([]byte(args)); string(got) != want {
			t.Errorf("%s became %s", args, got)
		}
	}
	inRig(t, func(r *rig) {
		r.perform("exec", `{"code":"a","command":"b"}`, 0, "invalid_input")
		r.perform("exec", `{"CODE":"a"}`, 0, "invalid_input")
	})
}
