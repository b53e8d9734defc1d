package review

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

const (
	// failureNotice starts what a gateway posts in place of a reply when a turn fails.
	failureNotice = "I could not answer: "
	// noReply is the answer with which an agent stays silent.
	noReply = "NO_REPLY"
	// excerptLength bounds the agents' texts that a report repeats.
	excerptLength = 200
)

// Agent sums what one agent did.
type Agent struct {
	Name   string   `json:"name"`
	Models []string `json:"models"`
	// Turns includes those that failed or were cut short.
	Turns        int `json:"turns"`
	FailedTurns  int `json:"failedTurns"`
	AbortedTurns int `json:"abortedTurns"`
	ToolCalls    int `json:"toolCalls"`
	ToolErrors   int `json:"toolErrors"`
	// Tools counts the calls by tool.
	Tools map[string]int `json:"tools"`
	// Messages counts what it posted in the room.
	Messages int   `json:"messages"`
	Tokens   int64 `json:"tokens"`
	// Cost is in US dollars. It includes the calls that no turn shows, such as compactions.
	Cost float64 `json:"cost"`
	// Died says how its gateway ended, if it did so before the run.
	Died string `json:"died,omitempty"`
}

// Address counts one sender's messages that mention another.
type Address struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Count int    `json:"count"`
}

// Unanswered is a message after which the agent that it mentions said nothing more.
type Unanswered struct {
	From string    `json:"from"`
	To   string    `json:"to"`
	At   time.Time `json:"at"`
	Text string    `json:"text"`
	Why  string    `json:"why"`
	// Anchor is the id of the message in the page.
	Anchor string `json:"anchor"`
}

// Problem is a turn that failed or, if it has a Tool, a call that failed or was refused.
type Problem struct {
	Agent string `json:"agent"`
	// At is when the turn began.
	At     time.Time `json:"at"`
	Tool   string    `json:"tool,omitempty"`
	Text   string    `json:"text"`
	Anchor string    `json:"anchor"`
}

// message is something said in the room. Its From is an agent's name, the observer's, or a Matrix id.
type message struct {
	Anchor, From, Body string
	To                 []string
	At                 time.Time
	// Notice marks a gateway's word that a turn failed, which is no answer.
	Notice bool
}

type turn struct {
	conversation.Turn
	Anchor, Agent string
}

// lastParagraph is a turn's reply, or for a turn that failed, the reason.
func (t turn) lastParagraph() string {
	text := strings.TrimSpace(t.Response)
	return strings.TrimSpace(text[strings.LastIndex(text, "\n\n")+1:])
}

func (r *Report) gatherFacts(record experiment.Record, room []experiment.Message, logs map[string][]conversation.Log) {
	r.Agents, r.Problems = []Agent{}, []Problem{}
	for _, a := range record.Agents {
		agent := Agent{Name: a.Name, Models: []string{}, Tools: map[string]int{}}
		for _, log := range logs[a.Name] {
			for _, damage := range log.Damaged {
				r.Damaged = append(r.Damaged, fmt.Sprintf("logs/%s/%s", a.Name, damage))
			}
			for _, t := range log.Turns {
				r.addTurn(&agent, turn{t, fmt.Sprintf("t-%s-%d", a.Name, agent.Turns), a.Name})
			}
		}
		if a.State == experiment.Died {
			agent.Died = cmp.Or(a.Error, "its gateway exited")
		}
		agent.Cost = max(agent.Cost, a.Cost)
		r.Agents, r.Cost = append(r.Agents, agent), r.Cost+agent.Cost
	}
	slices.SortStableFunc(r.turns, func(a, b turn) int { return a.Timestamp.Compare(b.Timestamp) })
	slices.SortStableFunc(r.Problems, func(a, b Problem) int { return a.At.Compare(b.At) })
	r.readRoom(record, room)
	r.traceMentions()
}

func (r *Report) addTurn(agent *Agent, t turn) {
	r.turns = append(r.turns, t)
	agent.Turns++
	agent.Tokens += t.Usage.Tokens()
	agent.Cost += t.Usage.Cost
	if t.Model != "" && !slices.Contains(agent.Models, t.Model) {
		agent.Models = append(agent.Models, t.Model)
	}
	problem := func(tool, text string) {
		r.Problems = append(r.Problems, Problem{agent.Name, t.Timestamp, tool, conversation.OneLine(text, excerptLength), t.Anchor})
	}
	for _, call := range t.ToolCalls {
		agent.ToolCalls++
		agent.Tools[call.Name]++
		if call.IsError {
			agent.ToolErrors++
			problem(call.Name, call.Result)
		}
	}
	switch t.StopReason {
	case conversation.Failed:
		agent.FailedTurns++
		problem("", t.lastParagraph())
	case conversation.Aborted:
		agent.AbortedTurns++
	}
}

