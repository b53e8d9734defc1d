package conversation

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// stoppedNotice is the gateway's notice for a turn that someone stopped.
const stoppedNotice = "the run was stopped"

// entry is a line of a gateway's transcript, as docs/sessions.md describes it.
type entry struct {
	Role, RunID, Text, Prompt, Model, Reasoning, ToolCallID string

	Time      time.Time
	Sender    struct{ Channel string }
	ToolCalls []struct{ ID, Name, Arguments string }
	Usage     Usage
	IsError   bool
}

// transcript folds one session's entries into turns.
type transcript struct {
	session Session
	// offset is the end of the last whole line that was read.
	offset int64
	cost   float64
	// finished holds the turns that are not in the log yet.
	finished []Record

	// The turn under way, which has no entries between turns.
	turn    Turn
	runID   string
	entries int
}

// catchUp reads the lines that are new, and reports whether there were any. A gateway that rebuilds
// a transcript's file writes the same bytes, so the offset stays valid.
func (t *transcript) catchUp(state *os.Root, path string) (grew bool, _ error) {
	file, err := state.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() <= t.offset {
		return false, err
	}
	for lines := bufio.NewReader(io.NewSectionReader(file, t.offset, info.Size()-t.offset)); ; grew = true {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return grew, nil
		} else if err != nil {
			return grew, err
		}
		t.offset += int64(len(line))
		// The gateway leaves a damaged entry out of its prompts too, and logs it.
		if e := (entry{}); json.Unmarshal(line, &e) == nil {
			t.add(e)
		}
	}
}

func (t *transcript) add(e entry) {
	if e.Role == "compaction" {
		return
	}
	if e.RunID != t.runID {
		t.finish(Aborted)
	}
	turn := &t.turn
	if t.entries++; t.entries == 1 {
		t.runID, turn.Timestamp, turn.ToolCalls = e.RunID, e.Time, []ToolCall{}
	}
	turn.Ended = e.Time
	switch e.Role {
	case "user":
		t.session.Channel = cmp.Or(t.session.Channel, e.Sender.Channel)
		addParagraph(&turn.UserMessage, cmp.Or(e.Prompt, e.Text))
	case "assistant":
		t.cost += e.Usage.Cost
		turn.Model, turn.Usage = cmp.Or(e.Model, turn.Model), turn.Usage.Plus(e.Usage)
		addParagraph(&turn.Thinking, e.Reasoning)
		addParagraph(&turn.Response, e.Text)
		for _, call := range e.ToolCalls {
			turn.ToolCalls = append(turn.ToolCalls, ToolCall{ID: call.ID, Name: call.Name, Input: asJSON(call.Arguments)})
		}
		if len(e.ToolCalls) == 0 {
			t.finish(Answered)
		}
	case "tool":
		for i := range turn.ToolCalls {
			if call := &turn.ToolCalls[i]; call.ID == e.ToolCallID {
				call.Result, call.IsError = e.Text, e.IsError
			}
		}
	case "notice":
		if e.Text == stoppedNotice {
			t.finish(Aborted)
		} else {
			addParagraph(&turn.Response, e.Text)
			t.finish(Failed)
		}
	}
}

// finish ends the turn under way, if there is one.
func (t *transcript) finish(reason string) {
	if t.entries == 0 {
		return
	}
	t.turn.StopReason = reason
	stats := Stats{TotalEntries: t.entries, Turns: 1, ToolCallCount: len(t.turn.ToolCalls), TotalCost: t.turn.Usage.Cost}
	if t.turn.Thinking != "" {
		stats.ThinkingTurnCount = 1
	}
	t.finished = append(t.finished, Record{Schema: Schema, ExtractedAt: t.turn.Ended, Stats: stats, Turns: []Turn{t.turn}})
	t.turn, t.entries = Turn{Index: t.turn.Index + 1}, 0
}

func addParagraph(text *string, more string) {
	if *text != "" && more != "" {
		*text += "\n\n"
	}
	*text += more
}

func asJSON(arguments string) json.RawMessage {
	raw := []byte(cmp.Or(arguments, "{}"))
	if !json.Valid(raw) {
		raw, _ = json.Marshal(arguments)
	}
	return raw
}
