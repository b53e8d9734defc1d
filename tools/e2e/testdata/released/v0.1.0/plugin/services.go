package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/channel"
	"github.com/chela/chela/sdk/code"
	"github.com/chela/chela/sdk/decision"
	"github.com/chela/chela/sdk/executor"
	"github.com/chela/chela/sdk/harness"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/worker"
)

type account struct {
	Room string `json:"room"`
}

// porch is a channel whose messages come from the method released.say.
type porch struct {
	*plugin
	room string
}

func (p *plugin) open(_ context.Context, _ channel.Account, a account) (channel.Conn, error) {
	return porch{p, a.Room}, nil
}

func (c porch) Listen(ctx context.Context, inbox channel.Inbox) error {
	inbox.Status(true, "")
	for {
		select {
		case <-ctx.Done():
			return nil
		case text := <-c.said:
			message := channel.Message{ID: text, Conversation: sdk.Conversation{Kind: sdk.Direct, ID: c.room}, Sender: sdk.Sender{ID: "ada"}, Text: text}
			if err := inbox.Deliver(ctx, message); err != nil {
				return err
			}
		}
	}
}

func (c porch) Send(_ context.Context, reply channel.Reply) error {
	c.see("sent to " + reply.Conversation.ID + ": " + reply.Text)
	return nil
}

// generate takes a message such as `read {"path": "a"}` as a call, and repeats its result.
func generate(_ context.Context, request *model.Request, stream model.Stream) (model.Response, error) {
	last, response := request.Messages[len(request.Messages)-1], model.Response{Usage: sdk.Usage{Input: 1, Output: 1}}
	name, arguments, isCall := strings.Cut(last.Text, " {")
	if _, greeting, _ := strings.Cut(request.System, "Greet with "); last.Role == model.RoleTool {
		stream.Text(last.Text)
	} else if isCall {
		response.ToolCalls = []model.ToolCall{{ID: fmt.Sprint("call", len(request.Messages)), Name: name, Arguments: "{" + arguments}}
	} else {
		stream.Reasoning("A greeting is due.")
		greeting, _, _ = strings.Cut(greeting, "\n")
		stream.Text(greeting + ", says the system")
	}
	return response, nil
}

func drive(ctx context.Context, turn *harness.Turn) error {
	result, err := turn.Call(ctx, harness.Call{Name: "ls", Arguments: json.RawMessage(`{}`)})
	if err != nil || result.IsError {
		return errors.Join(err, errors.New(result.Text))
	}
	turn.Text("the harness read " + result.Text)
	turn.Step(harness.Step{Usage: sdk.Usage{Input: 1, Output: 1}})
	return nil
}

// decide favours the later criteria.
func decide(_ context.Context, request *decision.Request) (decision.Response, error) {
	response := decision.Response{Model: request.Model, Answers: map[string]decision.Answer{}}
	for _, question := range request.Questions {
		if question.Type != decision.Choice {
			return response, decision.Errorf(decision.UnsupportedInput, "only choices are judged")
		}
		var weights []float64
		for i := range question.Criteria {
			weights = append(weights, float64(i+1))
		}
		response.Answers[question.ID] = question.Answer(weights...)
	}
	return response, nil
}

// runCell takes the code for the name of a file to read.
func runCell(ctx context.Context, cell *code.Cell) (code.Outcome, error) {
	arguments, _ := json.Marshal(map[string]string{"path": cell.Code})
	if err := cell.Call(1, "read", arguments); err != nil {
		return code.Outcome{}, err
	}
	select {
	case result := <-cell.Results():
		return code.Outcome{Output: []code.Output{{Text: result.Text}}}, nil
	case <-ctx.Done():
		return code.Outcome{}, ctx.Err()
	}
}

// runInBox runs nothing, and describes the plan.
func runInBox(_ context.Context, plan *executor.Plan, console executor.Console) (int, error) {
	_, err := fmt.Fprintln(console.Output, "the box was given", plan.Steps[0].Argv, "with", len(plan.Sandbox.Mounts), "mounts")
	return 0, err
}

type noMachines struct{}

func (noMachines) Create(_ context.Context, request *worker.CreateRequest) (worker.Machine, error) {
	return worker.Machine{}, fmt.Errorf("there is no machine for %s", request.Profile.ID)
}

func (noMachines) Destroy(context.Context, *worker.DestroyRequest) error { return nil }
