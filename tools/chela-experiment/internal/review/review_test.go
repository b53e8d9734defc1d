package review

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/chela/chela/tools/chela-experiment/internal/chelatest"
	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
)

func TestMain(m *testing.M) { chelatest.Main(m) }

// folder builds a run's files. Times are in seconds since its start.
type folder struct {
	experiment.Run
	t      *testing.T
	record experiment.Record
	turns  int
}

func at(seconds float64) time.Time {
	return time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFolder(t *testing.T, agents ...string) *folder {
	f := &folder{t: t, Run: experiment.Run{ID: "20260301-090000", Dir: t.TempDir()}, record: experiment.Record{
		Experiment: "outage", Observer: "@observer:local", State: experiment.Stopped, Reason: experiment.TimedOut, StartedAt: at(-2), EndedAt: at(300),
		Definition: experiment.Definition{AcceptanceCriteria: []string{"The cause is found."}},
	}}
	for _, name := range agents {
		f.record.Agents = append(f.record.Agents, experiment.Agent{Name: name, UserID: "@" + name + ":local"})
	}
	return f
}

func (f *folder) say(seconds float64, who, body string) {
	must(f.t, f.Append(experiment.Message{Sender: "@" + who + ":local", Body: body, Timestamp: at(seconds).UnixMilli()}))
}

func (f *folder) turn(from, to float64, who, stop, response string, calls ...conversation.ToolCall) {
	f.turns++
	must(f.t, os.MkdirAll(f.LogsDir(who), 0o700))
	line, err := json.Marshal(conversation.Record{Schema: conversation.Schema, ExtractedAt: at(to), Turns: []conversation.Turn{{
		Timestamp: at(from), Model: "test/model", StopReason: stop, Response: response, ToolCalls: calls, Thinking: "A private thought.",
		Usage: conversation.Usage{Input: 90, Output: 10, Cost: 0.25},
	}}})
	must(f.t, err)
	must(f.t, os.WriteFile(filepath.Join(f.LogsDir(who), fmt.Sprint(f.turns, ".jsonl")), append(line, '\n'), 0o600))
}

// answer is a turn whose reply reaches the room.
func (f *folder) answer(from, to float64, who, response string, calls ...conversation.ToolCall) {
	f.turn(from, to, who, conversation.Answered, response, calls...)
	f.say(to+0.05, who, response)
}

func (f *folder) saved() experiment.Run {
	must(f.t, f.Save(f.record))
	return f.Run
}

func (f *folder) review(o Options, ask model) *Report {
	f.t.Helper()
	review, err := reviewWith(f.t.Context(), []experiment.Run{f.saved()}, o, ask)
	must(f.t, err)
	return review.Runs[0]
}

// outage is a run that goes well.
func outage(t *testing.T) *folder {
	f := newFolder(t, "lead", "analyst")
	f.say(0, "observer", "@lead Find out why payments failed.")
	f.answer(0.1, 2, "lead", "@analyst, what does the log say?")
	f.answer(2.1, 6, "analyst", "@lead The gateway’s certificate **had expired**\nat 09:14.",
		conversation.ToolCall{Name: "write", Input: []byte(`{"path":"cause.md","content":"It was \"the\"\ncertificate"}`), Result: "Wrote 24 bytes."})
	f.answer(6.1, 8, "lead", "Closed.")
	return f
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func summary(t *testing.T, v *Review) string {
	var out strings.Builder
	must(t, v.WriteText(&out))
	return out.String()
}

func TestFacts(t *testing.T) {
	f := newFolder(t, "lead", "broken", "quiet", "slow", "dead", "deaf", "idle")
	f.record.Agents[0].Cost = 2
	f.record.Agents[4].State, f.record.Agents[4].Error = experiment.Died, "signal: killed"
	f.say(0, "observer", "@LEAD: begin. Write to ops@idle.example, not @idler or @idle:elsewhere.")
	f.answer(0.1, 3, "lead", "@broken @quiet:local @slow, @dead and @deaf. (@lead is me, @observer.)",
		conversation.ToolCall{Name: "read", Result: "fine"}, conversation.ToolCall{Name: "exec", Result: "exec is denied", IsError: true})
	f.turn(3.1, 4, "broken", conversation.Failed, "Looking.\n\nthe key was refused")
	f.say(4.1, "broken", "I could not answer: the key was refused")
	f.turn(3.1, 4, "quiet", conversation.Answered, "NO_REPLY")
	f.turn(3.1, 3.1, "slow", conversation.Aborted, "")
	f.say(9, "visitor", "@lead still there?")

	r := f.review(Options{}, nil)
	lead := Agent{Name: "lead", Models: []string{"test/model"}, Turns: 1, ToolCalls: 2, ToolErrors: 1, Tools: map[string]int{"read": 1, "exec": 1}, Messages: 1, Tokens: 100, Cost: 2}
	if !reflect.DeepEqual(r.Agents[0], lead) || r.Agents[1].FailedTurns != 1 || r.Agents[3].AbortedTurns != 1 || r.Cost != 2.75 {
		t.Errorf("the agents are %+v, at a cost of %v", r.Agents, r.Cost)
	}
	wantText(t, summary(t, &Review{Runs: []*Report{r}}),
		"outage, run 20260301-090000: stopped (timeout) after 5m0s",
		"Who addressed whom: observer → lead ×1, lead → observer ×1, lead → broken ×1, lead → quiet ×1, lead → slow ×1, lead → dead ×1, lead → deaf ×1, @visitor:local → lead ×1\n",
		"Never answered: broken, quiet, slow, dead, deaf\nNever addressed: idle\n", "dead: signal: killed",
		"broken (its turn failed)", "quiet (it chose to stay silent)", "slow (the run ended during its turn)", "dead (its gateway died)", "deaf (it took no turn)",
		"+9.0s @visitor:local → lead (it took no turn)", "+0.1s lead, exec: exec is denied", "+3.1s broken, turn: the key was refused",
		"UNJUDGED The cause is found.\nNot judged: no model was asked", r.Page)
}

func TestASeedThatNamesNobodyAddressesEveryone(t *testing.T) {
	f := newFolder(t, "a", "b")
	f.say(0, "observer", "Introduce yourselves.")
	f.answer(0.1, 1, "a", "Hello.")
	if r := f.review(Options{}, nil); !slices.Equal(r.NeverAnswered, []string{"b"}) || len(r.NeverAddressed) > 0 {
		t.Errorf("never answered: %q; never addressed: %q", r.NeverAnswered, r.NeverAddressed)
	}
}

func TestARunThatNeverBegan(t *testing.T) {
	f := newFolder(t, "a")
	f.record.State, f.record.Error = experiment.Failed, "the homeserver went away"
	ask, prompts := answers(passing)
	r := f.review(Options{}, ask)
	wantText(t, summary(t, &Review{Runs: []*Report{r}}), "the homeserver went away", "Not judged: the run has not come as far as its seed")
	if text, _ := json.Marshal(r); len(*prompts) > 0 || strings.Contains(string(text), "null") {
		t.Errorf("after %d calls the report is %s", len(*prompts), text)
	}
}

func TestWhatAgentsWroteStaysText(t *testing.T) {
	const markup = `</title></style></svg>"'><script>alert(1)</script><img src=x onerror=alert(1)>` + "\x1b[2J"
	f := newFolder(t, "a", "b")
	f.record.Definition = experiment.Definition{Description: markup, AcceptanceCriteria: []string{markup}}
	f.say(0, "observer", "@a "+markup)
	f.answer(0.1, 1, "a", "@b "+markup, conversation.ToolCall{Name: markup, Input: []byte(jsonLine(map[string]string{markup: markup})), Result: markup, IsError: true})
	f.say(2, markup, "hello")
	ask, _ := answers(jsonLine(map[string]any{"verdict": "pass", "reason": markup, "quotes": []any{map[string]any{"n": 4, "text": markup}, map[string]any{"text": "not " + markup}}}))
	r := f.review(Options{}, ask)
	if text := summary(t, &Review{Runs: []*Report{r}}); strings.Contains(text, "\x1b") || !strings.Contains(text, "UNCLEAR") {
		t.Errorf("the summary is %q", text)
	}

	file, err := os.Open(r.Page)
	must(t, err)
	defer file.Close()
	page, err := html.Parse(file)
	must(t, err)
	var text strings.Builder
	ids, links, shapes := map[string]bool{}, []string{}, map[string]int{}
	for node := range page.Descendants() {
		switch node.Type {
		case html.TextNode:
			text.WriteString(node.Data)
		case html.ElementNode:
			shapes[node.Data]++
		}
		for _, a := range node.Attr {
			switch {
			case a.Key == "id":
				ids["#"+a.Val] = true
			case a.Key == "href":
				links = append(links, a.Val)
			case a.Key == "src" || strings.HasPrefix(a.Key, "on") || strings.Contains(a.Val, "ZgotmplZ"):
				t.Errorf("a %s has %s=%q", node.Data, a.Key, a.Val)
			}
		}
	}
	if shapes["script"]+shapes["img"]+shapes["link"] > 0 || shapes["rect"] != 1 || shapes["circle"] != 3 {
		t.Errorf("the page has %v", shapes)
	}
	for _, link := range links {
		if !ids[link] {
			t.Errorf("the link %q leads nowhere in the page", link)
		}
	}
	wantText(t, text.String(), "@b "+conversation.Printable(markup), "b did not answer a", "not in the logs")
}

func TestPassRates(t *testing.T) {
	failed := newFolder(t, "lead")
	failed.record.Error = "the homeserver went away"
	runs := []experiment.Run{outage(t).saved(), outage(t).saved(), outage(t).saved(), failed.saved()}
	ask, _ := answers(passing, passing, passing, `{"verdict": "fail"}`, passing, `{"verdict": "unclear"}`)
	review, err := reviewWith(t.Context(), runs, Options{Criteria: []string{"First", "Second"}}, ask)
	must(t, err)
	if all := review.Rates.All; all.Pass != 1 || all.Fail != 1 || all.Unclear != 1 || all.Unjudged != 1 {
		t.Errorf("the runs count as %+v", all)
	}
	wantText(t, strings.Join(strings.Fields(summary(t, review)), " "),
		"3 of 3 100% 44–100% First 1 of 3 33% 6–79% Second 1 of 3 33% 6–79% All of them", "Of 4 runs, 1 had errors and 0 left a message unanswered. The mean cost was $0.5625.", "count in no rate")
	page, err := os.ReadFile(review.Runs[0].Page)
	must(t, err)
	wantText(t, string(page), "Pass rates over 4 runs", "44–100%")
}
