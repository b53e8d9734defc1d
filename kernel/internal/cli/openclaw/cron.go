package openclaw

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/config"
	"github.com/chela/chela/kernel/internal/host"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/pathname"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/manifest"
)

const (
	cronPlugin = "cron"
	jobsName   = "cron/jobs.json"
)

// oldJob is a job as any release of OpenClaw stored it.
type oldJob struct {
	ID, JobID, Name, AgentID  string
	SessionKey, SessionTarget string
	DeclarationKey            string
	Enabled, DeleteAfterRun   *bool
	CreatedAtMs               whole
	Trigger                   any
	Owner                     struct{ AgentID, SessionKey, AccountID string }
	CreatedActor              struct{ Source, ID string }
	ScheduledToolPolicy       struct{ Mode string }
	ToolsAllowProvenance      struct {
		ChannelRequester struct{ Channel, AccountID, SenderID string }
	}
	Schedule struct {
		schedule
		AtMs whole
	}
	Payload struct {
		payload
		Text string
		// The oldest jobs say here where the reply goes.
		Deliver *bool
		Channel string
		To      id
	}
	Delivery struct {
		Mode, Channel, AccountID string
		To, ThreadID             id
	}
}

// newJob is what the cron plugin adopts from the folder "incoming" when it next starts.
type newJob struct {
	ID             string   `json:"id"`
	Name           string   `json:"name"`
	AgentID        string   `json:"agentId"`
	Enabled        bool     `json:"enabled"`
	DeleteAfterRun bool     `json:"deleteAfterRun"`
	CreatedAtMs    whole    `json:"createdAtMs"`
	Schedule       schedule `json:"schedule"`
	SessionTarget  string   `json:"sessionTarget"`
	Payload        payload  `json:"payload"`
	Delivery       struct {
		Mode string `json:"mode"`
		hostcall.Target
	} `json:"delivery"`
	RunsAs    string        `json:"runsAs"`
	Authority sdk.Authority `json:"authority"`
	Replace   bool          `json:"replace"`
}

type schedule struct {
	Kind     string `json:"kind"`
	At       string `json:"at,omitempty"`
	EveryMs  whole  `json:"everyMs,omitempty"`
	AnchorMs whole  `json:"anchorMs,omitempty"`
	Expr     string `json:"expr,omitempty"`
	TZ       string `json:"tz,omitempty"`
}

type payload struct {
	Kind           string   `json:"kind"`
	Message        string   `json:"message"`
	Model          string   `json:"model,omitempty"`
	TimeoutSeconds whole    `json:"timeoutSeconds,omitempty"`
	ToolsAllow     []string `json:"toolsAllow,omitzero"`
}

func (m *mover) carryJobs(ctx context.Context) {
	rows, err := m.state.rows(ctx, "cron_jobs", "ORDER BY sort_order")
	if m.failed("job", stateDatabase, err) {
		return
	}
	var file struct{ Jobs []json.RawMessage }
	if len(rows) > 0 {
		m.superseded("job", jobsName)
	} else if m.failed("job", jobsName, m.source.decode(jobsName, &file)) {
		return
	}
	// The table keeps the jobs of every cron.store that there has been, and only one of them runs.
	several := slices.ContainsFunc(rows, func(r row) bool { return r["store_key"] != rows[0]["store_key"] })
	for _, r := range rows {
		if several && m.draft.apply(r["store_key"], ".") != "./"+jobsName {
			m.add(Skipped, "job", r["name"], "it belongs to another store, %s", r["store_key"])
		} else {
			file.Jobs = append(file.Jobs, json.RawMessage(r["job_json"]))
		}
	}
	for i, text := range file.Jobs {
		var old oldJob
		err := unmarshal(text, &old)
		old.ID = cmp.Or(old.ID, old.JobID)
		name := cmp.Or(old.Name, old.ID, fmt.Sprint("number ", i+1))
		if m.failed("job", name, err) {
			continue
		}
		old.AgentID = strings.ToLower(cmp.Or(old.AgentID, old.Owner.AgentID, m.draft.snap.DefaultAgent))
		if old.Payload.Kind == "heartbeat" {
			m.carryChecklist(ctx, old)
		}
		if why := m.unfit(old); why != "" {
			m.add(Skipped, "job", name, "%s", why)
		} else {
			m.carryJob(ctx, name, old)
		}
	}
}

// carryChecklist writes HEARTBEAT.md, which newer releases of OpenClaw keep in the database.
func (m *mover) carryChecklist(ctx context.Context, heartbeat oldJob) {
	rows, err := m.state.rows(ctx, "cron_job_scratch", "WHERE job_id = ? AND content != ''", heartbeat.ID)
	agent, known := m.draft.snap.Agent(heartbeat.AgentID)
	if m.failed("job", heartbeat.Name, err) || len(rows) == 0 || !known {
		return
	}
	name, inside := pathname.Below(m.draft.paths.State, filepath.Join(agent.Workspace, "HEARTBEAT.md"))
	if !inside || m.isReserved(name) || m.source.has(name) {
		m.add(Skipped, "job", heartbeat.Name, "its checklist is not written to the workspace, which is not Chela's or has a HEARTBEAT.md")
		return
	}
	outcome, err := m.target.carryText(name, []byte(rows[0]["content"]))
	m.settle(outcome, err, "workspace", name, "the heartbeat's checklist")
}

