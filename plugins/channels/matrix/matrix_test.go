package matrix

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/sdk/channel"
)

// The end-to-end tests use real homeservers. These are for what those cannot be made to do.

type silence struct{}

func (silence) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestASyncThatIsNeverAnsweredFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &account{api: api{REST: chat.REST{HTTP: &http.Client{Transport: silence{}}, Service: "the homeserver"}, root: "http://127.0.0.1"}}
		began := time.Now()
		if err := a.sync(t.Context(), nil); err == nil || time.Since(began) != time.Minute {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

func TestPartsFitAnEventOnceTheyAreEscaped(t *testing.T) {
	const line, lines = "if a <b && c> d {}\n", 3000
	found := 0
	for _, part := range new(account).split(channel.Reply{Text: "```go\n" + strings.Repeat(line, lines) + "```"}) {
		m := render(part)
		code, opened := strings.CutPrefix(m.HTML, `<pre><code class="language-go">`)
		code, closed := strings.CutSuffix(code, "</code></pre>")
		if size := len(marshal(m)); size > maxContentBytes || !opened || !closed || strings.ContainsAny(code, "<>") {
			t.Fatalf("a part of %d bytes starts %.80q", size, m.HTML)
		}
		found += strings.Count(code, "&lt;b &amp;&amp; c&gt;")
	}
	if found != lines {
		t.Errorf("%d of %d lines are left", found, lines)
	}
}

func TestAnySenderMayBeABotAndANoticeIsFromOne(t *testing.T) {
	a := &account{self: "@me:local"}
	for kind, bot := range map[string]bool{"m.text": false, "m.notice": true} {
		e := event{ID: "$1", Type: typeMessage, Sender: "@ada:local", Content: marshal(object{"msgtype": kind, "body": "hi"})}
		if m, err := a.read(t.Context(), room{id: "!r:local"}, e); err != nil || !m.MaybeBot || m.Sender.Bot != bot {
			t.Errorf("%s gave %+v, %v", kind, m, err)
		}
	}
}
