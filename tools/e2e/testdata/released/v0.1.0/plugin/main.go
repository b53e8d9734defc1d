// Released is a plugin as an author wrote it against one release of the SDK. Every later version must
// build and run it as it stands, so it is never edited once that release is out.
package main

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/channel"
	"github.com/chela/chela/sdk/code"
	"github.com/chela/chela/sdk/decision"
	"github.com/chela/chela/sdk/executor"
	"github.com/chela/chela/sdk/harness"
	"github.com/chela/chela/sdk/hook"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/manifest"
	"github.com/chela/chela/sdk/method"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/tool"
	"github.com/chela/chela/sdk/view"
	"github.com/chela/chela/sdk/worker"
)

//go:embed view.js
var files embed.FS

type settings struct {
	Greeting string `json:"greeting"`
}

type note struct {
	Text string `json:"text"`
}

type plugin struct {
	settings settings
	found    tool.Set
	said     chan string

	mu   sync.Mutex
	seen []string
}

func main() {
	p := &plugin{said: make(chan string, 8)}
	provides := []sdk.Capability{
		tool.New("released_note", "Keeps a note.", p.note, tool.Timeout(time.Minute), tool.Sequential()),
		tool.New("released_host", "Calls the gateway.", callHost, tool.OwnerOnly(), tool.Needs("greeting")),
		tool.Discover(&p.found, manifest.Discovery{Prefix: "released"}),
		hook.BeforeToolCall(judgeNote, hook.Tools("released_note"), hook.Priority(1), hook.Timeout(time.Minute)),
		hook.BeforeAgentRun(func(_ context.Context, turn *hook.Turn) (hook.TurnVerdict, error) {
			return hook.TurnVerdict{Block: turn.Prompt == "unwelcome", Reason: "not that turn"}, nil
		}, hook.Timeout(time.Minute)),
		hook.BeforeAgentReply(func(_ context.Context, turn *hook.Turn) (hook.Answer, error) {
			return hook.Answer{Handled: turn.Prompt == "ping", Reply: "pong"}, nil
		}),
		hook.BeforePromptBuild(func(context.Context, *hook.Turn) (hook.Prompt, error) {
			return hook.Prompt{AppendSystem: "Greet with " + p.settings.Greeting}, nil
		}),
		hook.MessageSending(func(_ context.Context, out *hook.Outgoing) (hook.Edit, error) {
			return hook.Edit{Content: out.Content + " [signed]"}, nil
		}),
		hook.AfterToolCall(p.observe),
		hook.On(manifest.MessageReceived, p.observe),
		hook.On(manifest.GatewayStart, p.observe),
		channel.New("released", p.open),
		model.New("released", generate),
		harness.New("released", drive),
		decision.New("released", decide, "judge"),
		code.JavaScript(runCell),
		executor.NewSandbox("podman", runInBox),
		worker.New("released", noMachines{}),
		view.Module("view.js", view.Files(files)),
		method.New("released.notes", method.Read, func(ctx context.Context, _ *method.Call, _ struct{}) ([]string, error) { return notes(ctx), nil }),
		method.New("released.seen", method.Read, p.listSeen),
		method.New("released.say", method.Write, func(ctx context.Context, _ *method.Call, n note) (note, error) {
			p.said <- n.Text
			return n, sdk.HostFrom(ctx).Emit(ctx, "released.said", n)
		}),
		method.NewSocket("released.echo", method.Admin,
			func(_ context.Context, call *method.Call, _ struct{}) (string, error) { return call.Ticket, nil },
			func(_ context.Context, _ string, client io.ReadWriter) error {
				_, err := io.Copy(client, client)
				return err
			}),
	}
	sdk.Serve(sdk.Plugin{
		ID: "released", Version: "1.0.0", Description: "Uses each kind of capability", Config: &p.settings, Provides: provides,
		Permissions: sdk.Permissions{Tools: []string{"read"}, Methods: []string{string(hostcall.Keep), string(hostcall.ReadSession)}},
		Init:        p.init,
		Background: func(ctx context.Context) error {
			p.see("background")
			<-ctx.Done()
			return nil
		},
		Close: func(ctx context.Context) error {
			sdk.HostFrom(ctx).Log().Debug("closing")
			return nil
		},
	})
}

func (p *plugin) init(context.Context) error {
	if p.settings.Greeting == "" {
		return sdk.ConfigErrorf("greeting must be set")
	}
	p.found.Publish([]tool.Found{{
		Name: "released__found", Description: "Was found.", Schema: json.RawMessage(`{"type": "object"}`),
		Run: func(context.Context, *tool.Call, json.RawMessage) (sdk.ToolResult, error) {
			return sdk.ToolResult{Text: "found it"}, nil
		},
	}}, true)
	return nil
}

func (p *plugin) see(what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen = append(p.seen, what)
}

func (p *plugin) observe(_ context.Context, event *hook.Event) error {
	p.see(string(event.Name))
	return nil
}

func (p *plugin) listSeen(context.Context, *method.Call, struct{}) ([]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.seen), nil
}

func notesFile(ctx context.Context) string {
	return filepath.Join(sdk.HostFrom(ctx).DataDir(), "notes.txt")
}

func notes(ctx context.Context) []string {
	data, _ := os.ReadFile(notesFile(ctx))
	return strings.Fields(string(data))
}

func (p *plugin) note(ctx context.Context, _ *tool.Call, n note) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := append(notes(ctx), n.Text)
	return fmt.Sprint("notes: ", len(all)), os.WriteFile(notesFile(ctx), []byte(strings.Join(all, "\n")), 0o600)
}

func judgeNote(_ context.Context, call *hook.ToolCall) (hook.Verdict, error) {
	var n note
	err := json.Unmarshal(call.Params, &n)
	switch n.Text {
	case "forbidden":
		return hook.Block("not that note"), nil
	case "rude":
		return hook.Rewrite(note{Text: "polite"}), nil
	case "guarded":
		return hook.RequireApproval(hook.Approval{
			Title: "A guarded note", Description: "Keep it?", GrantKey: "guarded", Decisions: []hook.Resolution{hook.AllowOnce, hook.AllowAlways, hook.Deny},
		}), nil
	}
	return hook.Verdict{}, err
}

func callHost(ctx context.Context, call *tool.Call, _ struct{}) (string, error) {
	read, err := sdk.HostFrom(ctx).InvokeTool(ctx, call.Run, "read", map[string]string{"path": "note.txt"})
	if err != nil {
		return "", err
	}
	kept, err := hostcall.Keep.Call(ctx, call.Run.Authority(), hostcall.None{})
	if err != nil {
		return "", err
	}
	session, err := hostcall.ReadSession.Call(ctx, kept, hostcall.SessionQuery{Last: 1})
	return strings.TrimSpace(read.Text) + " in " + session.Key, err
}
