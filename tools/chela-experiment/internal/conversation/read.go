package conversation

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Log is the content of one file.
type Log struct {
	Session Session
	// Turns has each turn once, in order.
	Turns []Turn
	// Damaged describes each line that could not be read. A last line that is still being written is not one.
	Damaged []string
}

// Decode parses one line of a log.
func Decode(line []byte) (Record, error) {
	var record Record
	if err := json.Unmarshal(bytes.TrimPrefix(line, []byte("\ufeff")), &record); err != nil {
		return Record{}, err
	}
	if record.Schema != Schema {
		return Record{}, fmt.Errorf("its schema is %.40q, not %s", record.Schema, Schema)
	}
	return record, nil
}

// ReadAgent reads the logs in an agent's folder, by file name. An agent that has had no turn has no folder.
//
// Where lines repeat a turn, as they do if each holds the session so far, the last one counts.
func ReadAgent(dir string) ([]Log, error) {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var logs []Log
	for _, file := range files {
		if file.Type().IsRegular() && filepath.Ext(file.Name()) == ".jsonl" {
			log, err := readFile(filepath.Join(dir, file.Name()))
			if err != nil {
				return nil, err
			}
			logs = append(logs, log)
		}
	}
	return logs, nil
}

func readFile(path string) (log Log, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return log, err
	}
	defer file.Close()
	lines, turns := bufio.NewReader(file), map[int]Turn{}
	for number, last := 1, false; !last; number++ {
		line, err := lines.ReadBytes('\n')
		if last = errors.Is(err, io.EOF); err != nil && !last {
			return log, err
		}
		record, err := Decode(line)
		if err != nil {
			if !last && len(bytes.TrimSpace(line)) > 0 {
				log.Damaged = append(log.Damaged, fmt.Sprintf("%s:%d: %v", filepath.Base(path), number, err))
			}
			continue
		}
		log.Session = record.Session
		for _, turn := range record.Turns {
			turn.Ended = cmp.Or(turns[turn.Index].Ended, record.ExtractedAt)
			turns[turn.Index] = turn
		}
	}
	log.Turns = slices.SortedFunc(maps.Values(turns), func(a, b Turn) int { return cmp.Compare(a.Index, b.Index) })
	return log, nil
}
