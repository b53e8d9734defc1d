package agent

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

const (
	maxParallelCalls = 16
	// fullResultsPerStep is how many results of the greatest size one step may add. More calls
	// than that share the same room.
	fullResultsPerStep = 4
	maxImageBytes      = 8 << 20
)

// runCalls runs one step's calls side by side. Each result is written as it comes, so that a crash
// cannot lose that of a call which has finished.
func (h *Harness) runCalls(ctx context.Context, job *turn.Job, calls []use, perform func(_ context.Context, _ use, room int) *pluginv1.ToolResult) error {
	type finished struct {
		call, shown session.ToolCall
		result      *pluginv1.ToolResult
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := make(chan finished)
	room := job.Agent.ToolResultMaxChars * fullResultsPerStep / max(fullResultsPerStep, len(calls))
	start := func(u use) {
		shown := session.ToolCall{ID: u.call.ID, Name: u.meant.Name, Arguments: string(h.Redactor.Current().JSON([]byte(u.meant.Arguments)))}
		job.Report(turn.Event{Kind: turn.ToolStarted, Call: shown})
		go func() { done <- finished{u.call, shown, perform(ctx, u, room)} }()
	}
	started := 0
	for ended := range calls {
		for ; started < min(len(calls), ended+maxParallelCalls); started++ {
			start(calls[started])
		}
		f := <-done
		entry := resultEntry(job, f.call, f.result.GetText(), f.result.GetIsError())
		size := 0
		for _, image := range f.result.GetImages() {
			if size += len(image.GetData()); size > maxImageBytes {
				entry.Text += fmt.Sprintf("\n[An image is left out: a result may hold %d MiB of them.]", maxImageBytes>>20)
				break
			}
			entry.Images = append(entry.Images, session.Image{MediaType: image.GetMediaType(), Data: image.GetData()})
		}
		if err := job.Session.Write(entry); err != nil {
			cancel(err)
		}
		job.Report(turn.Event{Kind: turn.ToolEnded, Call: f.shown, Text: entry.Text, IsError: entry.IsError})
	}
	return context.Cause(ctx)
}

func resultEntry(job *turn.Job, call session.ToolCall, text string, failed bool) session.Entry {
	return session.Entry{Role: session.Tool, RunID: job.RunID, ToolCallID: call.ID, ToolName: call.Name, Text: text, IsError: failed}
}

// recoverCalls gives a result to each call that a crash left without one.
func (h *Harness) recoverCalls(ctx context.Context, job *turn.Job) error {
	var open []session.ToolCall
	for _, e := range job.Session.Entries() {
		if e.RunID == job.RunID {
			open = slices.DeleteFunc(append(open, e.ToolCalls...), func(c session.ToolCall) bool { return c.ID == e.ToolCallID })
		}
	}
	var results []session.Entry
	for _, call := range open {
		results = append(results, resultEntry(job, call, h.Gate.Recover(ctx, job.Run, call.ID), true))
	}
	return job.Session.Write(results...)
}

// shorten keeps the start and the end of a text of more than limit characters.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	total := utf8.RuneCountInString(text)
	if total <= limit {
		return text
	}
	head, tail := 0, len(text)
	for range limit - limit/4 {
		_, size := utf8.DecodeRuneInString(text[head:])
		head += size
	}
	for range limit / 4 {
		_, size := utf8.DecodeLastRuneInString(text[:tail])
		tail -= size
	}
	return fmt.Sprintf("%s\n[Truncated: %d of %d characters are left out here.]\n%s", text[:head], total-limit, total, text[tail:])
}

// makeIDsUnique replaces the ids that are empty or taken, which providers would reject later.
func makeIDsUnique(calls []session.ToolCall, transcript []session.Entry) {
	for i := range calls {
		same := func(other session.ToolCall) bool { return other.ID == calls[i].ID }
		if calls[i].ID == "" || slices.ContainsFunc(calls[:i], same) ||
			slices.ContainsFunc(transcript, func(e session.Entry) bool { return slices.ContainsFunc(e.ToolCalls, same) }) {
			// Nine letters and digits, the only form that every provider takes.
			calls[i].ID = strings.ToLower(rand.Text()[:9])
		}
	}
}
