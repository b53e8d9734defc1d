package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/chela/chela/kernel/internal/redact"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

// Invoke makes a unary call, first starting the process if need be.
func (p *Plugin) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	return p.dispatch(ctx, true, func(proc *process) (sent bool, err error) {
		if proc.idleLines != nil {
			sent, err = proc.relay(ctx, method, args.(proto.Message), reply.(proto.Message))
			return sent, proc.finish(ctx, true, err)
		}
		var reached peer.Peer
		err = proc.conn.Invoke(ctx, method, args, reply, append(opts[:len(opts):len(opts)], grpc.Peer(&reached))...)
		return reached.Addr != nil, proc.finish(ctx, true, err)
	})
}

// NewStream opens a stream, first starting the process if need be. The stream is in flight
// until receiving from it fails or ctx ends.
func (p *Plugin) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	endless := method == pluginv1.ChannelService_RunAccount_FullMethodName || method == pluginv1.ToolService_WatchTools_FullMethodName ||
		method == pluginv1.MethodService_OpenSocket_FullMethodName
	s := &stream{ctx: ctx, finite: !endless, oneReply: !desc.ServerStreams}
	err := p.dispatch(ctx, s.finite, func(proc *process) (sent bool, err error) {
		callCtx, cancel := context.WithCancel(ctx)
		if s.ClientStream, err = proc.conn.NewStream(callCtx, desc, method, opts...); err != nil {
			cancel()
			return false, proc.finish(ctx, s.finite, err)
		}
		s.proc, s.cancel, s.cutOff = proc, cancel, proc.drained
		if method == pluginv1.MethodService_OpenSocket_FullMethodName {
			// The new config may forbid what a socket carries, so it does not wait for other calls to drain.
			s.cutOff = proc.stopping
		}
		stopWatching := func() bool { return false }
		if !s.finite {
			stopWatching = context.AfterFunc(s.cutOff, cancel)
		}
		context.AfterFunc(callCtx, func() {
			stopWatching()
			_ = s.end(status.FromContextError(callCtx.Err()).Err())
		})
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// dispatch hands a process to send, which releases it. When that process turns out to have died
// before anything was sent, the call goes to the next one. A call that was sent is never repeated.
func (p *Plugin) dispatch(ctx context.Context, finite bool, send func(*process) (sent bool, err error)) error {
	for retried := false; ; retried = true {
		proc, err := p.acquire(ctx, finite)
		if err != nil {
			return err
		}
		sent := false
		if proc.child.dying() {
			proc.broken.Store(true)
			err = proc.finish(ctx, finite, status.Error(codes.Unavailable, "the process is exiting"))
		} else {
			sent, err = send(proc)
		}
		if err == nil || sent || retried || !isClosed(proc.ended) {
			return err
		}
	}
}

// justNow is how long a message shows that its sender is not hung.
const justNow = 50 * time.Millisecond

type stream struct {
	grpc.ClientStream
	ctx, cutOff      context.Context
	cancel           context.CancelFunc
	proc             *process
	finite, oneReply bool
	// heard is when the last message came, or nil.
	heard atomic.Pointer[time.Time]
	once  sync.Once
	err   error
}

func (s *stream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	switch {
	case errors.Is(err, io.EOF), err == nil && s.oneReply:
		_ = s.end(nil)
	case err != nil:
		if cause := s.end(err); cause != nil {
			return cause
		}
	default:
		s.heard.Store(new(time.Now()))
	}
	return err
}

func (s *stream) end(err error) error {
	s.once.Do(func() {
		if err != nil && s.ctx.Err() == nil && s.cutOff.Err() != nil {
			err = s.proc.plugin.errorf("was stopped")
		}
		// A caller that hangs up on a process that has just spoken has what it came for.
		if heard := s.heard.Load(); heard != nil && errors.Is(s.ctx.Err(), context.Canceled) && time.Since(*heard) < justNow {
			s.proc.release(s.finite)
			s.err = err
		} else {
			s.err = s.proc.finish(s.ctx, s.finite, err)
		}
		s.cancel()
	})
	return s.err
}

// finish releases a call, learns from its outcome, and returns the error to report.
func (proc *process) finish(ctx context.Context, finite bool, err error) error {
	defer proc.release(finite)
	if deadline, ok := ctx.Deadline(); err != nil && ok && !time.Now().Before(deadline) {
		// The plugin's copy of the deadline can fire before ours, and callers ask ctx why a call ended.
		<-ctx.Done()
	}
	p := proc.plugin
	switch code := status.Code(err); {
	case err == nil && finite:
		p.mu.Lock()
		if p.current == proc {
			p.failures = 0
		}
		p.mu.Unlock()
	case err == nil:
	case ctx.Err() != nil || code == codes.DeadlineExceeded:
		nudge(proc.suspect)
	case proc.broken.Load():
		// Waiting gives the cause of death, and makes sure that the next call gets a new process.
		select {
		case <-proc.ended:
			return p.errorf("%v", proc.endErr)
		case <-ctx.Done():
		}
	}
	return err
}

// downError says in a sentence why a plugin cannot take a call. Its code is Unavailable.
type downError string

func (e downError) Error() string              { return string(e) }
func (e downError) GRPCStatus() *status.Status { return status.New(codes.Unavailable, string(e)) }

func (p *Plugin) errorf(format string, args ...any) error {
	return downError(p.sup.clean(fmt.Sprintf("plugin %q ", p.ID()) + fmt.Sprintf(format, args...)))
}

// Sentence turns the error from a call into one line for a person, which names the plugin and
// holds no secret.
func (p *Plugin) Sentence(err error) string {
	var down downError
	if !errors.As(err, &down) {
		return p.errorf("%s", predicate(err)).Error()
	}
	return down.Error()
}

// predicate says what a plugin did to cause err.
func predicate(err error) string {
	s := status.FromContextError(err)
	if rpc := (interface{ GRPCStatus() *status.Status })(nil); errors.As(err, &rpc) {
		s = rpc.GRPCStatus()
	}
	switch code, message := s.Code(), s.Message(); {
	case code == codes.DeadlineExceeded:
		return "did not answer in time"
	case code == codes.Canceled:
		return "was interrupted"
	case code == codes.Unimplemented:
		return "does not serve a call that its manifest promises: " + message
	case code == codes.ResourceExhausted && strings.Contains(message, "larger than max"):
		return fmt.Sprintf("sent, or would have been sent, a message over the limit of %d MiB", pluginv1.MaxMessageBytes>>20)
	case code == codes.Internal && strings.Contains(message, "failed to unmarshal"):
		return "sent a malformed reply"
	case code == codes.Internal && strings.HasPrefix(message, "panic: "):
		return "panicked: " + strings.TrimPrefix(message, "panic: ")
	default:
		return "failed: " + message
	}
}

// clean makes text from a plugin fit for a log or a terminal: one bounded line without secrets.
func (s *Supervisor) clean(text string) string {
	const shown = 4 << 10
	// Masking comes before the last cut, which could otherwise leave half a secret unrecognised.
	text = s.opts.Redact(text[:min(len(text), maxLineBytes)])
	if len(text) > shown {
		text = strings.ToValidUTF8(text[:shown], "") + "…"
	}
	return redact.Visible(strings.ReplaceAll(strings.ReplaceAll(text, "\n", "; "), "\t", "    "))
}
