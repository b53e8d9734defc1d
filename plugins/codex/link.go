package codex

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// oldestCodex is the first version whose environments can be replaced, on which all else rests.
const oldestCodex = "0.143.0"

// link is one connection to the app-server.
type link struct {
	*peer
	server  *serverSettings
	reading sync.WaitGroup
	// version is set by greet.
	version []int
}

// dial attaches to the app-server, or starts one in the agent's home with these settings.
func dial(ctx context.Context, server *serverSettings, agentID string, overrides object) (*link, error) {
	connection, err := connect(ctx, server, agentID, overrides)
	if err != nil {
		return nil, err
	}
	return &link{peer: newPeer(connection), server: server}, nil
}

// listen gives h what Codex sends, until close.
func (l *link) listen(ctx context.Context, h handler) { l.reading.Go(func() { l.serve(ctx, h) }) }

func (l *link) close() {
	l.frames.Close()
	l.reading.Wait()
}

// request asks Codex for something that it should do at once.
func (l *link) request(ctx context.Context, method string, params object, result any) error {
	late := fmt.Errorf("there was no answer from Codex to %s within %s; try again, or raise %s.requestTimeoutMs", method, l.server.timeout(), serverKey)
	ctx, cancel := context.WithTimeoutCause(ctx, l.server.timeout(), late)
	defer cancel()
	err := l.call(ctx, method, params, result)
	if isRefusal(err) {
		return fmt.Errorf("a request to Codex (%s) was refused: %w", method, err)
	}
	return err
}

func isRefusal(err error) bool { return errors.As(err, new(*rpcError)) }

func (l *link) greet(ctx context.Context) error {
	var hello struct{ UserAgent string }
	err := l.request(ctx, "initialize", object{"clientInfo": object{"name": "chela", "version": version}, "capabilities": object{"experimentalApi": true}}, &hello)
	if err != nil {
		return err
	}
	l.notify("initialized", nil)
	l.version, err = checkVersion(hello.UserAgent)
	return err
}

// checkVersion reads a user agent such as "chela/0.177.3 (Debian 12.0.0; x86_64)".
func checkVersion(userAgent string) ([]int, error) {
	parse := func(text string) (v [3]int, err error) {
		_, err = fmt.Sscanf(text, "%d.%d.%d", &v[0], &v[1], &v[2])
		return v, err
	}
	_, text, _ := strings.Cut(userAgent, "/")
	text, _, _ = strings.Cut(text, " ")
	found, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("the Codex app-server gave no version in %.80q; Chela needs %s or newer, from %s", userAgent, oldestCodex, installHint)
	}
	oldest, _ := parse(oldestCodex)
	if order := slices.Compare(found[:], oldest[:]); order < 0 || order == 0 && strings.Contains(text, "-") {
		return nil, fmt.Errorf("this Codex is version %.40s, and Chela needs %s or newer; update it with %s", text, oldestCodex, installHint)
	}
	return found[:], nil
}
