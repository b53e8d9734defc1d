package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chela/chela/kernel/internal/registry"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/manifest"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/tool"
	fakeopenai "github.com/chela/chela/tools/fake/openai"
)

var withGlutton = append([]registry.Bundled{{Plugin: glutton}, {Plugin: hoarder}}, basics...)

// glutton is a plugin that keeps to no limit by itself.
func glutton() sdk.Plugin {
	return sdk.Plugin{ID: "glutton", Version: "2", Permissions: sdk.Permissions{Tools: []string{"nothing"}}, Provides: []sdk.Capability{
		tool.New("nothing", "Does nothing.", func(context.Context, *tool.Call, struct{}) (string, error) { return "", nil }),
		tool.New("pictures", "Gives too many.", func(context.Context, *tool.Call, struct{}) (sdk.ToolResult, error) {
			picture := sdk.Image{MediaType: "image/png", Data: append([]byte("\x89PNG\r\n\x1a\n"), make([]byte, 8<<20)...)}
			return sdk.ToolResult{Text: "a picture", Images: []sdk.Image{picture}}, nil
		}),
		tool.New("repeat", "Calls until it is refused.", func(ctx context.Context, call *tool.Call, _ struct{}) (string, error) {
			for made := range 2000 {
				if _, err := sdk.HostFrom(ctx).InvokeTool(ctx, call.Run, "nothing", struct{}{}); err != nil {
					return fmt.Sprintf("after %d: %v", made, err), nil
				}
			}
			return "never refused", nil
		}),
		model.New("endless", func(_ context.Context, _ *model.Request, stream model.Stream) (model.Response, error) {
			for range 5 {
				stream.Reasoning(strings.Repeat("and so on ", 100_000))
			}
			return model.Response{}, nil
		}, model.Preset{ID: "endless", DefaultModel: "talker"}),
	}}
}

// hoarder finds one tool too many, if its config has the key "on".
func hoarder() sdk.Plugin {
	var set tool.Set
	config := &struct {
		On bool `json:"on,omitempty"`
	}{}
	return sdk.Plugin{
		ID: "hoarder", Version: "2", Config: config, Provides: []sdk.Capability{tool.Discover(&set, manifest.Discovery{Prefix: "hoard", Needs: "on"})},
		Init: func(context.Context) error {
			found := make([]tool.Found, 10_001)
			for i := range found {
				found[i] = tool.Found{
					Name: fmt.Sprintf("hoard__t%05d", i), Description: "Is one of many.", Schema: json.RawMessage(`{"type": "object"}`),
					Run: func(context.Context, *tool.Call, json.RawMessage) (sdk.ToolResult, error) {
						return sdk.ToolResult{Text: "it ran"}, nil
					},
				}
			}
			set.Publish(found, true)
			return nil
		},
	}
}

func TestLimitsOfWhatAPluginGives(t *testing.T) {
	t.Parallel()
	r := newRig(t, withGlutton, settings{})
	r.model.SetScript(fakeopenai.UseTools(fakeopenai.Call{Name: "pictures", Arguments: `{}`}))
	wantText(t, r.mustAsk("go"), "a picture", "a result may hold 8 MiB")
	wantText(t, r.callAs(operatorRun(), "repeat", `{}`), "after 1000: ", "may make 1000 calls")

	r.reconfigure(settings{root: `agents: {defaults: {model: "endless/talker"}}`})
	r.wantFailure("go", "passed the limit of 4 MiB")

	r.reconfigure(settings{entries: `hoarder: {config: {on: true}}`})
	r.eventually("the last tool that fits runs", func() bool { return r.callAs(operatorRun(), "hoard__t09999", `{}`) == "it ran" })
	if got := r.callAs(operatorRun(), "hoard__t10000", `{}`); got == "it ran" {
		t.Error("the tool past the limit ran")
	}
	wantText(t, r.logged(), "more tools than the limit")
}

func TestLimitsOfAnEventAndACollectorsValue(t *testing.T) {
	t.Parallel()
	r := newRig(t, withProxies, settings{})
	admin, large := r.dial(), map[string]string{"text": strings.Repeat("a ", 1<<19)}
	wantText(t, fmt.Sprint(admin.Call(t.Context(), "proxy.emit", relayed{Method: "proxy.large", Params: large}, nil)), "at most 1 MiB")

	value, _ := json.Marshal(large)
	r.model.SetScript(func(fakeopenai.Request) fakeopenai.Answer {
		return fakeopenai.CallTool("structured_output", string(value))
	})
	turn := hostcall.Turn{ID: "large", Message: "go", Subagent: true, OutputSchema: json.RawMessage(`{"type": "object"}`), WaitSeconds: hostcall.UntilEnd}
	call, _ := json.Marshal(relayed{Method: "turns.run", As: "run", Params: turn})
	wantText(t, r.callAs(operatorRun(), "proxy", string(call)), "schemaError", "limit of 1 MiB")
}

func TestLimitOfAnApprovalInAChat(t *testing.T) {
	t.Parallel()
	r := newRig(t, basics, settings{telegram: openDMs, root: `commands: {ownerAllowFrom: ["telegram:1"]}, tools: {exec: {mode: "ask"}}`})
	command := "touch " + strings.Join(slices.Repeat([]string{"file"}, 2500), " ")
	r.model.SetScript(fakeopenai.UseTools(fakeopenai.Call{Name: "exec", Arguments: fmt.Sprintf(`{"command": %q}`, command)}))
	r.chat.DM(1, "go")
	if prompt := r.wantReply(1, "too long to show here", "chela approvals pending"); len(prompt.Buttons) > 0 {
		t.Error("what was not shown can be approved with a tap")
	}
}
