package codex

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/sdk"
)

const (
	shell = "/bin/sh"
	// maxFollowed keeps the polls of running commands from taking all of a turn's unlisted calls.
	maxFollowed = 12
	pollWait    = time.Minute
	// Each poll is an entry in the ledger, so those of a talkative command come further and further apart.
	firstPause, longestPause = 100 * time.Millisecond, 5 * time.Second
	// exitRefused is a shell's code for a command that it could not run.
	exitRefused = 126
)

// processes maps Codex's ids for commands that are still running to the gateway's for their jobs.
type processes struct {
	mu   sync.Mutex
	jobs map[string]string
}

func (p *processes) add(id, job string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.jobs == nil {
		p.jobs = map[string]string{}
	}
	if len(p.jobs) == maxFollowed {
		return false
	}
	p.jobs[id] = job
	return true
}

func (p *processes) job(id string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.jobs[id]
}

func (p *processes) remove(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.jobs, id)
}

// startProcess answers only when the gate has, so that Codex's model does not poll a command that
// is waiting for approval.
func (s *execServer) startProcess(ctx context.Context, p execParams) (any, error) {
	dir, err := pathOf(p.Cwd)
	if err != nil {
		return nil, err
	}
	arguments := object{"command": commandText(p.Argv)}
	if dir = s.relative(dir); dir != "." {
		arguments["workdir"] = dir
	}
	if p.TTY {
		// The model means to type at it, and cannot until it has become a job.
		arguments["pty"], arguments["yieldMs"] = true, 500
	}
	result, err := s.run.act(ctx, "exec", arguments, s.questions.take(p.Metadata.ToolCallID))
	if err != nil {
		return nil, err
	}
	first := readReport(result)
	if first.job != "" && !s.processes.add(p.ProcessID, first.job) {
		first = report{output: result.Text, exitCode: 1}
	}
	return then{object{"processId": p.ProcessID}, func() { s.follow(ctx, p, first) }}, nil
}

// commandText undoes Codex's wrapping of a command in the environment's shell, so that rules and
// approvers see what the model wrote.
func commandText(argv []string) string {
	if len(argv) == 3 && argv[0] == shell && (argv[1] == "-c" || argv[1] == "-lc") {
		return argv[2]
	}
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}

// follow sends Codex a command's output and its end. A job that outlasts the turn stays the session's.
func (s *execServer) follow(ctx context.Context, p execParams, r report) {
	seq, stream := 0, "stdout"
	if p.TTY {
		stream = "pty"
	}
	push := func(method string, params object) {
		seq++
		params["processId"], params["seq"] = p.ProcessID, seq
		s.codex.notify(method, params)
	}
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if r.output != "" {
			push("process/output", object{"stream": stream, "chunk": []byte(r.output)})
		}
		if r.job == "" {
			break
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		result, err := s.run.lookUp(ctx, "process", object{"action": "poll", "sessionId": s.processes.job(p.ProcessID), "timeout": pollWait.Milliseconds()})
		if err != nil {
			return
		}
		r = readReport(result)
	}
	s.processes.remove(p.ProcessID)
	push("process/exited", object{"exitCode": r.exitCode, "sandboxDenied": false})
	push("process/closed", object{})
}

func (s *execServer) writeProcess(ctx context.Context, p execParams) (any, error) {
	job := s.processes.job(p.ProcessID)
	if job == "" {
		return object{"status": "unknownProcess"}, nil
	}
	result, err := s.run.act(ctx, "process", object{"action": "write", "sessionId": job, "data": string(p.Chunk)}, s.questions.take(""))
	if err == nil && result.IsError {
		err = errors.New(result.Text)
	}
	return object{"status": "accepted"}, err
}

func (s *execServer) killProcess(ctx context.Context, id string) (any, error) {
	job := s.processes.job(id)
	if job == "" {
		return object{"running": false}, nil
	}
	_, err := s.run.lookUp(ctx, "process", object{"action": "kill", "sessionId": job})
	return object{"running": true}, err
}

// report is a result of exec or of a poll. Job is set while the command runs.
type report struct {
	output, job string
	exitCode    int
}

var statusLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|\n)\((?:exit code (-?\d+)|still running after \S+; follow it with process, sessionId ([^\s)]+)|(killed[^\n]*))\)$`)
})

// readReport takes the status line off a result. A command that succeeded with some output has none.
func readReport(result sdk.ToolResult) report {
	text := result.Text
	m := statusLine().FindStringSubmatch(text)
	switch {
	case m != nil && m[3] != "":
		return report{output: text, exitCode: 137}
	case result.IsError:
		return report{output: fmt.Sprintln(text), exitCode: exitRefused}
	case m == nil:
		return report{output: text}
	}
	code, _ := strconv.Atoi(m[1])
	return report{output: strings.TrimSuffix(text, strings.TrimPrefix(m[0], "\n")), job: m[2], exitCode: code}
}