// agent returns nil for anyone else in the room.
func (r *Report) agent(name string) *Agent {
	if i := slices.IndexFunc(r.Agents, func(a Agent) bool { return a.Name == name }); i >= 0 {
		return &r.Agents[i]
	}
	return nil
}

func (r *Report) anyDied() bool {
	return slices.ContainsFunc(r.Agents, func(a Agent) bool { return a.Died != "" })
}

func (r *Report) readRoom(record experiment.Record, room []experiment.Message) {
	members := append([]experiment.Agent{{Name: experiment.Observer, UserID: record.Observer}}, record.Agents...)
	for i, said := range room {
		m := message{Anchor: fmt.Sprintf("m-%d", i), From: said.Sender, Body: said.Body, At: time.UnixMilli(said.Timestamp).UTC()}
		for _, member := range members {
			if said.Sender == member.UserID {
				m.From = member.Name
			} else if mentions(said.Body, "@"+member.Name) || member.UserID != "" && mentions(said.Body, member.UserID) {
				m.To = append(m.To, member.Name)
			}
		}
		// The observer addresses a seed that names no agent to all of them.
		if i == 0 && len(m.To) == 0 {
			for _, agent := range record.Agents {
				m.To = append(m.To, agent.Name)
			}
		}
		if agent := r.agent(m.From); agent != nil {
			agent.Messages++
			m.Notice = agent.FailedTurns > 0 && strings.HasPrefix(m.Body, failureNotice)
		}
		r.messages = append(r.messages, m)
	}
	if len(r.messages) > 0 {
		r.StartedAt = r.messages[0].At
	}
}

// mentions follows the Matrix channel's rule: the name is not part of a longer one, of an email
// address, or of an id on another server.
func mentions(text, name string) bool {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	pieces := strings.Split(strings.ToLower(text), strings.ToLower(name))
	for i, after := range pieces[1:] {
		previous, _ := utf8.DecodeLastRuneInString(pieces[i])
		next, _ := utf8.DecodeRuneInString(strings.TrimLeft(after, ".:_-=/+"))
		if !inWord(previous) && !inWord(next) {
			return true
		}
	}
	return false
}

func (r *Report) traceMentions() {
	r.Addressed, r.Unanswered, r.NeverAnswered, r.NeverAddressed = []Address{}, []Unanswered{}, []string{}, []string{}
	lastWord := map[string]int{}
	for i, m := range r.messages {
		if !m.Notice {
			lastWord[m.From] = i
		}
	}
	addressed, answered := map[string]bool{}, map[string]bool{}
	for i, m := range r.messages {
		for _, to := range m.To {
			r.countAddress(m.From, to)
			if addressed[to] = true; lastWord[to] > i {
				answered[to] = true
			} else if agent := r.agent(to); agent != nil {
				r.Unanswered = append(r.Unanswered, Unanswered{m.From, to, m.At, conversation.OneLine(m.Body, excerptLength), r.explainSilence(agent, m.At), m.Anchor})
			}
		}
	}
	for _, agent := range r.Agents {
		if !addressed[agent.Name] {
			r.NeverAddressed = append(r.NeverAddressed, agent.Name)
		} else if !answered[agent.Name] {
			r.NeverAnswered = append(r.NeverAnswered, agent.Name)
		}
	}
}

func (r *Report) countAddress(from, to string) {
	if i := slices.IndexFunc(r.Addressed, func(a Address) bool { return a.From == from && a.To == to }); i >= 0 {
		r.Addressed[i].Count++
	} else {
		r.Addressed = append(r.Addressed, Address{from, to, 1})
	}
}

// explainSilence looks at the agent's first turn that can have heard a message.
func (r *Report) explainSilence(agent *Agent, since time.Time) string {
	var next turn
	if i := slices.IndexFunc(r.turns, func(t turn) bool { return t.Agent == agent.Name && !t.Ended.Before(since) }); i >= 0 {
		next = r.turns[i]
	}
	switch {
	case next.StopReason == conversation.Failed:
		return "its turn failed"
	case next.lastParagraph() == noReply:
		return "it chose to stay silent"
	case agent.Died != "":
		return "its gateway died"
	case r.EndedAt.IsZero():
		return "the run is not over"
	case next.StopReason == conversation.Aborted:
		return "the run ended during its turn"
	case next.StopReason == conversation.Answered:
		return "its reply did not reach the room"
	}
	return "it took no turn"
}

// offset gives a time as the seconds since the seed.
func (r *Report) offset(at time.Time) string {
	return "+" + span(at.Sub(r.StartedAt))
}

func span(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", max(d, 0).Seconds())
	}
	return d.Round(time.Second).String()
}
