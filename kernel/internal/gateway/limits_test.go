package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/hook"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/ledger"
	"github.com/chela/chela/kernel/internal/store"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk/manifest"
	fakeopenai "github.com/chela/chela/tools/fake/openai"
	faketelegram "github.com/chela/chela/tools/fake/telegram"
)

func TestLimitsOfAStep(t *testing.T) {
	r := newRig(t, basics, settings{})
	calls := func(n int) fakeopenai.Script {
		return fakeopenai.UseTools(slices.Repeat([]fakeopenai.Call{{Name: "act", Arguments: `{"text": "x"}`}}, n)...)
	}
	r.model.SetScript(calls(129))
	r.wantFailure("go", "the limit is 128")

	// The first sixteen wait for each other, so a seventeenth that did not wait for them would be seen.
	var started, running, most atomic.Int32
	together := make(chan struct{})
	on(r, "act", func(actArgs) string {
		if now := running.Add(1); now > 16 {
			most.Store(now)
		}
		defer running.Add(-1)
		if started.Add(1) == 16 {
			close(together)
		}
		<-together
		return "done"
	})
	r.model.SetScript(calls(128))
	if r.mustAsk("go"); started.Load() != 128 || most.Load() != 0 {
		t.Errorf("%d calls ran, and %d at once", started.Load(), most.Load())
	}
}

func TestLimitsOfAChannelsMessage(t *testing.T) {
	r := newRig(t, basics, settings{telegram: openDMs + `, groupPolicy: "open", streaming: "off"`})
	deliver := func(in *pluginv1.DeliverRequest, kind, chat string) {
		t.Helper()
		in.Account, in.Sender, in.Conversation = "default", &pluginv1.Sender{Id: "1"}, &pluginv1.Conversation{Kind: kind, Id: chat}
		if err := r.delivery.Receive("telegram", in); err != nil {
			t.Fatal(err)
		}
	}
	deliver(&pluginv1.DeliverRequest{MessageId: strings.Repeat("1", 257), Text: "unheard"}, "direct", "1")
	wantText(t, r.logged(), "ids of 1 to 256 bytes")

	// Each is too large to be fetched, which is said of the ten that are taken.
	deliver(&pluginv1.DeliverRequest{MessageId: "files", Attachments: slices.Repeat([]*pluginv1.Attachment{{Name: "a", Size: 21 << 20}}, 12)}, "direct", "1")
	if reply := r.wantReply(1, "2 more attachments were not taken"); strings.Count(reply.Text, "limit of 20 MiB") != 10 {
		t.Errorf("got %s", reply.Text)
	}

	for i := range 40 {
		deliver(&pluginv1.DeliverRequest{MessageId: fmt.Sprint(i), Text: strings.Repeat("talk ", 300) + "tail"}, "group", "-5")
	}
	r.model.SetScript(fakeopenai.Sequence(fakeopenai.Say("heard")))
	deliver(&pluginv1.DeliverRequest{MessageId: "1000", Text: "well?", Mentioned: true}, "group", "-5")
	r.wantReply(-5, "heard")
	requests := r.model.Requests()
	if heard := requests[len(requests)-1].User(); strings.Contains(heard, "tail") || len(heard) < 30<<10 || len(heard) > 33<<10 {
		t.Errorf("the room's talk came to %d bytes", len(heard))
	}
}

func TestLimitsOfTheInboxAndTheOutbox(t *testing.T) {
	r := newRig(t, basics, settings{telegram: openDMs})
	to := identity.Conversation{Channel: "telegram", Account: "default", Kind: identity.Direct, ID: "1"}
	const chat = `{"channel": "telegram", "account": "default", "kind": "direct", "id": "1"}`
	ops := []store.Op{
		store.PutOutbound(1, []byte(`{"key": "k", "to": `+chat+`, "text": "stale", "expiresAt": "2020-01-01T00:00:00Z"}`)),
		store.PutInbound(2, []byte(`{"runId": "r", "agentId": "main", "sessionKey": "agent:main:main", "conversation": `+chat+`, "text": "fatal"}`)),
		r.ledger.Op(ledger.Entry{Kind: ledger.Allowed, Session: "agent:main:main", Run: "r", Call: "ended"}),
		r.ledger.Op(ledger.Entry{Kind: ledger.Outcome, Session: "agent:main:main", Run: "r", Call: "ended", Outcome: "ok"}),
		r.ledger.Op(ledger.Entry{Kind: ledger.Allowed, Session: "agent:main:main", Run: "r", Call: "running"}),
		r.ledger.Op(ledger.Entry{Kind: ledger.Asked, Session: "agent:main:main", Run: "r", Call: "waiting"}),
	}
	if err := r.store.Commit(append(ops, slices.Repeat([]store.Op{store.CountResume(2)}, 5)...)...); err != nil {
		t.Fatal(err)
	}
	r.Stop()
	r.start()
	r.wantReply(1, "went down 6 times")
	r.wantLedger("allowed outcome:ok allowed asked outcome:unknown answered:cancelled")
	wantText(t, r.logged(), "it expired")

	r.chat.FailNext("sendMessage", faketelegram.Flood(3600))
	for range 1025 {
		if err := r.delivery.Send(to, "queued"); err != nil {
			t.Fatal(err)
		}
	}
	wantText(t, r.logged(), "too many replies wait")
	if waiting := r.delivery.Accounts()[0].Waiting; waiting > 1024 {
		t.Errorf("%d replies are in memory", waiting)
	}
}

func TestLimitOfWaitingApprovals(t *testing.T) {
	r := newRig(t, basics, settings{})
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1025)
	for range cap(ended) {
		go func() {
			_, _, err := r.approvals.Ask(ctx, operatorRun(), ledger.Entry{Tool: "act"}, approval.Request{Timeout: time.Hour})
			ended <- err
		}()
	}
	r.eventually("each waits or has been refused", func() bool { return len(r.approvals.List())+len(ended) == cap(ended) })
	if waiting := len(r.approvals.List()); waiting != 1024 {
		t.Errorf("%d approvals wait", waiting)
	}
	cancel()
	wantText(t, fmt.Sprint(<-ended), "1024 approvals are already waiting")
	for range cap(ended) - 1 {
		<-ended
	}
}

func TestLimitOfEventsThatWaitForAPlugin(t *testing.T) {
	r := newRig(t, withHooks, settings{})
	stuck := make(chan struct{})
	on(r, string(manifest.SessionEnd), func(any) any { <-stuck; return nil })
	for range 1100 {
		r.hooks.Observe(manifest.SessionEnd, operatorRun(), hook.Event{})
	}
	close(stuck)
	r.eventually("the loss is logged", func() bool { return strings.Contains(r.logged(), "dropped") })
	// The event of the start may have held one place.
	r.eventually("those that waited arrive", func() bool { return len(r.pulled(string(manifest.SessionEnd))) >= 1023 })
}
