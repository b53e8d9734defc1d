package delivery

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

func TestLimitOfAttemptsToSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Service{Options: Options{Redactor: redact.NewLive(), Log: hclog.NewNullLogger()}, ctx: t.Context(), accounts: map[accountKey]*account{{}: {connected: true}}}
		attempts := 0
		err := s.send(s.newReply(identity.Conversation{}, "hello"), func(context.Context, *account, *reply) *pluginv1.SendFailure {
			// The first five are only told to wait, which is no failure.
			if attempts++; attempts <= 5 {
				return &pluginv1.SendFailure{RetryAfterMs: 1000}
			}
			return &pluginv1.SendFailure{Message: "the service is down"}
		})
		if attempts != 25 || err == nil || err.Error() != "the service is down" {
			t.Errorf("after %d attempts: %v", attempts, err)
		}
	})
}

func TestLimitOfADraft(t *testing.T) {
	var d draft
	for range 20 {
		d.note(turn.Event{Kind: turn.TextDelta, Text: strings.Repeat("x", 1000)})
	}
	if len(d.text) != 16<<10 {
		t.Errorf("the draft has %d bytes", len(d.text))
	}
}
