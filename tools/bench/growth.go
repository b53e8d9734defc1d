//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"
)

// keepEverything turns retention off, so that the state grows.
func keepEverything(config object) {
	config["session"].(object)["maintenance"] = object{"mode": "warn"}
}

// soak runs many turns, each in a new session and with five reads, so each leaves ten ledger
// entries. It shows that neither age nor what is stored changes the cost.
func soak(ctx context.Context, p programs) error {
	return withGateway(p.chela, keepEverything, func(g *gateway) error {
		startEmpty, err := g.timeStarts(ctx, 5)
		if err != nil {
			return err
		}
		header("Turns and sessions", "Ledger entries", "Turns a second", "Memory, MiB", "Goroutines", "Descriptors", "Chat turn, ms", "CPU, ms")
		for done, step := 0, 1000; done < *soakTurns; done, step = done+step, *soakTurns/5-(done+step)%(*soakTurns/5) {
			rate, err := atOnce(ctx, step, func(ctx context.Context, i int) error {
				_, err := g.httpTurn(ctx, fmt.Sprint("user", done+i), 5)
				return err
			})
			if err != nil {
				return err
			}
			memory, _ := g.memory()
			g.client.CloseIdleConnections()
			chat, err := g.costOf(100, 20*time.Millisecond, func() (time.Duration, error) { return g.chatTurn(ctx) })
			page, scrapeErr := g.fetch(ctx, http.MethodGet, "/metrics", nil)
			if err = errors.Join(err, scrapeErr); err != nil {
				return err
			}
			row(done+step, int(numberAfter(page, "\nchela_ledger_entries_total ")), rate, memory, int(numberAfter(page, "\ngo_goroutines ")), g.descriptors(), chat.median, chat.cpu)
		}
		startFull, err := g.timeStarts(ctx, 5)
		fmt.Printf("\nStart to first reply: %.1f ms before, %.1f ms after.\n", startEmpty, startFull)
		return err
	})
}

// timeLongSession shows a turn's cost beside the bytes that it must send to the model.
func timeLongSession(ctx context.Context, p programs) error {
	// Several sessions take turns, so that there are many samples at nearly one length.
	const messagesInATurn, sessions, sample = 4, 10, 200
	return withGateway(p.chela, nil, func(g *gateway) error {
		if _, err := g.restart(ctx); err != nil {
			return err
		}
		header("Messages", "Each of two requests, KB", "Turn, ms", "CPU, ms")
		turns := 0
		turn := func() (time.Duration, error) {
			turns++
			return g.httpTurn(ctx, fmt.Sprint("talker", turns%sessions), 1)
		}
		for _, messages := range []int{100, 500, 1000, 1500, 2000} {
			for turns < sessions*messages/messagesInATurn-sample {
				if _, err := turn(); err != nil {
					return err
				}
			}
			c, err := g.costOf(sample, 20*time.Millisecond, turn)
			if err != nil {
				return err
			}
			row(messages, int(g.model.lastBytes.Load()/1000), c.median, c.cpu)
		}
		return nil
	})
}

// holdStreams times a chat turn while other sessions stream from a slow model, and a client that
// is sent all their events reads none.
func holdStreams(ctx context.Context, p programs) error {
	const sessions = 1000
	return withGateway(p.chela, nil, func(g *gateway) error {
		if _, err := g.restart(ctx); err != nil {
			return err
		}
		header("Sessions streaming", "Memory, MiB", "Another chat turn, median ms")
		report := func() error {
			median, err := medianOf(51, 100*time.Millisecond, func() (time.Duration, error) { return g.chatTurn(ctx) })
			memory, _ := g.memory()
			row(g.model.streaming.Load(), memory, median)
			return err
		}
		if err := report(); err != nil {
			return err
		}
		deaf, err := g.connectAndStall(ctx)
		if err != nil {
			return err
		}
		defer deaf.CloseNow() //nolint:errcheck // The gateway may have closed it.
		streams, streamsCtx := errgroup.WithContext(ctx)
		for i := range sessions {
			streams.Go(func() error {
				reply, err := g.complete(streamsCtx, fmt.Sprint("slow", i), slowTask, true)
				if err == nil && !strings.Contains(reply, "nothing") {
					err = fmt.Errorf("a stream ended early: %s", reply[max(0, len(reply)-300):])
				}
				return err
			})
		}
		for g.model.streaming.Load() < sessions && streamsCtx.Err() == nil {
			time.Sleep(50 * time.Millisecond)
		}
		err = report()
		close(g.model.release)
		return errors.Join(err, streams.Wait())
	})
}

// connectAndStall signs in to the operator socket, and then never reads from it.
func (g *gateway) connectAndStall(ctx context.Context) (*websocket.Conn, error) {
	conn, _, err := websocket.Dial(ctx, g.url(), nil) //nolint:bodyclose // The library owns the body.
	if err != nil {
		return nil, err
	}
	hello := fmt.Sprintf(`{"type": "req", "id": "1", "method": "connect", "params": {"minProtocol": 4, "maxProtocol": 4, "role": "operator",
		"scopes": ["operator.read"], "client": {"id": "cli", "version": "1", "platform": "linux", "mode": "cli"}, "auth": {"token": %q}}}`, token)
	_, _, err = conn.Read(ctx)
	err = errors.Join(err, conn.Write(ctx, websocket.MessageText, []byte(hello)))
	if _, welcome, readErr := conn.Read(ctx); err != nil || readErr != nil || !strings.Contains(string(welcome), "hello-ok") {
		return nil, errors.Join(fmt.Errorf("the socket answered %.300s", welcome), err, readErr, conn.CloseNow())
	}
	return conn, nil
}
