package gateway

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/install"
	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/supervisor"
	"github.com/chela/chela/kernel/internal/supervisor/rogue"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
)

func TestPluginsThatHangOrRefuseAtStartDelayNoReply(t *testing.T) {
	t.Parallel()
	hangs, refuses := rogue.Spec{ID: "hangs", Background: true, Start: "silent"}, rogue.Spec{ID: "refuses", Background: true, Start: "bad-settings"}
	r := newRig(t, basics, settings{telegram: openDMs, plugins: fmt.Sprintf("load: {paths: [%q, %q]}", hangs.Write(t), refuses.Write(t))})
	status := func(id string) (found supervisor.Status) {
		for _, s := range r.supervisor.Status() {
			if s.ID == id {
				found = s
			}
		}
		return found
	}
	r.chat.DM(1, "first")
	r.wantReply(1, "echo: first")
	if s := status("hangs"); s.State != supervisor.Starting || s.LastError != "" {
		t.Errorf("the reply came only once the plugin was %+v", s)
	}
	r.eventually("the other plugin has failed", func() bool { return status("refuses").State == supervisor.Failed })
	wantText(t, status("refuses").LastError, "refused its settings")
	r.chat.DM(1, "second")
	r.wantReply(1, "echo: second")
}

func TestARestartDropsRepliesThatHaveExpired(t *testing.T) {
	t.Parallel()
	r := newRig(t, basics, settings{telegram: openDMs})
	to := identity.Conversation{Channel: "telegram", Account: "default", Kind: identity.Direct, ID: "1"}
	for i, left := range []time.Duration{-time.Minute, time.Hour} {
		body, _ := json.Marshal(object{"key": fmt.Sprint(i), "to": to, "text": fmt.Sprint("reply ", i), "expiresAt": time.Now().Add(left)})
		if err := r.store.Commit(store.PutOutbound(int64(i+1), body)); err != nil {
			t.Fatal(err)
		}
	}
	r.Stop()
	r.start()
	r.wantReply(1, "reply 1")
	wantText(t, r.logged(), "it expired")
	r.eventually("the outbox is empty", func() bool { rows, err := r.store.Outbox(t.Context()); return err == nil && len(rows) == 0 })
}

func TestCallsAndResultsArePairedWhateverIsStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, basics, settings{})
	r.seed(
		session.Entry{Role: session.User, Text: "go"},
		session.Entry{Role: session.Tool, ToolCallID: "lost", ToolName: "act", Text: "an orphan"},
		session.Entry{Role: session.Assistant, ToolCalls: []session.ToolCall{{ID: "a", Name: "act", Arguments: "{}"}, {ID: "b", Name: "act", Arguments: "{}"}}},
		session.Entry{Role: session.Tool, ToolCallID: "b", ToolName: "act", Text: "did b"},
		session.Entry{Role: session.Tool, ToolCallID: "b", ToolName: "act", Text: "did b"},
	)
	r.mustAsk("next")
	var sent struct {
		Messages []struct {
			Role   string
			CallID string `json:"tool_call_id"`
		}
	}
	if err := json.Unmarshal(r.model.Next().Body, &sent); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(sent.Messages); got != "[{system } {user } {assistant } {tool a} {tool b} {user }]" {
		t.Errorf("the provider got %s", got)
	}
}

func TestAnAccessGroupAdmitsItsMembers(t *testing.T) {
	t.Parallel()
	r := newRig(t, basics, settings{
		root:     `accessGroups: {family: {type: "message.senders", members: {telegram: [1], discord: [2]}}}`,
		telegram: `dmPolicy: "allowlist", allowFrom: ["accessGroup:family"]`,
	})
	r.chat.DM(2, "from a stranger")
	r.chat.DM(1, "from the family")
	r.wantReply(1, "echo: from the family")
	wantCount(t, "model calls", r.model.Requests(), 1)
}

func TestATrialRefusesMethodsThatCouldNotBeServed(t *testing.T) {
	t.Parallel()
	r := newRig(t, basics, settings{})
	r.writeFile(manifest.FileName, `{"protocol": 1, "id": "sessions", "version": "1", "command": ["/bin/false"], "methods": [{"name": "sessions.peek", "scope": "operator.read"}]}`)
	staged, err := registry.Stage(r.paths, r.config().Agents[0].Workspace, registry.Record{})
	if err != nil {
		t.Fatal(err)
	}
	err = r.dial().Call(t.Context(), "plugins.try", install.Trial{ID: "sessions", Folder: staged.Record.Folder}, nil)
	if err == nil || !strings.Contains(err.Error(), "give the plugin another id") {
		t.Errorf("got %v", err)
	}
}

// Matrix and IRC do not say who is a program.
func TestASenderWhoAnswersEveryReplyRunsOutOfBudget(t *testing.T) {
	t.Parallel()
	r := newRig(t, basics, settings{telegram: openDMs + `, botLoopProtection: {maxEventsPerWindow: 2, windowSeconds: 3600, cooldownSeconds: 3600}`})
	for i := 0; !strings.Contains(r.logged(), "a bot in a loop"); i++ {
		if i > 0 {
			r.wantReply(1, fmt.Sprint("ping ", i-1))
		}
		if err := r.delivery.Receive("telegram", &pluginv1.DeliverRequest{
			MessageId: fmt.Sprint(i), Text: fmt.Sprint("ping ", i), MaybeBot: true, Sender: &pluginv1.Sender{Id: "1"}, Conversation: &pluginv1.Conversation{Kind: "direct", Id: "1"},
		}); err != nil || i > 2 {
			t.Fatalf("message %d was taken, or failed: %v", i, err)
		}
	}
	wantCount(t, "model calls", r.model.Requests(), 2)
}
