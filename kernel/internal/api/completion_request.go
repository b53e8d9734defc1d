package api

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/turn"
)

const (
	maxCompletionBody = 20 << 20
	maxMessages       = 10000
	maxClientTools    = 512
)

// completionRequest is the part of OpenAI's request that has an effect here.
type completionRequest struct {
	Model         string        `json:"model"`
	Messages      []chatMessage `json:"messages"`
	User          string        `json:"user"`
	Stream        bool          `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	Tools               []function      `json:"tools"`
	ToolChoice          json.RawMessage `json:"tool_choice"`
	MaxTokens           *int64          `json:"max_tokens"`
	MaxCompletionTokens *int64          `json:"max_completion_tokens"`
	Temperature         *float64        `json:"temperature"`
	ReasoningEffort     string          `json:"reasoning_effort"`
	N                   int             `json:"n"`
}

type chatMessage struct {
	Role       string          `json:"role"`
	Content    json.RawMessage `json:"content"`
	ToolCalls  []function      `json:"tool_calls"`
	ToolCallID string          `json:"tool_call_id"`
}

// function is a tool's definition, a call to it, or the choice of it.
type function struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"parameters"`
		Arguments   string          `json:"arguments"`
	} `json:"function"`
}

// turnFor also reports whether the client insists on a call to one of its tools.
func (s *Server) turnFor(body *completionRequest, header http.Header) (request turn.Request, mustCall bool, err error) {
	agentID, err := agentFor(body.Model)
	if err != nil {
		return request, false, err
	}
	id := rand.Text()
	key := "openai:" + strings.ToLower(id)
	if body.User != "" {
		key = "openai-user:" + body.User
	}
	agent, key, err := s.resolveForTurn(cmp.Or(header.Get("X-Openclaw-Agent-Id"), agentID), cmp.Or(header.Get("X-Openclaw-Session-Key"), key))
	if err != nil {
		return request, false, err
	}
	request = turn.Request{RunID: "chatcmpl-" + id, AgentID: agent.ID, SessionKey: key, Sender: identity.Operator(),
		Model: qualifyModel(agent, header.Get("X-Openclaw-Model"))}
	request.Conversation.Channel = strings.ToLower(header.Get("X-Openclaw-Message-Channel"))

	if limit := cmp.Or(body.MaxCompletionTokens, body.MaxTokens); limit != nil {
		if request.Client.MaxTokens = *limit; *limit < 1 {
			return request, false, Invalid("max_completion_tokens and max_tokens must be at least 1")
		}
	}
	if request.Client.Temperature = body.Temperature; body.Temperature != nil && (*body.Temperature < 0 || *body.Temperature > 2) {
		return request, false, Invalid("temperature must be from 0 to 2")
	}
	if request.Thinking, err = thinkingLevel("reasoning_effort", body.ReasoningEffort); err != nil {
		return request, false, err
	}
	if body.N > 1 {
		return request, false, Invalid("n must be 1: a turn runs tools, so it cannot be sampled twice")
	}
	if err := addMessages(&request, body.Messages); err != nil {
		return request, false, err
	}
	request.Client.Tools, mustCall, err = clientTools(body)
	if mustCall {
		names := make([]string, len(request.Client.Tools))
		for i, tool := range request.Client.Tools {
			names[i] = tool.Name
		}
		request.Client.System = paragraphs(request.Client.System, "You must call one of these tools before you answer: "+strings.Join(names, ", ")+".")
	}
	return request, mustCall, err
}

// agentFor returns the agent that a model's name stands for, or "" for the default one.
func agentFor(model string) (string, error) {
	if model == "" || model == "openclaw" || model == "openclaw/default" {
		return "", nil
	}
	for _, prefix := range []string{"openclaw/", "openclaw:", "agent:"} {
		if id, ok := strings.CutPrefix(model, prefix); ok && id != "" {
			return id, nil
		}
	}
	return "", Invalid(`model %.200q names no agent: use "openclaw" or "openclaw/<agent>", and the x-openclaw-model header to choose a provider's model`, model)
}

