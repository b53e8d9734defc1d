// Package files provides the tools read, write, edit, ls and apply_patch.
//
// Every path goes through a view of the call's file scope, which holds the file's folder open and
// judges that folder rather than its name. So neither a link, nor a link swapped in meanwhile,
// leads outside a confined scope or to a protected file. Changes are made one at a time, each by
// renaming a finished file into place. For a session on a cloud worker, the same tools work over SFTP.
package files

import (
	"context"
	"errors"
	"sync"

	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/tool"
)

// Plugin returns the file tools.
func Plugin() sdk.Plugin {
	changing := new(turnstiles)
	return sdk.Plugin{
		ID:          "files",
		Version:     "0.1.0",
		Description: "Reads and changes files",
		// Each call's scope sets the real bounds, which may be the whole host.
		Permissions: sdk.Permissions{Workspace: "write", Write: []string{"/"}, Methods: []string{string(hostcall.OpenWorker)}},
		Provides: []sdk.Capability{
			tool.New("read", "Read a text file or an image.", scoped(read), tool.Schema(readSchema)),
			tool.New("write", "Create or replace a file, and its folders.", scoped(serial(changing, write))),
			tool.New("edit", "Replace exact text in a file. Each oldText must occur once.", scoped(serial(changing, edit)), tool.Schema(editSchema)),
			tool.New("ls", "List a folder.", scoped(list), tool.Schema(listSchema)),
			tool.New("apply_patch", "Change several workspace files, all or none.", scoped(serial(changing, applyPatch))),
		},
	}
}

type action[Args, Result any] func(context.Context, *view, Args) (Result, error)

func scoped[Args, Result any](run action[Args, Result]) func(context.Context, *tool.Call, Args) (Result, error) {
	return func(ctx context.Context, call *tool.Call, args Args) (none Result, _ error) {
		if call.Files == nil {
			return none, errors.New("the gateway gave this call no access to files")
		}
		if call.Files.Worker == "" {
			v := newView(call.Files)
			defer v.close()
			return run(ctx, v, args)
		}
		v, err := newWorkerView(ctx, call)
		if err != nil {
			return none, err
		}
		defer v.close()
		result, err := run(ctx, v, args)
		if err != nil {
			return none, v.worker.blame(err)
		}
		return result, nil
	}
}

// turnstiles has a lock for each machine, which a cancelled call can stop waiting for.
type turnstiles struct{ byWorker sync.Map }

func (t *turnstiles) of(v *view) chan struct{} {
	var id string
	if v.worker != nil {
		id = v.worker.id
	}
	lock, _ := t.byWorker.LoadOrStore(id, make(chan struct{}, 1))
	return lock.(chan struct{})
}

// serial keeps parallel edits of one file from losing each other's changes.
func serial[Args any](locks *turnstiles, run action[Args, string]) action[Args, string] {
	return func(ctx context.Context, v *view, args Args) (string, error) {
		t := locks.of(v)
		select {
		case t <- struct{}{}:
			defer func() { <-t }()
			return run(ctx, v, args)
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}