// unfit says why a job cannot be carried, if it cannot.
func (m *mover) unfit(old oldJob) string {
	_, known := m.draft.snap.Agent(old.AgentID)
	switch kind := old.Payload.Kind; {
	case kind == "heartbeat":
		return "it is OpenClaw's heartbeat; Chela's follows the config's heartbeat block and HEARTBEAT.md"
	case strings.HasPrefix(old.DeclarationKey, "skill-collection-review:"), strings.HasPrefix(old.DeclarationKey, "memory-core:"), strings.HasPrefix(old.Payload.Text+old.Payload.Message, "__openclaw_"):
		return "it is OpenClaw's own housekeeping"
	case kind != "agentTurn" && kind != "systemEvent":
		return fmt.Sprintf("its payload is of kind %q, and Chela's jobs are agents' turns; add one that tells the agent what to run", kind)
	case strings.TrimSpace(old.Payload.Message+old.Payload.Text) == "":
		return "it has no message"
	case old.Trigger != nil:
		return "a script decides whether it runs, which Chela cannot do"
	case old.Schedule.Kind != "at" && old.Schedule.Kind != "every" && old.Schedule.Kind != "cron":
		return fmt.Sprintf("its schedule is of kind %q, and Chela has at, every and cron", old.Schedule.Kind)
	case !known:
		return fmt.Sprintf("the config has no agent %q", old.AgentID)
	}
	return ""
}

func (m *mover) carryJob(ctx context.Context, name string, old oldJob) {
	job, creator := m.translate(old), m.creatorOf(old)
	job.RunsAs = creator.Sender.String()
	if creator.Sender.Operator {
		job.RunsAs = "operator"
	}
	job.route(old, creator.Conversation, m.sessionKey(old.AgentID, old.SessionKey, nil))
	if why := job.flaw(old); why != "" {
		job.Enabled = false
		m.add(Note, "job", name, "it comes disabled, because %s; mend it with `chela cron edit`", why)
	}
	text, _ := json.Marshal(job) // It holds only plain values.
	outcome, err := m.target.carry("job "+job.ID, digest(text), absent, func(outcome Outcome) (err error) {
		// With no authority, a job is the plugin's own.
		if job.Replace = outcome == Replaced; creator.Sender.Channel != identity.PluginChannel {
			if job.Authority, err = host.Vouch(ctx, m.To, cronPlugin, creator); err != nil {
				return err
			}
		}
		dir := registry.DataDir(config.Paths{}, cronPlugin)
		text, _ := json.Marshal(job)
		if err := m.target.write(filepath.Join(dir, manifest.StayUpFile), bytes.NewReader(nil), 0, time.Time{}); err != nil {
			return err
		}
		return m.target.write(filepath.Join(dir, "incoming", job.ID+".json"), bytes.NewReader(text), 0, time.Time{})
	})
	m.settle(outcome, err, "job", name, map[bool]string{true: "runs as " + job.RunsAs, false: "disabled"}[job.Enabled])
}

func (m *mover) translate(old oldJob) *newJob {
	job := &newJob{
		ID: strings.ToLower(old.ID), Name: old.Name, AgentID: old.AgentID, Enabled: old.Enabled == nil || *old.Enabled, CreatedAtMs: old.CreatedAtMs,
		Schedule: old.Schedule.schedule, SessionTarget: old.SessionTarget, Payload: old.Payload.payload,
	}
	job.Payload.Message = m.draft.apply(cmp.Or(old.Payload.Message, old.Payload.Text), m.To.State)
	if job.ID == "" || len(job.ID) > 64 || strings.Trim(job.ID, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		job.ID = digest(fmt.Append(nil, old.ID, old.Name, old.Schedule, old.Payload.Message, old.Payload.Text))[:16]
	}
	switch s := &job.Schedule; s.Kind {
	case "at":
		job.DeleteAfterRun = old.DeleteAfterRun == nil || *old.DeleteAfterRun
		if s.At == "" && old.Schedule.AtMs > 0 {
			s.At = time.UnixMilli(int64(old.Schedule.AtMs)).UTC().Format(time.RFC3339Nano)
		} else if len(s.At) == len(time.DateOnly) {
			s.At += "T00:00"
		}
		s.TZ = "UTC" // That is how OpenClaw reads a time without an offset.
	case "every":
		s.AnchorMs = cmp.Or(s.AnchorMs, old.CreatedAtMs)
	}
	if key, named := strings.CutPrefix(old.SessionTarget, "session:"); named {
		job.SessionTarget = "session:" + m.sessionKey(old.AgentID, key, nil)
	} else if old.SessionTarget == "current" && old.SessionKey != "" {
		job.SessionTarget = "session:" + m.sessionKey(old.AgentID, old.SessionKey, nil)
	} else if job.SessionTarget = "isolated"; old.SessionTarget == "main" || old.SessionTarget == "" && old.Payload.Kind == "systemEvent" {
		job.SessionTarget = "main"
	}
	return job
}

