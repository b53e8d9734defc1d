package codex

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/harness"
	"github.com/chela/chela/sdk/model"
)

// namespace holds the tools that Codex's model finds by searching. The name is OpenClaw's, which prompts may use.
const namespace = "openclaw"

// alias returns a tool's name in Codex, which has tools of its own called exec and apply_patch.
func (r *run) alias(name string) string {
	switch {
	case !slices.Contains([]string{"exec", "process", "apply_patch"}, name):
		return name
	case r.turn.Sandboxed:
		return "sandbox_" + name
	}
	return "gateway_" + name
}

// offers reports whether the run may call a tool, and Codex's settings leave it any use.
func (r *run) offers(name string) bool {
	_, refusal := r.server.restriction(name, r.turn.Sandboxed)
	return refusal == "" && slices.ContainsFunc(r.turn.Tools, func(t model.Tool) bool { return t.Name == name })
}

// dynamicTools describes the run's tools to Codex, and notes their names. A model that Codex does
// not know has neither its patch tool nor its search for deferred tools, and the newer ones that
// it knows search from JavaScript.
func (r *run) dynamicTools(knownModel bool) []object {
	tools, deferred := []object{}, []object{}
	// Codex's patch tool needs both of these calls.
	patches := knownModel && r.offers("read") && r.offers("apply_patch")
	for _, t := range r.turn.Tools {
		alias := r.alias(t.Name)
		replaced := r.native != nil && (t.Name == "exec" || patches && slices.Contains([]string{"write", "edit", "apply_patch"}, t.Name))
		if replaced || !r.offers(t.Name) || r.tools[alias] != "" || slices.Contains(r.settings.ToolsExclude, t.Name) || slices.Contains(r.settings.ToolsExclude, alias) {
			continue
		}
		r.tools[alias] = t.Name
		spec := object{"type": "function", "name": alias, "description": t.Description, "inputSchema": t.Schema}
		// These are needed in most turns, or to end one.
		basic := slices.Contains([]string{"exec", "process", "read", "ls", "write", "edit", "apply_patch", "structured_output"}, t.Name)
		if knownModel && r.scripts && r.settings.ToolsLoading == "searchable" && !basic {
			spec["deferLoading"], deferred = true, append(deferred, spec)
		} else {
			tools = append(tools, spec)
		}
	}
	if len(deferred) > 0 {
		tools = append(tools, object{"type": "namespace", "name": namespace, "description": "The assistant's own tools, such as memory, the web, messages and schedules.", "tools": deferred})
	}
	return tools
}

// act takes something that the model wants done through the gate. Codex is waiting for the result,
// so its turn cannot end before it has also been given the messages that have arrived meanwhile.
func (r *run) act(ctx context.Context, name string, arguments any, confirm string) (sdk.ToolResult, error) {
	data, err := json.Marshal(arguments)
	if err != nil {
		return sdk.ToolResult{}, err
	}
	if name == "exec" && r.turn.Sandboxed {
		data = keptInside(data)
	}
	reason, refusal := r.server.restriction(name, r.turn.Sandboxed)
	if refusal != "" {
		return sdk.ToolResult{Text: refusal, IsError: true}, nil
	}
	if confirm == "" {
		confirm = reason
	}
	result, err := r.turn.Call(ctx, harness.Call{Name: name, Arguments: data, Confirm: confirm})
	if err == nil {
		r.steer(ctx)
	}
	return result, err
}

// keptInside sets a command's host, so that neither elevated nor tools.exec.host moves it out of the sandbox.
func keptInside(arguments json.RawMessage) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(arguments, &fields) != nil || fields == nil {
		return arguments // The gate refuses what is no object.
	}
	fields["host"] = json.RawMessage(`"sandbox"`)
	arguments, _ = json.Marshal(fields) // They have just been decoded.
	return arguments
}

// lookUp makes a call that the exec-server needs and the model did not ask for.
func (r *run) lookUp(ctx context.Context, name string, arguments object) (sdk.ToolResult, error) {
	data, err := json.Marshal(arguments)
	if err != nil {
		return sdk.ToolResult{}, err
	}
	return r.turn.Call(ctx, harness.Call{Name: name, Arguments: data, Unlisted: true})
}

func (r *run) callDynamic(ctx context.Context, alias string, arguments json.RawMessage) (any, error) {
	result := sdk.ToolResult{Text: fmt.Sprintf("The call did not run: no tool named %.80q is available", alias), IsError: true}
	if name := r.tools[alias]; name != "" {
		var err error
		if result, err = r.act(ctx, name, arguments, ""); err != nil {
			return nil, err
		}
	}
	content := []object{{"type": "inputText", "text": result.Text}}
	for _, image := range result.Images {
		content = append(content, object{"type": "inputImage", "imageUrl": dataURL(image)})
	}
	return object{"success": !result.IsError, "contentItems": content}, nil
}

func dataURL(image sdk.Image) string {
	return "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

func userInput(messages ...model.Message) (input []object) {
	for _, m := range messages {
		input = append(input, object{"type": "text", "text": m.Text})
		for _, image := range m.Images {
			input = append(input, object{"type": "image", "url": dataURL(image)})
		}
	}
	return input
}

// historyItems words a transcript as items of the Responses API.
func (r *run) historyItems(history []model.Message) (items []object) {
	for _, m := range history {
		content := []object{{"type": "input_text", "text": m.Text}}
		for _, image := range m.Images {
			content = append(content, object{"type": "input_image", "image_url": dataURL(image)})
		}
		switch {
		case m.Role == model.RoleUser:
			items = append(items, object{"type": "message", "role": "user", "content": content})
		case m.Role == model.RoleTool && len(m.Images) > 0:
			items = append(items, object{"type": "function_call_output", "call_id": m.ToolCallID, "output": content})
		case m.Role == model.RoleTool:
			items = append(items, object{"type": "function_call_output", "call_id": m.ToolCallID, "output": m.Text})
		case m.Text != "":
			items = append(items, object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": m.Text}}})
		}
		for _, call := range m.ToolCalls {
			items = append(items, object{"type": "function_call", "call_id": call.ID, "name": r.alias(call.Name), "arguments": call.Arguments})
		}
	}
	return items
}
