package matrix

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/plugins/internal/markdown"
	"github.com/chela/chela/sdk/channel"
)

func TestLimitsOfARoom(t *testing.T) {
	crowd, text := room{members: map[string]member{}}, ""
	for i := range 25 {
		user := fmt.Sprintf("@user%d:local", i)
		crowd.members[user], text = member{}, text+user+" "
	}
	if mentioned := compose(crowd, channel.Reply{}, markdown.Parse(text)).Mentions.Users; len(mentioned) != 20 {
		t.Errorf("%d people are mentioned", len(mentioned))
	}

	var s state
	for i := range 101 {
		s.awaitKey("!room", fmt.Sprint(i))
	}
	if len(s.Locked) != 100 || s.Locked[0].ID != "1" {
		t.Errorf("%d messages wait for a key, from %s on", len(s.Locked), s.Locked[0].ID)
	}

	var served atomic.Int64
	endless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		page := make([]event, 100)
		for i := range page {
			page[i] = event{ID: fmt.Sprint(served.Add(1)), Time: time.Now().UnixMilli(), Content: json.RawMessage(`{}`)}
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"chunk": page, "end": "earlier"})
	}))
	defer endless.Close()
	a := &account{api: api{REST: chat.REST{HTTP: endless.Client()}, root: endless.URL}, log: hclog.NewNullLogger()}
	if news, err := a.news(t.Context(), "!room", timeline{Limited: true, Previous: "earlier"}); len(news) != 2000 || err != nil {
		t.Errorf("caught up on %d events: %v", len(news), err)
	}
}