// creatorOf returns the authority that OpenClaw recorded for a job. Where it recorded none, the job
// gets the plugin's own, which is not an owner's.
func (m *mover) creatorOf(old oldJob) identity.Run {
	by := old.ToolsAllowProvenance.ChannelRequester
	// The actor is whoever opened the session, so it is the creator only in a chat that is theirs alone.
	if chat := chatOf(old.Owner.SessionKey); by.SenderID == "" && old.CreatedActor.Source == "channel" && !chat.IsRoom() && strings.EqualFold(chat.ID, old.CreatedActor.ID) {
		by.Channel, by.AccountID, by.SenderID = chat.Channel, old.Owner.AccountID, old.CreatedActor.ID
	}
	switch {
	case by.SenderID != "" && by.Channel != identity.PluginChannel:
		sender := identity.Sender{Channel: by.Channel, Account: cmp.Or(by.AccountID, config.DefaultAccount), ID: by.SenderID}
		run := identity.Run{AgentID: old.AgentID, Sender: sender}
		run.SessionKey = m.sessionKey(old.AgentID, cmp.Or(old.Owner.SessionKey, old.SessionKey), nil)
		if run.Conversation = roomOf(run.SessionKey); !run.Conversation.IsRoom() {
			run.Conversation = identity.Conversation{Channel: by.Channel, Kind: identity.Direct, ID: by.SenderID}
		}
		run.Conversation.Account = sender.Account
		return run
	case old.ScheduledToolPolicy.Mode == "trusted":
		return identity.Run{Sender: identity.Operator()}
	}
	return identity.Run{Sender: identity.Plugin(cronPlugin)}
}

// route says where the reply goes: to the place that the job names, else to the chat in which it was
// set, else to the owner who wrote last.
func (job *newJob) route(old oldJob, origin identity.Conversation, key string) {
	d, was := &job.Delivery, old.Delivery
	d.Mode = "announce"
	if was.Mode == "none" || was.Mode == "webhook" || was.Mode == "" && old.Payload.Deliver != nil && !*old.Payload.Deliver {
		d.Mode = "none"
		return
	}
	d.Target = hostcall.Target{
		Channel: cmp.Or(was.Channel, old.Payload.Channel, "last"), AccountID: was.AccountID, To: string(cmp.Or(was.To, old.Payload.To)), ThreadID: string(was.ThreadID),
	}
	d.To = strings.TrimPrefix(d.To, d.Channel+":")
	if origin.ID == "" {
		origin = chatOf(key)
	}
	switch {
	case d.To == "" && origin.ID != "" && (d.Channel == "last" || d.Channel == origin.Channel):
		d.Target = hostcall.Target{Channel: origin.Channel, AccountID: cmp.Or(d.AccountID, origin.Account), To: origin.ID, ThreadID: cmp.Or(d.ThreadID, origin.Thread)}
		if origin.IsRoom() {
			d.To = "channel:" + d.To
		}
	case d.To == "":
		d.Channel = "last"
	case d.Channel == "telegram" && strings.Count(d.To, ":") == 1 && strings.HasPrefix(d.To, "-"):
		d.To = strings.Replace(d.To, ":", ":topic:", 1)
	}
}

// chatOf is roomOf for a key that may also name a person on a channel.
func chatOf(key string) identity.Conversation {
	if parts := strings.SplitN(key, ":", 5); len(parts) == 5 && parts[3] == identity.Direct {
		return identity.Conversation{Channel: parts[2], Kind: identity.Direct, ID: parts[4]}
	}
	return roomOf(key)
}

// flaw says why a job would not do here what it did there. The plugin checks the rest of a schedule.
func (job *newJob) flaw(old oldJob) string {
	expr := strings.NewReplacer("JUL", "", "WED", "").Replace(strings.ToUpper(job.Schedule.Expr))
	switch _, err := time.LoadLocation(job.Schedule.TZ); {
	case old.Delivery.Mode == "webhook":
		return "Chela cannot post its reply to a webhook"
	case err != nil:
		return fmt.Sprintf("%q is not a time zone", job.Schedule.TZ)
	case !strings.HasPrefix(expr, "@") && strings.ContainsAny(expr, "LW#+"), len(strings.Fields(expr)) > 6:
		return fmt.Sprintf("%q has L, W, #, + or a year, which Chela's cron expressions lack", job.Schedule.Expr)
	}
	return ""
}
