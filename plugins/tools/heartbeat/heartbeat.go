// Package heartbeat has agents look at their HEARTBEAT.md at intervals, and passes on what they
// find. A beat has the plugin's own authority, which is no owner's, and costs no model call when
// there is nothing to check or nobody to tell.
package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/plugins/internal/delegate"
	"github.com/chela/chela/plugins/internal/statefile"
	"github.com/chela/chela/plugins/internal/textfile"
	"github.com/chela/chela/plugins/internal/when"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
)

const (
	checklistFile     = "HEARTBEAT.md"
	maxChecklistBytes = 16 << 10
	// repeatAfter is how long the same alert is not sent again.
	repeatAfter   = 24 * time.Hour
	defaultPrompt = "Go through the checklist below, and nothing from earlier chats. If nothing needs anyone's attention, answer exactly " + hostcall.NoReply + "."
)

// beat is one agent's heartbeat, with the gateway's defaults filled in.
type beat struct {
	AgentID         string `json:"agentId"`
	Workspace       string `json:"workspace"`
	Every           string `json:"every"`
	Prompt          string `json:"prompt,omitempty"`
	Model           string `json:"model,omitempty"`
	Session         string `json:"session,omitempty"`
	IsolatedSession bool   `json:"isolatedSession,omitempty"`
	Target          string `json:"target"`
	To              string `json:"to,omitempty"`
	AccountID       string `json:"accountId,omitempty"`
	TimeoutSeconds  int    `json:"timeoutSeconds,omitempty"`
	ActiveHours     hours  `json:"activeHours"`

	every time.Duration
	zone  *time.Location
}

// answer is what an agent's last beat said. Its JSON form is stored.
type answer struct {
	Digest string    `json:"digest"`
	At     time.Time `json:"at"`
}

type hours struct {
	Start    string `json:"start"`
	End      string `json:"end"`
	Timezone string `json:"timezone,omitempty"`
}

// Plugin returns the heartbeat.
func Plugin() sdk.Plugin {
	var config struct {
		Beats []beat `json:"beats,omitempty"`
	}
	return sdk.Plugin{
		ID:          "heartbeat",
		Version:     "0.1.0",
		Description: "Has agents go through a checklist at intervals",
		Config:      &config,
		Permissions: sdk.Permissions{Workspace: "read", Methods: []string{string(hostcall.RunTurn), string(hostcall.Send), string(hostcall.ReadSession)}},
		Provides:    []sdk.Capability{sdk.OnDemand("beats")},
		Init: func(context.Context) error {
			for i := range config.Beats {
				if err := config.Beats[i].check(); err != nil {
					return sdk.ConfigErrorf("the heartbeat of agent %q: %w", config.Beats[i].AgentID, err)
				}
			}
			return nil
		},
		Background: func(ctx context.Context) error {
			var beating sync.WaitGroup
			for _, b := range config.Beats {
				beating.Go(func() { b.run(ctx) })
			}
			beating.Wait()
			return nil
		},
	}
}

func (b *beat) check() (err error) {
	if b.every, err = when.Duration(b.Every); err != nil {
		return err
	} else if b.every < time.Second {
		return errors.New("every must be at least a second")
	}
	for _, clock := range []*string{&b.ActiveHours.Start, &b.ActiveHours.End} {
		if at, err := time.Parse("15:04", *clock); err == nil {
			*clock = at.Format("15:04")
		} else if *clock != "24:00" {
			return fmt.Errorf("%.20q in activeHours is not a time such as 08:30", *clock)
		}
	}
	b.zone, err = when.Zone(b.ActiveHours.Timezone)
	return err
}

// covers takes a window that ends before it starts to run through midnight.
func (h hours) covers(t time.Time) bool {
	clock := t.Format("15:04")
	if h.Start <= h.End {
		return h.Start <= clock && clock < h.End
	}
	return h.Start <= clock || clock < h.End
}