// addMessages takes what follows the assistant's last message as new, and the rest as history.
func addMessages(request *turn.Request, messages []chatMessage) error {
	if len(messages) > maxMessages {
		return Invalid("there are %d messages, and the limit is %d", len(messages), maxMessages)
	}
	client := &request.Client
	var system, texts []string
	var fresh []session.Entry
	toolNames := map[string]string{}
	for i, message := range messages {
		entry, err := parseContent(message.Content)
		if err != nil {
			return Invalid("messages[%d]: %v", i, err)
		}
		entry.Role, entry.Time = message.Role, time.Now()
		switch message.Role {
		case "system", "developer":
			system = append(system, entry.Text)
		case session.User:
			fresh = append(fresh, entry)
		case session.Tool:
			if message.ToolCallID == "" {
				return Invalid("messages[%d] needs a tool_call_id", i)
			}
			entry.ToolCallID, entry.ToolName = message.ToolCallID, toolNames[message.ToolCallID]
			fresh = append(fresh, entry)
		case session.Assistant:
			for _, call := range message.ToolCalls {
				toolNames[call.ID] = call.Function.Name
				entry.ToolCalls = append(entry.ToolCalls, session.ToolCall{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
			}
			client.History, fresh = append(append(client.History, fresh...), entry), nil
		default:
			return Invalid("messages[%d] has the role %.50q; use system, developer, user, assistant or tool", i, message.Role)
		}
	}
	for _, entry := range fresh {
		if entry.Role == session.Tool {
			client.Results = append(client.Results, entry)
		} else {
			texts, request.Images = append(texts, entry.Text), append(request.Images, entry.Images...)
		}
	}
	client.System, request.Text = paragraphs(system...), paragraphs(texts...)
	if strings.TrimSpace(request.Text) == "" && len(request.Images) == 0 && len(client.Results) == 0 {
		return Invalid("messages must end with a user message that is not empty, or with tool results")
	}
	return nil
}

// parseContent reads a string, null, or a list of parts.
func parseContent(content json.RawMessage) (entry session.Entry, err error) {
	if len(content) == 0 || json.Unmarshal(content, &entry.Text) == nil {
		return entry, nil
	}
	var parts []struct {
		Type, Text, Refusal string
		Image               struct{ URL string } `json:"image_url"`
	}
	if json.Unmarshal(content, &parts) != nil {
		return entry, Invalid("content must be a string, or an array of text and image_url parts")
	}
	var texts, images []string
	for _, part := range parts {
		switch part.Type {
		case "text", "input_text", "refusal":
			texts = append(texts, part.Text+part.Refusal)
		case "image_url":
			images = append(images, part.Image.URL)
		default:
			return entry, Invalid("a content part has the type %.50q; only text and image_url are supported", part.Type)
		}
	}
	entry.Text = strings.Join(texts, "\n")
	entry.Images, err = decodeImages(images)
	return entry, err
}

func clientTools(body *completionRequest) (tools []turn.ClientTool, mustCall bool, err error) {
	if len(body.Tools) > maxClientTools {
		return nil, false, Invalid("there are %d tools, and the limit is %d", len(body.Tools), maxClientTools)
	}
	named := func(name string) int {
		return slices.IndexFunc(tools, func(t turn.ClientTool) bool { return t.Name == name })
	}
	for i, tool := range body.Tools {
		f := tool.Function
		if len(f.Parameters) == 0 || string(f.Parameters) == "null" {
			f.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		if tool.Type != "function" || f.Name == "" || named(f.Name) >= 0 || f.Parameters[0] != '{' {
			return nil, false, Invalid(`tools[%d] must have the type "function", a name of its own, and an object as its parameters`, i)
		}
		tools = append(tools, turn.ClientTool{Name: f.Name, Description: f.Description, Schema: f.Parameters})
	}
	var pinned function
	switch choice := string(body.ToolChoice); {
	case choice == "" || choice == "null" || choice == `"auto"`:
		return tools, false, nil
	case choice == `"none"`:
		return nil, false, nil
	case choice == `"required"` && len(tools) > 0:
		return tools, true, nil
	case json.Unmarshal(body.ToolChoice, &pinned) == nil && named(pinned.Function.Name) >= 0:
		return []turn.ClientTool{tools[named(pinned.Function.Name)]}, true, nil
	}
	return nil, false, Invalid(`tool_choice must be "auto", "none", or with tools, "required" or one of their functions`)
}

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}
