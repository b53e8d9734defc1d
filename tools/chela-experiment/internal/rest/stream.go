package rest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/tmaxmax/go-sse"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lab"
)

const (
	// keepAlive stays under the idle limits of proxies.
	keepAlive  = 15 * time.Second
	writeLimit = 30 * time.Second
)

func (s *Server) watch(w http.ResponseWriter, r *http.Request) {
	feed, err := s.Lab.Watch(r.PathValue("name"), r.URL.Query().Get("run"), r.Header.Get("Last-Event-ID"))
	if err != nil {
		fail(w, err)
		return
	}
	stream(w, r, feed)
}

func (s *Server) logs(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	follow, err := strconv.ParseBool(cmp.Or(query.Get("follow"), "false"))
	if err != nil {
		fail(w, experiment.Invalid.Errorf("follow must be true or false"))
		return
	}
	feed, err := s.Lab.Logs(r.PathValue("name"), query.Get("run"), query.Get("agent"), r.Header.Get("Last-Event-ID"))
	if err != nil {
		fail(w, err)
		return
	}
	if follow {
		stream(w, r, feed)
		return
	}
	lines, _, err := feed.Next(r.Context())
	if err != nil {
		fail(w, err)
		return
	}
	all := logs[json.RawMessage]{Run: feed.Run.ID, Logs: []json.RawMessage{}}
	for _, line := range lines {
		all.Logs = append(all.Logs, line.JSON)
	}
	answer(w, http.StatusOK, all)
}

// stream sends a feed as events. A browser reconnects when a stream ends, until it is answered 204.
func stream(w http.ResponseWriter, r *http.Request, feed *lab.Feed) {
	session, err := sse.Upgrade(w, r)
	if err != nil {
		fail(w, err)
		return
	}
	var flushed time.Time
	err = feed.Follow(r.Context(), func(lines []lab.Line, ended bool) error {
		if len(lines) == 0 && ended && flushed.IsZero() && session.LastEventID.IsSet() {
			w.WriteHeader(http.StatusNoContent)
			return nil
		}
		if len(lines) == 0 && time.Since(flushed) < keepAlive {
			return nil
		}
		flushed = time.Now()
		send := func(event *sse.Message) error {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeLimit))
			return session.Send(event)
		}
		if len(lines) == 0 {
			var ping sse.Message
			ping.AppendComment("waiting")
			return cmp.Or(send(&ping), session.Flush())
		}
		for _, line := range lines {
			event := sse.Message{ID: sse.ID(line.Cursor)}
			event.AppendData(string(line.JSON))
			if err := send(&event); err != nil {
				return err
			}
		}
		return session.Flush()
	})
	if err != nil && flushed.IsZero() {
		fail(w, err)
	}
}