// next returns the first beat after now. Beats fall on multiples of the interval, so that restarts
// neither bring one forward nor put it off, and one outside the active hours waits for their start.
func (b *beat) next(now time.Time) time.Time {
	start, _ := time.Parse("15:04", b.ActiveHours.Start) // 24:00 is left as midnight.
	for due := now.Truncate(b.every); ; due = due.Add(b.every) {
		at := due.In(b.zone)
		for day := at; !b.ActiveHours.covers(due.In(b.zone)) && !at.After(due); day = day.AddDate(0, 0, 1) {
			at = time.Date(day.Year(), day.Month(), day.Day(), start.Hour(), start.Minute(), 0, 0, b.zone)
		}
		if at.After(now) {
			return at
		}
	}
}

func (b *beat) run(ctx context.Context) {
	log, last := sdk.HostFrom(ctx).Log().With("agent", b.AgentID), ""
	for {
		at := b.next(time.Now())
		if !when.Sleep(ctx, at, nil) {
			return
		}
		if err := b.once(ctx, at); err == nil || ctx.Err() != nil {
			last = ""
		} else if err.Error() != last {
			last = err.Error()
			log.Warn("a heartbeat did not go through", "reason", err)
		}
	}
}

func (b *beat) once(ctx context.Context, at time.Time) error {
	now := time.Now().In(b.zone)
	checklist, err := b.checklist()
	if err != nil || checklist == "" && b.Prompt == "" || !b.ActiveHours.covers(now) {
		return err
	}
	turn := hostcall.Turn{
		ID: fmt.Sprint(b.AgentID, "@", at.UnixMilli()), AgentID: b.AgentID, SessionKey: b.Session, Model: b.Model, TimeoutSeconds: b.TimeoutSeconds,
		Message: strings.TrimSpace(fmt.Sprintf("[Heartbeat. It is %s.]\n\n%s\n\n%s", now.Format("Monday 2006-01-02 15:04 MST"), cmp.Or(b.Prompt, defaultPrompt), checklist)),
	}
	if b.IsolatedSession {
		turn.SessionKey, turn.Isolated = "", "main"
	}
	alert := hostcall.Message{Target: hostcall.Target{Channel: b.Target, AccountID: b.AccountID, To: b.To}, AgentID: b.AgentID, ID: turn.ID, DryRun: true}
	if b.Target != "none" {
		if _, err := hostcall.Send.Call(ctx, "", alert); err != nil {
			return err
		}
	}
	if busy(ctx, turn) {
		return nil
	}
	result := delegate.Run(ctx, "", turn)
	switch {
	case result.Status == hostcall.Failed:
		return errors.New(result.Text)
	case result.Status != hostcall.Done || b.Target == "none":
		return nil
	}
	alert.Text, alert.DryRun = result.Text, false
	return postNews(ctx, alert)
}

// postNews posts an answer unless it is the same as the last.
func postNews(ctx context.Context, alert hostcall.Message) error {
	path := chat.StateDir(ctx, alert.AgentID) + ".json"
	var last answer
	_ = statefile.Load(path, &last) // At worst an alert is repeated.
	this := answer{chat.Digest(alert.Text), time.Now()}
	if this.Digest == last.Digest && this.At.Sub(last.At) < repeatAfter {
		return nil
	}
	if err := delegate.Post(ctx, "", alert); err != nil {
		return err
	}
	return statefile.Save(path, this)
}

// busy reports whether the turn's session is at work. A beat gives way to people.
func busy(ctx context.Context, turn hostcall.Turn) bool {
	turn.DryRun = true
	found, err := hostcall.RunTurn.Call(ctx, "", turn)
	if err != nil {
		return false // The turn itself will say what is wrong.
	}
	session, _ := hostcall.ReadSession.Call(ctx, "", hostcall.SessionQuery{Key: found.SessionKey})
	return session.Turns > 0
}

// checklist returns the file's text, or "" if it is missing or holds only headings and empty items.
func (b *beat) checklist() (string, error) {
	root, err := os.OpenRoot(b.Workspace)
	if err != nil {
		return "", err
	}
	defer root.Close()
	text, err := textfile.Read(root, checklistFile, maxChecklistBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	for line := range strings.Lines(text) {
		if line = strings.Trim(line, " \t\n-*[]`"); line != "" && line[0] != '#' && !strings.HasPrefix(line, "<!--") {
			return text, err
		}
	}
	return "", err
}
