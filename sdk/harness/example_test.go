package harness_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/harness"
	"github.com/chela/chela/sdk/plugintest"
)

// This harness has no model: it runs each message as a command, if the gate lets it.
func Example() {
	shell := harness.New("shell", func(ctx context.Context, turn *harness.Turn) error {
		arguments, _ := json.Marshal(map[string]string{"command": turn.Input.Text})
		result, err := turn.Call(ctx, harness.Call{Name: "exec", Arguments: arguments})
		turn.Text(result.Text)
		return err
	})
	host, err := plugintest.Launch(sdk.Plugin{ID: "shell", Version: "0.1.0", Provides: []sdk.Capability{shell}})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()

	var turn plugintest.Turn
	turn.Input.Text = "uptime"
	record, err := host.RunTurn(context.Background(), turn)
	fmt.Println(string(record.Calls[0].Arguments))
	fmt.Println(record.Reply, err)
	// Output:
	// {"command":"uptime"}
	// The call did not run: no tool named "exec" is available <nil>
}
