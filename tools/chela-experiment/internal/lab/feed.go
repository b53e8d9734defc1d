package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/run"
)

const feedPoll = 50 * time.Millisecond

// Feed reads the lines of a run's messages or logs as they are written, each once.
type Feed struct {
	Run        experiment.Run
	experiment experiment.Experiment
	// pattern matches the files, and read has how far each has been read, both from the run's folder.
	pattern string
	read    map[string]int64
}

// Line is a JSON object, with the cursor from which a new feed continues after it.
type Line struct {
	JSON   json.RawMessage
	Cursor string

	file string
	end  int64
	at   time.Time
}

// Watch is a feed of the room's messages, from the seed or from a cursor.
func (l Lab) Watch(name, id, cursor string) (*Feed, error) {
	f, err := l.feed(name, id, cursor)
	if err == nil {
		f.pattern = filepath.Base(f.Run.MessagesFile())
	}
	return f, err
}

// Logs is a feed of one agent's conversation records, or of all agents' if none is named.
func (l Lab) Logs(name, id, agent, cursor string) (*Feed, error) {
	f, err := l.feed(name, id, cursor)
	if err != nil {
		return nil, err
	}
	record, err := f.Run.Record()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, a := range record.Agents {
		names = append(names, a.Name)
	}
	if agent == "" {
		agent = "*"
	} else if !slices.Contains(names, agent) {
		return nil, experiment.NotFound.Errorf("the run %s has no agent %.80q; it has %s", f.Run.ID, agent, strings.Join(names, ", "))
	}
	f.pattern = "logs/" + agent + "/*.jsonl"
	return f, nil
}

func (l Lab) feed(name, id, cursor string) (f *Feed, err error) {
	f = &Feed{read: map[string]int64{}}
	if cursor != "" {
		var places string
		id, places, _ = strings.Cut(cursor, "?")
		offsets, err := url.ParseQuery(places)
		for file := range offsets {
			offset, bad := strconv.ParseUint(offsets.Get(file), 10, 62)
			f.read[file], err = int64(offset), errors.Join(err, bad)
		}
		if err != nil || len(offsets) == 0 {
			return nil, experiment.Invalid.Errorf("%.80q is not the id of an event of this stream", cursor)
		}
	}
	f.experiment, f.Run, err = l.find(name, id)
	return f, err
}

// Next returns the lines that are new, oldest first, and whether no more will come.
func (f *Feed) Next(ctx context.Context) (lines []Line, ended bool, _ error) {
	// A run writes its last line before it says that it has ended.
	record, err := run.Record(ctx, f.experiment, f.Run)
	if err != nil {
		return nil, false, err
	}
	files, err := fs.Glob(os.DirFS(f.Run.Dir), f.pattern)
	if err != nil {
		return nil, false, err
	}
	for _, file := range files {
		more, err := f.tail(file)
		if err != nil {
			return nil, false, err
		}
		lines = append(lines, more...)
	}
	slices.SortStableFunc(lines, func(a, b Line) int { return a.at.Compare(b.at) })
	offsets := url.Values{}
	for file, offset := range f.read {
		offsets.Set(file, strconv.FormatInt(offset, 10))
	}
	for i, line := range lines {
		f.read[line.file] = line.end
		offsets.Set(line.file, strconv.FormatInt(line.end, 10))
		lines[i].Cursor = f.Run.ID + "?" + offsets.Encode()
	}
	return lines, !record.Active(), nil
}

// tail leaves out a line that is still being written, and one that is damaged.
func (f *Feed) tail(name string) (lines []Line, _ error) {
	file, err := os.Open(filepath.Join(f.Run.Dir, name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	end := f.read[name]
	text, err := io.ReadAll(io.NewSectionReader(file, end, math.MaxInt64-end))
	var latest time.Time
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		end += int64(len(line))
		var stamped struct{ ExtractedAt time.Time }
		if json.Unmarshal(line, &stamped) != nil {
			continue
		}
		// A file's own order stands, whatever the clock did.
		if stamped.ExtractedAt.After(latest) {
			latest = stamped.ExtractedAt
		}
		lines = append(lines, Line{JSON: bytes.TrimSpace(line), file: name, end: end, at: latest})
	}
	return lines, err
}

// Follow calls take with the new lines, which may be none, until the run or ctx ends.
func (f *Feed) Follow(ctx context.Context, take func(lines []Line, ended bool) error) error {
	poll := time.NewTicker(feedPoll)
	defer poll.Stop()
	for {
		lines, ended, err := f.Next(ctx)
		if err == nil {
			err = take(lines, ended)
		}
		if err != nil || ended {
			return err
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return nil
		}
	}
}
